/* Laying out the workspace: what the threads share, then each thread's buffers. */
#include "core/error.h"
#include "cpu/work.h"

/* Takes whole cache lines from `*used`, for `count` things of so many bytes. */
static int64_t take(int64_t *used, int64_t count, size_t bytes) {
    return pt_reserve(used, count * (int64_t)(bytes / sizeof(float)));
}

static void size_buffers(const pt_work *work, int64_t *size) {
    const pt_problem *problem = work->problem;
    const pt_blocking *b = &work->blocking;
    const int64_t groups = work->sweeps[0].reach[PT_GROUP];
    const int64_t outputs = pt_round_up(work->sweeps[0].reach[PT_CHANNEL], b->rows);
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
    for (int p = 0; p < work->sweep_count; p++) {
        const pt_sweep *sweep = &work->sweeps[p];
        if (sweep->count == 0 && problem->dtype == POLYTAP_FLOAT32) continue;
        const int64_t channel =
            pt_round_up(sweep->reach[PT_SAMPLE] * pt_volume(sweep->reach + PT_DEPTH), PT_LINE);
        const int64_t all =
            sweep->reach[PT_GROUP] * (p == 0 ? b->band : sweep->reach[PT_CHANNEL]) * channel;
        size[PT_VALUES] = pt_greater(size[PT_VALUES], all);
        if (sweep->pool) size[PT_POOLED] = all;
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
    for (int p = 0; p < work->sweep_count; p++) {
        pt_sweep *sweep = &work->sweeps[p];
        most_tasks = pt_greater(most_tasks, sweep->tasks);
        const bool last = p == work->sweep_count - 1;
        const bool output_will_do = problem->dtype == POLYTAP_FLOAT32 &&
                                    !problem->may_run_in_place && (last || !sweep[1].pool);
        sweep->stage = last || output_will_do
                           ? -1
                           : take(&used, channels * pt_volume(sweep->out_size), sizeof(float));
        if (!sweep->measures) continue;
        work->moments =
            take(&used, channels * pt_volume(sweep->tiles + PT_DEPTH), sizeof(pt_moments));
        work->norms = take(&used, problem->samples * problem->then.at[problem->norm_at].groups,
                           sizeof(pt_moments));
    }
    work->queues = take(&used, work->threads, sizeof(pt_queue));
    work->scratch = take(&used, pt_lesser(work->threads, most_tasks) * own, sizeof(float));
    *bytes = pt_workspace_bytes(used);
    return POLYTAP_OK;
}
