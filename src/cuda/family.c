#include "family.h"

#include "core/arithmetic.h"

#include <string.h>

/* ---- The workspace ---- */

void pt_reserve_buffer(pt_builder *builder, pt_buffer *buffer) {
    if (buffer->where != PT_IN_WORKSPACE) return;
    const int64_t elements = buffer->strides.sample * builder->problem->samples;
    buffer->offset = pt_reserve(builder->program, elements * pt_dtype_bytes(buffer->dtype));
}

void pt_reserve_moments(pt_builder *builder, int64_t parts) {
    const pt_problem *p = builder->problem;
    const int64_t planes = p->samples * p->groups * p->out_channels;
    builder->moment_parts = parts;
    builder->moments = pt_reserve(builder->program, planes * parts * (int64_t)sizeof(pt_moments));
    builder->normalisers = pt_reserve(builder->program, planes * (int64_t)sizeof(pt_normaliser));
}

/* ---- Arguments ---- */

void pt_set_view(pt_launch *launch, pt_view *view, const pt_buffer *buffer) {
    view->strides = buffer->strides;
    pt_point(launch, &view->data, (pt_address){.memory = buffer->where, .offset = buffer->offset});
}

void pt_set_layer_args(pt_launch *launch, pt_layer_args *args, const pt_problem *p,
                       const pt_buffer *input, const pt_buffer *output) {
    pt_set_view(launch, &args->input, input);
    pt_set_view(launch, &args->output, output);
    pt_set_view(launch, &args->weight, &(pt_buffer){PT_THE_WEIGHT, .strides = p->weight});
    pt_set_view(launch, &args->bias, &(pt_buffer){PT_THE_BIAS, .strides = p->bias});
    args->weight_in_channel = p->weight_in_channel;
    args->groups = p->groups;
    args->out_channels = p->out_channels;
    memcpy(args->in_size, input->size, sizeof args->in_size);
    memcpy(args->out_size, output->size, sizeof args->out_size);
}

void pt_set_norm_args(pt_launch *launch, pt_norm_args *args, const pt_builder *builder) {
    pt_point(launch, &args->moments, (pt_address){PT_IN_WORKSPACE, .offset = builder->moments});
    pt_point(launch, &args->normalisers,
             (pt_address){PT_IN_WORKSPACE, .offset = builder->normalisers});
    args->moment_parts = builder->moment_parts;
}

pt_divisor pt_divisor_of(int64_t value) {
    pt_divisor divisor = {value, 0, 0};
    if (value < 1 || value > INT32_MAX) return divisor; /* only wide kernels see these */
    if (value > 1) divisor.shift = 32 - (uint32_t)__builtin_clz((uint32_t)value - 1);
    divisor.magic = (uint32_t)((((INT64_C(1) << divisor.shift) - value) << 32) / value + 1);
    return divisor;
}

/* ---- Preludes ---- */

_Static_assert(POLYTAP_FLOAT32 == 0 && POLYTAP_FLOAT16 == 1 && POLYTAP_BFLOAT16 == 2,
               "device/elements.h repeats the types");

/* Whether 32 bits reach across one sample and group of a tensor with these strides. */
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

void pt_define_layer(pt_prelude *prelude, const pt_problem *p, const pt_buffer *output) {
    pt_define(prelude, "TYPE", p->dtype);
    pt_define(prelude, "OUTPUT_TYPE", output->dtype);
    pt_define(prelude, "FIRST_AXIS", pt_first_axis(p));
    pt_define(prelude, "NEAR_OPERANDS",
              is_near(p, &p->bias) && operands_are_near(p, &p->before) &&
                  operands_are_near(p, &p->then));
    pt_define(prelude, "PT_ROUGH", p->dtype != POLYTAP_FLOAT32 || p->math == POLYTAP_MATH_TF32);
    pt_define(prelude, "IN_PLACE", p->may_run_in_place);
}

void pt_define_axes(pt_prelude *prelude, const pt_problem *p) {
    pt_write(&prelude->text, "#define AXES");
    for (const pt_axis *a = p->axes; a < p->axes + 3; a++) {
        const int64_t after_sizes[] = {a->origin,     a->kernel,       a->out_stride, a->in_stride,
                                       a->tap_stride, a->shift_stride, a->padding,    a->dilation,
                                       a->spacing,    a->inverse};
        _Static_assert(sizeof(pt_axis) == 3 * sizeof(int64_t) + sizeof after_sizes, "a field more");
        for (int i = 0; i < PT_COUNT(after_sizes); i++)
            pt_write_number(&prelude->text, i == 0 ? " {0, 0, 0, %d" : ", %d", after_sizes[i]);
        pt_write(&prelude->text, "},");
    }
    pt_write(&prelude->text, "\n");
    pt_define(prelude, "WEIGHT_RUN", p->weight_run);
    pt_define(prelude, "WEIGHT_RUN_STRIDE", p->weight_run_stride);
    pt_define(prelude, "PADDING_MODE", p->padding_mode);
}

void pt_define_sum(pt_step_writer *writer, const pt_problem *p, int64_t uses) {
    pt_prelude *prelude = writer->prelude;
    pt_define_axes(prelude, p);
    pt_define(prelude, "IN_CHANNELS", p->in_channels);
    pt_define(prelude, "HAS_BEFORE_STEPS", p->before.count > 0);
    pt_define_steps(writer, "BEFORE_STEPS", p->before.at, p->before.count, uses);
}

int pt_first_axis(const pt_problem *problem) {
    for (int a = 0; a < 2; a++)
        if (!pt_axis_is_plain(&problem->axes[a]) || problem->axes[a].in_size != 1) return a;
    return 2;
}

bool pt_pixels_adjoin(const pt_buffer *buffer) {
    int64_t stride = 1;
    for (int a = 2; a >= 0; a--) {
        if (buffer->size[a] > 1 && buffer->strides.axis[a] != stride) return false;
        stride *= buffer->size[a];
    }
    return true;
}

bool pt_is_channels_last(const pt_problem *p, const pt_buffer *buffer) {
    const int64_t stride = p->out_channels > 1 ? buffer->strides.channel : buffer->strides.group;
    return p->groups * p->out_channels > 1 && stride == 1 && !pt_pixels_adjoin(buffer);
}
