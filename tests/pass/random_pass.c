/* Seeded random passes. Most have the layouts and sizes that take the vector paths, and each is
 * then spoilt in some way now and again. */
#include "core/arithmetic.h"
#include "harness.h"
#include "pass_case.h"

typedef struct draft {
    generator random;
    pass_case test;
    shape in, out;
    int order[POLYTAP_MAX_RANK]; /* that most of its tensors share */
    polytap_dtype dtype;
    int64_t pitch;
    bool tidy;
} draft;

static int64_t between(draft *d, int64_t low, int64_t high) {
    return random_between(&d->random, low, high);
}
static bool chance(draft *d, int percent) { return between(d, 0, 99) < percent; }
static bool spoils(draft *d, int percent) { return chance(d, percent) && !d->tidy; }

static void draw_order(draft *d, int *order) {
    const int rank = d->in.rank;
    for (int i = 0; i < rank; i++) order[i] = rank - 1 - i;
    if (rank > 2 && chance(d, 45)) { /* channels-last */
        memmove(order + 1, order, (size_t)(rank - 2) * sizeof *order);
        order[0] = 1;
    }
    for (int i = chance(d, 20) ? rank - 1 : 0; i > 0; i--) {
        const int other = (int)between(d, 0, i), swapped = order[i];
        order[i] = order[other];
        order[other] = swapped;
    }
}

static void draw_sizes(draft *d, int64_t volume) {
    const int rank = d->in.rank;
    for (int i = 0; i < rank; i++) {
        const double share =
            pow((double)volume, (i == 0 && chance(d, 30) ? 2.0 : 1.0) / (rank - i));
        int64_t size = chance(d, 10) ? 1 : between(d, 1, pt_lesser((int64_t)(2 * share), volume));
        if (chance(d, i == 0 ? 60 : 25)) size = pt_round_up(size, chance(d, 70) ? 8 : 2);
        d->in.sizes[d->order[i]] = size;
        volume = pt_greater(volume / size, 1);
    }
    d->out = d->in;
}

static polytap_tensor draw_tensor(draft *d, int slot, shape extent) {
    int order[POLYTAP_MAX_RANK];
    memcpy(order, d->order, sizeof order);
    if (chance(d, 20)) draw_order(d, order);
    const polytap_dtype dtype = chance(d, 30) ? between(d, 0, 2) : d->dtype;
    polytap_tensor tensor =
        laid_out(dtype, extent, order, spoils(d, 20) ? between(d, 1, 5) : d->pitch);
    const int64_t spread = spoils(d, 10) ? between(d, 2, 3) : 1;
    for (int a = 0; a < extent.rank; a++)
        tensor.strides[a] *= slot != PASS_OUTPUT && spoils(d, 5) ? 0 : spread;
    d->test.offsets[slot] = spoils(d, 20) ? between(d, 1, 7) : 0;
    return tensor;
}

static int draw_operand(draft *d, shape extent) {
    const bool full = chance(d, 35);
    for (int a = 0; a < extent.rank; a++)
        if (!full && chance(d, a == 1 ? 20 : 65)) extent.sizes[a] = 1;
    polytap_tensor operand = draw_tensor(d, PASS_OPERANDS + d->test.pass.operand_count, extent);
    while (operand.rank > 1 && operand.sizes[0] == 1 && chance(d, 70)) {
        operand.rank--;
        memmove(operand.sizes, operand.sizes + 1, (size_t)operand.rank * sizeof(int64_t));
        memmove(operand.strides, operand.strides + 1, (size_t)operand.rank * sizeof(int64_t));
    }
    return add_pass_operand(&d->test, operand);
}

static void draw_steps(draft *d, bool before) {
    const int *count = before ? &d->test.pass.before_count : &d->test.pass.then_count;
    for (int64_t left = chance(d, 45) ? 0 : between(d, 1, 3); left > 0 && *count < 6; left--) {
        polytap_step step = {.kind =
                                 between(d, POLYTAP_STEP_ADD,
                                         chance(d, 40) ? POLYTAP_STEP_MULTIPLY : POLYTAP_STEP_SIN)};
        /* Near zero, these two would turn a rounding into any error at all. */
        if (step.kind == POLYTAP_STEP_SQRT || step.kind == POLYTAP_STEP_DIVIDE_INTO) {
            add_pass_step(&d->test, before, (polytap_step){.kind = POLYTAP_STEP_ABS});
            add_pass_step(&d->test, before, (polytap_step){POLYTAP_STEP_ADD, .values = {0.25}});
        }
        const int parameters = step_parameters(step.kind);
        step.operand_count =
            chance(d, 70) && parameters > 0 ? (int32_t)between(d, 1, parameters) : 0;
        for (int i = 0; i < parameters; i++)
            if (i < step.operand_count) step.operands[i] = draw_operand(d, before ? d->in : d->out);
            else step.values[i] = (double)(2 * between(d, -4, 3) + 1) / 4;
        add_pass_step(&d->test, before, step);
    }
}

