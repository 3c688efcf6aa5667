/* Widening to float32 and narrowing again changes nothing, nor does it around nearest upsampling,
 * which only copies. Models do that for the sake of PyTorch's older kernels. */
#include "rewrite.h"

polytap_value pt_drop_round_trip(pt_rewrite *r) {
    if (pt_kind(&r->node) != POLYTAP_NODE_CAST) return PT_NO_VALUE;
    polytap_value upsamplings[3], v = r->node.op.inputs[0];
    int count = 0;
    while (count < 3 && pt_kind(&r->to->nodes[v]) == POLYTAP_NODE_UPSAMPLE &&
           r->to->nodes[v].op.interpolation <= POLYTAP_NEAREST_EXACT) {
        upsamplings[count++] = v;
        v = r->to->nodes[v].op.inputs[0];
    }
    const pt_node *widening = &r->to->nodes[v];
    if (pt_kind(widening) != POLYTAP_NODE_CAST || widening->op.dtype != POLYTAP_FLOAT32 ||
        pt_input(r->to, widening, 0)->shape.dtype != r->node.op.dtype)
        return PT_NO_VALUE;
    v = widening->op.inputs[0];
    while (count > 0) {
        polytap_node narrow = r->to->nodes[upsamplings[--count]].op;
        narrow.inputs = (polytap_value[]){v};
        v = pt_emit(r, narrow);
    }
    return v;
}
