/* A norm starts with a reduction, which reads all that a convolution has just written. The
 * convolution can gather it instead, while the values are in registers. As with a unit, the back
 * end decides when a job is prepared, and the two stay separate tasks that follow each other. */
#include "statistic.h"

/* Whether the operation is over just these axes. */
static bool reduces(const polytap_node *op, int first_axis, int end_axis) {
    unsigned axes = 0;
    for (int i = 0; i < op->axis_count; i++) axes |= 1U << op->axes[i];
    return axes == (1U << end_axis) - (1U << first_axis);
}

/* Moments are of N x C x ..., or of that cut into N x groups x width x ... */
static polytap_value source_of_moments(const pt_graph *graph, const pt_task *task) {
    const pt_node *input = &graph->nodes[task->input];
    if (task->before.count > 0 || !reduces(&graph->nodes[task->operation].op, 2, input->shape.rank))
        return PT_NO_VALUE;
    if (pt_kind(input) != POLYTAP_NODE_RESHAPE) return task->input;
    const int64_t *sizes = input->op.sizes;
    const polytap_tensor *whole = &pt_input(graph, input, 0)->shape;
    const bool cuts_channels = sizes[0] == POLYTAP_SIZE_OF_AXIS(0) && whole->rank > 2 &&
                               sizes[1] > 0 && whole->sizes[1] % sizes[1] == 0;
    return cuts_channels ? input->op.inputs[0] : PT_NO_VALUE;
}

/* Its own steps may read only what is there before any layer runs. */
static bool sums_squares(const pt_graph *graph, const pt_task *task) {
    polytap_value operands[PT_MAX_TASK_OPERANDS];
    for (int i = pt_list_operands(task, operands); i-- > 0;)
        if (graph->nodes[operands[i]].origin == PT_FROM_INPUTS) return false;
    return task->before.count == 1 && task->before.links->kind == POLYTAP_STEP_SQUARE &&
           reduces(&graph->nodes[task->operation].op, 1, 2);
}

polytap_value pt_statistic_source(const pt_graph *graph, const pt_task *task) {
    if (task->kind != PT_TASK_PASS || task->operation == PT_NO_VALUE || task->round >= 0 ||
        graph->nodes[task->input].shape.rank < 3)
        return PT_NO_VALUE;
    switch (pt_kind(&graph->nodes[task->operation])) {
    case PT_NODE_MOMENTS: return source_of_moments(graph, task);
    case POLYTAP_NODE_SUM:
    case POLYTAP_NODE_MEAN: return sums_squares(graph, task) ? task->input : PT_NO_VALUE;
    default: return PT_NO_VALUE;
    }
}
