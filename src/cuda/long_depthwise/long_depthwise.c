/* Launches kernels/long_depthwise.cu. */
#include "core/arithmetic.h"
#include "cuda/family.h"
#include "kernels/arguments.h"

#include <inttypes.h>

enum { FEWEST_TAPS = 65, CHUNK_TAPS = 32, MOST_STAGE_TAPS = 1024 };
enum { LONG_ROW_PIXELS = 15, SHORT_ROW_PIXELS = 7 }; /* of a thread: in 1-D, and otherwise */

typedef struct long_depthwise_plan {
    int threads, thread_pixels, stage_taps;
    pt_window_grid grid;
    int64_t blocks, shared_bytes;
} long_depthwise_plan;

static bool suits(const pt_problem *p) {
    enum {
        LONGEST_STRIDE = 8
    }; /* a warp's reads can conflict as many ways as the stride is long */
    double taps = 1;
    for (const pt_axis *a = p->axes; a < p->axes + 3; a++) {
        const int64_t reach = a->out_size * a->in_stride + a->kernel * a->dilation +
                              pt_greater(a->padding, -a->padding);
        if (a->out_stride > 1 || a->in_stride > LONGEST_STRIDE ||
            a->in_size + reach >= PT_NARROW_LIMIT)
            return false;
        taps *= (double)a->kernel;
    }
    return p->in_channels == 1 && taps >= FEWEST_TAPS;
}

/* The inputs under so many consecutive outputs and taps. */
static int64_t window_size(const pt_axis *axis, int64_t outputs, int64_t taps) {
    return (outputs - 1) * axis->in_stride + (taps - 1) * axis->shift_stride + 1;
}

/* Cuts `size` into the fewest pieces of at most `most`, and returns their size. */
static int64_t even_share(int64_t size, int64_t most) {
    return pt_ceil_div(size, pt_ceil_div(size, most));
}

static void lay_out(const pt_problem *p, long_depthwise_plan *plan) {
    const pt_axis *column = &p->axes[1], *row = &p->axes[2];

    /* A squarer tile has a smaller halo. */
    const int64_t widest = column->kernel > 1 && column->out_size >= 8 ? 16 : plan->threads;
    const int64_t row_threads = even_share(pt_ceil_div(row->out_size, plan->thread_pixels), widest);
    const int64_t rows = even_share(column->out_size, plan->threads / row_threads);
    const int64_t width = row_threads * plan->thread_pixels;
    const int64_t window_rows = window_size(column, rows, column->kernel);
    const int64_t window_width = window_size(row, width, pt_lesser(plan->stage_taps, row->kernel));

    /* With this pitch, modulo the 32 banks, a row's threads carry on from those of the row above.
     */
    const int64_t pitch = window_width + pt_floor_mod(width - window_width, 32);

    plan->grid = (pt_window_grid){.channels = pt_divisor_of(p->out_channels),
                                  .groups = pt_divisor_of(p->groups),
                                  .tiles = {pt_divisor_of(p->axes[0].out_size),
                                            pt_divisor_of(pt_ceil_div(column->out_size, rows)),
                                            pt_divisor_of(pt_ceil_div(row->out_size, width))},
                                  .row_threads = pt_divisor_of(row_threads),
                                  .tile_width = pt_divisor_of(width),
                                  .window_width = pt_divisor_of(window_width),
                                  .tile_rows = (int32_t)rows,
                                  .window_rows = (int32_t)window_rows,
                                  .window_pitch = (int32_t)pitch};
    plan->blocks = p->samples * p->groups * p->out_channels;
    for (int a = 0; a < 3; a++) plan->blocks *= plan->grid.tiles[a].value;
    plan->shared_bytes = 4 * (column->kernel * plan->stage_taps + window_rows * pitch);
}

static bool applies(const pt_gpu *gpu, const pt_problem *p, const pt_sum *sum, void *made) {
    long_depthwise_plan *plan = made;
    if (!pt_sum_is_plain(sum) || !suits(p)) return false;
    plan->thread_pixels = pt_first_axis(p) == 2 ? LONG_ROW_PIXELS : SHORT_ROW_PIXELS;
    const int64_t plane_threads =
        p->axes[1].out_size * pt_ceil_div(p->axes[2].out_size, plan->thread_pixels);
    plan->threads = plane_threads <= 64 ? 32 : 128;

    /* Dilation or a tall kernel can make the window too large for the longest stages. */
    for (int taps = MOST_STAGE_TAPS; taps >= CHUNK_TAPS; taps /= 2) {
        plan->stage_taps = (int)pt_lesser(taps, pt_round_up(p->axes[2].kernel, 4));
        lay_out(p, plan);
        if (plan->shared_bytes <= gpu->shared_per_block / 2) return plan->blocks < PT_NARROW_LIMIT;
    }
    return false;
}

static polytap_status emit(pt_builder *builder, const pt_sum *sum, const void *made) {
    const long_depthwise_plan *plan = made;
    const pt_problem *p = builder->problem;
    pt_long_depthwise_args args;
    pt_open_launch open;
    pt_launch *launch = pt_start_launch(&open, &args, offsetof(pt_long_depthwise_args, parameters));
    pt_set_layer_args(launch, &args.layer, p, &sum->input, &sum->output);
    args.grid = plan->grid;
    launch->threads = plan->threads;
    launch->blocks = plan->blocks;
    launch->shared_bytes = (int)plan->shared_bytes;

    pt_prelude prelude;
    pt_step_writer steps = {&prelude, launch, args.parameters, 0};
    pt_begin_prelude(&prelude, builder->program->gpu, plan->threads);
    pt_define_layer(&prelude, p, &sum->output);
    pt_define_sum(&steps, p, PT_USES_IN_UNROLL_SOME);
    pt_define_steps(&steps, "THEN_STEPS", p->then.at, sum->steps, PT_USES_IN_UNROLL_SOME);
    pt_end_steps(&steps);
    pt_define(&prelude, "BIAS", sum->bias);
    pt_define(&prelude, "WIDE", false);
    pt_define(&prelude, "KERNEL_H", p->axes[1].kernel);
    pt_define(&prelude, "KERNEL_W", p->axes[2].kernel);
    pt_define(&prelude, "THREAD_PIXELS", plan->thread_pixels);
    pt_define(&prelude, "CHUNK_TAPS", CHUNK_TAPS);
    pt_define(&prelude, "STAGE_TAPS", plan->stage_taps);
    pt_end_prelude(&prelude, "cuda/long_depthwise/kernels/long_depthwise.cu");

    pt_write(&builder->program->explanation,
             "kernel: long depthwise\ntiles: %d by %d pixels a block; %" PRId64
             " blocks, with %d bytes shared\n",
             plan->grid.tile_rows, (int)plan->grid.tile_width.value, plan->blocks,
             launch->shared_bytes);
    return pt_add_launch(builder->program, launch, &prelude, "pt_long_depthwise");
}

const pt_family pt_long_depthwise_family = {applies, emit};
