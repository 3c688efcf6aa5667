#include "steps.h"

#include "core/steps.h"

/* ---- Chains ---- */

enum { MOST_LINKS = 2 * (PT_BLOCKED_STEPS + 1) };

/* The steps at one place in the kernel, and which layer's buffers each takes its operands from. */
typedef struct chain {
    int count, sets[MOST_LINKS];
    pt_step steps[MOST_LINKS];
    bool has_bias; /* as its first step */
} chain;

static void append_steps(chain *to, const pt_step *steps, int count, int set) {
    for (int i = 0; i < count; i++, to->count++) {
        to->steps[to->count] = steps[i];
        to->sets[to->count] = set;
    }
}

static void list_chain(const pt_blocked_tiling *t, int place, chain *c) {
    const int set = place == PT_AFTER ? t->count - 1 : 0;
    const pt_problem *p = t->problems[set];
    c->count = 0;
    c->has_bias = false;
    if (place == PT_BEFORE) append_steps(c, p->before.at, p->before.count, 0);
    if (place == PT_BEFORE || (place == PT_BETWEEN && t->count == 1)) return;
    const pt_step bias = {POLYTAP_STEP_ADD,
                          .parameters = {{.dtype = p->dtype, .strides = p->bias}}};
    c->has_bias = p->has_bias;
    append_steps(c, &bias, p->has_bias, set);
    append_steps(c, p->then.at, p->then.count, set);
    if (place == PT_BETWEEN)
        append_steps(c, t->problems[1]->before.at, t->problems[1]->before.count, 1);
}

static void define_chain(pt_step_writer *writer, const pt_blocked_tiling *t, int place,
                         pt_blocked_parameter *kinds) {
    static const char *const names[] = {"BEFORE_STEPS", "BETWEEN_STEPS", "AFTER_STEPS"};
    chain c;
    list_chain(t, place, &c);
    const pt_problem *p = t->problems[place == PT_AFTER ? t->count - 1 : 0];
    const int64_t channels = place == PT_BEFORE ? p->in_channels : p->out_channels;
    int slot = writer->count, row = 0;
    pt_pointer *pointer = &writer->launch->pointers[writer->launch->pointer_count];
    pt_define_steps(writer, names[place], c.steps, c.count, 0);
    for (int i = 0; i < c.count; i++)
        for (int j = 0; j < pt_pointwise_by_kind(c.steps[i].kind)->parameters; j++, slot++) {
            const pt_parameter *parameter = &c.steps[i].parameters[j];
            pt_strides *strides = &writer->parameters[slot].operand.strides;
            *strides = pt_blocked_strides(t, *strides);
            const int kind = pt_blocked_kind(parameter, strides, channels, t->problems[0]->dtype);
            const unsigned aligned = t->problems[c.sets[i]]->aligned_operands;
            const bool per_channel = kind == PT_PER_CHANNEL;
            kinds[slot] = (pt_blocked_parameter){place,
                                                 kind,
                                                 parameter->dtype,
                                                 row,
                                                 .adjoins = per_channel && strides->channel == 1,
                                                 .per_sample = per_channel && strides->sample != 0,
                                                 .aligned = kind == PT_IN_RUNS &&
                                                            aligned >> parameter->operand & 1};
            row += per_channel;
            if (parameter->operand < 0) continue;
            if (i == 0 && c.has_bias) pointer->to.memory = PT_THE_BIAS;
            pointer++->to.set = c.sets[i];
        }
}

static bool has_gentle_slopes(const pt_steps *steps) {
    for (const pt_step *step = steps->at; step < steps->at + steps->count; step++) {
        const pt_parameter *slope = step->parameters;
        if (step->kind == POLYTAP_STEP_LEAKY_RELU &&
            !(slope->operand < 0 && slope->constant > 0 && slope->constant <= 1))
            return false;
    }
    return true;
}

/* ---- Registers ---- */

