/* Operators that change only a tensor's shape. */
#include "operators.h"

#include <inttypes.h>

/* A reshape or an expansion, to a scalar if it has no sizes. */
static void resize(ep_translation *t, ep_tensor *x, polytap_node node) {
    const int rank = node.axis_count;
    if (rank == 0) node.sizes[node.axis_count++] = 1;
    ep_apply(t, x, node);
    if (!t->status) x->rank = rank;
}

static bool fits_rank(ep_translation *t, int rank) {
    return ep_require(t, rank <= POLYTAP_MAX_RANK, "the result has rank %d, over the limit of %d",
                      rank, POLYTAP_MAX_RANK);
}

unsigned ep_axis_bits(ep_translation *t, const ep_list *axes, int rank) {
    unsigned bits = 0;
    for (int i = 0; i < axes->count; i++) bits |= 1U << ep_axis(t, axes->at[i], rank);
    return bits;
}

void ep_drop_axes(ep_translation *t, ep_tensor *x, unsigned axes) {
    polytap_node node = ep_node_of_kind(POLYTAP_NODE_RESHAPE);
    for (int a = 0; a < x->rank; a++)
        if (!(axes >> a & 1)) node.sizes[node.axis_count++] = POLYTAP_SIZE_OF_AXIS(a);
        else ep_require(t, x->sizes[a] == 1, "axis %d has size %" PRId64 ", not 1", a, x->sizes[a]);
    if (axes) resize(t, x, node);
}

void ep_add_axes(ep_translation *t, ep_tensor *x, unsigned axes) {
    polytap_node node = ep_node_of_kind(POLYTAP_NODE_RESHAPE);
    node.axis_count = x->rank + __builtin_popcount(axes);
    if (!fits_rank(t, node.axis_count)) return;
    for (int a = 0, own = 0; a < node.axis_count; a++)
        node.sizes[a] = axes >> a & 1 ? 1 : POLYTAP_SIZE_OF_AXIS(own++);
    resize(t, x, node);
}

void ep_allow_broadcast(ep_translation *t, ep_tensor *x, int rank, const int64_t *sizes) {
    polytap_node node = ep_node_of_kind(POLYTAP_NODE_RESHAPE);
    bool needed = false;
    node.axis_count = x->rank;
    for (int a = 0; a < x->rank; a++) {
        const int other = a + rank - x->rank;
        const bool repeats = x->open[a] && x->sizes[a] == 1 && other >= 0 && sizes[other] != 1;
        node.sizes[a] = repeats ? 1 : POLYTAP_SIZE_OF_AXIS(a);
        needed |= repeats;
    }
    if (needed) resize(t, x, node);
}

/* The two shapes broadcast against each other, so a size of 1 keeps x's own. */
void ep_expand_to(ep_translation *t, ep_tensor *x, const ep_list *sizes) {
    polytap_node node = ep_node_of_kind(POLYTAP_NODE_EXPAND);
    node.axis_count = x->rank > sizes->count ? x->rank : sizes->count;
    if (!fits_rank(t, node.axis_count)) return;
    ep_allow_broadcast(t, x, sizes->count, sizes->at);
    for (int a = 0; a < node.axis_count; a++) {
        const int own = a + x->rank - node.axis_count, i = a + sizes->count - node.axis_count;
        const bool keeps =
            own >= 0 && (i < 0 || (sizes->at[i] == 1 && (x->open[own] || x->sizes[own] != 1)));
        node.sizes[a] =
            keeps ? POLYTAP_SIZE_OF_AXIS(own) : ep_attribute_for(t, sizes->at[i], sizes->open[i]);
    }
    resize(t, x, node);
}

/* ---- The operators ---- */

void ep_identity(ep_translation *t) { ep_set_output(t, 0, ep_input(t, 0)); }

/* Only so that zeros_like() and a reshape back do not cut a region in two. */
bool ep_accepts_shape(const ep_node *node) {
    return ep_integer(node, "start", 0, 0) == 0 && !node->outputs[0]->is_graph_output;
}

/* ep_integers() reads the sizes off the tensor. */
void ep_shape(ep_translation *t) { ep_identity(t); }

void ep_constant_of_shape(ep_translation *t) {
    const ep_list sizes = ep_integers(t, 0, NULL);
    ep_tensor x = ep_scalar(t, ep_number(t->node, "value", 0));
    ep_expand_to(t, &x, &sizes);
    ep_set_output(t, 0, x);
}

void ep_expand(ep_translation *t) {
    const ep_list sizes = ep_integers(t, 1, NULL);
    ep_tensor x = ep_input(t, 0);
    ep_expand_to(t, &x, &sizes);
    ep_set_output(t, 0, x);
}

void ep_reshape(ep_translation *t) {
    const ep_list sizes = ep_integers(t, 1, NULL);
    const bool zero_copies = !ep_integer(t->node, "allowzero", 0, 0);
    ep_tensor x = ep_input(t, 0);
    polytap_node node = ep_node_of_kind(POLYTAP_NODE_RESHAPE);
    if (!fits_rank(t, sizes.count)) return;
    node.axis_count = sizes.count;
    for (int a = 0; a < sizes.count; a++)
        node.sizes[a] = sizes.at[a] == 0 && zero_copies
                            ? POLYTAP_SIZE_OF_AXIS(ep_axis(t, a, x.rank))
                            : ep_attribute_for(t, sizes.at[a], sizes.open[a] && sizes.at[a] != -1);
    resize(t, &x, node);
    ep_set_output(t, 0, x);
}

void ep_squeeze(ep_translation *t) {
    const ep_list listed = ep_integers(t, 1, "axes");
    ep_tensor x = ep_input(t, 0);
    unsigned axes = ep_axis_bits(t, &listed, x.rank);
    for (int a = 0; listed.count == 0 && a < x.rank; a++) axes |= (unsigned)(x.sizes[a] == 1) << a;
    ep_drop_axes(t, &x, axes);
    ep_set_output(t, 0, x);
}

void ep_unsqueeze(ep_translation *t) {
    const ep_list listed = ep_integers(t, 1, "axes");
    ep_tensor x = ep_input(t, 0);
    const unsigned axes = ep_axis_bits(t, &listed, x.rank + listed.count);
    if (ep_require(t, __builtin_popcount(axes) == listed.count, "an axis is named twice"))
        ep_add_axes(t, &x, axes);
    ep_set_output(t, 0, x);
}

void ep_transpose(ep_translation *t) {
    ep_tensor x = ep_input(t, 0);
    const ep_list order = ep_integers(t, EP_NONE, "perm");
    polytap_node node = ep_node_of_kind(POLYTAP_NODE_PERMUTE);
    ep_require(t, order.count == 0 || order.count == x.rank, "perm has %d axes, but the input %d",
               order.count, x.rank);
    node.axis_count = x.rank;
    for (int a = 0; a < x.rank; a++)
        node.axes[a] = order.count ? ep_axis(t, order.at[a], x.rank) : x.rank - 1 - a;
    if (x.rank > 0) ep_apply(t, &x, node);
    ep_set_output(t, 0, x);
}
