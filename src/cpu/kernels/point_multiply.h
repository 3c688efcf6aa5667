/* The panel product at a point of a two-axis transform. Its sums are so short that finding a tile's
 * rows and results would take much of the time. But its rows adjoin and have a fixed length, so one
 * register addresses them all. */
#ifndef PT_CPU_POINT_MULTIPLY_H
#define PT_CPU_POINT_MULTIPLY_H

#include "panel_multiply.h"

enum { TERMS_A_TURN = 4 }; /* of the inner loop */

PT_INLINE void multiply_point_tile(const float *input, const float *weight, float *to,
                                   int64_t pitch, bool adds, uintptr_t ahead) {
    vec sums[PANEL_ROWS][PANEL_VECTORS];
    UNROLL
    for (int i = 0; i < PANEL_ROWS * PANEL_VECTORS; i++)
        sums[i / PANEL_VECTORS][i % PANEL_VECTORS] = splat(0);
    NO_UNROLL
    for (int turn = 0; turn < PT_POINT_DEPTH / TERMS_A_TURN; turn++) {
        const float *x[PANEL_ROWS];
        UNROLL
        for (int r = 0; r < PANEL_ROWS; r++) x[r] = input + r * PT_POINT_DEPTH;
        UNROLL
        for (int i = 0; i < TERMS_A_TURN * AHEAD_PER_TERM; i += 64) fetch_line(ahead + i);
        UNROLL
        for (int k = 0; k < TERMS_A_TURN; k += UNROLLED)
            add_panel_terms(sums, x, k, weight, PANEL_ROWS, PANEL_VECTORS, ONE_FLOAT);
        input += TERMS_A_TURN;
        weight += (int64_t)TERMS_A_TURN * PANEL;
        ahead += TERMS_A_TURN * AHEAD_PER_TERM;
    }
    UNROLL
    for (int r = 0; r < PANEL_ROWS; r++, to += opaque(pitch)) {
        UNROLL
        for (int v = 0; v < PANEL_VECTORS; v++)
            store(to + v * LANES, adds ? sums[r][v] + load(to + v * LANES) : sums[r][v]);
    }
}

static void multiply_point(const pt_panel_product *product) {
    pt_panel_product p = *product;
    /* The general product takes the last rows, so that its tile is not a very low one. */
    for (; p.row_count >= PANEL_ROWS + 4 || p.row_count == PANEL_ROWS; p.row_count -= PANEL_ROWS) {
        const uintptr_t ahead =
            take_prefetch(p.prefetch, PT_POINT_DEPTH * AHEAD_PER_TERM, p.weight);
        if (p.addend) multiply_point_tile(p.input, p.weight, p.sums, p.pitch, true, ahead);
        else multiply_point_tile(p.input, p.weight, p.sums, p.pitch, false, ahead);
        p.input += PANEL_ROWS * PT_POINT_DEPTH;
        p.sums += PANEL_ROWS * p.pitch;
    }
    if (p.addend) p.addend = p.sums;
    if (p.row_count > 0) multiply_panel(&p);
}

#endif