static void draw_padding(draft *d, int a) {
    pt_pass_axis *axis = &d->test.pass.axes[a];
    const int64_t size = d->in.sizes[a];
    axis->map = PT_AXIS_PADDED;
    axis->padding_mode = chance(d, 30) ? POLYTAP_PAD_ZEROS : between(d, 0, 3);
    const int64_t most = axis->padding_mode == POLYTAP_PAD_REFLECT    ? pt_lesser(size - 1, 9)
                         : axis->padding_mode == POLYTAP_PAD_CIRCULAR ? pt_lesser(size, 9)
                                                                      : 9;
    const int64_t least = chance(d, 20) ? -(size - 1) / 2 : 0;
    axis->padding = between(d, least, most);
    axis->padding_end = between(d, least, most);
    d->out.sizes[a] = size + axis->padding + axis->padding_end;
}

static void draw_upsampling(draft *d, int a) {
    pt_pass_axis *axis = &d->test.pass.axes[a];
    const int64_t size = d->in.sizes[a];
    const int64_t out =
        chance(d, 60) ? size * (chance(d, 70) ? 2 : between(d, 1, 4)) : between(d, 1, 3 * size);
    const int corners = (axis->interpolation = between(d, 0, 3)) == POLYTAP_LINEAR_ALIGN_CORNERS;
    axis->map = PT_AXIS_UPSAMPLED;
    axis->scale = out > corners ? (float)(size - corners) / (float)(out - corners) : 0;
    d->out.sizes[a] = out;
}

static void draw_window(draft *d, int a, bool whole) {
    pt_pass_axis *axis = &d->test.pass.axes[a];
    const int64_t size = d->in.sizes[a];
    *axis = (pt_pass_axis){.window = size, .stride = 1, .dilation = 1};
    if (!whole) {
        axis->window = between(d, 1, chance(d, 85) ? 3 : 9);
        axis->stride = chance(d, 40) ? 2 : between(d, 1, chance(d, 90) ? 3 : 40);
        axis->dilation =
            d->test.pass.kind == PT_PASS_MAX_POOL && chance(d, 25) ? between(d, 2, 3) : 1;
        axis->padding = between(d, 0, axis->window / 2);
        axis->padding_end = between(d, 0, axis->window / 2);
    }
    const int64_t reach = (axis->window - 1) * axis->dilation + 1;
    axis->padding_end = pt_greater(axis->padding_end, reach - size - axis->padding);
    const int64_t slack = size + axis->padding + axis->padding_end - reach;
    d->out.sizes[a] = slack / axis->stride + 1;
    if (chance(d, 30) && slack % axis->stride &&
        d->out.sizes[a] * axis->stride < size + axis->padding)
        d->out.sizes[a]++; /* ceil_mode */
}

static void draw_axes(draft *d) {
    const pt_pass_kind kind = d->test.pass.kind;
    const bool whole = chance(d, 15), plain = chance(d, 35), pads = chance(d, 50);
    for (int a = d->in.rank - 1, maps = 0; a >= 0; a--) {
        if (kind >= PT_PASS_SUM) d->out.sizes[a] = chance(d, 50) ? 1 : d->in.sizes[a];
        else if (kind != PT_PASS_MAP && a >= 2) draw_window(d, a, whole);
        else if (kind != PT_PASS_MAP || plain || chance(d, a < 2 ? 70 : 30) || ++maps > 3) continue;
        else if (pads != chance(d, 15)) draw_padding(d, a);
        else draw_upsampling(d, a);
    }
}

pass_case random_pass(uint64_t seed, int64_t volume) {
    draft d = {.random = {seed}, .test = {.name = "a random pass", .seed = seed}};
    pt_pass *pass = &d.test.pass;
    pass->kind = chance(&d, 40) ? PT_PASS_MAP : between(&d, PT_PASS_MAX_POOL, PT_PASS_MOMENTS);
    const bool pool = pass->kind == PT_PASS_MAX_POOL || pass->kind == PT_PASS_AVG_POOL;
    d.in.rank =
        (int)(pool ? between(&d, 3, 5) : between(&d, 1, chance(&d, 90) ? 5 : POLYTAP_MAX_RANK));
    d.dtype = between(&d, 0, 2);
    d.tidy = chance(&d, 55);
    d.pitch = chance(&d, 30) ? 8 : 1;
    draw_order(&d, d.order);
    draw_sizes(&d, chance(&d, 25) ? volume / 50 + 1 : volume);
    draw_axes(&d);
    d.test.tensors[PASS_INPUT] = draw_tensor(&d, PASS_INPUT, d.in);
    d.test.tensors[PASS_OUTPUT] = draw_tensor(&d, PASS_OUTPUT, d.out);
    draw_steps(&d, true);
    if (pass->kind != PT_PASS_MOMENTS) draw_steps(&d, false);

    pass->fill = chance(&d, 50) ? 0 : (float)between(&d, -6, 6) / 4;
    pass->padding_counts = chance(&d, 50);
    if (chance(&d, 10)) d.test.data = PASS_NON_FINITE;
    if (pass->kind == PT_PASS_MOMENTS) {
        const polytap_tensor *output = &d.test.tensors[PASS_OUTPUT];
        pass->epsilon = 1e-5F;
        pass->second_output =
            (int64_t)(polytap_tensor_bytes(output) / element_bytes(output->dtype)) +
            between(&d, 0, 3);
        if (pass->before_count == 0 && chance(&d, 50)) d.test.data = PASS_LARGE_MEAN;
    }
    return d.test;
}
