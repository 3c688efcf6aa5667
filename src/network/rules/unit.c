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
