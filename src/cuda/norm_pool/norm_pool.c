/* Launches kernels/norm_pool.cu. */
#include "core/arithmetic.h"
#include "core/error.h"
#include "cuda/family.h"
#include "cuda/runtime/prelude.h"

enum { THREADS = 256, WARPS = THREADS / 32 };
enum { MOMENT_RUN = 8192, FINISH_RUN = 512, POOLING_RUN = 64 }; /* pixels a warp */

/* Shares out each channel's pixels, `run` to a warp. */
static void cover(const pt_problem *p, const int64_t size[3], int64_t run, int64_t skew,
                  pt_launch *launch) {
    pt_plane_grid *grid = &launch->args.grid.planes;
    grid->pixels = pt_volume(size);
    grid->runs = pt_divisor_of(pt_ceil_div(grid->pixels + skew, run));
    grid->channels = pt_divisor_of(p->out_channels);
    grid->groups = pt_divisor_of(p->groups);
    grid->width = pt_divisor_of(size[2]);
    grid->height = pt_divisor_of(size[1]);
    grid->warps = grid->runs.value * p->out_channels * p->groups * p->samples;

    launch->shared_bytes = 0;
    launch->blocks = pt_ceil_div(grid->warps, WARPS);
}

static void define_pool(pt_prelude *prelude, const pt_step *pool) {
    int window[3] = {1, 1, 1}, stride[3] = {1, 1, 1};
    for (int a = 0; a < 3 && pool; a++) {
        window[a] = (int)pool->window[a];
        stride[a] = (int)pool->stride[a];
    }
    pt_append(&prelude->text, "#define POOL %s_POOL\n",
              !pool                                 ? "NO"
              : pool->kind == POLYTAP_STEP_MAX_POOL ? "MAX"
                                                    : "AVG");
    pt_define_list(prelude, "POOL_WINDOW", window, 3);
    pt_define_list(prelude, "POOL_STRIDE", stride, 3);
}

static polytap_status add_normalisers(pt_program *program, const pt_finish *finish, bool gather,
                                      pt_launch *launch, const pt_text *source) {
    const pt_problem *p = program->problem;
    const pt_step *norm = &p->then.at[p->norm_at];
    const int64_t unpooled[3] = {p->axes[0].out_size, p->axes[1].out_size, p->axes[2].out_size};
    cover(p, finish->pooled ? unpooled : finish->input.size, MOMENT_RUN, 0, launch);
    if (gather) PT_TRY(pt_add_launch(program, launch, source, "pt_gather_moments"));

    pt_plane_grid *grid = &launch->args.grid.planes;
    grid->norm_groups = p->samples * norm->groups;
    grid->norm_channels = p->groups * p->out_channels / norm->groups;
    grid->norm_team = grid->norm_channels * program->moment_parts > THREADS ? THREADS : 32;
    grid->epsilon = norm->parameters[0].constant;
    launch->blocks = pt_ceil_div(grid->norm_groups, THREADS / grid->norm_team);
    launch->shared_bytes = WARPS * sizeof(double);
    return pt_add_launch(program, launch, source, "pt_merge_moments");
}

polytap_status pt_add_finish(pt_program *program, const pt_finish *finish) {
    const pt_problem *p = program->problem;
    const bool normalise = finish->from == p->norm_at;
    const bool pool = !finish->pooled && finish->from <= p->pool_at && p->pool_at < finish->to;
    const bool gather = normalise && program->moment_parts == 0;
    const int64_t pixels = pt_volume(finish->input.size);
    const int run = pool ? POOLING_RUN : FINISH_RUN, split = pool ? p->pool_at : finish->from;
    if (gather) pt_reserve_moments(program, pt_ceil_div(pixels, MOMENT_RUN));

    pt_launch launch;
    pt_prelude prelude;
    pt_start_launch(program, &finish->input, &finish->output, &launch);
    launch.threads = THREADS;
    pt_begin_prelude(&prelude, p, &launch);
    pt_define_no_sum(&prelude);
    pt_define_steps(&prelude, "INNER_STEPS", finish->from, split, run);
    pt_define_steps(&prelude, "THEN_STEPS", split, finish->to, run / 32);
    define_pool(&prelude, pool ? &p->then.at[p->pool_at] : NULL);

    pt_define(&prelude, "BIAS", finish->bias_pending);
    pt_define(&prelude, "DENSE",
              pt_pixels_adjoin(&finish->input) && pt_pixels_adjoin(&finish->output));
    pt_define(
        &prelude, "WIDE",
        pixels >= PT_NARROW_LIMIT ||
            p->samples * p->groups * p->out_channels *
                    pt_greater(pt_ceil_div(pixels + PT_MOST_SKEW, run), program->moment_parts) >=
                PT_NARROW_LIMIT);

    pt_define(&prelude, "MOMENT_RUN", MOMENT_RUN);
    pt_define(&prelude, "FINISH_RUN", run);
    const pt_text *source = pt_end_prelude(&prelude, "cuda/norm_pool/kernels/norm_pool.cu");

    if (normalise) PT_TRY(add_normalisers(program, finish, gather, &launch, source));
    if (finish->from == finish->to) return POLYTAP_OK;
    pt_append(&program->explanation, "%s: %s, in a later kernel\n", normalise ? "norm" : "pool",
              !normalise ? "pools"
              : gather   ? "gathers moments and normalises"
                         : "normalises");
    cover(p, finish->output.size, run, PT_MOST_SKEW, &launch);
    return pt_add_launch(program, &launch, source, "pt_finish");
}
