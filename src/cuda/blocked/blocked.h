/* Units: two convolutions in one kernel, where only the second reads the first's output. */
#ifndef PT_BLOCKED_H
#define PT_BLOCKED_H

#include "cuda/runtime/program.h"

/* Whether that is possible, and faster than two kernels. */
bool pt_unit_pays(const pt_gpu *gpu, const pt_problem *first, const pt_problem *second);

/* Appends the launches of a unit that pays. They take each layer's pt_buffers. */
polytap_status pt_add_unit(pt_program *program, const pt_problem *first, const pt_problem *second);

#endif
