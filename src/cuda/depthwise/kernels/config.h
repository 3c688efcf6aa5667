/* The macros that depthwise.c writes above its kernels, and which combinations of them are legal.
 *
 * TYPE, OUTPUT_TYPE    of the input, weight and bias; and of what this kernel stores
 * CHANNELS_LAST        lanes take neighbouring channels and read global memory; otherwise they take
 *                      neighbouring tiles of a band in shared memory
 * THREAD_CHANNELS      neighbouring channels that a thread loads and stores as one aligned vector
 * KERNEL_D, _H, _W     the taps on each axis
 * OUT_STRIDE_D, _H, _W the phases on each axis: a transposed layer's stride
 * TILE_D, _H, _W       a thread's pixels on each axis; it computes all their phases
 * TAP_PHASES           the phase that each tap belongs to, for the three axes end to end
 * TAP_SHIFTS           and how far its input is from the pixel's own
 * LEAST_SHIFTS         the least of those shifts on each axis
 * MOST_SHIFTS          and the greatest
 * ZERO_PADDED          some tap of some output meets padding, and that is zeros
 *
 * device/axes.h, device/index.h and epilogue/kernels/ explain those that all families have. */
#ifndef PT_DEPTHWISE_CONFIG_H
#define PT_DEPTHWISE_CONFIG_H

#include "cuda/depthwise/kernels/arguments.h"
#include "cuda/device/common.h"

typedef const pt_depthwise_args *arguments;

#define TAPS (KERNEL_D * KERNEL_H * KERNEL_W)
#define VECTOR_BYTES (THREAD_CHANNELS * BYTES_OF(TYPE))
#define THREAD_WEIGHTS (THREAD_CHANNELS * TAPS)

STATIC_ASSERT(IN_CHANNELS == 1, "a group has one channel");
STATIC_ASSERT(PADDING_MODE == PT_PAD_ZEROS ||
                  (!ZERO_PADDED && OUT_STRIDE_D * OUT_STRIDE_H * OUT_STRIDE_W == 1),
              "other padding repeats the input, and only a convolution has it");
STATIC_ASSERT(CHANNELS_LAST || THREAD_CHANNELS == 1, "only channels-last has vectors of channels");
STATIC_ASSERT(THREAD_CHANNELS == 1 || THREAD_CHANNELS == 4 ||
                  (TYPE != FLOAT32 && THREAD_CHANNELS == 2),
              "a vector is one element, four, or two of 16 bits");
STATIC_ASSERT(TILE_D == 1, "a tile lies in one plane");
STATIC_ASSERT(FIRST_AXIS < 2 || TILE_H == 1, "a 1-D layer has one row");
STATIC_ASSERT(CHANNELS_LAST || TILE_W % 2 == 1,
              "an odd width spreads a warp's reads over the banks of shared memory");
STATIC_ASSERT(THREADS % 32 == 0, "a block copies whole lines of 512 bytes");

#endif
