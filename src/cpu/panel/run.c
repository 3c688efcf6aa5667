/* Starting a layer on panel kernels, and giving each thread its buffers. */
#include "cpu/pages.h"
#include "panels.h"

static pt_queue *queues_of(const pt_panel_worker *worker) {
    return (pt_queue *)(worker->workspace + worker->panels->queues);
}

pt_panel_worker pt_worker_for(const pt_panel_worker *first, const pt_tasks *tasks) {
    pt_panel_worker worker = *first;
    for (int i = 0; i < PT_PANEL_BUFFERS; i++)
        worker.buffers[i] += tasks->thread * first->panels->buffers[PT_PANEL_BUFFERS];
    return worker;
}

void pt_share_panel_tasks(const pt_panel_worker *first, int64_t count,
                          void (*body)(const void *context, pt_tasks *tasks), const void *context) {
    pt_share_tasks(first->panels->threads, count, queues_of(first), body, context);
}

static void run(const pt_panels *panels, const pt_buffers *tensors, bool again) {
    const pt_problem *problem = panels->problem;
    pt_panel_worker first = {panels, tensors, .workspace = pt_aligned_workspace(tensors),
                             .again = again};
    for (int i = 0; i < PT_PANEL_BUFFERS; i++)
        first.buffers[i] = first.workspace + panels->scratch + panels->buffers[i];

    const pt_view output = pt_tensor_view(panels, tensors->output, &problem->output);
    const int64_t size[PT_DIMS] = {panels->groups,         panels->outputs,
                                   problem->samples,       problem->final_size[0],
                                   problem->final_size[1], problem->final_size[2]};
    pt_ready_pages(&output, size, panels->threads, queues_of(&first));
    if (!again) pt_mark_pages(first.workspace, POLYTAP_FLOAT32, panels->queues, panels->queues);

    panels->way->run(&first);
}

void pt_run_panels(const pt_panels *panels, const pt_buffers *tensors) {
    run(panels, tensors, false);
}

void pt_rerun_panels(const pt_panels *panels, const pt_buffers *tensors) {
    run(panels, tensors, true);
}
