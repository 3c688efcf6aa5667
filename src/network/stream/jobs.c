/* A stream's job is a job of its chunk's graph. A flush is the same graph on frames of zeros, with
 * every row marked as ending. */
#include "core/arithmetic.h"
#include "core/job.h"
#include "core/tagged.h"
#include "core/tensor.h"
#include "network/job.h"
#include "network/shapes.h"
#include "stream.h"

#include <inttypes.h>
#include <stdlib.h>

struct polytap_stream_job {
    polytap_stream *stream;
    polytap_network_job *chunk; /* null if the output is empty */
    int64_t rows, frames;
    bool flushes;
    size_t table_bytes; /* at the head of the workspace */
};

/* The args of the chunk's job, and what they point to. */
typedef struct chunk_call {
    polytap_tensor inputs[2], output;
    polytap_network_args args;
} chunk_call;

static void describe_call(const polytap_stream_job *job, const polytap_stream_args *args,
                          chunk_call *call) {
    const polytap_stream *s = job->stream;
    const int64_t table[] = {job->rows, sizeof(pt_turn) / sizeof(float)};
    *call = (chunk_call){
        {args->input, polytap_dense_tensor(args->workspace, POLYTAP_FLOAT32, 2, table)},
        args->output,
        {sizeof call->args, call->inputs, 2, &call->output, 1, NULL, 0, NULL, 0}};
    if (!job->flushes) return;
    call->inputs[0] = s->input; /* whose strides are 0 */
    call->inputs[0].data = s->state;
    call->inputs[0].sizes[0] = job->rows;
    call->inputs[0].sizes[s->time_axis] = job->frames * s->info.frame;
}

/* ---- Preparing ---- */

static polytap_status measure(polytap_stream_job *job, const polytap_stream_args *args) {
    const polytap_stream *s = job->stream;
    const polytap_tensor *x = &args->input;
    job->flushes = x->rank == 0;
    job->rows = args->slots.count;
    job->frames = pt_ceil_div(s->info.tail, s->info.ratio);
    PT_REQUIRE(job->rows >= 0 && job->rows <= s->slots,
               "%" PRId64 " slots are asked for, but the stream has %" PRId64, job->rows, s->slots);
    job->table_bytes = (size_t)pt_round_up(job->rows * (int64_t)sizeof(pt_turn), 256);
    if (job->flushes) return POLYTAP_OK;

    PT_TRY(pt_check_tensor("the chunk", x));
    bool fits = x->dtype == s->input.dtype && x->rank == s->input.rank;
    for (int a = 0; fits && a < x->rank; a++)
        fits = s->input.sizes[a] == POLYTAP_ANY_SIZE || s->input.sizes[a] == x->sizes[a];
    PT_REQUIRE(fits, "the chunk is %s %s, but the stream takes %s %s", pt_dtype_name(x->dtype),
               PT_SHAPE(x), pt_dtype_name(s->input.dtype), pt_shape_text(&s->input).text);
    PT_REQUIRE(x->sizes[0] == job->rows, "the chunk is %s, but %" PRId64 " slots are given",
               PT_SHAPE(x), job->rows);
    const int64_t length = x->sizes[s->time_axis];
    PT_REQUIRE(length > 0 && length % s->info.frame == 0,
               "the chunk's length is %" PRId64 ", not one or more whole frames of %" PRId64,
               length, s->info.frame);
    job->frames = length / s->info.frame;
    return POLYTAP_OK;
}

static polytap_status prepare_chunk(polytap_stream_job *job, chunk_call *call, int64_t length) {
    polytap_stream *s = job->stream;
    int64_t *symbols = malloc((size_t)s->schedule.graph.symbols * sizeof *symbols);
    if (!symbols) return pt_out_of_memory("a job");
    symbols[0] = length;
    for (int i = 1; i < s->schedule.graph.symbols; i++)
        symbols[i] = s->sizes[i].cells * (s->sizes[i].per_frame ? job->frames : 1) *
                     (s->sizes[i].per_row ? job->rows : 1);
    call->args.symbols = symbols;
    call->inputs[1].data = NULL;
    const polytap_status status =
        pt_prepare_job(s->network, &s->schedule, &call->args, &job->chunk);
    free(symbols);
    return status;
}

