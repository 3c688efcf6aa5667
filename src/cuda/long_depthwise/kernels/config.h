/* The macros that long_depthwise.c writes above the kernel, and which combinations are legal.
 *
 * TYPE, OUTPUT_TYPE    of the input, weight and bias; and of what this kernel stores
 * KERNEL_H, KERNEL_W   the taps on the last two axes
 * THREAD_PIXELS        the consecutive outputs of one row that a thread computes
 * CHUNK_TAPS           the taps of a row that are unrolled together
 * STAGE_TAPS           the taps of each row that are in shared memory at once
 *
 * device/axes.h, device/index.h and epilogue/kernels/ explain those that all families have. */
#ifndef PT_LONG_DEPTHWISE_CONFIG_H
#define PT_LONG_DEPTHWISE_CONFIG_H

#include "cuda/long_depthwise/kernels/arguments.h"

typedef const pt_long_depthwise_args *arguments;

STATIC_ASSERT(IN_CHANNELS == 1, "a group has one input channel");
STATIC_ASSERT(THREAD_PIXELS % 2 == 1,
              "an odd width spreads a warp over the banks of shared memory");
STATIC_ASSERT(CHUNK_TAPS % 4 == 0 && STAGE_TAPS % 4 == 0, "weights are read as 16-byte vectors");
STATIC_ASSERT(STAGE_TAPS >= KERNEL_W || STAGE_TAPS % CHUNK_TAPS == 0,
              "only a row's last chunk is short");

#endif
