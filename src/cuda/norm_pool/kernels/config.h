/* The macros that norm_pool.c writes above its kernels, and which combinations of them are legal.
 *
 * TYPE, OUTPUT_TYPE    of the bias; and of what `finish` stores. The input is always float32.
 * BIAS                 the input lacks the layer's bias, which the normalisers must make up for
 * STEPS_BEFORE_POOL    the steps on each value of a window; none without a pool
 * POOL                 NO_POOL, MAX_POOL or AVG_POOL
 * POOL_WINDOW          its size on the three axes
 * POOL_STRIDE          and its stride
 * THEN_STEPS           the steps on each output
 * ROWS_ADJOIN          a channel's pixels are evenly spaced, in the input and in the output
 * DENSE                and that spacing is 1
 * WARP_CHANNELS        the channels that a warp's lanes lie across; 1 unless channels-last
 * MOMENT_PIXELS        the pixels in a warp's segment, in `gather_moments`
 * FINISH_PIXELS        and in `finish`
 *
 * device/index.h and epilogue/kernels/ explain those that all families have. */
#ifndef PT_NORM_POOL_CONFIG_H
#define PT_NORM_POOL_CONFIG_H

#include "cuda/norm_pool/kernels/arguments.h"

typedef const pt_norm_pool_args *arguments;

#define WARP_PIXELS (32 / WARP_CHANNELS)

#define NO_POOL 0
#define MAX_POOL 1
#define AVG_POOL 2

STATIC_ASSERT(THREADS % 32 == 0 && (THREADS & (THREADS - 1)) == 0,
              "a warp or the whole block merges moments, and a mask numbers its threads");
STATIC_ASSERT(WARP_CHANNELS *WARP_PIXELS == 32, "every lane has a channel and a pixel");
STATIC_ASSERT(!DENSE || (ROWS_ADJOIN && WARP_CHANNELS == 1), "dense planes are not channels-last");
STATIC_ASSERT(MOMENT_PIXELS % WARP_PIXELS == 0 && FINISH_PIXELS % WARP_PIXELS == 0,
              "the lanes have equal shares of a segment");
STATIC_ASSERT(MOMENT_PIXELS <= 1 << 24, "a float counts a segment's pixels exactly");
STATIC_ASSERT(PT_MOST_SKEW <= 32, "only a lane's first pixel can lie before the channel's start");

#endif
