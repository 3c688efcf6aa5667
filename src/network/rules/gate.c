/* v * sigmoid(a) is one step: SiLU if a is v, and else GLU. WaveNet's tanh(v) * sigmoid(a) then
 * needs no stored sigmoid either. */
#include "network/shapes.h"
#include "rewrite.h"

polytap_value pt_find_gate(pt_rewrite *r) {
    if (!pt_is_binary(&r->node, POLYTAP_STEP_MULTIPLY)) return PT_NO_VALUE;
    for (int side = 0; side < 2; side++) {
        const pt_node *sigmoid = pt_input(r->to, &r->node, side);
        const polytap_value v = r->node.op.inputs[1 - side];
        if (!pt_is_step(sigmoid, POLYTAP_STEP_SIGMOID)) continue;
        const polytap_value a = sigmoid->op.inputs[0];
        if (a == v) return pt_emit_scalar_step(r, POLYTAP_STEP_SILU, v, 0);

        /* A gate that is broadcast, as in squeeze-and-excitation, is cheaper to work out once. */
        if (pt_same_extent(&sigmoid->shape, &r->node.shape))
            return pt_emit_step(r, POLYTAP_STEP_GLU, v, a);
    }
    return PT_NO_VALUE;
}
