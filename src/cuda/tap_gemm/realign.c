/* Launches kernels/realign.h: where tap GEMM would read odd 16-bit rows many times over, an aligned
 * copy of them is cheaper. */
#include "core/arithmetic.h"
#include "row.h"

#include <math.h>

enum { WIDEST_PRODUCT = 256, FEWEST_READINGS = 3, MOST_BYTES = 24 << 20 };
enum { FEWEST_READ = 32 << 10 }; /* elements to a multiprocessor, which repay a launch */

static double readings(const pt_problem *p) {
    const double columns = (double)p->out_channels * (double)pt_axis_live_phases(&p->axes[2]);
    return ceil(columns / WIDEST_PRODUCT) *
           (double)pt_ceil_div(p->axes[0].kernel, p->axes[0].in_stride) *
           (double)pt_ceil_div(p->axes[1].kernel, p->axes[1].in_stride);
}

bool pt_may_realign(const pt_problem *p) {
    return p->dtype != POLYTAP_FLOAT32 && p->rank > 0 && p->padding_mode == PT_PAD_ZEROS &&
           readings(p) >= FEWEST_READINGS;
}

static int64_t bytes_of_copy(const pt_problem *p, const pt_buffer *copy) {
    return 2 * p->samples * copy->strides.sample;
}

int64_t pt_realigned_bytes(const pt_problem *p, const pt_sum *sum) {
    return sum->input.where == PT_IN_WORKSPACE ? bytes_of_copy(p, &sum->input) : 0;
}

void pt_plan_realignment(const pt_gpu *gpu, const pt_problem *p, pt_buffer *input) {
    enum { LONG_ROW = 128 }; /* a short one would be mostly zeros if it were whole vectors */
    const int64_t *size = input->size;
    const int64_t pitch = pt_round_up(size[2], size[2] < LONG_ROW ? 2 : 8);
    const double elements = (double)p->samples * (double)p->groups * (double)p->in_channels *
                            (double)size[0] * (double)size[1] * (double)pitch;
    if (!pt_may_realign(p) || !pt_has_odd_rows(p, input) || 2 * elements > MOST_BYTES ||
        elements * readings(p) < (double)FEWEST_READ * gpu->multiprocessors)
        return;
    const int64_t channel = size[0] * size[1] * pitch, group = p->in_channels * channel;
    input->where = PT_IN_WORKSPACE;
    input->strides = (pt_strides){p->groups * group, group, channel, {size[1] * pitch, pitch, 1}};
}

polytap_status pt_add_realignment(pt_builder *builder, const pt_buffer *copy, const pt_launch *main,
                                  pt_prelude *source) {
    const pt_problem *p = builder->problem;
    pt_buffer input = *copy;
    input.where = PT_THE_INPUT;
    input.offset = 0;
    input.strides = p->input;

    pt_tap_gemm_args args;
    pt_open_launch open;
    pt_launch *launch = pt_start_launch(&open, &args, main->args_bytes);
    pt_set_layer_args(launch, &args.layer, p, &input, copy);
    args.copy = (pt_copy_grid){.words = (int32_t)(bytes_of_copy(p, copy) / 4),
                               .row_words = pt_divisor_of(copy->strides.axis[1] / 2),
                               .height = pt_divisor_of(copy->size[1]),
                               .depth = pt_divisor_of(copy->size[0]),
                               .channels = pt_divisor_of(p->in_channels),
                               .groups = pt_divisor_of(p->groups)};
    launch->threads = main->threads;
    launch->blocks = pt_ceil_div(args.copy.words, (int64_t)PT_REALIGNED_WORDS * launch->threads);
    pt_write(&builder->program->explanation, "input: copied into aligned rows first\n");
    return pt_add_launch(builder->program, launch, source, "pt_realign");
}
