/* Reductions, and the norms that are operators of their own. The network's rules find those that an
 * exporter has spelled out. */
#include "operators.h"

static unsigned axes_from(int first, int rank) { return ((1U << rank) - 1) >> first << first; }

static void apply_over(ep_translation *t, ep_tensor *x, polytap_node_kind kind, unsigned axes) {
    polytap_node node = ep_node_of_kind(kind);
    node.values[0] = ep_number(t->node, "epsilon", 0);
    for (int a = 0; a < x->rank; a++)
        if (axes >> a & 1) node.axes[node.axis_count++] = a;
    ep_apply(t, x, node);
}

/* ---- Reductions ---- */

static void reduce(ep_translation *t, polytap_node_kind kind) {
    ep_tensor x = ep_input(t, 0);
    const ep_list listed = ep_integers(t, 1, "axes");
    unsigned axes = ep_axis_bits(t, &listed, x.rank);
    if (!axes && !ep_integer(t->node, "noop_with_empty_axes", 0, 0)) axes = axes_from(0, x.rank);
    bool empty = false;
    ep_list sizes = {.count = x.rank};
    for (int a = 0; a < x.rank; a++) {
        empty |= (axes >> a & 1) && x.sizes[a] == 0;
        sizes.at[a] = axes >> a & 1 ? 1 : x.sizes[a];
        sizes.open[a] = !(axes >> a & 1) && x.open[a];
    }
    if (empty) { /* ONNX Runtime gives 0 for a mean too */
        x = ep_scalar(t, 0);
        ep_expand_to(t, &x, &sizes);
    } else if (axes) apply_over(t, &x, kind, axes);
    if (!ep_integer(t->node, "keepdims", 0, 1)) ep_drop_axes(t, &x, axes);
    ep_set_output(t, 0, x);
}

void ep_reduce_mean(ep_translation *t) { reduce(t, POLYTAP_NODE_MEAN); }
void ep_reduce_sum(ep_translation *t) { reduce(t, POLYTAP_NODE_SUM); }

void ep_global_average_pool(ep_translation *t) {
    ep_tensor x = ep_input(t, 0);
    apply_over(t, &x, POLYTAP_NODE_MEAN, axes_from(2, x.rank));
    ep_set_output(t, 0, x);
}

/* ---- Norms ---- */

/* Input i, shaped to broadcast along axis 1 of x. */
static ep_tensor per_channel(ep_translation *t, int i, const ep_tensor *x) {
    ep_tensor values = ep_input(t, i);
    const int64_t channels = x->rank > 1 ? x->sizes[1] : 1;
    ep_require(t, values.rank == 1 && values.sizes[0] == channels,
               "input %d does not have one value for each of %ld channels", i, (long)channels);
    if (x->rank > 2) ep_add_axes(t, &values, axes_from(1, x->rank - 1));
    return values;
}

void ep_instance_norm(ep_translation *t) {
    ep_tensor x = ep_input(t, 0);
    apply_over(t, &x, POLYTAP_NODE_LAYER_NORM, axes_from(2, x.rank));
    ep_combine(t, &x, POLYTAP_STEP_MULTIPLY, per_channel(t, 1, &x));
    ep_combine(t, &x, POLYTAP_STEP_ADD, per_channel(t, 2, &x));
    ep_set_output(t, 0, x);
}

bool ep_accepts_layer_norm(const ep_node *node) {
    return ep_integer(node, "stash_type", 0, 1) == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
}

void ep_layer_norm(ep_translation *t) {
    ep_tensor x = ep_input(t, 0);
    const int first = ep_axis(t, ep_integer(t->node, "axis", 0, -1), x.rank);
    apply_over(t, &x, POLYTAP_NODE_LAYER_NORM, axes_from(first, x.rank));
    ep_combine(t, &x, POLYTAP_STEP_MULTIPLY, ep_input(t, 1));
    if (ep_input_value(t->node, 2)) ep_combine(t, &x, POLYTAP_STEP_ADD, ep_input(t, 2));
    ep_set_output(t, 0, x);
}

bool ep_accepts_batch_norm(const ep_node *node) {
    return ep_integer(node, "training_mode", 0, 0) == 0;
}

void ep_batch_norm(ep_translation *t) {
    enum { SCALE = 1, BIAS, MEAN, VARIANCE };
    ep_tensor x = ep_input(t, 0), gain = per_channel(t, VARIANCE, &x);
    ep_step(t, &gain, POLYTAP_STEP_ADD, ep_number(t->node, "epsilon", 0), 0);
    ep_step(t, &gain, POLYTAP_STEP_SQRT, 0, 0);
    ep_combine(t, &gain, POLYTAP_STEP_DIVIDE_INTO, per_channel(t, SCALE, &x));
    ep_combine(t, &x, POLYTAP_STEP_SUBTRACT, per_channel(t, MEAN, &x));
    ep_combine(t, &x, POLYTAP_STEP_MULTIPLY, gain);
    ep_combine(t, &x, POLYTAP_STEP_ADD, per_channel(t, BIAS, &x));
    ep_set_output(t, 0, x);
}
