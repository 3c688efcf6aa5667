/* The memory plan: blocks that are never alive at the same time share the workspace. */
#ifndef PT_MEMORY_H
#define PT_MEMORY_H

#include "core/backend.h"

/* A call of each branch, by its number, or -1. Within a branch, calls run in order. */
typedef struct pt_vector_clock {
    int latest[PT_BRANCHES];
} pt_vector_clock;

/* pt_greater picks the calls that either clock has reached, and pt_lesser those that both have. */
static inline void pt_combine_clocks(pt_vector_clock *to, const pt_vector_clock *other,
                                     int64_t (*pick)(int64_t, int64_t)) {
    for (int b = 0; b < PT_BRANCHES; b++)
        to->latest[b] = (int)pick(to->latest[b], other->latest[b]);
}

/* A run of memory that holds a value and its views, or a kernel's scratch. */
typedef struct pt_block {
    size_t bytes;
    int first, last; /* the calls between which it is alive */
    bool early; /* the opening rounds write it, among many others, so its life counts as long */
    int taken;  /* if not 0, it is empty, and its values lie in that block instead */

    /* Where branches run side by side, lives are long. But two blocks may still share if all that
     * use one wait for all that use the other. These are its users, and what every one of them
     * follows. */
    pt_vector_clock users, follows;

    bool in_spare; /* these two are the plan */
    size_t offset;
} pt_block;

/* Places each block in the workspace, or in `spare`: memory that is free until its `first` call. */
polytap_status pt_plan_memory(pt_block *blocks, int count, pt_block spare, size_t *workspace_size);

#endif
