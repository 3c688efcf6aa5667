/* Split-K, for a matrix product with a long K and too few outputs to fill the GPU.
 *
 * K is cut into equal splits, which become the groups of a new layer. Another family computes that
 * layer into the workspace, and kernels/split_k.cu adds its groups. */
#include "core/arithmetic.h"
#include "core/error.h"
#include "cuda/family.h"
#include "kernels/arguments.h"

#include <inttypes.h>

enum { THREADS = 128, TILE_SIDE = 128 }; /* a GEMM's block takes about so many rows and columns */
enum { SHORTEST_SPLIT = 128, MOST_LEFT_OVER = 128 }; /* input channels */
enum { LEAST_SAVED = 1024 }; /* channels less for a block to sum, which repay the second launch */
enum { MOST_TILES = 32 };    /* with more, the partial sums are megabytes to write and read back */
enum { LANE_ADDENDS = 8 };   /* in the reduction, all of whose loads are in flight at once */

typedef struct split_k_plan {
    int64_t splits, split_channels;
} split_k_plan;

static bool is_matrix_product(const pt_problem *p) {
    return p->groups == 1 && pt_first_axis(p) == 2 && pt_axis_is_plain(&p->axes[2]);
}

/* Enough to give each multiprocessor a block. Each count is a kernel to compile, so the tiles are
 * rounded up to a power of two. */
static int64_t splits_wanted(const pt_gpu *gpu, const pt_problem *p) {
    const int64_t tiles = p->samples * pt_ceil_div(p->out_channels, TILE_SIDE) *
                          pt_ceil_div(p->axes[2].out_size, TILE_SIDE);
    if (tiles > MOST_TILES) return 1;
    int64_t splits = gpu->multiprocessors;
    for (int64_t covered = 1; covered < tiles; covered *= 2) splits /= 2;
    return pt_lesser(splits, p->in_channels / SHORTEST_SPLIT);
}

static bool applies(const pt_gpu *gpu, const pt_problem *p, const pt_sum *sum, void *made) {
    split_k_plan *plan = made;
    const int64_t k = p->in_channels;
    if (k < LEAST_SAVED || !pt_sum_is_plain(sum) || !is_matrix_product(p)) return false;

    /* Tap GEMM can split a convolution eight ways by itself, but not a matmul. */
    const int64_t wanted = splits_wanted(gpu, p), fewest = p->rank > 0 ? 32 : 2;
    if (wanted < fewest || k - k / wanted < LEAST_SAVED) return false;

    /* A split starts on a 16-byte boundary and on a run of the weight. The reduction multiplies the
     * leftover channels one by one, so a few splits may be given up to leave fewer. */
    const int64_t run = pt_greater(p->weight_run, 1), grain = 8 * run / pt_gcd(8, run);
    int64_t fewest_left = MOST_LEFT_OVER + 1;
    for (int64_t splits = wanted; 4 * splits > 3 * wanted; splits--) {
        const int64_t channels = k / splits / grain * grain, left = k - splits * channels;
        if (left >= fewest_left) continue;
        *plan = (split_k_plan){splits, channels};
        fewest_left = left;
    }
    return fewest_left <= MOST_LEFT_OVER;
}

static void make_splits_the_groups(const split_k_plan *plan, pt_problem *p) {
    const int64_t channels = plan->split_channels;
    p->rank = 1; /* as a 1 x 1 convolution, it gets tiles that suit its true number of rows */
    p->groups = plan->splits;
    p->in_channels = channels;
    p->input.group = channels * p->input.channel;
    p->weight.group = p->weight_run ? channels / p->weight_run * p->weight_run_stride
                                    : channels * p->weight_in_channel;
    for (pt_step *step = p->before.at; step < p->before.at + p->before.count; step++)
        for (int i = 0; i < PT_STEP_PARAMETERS; i++)
            step->parameters[i].strides.group = channels * step->parameters[i].strides.channel;

    p->has_bias = p->may_run_in_place = false;
    p->then.count = 0;
    p->norm_at = p->pool_at = -1;
    p->final_size[2] = p->axes[2].out_size;
}

static polytap_status add_partial_sums(pt_builder *builder, const pt_sum *whole,
                                       const split_k_plan *plan, pt_buffer *partial_sums) {
    pt_problem problem = *builder->problem;
    make_splits_the_groups(plan, &problem);
    const int64_t pixels = problem.axes[2].out_size, split = problem.out_channels * pixels;
    pt_sum sum = {.input = whole->input,
                  .output = {.where = PT_IN_WORKSPACE,
                             .dtype = POLYTAP_FLOAT32,
                             .strides = {plan->splits * split, split, pixels, {0, 0, 1}},
                             .size = {1, 1, pixels}}};
    sum.input.strides = problem.input;
    PT_TRY(pt_add_plain_sum(&(pt_builder){builder->program, .problem = &problem}, &sum));
    *partial_sums = sum.output;
    return POLYTAP_OK;
}

static polytap_status emit(pt_builder *builder, const pt_sum *sum, const void *made) {
    const split_k_plan *plan = made;
    const pt_problem *p = builder->problem;
    pt_buffer partial_sums;
    PT_TRY(add_partial_sums(builder, sum, plan, &partial_sums));

    int lanes = 1;
    while (lanes < 32 && lanes * LANE_ADDENDS < plan->splits) lanes *= 2;

    pt_split_k_args args;
    pt_open_launch open;
    pt_launch *launch = pt_start_launch(&open, &args, offsetof(pt_split_k_args, parameters));
    pt_set_layer_args(launch, &args.layer, p, &sum->input, &sum->output);
    pt_set_view(launch, &args.partial_sums, &partial_sums);
    args.pixels = pt_divisor_of(p->axes[2].out_size);
    args.channels = pt_divisor_of(p->out_channels);
    args.outputs = (int32_t)(p->samples * p->out_channels * p->axes[2].out_size);
    launch->threads = THREADS;
    launch->blocks = pt_ceil_div(args.outputs, THREADS / lanes);

    pt_prelude prelude;
    pt_step_writer steps = {&prelude, launch, args.parameters, 0};
    pt_begin_prelude(&prelude, builder->program->gpu, THREADS);
    pt_define_layer(&prelude, p, &sum->output);
    pt_define_sum(&steps, p, PT_USES_IN_UNROLL_SOME);
    pt_define_steps(&steps, "THEN_STEPS", p->then.at, sum->steps, 1);
    pt_end_steps(&steps);
    pt_define(&prelude, "BIAS", sum->bias);
    pt_define(&prelude, "WIDE", false);
    pt_define(&prelude, "SPLITS", plan->splits);
    pt_define(&prelude, "SPLIT_CHANNELS", plan->split_channels);
    pt_define(&prelude, "OUTPUT_LANES", lanes);
    pt_end_prelude(&prelude, "cuda/split_k/kernels/split_k.cu");

    pt_write(&builder->program->explanation,
             "split-K: %" PRId64 " splits of %" PRId64 " channels, added in a later kernel\n",
             plan->splits, plan->split_channels);
    return pt_add_launch(builder->program, launch, &prelude, "pt_reduce_splits");
}

const pt_family pt_split_k_family = {applies, emit};
