/* x * x is a step on x alone, so x has one user and need not be stored. */
#include "rewrite.h"

polytap_value pt_find_square(pt_rewrite *r) {
    const polytap_value *x = r->node.op.inputs;
    if (!pt_is_binary(&r->node, POLYTAP_STEP_MULTIPLY) || x[0] != x[1]) return PT_NO_VALUE;
    return pt_emit_scalar_step(r, POLYTAP_STEP_SQUARE, x[0], 0);
}
