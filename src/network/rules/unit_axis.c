/* Some exporters write a 1-D layer as a 2-D one: they add an axis of size 1, convolve, and drop it
 * again. Without those two reshapes, the steps and pads on either side can join the layer. */
#include "rewrite.h"

/* Whether a reshape only adds the axis, or only drops it. */
static bool moves_only(const pt_graph *graph, const pt_node *reshape, int axis, bool adds) {
    if (pt_kind(reshape) != POLYTAP_NODE_RESHAPE) return false;
    const polytap_tensor *x = &pt_input(graph, reshape, 0)->shape, *y = &reshape->shape;
    if (y->rank != x->rank + (adds ? 1 : -1) || (adds ? y : x)->sizes[axis] != 1) return false;
    for (int a = 0; a < y->rank; a++) {
        if (adds && a == axis) continue;
        const int own = a < axis ? a : adds ? a - 1 : a + 1;
        const int64_t size = reshape->op.sizes[a];
        if (size != -1 && size != POLYTAP_SIZE_OF_AXIS(own) && size != x->sizes[own]) return false;
    }
    return true;
}

static polytap_value without_axis(pt_rewrite *r, polytap_node conv, int axis) {
    polytap_value inputs[3] = {r->to->nodes[conv.inputs[0]].op.inputs[0], 0,
                               conv.input_count > 2 ? conv.inputs[2] : 0};
    polytap_node drop = {.kind = POLYTAP_NODE_RESHAPE, PT_INPUTS(conv.inputs[1])};
    for (int a = 0; a <= r->node.shape.rank; a++)
        if (a != axis) drop.sizes[drop.axis_count++] = POLYTAP_SIZE_OF_AXIS(a);
    inputs[1] = pt_emit(r, drop);
    int64_t *const by_axis[] = {conv.stride, conv.dilation, conv.padding, conv.padding_end,
                                conv.output_padding};
    for (size_t i = 0; i < sizeof by_axis / sizeof *by_axis; i++)
        for (int a = axis - 2; a < 2; a++) by_axis[i][a] = by_axis[i][a + 1];
    conv.padding_end[2] = 0;
    conv.inputs = inputs;
    return pt_emit(r, conv);
}

polytap_value pt_drop_unit_axis(pt_rewrite *r) {
    if (pt_kind(&r->node) != POLYTAP_NODE_RESHAPE) return PT_NO_VALUE;
    const pt_node *conv = pt_input(r->to, &r->node, 0);
    if (!pt_is_convolution(conv) || conv->shape.rank < 4 ||
        pt_input(r->from, r->original, 0)->users > 1)
        return PT_NO_VALUE;
    for (int axis = 2; axis < conv->shape.rank; axis++)
        if (pt_input(r->to, conv, 1)->shape.sizes[axis] == 1 && conv->op.padding[axis - 2] == 0 &&
            moves_only(r->to, pt_input(r->to, conv, 0), axis, true) &&
            moves_only(r->to, &r->node, axis, false))
            return without_axis(r, conv->op, axis);
    return PT_NO_VALUE;
}
