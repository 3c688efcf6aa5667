/* A 16-bit value that is cast to float32 for several users, as norms written in PyTorch often are,
 * would be stored at twice its size. Each user can widen it as it reads. */
#include "rewrite.h"

static bool is_shared_widening(const pt_node *node) {
    return pt_kind(node) == POLYTAP_NODE_CAST && node->op.dtype == POLYTAP_FLOAT32 &&
           node->users > 1;
}

polytap_value pt_widen_in_each_user(pt_rewrite *r) {
    polytap_node op = r->node.op;
    if (op.kind != POLYTAP_NODE_POINTWISE && op.kind != POLYTAP_NODE_SUM &&
        op.kind != POLYTAP_NODE_MEAN && pt_kind(&r->node) != PT_NODE_MOMENTS)
        return PT_NO_VALUE;
    polytap_value inputs[3] = {0};
    bool changed = false, wide = false;
    for (int i = 0; i < (int)op.input_count; i++) {
        const pt_node *input = pt_input(r->to, &r->node, i);
        const bool narrows = is_shared_widening(pt_input(r->from, r->original, i)) &&
                             input->origin == PT_FROM_INPUTS;
        inputs[i] = narrows ? input->op.inputs[0] : op.inputs[i];
        changed |= narrows;
        wide |= r->to->nodes[inputs[i]].shape.dtype == POLYTAP_FLOAT32;
    }
    if (!changed) return PT_NO_VALUE;
    /* Mixed types give float32 by themselves. Otherwise a cast with one user fuses into that user.
     */
    if (!wide) inputs[0] = pt_emit_cast(r, inputs[0], POLYTAP_FLOAT32);
    op.inputs = inputs;
    return pt_emit(r, op);
}
