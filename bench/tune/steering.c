/* The linker puts these in the place of the library's own, so that an ordinary
 * polytap_prepare() can be steered to any tiling, and tells which it took. */
#include "cuda/runtime/cache.h"
#include "cuda/runtime/module.h"
#include "tune.h"

_Thread_local steering next_job;
_Thread_local outcome last_job;

static tiling_key key_of(const pt_problem *p, const pt_tiling *t) {
    const pt_tile_choice *c = &t->choice;
    return (tiling_key){{p->axes[2].origin == 0, t->row.taps, t->row.store, t->row.rolled_rows > 1,
                         (c->producer_warps + c->store_warps) * 100 + c->warps * 10 + c->blocks,
                         c->thread_pixels, c->channels, c->stage_lines, c->split_k, c->resident,
                         c->pieces, c->align, c->staging_kb}};
}

static double handicap(const tiling_key *key) {
    const double widest = 0.15; /* as a logarithm */
    double sum = 0;
    for (int i = 0; i < KEY_LENGTH; i++) {
        const int facts[] = {i, key->of[i]};
        generator random = {pt_hash(next_job.seed, facts, sizeof facts)};
        sum += widest * random_signed(&random);
    }
    return exp(sum);
}

static double steered_rating(const pt_gpu *gpu, const pt_problem *p, const pt_sum *sum,
                             const pt_tiling *t, const pt_size_class *size) {
    const tiling_key key = key_of(p, t);
    /* A trial names the kernel that stores, and not one that only gathers moments before it. */
    if (sum->output.where == PT_NOWHERE) return pt_rate_tiling(gpu, p, sum, t, size);
    if (next_job.forced) return same_key(&key, next_job.forced) ? 0 : 1;
    return pt_rate_tiling(gpu, p, sum, t, size) * (next_job.seed ? handicap(&key) : 1);
}

/* Unlike the library's, this remembers nothing. */
bool __wrap_pt_choose_tiling(const pt_gpu *gpu, const pt_problem *p, const pt_sum *sum,
                             pt_tiling *best) {
    pt_search by;
    if (!pt_begin_search(gpu, p, sum, &by)) return false;
    by.rate = steered_rating;
    by.must_fit = true;
    if (!pt_search_tilings(&by, best)) return false;
    pt_cut_strips(gpu, p, sum, best);
    return true;
}

/* Trials of tap GEMM stay valid wherever the line between it and other families is drawn. */
static bool never_applies(const pt_gpu *gpu, const pt_problem *p, const pt_sum *sum, void *plan) {
    (void)gpu, (void)p, (void)sum, (void)plan;
    return false;
}
const pt_family __wrap_pt_blocked_family = {.applies = never_applies};

/* Nothing else draws the library's own out of its archive, and wrapping it crashes ld 2.40. */
const pt_family pt_overlap_add_family = {.applies = never_applies};

__typeof__(pt_add_tap_gemm) __real_pt_add_tap_gemm;
polytap_status __wrap_pt_add_tap_gemm(pt_builder *builder, const pt_sum *sum, const pt_tiling *t) {
    const pt_problem *p = builder->problem;
    last_job = (outcome){true, key_of(p, t), builder->program->gpu, *p, *sum, *t};
    return __real_pt_add_tap_gemm(builder, sum, t);
}

__typeof__(pt_load_kernel) __real_pt_load_kernel;
polytap_status __wrap_pt_load_kernel(const pt_gpu *gpu, const char *source, const char *entry,
                                     void **function) {
    *function = NULL;
    return next_job.load_kernels ? __real_pt_load_kernel(gpu, source, entry, function) : POLYTAP_OK;
}
