/* A chain of steps follows one value. In p + a * b, where p is the end of a chain and neither
 * factor can start one, the product would be stored first. A norm's gradient has this form. */
#include "network/shapes.h"
#include "rewrite.h"

static bool is_read_from_memory(const pt_node *factor, const pt_node *product) {
    return factor->users > 1 || factor->op.input_count == 0 ||
           !pt_same_extent(&factor->shape, &product->shape);
}

polytap_value pt_find_added_product(pt_rewrite *r) {
    if (!pt_is_binary(&r->node, POLYTAP_STEP_ADD)) return PT_NO_VALUE;
    const pt_node *chain = pt_input(r->from, r->original, 0),
                  *product = pt_input(r->from, r->original, 1);
    if (pt_kind(chain) != POLYTAP_NODE_POINTWISE || chain->users > 1 ||
        !pt_same_extent(&chain->shape, &r->node.shape) ||
        !pt_is_binary(product, POLYTAP_STEP_MULTIPLY) || product->users > 1 ||
        !pt_same_extent(&product->shape, &r->node.shape) || product->origin != r->node.origin ||
        !is_read_from_memory(pt_input(r->from, product, 0), product) ||
        !is_read_from_memory(pt_input(r->from, product, 1), product))
        return PT_NO_VALUE;
    const polytap_value *factors = pt_input(r->to, &r->node, 1)->op.inputs;
    return pt_emit(r, (polytap_node){.kind = POLYTAP_NODE_POINTWISE,
                                     PT_INPUTS(r->node.op.inputs[0], factors[0], factors[1]),
                                     .step = POLYTAP_STEP_ADD_PRODUCT});
}
