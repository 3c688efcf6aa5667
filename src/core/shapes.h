/* Checking a layer's tensors against each other, and finding the shapes that follow from them. */
#ifndef PT_SHAPES_H
#define PT_SHAPES_H

#include "polytap.h"

/* The value as the steps see it. Only the ranks and sizes mean anything. */
typedef struct pt_shapes {
    polytap_tensor input;  /* before the sum; a matmul's has the broadcast batch */
    polytap_tensor sum;    /* after it */
    polytap_tensor pooled; /* at the end */
} pt_shapes;

/* Also describes args->output, if it is absent. */
polytap_status pt_find_shapes(const polytap_layer *layer, polytap_args *args, pt_shapes *shapes);

/* Its parts: the output's channels, and its size on spatial axis i. */
polytap_status pt_conv_channels(const polytap_layer *layer, const polytap_args *args, int64_t *out);
polytap_status pt_conv_axis(const polytap_layer *layer, const polytap_args *args, int i,
                            int64_t *out);

/* Fails unless an axis is long enough for the wider of its two paddings. */
polytap_status pt_check_padding(polytap_padding_mode mode, int64_t wider, int64_t size);

extern const char *const pt_operand_names[];

static inline int64_t pt_pool_stride(const polytap_step *pool, int axis) {
    return pool->stride[axis] ? pool->stride[axis] : pool->window[axis];
}

#endif
