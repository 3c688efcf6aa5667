/* The parts that the families build their kernels' arguments from. Shared by the host and the GPU.
 */
#ifndef PT_ARGUMENTS_H
#define PT_ARGUMENTS_H

#include "core/axis.h"

/* n / value is (mulhi(n, magic) + n) >> shift, for n below 2^31. */
typedef struct pt_divisor {
    int64_t value;
    uint32_t magic, shift;
} pt_divisor;

typedef struct pt_view {
    void *data;
    pt_strides strides;
} pt_view;

/* A step's parameter is one or the other. */
typedef struct pt_kernel_parameter {
    pt_view operand;
    float constant;
} pt_kernel_parameter;

/* Of some of one channel's values; `spread` is the sum of their squared distances from the mean. */
typedef struct pt_moments {
    float count, mean, spread;
} pt_moments;

/* GroupNorm takes a channel's v to (v - centre) * gain. */
typedef struct pt_normaliser {
    float centre, gain;
} pt_normaliser;

/* A layer's tensors. Channels are counted within a group, and sizes are those of the three axes. */
typedef struct pt_layer_args {
    pt_view input, weight, bias, output;
    int64_t weight_in_channel;
    int64_t groups, out_channels, in_size[3], out_size[3];
} pt_layer_args;

/* What GroupNorm's kernels hand on to each other. */
typedef struct pt_norm_args {
    pt_moments *moments; /* [sample][channel][moment_parts] */
    int64_t moment_parts;
    pt_normaliser *normalisers; /* [sample][channel] */
} pt_norm_args;

/* The steps' parameters come last in a kernel's arguments. The host has room for the most that
 * there can be; a kernel declares only those that it has, and the driver copies no more. */
#ifndef PARAMETERS
#define PARAMETERS (3 * POLYTAP_MAX_STEPS * PT_STEP_PARAMETERS)
#endif

#endif
