/* The arguments of the long depthwise kernel. Shared by the host and the GPU.
 * A grid lists the factors of an index, the fastest first. */
#ifndef PT_LONG_DEPTHWISE_ARGUMENTS_H
#define PT_LONG_DEPTHWISE_ARGUMENTS_H

#include "cuda/device/arguments.h"

typedef struct pt_window_grid {
    pt_divisor channels, groups,
        tiles[3];            /* of a block, the tiles from the last; then the sample */
    pt_divisor row_threads;  /* of a thread; then its row in the tile */
    pt_divisor tile_width;   /* of an output in the tile; then its row */
    pt_divisor window_width; /* of an input in the window; then its row */
    int32_t tile_rows, window_rows;
    int32_t window_pitch; /* in floats */
} pt_window_grid;

typedef struct pt_long_depthwise_args {
    pt_layer_args layer;
    pt_window_grid grid;
    pt_kernel_parameter parameters[PARAMETERS];
} pt_long_depthwise_args;

#endif
