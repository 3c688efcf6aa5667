#ifndef PT_UNFOLDED_H
#define PT_UNFOLDED_H

#include "core/gradient.h"
#include "cuda/family.h"

typedef struct pt_unfolding {
    int64_t parts, part_cells;
    double cycles; /* as in tiling.h */
} pt_unfolding;

/* False if the method does not suit the layer. */
bool pt_plan_unfolding(const pt_gpu *gpu, const pt_problem *p, pt_unfolding *u);

/* Appends the launches that leave the parts' sums in the workspace, and says where they lie. */
polytap_status pt_add_unfolded(pt_program *program, const pt_problem *p, const pt_unfolding *u,
                               pt_partial_sums *sums, pt_address *parts);

#endif
