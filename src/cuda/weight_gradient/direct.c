/* Launches kernels/direct.cu. */
#include "core/strands.h"
#include "weight_gradient.h"

enum { THREADS = 256, MOST_TAPS = 49, MOST_STRIP = 8 };

static bool is_wide(const pt_problem *p, int64_t boxes) {
    bool wide = 2 * boxes >= PT_NARROW_LIMIT;
    for (const pt_axis *a = p->axes; a < p->axes + 3; a++)
        wide |= (double)(a->out_size + MOST_STRIP) * (double)a->in_stride +
                    fabs((double)a->padding) +
                    (double)(a->kernel + MOST_TAPS) * (double)a->dilation + (double)a->in_size >=
                (double)PT_NARROW_LIMIT;
    for (int a = 0; a < 3; a++)
        wide |= 4 * (double)pt_greater(p->input.axis[a], p->output.axis[a]) > INT32_MAX;
    return wide;
}

/* As a constant, a dense row's pitch makes each load's address an immediate. */
static int constant_pitch(int64_t pitch, int64_t channels) {
    return (pitch == 1 || pitch == channels) && pitch < 1 << 20 ? (int)pitch : 0;
}

const char *pt_describe_direct_gradient(pt_gradient_launch *g) {
    const pt_problem *p = g->problem;
    pt_gradient_args *args = &g->args;
    const bool channels_last = p->groups >= 8 && p->input.group < p->input.axis[2];
    int block[6] = {1, 1, 1}, taps = 1;
    while (channels_last && block[0] < pt_lesser(p->groups, 32)) block[0] *= 2;
    args->group_blocks = pt_divisor_of(pt_ceil_div(p->groups, block[0]));
    args->out_blocks = pt_divisor_of(p->out_channels);
    args->in_blocks = pt_divisor_of(p->in_channels);
    int64_t blocks = args->group_blocks.value * p->out_channels * p->in_channels;
    for (int a = 2; a >= 0; a--) {
        args->tap_blocks[a] = pt_divisor_of(pt_ceil_div(p->axes[a].kernel, MOST_TAPS / taps));
        block[3 + a] = (int)pt_ceil_div(p->axes[a].kernel, args->tap_blocks[a].value);
        taps *= block[3 + a];
        blocks *= args->tap_blocks[a].value;
    }

    /* Threads that go along a row read whole lines of the cache only if their strips cross it. */
    const int strip_axis = channels_last || pt_first_axis(p) == 2 ? 2 : 1;
    int box[4] = {1, 1, 1, 1};
    const bool long_strips = (channels_last || strip_axis == 1) && p->axes[strip_axis].out_size > 4;
    const int strip = box[1 + strip_axis] = long_strips ? MOST_STRIP : MOST_STRIP / 2;
    const int64_t boxes = pt_cut_into_boxes(g, box), turns = pt_ceil_div(boxes, THREADS / block[0]);

    /* Adding up a block's threads costs as much as a few turns. */
    enum { FEWEST_TURNS = 4 };
    const int blocks_per_sm = taps > 16 ? 2 : 4, waves = channels_last ? 1 : 2;
    const int64_t enough = (int64_t)waves * blocks_per_sm * g->program->gpu->multiprocessors;
    args->parts = pt_greater(pt_lesser(enough / blocks, turns / FEWEST_TURNS),
                             pt_greater(pt_ceil_div(turns * strip, PT_LONGEST_SUM), 1));
    if (args->parts > INT32_MAX / blocks) return NULL;
    g->launch->blocks = blocks * args->parts;
    g->launch->shared_bytes = 32 * taps * (int)sizeof(float);

    pt_begin_gradient_prelude(g, THREADS, is_wide(p, boxes));
    pt_define_list(&g->prelude, "BOX", box, 4);
    pt_write(&g->prelude.text, "#define BLOCK %d, 1, 1, {%d, %d, %d}\n", block[0], block[3],
             block[4], block[5]);
    pt_define(&g->prelude, "BLOCK_TAPS", taps);
    pt_define(&g->prelude, "STRIP_AXIS", strip_axis);
    const pt_strands strands = pt_strands_of(&p->axes[strip_axis], block[3 + strip_axis], strip);
    const int pitches[2] = {
        constant_pitch(p->input.axis[strip_axis], p->groups * p->in_channels),
        constant_pitch(p->output.axis[strip_axis], p->groups * p->out_channels)};
    pt_define_list(&g->prelude, "PITCHES", pitches, 2);
    pt_define(&g->prelude, "STRIP", strip);
    pt_define(&g->prelude, "STRANDS", strands.count);
    pt_define(&g->prelude, "STRAND_LENGTH", strands.length);
    pt_define(&g->prelude, "HOP", strands.hop);
    pt_define(&g->prelude, "BLOCKS_PER_SM", blocks_per_sm);
    pt_end_prelude(&g->prelude, "cuda/weight_gradient/kernels/direct.cu");
    pt_write(&g->program->explanation, "kernel: direct weight gradient, threads along the %s\n",
             channels_last ? "groups" : "pixels");
    return "pt_direct_gradient";
}
