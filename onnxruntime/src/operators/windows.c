/* Convolutions and pools. */
#include "operators.h"

#include <inttypes.h>

enum { MAX_AXES = 3, MAX_ATTRIBUTE = 1 << 20 };

static bool pads_to_same(const ep_node *node) {
    return ep_text_is(node, "auto_pad", "SAME_UPPER") || ep_text_is(node, "auto_pad", "SAME_LOWER");
}

/* 0 if it is unknown. */
static int spatial_axes(const ep_node *node) {
    const ep_attribute *kernel = ep_find_attribute(node, "kernel_shape");
    const ep_value *weight = ep_input_value(node, 1);
    return kernel ? kernel->count : weight && weight->rank > 2 ? weight->rank - 2 : 0;
}

/* Whether the list is left out, or has `count` numbers from `least` on. */
static bool is_plain_list(const ep_node *node, const char *name, int count, int64_t least) {
    const ep_attribute *list = ep_find_attribute(node, name);
    for (int i = 0; list && i < list->count; i++)
        if (list->integers[i] < least || list->integers[i] > MAX_ATTRIBUTE) return false;
    return !list || list->count == count;
}

static bool has_plain_window(const ep_node *node) {
    const int axes = spatial_axes(node);
    const bool automatic = pads_to_same(node) || ep_text_is(node, "auto_pad", "VALID");
    return axes >= 1 && axes <= MAX_AXES &&
           (automatic ? !ep_find_attribute(node, "pads")
                      : ep_text_is(node, "auto_pad", "NOTSET")) &&
           is_plain_list(node, "kernel_shape", axes, 1) &&
           is_plain_list(node, "strides", axes, 1) && is_plain_list(node, "dilations", axes, 1) &&
           is_plain_list(node, "pads", 2 * axes, 0);
}

static polytap_node window_node(ep_translation *t, polytap_node_kind kind, const ep_tensor *x) {
    const int axes = spatial_axes(t->node);
    polytap_node node = ep_node_of_kind(kind);
    ep_require(t, x->rank == axes + 2, "the input has rank %d, but the kernel %d axes", x->rank,
               axes);
    for (int a = 0; a < axes; a++) {
        node.stride[a] = ep_integer(t->node, "strides", a, 1);
        node.dilation[a] = ep_integer(t->node, "dilations", a, 1);
        node.padding[a] = ep_integer(t->node, "pads", a, 0);
        node.padding_end[a] = ep_integer(t->node, "pads", axes + a, 0);
    }
    return node;
}

/* ---- Convolutions ---- */

bool ep_accepts_conv(const ep_node *node) {
    const int axes = spatial_axes(node);
    if (!has_plain_window(node) || !is_plain_list(node, "output_padding", axes, 0) ||
        !is_plain_list(node, "output_shape", axes, 1))
        return false;
    /* ONNX Runtime's versions disagree on what this pair means. */
    for (int a = 0; a < axes; a++)
        if (pads_to_same(node) && ep_integer(node, "output_padding", a, 0) > 0) return false;
    return true;
}

/* An odd total leaves one cell over, which only SAME_UPPER puts at the end. */
static void share_padding(const ep_node *source, polytap_node *node, int a, int64_t total) {
    if (total < 0) total = 0;
    node->padding[a] = ep_text_is(source, "auto_pad", "SAME_UPPER") ? total / 2 : total - total / 2;
    node->padding_end[a] = total - node->padding[a];
}

/* With a stride the padding depends on the length. A node of its own can take that as symbols. */
static void pad_to_same(ep_translation *t, ep_tensor *x, polytap_node *conv, int a, int64_t reach) {
    const int64_t stride = conv->stride[a], remainder = x->sizes[2 + a] % stride;
    share_padding(t->node, conv, a, reach - (remainder ? remainder : stride));
    if (stride == 1 || reach == 1 || !x->open[2 + a]) return;
    polytap_node pad = ep_node_of_kind(POLYTAP_NODE_PAD);
    pad.axis = 2 + a;
    pad.start = ep_attribute_for(t, conv->padding[a], true);
    pad.end = ep_attribute_for(t, conv->padding_end[a], true);
    conv->padding[a] = conv->padding_end[a] = 0;
    ep_apply(t, x, pad);
}

