/* Two convolutions in a row may run as a unit: one kernel, which keeps the value between them out
 * of memory. Whether that pays depends on sizes and layouts, so the back end decides when a job is
 * prepared, and the two stay separate tasks. */
#include "unit.h"

static bool convolves_inputs(const pt_graph *graph, const pt_task *task) {
    return task->kind == PT_TASK_LAYER && task->round < 0 &&
           pt_is_convolution(&graph->nodes[task->operation]);
}

bool pt_may_form_unit(const pt_graph *graph, const pt_task *first, const pt_task *second) {
    return convolves_inputs(graph, first) && convolves_inputs(graph, second) &&
           second->input == first->result && graph->nodes[first->result].users == 1;
}

bool pt_only_pads_for(const pt_graph *graph, const pt_task *pad, const pt_task *layer) {
    const pt_node *result = &graph->nodes[pad->result];
    return pad->kind == PT_TASK_PASS && pad->result == layer->input && result->users == 1 &&
           pt_kind(result) == POLYTAP_NODE_PAD && result->op.inputs[0] == pad->input &&
           result->shape.rank == 3 && result->op.axis == 2 &&
           result->op.padding_mode != POLYTAP_PAD_ZEROS && result->op.start >= 0 &&
           result->op.end >= 0 &&
           pt_kind(&graph->nodes[layer->operation]) == POLYTAP_NODE_CONV_TRANSPOSE;
}
