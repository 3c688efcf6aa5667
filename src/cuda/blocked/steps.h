#ifndef PT_BLOCKED_HOST_STEPS_H
#define PT_BLOCKED_HOST_STEPS_H

#include "tiling.h"

/* Writes the kernel's three chains of steps and their parameters, and how many of their operands
 * may be in flight. */
void pt_define_blocked_steps(pt_step_writer *writer, const pt_blocked_tiling *t);

#endif