/* Negative padding at the end extends the output, as output_padding does. */
static void crop_transposed(ep_translation *t, const ep_tensor *x, polytap_node *conv, int a,
                            int64_t reach) {
    const int64_t extra = ep_integer(t->node, "output_padding", a, 0);
    const int64_t wanted = ep_integer(t->node, "output_shape", a, 0);
    if (wanted > 0) {
        const int64_t whole = (x->sizes[2 + a] - 1) * conv->stride[a] + reach;
        ep_require(t, wanted < whole + extra + conv->stride[a],
                   "output_shape asks for %" PRId64 " cells, but the input gives %" PRId64, wanted,
                   whole + extra);
        share_padding(t->node, conv, a, whole + extra - wanted);
        conv->padding_end[a] = whole - wanted - conv->padding[a];
        return;
    }
    if (pads_to_same(t->node)) share_padding(t->node, conv, a, reach - conv->stride[a]);
    conv->padding_end[a] -= extra;
}

static void convolve(ep_translation *t, polytap_node_kind kind) {
    ep_tensor x = ep_input(t, 0);
    const ep_tensor weight = ep_input(t, 1);
    polytap_node conv = window_node(t, kind, &x);
    ep_require(t, weight.rank == x.rank, "the input has rank %d, but the weight %d", x.rank,
               weight.rank);
    for (int a = 0; a < x.rank - 2 && !t->status; a++) {
        const int64_t taps = weight.sizes[2 + a], reach = (taps - 1) * conv.dilation[a] + 1;
        const int64_t declared = ep_integer(t->node, "kernel_shape", a, taps);
        ep_require(t, declared == taps,
                   "kernel_shape says %" PRId64 ", but the weight has %" PRId64, declared, taps);
        if (kind == POLYTAP_NODE_CONV_TRANSPOSE) crop_transposed(t, &x, &conv, a, reach);
        else if (pads_to_same(t->node)) pad_to_same(t, &x, &conv, a, reach);
    }
    const bool has_bias = ep_input_value(t->node, 2);
    const polytap_value inputs[] = {x.value, weight.value, has_bias ? ep_input(t, 2).value : 0};
    conv.inputs = inputs;
    conv.input_count = 2 + has_bias;
    conv.groups = ep_integer(t->node, "group", 0, 1);
    ep_apply(t, &x, conv);
    ep_set_output(t, 0, x);
}

void ep_conv(ep_translation *t) { convolve(t, POLYTAP_NODE_CONV); }
void ep_conv_transpose(ep_translation *t) { convolve(t, POLYTAP_NODE_CONV_TRANSPOSE); }

/* ---- Pools ---- */

bool ep_accepts_pool(const ep_node *node) {
    if (!has_plain_window(node) || pads_to_same(node) || ep_integer(node, "ceil_mode", 0, 0))
        return false;
    const int axes = spatial_axes(node);
    for (int i = 0; i < 2 * axes; i++)
        if (ep_integer(node, "dilations", i, 1) != 1 ||
            ep_integer(node, "pads", i, 0) >= ep_integer(node, "kernel_shape", i % axes, 0))
            return false;
    return true;
}

static void pool(ep_translation *t, polytap_node_kind kind) {
    ep_tensor x = ep_input(t, 0);
    polytap_node node = window_node(t, kind, &x);
    for (int a = 0; a < MAX_AXES; a++) node.window[a] = ep_integer(t->node, "kernel_shape", a, 1);
    node.padding_counts = ep_integer(t->node, "count_include_pad", 0, 0) != 0;
    ep_apply(t, &x, node);
    ep_set_output(t, 0, x);
}

void ep_max_pool(ep_translation *t) { pool(t, POLYTAP_NODE_MAX_POOL); }
void ep_average_pool(ep_translation *t) { pool(t, POLYTAP_NODE_AVG_POOL); }
