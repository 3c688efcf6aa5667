#include "steps.h"

#include "core/arithmetic.h"
#include "core/steps.h"

/* Gives the parameter a slot in the arguments, and writes the expression that reads it. */
static void write_parameter(pt_step_writer *writer, const pt_parameter *parameter) {
    pt_draft *text = &writer->prelude->text;
    const int slot = writer->count++;
    writer->parameters[slot] =
        (pt_kernel_parameter){{NULL, parameter->strides}, parameter->constant};
    if (parameter->operand < 0) {
        pt_write_number(text, ", CONSTANT(%d)", slot);
        return;
    }
    pt_point(writer->launch, &writer->parameters[slot].operand.data,
             (pt_address){.memory = PT_FIRST_OPERAND + parameter->operand});
    pt_write_number(
        text, pt_parameter_is_per_channel(parameter) ? ", CHANNEL_OPERAND(%d" : ", FULL_OPERAND(%d",
        slot);
    pt_write_number(text, ", %d)", parameter->dtype);
}

bool pt_steps_are_inlined(const pt_step *steps, int count, int64_t uses) {
    enum { MOST_INLINED = 6000 }; /* instructions, which take NVRTC a few seconds */
    return uses * pt_step_instructions(steps, count) <= MOST_INLINED;
}

void pt_define_steps(pt_step_writer *writer, const char *name, const pt_step *steps, int count,
                     int64_t uses) {
    pt_draft *text = &writer->prelude->text;
    pt_write(text, "#define INLINE_%s %d\n#define %s", name,
             pt_steps_are_inlined(steps, count, uses), name);
    for (const pt_step *step = steps; step < steps + count; step++) {
        const pt_pointwise_info *info = pt_pointwise_by_kind(step->kind);
        if (step->kind == POLYTAP_STEP_GROUP_NORM) pt_write(text, " v = normalised(args, at, v);");
        if (!info) continue;
        pt_write(text, " v = pt_step_%s(v", info->name);
        for (int i = 0; i < PT_STEP_PARAMETERS; i++)
            if (i < info->parameters) write_parameter(writer, &step->parameters[i]);
            else pt_write(text, ", 0");
        pt_write(text, ");");
    }
    pt_write(text, "\n");
}

void pt_define_prefetches(pt_step_writer *writer, const pt_step *steps, int count) {
    pt_draft *text = &writer->prelude->text;
    int slot = writer->count;
    bool any = false;
    pt_write(text, "#define PREFETCH_STEPS");
    for (const pt_step *step = steps; step < steps + count; step++) {
        const pt_pointwise_info *info = pt_pointwise_by_kind(step->kind);
        for (int i = 0; info && i < info->parameters; i++, slot++) {
            if (pt_parameter_is_per_channel(&step->parameters[i])) continue;
            pt_write(text, " PREFETCH(%d, %d)", slot, (int)step->parameters[i].dtype);
            any = true;
        }
    }
    pt_write_number(text, "\n#define HAS_FULL_OPERANDS %d\n", any);
}

void pt_define_signs(pt_step_writer *writer, const pt_step *steps, int count) {
    pt_draft *text = &writer->prelude->text;
    pt_write(text, "#define INLINE_SIGN_STEPS 1\n#define SIGN_STEPS");
    for (int i = 0; i < count; i++) {
        const pt_pointwise_info *info = pt_pointwise_by_kind(steps[i].kind);
        if (!info || info->trend != PT_FOLLOWS_SIGN_OF_A) continue;
        pt_write(text, " v = flip_if_negative(v");
        write_parameter(writer, &steps[i].parameters[0]);
        pt_write(text, ");");
    }
    pt_write(text, "\n");
}

void pt_end_steps(pt_step_writer *writer) {
    if (writer->count == 0) /* C has no empty arrays */
        writer->parameters[writer->count++] = (pt_kernel_parameter){0};
    pt_define(writer->prelude, "PARAMETERS", writer->count);
    writer->launch->args_bytes =
        (size_t)((char *)(writer->parameters + writer->count) - (char *)writer->launch->args);
}
