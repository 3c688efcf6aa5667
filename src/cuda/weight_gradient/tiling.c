#include "tiling.h"

typedef pt_gradient_tiling tiling;

bool pt_has_narrow_indices(const pt_problem *p) {
    double pixels = (double)p->samples;
    bool narrow = pt_greater(p->in_channels, p->out_channels) < PT_NARROW_LIMIT &&
                  pt_greater(p->input.channel, p->output.channel) < PT_NARROW_LIMIT;
    for (int i = 0; i < 3; i++) {
        const pt_axis *a = &p->axes[i];
        pixels *= (double)a->out_size;
        narrow &= (double)(a->out_size + PT_MOST_CELLS) * (double)a->in_stride +
                      (double)a->in_size + (double)a->kernel * (double)a->dilation +
                      fabs((double)a->padding) <
                  (double)PT_NARROW_LIMIT;
    }
    return narrow && 2 * pixels < (double)PT_NARROW_LIMIT;
}

polytap_tensor pt_gradient_tensor(const pt_problem *p, int tensor) {
    const bool input = tensor == PT_OF_INPUT;
    const pt_strides *s = input ? &p->input : &p->output;
    const bool aligned = input ? p->input_aligned : p->output_aligned;
    polytap_tensor t = {(void *)(aligned ? 0 : pt_dtype_bytes(p->dtype)),
                        p->dtype,
                        6,
                        {p->samples, p->groups, input ? p->in_channels : p->out_channels},
                        {s->sample, s->group, s->channel, s->axis[0], s->axis[1], s->axis[2]}};
    for (int a = 0; a < 3; a++) t.sizes[3 + a] = input ? p->axes[a].in_size : p->axes[a].out_size;
    return t;
}

bool pt_loads_are_aligned(const pt_problem *p, int tensor, bool along_rows, int elements) {
    const polytap_tensor t = pt_gradient_tensor(p, tensor);
    bool aligned = !t.data;
    for (int i = 0; i < t.rank; i++)
        aligned &= i == (along_rows ? 5 : 2) ? t.strides[i] == 1 && t.sizes[i] % elements == 0
                                             : t.strides[i] % elements == 0 || t.sizes[i] == 1;
    return aligned;
}

static bool is_near(const pt_problem *p, int tensor) {
    const polytap_tensor t = pt_gradient_tensor(p, tensor);
    return polytap_tensor_bytes(&t) / (size_t)pt_dtype_bytes(p->dtype) <= UINT32_MAX;
}

int pt_even_share(int64_t total, int64_t most, int64_t unit) {
    if (most < unit) return 0;
    return (int)pt_round_up(pt_ceil_div(total, pt_ceil_div(total, most / unit * unit)), unit);
}

void pt_count_blocks(tiling *t) {
    const pt_problem *p = t->problem;
    t->blocks = p->groups * pt_ceil_div(p->in_channels, t->channels[PT_OF_INPUT]) *
                pt_ceil_div(p->out_channels, t->channels[PT_OF_OUTPUT]);
    for (int a = 0; a < 3; a++) t->blocks *= pt_ceil_div(p->axes[a].kernel, t->taps[a]);
}

void pt_measure_box(tiling *t) {
    t->cells = t->box[0] * t->box[1] * t->box[2] * t->box[3];
    t->positions = t->box[0];
    t->boxes = (double)pt_ceil_div(t->problem->samples, t->box[0]);
    for (int a = 0; a < 3; a++) {
        const pt_axis *axis = &t->problem->axes[a];
        t->strands[a] = pt_strands_of(axis, t->taps[a], t->box[1 + a]);
        t->positions *= t->strands[a].count * t->strands[a].length;
        t->boxes *= (double)pt_ceil_div(axis->out_size, t->box[1 + a]);
    }
}

bool pt_has_turns_to_spare(const tiling *t, int fewest_cells) {
    enum { TURNS = 8 };
    const double turns = t->boxes / t->halves;
    return turns > 1 && (t->cells < fewest_cells ||
                         turns * (double)t->blocks >= TURNS * t->gpu->multiprocessors);
}

