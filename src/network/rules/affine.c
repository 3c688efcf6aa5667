/* A norm, its weight and bias, and any scale and shift of each sample come to one gain and one
 * shift for each sample and channel. Those are tiny, so they are worked out first, and the tensor
 * itself then takes one multiply-add for each element.
 *
 * x * gain + shift cancels where the mean is large, and (x - mean) * gain does not. But float32 has
 * 13 bits to spare over a 16-bit x, so only for those is the mean folded into the shift. */
#include "rewrite.h"

/* (x - mean) * gain + shift. A part may be PT_NO_VALUE. */
typedef struct affine {
    polytap_value x, mean, gain, shift;
} affine;

/* Whether the node applies `step` to a tensor and one value for each of its samples and channels.
 */
static bool is_channel_step(const pt_graph *graph, const pt_node *node, polytap_step_kind step,
                            int side) {
    if (!pt_is_binary(node, step) || node->shape.rank < 3) return false;
    const polytap_tensor *x = &pt_input(graph, node, side)->shape;
    const polytap_tensor *factor = &pt_input(graph, node, 1 - side)->shape;
    bool flat = true, has_pixels = false;
    for (int a = 2; a < x->rank; a++) {
        const int own = a - (x->rank - factor->rank);
        flat &= own < 0 || factor->sizes[own] == 1;
        has_pixels |= x->sizes[a] != 1;
    }
    return flat && has_pixels && x->rank >= factor->rank;
}

/* If *v is such a step, moves it to the step's tensor and returns the other input. */
static polytap_value peel(const pt_graph *graph, polytap_value *v, polytap_step_kind step) {
    const pt_node *node = &graph->nodes[*v];
    if (!is_channel_step(graph, node, step, 0)) return PT_NO_VALUE;
    *v = node->op.inputs[0];
    return node->op.inputs[1];
}

/* A gain that depends on an input, in float32, is the mark of a norm. */
static bool find_affine(const pt_graph *graph, polytap_value v, affine *a) {
    if (pt_kind(&graph->nodes[v]) == POLYTAP_NODE_CAST) v = graph->nodes[v].op.inputs[0];
    a->shift = peel(graph, &v, POLYTAP_STEP_ADD);
    a->gain = peel(graph, &v, POLYTAP_STEP_MULTIPLY);
    a->mean = peel(graph, &v, POLYTAP_STEP_SUBTRACT);
    a->x = v;
    return a->gain != PT_NO_VALUE && graph->nodes[a->gain].origin == PT_FROM_INPUTS &&
           graph->nodes[a->gain].shape.dtype == POLYTAP_FLOAT32;
}

static polytap_value emit_affine(pt_rewrite *r, affine a) {
    if (a.mean != PT_NO_VALUE && a.shift != PT_NO_VALUE &&
        r->to->nodes[a.x].shape.dtype != POLYTAP_FLOAT32) {
        const polytap_value mean = pt_emit_cast(r, a.mean, POLYTAP_FLOAT32);
        a.shift = pt_emit_step(r, POLYTAP_STEP_SUBTRACT_FROM,
                               pt_emit_step(r, POLYTAP_STEP_MULTIPLY, mean, a.gain), a.shift);
        a.mean = PT_NO_VALUE;
    }
    polytap_value v = a.x;
    if (a.mean != PT_NO_VALUE) v = pt_emit_step(r, POLYTAP_STEP_SUBTRACT, v, a.mean);
    v = pt_emit_step(r, POLYTAP_STEP_MULTIPLY, v, a.gain);
    if (a.shift != PT_NO_VALUE) v = pt_emit_step(r, POLYTAP_STEP_ADD, v, a.shift);
    return pt_emit_cast(r, v, r->node.shape.dtype);
}

polytap_value pt_merge_affine(pt_rewrite *r) {
    for (int side = 0; side < 2; side++) {
        const bool scales = is_channel_step(r->to, &r->node, POLYTAP_STEP_MULTIPLY, side);
        if (!scales && !is_channel_step(r->to, &r->node, POLYTAP_STEP_ADD, side)) continue;
        const pt_node *input = pt_input(r->from, r->original, side);
        const polytap_value other = r->node.op.inputs[1 - side];
        affine a;
        if (input->users > 1 || input->shape.dtype != r->node.shape.dtype ||
            !find_affine(r->to, r->node.op.inputs[side], &a))
            continue;
        const polytap_value wide = pt_emit_cast(r, other, POLYTAP_FLOAT32);
        if (scales) a.gain = pt_emit_step(r, POLYTAP_STEP_MULTIPLY, a.gain, wide);
        if (a.shift != PT_NO_VALUE) a.shift = pt_emit_step(r, r->node.op.step, a.shift, wide);
        else if (!scales) a.shift = wide;
        return emit_affine(r, a);
    }
    return PT_NO_VALUE;
}
