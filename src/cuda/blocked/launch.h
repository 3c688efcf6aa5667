#ifndef PT_BLOCKED_LAUNCH_H
#define PT_BLOCKED_LAUNCH_H

#include "tiling.h"

/* Appends two launches: one that packs the weights, and the kernel. */
polytap_status pt_add_blocked(pt_program *program, const pt_blocked_tiling *t);

#endif
