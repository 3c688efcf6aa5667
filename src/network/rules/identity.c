/* Nodes that change nothing, which would otherwise stand between a layer and its steps. */
#include "rewrite.h"

#include <string.h>

static bool keeps_sizes(const polytap_node *op, const polytap_tensor *x) {
    bool same = op->axis_count == x->rank;
    for (int a = 0; same && a < x->rank; a++)
        same = op->sizes[a] == POLYTAP_SIZE_OF_AXIS(a) ||
               (op->sizes[a] == x->sizes[a] && x->sizes[a] != POLYTAP_ANY_SIZE);
    return same;
}

static bool keeps_value(const polytap_node *op) {
    if (op->input_count > 1) return false;
    if (op->step == POLYTAP_STEP_MULTIPLY || op->step == POLYTAP_STEP_DIVIDE)
        return op->values[0] == 1;
    return (op->step == POLYTAP_STEP_ADD || op->step == POLYTAP_STEP_SUBTRACT) &&
           op->values[0] == 0;
}

static bool is_identity(const polytap_node *op, const polytap_tensor *x) {
    static const int32_t in_order[POLYTAP_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    switch (op->kind) {
    case POLYTAP_NODE_POINTWISE: return keeps_value(op);
    case POLYTAP_NODE_CAST: return op->dtype == x->dtype;
    case POLYTAP_NODE_PAD: return op->start == 0 && op->end == 0;
    case POLYTAP_NODE_CONCATENATE: return op->input_count == 1;
    case POLYTAP_NODE_PERMUTE:
        return !memcmp(op->axes, in_order, (size_t)x->rank * sizeof *in_order);
    case POLYTAP_NODE_RESHAPE:
    case POLYTAP_NODE_EXPAND: return keeps_sizes(op, x);
    case POLYTAP_NODE_SLICE: {
        const int64_t size = x->sizes[op->axis];
        return op->start == 0 && op->stride[0] == 1 &&
               op->end >= (size == POLYTAP_ANY_SIZE ? INT64_MAX : size);
    }
    default: return false;
    }
}

polytap_value pt_drop_identity(pt_rewrite *r) {
    const polytap_node *op = &r->node.op;
    if (op->input_count == 0 || !is_identity(op, &pt_input(r->to, &r->node, 0)->shape))
        return PT_NO_VALUE;
    return op->inputs[0];
}
