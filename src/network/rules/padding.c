/* conv(pad(x)) is a convolution that pads as it reads. The padding at the start is a constant of
 * the kernel. That at the end only decides the output's size, so it may be a symbol. */
#include "core/bounds.h"
#include "rewrite.h"

static bool pads_any_axis(const polytap_node *conv, int axes) {
    for (int a = 0; a < axes; a++)
        if (conv->padding[a] != 0 || conv->padding_end[a] != 0) return true;
    return false;
}

static bool is_small_number(int64_t padding) { return padding >= 0 && padding <= PT_MAX_WINDOW; }

static bool can_fold(const polytap_node *conv, const pt_node *input, polytap_node *folded) {
    const polytap_node *pad = &input->op;
    const int a = pad->axis - 2;
    if (pad->kind != POLYTAP_NODE_PAD || a < 0 || !is_small_number(pad->start)) return false;
    if (pad->padding_mode == POLYTAP_PAD_ZEROS && pad->values[0] != 0) return false;
    if (pad->padding_mode != conv->padding_mode && pads_any_axis(conv, input->shape.rank - 2))
        return false;

    const bool unpadded = conv->padding[a] == 0 && conv->padding_end[a] == 0;
    const bool adds_up =
        (pad->padding_mode == POLYTAP_PAD_ZEROS || pad->padding_mode == POLYTAP_PAD_REPLICATE) &&
        is_small_number(conv->padding[a]) && is_small_number(conv->padding_end[a]);
    const bool end_is_symbol = !pt_is_number(pad->end) && pad->end >= POLYTAP_SYMBOL(0);
    if (!(end_is_symbol ? unpadded : is_small_number(pad->end) && (unpadded || adds_up)))
        return false;
    *folded = *conv;
    folded->padding_mode = pad->padding_mode;
    folded->padding[a] += pad->start;
    folded->padding_end[a] += pad->end;
    return true;
}

polytap_value pt_fold_padding(pt_rewrite *r) {
    if (pt_kind(&r->node) != POLYTAP_NODE_CONV) return PT_NO_VALUE;
    polytap_node conv = r->node.op;
    polytap_value inputs[3] = {0};
    for (size_t i = 0; i < conv.input_count; i++) inputs[i] = conv.inputs[i];
    conv.inputs = inputs;
    for (polytap_node folded; can_fold(&conv, &r->to->nodes[inputs[0]], &folded); conv = folded)
        inputs[0] = r->to->nodes[inputs[0]].op.inputs[0];
    return inputs[0] == r->node.op.inputs[0] ? PT_NO_VALUE : pt_emit(r, conv);
}
