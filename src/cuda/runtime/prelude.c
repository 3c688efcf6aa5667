#include "prelude.h"

#include "core/arithmetic.h"
#include "core/steps.h"

#include <inttypes.h>

_Static_assert(POLYTAP_FLOAT32 == 0 && POLYTAP_FLOAT16 == 1 && POLYTAP_BFLOAT16 == 2,
               "kernels/common.h repeats the types");

void pt_define(pt_prelude *prelude, const char *name, int64_t value) {
    pt_append(&prelude->text, value < 0 ? "#define %s (%" PRId64 ")\n" : "#define %s %" PRId64 "\n",
              name, value);
}

void pt_define_list(pt_prelude *prelude, const char *name, const int *values, int count) {
    pt_append(&prelude->text, "#define %s", name);
    for (int i = 0; i < count; i++) pt_append(&prelude->text, "%s %d", i ? "," : "", values[i]);
    pt_append(&prelude->text, "\n");
}

int pt_first_axis(const pt_problem *problem) {
    for (int a = 0; a < 2; a++)
        if (!pt_axis_is_plain(&problem->axes[a]) || problem->axes[a].in_size != 1) return a;
    return 2;
}

/* Gives the parameter a slot in the launch, and writes the expression that reads it. Constants are
 * arguments too, so that a new value needs no new kernel. */
static void write_parameter(pt_prelude *prelude, const pt_parameter *parameter) {
    pt_launch *launch = prelude->launch;
    const int slot = launch->parameter_count++;
    launch->operands[slot] = (int8_t)parameter->operand;
    launch->args.parameters[slot] =
        (pt_kernel_parameter){{NULL, parameter->strides}, parameter->constant};
    if (parameter->operand < 0) pt_append(&prelude->text, ", CONSTANT(%d)", slot);
    else
        pt_append(&prelude->text, ", %s_OPERAND(%d, %d)",
                  pt_parameter_is_per_channel(parameter) ? "CHANNEL" : "FULL", slot,
                  (int)parameter->dtype);
}

bool pt_steps_are_inlined(const pt_step *steps, int count, int64_t uses) {
    enum { MOST_INLINED = 6000 }; /* instructions, which take NVRTC a few seconds */
    return uses * pt_step_instructions(steps, count) <= MOST_INLINED;
}

static void define_steps(pt_prelude *prelude, const char *name, const pt_step *steps, int count,
                         int64_t uses) {
    pt_append(&prelude->text, "#define INLINE_%s %d\n#define %s", name,
              pt_steps_are_inlined(steps, count, uses), name);
    for (const pt_step *step = steps; step < steps + count; step++) {
        const pt_pointwise_info *info = pt_pointwise_by_kind(step->kind);
        if (step->kind == POLYTAP_STEP_GROUP_NORM)
            pt_append(&prelude->text, " v = normalised(args, at, v);");
        if (!info) continue;
        pt_append(&prelude->text, " v = pt_step_%s(v", info->name);
        for (int i = 0; i < PT_STEP_PARAMETERS; i++)
            if (i < info->parameters) write_parameter(prelude, &step->parameters[i]);
            else pt_append(&prelude->text, ", 0");
        pt_append(&prelude->text, ");");
    }
    pt_append(&prelude->text, "\n");
}

void pt_define_steps(pt_prelude *prelude, const char *name, int from, int to, int64_t uses) {
    define_steps(prelude, name, prelude->problem->then.at + from, to - from, uses);
}

void pt_define_prefetches(pt_prelude *prelude, int first_slot, int to) {
    const pt_step *steps = prelude->problem->then.at;
    int slot = first_slot, count = 0;
    pt_append(&prelude->text, "#define PREFETCH_STEPS");
    for (const pt_step *step = steps; step < steps + to; step++) {
        const pt_pointwise_info *info = pt_pointwise_by_kind(step->kind);
        for (int i = 0; info && i < info->parameters; i++, slot++) {
            if (pt_parameter_is_per_channel(&step->parameters[i])) continue;
            pt_append(&prelude->text, " PREFETCH(%d, %d)", slot, (int)step->parameters[i].dtype);
            count++;
        }
    }
    pt_append(&prelude->text, "\n#define HAS_FULL_OPERANDS %d\n", count > 0);
}

