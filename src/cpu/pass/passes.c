/* Planning a list of passes, and running them one after another, each on all the threads. */
#include "passes.h"

#include "core/error.h"
#include "cpu/pages.h"
#include "tile.h"

#include <stdlib.h>

enum { LINE_BYTES = PT_LINE * sizeof(float) };

/* The workspace holds the threads' queues, their buffers, and a reduction's partials. */
struct pt_cpu_passes {
    const pt_kernels *kernels;
    int threads, count;
    int64_t sharers, capacity; /* the threads that any pass has tasks for; floats in a buffer */
    pt_tiled_nest at[];
};

polytap_status pt_cpu_plan_passes(const pt_kernels *kernels, int threads, const pt_pass *passes,
                                  int count, pt_cpu_passes **planned, size_t *workspace_size) {
    pt_cpu_passes *all = malloc(sizeof *all + (size_t)count * sizeof *all->at);
    if (!all) return pt_out_of_memory("a CPU job");
    *all = (pt_cpu_passes){kernels, threads, count, 1, 0};
    int64_t partials = 0;
    for (int i = 0; i < count; i++) {
        pt_tiled_nest *tiled = &all->at[i];
        pt_lower_pass(&passes[i], &tiled->nest);
        for (int l = 0; l < PT_LOOPS; l++) tiled->tile[l] = 1;
        tiled->partials = 0;
        if (pt_nest_reduces(&tiled->nest)) pt_plan_reduction(tiled);
        else pt_plan_map(tiled);
        all->sharers = pt_greater(all->sharers, pt_lesser(tiled->tasks, threads));
        /* The slack also keeps the buffers out of each other's cache sets. */
        all->capacity =
            pt_greater(all->capacity, pt_round_up(tiled->capacity, PT_LINE) + PT_GATHER_SLACK);
        partials = pt_greater(partials, tiled->partials);
    }
    if (all->capacity > INT32_MAX) {
        const long long cells = all->capacity;
        free(all);
        return pt_fail(POLYTAP_UNSUPPORTED, "a pool's window spans %lld cells; a CPU takes 2^31",
                       cells);
    }
    const size_t thread =
        sizeof(pt_queue) + PT_TILE_BUFFERS * (size_t)all->capacity * sizeof(float);
    *workspace_size =
        LINE_BYTES + (size_t)all->sharers * thread + (size_t)partials * sizeof(pt_moments);
    *planned = all;
    return POLYTAP_OK;
}

typedef struct round_of_tasks {
    pt_tile_worker worker; /* without its buffers */
    void (*run)(const pt_tile_worker *worker, int64_t task);
    float *scratch;
    int64_t capacity;
} round_of_tasks;

static void take_tasks(const void *context, pt_tasks *tasks) {
    const round_of_tasks *round = context;
    pt_tile_worker worker = round->worker;
    for (int i = 0; i < PT_TILE_BUFFERS; i++)
        worker.buffers[i] =
            round->scratch + (tasks->thread * PT_TILE_BUFFERS + i) * round->capacity;
    for (int64_t task; (task = pt_next_task(tasks)) >= 0;) round->run(&worker, task);
}

static void ready_output(const pt_nest *nest, void *output) {
    int64_t span = 1, count = 1;
    for (const pt_loop *loop = nest->loops; loop < nest->loops + nest->rank; loop++) {
        if (loop->kind == PT_MAP_REDUCED) continue;
        span += (loop->size - 1) * loop->strides[PT_OUTPUT];
        count *= loop->size;
    }
    pt_mark_pages(output, nest->dtypes[PT_OUTPUT], span, count);
}

void pt_cpu_run_passes(const pt_cpu_passes *all, const pt_buffers *buffers) {
    for (int i = 0; i < all->count; i++) {
        const pt_tiled_nest *tiled = &all->at[i];
        char *start = buffers[i].workspace;
        pt_queue *queues = (pt_queue *)(start + -(uintptr_t)start % LINE_BYTES);
        float *scratch = (float *)(queues + all->sharers);
        pt_moments *partials =
            (pt_moments *)(scratch + all->sharers * PT_TILE_BUFFERS * all->capacity);
        round_of_tasks round = {{tiled, all->kernels, &buffers[i], partials, {NULL}},
                                pt_nest_reduces(&tiled->nest) ? pt_run_reduction : pt_run_map,
                                scratch,
                                all->capacity};
        ready_output(&tiled->nest, buffers[i].output);
        /* Waking the team takes longer than a tile or two. */
        pt_share_tasks(tiled->tasks > 2 ? all->threads : 1, tiled->tasks, queues, take_tasks,
                       &round);
        if (!tiled->partials) continue;
        round.run = pt_merge_reduction;
        pt_share_tasks(all->threads, pt_count_merges(tiled), queues, take_tasks, &round);
    }
}

void pt_cpu_explain_passes(const pt_cpu_passes *all, pt_text *lines) {
    if (all->count != 1) {
        pt_append(lines, "kernel: %s, %d passes in turn\n", all->kernels->name, all->count);
        return;
    }
    pt_append(lines, "kernel: %s, ", all->kernels->name);
    pt_describe_nest(&all->at->nest, lines);
    pt_append(lines, ", in tiles of %s\n", pt_sizes(all->at->tile, all->at->nest.rank).text);
}
