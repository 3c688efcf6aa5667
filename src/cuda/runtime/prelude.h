/* A kernel's source is a prelude of macros, which make the layer constant, and one #include. */
#ifndef PT_PRELUDE_H
#define PT_PRELUDE_H

#include "program.h"

typedef struct pt_prelude {
    pt_text text;
    const pt_problem *problem;
    pt_launch *launch; /* collects the steps' parameters */
    char buffer[16384];
} pt_prelude;

/* Defines what kernels/common.h needs, but for the steps, BIAS and WIDE. */
void pt_begin_prelude(pt_prelude *prelude, const pt_problem *problem, pt_launch *launch);

/* What only the kernels that sum over taps need: the axes and the `before` steps.
 *
 * The kernel's unrolled code applies the steps in about so many places, its `uses`. Where that
 * would be too much to compile, they become a function that it calls. */
void pt_define_sum(pt_prelude *prelude, int64_t uses);
void pt_define_no_sum(pt_prelude *prelude);
bool pt_steps_are_inlined(const pt_step *steps, int count, int64_t uses);

void pt_define(pt_prelude *prelude, const char *name, int64_t value);
void pt_define_list(pt_prelude *prelude, const char *name, const int *values, int count);

/* `then` steps [from, to), but for a pool. */
void pt_define_steps(pt_prelude *prelude, const char *name, int from, int to, int64_t uses);

/* PREFETCH_STEPS, for the operands of the first `to` steps that vary from pixel to pixel. The
 * steps' parameters have the launch's slots from `first_slot` on. */
void pt_define_prefetches(pt_prelude *prelude, int first_slot, int to);

/* SIGN_STEPS, which finds the sign of the product of the factors before `then` step `to`. */
void pt_define_signs(pt_prelude *prelude, int to);

const pt_text *pt_end_prelude(pt_prelude *prelude, const char *kernel_file);

/* The first axis that is more than a placeholder. */
int pt_first_axis(const pt_problem *problem);

#endif
