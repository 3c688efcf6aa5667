/* The arguments of the direct kernel. Shared by the host and the GPU.
 * A grid lists the factors of an index, the fastest first. */
#ifndef PT_DIRECT_ARGUMENTS_H
#define PT_DIRECT_ARGUMENTS_H

#include "cuda/device/arguments.h"

typedef struct pt_direct_grid {
    int64_t threads;
    /* Of a thread; then the sample. row_threads is a multiple of the row's phases, or its length.
     */
    pt_divisor row_threads, height, depth, channel_tiles, groups;
} pt_direct_grid;

typedef struct pt_direct_args {
    pt_layer_args layer;
    pt_direct_grid grid;
    pt_kernel_parameter parameters[PARAMETERS];
} pt_direct_args;

#endif
