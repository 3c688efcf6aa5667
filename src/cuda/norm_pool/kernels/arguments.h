/* The arguments of the norm and pool kernels. Shared by the host and the GPU.
 * A grid lists the factors of an index, the fastest first. */
#ifndef PT_NORM_POOL_ARGUMENTS_H
#define PT_NORM_POOL_ARGUMENTS_H

#include "cuda/device/arguments.h"

#define PT_MOST_SKEW 16 /* pixels; see skew_of() in norm_pool.cu */

typedef struct pt_plane_grid {
    int64_t warps, pixels;
    pt_divisor segments, channels, groups; /* of a warp; then the sample */
    pt_divisor channel_tiles;              /* with channels-last: these, segments, the sample */
    pt_divisor width, height;              /* of a pixel; then the depth */
    int64_t norm_groups, norm_channels;    /* GroupNorm's, over all the samples; and in one */
    int32_t merge_threads;                 /* that merge one group's moments: 32 or THREADS */
    float epsilon;
} pt_plane_grid;

typedef struct pt_norm_pool_args {
    pt_layer_args layer;
    pt_norm_args norm;
    pt_plane_grid grid;
    pt_kernel_parameter parameters[PARAMETERS];
} pt_norm_pool_args;

#endif
