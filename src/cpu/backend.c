/* The CPU's table of functions. work.h says how a layer runs. */
#include "core/backend.h"
#include "core/error.h"
#include "pass/passes.h"
#include "work.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The widest that the processor has, unless POLYTAP_CPU_ISA names another. */
static polytap_status choose_kernels(const pt_kernels **kernels) {
    const pt_kernels *usable[3] = {&pt_kernels_generic};
    int count = 1;
#ifdef PT_X86_KERNELS
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        usable[count++] = &pt_kernels_avx2;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq"))
        usable[count++] = &pt_kernels_avx512;
#endif
    *kernels = usable[count - 1];
    const char *wanted = getenv("POLYTAP_CPU_ISA");
    if (!wanted || !*wanted) return POLYTAP_OK;

    char buffer[32];
    pt_text names = pt_text_over(buffer, sizeof buffer);
    for (int i = 0; i < count; i++) {
        *kernels = usable[i];
        if (strcmp(wanted, usable[i]->name) == 0) return POLYTAP_OK;
        pt_append(&names, "%s%s", i > 0 ? ", " : "", usable[i]->name);
    }
    return pt_fail(POLYTAP_NO_DEVICE, "POLYTAP_CPU_ISA is \"%.40s\"; this CPU runs %s", wanted,
                   buffer);
}

static int64_t usable_cache(void) {
    int64_t bytes = 0;
#ifdef _SC_LEVEL2_CACHE_SIZE
    bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
#endif
    return pt_lesser(pt_greater(bytes / 2, 256 << 10), 768 << 10) / (int64_t)sizeof(float);
}

static polytap_status cpu_name(int index, pt_text *name) {
    if (index != 0) return pt_fail(POLYTAP_NO_DEVICE, "there is no CPU %d: its index is 0", index);
    const pt_kernels *kernels;
    PT_TRY(choose_kernels(&kernels));
    pt_append(name, "CPU (%s)", kernels->name);
    return POLYTAP_OK;
}

static void cpu_release(void *opaque) {
    pt_work *work = opaque;
    if (!work) return;
    for (int a = 0; a < 3; a++) {
        free(work->taps[a].at);
        free(work->taps[a].shifts);
    }
    free(work->terms);
    free(work->columns);
    free(work->taps_before);
    free(work->network_passes);
    free(work);
}

static polytap_status plan(pt_work *work, size_t *workspace_size) {
    /* Each phase and each tap costs a vector of scratch, and a place in a table. */
    enum { MOST = 1 << 22 };
    double phases = 1, kernel = 1;
    for (const pt_axis *axis = work->problem->axes; axis < work->problem->axes + 3; axis++) {
        phases *= (double)pt_lesser(axis->step, axis->out_size);
        kernel *= (double)axis->kernel;
    }
    if (phases > MOST || kernel > MOST)
        return pt_fail(POLYTAP_UNSUPPORTED,
                       "the layer has %.0f taps and %.0f phases; a CPU takes %d of each", kernel,
                       phases, MOST);

    work->kernel = (int64_t)kernel;

    PT_TRY(choose_kernels(&work->kernels));

    for (int a = 0; a < 3; a++) PT_TRY(pt_list_taps(&work->problem->axes[a], &work->taps[a]));
    work->phases = work->taps[0].phases * work->taps[1].phases * work->taps[2].phases;
    pt_plan_sweeps(work);
    pt_plan_blocking(work);
    PT_TRY(pt_plan_workspace(work, workspace_size));
    return pt_list_terms(work);
}

static polytap_status cpu_prepare(const polytap_options *options, const pt_problem *problem,
                                  void **opaque, size_t *workspace_size) {
    pt_work *work = calloc(1, sizeof *work);
    if (!work) return pt_out_of_memory("a CPU job");
    work->problem = problem;
    work->cache = usable_cache();
    work->threads = pt_count_threads(options->threads);
    const polytap_status status = plan(work, workspace_size);
    if (status == POLYTAP_OK) *opaque = work;
    else cpu_release(work);
    return status;
}

static polytap_status cpu_prepare_passes(const polytap_options *options, const pt_pass *passes,
                                         int count, bool batch, void **opaque,
                                         size_t *workspace_size) {
    (void)batch;
    const pt_kernels *kernels;
    PT_TRY(choose_kernels(&kernels));
    pt_work *work = calloc(1, sizeof *work);
    if (!work) return pt_out_of_memory("a CPU job");
    const polytap_status status =
        pt_cpu_plan_passes(kernels, pt_count_threads(options->threads), passes, count,
                           &work->network_passes, workspace_size);
    if (status == POLYTAP_OK) *opaque = work;
    else cpu_release(work);
    return status;
}

static polytap_status cpu_run(const void *opaque, const pt_buffers *buffers, void *stream) {
    (void)stream;
    const pt_work *work = opaque;
    if (work->network_passes) pt_cpu_run_passes(work->network_passes, buffers);
    else pt_run_sweeps(work, buffers);
    return POLYTAP_OK;
}

static void cpu_explain(const void *opaque, pt_text *lines) {
    const pt_work *work = opaque;
    if (work->network_passes) {
        pt_cpu_explain_passes(work->network_passes, lines);
        return;
    }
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

static polytap_status cpu_alloc(int index, size_t bytes, void **data) {
    (void)index;
    if (posix_memalign(data, PT_LINE * sizeof(float), bytes > 0 ? bytes : 1) == 0)
        return POLYTAP_OK;
    *data = NULL;
    return pt_fail(POLYTAP_OUT_OF_MEMORY, "out of host memory for %zu bytes", bytes);
}

static void cpu_free(int index, void *data) {
    (void)index;
    free(data);
}

static polytap_status cpu_copy(int index, void *to, const void *from, size_t bytes) {
    (void)index;
    if (bytes > 0) memmove(to, from, bytes);
    return POLYTAP_OK;
}

/* With a vector of channels or more, a layer is fastest with its vectors along them. It then has
 * packed weights and transforms too, which a fused GroupNorm or pool would forfeit. */
enum { WIDE_LAYER = 16 };

static bool cpu_prefers_channels_last(const polytap_tensor *input, const polytap_tensor *output) {
    (void)input;
    return output->sizes[1] >= WIDE_LAYER;
}

const pt_backend pt_cpu_backend = {.name = cpu_name,
                                   .prepare = cpu_prepare,
                                   .prepare_passes = cpu_prepare_passes,
                                   .run = cpu_run,
                                   .explain = cpu_explain,
                                   .release = cpu_release,
                                   .alloc = cpu_alloc,
                                   .free = cpu_free,
                                   .copy = cpu_copy,
                                   .fusion = {INFINITY, WIDE_LAYER - 1},
                                   .prefers_channels_last = cpu_prefers_channels_last};
