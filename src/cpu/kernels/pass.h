/* The inner loops that only a network's passes need: one tap of an index map, and long sums. */
#ifndef PT_CPU_KERNELS_PASS_H
#define PT_CPU_KERNELS_PASS_H

#include "core/pointwise.h"
#include "vector.h"

PT_INLINE float combined(int combine, float old, float v) {
    return combine == PT_GATHER_SET ? v : combine == PT_GATHER_ADD ? old + v : pt_max(old, v);
}

/* The cells in the middle of a row, whose indices are all inside, need no test. */
PT_INLINE void gather_cells(const pt_gather *g, int combine) {
    const int32_t *restrict indices = g->indices;
    const float *restrict weights = g->weights;
    int64_t first = 0, end = g->out_size;
    while (first < end && indices[first] < 0) first++;
    while (first < end && indices[end - 1] < 0) end--;
    for (int64_t row = 0; row < g->outer; row++) {
        const float *restrict from = g->from + row * g->in_size;
        float *restrict to = g->to + row * g->out_size;
        for (int64_t o = 0; o < first; o++) to[o] = combined(combine, to[o], g->fill);
        for (int64_t o = first; o < end; o++)
            to[o] = combined(combine, to[o], weights[o] * from[indices[o]]);
        for (int64_t o = end; o < g->out_size; o++) to[o] = combined(combine, to[o], g->fill);
    }
}

PT_INLINE void gather_runs(const pt_gather *g, int combine) {
    const int64_t inner = g->inner;
    const float fill = g->fill;
    for (int64_t row = 0; row < g->outer; row++) {
        for (int64_t o = 0; o < g->out_size; o++) {
            float *restrict to = g->to + (row * g->out_size + o) * inner;
            if (g->indices[o] < 0) {
                for (int64_t i = 0; i < inner; i++) to[i] = combined(combine, to[i], fill);
                continue;
            }
            const float *restrict from = g->from + (row * g->in_size + g->indices[o]) * inner;
            const float weight = g->weights[o];
            for (int64_t i = 0; i < inner; i++) to[i] = combined(combine, to[i], weight * from[i]);
        }
    }
}

PT_INLINE void gather_as(const pt_gather *g, int combine) {
    if (g->inner == 1) gather_cells(g, combine);
    else gather_runs(g, combine);
}

static void gather(const pt_gather *g) {
    if (g->combine == PT_GATHER_SET) gather_as(g, PT_GATHER_SET);
    else if (g->combine == PT_GATHER_ADD) gather_as(g, PT_GATHER_ADD);
    else gather_as(g, PT_GATHER_MAXIMUM);
}

PT_INLINE void total_across(const pt_totals *t, bool squared) {
    const double *restrict pivots = t->pivots;
    double *restrict sums = t->sums, *restrict squares = t->squares;
    for (int64_t term = 0; term < t->terms; term++) {
        const float *restrict values = t->values + term * t->columns;
        for (int64_t c = 0; c < t->columns; c++) {
            const double distance = values[c] - pivots[c];
            sums[c] += distance;
            if (squared) squares[c] += distance * distance;
        }
    }
}

/* Each column is summed as a line of chains, which are then added pairwise. */
PT_INLINE void total_along(const pt_totals *t, bool squared) {
    for (int64_t c = 0; c < t->columns; c++) {
        const float *values = t->values + c * t->terms;
        const double pivot = t->pivots[c];
        double sums[PT_LINE] = {0}, squares[PT_LINE] = {0};
        int64_t term = 0;
        for (; term + PT_LINE <= t->terms; term += PT_LINE) {
            _Pragma("GCC unroll 1") /* or gcc unrolls it before it can vectorise it */
                for (int i = 0; i < PT_LINE; i++) {
                const double distance = values[term + i] - pivot;
                sums[i] += distance;
                if (squared) squares[i] += distance * distance;
            }
        }
        UNROLL
        for (int half = PT_LINE / 2; half > 0; half /= 2) {
            for (int i = 0; i < half; i++) {
                sums[i] += sums[i + half];
                squares[i] += squares[i + half];
            }
        }
        for (; term < t->terms; term++) {
            const double distance = values[term] - pivot;
            sums[0] += distance;
            squares[0] += distance * distance;
        }
        t->sums[c] += sums[0];
        if (squared) t->squares[c] += squares[0];
    }
}

static void total(const pt_totals *t) {
    if (t->across && t->squares) total_across(t, true);
    else if (t->across) total_across(t, false);
    else if (t->squares) total_along(t, true);
    else total_along(t, false);
}

#endif
