/* Finding a pointwise step's parameters, for `before` and `then` steps alike. */
#include "core/steps.h"
#include "cpu/kernels/convert.h"
#include "cpu/work.h"

float pt_channel_parameter(const pt_worker *worker, const pt_parameter *parameter, int64_t group,
                           int64_t channel) {
    if (parameter->operand < 0) return parameter->constant;
    const void *data = worker->tensors->operands[parameter->operand];
    const int64_t at = group * parameter->strides.group + channel * parameter->strides.channel;
    if (parameter->dtype == POLYTAP_FLOAT32) return ((const float *)data)[at];
    const uint16_t half = ((const uint16_t *)data)[at];
    return parameter->dtype == POLYTAP_FLOAT16 ? from_float16(half) : from_bfloat16(half);
}

void pt_apply_step(const pt_worker *worker, const pt_step *step, const pt_box *box, float *values,
                   int64_t pitch, pt_fetch *fetch) {
    const pt_kernels *kernels = worker->work->kernels;
    const int count = pt_pointwise_by_kind(step->kind)->parameters;
    pt_arguments arguments = {{step->parameters[0].constant, step->parameters[1].constant}, {NULL}};
    bool constant = true, per_channel = true;
    for (int i = 0; i < count; i++) {
        if (step->parameters[i].operand < 0) continue;
        constant = false;
        per_channel &= pt_parameter_is_per_channel(&step->parameters[i]);
    }
    if (constant) {
        kernels->step(step->kind, &arguments, values,
                      box->size[PT_GROUP] * box->size[PT_CHANNEL] * pitch);
        return;
    }

    float *const *spares = worker->buffers + PT_SPARE_A;
    for (int i = 0; i < PT_STEP_PARAMETERS && !per_channel; i++) arguments.each[i] = spares[i];
    pt_box one = *box;
    one.size[PT_GROUP] = one.size[PT_CHANNEL] = 1;
    for (int64_t g = 0; g < box->size[PT_GROUP]; g++) {
        for (int64_t c = 0; c < box->size[PT_CHANNEL]; c++, values += pitch) {
            const int64_t group = one.start[PT_GROUP] = box->start[PT_GROUP] + g;
            const int64_t channel = one.start[PT_CHANNEL] = box->start[PT_CHANNEL] + c;
            for (int i = 0; i < count; i++) {
                const pt_parameter *parameter = &step->parameters[i];
                if (per_channel) {
                    arguments.all[i] = pt_channel_parameter(worker, parameter, group, channel);
                } else {
                    const pt_view operand = pt_view_of_parameter(worker->tensors, parameter);
                    fetch(worker, &operand, &one, spares[i]);
                }
            }
            kernels->step(step->kind, &arguments, values, pitch);
        }
    }
}
