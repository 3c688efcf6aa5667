/* Shorthand for writing a test's graph by hand. Everything is float32 unless it says otherwise. */
#ifndef BUILDING_H
#define BUILDING_H

#include "test_graph.h"

#define SHAPE(...) ((shape){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})

/* Its batch and its pixels may have any size. */
static inline polytap_value input(test_graph *g, polytap_dtype dtype, shape extent) {
    const polytap_value x = add_tensor(g, POLYTAP_INPUT, dtype, extent, 0, 1);
    g->values[x].open_axes = ~2U;
    return x;
}

static inline polytap_value step(test_graph *g, polytap_step_kind kind, polytap_value v, double a) {
    return ADD_NODE(g, step_node(kind, a, 0), v);
}

static inline polytap_value binary(test_graph *g, polytap_step_kind kind, polytap_value v,
                                   polytap_value a) {
    return ADD_NODE(g, step_node(kind, 0, 0), v, a);
}

static inline polytap_value cast(test_graph *g, polytap_value v, polytap_dtype dtype) {
    polytap_node node = node_of_kind(POLYTAP_NODE_CAST);
    node.dtype = dtype;
    return ADD_NODE(g, node, v);
}

/* A value from 0.5 to 1.5 for each channel of x. */
static inline polytap_value per_channel(test_graph *g, polytap_role role, polytap_value x) {
    const test_value *value = &g->values[x];
    const shape extent = {value->extent.rank - 1, {value->extent.sizes[1], 1, 1, 1}};
    return add_tensor(g, role, value->dtype, extent, 1, 0.5);
}

/* With a constant weight of 3 taps on each axis. */
static inline polytap_value conv(test_graph *g, polytap_value x, int64_t out, int64_t padding) {
    const test_value *value = &g->values[x];
    const shape extent = {value->extent.rank, {out, value->extent.sizes[1], 3, 3, 3}};
    polytap_node node = node_of_kind(POLYTAP_NODE_CONV);
    for (int a = 0; a < 3; a++) node.padding[a] = node.padding_end[a] = padding;
    return ADD_NODE(g, node, x, add_tensor(g, POLYTAP_CONSTANT, value->dtype, extent, 0, 0.3));
}

static inline polytap_node along(polytap_node_kind kind, int axis, int64_t start, int64_t end) {
    polytap_node node = node_of_kind(kind);
    node.axis = axis;
    node.start = start;
    node.end = end;
    return node;
}

#endif