double pt_block_cycles(const tiling *t) {
    return 2000 + 0.6 * t->taps[0] * t->taps[1] * t->taps[2] * t->channels[0] * t->channels[1];
}

/* Enough to fill the GPU's last wave, and to keep every sum short. */
void pt_choose_parts(tiling *t, double turn, int slab) {
    /* Tensor cores truncate as they add. So few products keep that within each type's bound. */
    static const int most_products[] = {
        [POLYTAP_FLOAT32] = 1024, [POLYTAP_FLOAT16] = 256, [POLYTAP_BFLOAT16] = 512};
    enum { MOST_WAVES = 4 };
    t->run_turns =
        (t->tensor_cores ? slab * most_products[t->problem->dtype] : PT_LONGEST_SUM) / t->cells;
    const int64_t turns = pt_ceil_div((int64_t)t->boxes, t->halves),
                  at_once = t->gpu->multiprocessors;
    const int64_t fewest =
        pt_greater(pt_ceil_div(turns, (int64_t)t->run_turns * PT_LONGEST_SUM), 1);
    t->cycles = INFINITY;
    for (int64_t wave = 0; wave <= MOST_WAVES; wave++) {
        const int64_t parts = pt_greater(pt_lesser(wave * at_once / t->blocks, turns), fewest);
        if (parts > INT32_MAX / t->blocks) continue;
        const double cycles = (double)pt_ceil_div(parts * t->blocks, at_once) *
                              ((double)(pt_ceil_div(turns, parts) + 1) * turn + pt_block_cycles(t));
        if (cycles < t->cycles) t->cycles = cycles, t->parts = parts;
    }
}

void pt_describe_products(pt_gradient_launch *g, const tiling *t, int threads, const char *how) {
    const pt_problem *p = g->problem;
    pt_gradient_args *args = &g->args;
    for (int a = 0; a < 3; a++)
        args->tap_blocks[a] = pt_divisor_of(pt_ceil_div(p->axes[a].kernel, t->taps[a]));
    args->in_blocks = pt_divisor_of(pt_ceil_div(p->in_channels, t->channels[PT_OF_INPUT]));
    args->out_blocks = pt_divisor_of(pt_ceil_div(p->out_channels, t->channels[PT_OF_OUTPUT]));
    args->group_blocks = pt_divisor_of(p->groups);
    args->parts = t->parts;
    pt_cut_into_boxes(g, t->box);
    g->launch->blocks = t->blocks * t->parts;

    pt_prelude *prelude = &g->prelude;
    pt_begin_gradient_prelude(g, threads, false);
    pt_define_list(prelude, "BOX", t->box, 4);
    pt_write(&prelude->text, "#define BLOCK 1, %d, %d, {%d, %d, %d}\n#define STRANDS",
             t->channels[PT_OF_OUTPUT], t->channels[PT_OF_INPUT], t->taps[0], t->taps[1],
             t->taps[2]);
    for (const pt_strands *s = t->strands; s < t->strands + 3; s++)
        pt_write(&prelude->text, " {%d, %d, %d},", (int)s->count, (int)s->length, (int)s->hop);
    pt_write(&prelude->text, "\n");
    pt_define(prelude, "CELLS", t->cells);
    pt_define(prelude, "POSITIONS", t->positions);
    pt_define(prelude, "NEAR", is_near(p, PT_OF_INPUT) && is_near(p, PT_OF_OUTPUT));
    pt_define(prelude, "M_TILES", t->m_tiles);
    pt_define(prelude, "RUN_TURNS", t->run_turns);
    pt_define_mma(prelude, t->gpu, t->columns);
    pt_write(&g->program->explanation,
             "kernel: weight gradient on %s\ntiles: %d input by %d output channels; boxes of "
             "%dx%dx%dx%d\n",
             how, t->channels[PT_OF_INPUT], t->channels[PT_OF_OUTPUT], t->box[0], t->box[1],
             t->box[2], t->box[3]);
}
