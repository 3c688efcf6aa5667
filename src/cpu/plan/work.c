/* Making, describing and freeing the plan of a layer on plane kernels. */
#include "cpu/work.h"
#include "core/error.h"

#include <stdlib.h>

void pt_free_work(pt_work *work) {
    if (!work) return;
    for (int a = 0; a < 3; a++) {
        free(work->taps[a].at);
        free(work->taps[a].shifts);
    }
    free(work->terms);
    free(work->columns);
    free(work->taps_before);
    free(work);
}

static polytap_status plan(pt_work *work, size_t *workspace_size) {
    /* Each phase and each tap costs a vector of scratch, and a place in a table. */
    enum { MOST = 1 << 22 };
    double phases = 1, kernel = 1;
    for (const pt_axis *axis = work->problem->axes; axis < work->problem->axes + 3; axis++) {
        phases *= (double)pt_lesser(axis->out_stride, axis->out_size);
        kernel *= (double)axis->kernel;
    }
    if (phases > MOST || kernel > MOST)
        return pt_fail(POLYTAP_UNSUPPORTED,
                       "the layer has %.0f taps and %.0f phases; a CPU takes %d of each", kernel,
                       phases, MOST);

    work->kernel = (int64_t)kernel;

    for (int a = 0; a < 3; a++) PT_TRY(pt_list_taps(&work->problem->axes[a], &work->taps[a]));
    work->phases = work->taps[0].phases * work->taps[1].phases * work->taps[2].phases;
    pt_plan_sweeps(work);
    pt_plan_blocking(work);
    PT_TRY(pt_plan_workspace(work, workspace_size));
    return pt_list_terms(work);
}

polytap_status pt_plan_work(const pt_problem *problem, const pt_kernels *kernels, int threads,
                            int64_t cache, pt_work **work, size_t *workspace_size) {
    pt_work *made = calloc(1, sizeof *made);
    if (!made) return pt_out_of_memory("a CPU job");
    *made = (pt_work){.problem = problem, .kernels = kernels, .threads = threads, .cache = cache};
    const polytap_status status = plan(made, workspace_size);
    if (status == POLYTAP_OK) *work = made;
    else pt_free_work(made);
    return status;
}

void pt_explain_work(const pt_work *work, pt_text *lines) {
    const pt_blocking *b = &work->blocking;
    const pt_sweep *first = work->sweeps;
    const int64_t planes[3] = {b->packing[0].planes, b->packing[1].planes, b->packing[2].planes};
    if (b->groups_last || b->columns)
        pt_append(lines, "kernel: %s, %s by %d %s\n", work->kernels->name,
                  b->groups_last ? "a vector of groups" : "1 channel",
                  b->columns ? PT_COLUMN_LINES : (int)work->kernels->strips[1],
                  b->columns ? "lines" : "pixels");
    else
        pt_append(lines, "kernel: %s, %d channel%s by %d pixels\n", work->kernels->name,
                  (int)b->rows, b->rows == 1 ? "" : "s",
                  (int)(work->kernels->strips[b->rows] * work->kernels->lanes));

    pt_append(lines, "tiles: %lld of %s (groups, channels, samples, pixels), on %d thread%s\n",
              (long long)first->tasks, pt_sizes(first->reach, PT_DIMS).text, work->threads,
              work->threads == 1 ? "" : "s");
    pt_append(lines, "%s: %lld input channels at a time", b->unpacked ? "unpacked" : "packing",
              (long long)b->depth);
    if (b->depth < work->problem->in_channels)
        pt_append(lines, " (of %lld)", (long long)work->problem->in_channels);
    pt_append(lines, ", in %s planes; weights %s\n", pt_sizes(planes, 3).text,
              b->keeps_weights ? "kept between tiles" : "for each tile");
    pt_append(lines, "passes: %d%s\n", work->sweep_count,
              first->pool ? ", pooling in the first, so the full convolution is not stored" : "");
}
