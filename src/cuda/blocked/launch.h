#ifndef PT_BLOCKED_LAUNCH_H
#define PT_BLOCKED_LAUNCH_H

#include "tiling.h"

/* Where the kernel leaves its statistic. Only squares have strides, and a factor. */
typedef struct pt_gathered {
    pt_address place;
    pt_strides strides;
    float scale;
} pt_gathered;

/* Appends two launches: one that packs the weights, and the kernel. `gathered` is null unless the
 * tiling has a statistic. */
polytap_status pt_add_blocked(pt_program *program, const pt_blocked_tiling *t,
                              const pt_gathered *gathered);

#endif
