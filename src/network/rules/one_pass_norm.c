/* A norm over the channels reduces each pixel, and then goes over that pixel again. One kernel can
 * keep the pixel in registers in between, and stores no statistic. As with a unit, the back end
 * decides when a job is prepared. */
#include "one_pass_norm.h"

#include "network/shapes.h"

/* The kernel is compiled for the length of a row, so that must not change with the input. */
static bool reduces_fixed_axes(const pt_graph *graph, const pt_task *task) {
    if (task->kind != PT_TASK_PASS || task->operation == PT_NO_VALUE) return false;
    const pt_node *node = &graph->nodes[task->operation];
    bool fixed = pt_kind(node) == POLYTAP_NODE_SUM || pt_kind(node) == POLYTAP_NODE_MEAN ||
                 pt_kind(node) == PT_NODE_MOMENTS;
    for (int i = 0; fixed && i < node->op.axis_count; i++)
        fixed = pt_input(graph, node, 0)->shape.sizes[node->op.axes[i]] != POLYTAP_ANY_SIZE;
    return fixed;
}

/* 0 or 1 if the operand is that one of the reduction's results, and otherwise -1. Only
 * rules/norm.c slices moments, and it takes one each time. */
static int which_result(const pt_graph *graph, const pt_task *reduction, polytap_value operand) {
    const pt_node *view = &graph->nodes[operand];
    if (pt_kind(view) == POLYTAP_NODE_EXPAND && view->users == 1) operand = view->op.inputs[0];
    if (pt_kind(&graph->nodes[reduction->result]) != PT_NODE_MOMENTS)
        return operand == reduction->result ? 0 : -1;
    const pt_node *slice = &graph->nodes[operand];
    const bool takes_one = pt_kind(slice) == POLYTAP_NODE_SLICE && slice->users == 1 &&
                           slice->op.inputs[0] == reduction->result;
    return takes_one ? (int)slice->op.start : -1;
}

bool pt_may_form_norm(const pt_graph *graph, const pt_task *reduction, const pt_task *steps,
                      unsigned results[2]) {
    polytap_value operands[PT_MAX_TASK_OPERANDS];
    if (!reduces_fixed_axes(graph, reduction) || reduction->round >= 0 || reduction->rounds ||
        pt_list_operands(reduction, operands) > 0)
        return false;
    if (!pt_is_pointwise(steps) || steps->input != reduction->input ||
        !pt_same_extent(&graph->nodes[steps->input].shape, &graph->nodes[steps->result].shape))
        return false;

    int uses = 0;
    results[0] = results[1] = 0;
    for (int i = pt_list_operands(steps, operands); i-- > 0;) {
        const int which = which_result(graph, reduction, operands[i]);
        if (which < 0) continue;
        results[which] |= 1U << i;
        uses++;
    }
    return uses == graph->nodes[reduction->result].users;
}