/* Those that are left for values on their way from memory. */
static int spare_registers(const pt_blocked_tiling *t) {
    enum { REGISTERS = 65536, MOST = 255, OTHER_USES = 40, FOR_MOMENTS = 16 };
    const int all = (int)pt_lesser(REGISTERS / (128 * t->warpgroups * t->blocks_per_sm), MOST);
    const int taken =
        t->patches * t->columns / 2 + OTHER_USES + (t->statistic.kind == PT_MOMENTS) * FOR_MOMENTS;
    return (int)pt_greater(all - taken, 0);
}

/* The registers that the large operands of so many channels of a pixel take. */
static int operand_registers(const pt_blocked_parameter *kinds, int count, bool before,
                             int channels) {
    int words = 0;
    for (const pt_blocked_parameter *k = kinds; k < kinds + count; k++)
        if ((k->chain == PT_BEFORE) == before && k->kind >= PT_PER_PIXEL)
            words += k->kind == PT_PER_PIXEL ? 1 : channels * (int)pt_dtype_bytes(k->type) / 4;
    return words;
}

/* The epilogue asks for all of its large operands at once if it can, and otherwise has two batches
 * in flight. The loader has as many vectors in flight as fit, in batches of one size. */
static void define_batches(pt_prelude *prelude, const pt_blocked_tiling *t,
                           const pt_blocked_parameter *kinds, int count) {
    enum { VECTOR_IN_FLIGHT = 8, FEWEST_AT_ONCE = 2, MOST_AT_ONCE = 12, MOST_UNROLLED = 20 };
    const int spare = spare_registers(t), runs = t->patches * t->columns / 2 / t->run;
    const int of_run = operand_registers(kinds, count, false, t->run);
    pt_define(prelude, "FETCH_BATCH",
              runs * of_run <= spare ? runs : pt_largest_divisor(runs, spare / (2 * of_run)));

    const int vector = pt_blocked_vector(t->problems[0]);
    const int of_vector =
        VECTOR_IN_FLIGHT * (1 + t->gathers) + operand_registers(kinds, count, true, vector);
    const int64_t passes =
        pt_ceil_div((int64_t)pt_blocked_pixels(t->convs) * t->convs->chunk_planes,
                    128 * (int64_t)t->warpgroups);
    const int64_t most = pt_lesser(pt_greater(spare / of_vector, FEWEST_AT_ONCE), MOST_AT_ONCE);
    pt_define(prelude, "PASSES_AT_ONCE", pt_ceil_div(passes, pt_ceil_div(passes, most)));
    pt_write(&prelude->text, "#define UNROLL_PASSES %s\n",
             passes <= MOST_UNROLLED ? "UNROLL" : "UNROLL_SOME");
}

/* ---- The prelude ---- */

void pt_define_blocked_steps(pt_step_writer *writer, const pt_blocked_tiling *t) {
    pt_blocked_parameter kinds[MOST_LINKS * PT_STEP_PARAMETERS];
    kinds[0] = (pt_blocked_parameter){0};
    for (int place = PT_BEFORE; place <= PT_AFTER; place++) define_chain(writer, t, place, kinds);
    pt_end_steps(writer);
    pt_draft *text = &writer->prelude->text;
    pt_write(text, "#define PARAMETER_KINDS");
    for (const pt_blocked_parameter *k = kinds; k < kinds + writer->count; k++)
        pt_write(text, " {%d, %d, %d, %d, %d, %d, %d},", k->chain, k->kind, k->type, k->row,
                 k->adjoins, k->per_sample, k->aligned);
    pt_write(text, "\n");
    pt_define(writer->prelude, "TABLE_ROWS", t->table_rows);
    define_batches(writer->prelude, t, kinds, writer->count);
    bool gentle = true;
    for (int c = 0; c < t->count; c++)
        gentle &=
            has_gentle_slopes(&t->problems[c]->before) && has_gentle_slopes(&t->problems[c]->then);
    pt_define(writer->prelude, "PT_GENTLE_SLOPES", gentle);
    pt_define(writer->prelude, "HAS_BEFORE_STEPS", t->problems[0]->before.count > 0);
    pt_define(writer->prelude, "PT_ROUGH", 1);
}
