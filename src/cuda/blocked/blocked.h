/* What the blocked kernel does for a network, beyond a layer. */
#ifndef PT_BLOCKED_H
#define PT_BLOCKED_H

#include "cuda/runtime/program.h"

/* Whether two convolutions can run as a unit, and faster than as two kernels. */
bool pt_unit_pays(const pt_gpu *gpu, const pt_problem *first, const pt_problem *second);

/* Appends the launches of a unit that pays. They take each layer's pt_buffers. */
polytap_status pt_add_unit(pt_program *program, const pt_problem *first, const pt_problem *second);

/* The same for a layer and a statistic of its output, as in pt_backend.takes_statistic. */
bool pt_statistic_pays(const pt_gpu *gpu, const pt_problem *problem, const pt_pass *pass);
polytap_status pt_add_with_statistic(pt_program *program, const pt_problem *problem,
                                     const pt_pass *pass);

#endif
