/* The macros that direct.c writes above the kernel, and which combinations of them are legal.
 *
 * TYPE, OUTPUT_TYPE    of the input, weight and bias; and of what this kernel stores
 * IN_CHANNELS          of one group
 * THREAD_CHANNELS      the output channels that a thread computes
 * THREAD_PIXELS        and the pixels of each
 * GROUPS_FASTEST       neighbouring lanes take neighbouring groups, as channels-last needs
 * MOST_TERMS           the products in one output, at most
 * UNROLL_TAPS          UNROLL or NO_UNROLL, for the loop over a row's taps
 *
 * device/axes.h, device/index.h and epilogue/kernels/ explain those that all families have. */
#ifndef PT_DIRECT_CONFIG_H
#define PT_DIRECT_CONFIG_H

#include "cuda/direct/kernels/arguments.h"

typedef const pt_direct_args *arguments;

/* Rounding errors pile up in one long sum, so it is cut into partial sums of so many terms. */
#define PARTIAL_TERMS 128
#define HAS_PARTIAL_SUMS (MOST_TERMS > 2 * PARTIAL_TERMS)

STATIC_ASSERT(THREAD_CHANNELS >= 1 && THREAD_PIXELS >= 1, "a thread has an output");
STATIC_ASSERT(2 * THREAD_CHANNELS * THREAD_PIXELS <= 128, "the accumulators stay in registers");
STATIC_ASSERT(MOST_TERMS >= IN_CHANNELS, "every input channel is a term");

#endif
