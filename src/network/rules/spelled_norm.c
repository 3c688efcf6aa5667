/* (x - mean(x)) / sqrt(mean((x - mean(x))^2) + epsilon), as exporters spell it out, is a LayerNorm
 * over the means' axes. Over the pixels, that is an InstanceNorm. It then reads x once for both
 * moments, and the rest merges with the gain and shift that follow. */
#include "rewrite.h"

/* The axes as bits; 0 if the node is no mean. */
static unsigned axes_of_mean(const pt_node *node) {
    unsigned axes = 0;
    for (int i = 0; pt_kind(node) == POLYTAP_NODE_MEAN && i < node->op.axis_count; i++)
        axes |= 1U << node->op.axes[i];
    return axes;
}

/* The mean, if the node is x - mean(x). */
static const pt_node *mean_taken_off(const pt_graph *graph, const pt_node *node) {
    if (!pt_is_binary(node, POLYTAP_STEP_SUBTRACT)) return NULL;
    const pt_node *mean = pt_input(graph, node, 1);
    return axes_of_mean(mean) && mean->op.inputs[0] == node->op.inputs[0] ? mean : NULL;
}

polytap_value pt_find_norm(pt_rewrite *r) {
    const pt_graph *graph = r->to;
    if (!pt_is_binary(&r->node, POLYTAP_STEP_DIVIDE)) return PT_NO_VALUE;
    const pt_node *mean = mean_taken_off(graph, pt_input(graph, &r->node, 0));
    const pt_node *deviation = pt_input(graph, &r->node, 1);
    if (!mean || !pt_is_step(deviation, POLYTAP_STEP_SQRT)) return PT_NO_VALUE;

    const pt_node *sum = pt_input(graph, deviation, 0);
    if (!pt_is_step(sum, POLYTAP_STEP_ADD) || sum->op.input_count > 1 || !(sum->op.values[0] >= 0))
        return PT_NO_VALUE;
    const pt_node *variance = pt_input(graph, sum, 0);
    if (axes_of_mean(variance) != axes_of_mean(mean)) return PT_NO_VALUE;
    const pt_node *square = pt_input(graph, variance, 0);
    if (!pt_is_step(square, POLYTAP_STEP_SQUARE)) return PT_NO_VALUE;

    /* The squared difference may have been computed a second time. */
    const pt_node *same = mean_taken_off(graph, pt_input(graph, square, 0));
    if (!same || same->op.inputs[0] != mean->op.inputs[0] ||
        axes_of_mean(same) != axes_of_mean(mean))
        return PT_NO_VALUE;
    polytap_node norm = mean->op;
    norm.kind = POLYTAP_NODE_LAYER_NORM;
    norm.values[0] = sum->op.values[0];
    return pt_emit(r, norm);
}
