/* What the host knows about each kind of step. */
#ifndef PT_STEPS_H
#define PT_STEPS_H

#include "pointwise.h"
#include "polytap.h"

typedef struct pt_pointwise_info {
    polytap_step_kind kind;
    const char *name; /* in layer text, and after pt_step_ in pointwise.h */
    int parameters;
    enum pt_trend trend;
    int instructions;
} pt_pointwise_info;

/* Null if there is no such pointwise step. */
const pt_pointwise_info *pt_pointwise_by_kind(polytap_step_kind kind);
const pt_pointwise_info *pt_pointwise_by_name(const char *name);

/* Null if there is no such step of any sort. */
const char *pt_step_name(polytap_step_kind kind);

static inline bool pt_is_pool(polytap_step_kind kind) {
    return kind == POLYTAP_STEP_MAX_POOL || kind == POLYTAP_STEP_AVG_POOL;
}

/* A pointwise step's instructions with PT_ROUGH. */
int pt_rough_instructions(polytap_step_kind kind);

#endif
