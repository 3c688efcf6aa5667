#include "describe.h"

#include "core/error.h"
#include "core/job.h"
#include "views.h"

#include <string.h>

/* ---- Steps ---- */

/* Operands are numbered as pt_list_operands() lists them. */
static void write_steps(const polytap_network_job *job, const pt_chain *chain, polytap_step *steps,
                        pt_operand_list *operands) {
    for (int i = 0; i < chain->count; i++) {
        const pt_link *link = &chain->links[i];
        const polytap_node *op = &job->schedule->graph.nodes[link->node].op;
        polytap_step *step = &steps[i];
        *step = (polytap_step){.kind = link->kind,
                               .operand_count = link->operand_count,
                               .values = {op->values[0], op->values[1]}};
        for (int j = 0; j < link->operand_count; j++) {
            step->operands[j] = operands->count;
            operands->at[operands->count++] = job->tensors[link->operands[j]];
        }
        if (link->kind == POLYTAP_STEP_GROUP_NORM) step->groups = op->groups;
        if (op->kind != POLYTAP_NODE_MAX_POOL && op->kind != POLYTAP_NODE_AVG_POOL) continue;
        memcpy(step->window, op->window, sizeof step->window);
        memcpy(step->stride, op->stride, sizeof step->stride);
    }
}

/* ---- Layers ---- */

/* Sets the padding that gives exactly the outputs in `sum`, after those that are cropped. */
static void fit_padding(polytap_layer *layer, const polytap_args *args, const pt_task *task,
                        const polytap_tensor *sum) {
    for (int a = 0; a < layer->rank; a++) {
        const int64_t in = args->input.sizes[2 + a], out = sum->sizes[2 + a];
        const int64_t stride = layer->stride[a];
        const int64_t reach = (args->weight.sizes[2 + a] - 1) * layer->dilation[a] + 1;
        if (layer->operation == POLYTAP_CONV) {
            layer->padding[a] -= task->cropped[a] * stride;
            layer->padding_end[a] = (out - 1) * stride + reach - in - layer->padding[a];
        } else {
            layer->padding[a] += task->cropped[a];
            layer->padding_end[a] =
                (in - 1) * stride + reach + layer->output_padding[a] - out - layer->padding[a];
        }
    }
}

/* A tensor that broadcasts against ... x m x channels, as one of 1 x channels x ... x m. */
static void make_rows_pixels(polytap_tensor *tensor, int rank) {
    polytap_tensor image = {.data = tensor->data, .dtype = tensor->dtype, .rank = rank + 1};
    for (int a = 0; a <= rank; a++) {
        const int own = a == 1 ? tensor->rank - 1 : a - 2 - (rank - tensor->rank);
        image.sizes[a] = own >= 0 ? tensor->sizes[own] : 1;
        image.strides[a] = own >= 0 ? tensor->strides[own] : 0;
    }
    *tensor = image;
}

/* As a convolution, a linear layer has its weight packed ahead, and all its rows in one product. */
static void make_convolution(polytap_layer *layer, polytap_args *args, pt_operand_list *operands) {
    const int rank = args->input.rank;
    const polytap_tensor w = args->weight;
    layer->operation = POLYTAP_CONV;
    layer->rank = rank - 1;
    args->weight = (polytap_tensor){
        w.data, w.dtype, rank + 1, {w.sizes[1], w.sizes[0], 1, 1, 1}, {w.strides[1], w.strides[0]}};
    make_rows_pixels(&args->input, rank);
    make_rows_pixels(&args->output, rank);
    for (int i = 0; i < operands->count; i++) make_rows_pixels(&operands->at[i], rank);
}

