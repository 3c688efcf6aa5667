/* The memory plan: blocks that are never alive at the same time share the workspace. */
#ifndef PT_MEMORY_H
#define PT_MEMORY_H

#include "polytap.h"

#include <stdbool.h>

/* A run of memory that holds a value and its views, or a kernel's scratch. */
typedef struct pt_block {
    size_t bytes;
    int first, last; /* the calls between which it is alive */
    bool pinned;     /* it shares with no other */
    int taken;       /* if not 0, it is empty, and its values lie in that block instead */

    bool in_spare; /* these two are the plan */
    size_t offset;
} pt_block;

/* Places each block in the workspace, or in `spare`: memory that is free until its `first` call. */
polytap_status pt_plan_memory(pt_block *blocks, int count, pt_block spare, size_t *workspace_size);

#endif
