/* Where tap GEMM would read odd 16-bit rows many times over, an aligned copy of them is cheaper. */
#ifndef PT_REALIGN_H
#define PT_REALIGN_H

#include "cuda/family.h"
#include "kernels/arguments.h"

/* Whether tap GEMM realigns this layer's input at some sizes. */
bool pt_may_realign(const pt_problem *problem);

/* If it pays at this size, turns `input` into the copy, which is yet to be reserved. */
void pt_plan_realignment(const pt_gpu *gpu, const pt_problem *problem, pt_buffer *input);
int64_t pt_realigned_bytes(const pt_problem *problem, const pt_sum *sum);

/* Appends the launch that makes the copy. `main` and `source` are those of tap GEMM itself. */
polytap_status pt_add_realignment(pt_builder *builder, const pt_buffer *copy, const pt_launch *main,
                                  pt_prelude *source);

#endif