polytap_status pt_describe_layer(const polytap_network_job *job, const pt_task *task,
                                 polytap_job **layer) {
    const polytap_tensor *tensors = job->tensors;
    pt_operand_list operands;
    operands.count = 0;
    polytap_plan plan;
    plan.options = job->network->options;
    plan.backend = job->network->backend;
    plan.layer =
        pt_layer_of(&job->schedule->graph.nodes[task->operation].op, tensors[task->input].rank);
    write_steps(job, &task->before, plan.before, &operands);
    write_steps(job, &task->then, plan.then, &operands);
    plan.layer.before = plan.before, plan.layer.before_count = (size_t)task->before.count;
    plan.layer.then = plan.then, plan.layer.then_count = (size_t)task->then.count;

    polytap_args args = {.struct_size = sizeof args,
                         .input = tensors[task->input],
                         .weight = tensors[task->weight],
                         .output = tensors[task->result],
                         .operands = operands.at,
                         .operand_count = (size_t)operands.count};
    if (task->bias != PT_NO_VALUE) args.bias = tensors[task->bias];
    fit_padding(&plan.layer, &args, task, &tensors[task->sum]);
    if (task->linear) make_convolution(&plan.layer, &args, &operands);
    PT_TRY(pt_describe_job(&plan, &args, layer));
    (*layer)->problem.weight_is_packed = task->packed != NULL;
    for (int i = 0; i < operands.count; i++)
        (*layer)->problem.aligned_operands |= (unsigned)((uintptr_t)operands.at[i].data % 16 == 0)
                                              << i;
    return POLYTAP_OK;
}

/* ---- Passes ---- */

static void describe_map(const pt_sizing *sizing, const pt_node *node, pt_pass *pass) {
    const polytap_node *op = &node->op;
    pt_pass_axis *axis = &pass->axes[op->axis];
    if (op->kind == POLYTAP_NODE_PAD) {
        axis->map = PT_AXIS_PADDED;
        axis->padding_mode = op->padding_mode;
        pt_resolve(sizing, node, op->start, &axis->padding);
        pt_resolve(sizing, node, op->end, &axis->padding_end);
        if (op->padding_mode == POLYTAP_PAD_ZEROS) pass->fill = (float)op->values[0];
        return;
    }
    const int64_t in = pass->input.sizes[op->axis], out = pass->output.sizes[op->axis];
    axis->map = PT_AXIS_UPSAMPLED;
    axis->interpolation = op->interpolation;
    if (op->interpolation == POLYTAP_LINEAR_ALIGN_CORNERS)
        axis->scale = out > 1 ? (float)(in - 1) / (float)(out - 1) : 0;
    else axis->scale = op->values[0] > 0 ? (float)(1 / op->values[0]) : (float)in / (float)out;
}

static void describe_operation(const polytap_node *op, pt_pass *pass) {
    switch ((int)op->kind) {
    case POLYTAP_NODE_SUM: pass->kind = PT_PASS_SUM; return;
    case POLYTAP_NODE_MEAN: pass->kind = PT_PASS_MEAN; return;
    case PT_NODE_MOMENTS:
        pass->kind = PT_PASS_MOMENTS;
        pass->epsilon = (float)op->values[0];
        pass->second_output = pass->output.strides[op->axes[0]];
        pass->output.sizes[op->axes[0]] = 1;
        return;
    default:
        pass->kind = op->kind == POLYTAP_NODE_MAX_POOL ? PT_PASS_MAX_POOL : PT_PASS_AVG_POOL;
        pass->padding_counts = op->padding_counts != 0;
        for (int a = 0; a < pass->input.rank - 2; a++)
            pass->axes[2 + a] = (pt_pass_axis){.padding = op->padding[a],
                                               .padding_end = op->padding_end[a],
                                               .window = op->window[a],
                                               .stride = op->stride[a],
                                               .dilation = op->dilation[a]};
    }
}

void pt_describe_pass(const polytap_network_job *job, const pt_sizing *sizing,
                      const pt_piece *piece, pt_pass *pass, pt_pass_lists *lists) {
    const pt_task *task = piece->task;
    const pt_node *nodes = job->schedule->graph.nodes;
    lists->operands.count = 0;
    write_steps(job, &task->before, lists->before, &lists->operands);
    write_steps(job, &task->then, lists->then, &lists->operands);
    *pass = (pt_pass){.kind = PT_PASS_MAP,
                      .input = job->tensors[piece->input],
                      .output = pt_piece_output(job, piece),
                      .operands = lists->operands.at,
                      .operand_count = lists->operands.count,
                      .before = lists->before,
                      .then = lists->then,
                      .before_count = task->before.count,
                      .then_count = task->then.count};
    if (pt_is_pointwise(task)) pass->input = pt_broadcast_to(&pass->input, &pass->output);
    if (task->operation != PT_NO_VALUE) describe_operation(&nodes[task->operation].op, pass);
    for (int a = 0; a < POLYTAP_MAX_RANK; a++)
        if (task->maps[a] != PT_NO_VALUE) describe_map(sizing, &nodes[task->maps[a]], pass);
}
