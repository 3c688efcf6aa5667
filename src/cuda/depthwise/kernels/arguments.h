/* The arguments of the depthwise kernels. Shared by the host and the GPU.
 * A grid lists the factors of an index, the fastest first. */
#ifndef PT_DEPTHWISE_ARGUMENTS_H
#define PT_DEPTHWISE_ARGUMENTS_H

#include "cuda/device/arguments.h"

typedef struct pt_band_grid {
    pt_divisor bands;        /* of a block; then its planes, band_planes at a time */
    pt_divisor groups;       /* of a plane, in units of THREAD_CHANNELS; then the sample */
    pt_divisor tiles[3];     /* of a band's tile, from the last; then the plane */
    pt_divisor plane_inputs; /* of a band's input element; then the plane */
    int32_t planes, band_planes, plane_tiles;
    int32_t input_offset; /* in bytes of shared memory, which starts with the output */
} pt_band_grid;

typedef struct pt_depthwise_args {
    pt_layer_args layer;
    pt_band_grid grid;
    pt_kernel_parameter parameters[PARAMETERS];
} pt_depthwise_args;

#endif
