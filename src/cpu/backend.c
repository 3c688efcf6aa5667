/* The CPU's table of functions. A layer runs on panel kernels (panel/panels.h) or on plane kernels
 * (work.h). */
#include "core/backend.h"
#include "core/error.h"
#include "core/lower.h"
#include "gradient/gradient.h"
#include "history.h"
#include "panel/panels.h"
#include "pass/passes.h"
#include "unit.h"
#include "work.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The fastest that the processor has, unless POLYTAP_CPU_ISA names another. */
static polytap_status choose_kernels(const pt_kernels **kernels) {
    const pt_kernels *usable[5] = {&pt_kernels_generic_bf16, &pt_kernels_generic};
    int count = 2;
#ifdef PT_X86_KERNELS
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        usable[count++] = &pt_kernels_avx2;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq")) {
        usable[count++] = &pt_kernels_avx512;
        if (__builtin_cpu_supports("avx512bf16")) usable[count++] = &pt_kernels_avx512_bf16;
    }
#endif
    *kernels = usable[count - 1];
#ifdef PT_X86_KERNELS
    /* A Xeon's bfloat16 products came at half the rate of its float32 ones. */
    if (*kernels == &pt_kernels_avx512_bf16 && __builtin_cpu_is("intel"))
        *kernels = &pt_kernels_avx512;
#endif
    const char *wanted = getenv("POLYTAP_CPU_ISA");
    if (!wanted || !*wanted) return POLYTAP_OK;

    char buffer[64];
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

/* A network's passes, a stream's history, a gradient, a unit, or a layer. Preparing cannot know
 * whether a run will bring a packed weight, so a layer has a plan for runs without one, on planes
 * or on panels, and may have one for runs with. */
typedef struct job {
    struct pt_cpu_passes *passes;
    pt_history history; /* if it has a rank */
    int history_threads;
    pt_cpu_gradient gradient; /* if it has a problem */
    pt_cpu_unit *unit;
    pt_work *planes;
    pt_panels unpacked, packed;
    pt_problem *swapped; /* what `unpacked` runs, if that is the layer's transpose */
} job;

static void cpu_release(void *opaque) {
    job *j = opaque;
    if (!j) return;
    free(j->passes);
    free(j->gradient.adding);
    free(j->unit);
    free(j->swapped);
    pt_free_work(j->planes);
    free(j);
}

static polytap_status hand_over(job *j, polytap_status status, void **opaque) {
    if (status == POLYTAP_OK) *opaque = j;
    else cpu_release(j);
    return status;
}

/* The transpose of a bfloat16 matmul has its panels along the output's rows. Products can then
 * multiply pairs, and nothing is transposed in memory. But each panel writes only one cache line of
 * every row, so without pairs it is slower. */
static bool gains_by_swapping(const pt_problem *p, const pt_kernels *kernels) {
    enum { FEWEST = 64 }; /* rows that repay packing the panels, and columns that fill them */
    return kernels->pairs && kernels->narrows && p->rank == 0 && p->dtype == POLYTAP_BFLOAT16 &&
           !p->sides_swapped && p->before.count == 0 &&
           p->axes[0].in_size * p->axes[1].in_size == 1 && p->output.axis[2] == 1 &&
           p->out_channels >= FEWEST && p->axes[2].in_size >= FEWEST;
}

static polytap_status plan_swapped(job *j) {
    if (!(j->swapped = malloc(sizeof *j->swapped))) return pt_out_of_memory("a CPU job");
    pt_panels panels = j->unpacked;
    *j->swapped = *panels.problem;
    pt_swap_sides(j->swapped);
    panels.problem = j->swapped;
    pt_plan_panels(&panels);
    if (panels.way == &pt_direct_way) j->unpacked = panels;
    return POLYTAP_OK;
}

static polytap_status cpu_prepare(const polytap_options *options, const pt_problem *problem,
                                  void **opaque, size_t *workspace_size) {
    const pt_kernels *kernels;
    PT_TRY(choose_kernels(&kernels));
    job *j = calloc(1, sizeof *j);
    if (!j) return pt_out_of_memory("a CPU job");
    const int threads = pt_count_threads(options->threads);
    const int64_t cache = usable_cache();
    j->unpacked = (pt_panels){problem, kernels, threads, cache, .packed = false};
    j->packed = (pt_panels){problem, kernels, threads, cache, .packed = true};
    polytap_status status = gains_by_swapping(problem, kernels) ? plan_swapped(j) : POLYTAP_OK;
    if (status != POLYTAP_OK) return hand_over(j, status, opaque);
    if (!j->unpacked.way) pt_plan_panels(&j->unpacked);
    pt_plan_panels(&j->packed);

    *workspace_size = j->unpacked.workspace_size;
    if (!j->unpacked.way)
        status = pt_plan_work(problem, kernels, threads, cache, &j->planes, workspace_size);
    if (j->packed.workspace_size > *workspace_size) *workspace_size = j->packed.workspace_size;
    return hand_over(j, status, opaque);
}

static polytap_status cpu_prepare_passes(const polytap_options *options, const pt_pass *passes,
                                         int count, bool batch, void **opaque,
                                         size_t *workspace_size) {
    (void)batch;
    const pt_kernels *kernels;
    PT_TRY(choose_kernels(&kernels));
    job *j = calloc(1, sizeof *j);
    if (!j) return pt_out_of_memory("a CPU job");
    const polytap_status status = pt_cpu_plan_passes(kernels, pt_count_threads(options->threads),
                                                     passes, count, &j->passes, workspace_size);
    return hand_over(j, status, opaque);
}

