#include "steps.h"

#include "arithmetic.h"
#include "problem.h"

#include <string.h>

/* Their kinds count from 1, with no gaps. */
#define ROW(kind, function, ...) [(kind)-1] = {kind, #function, __VA_ARGS__},
static const pt_pointwise_info pointwise[] = {PT_POINTWISE_STEPS(ROW)};

const pt_pointwise_info *pt_pointwise_by_kind(polytap_step_kind kind) {
    return (unsigned)kind - 1 < PT_COUNT(pointwise) ? &pointwise[kind - 1] : NULL;
}

const pt_pointwise_info *pt_pointwise_by_name(const char *name) {
    for (int i = 0; i < PT_COUNT(pointwise); i++)
        if (strcmp(pointwise[i].name, name) == 0) return &pointwise[i];
    return NULL;
}

const char *pt_step_name(polytap_step_kind kind) {
    const pt_pointwise_info *info = pt_pointwise_by_kind(kind);
    return info                              ? info->name
           : kind == POLYTAP_STEP_GROUP_NORM ? "group_norm"
           : kind == POLYTAP_STEP_MAX_POOL   ? "max_pool"
           : kind == POLYTAP_STEP_AVG_POOL   ? "avg_pool"
                                             : NULL;
}

bool pt_parameter_is_per_channel(const pt_parameter *parameter) {
    const pt_strides *s = &parameter->strides;
    return (s->sample | s->axis[0] | s->axis[1] | s->axis[2]) == 0;
}

bool pt_steps_are_per_channel(const pt_steps *steps, int count) {
    for (int i = 0; i < count; i++)
        for (int j = 0; j < PT_STEP_PARAMETERS; j++)
            if (!pt_parameter_is_per_channel(&steps->at[i].parameters[j])) return false;
    return true;
}

int pt_rough_instructions(polytap_step_kind kind) {
    switch (kind) {
    case POLYTAP_STEP_DIVIDE:
    case POLYTAP_STEP_DIVIDE_INTO:
    case POLYTAP_STEP_SIGMOID: return 4;
    case POLYTAP_STEP_SILU:
    case POLYTAP_STEP_GLU:
    case POLYTAP_STEP_SNAKE:
    case POLYTAP_STEP_EXP: return 5;
    case POLYTAP_STEP_GELU_TANH: return 8;
    case POLYTAP_STEP_ELU: return 10;
    case POLYTAP_STEP_GELU:
    case POLYTAP_STEP_MISH: return 13;
    default: return pt_pointwise_by_kind(kind)->instructions;
    }
}

int pt_step_instructions(const pt_step *steps, int count) {
    enum { LOAD = 12 }; /* with its address */
    int total = 0;
    for (const pt_step *step = steps; step < steps + count; step++) {
        const pt_pointwise_info *info = pt_pointwise_by_kind(step->kind);
        if (!info) continue;
        total += info->instructions;
        for (int i = 0; i < info->parameters; i++)
            total += pt_parameter_is_per_channel(&step->parameters[i]) ? 0 : LOAD;
    }
    return total;
}

bool pt_can_pool_first(const pt_problem *problem) {
    const int pool = problem->pool_at;
    if (pool < 0 || problem->then.at[pool].kind != POLYTAP_STEP_MAX_POOL) return false;
    if (problem->norm_at > pool) return false;
    for (int i = 0; i < pool; i++)
        if (i != problem->norm_at &&
            pt_pointwise_by_kind(problem->then.at[i].kind)->trend == PT_WANDERS)
            return false;
    return pt_steps_are_per_channel(&problem->then, pool);
}
