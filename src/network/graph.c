#include "graph.h"

#include "core/arithmetic.h"
#include "core/error.h"
#include "core/steps.h"
#include "shapes.h"

#include <stdlib.h>
#include <string.h>

static void free_node(pt_node *node) {
    free((void *)node->op.name);
    free((void *)node->op.inputs);
}

void pt_free_graph(pt_graph *graph) {
    for (int i = 0; i < graph->count; i++) free_node(&graph->nodes[i]);
    free(graph->nodes);
    *graph = (pt_graph){0};
}

static bool make_room(pt_graph *graph) {
    if (graph->count < graph->capacity) return true;
    const int capacity = graph->capacity ? 2 * graph->capacity : 64;
    pt_node *nodes = realloc(graph->nodes, (size_t)capacity * sizeof *nodes);
    if (!nodes) return false;
    graph->nodes = nodes;
    graph->capacity = capacity;
    return true;
}

polytap_status pt_append_node(pt_graph *graph, const pt_node *node, polytap_value *value) {
    enum { LONGEST_NAME = 200 };
    pt_node copy = *node;
    polytap_value *inputs = calloc(node->op.input_count + 1, sizeof *inputs);
    copy.op.inputs = inputs;
    copy.op.name = strndup(node->op.name ? node->op.name : "", LONGEST_NAME);
    if (!inputs || !copy.op.name || !make_room(graph)) {
        free_node(&copy);
        return pt_out_of_memory("a node");
    }
    for (size_t i = 0; i < copy.op.input_count; i++) inputs[i] = node->op.inputs[i];
    *value = graph->count++;
    graph->nodes[*value] = copy;
    return POLYTAP_OK;
}

/* One more than the highest symbol that the node uses. */
static int symbols_needed(const polytap_node *op) {
    int64_t attributes[6 + POLYTAP_MAX_RANK] = {
        op->start, op->end, op->size, op->padding_end[0], op->padding_end[1], op->padding_end[2]};
    memcpy(attributes + 6, op->sizes, sizeof op->sizes);
    int64_t needed = 0;
    for (int i = 0; i < PT_COUNT(attributes); i++)
        if (!pt_is_number(attributes[i]) && attributes[i] >= POLYTAP_SYMBOL(0))
            needed = pt_greater(needed, attributes[i] - POLYTAP_SYMBOL(0) + 1);
    return (int)needed;
}

polytap_status pt_derive_node(pt_graph *graph, const pt_node *node, polytap_value *value) {
    pt_node derived = *node;
    const pt_sizing sizing = {.graph = graph};
    PT_TRY(pt_infer_shape(&sizing, node, &derived.shape));
    const int symbols = symbols_needed(&node->op);
    derived.origin = symbols > 0 ? PT_FROM_INPUTS : PT_FROM_CONSTANTS;
    for (int i = 0; i < (int)node->op.input_count; i++)
        derived.origin = (pt_origin)pt_greater(derived.origin, pt_input(graph, node, i)->origin);
    PT_TRY(pt_append_node(graph, &derived, value));
    graph->symbols = (int)pt_greater(graph->symbols, symbols);
    return POLYTAP_OK;
}

polytap_status pt_append_output(pt_graph *graph, polytap_value value) {
    const pt_node *source = &graph->nodes[value];
    pt_node output = {.op = {.kind = (polytap_node_kind)PT_NODE_OUTPUT,
                             .name = source->op.name,
                             .inputs = &value,
                             .input_count = 1},
                      .shape = source->shape,
                      .origin = PT_FROM_INPUTS, /* every run writes it */
                      .number = graph->count,
                      .index = graph->outputs};
    polytap_value appended;
    PT_TRY(pt_append_node(graph, &output, &appended));
    graph->outputs++;
    return POLYTAP_OK;
}

static bool is_needed(const pt_node *node) {
    return node->users > 0 || pt_kind(node) == PT_NODE_OUTPUT || pt_kind(node) == PT_NODE_INPUT;
}