static polytap_status prepare(polytap_stream_job *job, polytap_stream_args *args) {
    const polytap_stream *s = job->stream;
    PT_TRY(measure(job, args));
    const int64_t length = job->flushes ? s->info.tail : job->frames * s->info.ratio;
    polytap_tensor y = s->output;
    y.sizes[s->info.batch_axis] = job->rows;
    y.sizes[s->info.time_axis] = length;
    args->workspace_size = 0;
    if (pt_tensor_is_empty(&y)) {
        args->output = polytap_dense_tensor(args->output.data, y.dtype, y.rank, y.sizes);
        return POLYTAP_OK;
    }
    chunk_call call;
    describe_call(job, args, &call);
    PT_TRY(prepare_chunk(job, &call, length));
    args->output = job->chunk->tensors[job->chunk->given[2]];
    args->output.data = call.output.data;
    args->workspace_size = job->table_bytes + job->chunk->workspace_size;
    return POLYTAP_OK;
}

polytap_status polytap_stream_prepare(polytap_stream *stream, polytap_stream_args *args,
                                      polytap_stream_job **job) {
    PT_REQUIRE(job, "the place for the job is null");
    *job = NULL;
    PT_REQUIRE(stream, "the stream is null");
    polytap_stream_args ours;
    PT_TRY(pt_read_tagged("args", args, PT_FIRST_STREAM_ARGS_SIZE, &ours, sizeof ours));
    polytap_stream_job *made = calloc(1, sizeof *made);
    if (!made) return pt_out_of_memory("a job");
    atomic_fetch_add(&stream->references, 1);
    made->stream = stream;
    const polytap_status status = prepare(made, &ours);
    if (status != POLYTAP_OK) {
        polytap_stream_job_destroy(made);
        return status;
    }
    args->output = ours.output;
    args->workspace_size = ours.workspace_size;
    *job = made;
    return POLYTAP_OK;
}

void polytap_stream_job_destroy(polytap_stream_job *job) {
    if (!job) return;
    polytap_network_job_destroy(job->chunk);
    polytap_stream_destroy(job->stream);
    free(job);
}

polytap_status polytap_stream_explain(const polytap_stream_job *job, char *text, size_t capacity,
                                      size_t *length) {
    PT_REQUIRE(job && (text || capacity == 0), "the %s is null", job ? "text" : "job");
    if (job->chunk) return polytap_network_explain(job->chunk, text, capacity, length);
    if (capacity > 0) *text = '\0';
    if (length) *length = 0;
    return POLYTAP_OK;
}

/* ---- Running ---- */

static polytap_status check_call(const polytap_stream_job *job, const polytap_stream_args *args,
                                 chunk_call *call, void *cuda_stream) {
    const size_t needed = job->table_bytes + job->chunk->workspace_size;
    PT_REQUIRE(args->workspace_size >= needed, "the workspace has %zu bytes, but the job needs %zu",
               args->workspace_size, needed);
    PT_TRY(pt_check_memory(job->stream->network->options.device, cuda_stream, "the workspace",
                           args->workspace, 16));
    describe_call(job, args, call);
    call->args.workspace = (char *)args->workspace + job->table_bytes;
    call->args.workspace_size = job->chunk->workspace_size;
    PT_TRY(pt_check_run(job->chunk, &call->args, cuda_stream));
    PT_REQUIRE(!pt_overlap(call->inputs->data, polytap_tensor_bytes(call->inputs), args->workspace,
                           job->table_bytes),
               "the workspace (at %p) overlaps the chunk (at %p)", args->workspace,
               call->inputs->data);
    return POLYTAP_OK;
}

/* Everything is checked before the tick, so that a refused call changes no slot. */
polytap_status polytap_stream_run(const polytap_stream_job *job, const polytap_stream_args *args,
                                  void *cuda_stream) {
    PT_REQUIRE(job, "the job is null");
    polytap_stream_args ours;
    PT_TRY(pt_read_tagged("args", args, PT_FIRST_STREAM_ARGS_SIZE, &ours, sizeof ours));
    PT_REQUIRE((ours.input.rank == 0) == job->flushes, "the job was prepared for a %s",
               job->flushes ? "flush, which has no input" : "chunk, but the input is absent");
    PT_REQUIRE(ours.slots.count == job->rows,
               "%" PRId64 " slots are given, but the job was prepared for %" PRId64,
               ours.slots.count, job->rows);
    chunk_call call;
    if (job->chunk) PT_TRY(check_call(job, &ours, &call, cuda_stream));
    pt_tick tick = pt_tick_of(job->stream, ours.slots);
    tick.rows = job->chunk ? ours.workspace : NULL;
    tick.frames = job->frames;
    tick.ending = job->flushes;
    PT_TRY(pt_check_slots(job->stream, &tick, cuda_stream));
    PT_TRY(pt_advance_slots(job->stream, &tick, cuda_stream));
    return job->chunk ? pt_start_run(job->chunk, &call.args, cuda_stream) : POLYTAP_OK;
}
