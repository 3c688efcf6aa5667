/* Takes the place of the library's cost.c, so that a tiling can be forced and the terms varied. */
#define PT_FITTED
#define pt_rate_tiling rate_by_model
#include "cuda/tap_gemm/cost.c" // NOLINT(bugprone-suspicious-include)
#undef pt_rate_tiling

#include "cuda/runtime/cache.h"
#include "cuda/runtime/module.h"
#include "tune.h"

const int term_count = sizeof cost / sizeof(double);
const char *const term_names[] = {
#define TERM(name, value) #name,
#include "cuda/tap_gemm/cost_terms.h"
};
double *model_terms(void) { return (double *)&cost; }

steering next_job;
outcome last_job;

static tiling_key key_of(const pt_problem *p, const pt_tiling *t) {
    const pt_tile_choice *c = &t->choice;
    return (tiling_key){{p->axes[2].origin == 0, t->row.taps, t->row.store, t->row.slots > 1,
                         (c->fed + c->sent) * 100 + c->warps * 10 + c->blocks, c->owned,
                         c->channels, c->stage_lines, c->parts, c->resident, c->pieces, c->align,
                         c->staging_kb}};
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

double pt_rate_tiling(const pt_gpu *gpu, const pt_problem *p, const pt_sum *sum, const pt_tiling *t,
                      const pt_size_class *size) {
    const tiling_key key = key_of(p, t);
    /* A trial names the kernel that stores, and not one that only gathers moments before it. */
    if (sum->output.where == PT_NOWHERE) return rate_by_model(gpu, p, sum, t, size);
    if (next_job.forced) return memcmp(&key, next_job.forced, sizeof key) == 0 ? 0 : 1;
    return rate_by_model(gpu, p, sum, t, size) * (next_job.seed ? handicap(&key) : 1);
}

double predicted_microseconds(const outcome *chosen) {
    const double cycles_each = 1755;
    pt_tiling t = chosen->tiling;
    return pt_cut_strips(chosen->gpu, &chosen->problem, &chosen->sum, &t) / cycles_each;
}

double class_rating(const outcome *chosen) {
    const pt_size_class size = pt_classify(chosen->gpu, &chosen->problem);
    return rate_by_model(chosen->gpu, &chosen->problem, &chosen->sum, &chosen->tiling, &size);
}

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
