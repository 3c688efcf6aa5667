/* The parts of a transformed layer's run. pt_transformed, in panels.h, has the terms. */
#ifndef PT_CPU_TRANSFORMED_H
#define PT_CPU_TRANSFORMED_H

#include "panels.h"

/* Some panels of one phase of one group. */
typedef struct pt_band {
    int64_t group, phase, panel, panels;
    pt_phases phases;
} pt_band;

/* pieces.c */

/* Transforms a piece's input, in the `load`th run of chunks. `points` is its first tile's place. */
void pt_transform_piece(const pt_panel_worker *worker, int64_t group, int64_t piece, int64_t load,
                        float *points);

/* Takes a piece's products, which start at `products`, through the inverse transform and the steps
 * to the output. */
void pt_finish_piece(pt_panel_worker *worker, const pt_band *band, int64_t piece, const float *bias,
                     float *products);

void pt_prefetch_piece(pt_panel_worker *worker, int64_t group, int64_t piece, bool output);

#endif