void pt_define_signs(pt_prelude *prelude, int to) {
    const pt_step *steps = prelude->problem->then.at;
    pt_append(&prelude->text, "#define INLINE_SIGN_STEPS 1\n#define SIGN_STEPS");
    for (int i = 0; i < to; i++) {
        const pt_pointwise_info *info = pt_pointwise_by_kind(steps[i].kind);
        if (!info || info->trend != PT_FOLLOWS_SIGN_OF_A) continue;
        pt_append(&prelude->text, " v = flip_if_negative(v");
        write_parameter(prelude, &steps[i].parameters[0]);
        pt_append(&prelude->text, ");");
    }
    pt_append(&prelude->text, "\n");
}

static bool is_near(const pt_problem *p, const pt_strides *s) {
    double reach = (double)s->channel * (double)pt_greater(p->in_channels, p->out_channels);
    for (int a = 0; a < 3; a++)
        reach += (double)s->axis[a] * (double)pt_greater(p->axes[a].in_size, p->axes[a].out_size);
    return reach < UINT32_MAX;
}

static bool operands_are_near(const pt_problem *p, const pt_steps *steps) {
    for (int i = 0; i < steps->count; i++)
        for (int j = 0; j < PT_STEP_PARAMETERS; j++)
            if (!is_near(p, &steps->at[i].parameters[j].strides)) return false;
    return true;
}

void pt_begin_prelude(pt_prelude *prelude, const pt_problem *problem, pt_launch *launch) {
    prelude->text = pt_text_over(prelude->buffer, sizeof prelude->buffer);
    prelude->problem = problem;
    prelude->launch = launch;
    pt_define(prelude, "TYPE", problem->dtype);
    pt_define(prelude, "THREADS", launch->threads);
    pt_define(prelude, "OUTPUT_TYPE", launch->output.dtype);
    pt_define(prelude, "FIRST_AXIS", pt_first_axis(problem));
    pt_define(prelude, "NEAR_OPERANDS",
              is_near(problem, &problem->bias) && operands_are_near(problem, &problem->before) &&
                  operands_are_near(problem, &problem->then));
    pt_define(prelude, "PT_ROUGH",
              problem->dtype != POLYTAP_FLOAT32 || problem->math == POLYTAP_MATH_TF32);
    pt_define(prelude, "IN_PLACE", problem->may_run_in_place);
}

void pt_define_sum(pt_prelude *prelude, int64_t uses) {
    const pt_problem *p = prelude->problem;
    pt_append(&prelude->text, "#define AXES");
    for (const pt_axis *a = p->axes; a < p->axes + 3; a++) {
        const int64_t after_sizes[] = {a->origin,   a->kernel,     a->step,    a->in_step,
                                       a->tap_step, a->shift_step, a->padding, a->dilation,
                                       a->spacing,  a->inverse};
        _Static_assert(sizeof(pt_axis) == 3 * sizeof(int64_t) + sizeof after_sizes, "a field more");
        pt_append(&prelude->text, " {0, 0, 0");
        for (int i = 0; i < PT_COUNT(after_sizes); i++)
            pt_append(&prelude->text, ", %" PRId64, after_sizes[i]);
        pt_append(&prelude->text, "},");
    }
    pt_append(&prelude->text, "\n");
    pt_define(prelude, "IN_CHANNELS", p->in_channels);
    pt_define(prelude, "PADDING_MODE", p->padding_mode);
    pt_define(prelude, "HAS_BEFORE_STEPS", p->before.count > 0);
    define_steps(prelude, "BEFORE_STEPS", p->before.at, p->before.count, uses);
}

void pt_define_no_sum(pt_prelude *prelude) {
    pt_append(&prelude->text, "#define AXES {0}\n#define PADDING_MODE 0\n");
    define_steps(prelude, "BEFORE_STEPS", prelude->problem->before.at, 0, 0);
}

const pt_text *pt_end_prelude(pt_prelude *prelude, const char *kernel_file) {
    pt_define(prelude, "PARAMETERS", pt_greater(prelude->launch->parameter_count, 1));
    pt_append(&prelude->text, "#include \"%s\"\n", kernel_file);
    return &prelude->text;
}
