/* The arguments of split-K's reduction. Shared by the host and the GPU. */
#ifndef PT_SPLIT_K_ARGUMENTS_H
#define PT_SPLIT_K_ARGUMENTS_H

#include "cuda/device/arguments.h"

typedef struct pt_split_k_args {
    pt_layer_args layer;
    pt_view partial_sums;        /* float32; each split is a group */
    pt_divisor pixels, channels; /* of an output, the fastest first; then the sample */
    int32_t outputs;
    pt_kernel_parameter parameters[PARAMETERS];
} pt_split_k_args;

#endif
