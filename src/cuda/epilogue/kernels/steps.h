/* Pointwise steps. A kernel first names its own arguments, which end in the steps' `parameters`:
 *
 *     typedef const pt_direct_args *arguments;
 *
 * The host defines macros such as THEN_STEPS as runs of  v = pt_step_name(v, a, b);  and
 * STEPS(then_steps, THEN_STEPS) makes a function of one. It also defines
 *
 *   NEAR_OPERANDS   32 bits reach across one sample and group of every operand
 *   IN_PLACE        an operand may be the output, so it is not read-only
 *   PT_ROUGH        the mode's precision allows the GPU's approximate functions */
#ifndef PT_KERNEL_STEPS_H
#define PT_KERNEL_STEPS_H

#include "core/pointwise.h"
#include "cuda/device/common.h"

#if NEAR_OPERANDS
typedef uint32_t reach_t;
#else
typedef int64_t reach_t;
#endif

DEVICE const char *operand_start(int type, const pt_view *view, index_t sample, index_t group) {
    return opaque_pointer((const char *)view->data +
                          (sample * view->strides.sample + group * view->strides.group) *
                              BYTES_OF(type));
}

DEVICE float channel_operand(int type, const pt_view *view, const place *at) {
    return load(type, operand_start(type, view, 0, at->group),
                at->channel * (reach_t)view->strides.channel);
}

DEVICE const char *operand_address(int type, const pt_view *view, const place *at) {
    reach_t i = at->channel * (reach_t)view->strides.channel;
    UNROLL
    for (int a = FIRST_AXIS; a < 3; a++) i += at->pixel[a] * (reach_t)view->strides.axis[a];
    return operand_start(type, view, at->sample, at->group) + (int64_t)i * BYTES_OF(type);
}

DEVICE float full_operand(int type, const pt_view *view, const place *at) {
    const char *from = operand_address(type, view, at);
    return IN_PLACE ? load_in_place(type, from, 0) : load(type, from, 0);
}

/* What the host writes for a step's a and b. */
#define CONSTANT(i) args->parameters[i].constant
#define CHANNEL_OPERAND(i, type) channel_operand(type, &args->parameters[i].operand, at)
#define FULL_OPERAND(i, type) full_operand(type, &args->parameters[i].operand, at)

#define INLINED_1 DEVICE
#define INLINED_0 OUT_OF_LINE
#define INLINED_(whether) INLINED_##whether
#define INLINED(whether) INLINED_(whether)
#define STEPS(name, body)                                                                          \
    INLINED(INLINE_##body)                                                                         \
    float name(UNUSED arguments args, UNUSED const place *at, float v) { body return v; }

#endif