polytap_status pt_prune(pt_graph *graph) {
    pt_node *nodes = graph->nodes;
    polytap_value *moved = calloc((size_t)graph->count + 1, sizeof *moved);
    if (!moved) return pt_out_of_memory("a graph");
    for (int v = 0; v < graph->count; v++) nodes[v].users = 0;
    for (int v = graph->count - 1; v >= 0; v--)
        for (size_t i = 0; is_needed(&nodes[v]) && i < nodes[v].op.input_count; i++)
            nodes[nodes[v].op.inputs[i]].users++;

    int kept = 0;
    for (int v = 0; v < graph->count; v++) {
        if (!is_needed(&nodes[v])) {
            free_node(&nodes[v]);
            continue;
        }
        polytap_value *inputs = (polytap_value *)nodes[v].op.inputs;
        for (size_t i = 0; i < nodes[v].op.input_count; i++) {
            inputs[i] = moved[inputs[i]];
            nodes[inputs[i]].last_user = kept;
        }
        moved[v] = kept;
        nodes[kept++] = nodes[v];
    }
    graph->count = kept;
    free(moved);
    return POLYTAP_OK;
}

const char *pt_node_kind_name(const polytap_node *op) {
    static const char *const names[] = {[POLYTAP_NODE_CONV] = "conv",
                                        [POLYTAP_NODE_CONV_TRANSPOSE] = "conv_transpose",
                                        [POLYTAP_NODE_MATMUL] = "matmul",
                                        [POLYTAP_NODE_POINTWISE] = "pointwise",
                                        [POLYTAP_NODE_CAST] = "cast",
                                        [POLYTAP_NODE_PAD] = "pad",
                                        [POLYTAP_NODE_SLICE] = "slice",
                                        [POLYTAP_NODE_CONCATENATE] = "concatenate",
                                        [POLYTAP_NODE_UPSAMPLE] = "upsample",
                                        [POLYTAP_NODE_PERMUTE] = "permute",
                                        [POLYTAP_NODE_RESHAPE] = "reshape",
                                        [POLYTAP_NODE_EXPAND] = "expand",
                                        [POLYTAP_NODE_MAX_POOL] = "max_pool",
                                        [POLYTAP_NODE_AVG_POOL] = "avg_pool",
                                        [POLYTAP_NODE_SUM] = "sum",
                                        [POLYTAP_NODE_MEAN] = "mean",
                                        [POLYTAP_NODE_GROUP_NORM] = "group_norm",
                                        [POLYTAP_NODE_LAYER_NORM] = "layer_norm",
                                        [POLYTAP_NODE_RMS_NORM] = "rms_norm",
                                        [POLYTAP_NODE_CONV_WEIGHT_GRADIENT] =
                                            "conv_weight_gradient",
                                        [POLYTAP_NODE_ATTENTION] = "attention",
                                        [PT_NODE_INPUT] = "input",
                                        [PT_NODE_CONSTANT] = "constant",
                                        [PT_NODE_OUTPUT] = "output",
                                        [PT_NODE_MOMENTS] = "moments",
                                        [PT_NODE_HISTORY] = "history"};
    if (op->kind == POLYTAP_NODE_POINTWISE && pt_step_name(op->step)) return pt_step_name(op->step);
    return (unsigned)op->kind < PT_COUNT(names) ? names[op->kind] : NULL;
}

polytap_status pt_blame(const pt_node *node, polytap_status status) {
    if (status == POLYTAP_OK) return status;
    const char *kind = pt_node_kind_name(&node->op), *name = node->op.name;
    if (!kind) kind = "unknown";
    const bool named = name && *name;
    if (pt_kind(node) == PT_NODE_INPUT || pt_kind(node) == PT_NODE_OUTPUT)
        return pt_fail(status, "%s %d%s%.200s%s: %s", kind, node->index, named ? " (\"" : "",
                       named ? name : "", named ? "\")" : "", polytap_error_message());
    return pt_fail(status, "node %d (%s%s%.200s%s): %s", node->number, kind, named ? " \"" : "",
                   named ? name : "", named ? "\"" : "", polytap_error_message());
}
