/* Running a job, once the caller's memory has been held against what it was prepared for. */
#include "core/error.h"
#include "core/job.h"
#include "core/tagged.h"
#include "core/tensor.h"
#include "job.h"
#include "replay.h"

/* ---- Launching ---- */

static void *block_start(const polytap_network_job *job, const polytap_network_args *args,
                         int block) {
    if (block < job->given_count) return pt_given_tensor(args, block)->data;
    const pt_block *b = &job->blocks[block];
    if (b->bytes == 0) return NULL;
    return (char *)(b->in_spare ? pt_given_tensor(args, job->spare)->data : args->workspace) +
           b->offset;
}

static void *value_start(const polytap_network_job *job, const polytap_network_args *args,
                         polytap_value value) {
    if (value == PT_NO_VALUE) return NULL;
    const pt_place place = job->places[value];
    if (place.block == PT_NO_BLOCK) return job->tensors[value].data;
    char *start = block_start(job, args, place.block);
    return start ? start + place.offset : NULL;
}

void pt_bind_call(const polytap_network_job *job, const pt_call *call,
                  const polytap_network_args *args, pt_buffers buffers[PT_MAX_BATCH]) {
    const bool swapped = call->sides_swapped;
    for (int i = 0; i < call->piece_count; i++) {
        const pt_piece *piece = &job->pieces[call->first_piece + i];
        const pt_task *task = piece->task;
        buffers[i] =
            (pt_buffers){.input = value_start(job, args, swapped ? task->weight : piece->input),
                         .weight = value_start(job, args, swapped ? piece->input : task->weight),
                         .bias = value_start(job, args, task->bias),
                         .output = (char *)value_start(job, args, task->result) + piece->offset,
                         .workspace = block_start(job, args, call->scratch),
                         .packed_weight = call->packed_weight};
        if (task->kind ==
            PT_TASK_GRADIENT) { /* it reads its layer's output, and writes the weight */
            buffers[i].weight = buffers[i].output;
            buffers[i].output = value_start(job, args, task->weight);
        }
        polytap_value operands[PT_MAX_TASK_OPERANDS];
        for (int j = pt_list_operands(task, operands); j-- > 0;)
            buffers[i].operands[j] = value_start(job, args, operands[j]);
    }
}

polytap_status pt_launch_calls(const polytap_network_job *job, const polytap_network_args *args,
                               void *stream) {
    pt_buffers buffers[PT_MAX_BATCH];
    for (const pt_call *call = job->calls; call < job->calls + job->call_count; call++) {
        pt_bind_call(job, call, args, buffers);
        PT_TRY(job->network->backend->run(call->work, buffers, stream));
    }
    return POLYTAP_OK;
}

/* ---- Checking ---- */

polytap_status pt_read_network_args(const pt_graph *graph, const polytap_network_args *theirs,
                                    polytap_network_args *ours) {
    PT_TRY(pt_read_tagged("args", theirs, PT_FIRST_NETWORK_ARGS_SIZE, ours, sizeof *ours));
    if (!ours->inputs) ours->input_count = 0;
    if (!ours->outputs) ours->output_count = 0;
    PT_REQUIRE(ours->input_count == (size_t)graph->inputs,
               "%zu inputs were given, but the network has %d", ours->input_count, graph->inputs);
    PT_REQUIRE(ours->output_count == (size_t)graph->outputs,
               "%zu outputs were given, but the network has %d", ours->output_count,
               graph->outputs);
    return POLYTAP_OK;
}

static const pt_node *node_of(const polytap_network_job *job, int block) {
    return &job->schedule->graph.nodes[job->given[block]];
}

static polytap_status check_pointer(const polytap_network_job *job,
                                    const polytap_network_args *args, int block, void *stream) {
    const polytap_tensor *tensor = pt_given_tensor(args, block);
    const size_t bytes = job->blocks[block].bytes;
    if (bytes == 0) return POLYTAP_OK;
    PT_TRY(pt_check_memory(job->network->options.device, stream, "the tensor", tensor->data,
                           (size_t)pt_dtype_bytes(tensor->dtype)));
    PT_TRY(pt_check_alignment(job->network->options.device, "the tensor", tensor->data,
                              job->tensors[job->given[block]].data));
    PT_REQUIRE(!pt_overlap(tensor->data, bytes, args->workspace, job->workspace_size),
               "the workspace (at %p) overlaps the tensor (at %p)", args->workspace, tensor->data);
    const int inputs = (int)args->input_count;
    for (int other = 0; block >= inputs && other < block; other++) {
        const void *data = pt_given_tensor(args, other)->data;
        PT_REQUIRE(!pt_overlap(tensor->data, bytes, data, job->blocks[other].bytes),
                   "the tensor (at %p) overlaps %s %d (at %p): give it memory of its own",
                   tensor->data, other < inputs ? "input" : "output", node_of(job, other)->index,
                   data);
    }
    return POLYTAP_OK;
}

static polytap_status check_pointers(const polytap_network_job *job,
                                     const polytap_network_args *args, void *stream) {
    for (int b = 0; b < job->given_count; b++)
        PT_TRY(pt_blame(node_of(job, b), check_pointer(job, args, b, stream)));
    if (job->workspace_size == 0) return POLYTAP_OK;
    return pt_check_memory(job->network->options.device, stream, "the workspace", args->workspace,
                           16);
}

polytap_status pt_check_run(const polytap_network_job *job, const polytap_network_args *args,
                            void *stream) {
    for (int b = 0; b < job->given_count; b++)
        PT_TRY(
            pt_blame(node_of(job, b), pt_check_as_prepared("the tensor", pt_given_tensor(args, b),
                                                           &job->tensors[job->given[b]])));
    PT_REQUIRE(args->workspace_size >= job->workspace_size,
               "the workspace has %zu bytes, but the job needs %zu", args->workspace_size,
               job->workspace_size);
    return check_pointers(job, args, stream);
}

polytap_status pt_start_run(const polytap_network_job *job, const polytap_network_args *args,
                            void *stream) {
    return pt_try_replay(job, args, stream) ? POLYTAP_OK : pt_launch_calls(job, args, stream);
}

polytap_status polytap_network_run(const polytap_network_job *job, const polytap_network_args *args,
                                   void *stream) {
    PT_REQUIRE(job, "the job is null");
    polytap_network_args ours;
    PT_TRY(pt_read_network_args(&job->schedule->graph, args, &ours));
    PT_TRY(pt_check_run(job, &ours, stream));
    return pt_start_run(job, &ours, stream);
}
