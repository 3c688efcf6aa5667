/* Fusion joins a task with the one that produces its input, if nothing else uses that value. Nodes
 * are visited in order, so a step joins the layer before it ahead of the layer after it. */
#ifndef PT_FUSION_H
#define PT_FUSION_H

#include "network/task.h"

typedef struct pt_fusion {
    const pt_graph *graph;
    const pt_task *producer, *consumer;
    const pt_fusion_limits *limits;
} pt_fusion;

/* If the rule applies, sets *fused to a task that does the work of both. */
typedef bool pt_fusion_rule(const pt_fusion *fusion, pt_task *fused);

/* One file each. */
pt_fusion_rule pt_fuse_epilogue, pt_fuse_prologue, pt_fuse_gradient_cast, pt_fuse_crop,
    pt_fuse_pool, pt_fuse_maps, pt_fuse_history_step;

static inline const pt_node *pt_node_of(const pt_fusion *fusion, polytap_value value) {
    return &fusion->graph->nodes[value];
}

/* False if the chain would be too long. */
bool pt_extend_chain(pt_chain *chain, const pt_chain *more);

/* Whether a chain has a step of this kind. */
bool pt_chain_has(const pt_chain *chain, polytap_step_kind kind);

/* Roughly what the chain takes for each value. */
int pt_chain_instructions(const pt_chain *chain);

/* Whether a layer's tensors have the types that it needs: one for its input and its output, and
 * that or float32 for its operands. */
bool pt_layer_types_agree(const pt_fusion *fusion, const pt_task *layer);

#endif
