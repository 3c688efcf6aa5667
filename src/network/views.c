#include "views.h"

#include "core/arithmetic.h"
#include "core/problem.h"
#include "core/tensor.h"

#include <string.h>

pt_order pt_row_major(int rank) {
    pt_order order = {{0}};
    for (int place = 0; place < rank; place++) order.axes[place] = rank - 1 - place;
    return order;
}

pt_order pt_channels_last(int rank) {
    pt_order order = {{1}};
    for (int place = 1; place < rank - 1; place++) order.axes[place] = rank - place;
    return order;
}

static bool says_nothing(const polytap_tensor *tensor, int axis) {
    return tensor->sizes[axis] <= 1 || tensor->strides[axis] == 0;
}

pt_order pt_order_of(const polytap_tensor *tensor) {
    pt_order order = pt_row_major(tensor->rank);
    int *axes = order.axes;
    for (int i = 0; i < tensor->rank; i++)
        for (int j = i + 1; j < tensor->rank && !says_nothing(tensor, axes[i]); j++) {
            if (says_nothing(tensor, axes[j]) ||
                tensor->strides[axes[j]] >= tensor->strides[axes[i]])
                continue;
            const int finer = axes[j];
            axes[j] = axes[i];
            axes[i] = finer;
        }
    return order;
}

void pt_lay_out(polytap_tensor *tensor, pt_order order, int64_t multiple) {
    int64_t stride = 1;
    for (int place = 0; place < tensor->rank; place++) {
        const int64_t size = pt_greater(tensor->sizes[order.axes[place]], 1);
        tensor->strides[order.axes[place]] = stride;
        stride *= place == 0 ? pt_round_up(size, multiple) : size;
    }
}

polytap_tensor pt_broadcast_to(const polytap_tensor *tensor, const polytap_tensor *shape) {
    polytap_tensor result = *shape;
    result.data = tensor->data;
    result.dtype = tensor->dtype;
    for (int a = 0; a < shape->rank; a++) {
        const int own = a - (shape->rank - tensor->rank);
        const bool repeats = own < 0 || tensor->sizes[own] != shape->sizes[a];
        result.strides[a] = repeats ? 0 : tensor->strides[own];
    }
    return result;
}

/* From the last axis on, `from` is cut into runs that have a single stride. Each axis of `to` must
 * lie within one run. */
bool pt_reshape_strides(const polytap_tensor *from, polytap_tensor *to) {
    if (pt_tensor_is_empty(to)) {
        pt_lay_out(to, pt_row_major(to->rank), 1);
        return true;
    }
    int next = from->rank - 1;
    int64_t left = 1, stride = 1; /* of the run's cells that no axis of `to` has taken */
    for (int a = to->rank - 1; a >= 0; a--) {
        for (; left % to->sizes[a] != 0; next--) {
            if (from->sizes[next] == 1) continue;
            if (left == 1) stride = from->strides[next];
            else if (from->strides[next] != stride * left) return false;
            left *= from->sizes[next];
        }
        to->strides[a] = stride;
        stride *= to->sizes[a];
        left /= to->sizes[a];
    }
    return true;
}

bool pt_view(const pt_sizing *sizing, const pt_node *node, const polytap_tensor *source,
             polytap_tensor *result, size_t *offset) {
    const polytap_node *op = &node->op;
    *offset = 0;
    switch (pt_kind(node)) {
    case POLYTAP_NODE_RESHAPE: return pt_reshape_strides(source, result);
    case POLYTAP_NODE_EXPAND: *result = pt_broadcast_to(source, result); return true;
    case POLYTAP_NODE_PERMUTE:
        for (int a = 0; a < result->rank; a++) result->strides[a] = source->strides[op->axes[a]];
        return true;
    default: {
        int64_t start;
        pt_resolve(sizing, node, op->start, &start);
        memcpy(result->strides, source->strides, sizeof result->strides);
        if (pt_tensor_is_empty(result)) return true;
        if (result->sizes[op->axis] > 1) result->strides[op->axis] *= op->stride[0];
        *offset = (size_t)(pt_slice_bound(start, source->sizes[op->axis]) *
                           source->strides[op->axis] * pt_dtype_bytes(source->dtype));
        return true;
    }
    }
}

bool pt_invert_view(const pt_node *node, const polytap_tensor *result, polytap_tensor *source) {
    if (pt_kind(node) == POLYTAP_NODE_RESHAPE) return pt_reshape_strides(result, source);
    if (pt_kind(node) != POLYTAP_NODE_PERMUTE) return false;
    for (int a = 0; a < result->rank; a++) source->strides[node->op.axes[a]] = result->strides[a];
    return true;
}
