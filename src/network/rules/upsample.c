/* Nearest upsampling repeats each cell, so the convolution after it multiplies one cell by several
 * taps. Summing those taps first makes the pair a transposed convolution. With a factor of 2, the
 * taps (a, b, c) become (c, b + c, a + b, a), and a 3 x 3 kernel takes 2.25 times fewer products.
 */
#include "rewrite.h"

/* The factor, if the node repeats each cell; else 0. PyTorch finds a cell in float32, which is
 * exact at every length only for a power of two. */
static int64_t repeats(const pt_graph *graph, const pt_node *node) {
    const polytap_node *op = &node->op;
    if (op->kind != POLYTAP_NODE_UPSAMPLE || op->interpolation > POLYTAP_NEAREST_EXACT) return 0;
    const double from = (double)pt_input(graph, node, 0)->shape.sizes[op->axis];
    const double factor = op->values[0] > 0 ? op->values[0] : (double)op->size / from;
    const bool fits = op->size == 0 || (from > 0 && (double)op->size == from * factor);
    return fits && (factor == 2 || factor == 4 || factor == 8) ? (int64_t)factor : 0;
}

/* Reflecting an axis about its last cell spells it backwards. */
static polytap_value flip_kernel(pt_rewrite *r, polytap_value w, const polytap_tensor *weight) {
    for (int a = 2; a < weight->rank; a++)
        w = pt_emit(r, (polytap_node){.kind = POLYTAP_NODE_PAD,
                                      PT_INPUTS(w),
                                      .padding_mode = POLYTAP_PAD_REFLECT,
                                      .axis = a,
                                      .end = weight->sizes[a] - 1});
    for (int a = 2; a < weight->rank; a++)
        w = pt_emit(r, (polytap_node){.kind = POLYTAP_NODE_SLICE,
                                      PT_INPUTS(w),
                                      .axis = a,
                                      .start = weight->sizes[a] - 1,
                                      .end = INT64_MAX,
                                      .stride = {1}});
    return w;
}

static polytap_value summed_weight(pt_rewrite *r, const polytap_tensor *weight,
                                   const int64_t factors[3]) {
    polytap_value w =
        flip_kernel(r, pt_emit_cast(r, r->node.op.inputs[1], POLYTAP_FLOAT32), weight);
    polytap_node sum = {.kind = POLYTAP_NODE_AVG_POOL, PT_INPUTS(w), .padding_counts = 1};
    for (int a = 0; a < 3; a++) {
        sum.window[a] = factors[a];
        sum.stride[a] = sum.dilation[a] = 1;
        sum.padding[a] = sum.padding_end[a] = factors[a] - 1;
    }
    w = pt_emit_scalar_step(r, POLYTAP_STEP_MULTIPLY, pt_emit(r, sum),
                            (double)(factors[0] * factors[1] * factors[2]));
    w = pt_emit_cast(r, w, weight->dtype);
    return pt_emit(r, (polytap_node){.kind = POLYTAP_NODE_PERMUTE,
                                     PT_INPUTS(w),
                                     .axis_count = weight->rank,
                                     .axes = {1, 0, 2, 3, 4}});
}

static bool is_plain(const pt_node *conv, const pt_node *weight) {
    bool plain = conv->op.padding_mode == POLYTAP_PAD_ZEROS && conv->op.groups == 1 &&
                 weight->origin != PT_FROM_INPUTS && weight->shape.sizes[1] > 0;
    for (int a = 0; a < conv->shape.rank - 2; a++)
        plain &= conv->op.stride[a] == 1 && conv->op.dilation[a] == 1 &&
                 pt_is_number(conv->op.padding_end[a]);
    return plain;
}

polytap_value pt_fold_upsampling(pt_rewrite *r) {
    if (pt_kind(&r->node) != POLYTAP_NODE_CONV || !is_plain(&r->node, pt_input(r->to, &r->node, 1)))
        return PT_NO_VALUE;
    polytap_node conv = r->node.op;
    polytap_value inputs[3] = {conv.inputs[0], 0, conv.input_count > 2 ? conv.inputs[2] : 0};
    for (;;) {
        const pt_node *up = &r->to->nodes[inputs[0]];
        if (!repeats(r->to, up) || up->op.axis < 2 || conv.stride[up->op.axis - 2] > 1) break;
        conv.stride[up->op.axis - 2] = repeats(r->to, up);
        inputs[0] = up->op.inputs[0];
    }
    if (inputs[0] == conv.inputs[0]) return PT_NO_VALUE;

    const polytap_tensor weight = pt_input(r->to, &r->node, 1)->shape;
    for (int a = 0; a < 3; a++) {
        if (a >= weight.rank - 2) conv.stride[a] = 1;
        else {
            conv.padding[a] = weight.sizes[2 + a] - 1 - conv.padding[a];
            conv.padding_end[a] = weight.sizes[2 + a] - 1 - conv.padding_end[a];
        }
    }
    inputs[1] = summed_weight(r, &weight, conv.stride);
    conv.kind = POLYTAP_NODE_CONV_TRANSPOSE;
    conv.inputs = inputs;
    return pt_emit(r, conv);
}
