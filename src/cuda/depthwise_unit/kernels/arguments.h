/* The arguments of the depthwise unit. Shared by the host and the GPU. */
#ifndef PT_DEPTHWISE_UNIT_ARGUMENTS_H
#define PT_DEPTHWISE_UNIT_ARGUMENTS_H

#include "cuda/device/arguments.h"

typedef struct pt_depthwise_unit_args {
    pt_layer_args layer; /* the upsampler's, whose output is never stored */
    pt_view down_weight, down_bias, output;
    pt_divisor tiles, groups; /* of a block, the fastest first; then the sample */
    int32_t out_size;
    int32_t unpadded_size, unpadded_start; /* of the input, which PADDING_MODE makes longer */
    pt_kernel_parameter parameters[PARAMETERS];
} pt_depthwise_unit_args;

#endif
