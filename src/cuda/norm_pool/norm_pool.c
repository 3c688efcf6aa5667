/* Launches kernels/norm_pool.cu. */
#include "norm_pool.h"

#include "core/arithmetic.h"
#include "core/error.h"
#include "kernels/arguments.h"

enum { THREADS = 256, WARPS = THREADS / 32 };
enum { MOMENT_VALUES = 8192, FINISH_VALUES = 512, POOLING_VALUES = 64 }; /* in a warp's segment */

/* With channels-last, a warp's lanes lie across as many channels as divide evenly, but at least a
 * 32-byte sector of them. */
static int count_warp_channels(const pt_problem *p, const pt_buffer *input) {
    if (!pt_is_channels_last(p, input)) return 1;
    const int64_t channels = p->groups * p->out_channels;
    int lanes = (int)pt_greater(pt_gcd(channels, 32), 8);
    while (lanes / 2 >= channels) lanes /= 2;
    return lanes;
}

/* Whether a channel's pixels are evenly spaced, from one row to the next too. */
static bool rows_adjoin(const pt_buffer *buffer) {
    const int64_t *size = buffer->size, *strides = buffer->strides.axis;
    return (size[1] == 1 || strides[1] == size[2] * strides[2]) &&
           (size[0] == 1 || strides[0] == size[1] * size[2] * strides[2]);
}

/* Cuts the planes into segments of so many values, and launches a warp for each. */
static void lay_out_segments(const pt_problem *p, const int64_t size[3], int values,
                             int warp_channels, int64_t skew, pt_launch *launch) {
    pt_plane_grid *grid = &((pt_norm_pool_args *)launch->args)->grid;
    grid->pixels = pt_volume(size);
    grid->segments = pt_divisor_of(pt_ceil_div(grid->pixels + skew, values / warp_channels));
    grid->channel_tiles = pt_divisor_of(pt_ceil_div(p->groups * p->out_channels, warp_channels));
    grid->channels = pt_divisor_of(p->out_channels);
    grid->groups = pt_divisor_of(p->groups);
    grid->width = pt_divisor_of(size[2]);
    grid->height = pt_divisor_of(size[1]);
    grid->warps = grid->segments.value * grid->channel_tiles.value * p->samples;

    launch->shared_bytes = 0;
    launch->blocks = pt_ceil_div(grid->warps, WARPS);
}

static void define_pool(pt_prelude *prelude, const pt_step *pool) {
    int window[3] = {1, 1, 1}, stride[3] = {1, 1, 1};
    for (int a = 0; a < 3 && pool; a++) {
        window[a] = (int)pool->window[a];
        stride[a] = (int)pool->stride[a];
    }
    pt_write(&prelude->text, "#define POOL %s_POOL\n",
             !pool                                 ? "NO"
             : pool->kind == POLYTAP_STEP_MAX_POOL ? "MAX"
                                                   : "AVG");
    pt_define_list(prelude, "POOL_WINDOW", window, 3);
    pt_define_list(prelude, "POOL_STRIDE", stride, 3);
}

static polytap_status add_normalisers(pt_builder *builder, const pt_finish *finish, bool gather,
                                      pt_launch *launch, pt_prelude *source) {
    const pt_problem *p = builder->problem;
    const pt_step *norm = &p->then.at[p->norm_at];
    const int64_t unpooled[3] = {p->axes[0].out_size, p->axes[1].out_size, p->axes[2].out_size};
    lay_out_segments(p, finish->pooled ? unpooled : finish->input.size, MOMENT_VALUES,
                     count_warp_channels(p, &finish->input), 0, launch);
    if (gather) PT_TRY(pt_add_launch(builder->program, launch, source, "pt_gather_moments"));

    pt_plane_grid *grid = &((pt_norm_pool_args *)launch->args)->grid;
    grid->norm_groups = p->samples * norm->groups;
    grid->norm_channels = p->groups * p->out_channels / norm->groups;
    grid->merge_threads = grid->norm_channels * builder->moment_parts > THREADS ? THREADS : 32;
    grid->epsilon = norm->parameters[0].constant;
    launch->blocks = pt_ceil_div(grid->norm_groups, THREADS / grid->merge_threads);
    launch->shared_bytes = WARPS * sizeof(double);
    return pt_add_launch(builder->program, launch, source, "pt_merge_moments");
}

polytap_status pt_add_finish(pt_builder *builder, const pt_finish *finish) {
    const pt_problem *p = builder->problem;
    const bool normalise = finish->from == p->norm_at;
    const bool pool = !finish->pooled && finish->from <= p->pool_at && p->pool_at < finish->to;
    const bool gather = normalise && builder->moment_parts == 0;
    const int64_t pixels = pt_volume(finish->input.size);
    const int values = pool ? POOLING_VALUES : FINISH_VALUES;
    const int split = pool ? p->pool_at : finish->from;
    const int warp_channels = count_warp_channels(p, &finish->input);
    const int segment = values / warp_channels, moment_segment = MOMENT_VALUES / warp_channels;
    const bool dense = pt_pixels_adjoin(&finish->input) && pt_pixels_adjoin(&finish->output);
    if (gather) pt_reserve_moments(builder, pt_ceil_div(pixels, moment_segment));

    pt_norm_pool_args args;
    pt_open_launch open;
    pt_launch *launch = pt_start_launch(&open, &args, offsetof(pt_norm_pool_args, parameters));
    pt_set_layer_args(launch, &args.layer, p, &finish->input, &finish->output);
    pt_set_norm_args(launch, &args.norm, builder);
    launch->threads = THREADS;

    pt_prelude prelude;
    pt_step_writer steps = {&prelude, launch, args.parameters, 0};
    pt_begin_prelude(&prelude, builder->program->gpu, THREADS);
    pt_define_layer(&prelude, p, &finish->output);
    pt_define_steps(&steps, "STEPS_BEFORE_POOL", p->then.at + finish->from, split - finish->from,
                    values);
    pt_define_steps(&steps, "THEN_STEPS", p->then.at + split, finish->to - split, values / 32);
    define_pool(&prelude, pool ? &p->then.at[p->pool_at] : NULL);

    pt_define(&prelude, "BIAS", finish->bias_pending);
    pt_define(&prelude, "DENSE", dense);
    pt_define(&prelude, "ROWS_ADJOIN",
              dense || (rows_adjoin(&finish->input) && rows_adjoin(&finish->output)));
    pt_define(&prelude, "WARP_CHANNELS", warp_channels);
    pt_define(&prelude, "WIDE",
              pixels >= PT_NARROW_LIMIT ||
                  p->samples * p->groups * p->out_channels *
                          pt_greater(pt_ceil_div(pixels + PT_MOST_SKEW, segment),
                                     builder->moment_parts) >=
                      PT_NARROW_LIMIT);

    pt_define(&prelude, "MOMENT_PIXELS", moment_segment);
    pt_define(&prelude, "FINISH_PIXELS", segment);
    pt_end_steps(&steps);
    pt_end_prelude(&prelude, "cuda/norm_pool/kernels/norm_pool.cu");

    if (normalise) PT_TRY(add_normalisers(builder, finish, gather, launch, &prelude));
    if (finish->from == finish->to) return POLYTAP_OK;
    pt_write(&builder->program->explanation, "%s: %s, in a later kernel\n",
             normalise ? "norm" : "pool",
             !normalise ? "pools"
             : gather   ? "gathers moments and normalises"
                        : "normalises");
    lay_out_segments(p, finish->output.size, values, warp_channels, dense ? PT_MOST_SKEW : 0,
                     launch);
    return pt_add_launch(builder->program, launch, &prelude, "pt_finish");
}
