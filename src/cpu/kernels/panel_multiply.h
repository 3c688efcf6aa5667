/* The panel product: a register tile of pixels by vectors of output channels, with broadcast
 * inputs. */
#ifndef PT_CPU_PANEL_MULTIPLY_H
#define PT_CPU_PANEL_MULTIPLY_H

#include "cpu/panel/kernels.h"
#include "vector.h"

/* The registers hold the accumulators, a row of the panel, and the inputs in flight. */
#if LANES == 16
#define PANEL_VECTORS 2
#define PANEL_ROWS 12
#elif LANES == 8
#define PANEL_VECTORS 2
#define PANEL_ROWS 6
#else
#define PANEL_VECTORS 2
#define PANEL_ROWS 4
#endif

enum {
    PANEL = PANEL_VECTORS * LANES,
    UNROLLED = LANES == 16 ? 1 : 4, /* terms in a turn of the inner loop; with more, gcc spills */
    AHEAD_PER_TERM = PANEL * 2 /* bytes, so two register tiles prefetch the next one's weights */
};

/* Where the next `bytes` of prefetches start. With nothing to fetch, that is somewhere cached. */
PT_INLINE uintptr_t take_prefetch(pt_prefetch *prefetch, int64_t bytes, const void *cached) {
    pt_range *range = prefetch->urgent;
    if (range->at >= range->end) range++;
    if (range->at >= range->end) {
        if (prefetch->next == prefetch->count) return (uintptr_t)cached;
        range = &prefetch->queue[prefetch->next];
        prefetch->next += range->at + (uintptr_t)bytes >= range->end;
    }
    range->at += (uintptr_t)bytes;
    return range->at - (uintptr_t)bytes;
}

/* In all of these functions the sizes of the tile are constants, so the arrays are registers. */
PT_INLINE void add_panel_term(vec sums[PANEL_ROWS][PANEL_VECTORS], const float *const *x, int64_t k,
                              const float *w, int rows, int vectors) {
    vec weights[PANEL_VECTORS];
    UNROLL
    for (int v = 0; v < vectors; v++) weights[v] = load_once(w + k * PANEL + v * LANES);
    UNROLL
    for (int r = 0; r < rows; r++) {
        const vec input = splat(x[r][k]);
        UNROLL
        for (int v = 0; v < vectors; v++) sums[r][v] = multiply_add(weights[v], input, sums[r][v]);
    }
}

PT_INLINE void multiply_panel_tile(const pt_panel_product *p, int64_t first, int rows,
                                   int vectors) {
    vec sums[PANEL_ROWS][PANEL_VECTORS];
    UNROLL
    for (int i = 0; i < rows * vectors; i++) sums[i / vectors][i % vectors] = splat(0);

    for (const pt_stretch *s = p->stretches; s < p->stretches + p->stretch_count; s++) {
        const float *x[PANEL_ROWS], *w = p->weight + s->weight;
        UNROLL
        for (int r = 0; r < rows; r++) x[r] = p->input + s->input + p->rows[first + r];
        const int64_t depth = s->depth;
        const uintptr_t ahead = take_prefetch(p->prefetch, depth * AHEAD_PER_TERM, w);
        int64_t k = 0;
        for (; k + UNROLLED <= depth; k += UNROLLED) {
            UNROLL
            for (int i = 0; i < UNROLLED; i++) {
                if (i * AHEAD_PER_TERM % 64 == 0) fetch_line(ahead + (k + i) * AHEAD_PER_TERM);
                add_panel_term(sums, x, k + i, w, rows, vectors);
            }
        }
        NO_UNROLL
        for (; k < depth; k++) add_panel_term(sums, x, k, w, rows, vectors);
    }

    const int64_t pitch = p->pitch, addend_pitch = p->addend_pitch;
    if (p->addend) {
        const float *addend = p->addend + first * addend_pitch;
        UNROLL
        for (int i = 0; i < rows * vectors; i++)
            sums[i / vectors][i % vectors] +=
                load(addend + i / vectors * addend_pitch + i % vectors * LANES);
    }
    float *to = p->sums + first * pitch;
    UNROLL
    for (int i = 0; i < rows * vectors; i++)
        store(to + i / vectors * pitch + i % vectors * LANES, sums[i / vectors][i % vectors]);
}

/* A few heights serve every count of rows. The last two tiles share what is left, because a low
 * tile has too few accumulators to hide the FMA's latency. */
PT_INLINE void multiply_panel_rows(const pt_panel_product *p, int vectors) {
    for (int64_t first = 0; first < p->row_count;) {
        const int64_t left = p->row_count - first;
        const int64_t most = left >= PANEL_ROWS + 4 || left <= PANEL_ROWS ? left : (left + 1) / 2;
#define HEIGHT(n)                                                                                  \
    if ((n) <= PANEL_ROWS && most >= (n)) {                                                        \
        multiply_panel_tile(p, first, (n) <= PANEL_ROWS ? (n) : 1, vectors);                       \
        first += (n);                                                                              \
        continue;                                                                                  \
    }
        HEIGHT(12)
        HEIGHT(6)
        HEIGHT(5)
        HEIGHT(4)
        HEIGHT(3)
        HEIGHT(2)
        HEIGHT(1)
#undef HEIGHT
    }
}

static void multiply_panel(const pt_panel_product *product) {
    if (product->columns > PANEL / 2) multiply_panel_rows(product, PANEL_VECTORS);
    else multiply_panel_rows(product, PANEL_VECTORS / 2);
}

static void mix_taps(const pt_tap_mix *mix) {
    const pt_tap_mix m = *mix;
    for (int64_t i = 0; i < m.count; i += 2L * LANES) {
        vec sums[PT_POINT_GROUP][2];
        UNROLL
        for (int p = 0; p < PT_POINT_GROUP; p++) sums[p][0] = sums[p][1] = splat(0);
        for (int64_t t = 0; t < m.tap_count; t++) {
            const float *from = m.from + m.taps[t] + i;
            const vec low = load_once(from), high = load_once(from + LANES);
            UNROLL
            for (int p = 0; p < PT_POINT_GROUP; p++) {
                const vec factor = splat(m.factors[t * PT_POINT_GROUP + p]);
                sums[p][0] = multiply_add(factor, low, sums[p][0]);
                sums[p][1] = multiply_add(factor, high, sums[p][1]);
            }
        }
        UNROLL
        for (int p = 0; p < PT_POINT_GROUP; p++) {
            store(m.to + p * m.count + i, sums[p][0]);
            store(m.to + p * m.count + i + LANES, sums[p][1]);
        }
    }
}

#endif
