/* Running a job, once the caller's memory has been held against what it was prepared for. */
#include "error.h"
#include "job.h"
#include "packed.h"
#include "shapes.h"
#include "tagged.h"
#include "tensor.h"

typedef struct call {
    const polytap_job *job;
    const polytap_args *args;
    void *stream;
} call;

static polytap_status check_apart(const char *result_name, const polytap_tensor *result,
                                  const char *name, const polytap_tensor *other) {
    PT_REQUIRE(other == result || !pt_overlap(other->data, polytap_tensor_bytes(other),
                                              result->data, polytap_tensor_bytes(result)),
               "%s (at %p) overlaps %s (at %p): give it memory of its own", result_name,
               result->data, name, other->data);
    return POLYTAP_OK;
}

/* The tensors that a run writes are checked first, since the others are held against them. */
static polytap_status check_tensor(const call *c, const char *name, const polytap_tensor *given,
                                   const polytap_tensor *prepared, bool may_be_output) {
    const polytap_job *job = c->job;
    const polytap_args *args = c->args;
    PT_TRY(pt_check_as_prepared(name, given, prepared));
    const size_t bytes = polytap_tensor_bytes(given);
    if (bytes == 0 || !job->work) return POLYTAP_OK;
    PT_TRY(pt_check_memory(job->device, c->stream, name, given->data,
                           (size_t)pt_dtype_bytes(given->dtype)));
    if (pt_is_gradient(job->operation)) {
        PT_TRY(check_apart("the weight", &args->weight, name, given));
        if (given != &args->weight) PT_TRY(check_apart("the bias", &args->bias, name, given));
    } else if (!may_be_output || given->data != args->output.data) {
        PT_TRY(check_apart("the output", &args->output, name, given));
    }
    PT_REQUIRE(!pt_overlap(given->data, bytes, args->workspace, job->args.workspace_size),
               "the workspace (at %p) overlaps %s (at %p)", args->workspace, name, given->data);
    return POLYTAP_OK;
}

polytap_status pt_check_alignment(polytap_device device, const char *name, const void *given,
                                  const void *prepared) {
    PT_REQUIRE(device.kind == POLYTAP_CPU || (uintptr_t)prepared % 16 != 0 ||
                   (uintptr_t)given % 16 == 0,
               "%s is at %p, but the job was prepared for one aligned to 16 bytes: prepare again "
               "with this pointer",
               name, given);
    return POLYTAP_OK;
}

static polytap_status check_args(const call *c) {
    const polytap_job *job = c->job;
    const polytap_args *args = c->args, *prepared = &job->args;
    const bool gradient = pt_is_gradient(job->operation);
    if (!gradient) PT_TRY(check_tensor(c, "the output", &args->output, &prepared->output, true));
    if (!gradient) PT_TRY(check_tensor(c, "the input", &args->input, &prepared->input, false));
    PT_TRY(check_tensor(c, "the weight", &args->weight, &prepared->weight, false));
    PT_TRY(check_tensor(c, "the bias", &args->bias, &prepared->bias, false));
    if (gradient) {
        PT_TRY(check_tensor(c, "the input", &args->input, &prepared->input, false));
        PT_TRY(check_tensor(c, "the output", &args->output, &prepared->output, false));
        PT_TRY(pt_check_alignment(job->device, "the bias", args->bias.data, prepared->bias.data));
    }
    PT_TRY(pt_check_alignment(job->device, "the input", args->input.data, prepared->input.data));
    PT_TRY(pt_check_alignment(job->device, "the output", args->output.data, prepared->output.data));
    PT_TRY(pt_check_alignment(job->device, "the weight", args->weight.data, prepared->weight.data));

    const size_t count = args->operands ? args->operand_count : 0;
    PT_REQUIRE(count == prepared->operand_count,
               "%zu operands were given, but the job was prepared for %zu", count,
               prepared->operand_count);
    for (size_t i = 0; i < count; i++)
        PT_TRY(check_tensor(c, pt_operand_names[i], &args->operands[i], &job->operands[i],
                            job->may_be_output[i]));

    PT_REQUIRE(args->workspace_size >= prepared->workspace_size,
               "the workspace has %zu bytes, but the job needs %zu", args->workspace_size,
               prepared->workspace_size);
    if (prepared->workspace_size == 0) return POLYTAP_OK;
    return pt_check_memory(job->device, c->stream, "the workspace", args->workspace, 16);
}

polytap_status polytap_run(const polytap_job *job, const polytap_args *args, void *stream) {
    PT_REQUIRE(job, "the job is null");
    polytap_args ours;
    PT_TRY(pt_read_tagged("args", args, PT_FIRST_ARGS_SIZE, &ours, sizeof ours));
    const call c = {job, &ours, stream};
    PT_TRY(check_args(&c));
    if (!job->work) return POLYTAP_OK;
    if (pt_is_gradient(job->operation)) return pt_run_gradient(job, &ours, stream);
    const bool swapped = job->problem.sides_swapped;
    pt_buffers buffers = {.input = swapped ? ours.weight.data : ours.input.data,
                          .weight = swapped ? ours.input.data : ours.weight.data,
                          .bias = ours.bias.rank ? ours.bias.data : NULL,
                          .output = ours.output.data,
                          .workspace = ours.workspace};
    for (size_t i = 0; ours.operands && i < ours.operand_count; i++)
        buffers.operands[i] = ours.operands[i].data;
    if (ours.packed_weight)
        PT_TRY(pt_find_packed(ours.packed_weight, job, &ours.weight, &buffers.packed_weight));
    return job->backend->run(job->work, &buffers, stream);
}
