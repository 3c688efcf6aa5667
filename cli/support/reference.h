/* A layer in float64, one output at a time, straight from PyTorch's definitions. It shares nothing
 * with the library, and takes the layer and its tensors to be valid. */
#ifndef REFERENCE_H
#define REFERENCE_H

#include "elements.h"

typedef struct estimate {
    double value;
    double scale; /* of the terms that made it: what its rounding errors are proportional to */
} estimate;

/* Start from {.layer = ..., .args = ...}, with the tensors in host memory. */
typedef struct reference {
    const polytap_layer *layer;
    const polytap_args *args;

    /* GroupNorm's statistics are kept for one group, so ask for a group's outputs together. */
    struct {
        bool known;
        int64_t sample, group;
        double mean, variance, scale;
    } moments;
} reference;

/* The shape of the value after the first `steps` of the layer's `then` steps. A size below 1 on a
 * spatial axis means that the kernel or the pool does not fit. */
shape reference_shape(const polytap_layer *layer, const polytap_args *args, size_t steps);

estimate reference_output(reference *ref, position where);

static inline bool is_gradient(const polytap_layer *layer) {
    return layer->operation >= POLYTAP_CONV_WEIGHT_GRADIENT;
}

/* The operation, or the one that it is the gradient of. */
static inline polytap_operation forward_operation(const polytap_layer *layer) {
    return layer->operation - (is_gradient(layer) ? POLYTAP_CONV_WEIGHT_GRADIENT : 0);
}

/* An element of the weight's gradient, or of the bias's, given the output's in args->output. */
estimate reference_weight_gradient(reference *ref, position where);
estimate reference_bias_gradient(reference *ref, position where);

/* One pointwise step, with its two parameters. */
estimate reference_step(polytap_step_kind kind, estimate in, double a, double b);

#endif
