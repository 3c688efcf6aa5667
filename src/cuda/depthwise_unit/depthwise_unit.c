/* Launches kernels/depthwise_unit.cu. */
#include "depthwise_unit.h"

#include "core/arithmetic.h"
#include "cuda/family.h"
#include "kernels/arguments.h"

#include <inttypes.h>

enum { THREADS = 128, THREAD_PIXELS = 7, BLOCK_PIXELS = THREADS * THREAD_PIXELS };
enum { MOST_FACTOR = 4, MOST_TAPS = 32, MOST_REACH = 128 };

static int64_t reach_of(const pt_axis *axis) { return (axis->kernel - 1) * axis->dilation; }

static bool is_short_filter(const pt_problem *p) {
    const pt_axis *row = &p->axes[2];
    return p->in_channels == 1 && p->out_channels == 1 && pt_first_axis(p) == 2 && p->norm_at < 0 &&
           p->pool_at < 0 && row->kernel <= MOST_TAPS && reach_of(row) <= MOST_REACH &&
           row->in_size + row->out_size + pt_greater(row->padding, -row->padding) <
               PT_NARROW_LIMIT / MOST_FACTOR;
}

/* A block can repeat only an end of the row that it has computed. */
static bool pads_within_reach(const pt_problem *down) {
    const pt_axis *row = &down->axes[2];
    const int64_t last_window = (row->out_size - 1) * row->in_stride - row->padding;
    return down->padding_mode == PT_PAD_ZEROS ||
           (down->padding_mode == PT_PAD_REPLICATE && row->padding <= reach_of(row) &&
            last_window < row->in_size);
}

/* Then two channels-last kernels are better, since this one's lanes lie along the row. */
static bool is_channels_last(const pt_problem *up, const pt_problem *down) {
    return up->input.axis[2] > 1 && down->output.axis[2] > 1;
}

/* The pixels, of `factor` upsampled values each, that a filter reaches past its first. */
static int halo_of(const pt_axis *row, int64_t factor) { return (int)(reach_of(row) / factor) + 1; }

static int64_t count_tiles(const pt_problem *down) {
    const pt_axis *row = &down->axes[2];
    return pt_ceil_div(row->out_size, BLOCK_PIXELS - halo_of(row, row->in_stride));
}

bool pt_is_depthwise_unit(const pt_problem *up, const pt_problem *down) {
    const int64_t factor = up->axes[2].out_stride;
    return is_short_filter(up) && is_short_filter(down) && factor > 1 && factor <= MOST_FACTOR &&
           down->axes[2].in_stride == factor && down->groups == up->groups &&
           down->samples == up->samples && down->dtype == up->dtype &&
           down->before.count + down->then.count == 0 && !is_channels_last(up, down) &&
           pads_within_reach(down) &&
           up->samples * up->groups * count_tiles(down) < PT_NARROW_LIMIT;
}

static void set_second_view(pt_launch *launch, pt_view *view, pt_memory memory,
                            const pt_strides *strides) {
    view->strides = *strides;
    pt_point(launch, &view->data, (pt_address){.memory = memory, .set = 1});
}

polytap_status pt_add_depthwise_unit(pt_program *program, const pt_problem *up,
                                     const pt_problem *down) {
    const pt_axis *up_row = &up->axes[2], *down_row = &down->axes[2];
    const int factor = (int)up_row->out_stride;
    const int up_halo = halo_of(up_row, factor), down_halo = halo_of(down_row, factor);
    const pt_buffer input = {PT_THE_INPUT, 0, up->dtype, up->input, {1, 1, up_row->in_size}};
    const pt_buffer upsampled = {PT_NOWHERE, .dtype = up->dtype, .size = {1, 1, up_row->out_size}};

    pt_depthwise_unit_args args;
    pt_open_launch open;
    pt_launch *launch = pt_start_launch(&open, &args, offsetof(pt_depthwise_unit_args, parameters));
    pt_set_layer_args(launch, &args.layer, up, &input, &upsampled);
    set_second_view(launch, &args.down_weight, PT_THE_WEIGHT, &down->weight);
    set_second_view(launch, &args.down_bias, PT_THE_BIAS, &down->bias);
    set_second_view(launch, &args.output, PT_THE_OUTPUT, &down->output);
    args.tiles = pt_divisor_of(count_tiles(down));
    args.groups = pt_divisor_of(up->groups);
    args.out_size = (int32_t)down_row->out_size;
    args.unpadded_size = (int32_t)(up->unpadded_size ? up->unpadded_size : up_row->in_size);
    args.unpadded_start = (int32_t)up->unpadded_start;
    launch->threads = THREADS;
    launch->blocks = up->samples * up->groups * args.tiles.value;
    launch->shared_bytes =
        4 * (2 * MOST_TAPS + BLOCK_PIXELS + up_halo + factor * (BLOCK_PIXELS + down_halo));

    pt_prelude prelude;
    pt_step_writer steps = {&prelude, launch, args.parameters, 0};
    pt_begin_prelude(&prelude, program->gpu, THREADS);
    pt_define_layer(&prelude, up, &upsampled);
    pt_define_sum(&steps, up, THREAD_PIXELS + 1);
    pt_define_steps(&steps, "THEN_STEPS", up->then.at, up->then.count,
                    (int64_t)THREAD_PIXELS * factor);
    pt_end_steps(&steps);
    pt_define(&prelude, "BIAS", up->has_bias);
    pt_define(&prelude, "WIDE", false);
    pt_define(&prelude, "FACTOR", factor);
    pt_define(&prelude, "THREAD_PIXELS", THREAD_PIXELS);
    pt_define(&prelude, "MOST_TAPS", MOST_TAPS);
    pt_define(&prelude, "UP_TAPS", up_row->kernel);
    pt_define(&prelude, "UP_HALO", up_halo);
    pt_define(&prelude, "DOWN_TAPS", down_row->kernel);
    pt_define(&prelude, "DOWN_HALO", down_halo);
    pt_define(&prelude, "DOWN_DILATION", down_row->dilation);
    pt_define(&prelude, "DOWN_PADDING", down_row->padding);
    pt_define(&prelude, "DOWN_REPLICATES", down->padding_mode == PT_PAD_REPLICATE);
    pt_define(&prelude, "DOWN_BIAS", down->has_bias);
    pt_end_prelude(&prelude, "cuda/depthwise_unit/kernels/depthwise_unit.cu");

    pt_write(&program->explanation,
             "kernel: depthwise unit\ntiles: %d pixels a block; %" PRId64 " blocks\n",
             BLOCK_PIXELS - down_halo, launch->blocks);
    return pt_add_launch(program, launch, &prelude, "pt_depthwise_unit");
}
