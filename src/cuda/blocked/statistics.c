/* A layer whose epilogue gathers a norm's statistic, and the small launch that finishes it in the
 * place of a pass over the output. */
#include "blocked.h"
#include "choose.h"
#include "core/error.h"
#include "cuda/pass/pass.h"
#include "launch.h"

enum { OF_PASS = 1 }; /* its set of buffers */

static pt_blocked_statistic statistic_of(const pt_problem *p, const pt_pass *pass) {
    if (pass->kind != PT_PASS_MOMENTS) return (pt_blocked_statistic){PT_SQUARES, 0};
    return (pt_blocked_statistic){PT_MOMENTS, p->out_channels / pass->output.sizes[1]};
}

/* ---- Moments ---- */

static polytap_status add_with_moments(pt_program *program, const pt_blocked_tiling *t,
                                       const pt_pass *pass) {
    enum { THREADS = 256 };
    const int64_t groups = pass->output.sizes[1], blocks = t->sections * groups;
    const int64_t parts = t->statistic.width / pt_blocked_fold(t) * pt_blocked_phases(t->convs) *
                          t->walkers * 4 * t->warpgroups;
    const size_t offset = pt_reserve(program, blocks * parts * (int64_t)sizeof(pt_moments));
    const pt_gathered moments = {.place = {PT_IN_WORKSPACE, offset, 0}};
    PT_TRY(pt_add_blocked(program, t, &moments));

    pt_blocked_merge_args args;
    pt_open_launch open;
    pt_launch *launch = pt_start_launch(&open, &args, sizeof args);
    args.parts = (int32_t)parts;
    args.groups = pt_divisor_of(groups);
    args.output.strides.sample = pass->output.strides[0];
    args.output.strides.channel = pass->output.strides[1];
    args.second_output = pass->second_output;
    args.epsilon = pass->epsilon;
    pt_point(launch, (const void *)&args.moments, moments.place);
    pt_point(launch, &args.output.data, (pt_address){PT_THE_OUTPUT, .set = OF_PASS});
    launch->blocks = blocks;
    launch->threads = THREADS;
    launch->shared_bytes = 3 * THREADS / 32 * (int)sizeof(double);

    pt_prelude prelude;
    pt_begin_prelude(&prelude, program->gpu, THREADS);
    pt_define(&prelude, "WIDE", 0);
    pt_define(&prelude, "FIRST_AXIS", 2);
    pt_define(&prelude, "PARAMETERS", 1);
    pt_end_prelude(&prelude, "cuda/blocked/kernels/merge.cu");
    return pt_add_launch(program, launch, &prelude, "pt_merge_moments");
}

/* ---- Squares ---- */

/* The sums lie as the output's pixels do, with one cell in the place of all of a pixel's channels.
 */
static bool pixels_are_whole(const pt_problem *p, const pt_pass *pass) {
    const polytap_tensor *output = &pass->input;
    bool whole = true;
    for (int a = 0; a < output->rank; a++)
        whole &= a == 1 || output->sizes[a] == 1 || output->strides[a] % p->out_channels == 0;
    return whole;
}

static polytap_status add_with_squares(pt_program *program, const pt_blocked_tiling *t,
                                       const pt_pass *pass) {
    const pt_strides *output = &t->problems[0]->output;
    const int64_t channels = t->problems[0]->out_channels;
    pt_pass sum = *pass;
    sum.kind = t->convs->column_tiles > 1 ? PT_PASS_SUM : PT_PASS_MAP;
    sum.before_count = 0;
    sum.input.data = NULL;
    sum.input.dtype = POLYTAP_FLOAT32;
    for (int a = 0; a < sum.input.rank; a++) sum.input.strides[a] /= channels;
    sum.input.sizes[1] = 1;
    sum.input.strides[1] = (int64_t)(polytap_tensor_bytes(&sum.input) / sizeof(float));
    sum.input.sizes[1] = t->convs->column_tiles;

    const size_t offset = pt_reserve(program, (int64_t)polytap_tensor_bytes(&sum.input));
    pt_gathered squares = {{PT_IN_WORKSPACE, offset, 0},
                           {.sample = output->sample / channels, .channel = sum.input.strides[1]},
                           pass->kind == PT_PASS_MEAN ? 1 / (float)channels : 1};
    for (int a = 0; a < 3; a++) squares.strides.axis[a] = output->axis[a] / channels;
    PT_TRY(pt_add_blocked(program, t, &squares));
    return pt_add_pass_over(program, &sum, OF_PASS, squares.place);
}

bool pt_statistic_pays(const pt_gpu *gpu, const pt_problem *p, const pt_pass *pass) {
    pt_blocked_tiling t;
    if (!pt_gathering_pays(gpu, p, statistic_of(p, pass), &t)) return false;
    if (pass->kind == PT_PASS_MOMENTS) return t.samples * p->out_channels < PT_NARROW_LIMIT;
    return pt_blocked_phases(t.convs) == 1 && pixels_are_whole(p, pass);
}

polytap_status pt_add_with_statistic(pt_program *program, const pt_problem *p,
                                     const pt_pass *pass) {
    pt_blocked_tiling t;
    pt_tile_blocked(program->gpu, p, NULL, statistic_of(p, pass), &t);
    return pass->kind == PT_PASS_MOMENTS ? add_with_moments(program, &t, pass)
                                         : add_with_squares(program, &t, pass);
}
