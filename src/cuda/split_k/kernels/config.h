/* The macros that split_k.c writes above the kernel, and which combinations of them are legal.
 *
 * TYPE, OUTPUT_TYPE    of the input, weight and bias; and of what this kernel stores
 * IN_CHANNELS          the layer's K
 * SPLITS               the partial sums of each output, which an earlier kernel has stored
 * SPLIT_CHANNELS       the input channels in each of those
 * OUTPUT_LANES         the lanes that share one output
 *
 * device/axes.h, device/index.h and epilogue/kernels/ explain those that all families have. */
#ifndef PT_SPLIT_K_CONFIG_H
#define PT_SPLIT_K_CONFIG_H

#include "cuda/split_k/kernels/arguments.h"

typedef const pt_split_k_args *arguments;

#define WARP_OUTPUTS (32 / OUTPUT_LANES)

STATIC_ASSERT(FIRST_AXIS == 2, "the layer is a matrix product");
STATIC_ASSERT(WARP_OUTPUTS *OUTPUT_LANES == 32, "every lane has an output");
STATIC_ASSERT(SPLITS *SPLIT_CHANNELS <= IN_CHANNELS, "the splits lie within K");

#endif
