/* Preparing a written layer, and shrinking it until a CPU runs it quickly. */
#include "cli.h"
#include "reference.h"

#include <stdlib.h>

static const double most_cpu_flops = 4e9, most_cpu_bytes = 256 << 20;

int exit_status_of(polytap_status status) {
    switch (status) {
    case POLYTAP_OK: return EXIT_SUCCESS;
    case POLYTAP_INVALID:
    case POLYTAP_UNSUPPORTED:
    case POLYTAP_NO_DEVICE: return EXIT_BAD_INPUT;
    default: return EXIT_FAILURE;
    }
}

static polytap_status describe(task *work, const polytap_workload *workload) {
    *work = (task){.layer = POLYTAP_LAYER_INIT, .args = POLYTAP_ARGS_INIT, .shrink_factor = 1};
    const polytap_status status = polytap_workload_describe(workload, &work->layer, &work->args);
    for (size_t i = 0; i < work->args.operand_count; i++)
        work->operands[i] = work->args.operands[i];
    work->args.operands = work->operands;
    return status;
}

static polytap_status prepare(task *work, const polytap_plan *plan) {
    work->args.operands = work->operands;
    work->args.output.rank = 0;
    const polytap_status status = polytap_prepare(plan, &work->args, &work->job);
    return status == POLYTAP_OK ? polytap_job_cost(work->job, &work->flops, &work->bytes) : status;
}

/* Gives a dense tensor new sizes, lined up at the last axis, except where it broadcasts. */
static void resize(polytap_tensor *tensor, shape extent) {
    const bool channels_last = tensor->rank > 2 && tensor->strides[1] < tensor->strides[2];
    for (int i = 0; i < tensor->rank; i++)
        if (tensor->sizes[i] > 1) tensor->sizes[i] = extent.sizes[extent.rank - tensor->rank + i];
    *tensor = polytap_dense_tensor(NULL, tensor->dtype, tensor->rank, tensor->sizes);
    if (channels_last) make_channels_last(tensor);
}

static void resize_operands(task *work, const polytap_step *step, shape value) {
    for (int i = 0; i < step->operand_count; i++) resize(&work->operands[step->operands[i]], value);
}

static int longest_axis(shape extent, int from, int to) {
    int longest = -1;
    for (int i = from; i < to; i++)
        if (extent.sizes[i] > (longest < 0 ? 1 : extent.sizes[longest])) longest = i;
    return longest;
}

/* Halves the batch or, once that is 1, the longest spatial axis (of a matmul, m or n). Channels,
 * kernels and steps stay, and so does the kind of work. */
static bool halve(task *work) {
    polytap_args *args = &work->args;
    const bool matmul = forward_operation(&work->layer) == POLYTAP_MATMUL;
    shape extent = shape_of(matmul ? &args->output : &args->input);
    const int rank = extent.rank;
    int axis = longest_axis(extent, 0, matmul ? rank - 2 : 1);
    if (axis < 0) axis = longest_axis(extent, matmul ? rank - 2 : 2, rank);
    if (axis < 0) return false;
    extent.sizes[axis] = (extent.sizes[axis] + 1) / 2;
    if (matmul) {
        shape weight = extent;
        weight.sizes[rank - 1] = extent.sizes[rank - 2] = args->weight.sizes[rank - 1];
        resize(&args->weight, weight);
    }
    resize(&args->input, extent);
    for (size_t i = 0; i < work->layer.before_count; i++)
        resize_operands(work, &work->layer.before[i], extent);
    for (size_t i = 0; i < work->layer.then_count; i++)
        resize_operands(work, &work->layer.then[i], reference_shape(&work->layer, args, i));
    return true;
}

static void shrink(task *work, const polytap_plan *plan) {
    const double full_flops = work->flops;
    while (work->flops > most_cpu_flops || work->bytes > most_cpu_bytes) {
        task smaller = *work;
        if (!halve(&smaller) || prepare(&smaller, plan) != POLYTAP_OK) return;
        polytap_job_destroy(work->job);
        *work = smaller;
        work->args.operands = work->operands;
        work->shrink_factor = full_flops / work->flops;
    }
}

polytap_status task_prepare(task *work, const settings *chosen, const polytap_workload *workload) {
    polytap_options options = POLYTAP_OPTIONS_INIT;
    options.device = chosen->device;
    polytap_plan *plan = NULL;
    polytap_status status = describe(work, workload);
    work->layer.math = chosen->math;
    if (status == POLYTAP_OK) status = polytap_plan_create(&work->layer, &options, &plan);
    if (status == POLYTAP_OK) status = prepare(work, plan);
    if (status == POLYTAP_OK && chosen->fit_cpu && chosen->device.kind == POLYTAP_CPU)
        shrink(work, plan);
    polytap_plan_destroy(plan);
    return status;
}
