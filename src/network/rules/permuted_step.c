/* A linear layer has its channels last, so a model permutes its result before it adds a residual.
 * The steps move ahead of the permutation, where they can join the layer. */
#include "network/shapes.h"
#include "rewrite.h"

/* Whether only steps and permutations, with no other user, lie between a matmul and the node. */
// NOLINTNEXTLINE(misc-no-recursion): through at most `distance` nodes
static bool follows_matmul(const pt_graph *graph, const pt_node *node, int distance) {
    if (node->users > 1 || distance == 0) return false;
    if (pt_kind(node) != POLYTAP_NODE_POINTWISE && pt_kind(node) != POLYTAP_NODE_PERMUTE)
        return pt_kind(node) == POLYTAP_NODE_MATMUL;
    for (int i = 0; i < (int)node->op.input_count; i++)
        if (follows_matmul(graph, pt_input(graph, node, i), distance - 1)) return true;
    return false;
}

/* The operand, with its axes in the order that they had before `permutation`. */
static polytap_value permute_back(pt_rewrite *r, polytap_value operand,
                                  const polytap_node *permutation) {
    const int rank = permutation->axis_count, missing = rank - r->to->nodes[operand].shape.rank;
    polytap_node op = {.kind = POLYTAP_NODE_RESHAPE, .inputs = &operand, .input_count = 1};
    op.axis_count = rank;
    for (int a = 0; a < rank; a++) {
        op.sizes[a] = a < missing ? 1 : POLYTAP_SIZE_OF_AXIS(a - missing);
        op.axes[permutation->axes[a]] = a;
    }
    if (missing > 0) operand = pt_emit(r, op);
    op.kind = POLYTAP_NODE_PERMUTE;
    return pt_emit(r, op);
}

polytap_value pt_step_before_permuting(pt_rewrite *r) {
    enum { FARTHEST = 8 };
    if (pt_kind(&r->node) != POLYTAP_NODE_POINTWISE) return PT_NO_VALUE;
    polytap_node step = r->node.op;
    for (int side = 0; side < (int)step.input_count; side++) {
        const pt_node *permuted = pt_input(r->to, &r->node, side);
        if (pt_kind(permuted) != POLYTAP_NODE_PERMUTE || permuted->origin != r->node.origin ||
            !pt_same_extent(&permuted->shape, &r->node.shape) ||
            !follows_matmul(r->from, pt_input(r->from, r->original, side), FARTHEST))
            continue;
        polytap_node permutation = permuted->op; /* emitting moves the nodes */
        polytap_value inputs[1 + PT_STEP_PARAMETERS];
        inputs[side] = permutation.inputs[0];
        for (int i = 0; i < (int)step.input_count; i++)
            if (i != side) inputs[i] = permute_back(r, step.inputs[i], &permutation);
        step.inputs = inputs;
        permutation.inputs = (polytap_value[]){pt_emit(r, step)};
        return pt_emit(r, permutation);
    }
    return PT_NO_VALUE;
}
