/* Running the sweeps, one after the other, each on all the threads. */
#include "cpu/pages.h"
#include "cpu/work.h"

#include <string.h>

static pt_view target_of(const pt_worker *worker, float *workspace) {
    const pt_problem *problem = worker->work->problem;
    const pt_sweep *sweep = worker->sweep;
    if (sweep->stage < 0)
        return pt_view_of(worker->tensors->output, problem->dtype, &problem->output);
    const int64_t *size = sweep->out_size, channel = pt_volume(size);
    const pt_strides dense = {problem->groups * problem->out_channels * channel,
                              problem->out_channels * channel,
                              channel,
                              {size[1] * size[2], size[2], 1}};
    return pt_view_of(workspace + sweep->stage, POLYTAP_FLOAT32, &dense);
}

/* Threads that share channels would meet on each fresh page, and all wait while it is cleared. So
 * they fault the pages in beforehand. */
static void ready_target(const pt_worker *worker, pt_queue *queues) {
    const pt_sweep *sweep = worker->sweep;
    const int threads = worker->work->threads;
    int64_t size[PT_DIMS];
    for (int i = 0; i < PT_DIMS; i++)
        size[i] = i < PT_DEPTH ? sweep->size[i] : sweep->out_size[i - PT_DEPTH];
    pt_ready_pages(&worker->target, size, pt_volume(sweep->tiles) < threads ? threads : 1, queues);
}

/* `context` is a worker with the first thread's buffers. */
static void run_tiles(const void *context, pt_tasks *tasks) {
    pt_worker worker = *(const pt_worker *)context;
    const pt_work *work = worker.work;
    const bool sums = worker.sweep == work->sweeps;
    for (int i = 0; i < PT_BUFFERS; i++)
        worker.buffers[i] += tasks->thread * work->buffers[PT_BUFFERS];

    /* Unused lanes multiply whatever lies between the planes, and stale subnormals would be slow.
     */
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

void pt_run_sweeps(const pt_work *work, const pt_buffers *tensors) {
    const pt_problem *problem = work->problem;
    float *workspace = pt_aligned_workspace(tensors);
    pt_queue *queues = (pt_queue *)(workspace + work->queues);
    pt_worker worker = {.work = work,
                        .tensors = tensors,
                        .source = pt_view_of(tensors->input, problem->dtype, &problem->input),
                        .moments = (pt_moments *)(workspace + work->moments),
                        .norms = (pt_moments *)(workspace + work->norms)};
    for (int i = 0; i < PT_BUFFERS; i++)
        worker.buffers[i] = workspace + work->scratch + work->buffers[i];

    for (worker.sweep = work->sweeps; worker.sweep < work->sweeps + work->sweep_count;
         worker.sweep++) {
        worker.target = target_of(&worker, workspace);
        ready_target(&worker, queues);
        pt_share_tasks(work->threads, worker.sweep->tasks, queues, run_tiles, &worker);
        if (worker.sweep->measures)
            pt_share_tasks(work->threads,
                           problem->samples * problem->then.at[problem->norm_at].groups, queues,
                           merge_norms, &worker);
        worker.source = worker.target;
    }
}