static polytap_status cpu_prepare_gradient(const polytap_options *options,
                                           const pt_problem *problem, polytap_dtype dtype,
                                           void **opaque, size_t *workspace_size) {
    const pt_kernels *kernels;
    PT_TRY(choose_kernels(&kernels));
    job *j = calloc(1, sizeof *j);
    if (!j) return pt_out_of_memory("a CPU job");
    j->gradient =
        (pt_cpu_gradient){problem, kernels, .threads = pt_count_threads(options->threads)};
    const polytap_status status = pt_plan_cpu_gradient(&j->gradient, dtype);
    *workspace_size = j->gradient.workspace_size;
    return hand_over(j, status, opaque);
}

static bool plan_unit(const polytap_options *options, const pt_problem *first,
                      const pt_problem *second, pt_cpu_unit *unit) {
    unit->problems[0] = first, unit->problems[1] = second;
    unit->threads = pt_count_threads(options->threads);
    unit->cache = usable_cache();
    return choose_kernels(&unit->kernels) == POLYTAP_OK && pt_plan_cpu_unit(unit);
}

static bool cpu_takes_unit(const polytap_options *options, const pt_problem *first,
                           const pt_problem *second) {
    pt_cpu_unit unit;
    return plan_unit(options, first, second, &unit);
}

static polytap_status cpu_prepare_unit(const polytap_options *options, const pt_problem *first,
                                       const pt_problem *second, void **opaque,
                                       size_t *workspace_size) {
    job *j = calloc(1, sizeof *j);
    if (!j || !(j->unit = malloc(sizeof *j->unit)))
        return hand_over(j, pt_out_of_memory("a CPU job"), opaque);
    if (!plan_unit(options, first, second, j->unit))
        return hand_over(j, pt_fail(POLYTAP_UNSUPPORTED, "the two layers make no unit"), opaque);
    *workspace_size = j->unit->workspace_size;
    return hand_over(j, POLYTAP_OK, opaque);
}

static polytap_status cpu_prepare_history(const polytap_options *options, const pt_history *history,
                                          void **opaque) {
    job *j = *opaque = calloc(1, sizeof *j);
    if (!j) return pt_out_of_memory("a CPU job");
    j->history = *history;
    j->history_threads = pt_count_threads(options->threads);
    return POLYTAP_OK;
}

static void run_swapped(const pt_panels *panels, pt_buffers buffers) {
    const void *input = buffers.input;
    buffers.input = buffers.weight;
    buffers.weight = input;
    pt_run_panels(panels, &buffers);
}

static polytap_status cpu_run(const void *opaque, const pt_buffers *buffers, void *stream) {
    (void)stream;
    const job *j = opaque;
    if (j->passes) pt_cpu_run_passes(j->passes, buffers);
    else if (j->history.rank) pt_cpu_run_history(&j->history, j->history_threads, buffers);
    else if (j->gradient.problem) pt_run_cpu_gradient(&j->gradient, buffers);
    else if (j->unit) pt_run_cpu_unit(j->unit, buffers);
    else if (j->packed.way && buffers->packed_weight) pt_run_panels(&j->packed, buffers);
    else if (j->planes) pt_run_sweeps(j->planes, buffers);
    else if (j->unpacked.problem == j->swapped) run_swapped(&j->unpacked, *buffers);
    else pt_run_panels(&j->unpacked, buffers);
    return POLYTAP_OK;
}

static void cpu_explain(const void *opaque, pt_text *lines) {
    const job *j = opaque;
    if (j->passes) pt_cpu_explain_passes(j->passes, lines);
    if (j->history.rank) pt_append(lines, "kernel: history\n");
    if (j->gradient.problem) pt_explain_cpu_gradient(&j->gradient, lines);
    if (j->unit) pt_explain_cpu_unit(j->unit, lines);
    if (j->planes) pt_explain_work(j->planes, lines);
    if (j->unpacked.way) pt_explain_panels(&j->unpacked, lines);
    if (j->packed.way) pt_explain_panels(&j->packed, lines);
}

static pt_packed_form cpu_packing(const void *opaque) {
    const job *j = opaque;
    if (j->unit) return j->unit->packing;
    return j->packed.way ? pt_packed_panels(&j->packed) : (pt_packed_form){0};
}

static polytap_status cpu_pack(const void *opaque, const pt_buffers *buffers, void *stream) {
    (void)stream;
    const job *j = opaque;
    if (j->unit) pt_pack_cpu_unit(j->unit, buffers);
    else pt_pack_panels(&j->packed, buffers);
    return POLYTAP_OK;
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

static bool cpu_prefers_channels_last(const polytap_node *conv, const polytap_tensor *input,
                                      const polytap_tensor *output) {
    (void)conv, (void)input;
    return output->sizes[1] >= WIDE_LAYER;
}

const pt_backend pt_cpu_backend = {
    .name = cpu_name,
    .prepare = cpu_prepare,
    .prepare_passes = cpu_prepare_passes,
    .prepare_gradient = cpu_prepare_gradient,
    .run = cpu_run,
    .explain = cpu_explain,
    .release = cpu_release,
    .packing = cpu_packing,
    .pack = cpu_pack,
    .alloc = cpu_alloc,
    .free = cpu_free,
    .copy = cpu_copy,
    .fusion = {.loader_instructions = INFINITY, .norm_pool_channels = WIDE_LAYER - 1},
    .prefers_channels_last = cpu_prefers_channels_last,
    .takes_unit = cpu_takes_unit,
    .prepare_unit = cpu_prepare_unit,
    .prepare_history = cpu_prepare_history,
    .tick = pt_cpu_tick};
