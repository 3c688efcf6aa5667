/* Laying out the workspace, and running the passes in it. */
#include "core/error.h"
#include "work.h"

#include <string.h>

/* Takes whole cache lines from `*used`, for `count` things of so many bytes. */
static int64_t take(int64_t *used, int64_t count, size_t bytes) {
    const int64_t at = *used;
    *used += pt_round_up(count * (int64_t)(bytes / sizeof(float)), PT_LINE);
    return at;
}

static void size_buffers(const pt_work *work, int64_t *size) {
    const pt_problem *problem = work->problem;
    const pt_blocking *b = &work->blocking;
    const int64_t groups = work->passes[0].reach[PT_GROUP];
    const int64_t outputs = pt_round_up(work->passes[0].reach[PT_CHANNEL], b->rows);
    const int64_t blocks = pt_ceil_div(problem->in_channels, b->depth);
    if (!b->unpacked)
        size[PT_PACKED] = b->groups_last ? b->input[PT_CHANNEL] : groups * b->input[PT_GROUP];
    size[PT_WEIGHTS] = (b->groups_last ? 1 : groups) * b->depth * b->weights[PT_SAMPLE] *
                       (b->keeps_weights ? outputs / b->rows * blocks : 1);
    size[PT_AHEAD] = PT_MAX_AHEAD * (sizeof(uintptr_t) / sizeof(float));
    size[PT_BIAS] = groups * outputs;
    size[PT_SUMS] =
        (b->groups_last ? 1 : groups) * (blocks > 1 ? outputs : b->band) * b->sums[PT_CHANNEL];
    size[PT_MASK] = size[PT_SPARE_A] = problem->before.count > 0 ? b->input[PT_CHANNEL] : 0;
    for (int p = 0; p < work->pass_count; p++) {
        const pt_pass *pass = &work->passes[p];
        if (pass->count == 0 && problem->dtype == POLYTAP_FLOAT32) continue;
        const int64_t channel =
            pt_round_up(pass->reach[PT_SAMPLE] * pt_volume(pass->reach + PT_DEPTH), PT_LINE);
        const int64_t all =
            pass->reach[PT_GROUP] * (p == 0 ? b->band : pass->reach[PT_CHANNEL]) * channel;
        size[PT_VALUES] = pt_greater(size[PT_VALUES], all);
        if (pass->pool) size[PT_POOLED] = all;
        size[PT_SPARE_A] = pt_greater(size[PT_SPARE_A], channel);
    }
    size[PT_SPARE_B] = size[PT_SPARE_A];
}

polytap_status pt_plan_workspace(pt_work *work, size_t *bytes) {
    const pt_problem *problem = work->problem;
    int64_t size[PT_BUFFERS] = {0}, own = 0, used = 0;
    size_buffers(work, size);
    /* Whole vectors are read from the last pixels of a buffer. */
    for (int i = 0; i < PT_BUFFERS; i++)
        work->buffers[i] = take(&own, size[i] + 2L * PT_LINE, sizeof(float));
    work->buffers[PT_BUFFERS] = own;
    if (own > INT32_MAX)
        return pt_fail(POLYTAP_UNSUPPORTED,
                       "the layer's kernel, stride or pool needs %lld MB of scratch "
                       "for each CPU thread; the limit is 8191",
                       (long long)(own >> 18));

    const int64_t channels = problem->samples * problem->groups * problem->out_channels;
    int64_t most_tasks = 1;
    for (int p = 0; p < work->pass_count; p++) {
        pt_pass *pass = &work->passes[p];
        most_tasks = pt_greater(most_tasks, pass->tasks);
        const bool last = p == work->pass_count - 1;
        const bool output_will_do = problem->dtype == POLYTAP_FLOAT32 &&
                                    !problem->may_run_in_place && (last || !pass[1].pool);
        pass->stage = last || output_will_do
                          ? -1
                          : take(&used, channels * pt_volume(pass->out_size), sizeof(float));
        if (!pass->measures) continue;
        work->moments =
            take(&used, channels * pt_volume(pass->tiles + PT_DEPTH), sizeof(pt_moments));
        work->norms = take(&used, problem->samples * problem->then.at[problem->norm_at].groups,
                           sizeof(pt_moments));
    }
    work->queues = take(&used, work->threads, sizeof(pt_queue));
    work->scratch = take(&used, pt_lesser(work->threads, most_tasks) * own, sizeof(float));
    *bytes = (size_t)(used + PT_LINE) * sizeof(float); /* a line more, to align the start */
    return POLYTAP_OK;
}

static pt_view target_of(const pt_worker *worker, float *workspace) {
    const pt_problem *problem = worker->work->problem;
    const pt_pass *pass = worker->pass;
    if (pass->stage < 0)
        return pt_view_of(worker->tensors->output, problem->dtype, &problem->output);
    const int64_t *size = pass->out_size, channel = pt_volume(size);
    const pt_strides dense = {problem->groups * problem->out_channels * channel,
                              problem->out_channels * channel,
                              channel,
                              {size[1] * size[2], size[2], 1}};
    return pt_view_of(workspace + pass->stage, POLYTAP_FLOAT32, &dense);
}

/* `context` is a worker with the first thread's buffers. */
static void run_tiles(const void *context, pt_tasks *tasks) {
    pt_worker worker = *(const pt_worker *)context;
    const pt_work *work = worker.work;
    const bool sums = worker.pass == work->passes;
    for (int i = 0; i < PT_BUFFERS; i++)
        worker.buffers[i] += tasks->thread * work->buffers[PT_BUFFERS];

    /* Spare lanes compute on what lies between the planes, where subnormals would be slow. */
    if (sums)
        memset(worker.buffers[PT_PACKED], 0, (size_t)work->buffers[PT_PACKED + 1] * sizeof(float));
    for (int64_t task; (task = pt_next_task(tasks)) >= 0;) {
        if (sums) pt_convolve(&worker, task);
        else pt_continue(&worker, task);
    }
}

static void merge_norms(const void *context, pt_tasks *tasks) {
    for (int64_t norm; (norm = pt_next_task(tasks)) >= 0;) pt_merge_norm(context, norm);
}

void pt_run_passes(const pt_work *work, const pt_buffers *tensors) {
    const pt_problem *problem = work->problem;
    char *start = tensors->workspace;
    float *workspace = (float *)(start + -(uintptr_t)start % (PT_LINE * sizeof(float)));
    pt_queue *queues = (pt_queue *)(workspace + work->queues);
    pt_worker worker = {.work = work,
                        .tensors = tensors,
                        .source = pt_view_of(tensors->input, problem->dtype, &problem->input),
                        .moments = (pt_moments *)(workspace + work->moments),
                        .norms = (pt_moments *)(workspace + work->norms)};
    for (int i = 0; i < PT_BUFFERS; i++)
        worker.buffers[i] = workspace + work->scratch + work->buffers[i];

    for (worker.pass = work->passes; worker.pass < work->passes + work->pass_count; worker.pass++) {
        worker.target = target_of(&worker, workspace);
        pt_ready_pages(&worker, queues);
        pt_share_tasks(work->threads, worker.pass->tasks, queues, run_tiles, &worker);
        if (worker.pass->measures)
            pt_share_tasks(work->threads,
                           problem->samples * problem->then.at[problem->norm_at].groups, queues,
                           merge_norms, &worker);
        worker.source = worker.target;
    }
}
