/* What the tests of the blocked kernel in networks share. */
#ifndef GRAPHS_H
#define GRAPHS_H

#include "network/gpu_cases.h"

static inline polytap_value convolve(test_graph *g, polytap_value x, polytap_role role, int64_t out,
                                     int64_t taps, int64_t dilation) {
    const test_value *value = &g->values[x];
    const polytap_dtype dtype = value->dtype;
    const shape extent = {value->extent.rank, {out, value->extent.sizes[1], taps, taps, taps}};
    polytap_node node = node_of_kind(POLYTAP_NODE_CONV);
    node.math = POLYTAP_MATH_TF32;
    for (int a = 0; a < 3; a++) {
        node.dilation[a] = dilation;
        node.padding[a] = node.padding_end[a] = taps / 2 * dilation;
    }
    const polytap_value weight = add_tensor(g, role, dtype, extent, 0, 0.2);
    return ADD_NODE(g, node, x, weight, add_tensor(g, role, dtype, SHAPE(out), 0.5, 1));
}

#endif
