/* The macros that depthwise_unit.c writes above the kernel, and which combinations are legal.
 *
 * TYPE                 of every tensor but the steps' operands
 * FACTOR               both layers' stride. A pixel has one input, FACTOR phases and one output.
 * THREAD_PIXELS        the consecutive pixels that a thread computes, in each layer
 * MOST_TAPS            the room for each layer's weights
 * UP_TAPS, DOWN_TAPS   the two kernels' lengths
 * UP_HALO, DOWN_HALO   how many pixels past its first each filter may reach
 * DOWN_DILATION        the second layer's
 * DOWN_PADDING         and its padding at the start
 * DOWN_REPLICATES      that padding repeats the row's ends; otherwise it is zeros
 * DOWN_BIAS            the second layer has a bias
 *
 * The macros that all families have describe the first layer; see device/axes.h, device/index.h and
 * epilogue/kernels/. */
#ifndef PT_DEPTHWISE_UNIT_CONFIG_H
#define PT_DEPTHWISE_UNIT_CONFIG_H

#include "cuda/depthwise_unit/kernels/arguments.h"

typedef const pt_depthwise_unit_args *arguments;

#define BLOCK_PIXELS (THREADS * THREAD_PIXELS)
#define BLOCK_OUTPUTS (BLOCK_PIXELS - DOWN_HALO)

STATIC_ASSERT(FIRST_AXIS == 2 && IN_CHANNELS == 1, "the layers are 1-D and depthwise");
STATIC_ASSERT(THREAD_PIXELS % 2 == 1, "an odd width spreads a warp over the banks");
STATIC_ASSERT(UP_TAPS <= MOST_TAPS && DOWN_TAPS <= MOST_TAPS && MOST_TAPS <= THREADS,
              "a thread loads one weight of each layer");
STATIC_ASSERT(UP_HALO <= THREADS, "a thread loads one input of the halo");

#endif
