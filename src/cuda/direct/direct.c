/* Launches kernels/direct.cu. */
#include "core/arithmetic.h"
#include "cuda/family.h"
#include "kernels/arguments.h"

enum { THREADS = 128, THREAD_PIXELS = 4, MOST_CHANNELS = 8, MOST_UNROLLED_TAPS = 12 };

/* Whether a position on some axis, padded and with a tile's overhang, may pass 32 bits. */
static bool has_long_axis(const pt_problem *p) {
    for (const pt_axis *a = p->axes; a < p->axes + 3; a++) {
        const int64_t reach = (a->count + THREAD_PIXELS) * a->in_stride * a->out_stride +
                              a->in_size + a->kernel * a->dilation +
                              pt_greater(a->padding, -a->padding);
        if (reach >= PT_NARROW_LIMIT) return true;
    }
    return false;
}

static bool applies(const pt_gpu *gpu, const pt_problem *p, const pt_sum *sum, void *plan) {
    (void)gpu, (void)p, (void)plan;
    return pt_sum_is_plain(sum);
}

static polytap_status emit(pt_builder *builder, const pt_sum *sum, const void *plan) {
    (void)plan;
    const pt_problem *p = builder->problem;
    const pt_axis *row = &p->axes[2];
    int channels = 1;
    while (channels < MOST_CHANNELS && channels < p->out_channels) channels *= 2;

    pt_direct_args args;
    pt_open_launch open;
    pt_launch *launch = pt_start_launch(&open, &args, offsetof(pt_direct_args, parameters));
    pt_set_layer_args(launch, &args.layer, p, &sum->input, &sum->output);
    const int64_t row_threads = pt_lesser(
        row->out_size, pt_round_up(pt_ceil_div(row->out_size, THREAD_PIXELS), row->out_stride));
    const int64_t channel_tiles = pt_ceil_div(p->out_channels, channels);
    const int64_t threads = row_threads * p->axes[1].out_size * p->axes[0].out_size *
                            channel_tiles * p->groups * p->samples;
    args.grid = (pt_direct_grid){threads,
                                 pt_divisor_of(row_threads),
                                 pt_divisor_of(p->axes[1].out_size),
                                 pt_divisor_of(p->axes[0].out_size),
                                 pt_divisor_of(channel_tiles),
                                 pt_divisor_of(p->groups)};
    launch->threads = THREADS;
    launch->blocks = pt_ceil_div(threads, THREADS);

    const double terms = pt_sum_terms(p);
    const bool unroll_taps =
        row->out_stride == 1 && row->kernel * p->in_channels <= MOST_UNROLLED_TAPS;

    pt_prelude prelude;
    pt_step_writer steps = {&prelude, launch, args.parameters, 0};
    pt_begin_prelude(&prelude, builder->program->gpu, THREADS);
    pt_define_layer(&prelude, p, &sum->output);
    pt_define_sum(&steps, p, THREAD_PIXELS * MOST_UNROLLED_TAPS);
    pt_define_steps(&steps, "THEN_STEPS", p->then.at, sum->steps, THREAD_PIXELS * channels);
    pt_define(&prelude, "BIAS", sum->bias);
    pt_define(&prelude, "WIDE", threads >= PT_NARROW_LIMIT || has_long_axis(p));

    pt_define(&prelude, "THREAD_CHANNELS", channels);
    pt_define(&prelude, "THREAD_PIXELS", THREAD_PIXELS);
    pt_define(&prelude, "GROUPS_FASTEST",
              p->groups > 1 && sum->output.strides.group < sum->output.strides.axis[2]);
    pt_define(&prelude, "MOST_TERMS", terms < INT32_MAX ? (int64_t)terms : INT32_MAX);
    pt_write(&prelude.text, "#define UNROLL_TAPS %s\n", unroll_taps ? "UNROLL" : "NO_UNROLL");

    pt_write(&builder->program->explanation,
             "kernel: direct\ntiles: %d pixels by %d channels a thread\n", THREAD_PIXELS, channels);
    pt_end_steps(&steps);
    pt_end_prelude(&prelude, "cuda/direct/kernels/direct.cu");
    return pt_add_launch(builder->program, launch, &prelude, "pt_direct");
}

const pt_family pt_direct_family = {applies, emit};
