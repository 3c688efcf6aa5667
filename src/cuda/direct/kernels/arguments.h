/* The arguments of the direct kernel. Shared by the host and the GPU.
 * A grid lists the factors of an index, the fastest first. */
#ifndef PT_DIRECT_ARGUMENTS_H
#define PT_DIRECT_ARGUMENTS_H

#include "cuda/device/arguments.h"

typedef struct pt_direct_grid {
    int64_t threads;
    pt_divisor lanes, height, depth, channel_tiles, groups; /* of a thread; then the sample */
} pt_direct_grid;

typedef struct pt_direct_args {
    pt_layer_args layer;
    char unused[40];
    pt_direct_grid grid;
    char unused_after[224 - sizeof(pt_direct_grid)];
    pt_kernel_parameter parameters[PARAMETERS];
} pt_direct_args;

#endif
