/* The arguments of a stream's kernels. Shared by the host and the GPU. */
#ifndef PT_HISTORY_ARGUMENTS_H
#define PT_HISTORY_ARGUMENTS_H

#include "core/history.h"
#include "cuda/device/arguments.h"

/* The sizes and strides in `history` count units of UNIT_BYTES, one for each thread. */
typedef struct pt_history_args {
    const char *input;
    char *output, *state;
    const pt_turn *rows;
    int64_t units;
    pt_divisor sizes[PT_HISTORY_LOOPS];
    pt_history history;
} pt_history_args;

enum { PT_TICK_ROWS = 256 };

/* A launch serves PT_TICK_ROWS rows from `first` on. Their slots travel here, unless the device has
 * the list. */
typedef struct pt_tick_args {
    pt_tick tick;
    int64_t first;
    int32_t listed[PT_TICK_ROWS];
} pt_tick_args;

#endif
