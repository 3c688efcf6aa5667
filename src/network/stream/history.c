/* From a history's node to the back end's work. */
#include "history.h"

#include "network/views.h"

/* Joins `next` to the loop below it, if both walk all three tensors as one loop would. */
static bool merge(pt_history_loop *below, const pt_history_loop *next) {
    if (next->input != below->input * below->size || next->output != below->output * below->size ||
        next->state != below->state * below->size)
        return false;
    below->size *= next->size;
    return true;
}

polytap_status pt_prepare_history(const polytap_network_job *job, const pt_task *task,
                                  void **work) {
    const polytap_node *op = &job->schedule->graph.nodes[task->result].op;
    const polytap_tensor *x = &job->tensors[task->input], *y = &job->tensors[task->result];
    const polytap_tensor *state = &job->tensors[task->weight];
    pt_history h = {.kept = op->start,
                    .chunk = x->sizes[op->axis],
                    .length = y->sizes[op->axis],
                    .rate = op->stride[0],
                    .extra = op->output_padding[0],
                    .delay = op->padding[0],
                    .mode = (int32_t)op->padding_mode,
                    .fill = (float)op->values[0],
                    .dtype = (int32_t)y->dtype,
                    .aligned = ((uintptr_t)x->data | (uintptr_t)y->data) % 16 == 0,
                    .time = -1};
    if (task->before.count > 0) {
        const double *values = job->schedule->graph.nodes[task->before.links->node].op.values;
        h.step = (int32_t)task->before.links->kind;
        h.parameters[0] = (float)values[0], h.parameters[1] = (float)values[1];
    }
    const pt_order order = pt_order_of(y);
    for (const int *a = order.axes; a < order.axes + y->rank; a++) {
        pt_history_loop loop = {y->sizes[*a], x->strides[*a], y->strides[*a], state->strides[*a]};
        if (*a == op->axis) h.time = h.rank, loop.size = h.kept + h.chunk;
        else if (*a == op->axes[0] || loop.size == 1 ||
                 (h.rank > h.time + 1 && merge(&h.loops[h.rank - 1], &loop)))
            continue;
        h.loops[h.rank++] = loop;
    }
    const int rows = op->axes[0]; /* always outermost, since each has a slot of its own */
    h.row = h.rank++;
    h.loops[h.row] =
        (pt_history_loop){y->sizes[rows], x->strides[rows], y->strides[rows], state->strides[rows]};
    return job->network->backend->prepare_history(&job->network->options, &h, work);
}

pt_order pt_history_order(const pt_backend *backend, const pt_node *node, const polytap_tensor *x,
                          const polytap_tensor *y) {
    const bool has_channels = node->op.axes[0] == 0 && node->op.axis >= 2;
    return has_channels && backend->prefers_channels_last(NULL, x, y) ? pt_channels_last(y->rank)
                                                                      : pt_row_major(y->rank);
}
