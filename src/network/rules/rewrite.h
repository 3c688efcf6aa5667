/* Rewriting a graph into an equal one. Each node is copied in turn, unless a rule applies to it and
 * appends other nodes in its place. Whatever that leaves unused is pruned at the end. */
#ifndef PT_REWRITE_H
#define PT_REWRITE_H

#include "core/backend.h"
#include "network/graph.h"

typedef struct pt_rewrite {
    const pt_graph *from; /* pruned, so its users are counted */
    const pt_node *original;
    const pt_fusion_limits *limits;
    pt_graph *to;
    pt_node node; /* the original, with its inputs as they are in `to` */
    polytap_status status;
} pt_rewrite;

/* Returns the value in `to` that replaces the node, or PT_NO_VALUE if the rule does not apply. */
typedef polytap_value pt_rewrite_rule(pt_rewrite *rewrite);

/* Replaces the graph, which must be pruned. The first rule that applies to a node wins. */
polytap_status pt_rewrite_graph(pt_graph *graph, pt_rewrite_rule *const *rules, int count,
                                const pt_fusion_limits *limits);

/* These append a node, named after the one that is being replaced. After a failure, which they
 * leave in `status`, they do nothing, so a rule need not check each call. */
polytap_value pt_emit(pt_rewrite *rewrite, polytap_node op);
polytap_value pt_emit_step(pt_rewrite *rewrite, polytap_step_kind step, polytap_value v,
                           polytap_value a);
polytap_value pt_emit_scalar_step(pt_rewrite *rewrite, polytap_step_kind step, polytap_value v,
                                  double a);
polytap_value pt_emit_cast(pt_rewrite *rewrite, polytap_value v, polytap_dtype dtype);

/* The node as it is, and a view of it. Layouts are not known yet, so the view becomes a copy later,
 * where one is needed. */
polytap_value pt_emit_in_layout(pt_rewrite *rewrite, pt_layout layout);

/* In a polytap_node's initialiser. */
#define PT_INPUTS(...)                                                                             \
    .inputs = (polytap_value[]){__VA_ARGS__},                                                      \
    .input_count = sizeof((polytap_value[]){__VA_ARGS__}) / sizeof(polytap_value)

/* Whether `node` applies `step` to two tensors. */
static inline bool pt_is_binary(const pt_node *node, polytap_step_kind step) {
    return pt_is_step(node, step) && node->op.input_count == 2;
}

/* One file each. */
pt_rewrite_rule pt_drop_identity, pt_view_constant, pt_fold_padding, pt_find_square, pt_find_gate,
    pt_find_snake, pt_find_norm, pt_drop_unit_axis, pt_drop_round_trip, pt_widen_in_each_user,
    pt_fold_upsampling, pt_split_norm, pt_merge_affine, pt_find_added_product,
    pt_copy_residual_input, pt_copy_thin_input, pt_step_before_permuting;

#endif
