#include "rewrite.h"

#include "core/error.h"

#include <stdlib.h>

polytap_value pt_emit(pt_rewrite *r, polytap_node op) {
    pt_node node = {.op = op, .number = r->node.number, .index = -1};
    node.op.name = r->node.op.name;
    polytap_value value = 0;
    if (r->status == POLYTAP_OK) r->status = pt_derive_node(r->to, &node, &value);
    return value;
}

polytap_value pt_emit_step(pt_rewrite *r, polytap_step_kind step, polytap_value v,
                           polytap_value a) {
    return pt_emit(r,
                   (polytap_node){.kind = POLYTAP_NODE_POINTWISE, PT_INPUTS(v, a), .step = step});
}

polytap_value pt_emit_scalar_step(pt_rewrite *r, polytap_step_kind step, polytap_value v,
                                  double a) {
    return pt_emit(
        r,
        (polytap_node){.kind = POLYTAP_NODE_POINTWISE, PT_INPUTS(v), .step = step, .values = {a}});
}

polytap_value pt_emit_cast(pt_rewrite *r, polytap_value v, polytap_dtype dtype) {
    if (r->status != POLYTAP_OK || r->to->nodes[v].shape.dtype == dtype) return v;
    return pt_emit(r, (polytap_node){.kind = POLYTAP_NODE_CAST, PT_INPUTS(v), .dtype = dtype});
}

polytap_value pt_emit_in_layout(pt_rewrite *r, pt_layout layout) {
    polytap_value input = 0;
    r->status = pt_append_node(r->to, &r->node, &input);
    polytap_node same = {
        .kind = POLYTAP_NODE_RESHAPE, PT_INPUTS(input), .axis_count = r->node.shape.rank};
    for (int a = 0; a < same.axis_count; a++) same.sizes[a] = POLYTAP_SIZE_OF_AXIS(a);
    const polytap_value view = pt_emit(r, same);
    if (r->status == POLYTAP_OK) r->to->nodes[view].layout = layout;
    return view;
}

static polytap_status rewrite_node(pt_rewrite *r, pt_rewrite_rule *const *rules, int count,
                                   polytap_value *renamed) {
    const polytap_node *op = &r->original->op;
    polytap_value *inputs = calloc(op->input_count + 1, sizeof *inputs), value = PT_NO_VALUE;
    if (!inputs) return pt_out_of_memory("a node");
    for (size_t i = 0; i < op->input_count; i++) inputs[i] = renamed[op->inputs[i]];
    r->node = *r->original;
    r->node.op.inputs = inputs;
    for (int i = 0; i < count && value == PT_NO_VALUE; i++) value = rules[i](r);
    if (value == PT_NO_VALUE) r->status = pt_append_node(r->to, &r->node, &value);
    renamed[r->original - r->from->nodes] = value;
    free(inputs);
    return pt_blame(r->original, r->status);
}

polytap_status pt_rewrite_graph(pt_graph *graph, pt_rewrite_rule *const *rules, int count,
                                const pt_fusion_limits *limits) {
    pt_graph to = {.inputs = graph->inputs, .outputs = graph->outputs, .symbols = graph->symbols};
    pt_rewrite r = {.from = graph, .limits = limits, .to = &to};
    polytap_value *renamed = calloc((size_t)graph->count + 1, sizeof *renamed);
    polytap_status status = renamed ? POLYTAP_OK : pt_out_of_memory("a graph");
    for (int v = 0; v < graph->count && status == POLYTAP_OK; v++) {
        r.original = &graph->nodes[v];
        status = rewrite_node(&r, rules, count, renamed);
    }
    free(renamed);
    if (status == POLYTAP_OK) status = pt_prune(&to);
    pt_free_graph(status == POLYTAP_OK ? graph : &to);
    if (status == POLYTAP_OK) *graph = to;
    return status;
}
