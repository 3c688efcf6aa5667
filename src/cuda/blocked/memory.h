#ifndef PT_BLOCKED_MEMORY_H
#define PT_BLOCKED_MEMORY_H

#include "tiling.h"

/* For a tile that has its shape: cuts the sums into chunks and stages, divides shared memory, and
 * shares the tiles among blocks. False if it cannot fit. */
bool pt_plan_blocks(pt_blocked_tiling *t, const pt_gpu *gpu);

#endif
