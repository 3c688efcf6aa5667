#ifndef PT_BLOCKED_CHOOSE_H
#define PT_BLOCKED_CHOOSE_H

#include "tiling.h"

/* Whether the kernel with that statistic is faster than any other and a pass over its output. */
bool pt_gathering_pays(const pt_gpu *gpu, const pt_problem *problem, pt_blocked_statistic statistic,
                       pt_blocked_tiling *t);

#endif
