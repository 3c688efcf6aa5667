#ifndef PT_TILES_H
#define PT_TILES_H

#include "core/backend.h"
#include "network/graph.h"

/* Whether the node is a convolution that a GPU reads by tiles, if its input is channels-last. */
static inline bool pt_suits_tiles(const pt_graph *graph, const pt_node *node) {
    if (pt_kind(node) != POLYTAP_NODE_CONV || node->op.groups != 1) return false;
    const polytap_tensor *weight = &pt_input(graph, node, 1)->shape;
    return weight->sizes[0] % 8 == 0 && weight->sizes[1] % 16 == 0 &&
           (weight->dtype != POLYTAP_FLOAT32 || node->op.math == POLYTAP_MATH_TF32);
}

/* And whether this back end reads each tile only once; see pt_fusion_limits. */
static inline bool pt_loads_tiles(const pt_graph *graph, const pt_node *node,
                                  const pt_fusion_limits *limits) {
    return pt_suits_tiles(graph, node) &&
           pt_input(graph, node, 1)->shape.sizes[0] <= limits->tiled_channels;
}

#endif
