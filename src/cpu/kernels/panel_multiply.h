/* The panel product: a register tile of pixels by vectors of output channels, with broadcast
 * inputs. */
#ifndef PT_CPU_PANEL_MULTIPLY_H
#define PT_CPU_PANEL_MULTIPLY_H

#include "bfloat16.h"
#include "cpu/panel/kernels.h"

/* The registers hold the accumulators, a row of the panel, and the inputs in flight. */
#if LANES == 16
#define PANEL_VECTORS 2
#define PANEL_ROWS 12
#elif LANES == 8
#define PANEL_VECTORS 2
#define PANEL_ROWS 6
#elif defined(__aarch64__) /* an FMA takes any lane of a register, so inputs are loaded in fours   \
                            */
#define PANEL_VECTORS 4
#define PANEL_ROWS 5
#else
#define PANEL_VECTORS 2
#define PANEL_ROWS 4
#endif

enum {
    PANEL = PANEL_VECTORS * LANES,
    UNROLLED = LANES == 16 ? 1 : 4, /* terms in a turn of the inner loop; with more, gcc spills */
    AHEAD_PER_TERM = PANEL * 2 /* bytes, so two register tiles prefetch the next one's weights */
};

/* What a term multiplies a row of the panel by. */
typedef enum input_kind {
    ONE_FLOAT,
    TWO_FLOATS, /* of two terms, in turn across the lanes; see add_two_terms() */
    ONE_PAIR,   /* of bfloat16s */
    EACH_OWN    /* depthwise: each column has its own input */
} input_kind;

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
                              const float *w, int rows, int vectors, input_kind kind) {
    vec weights[PANEL_VECTORS];
    UNROLL
    for (int v = 0; v < vectors; v++) weights[v] = load_once(w + k * PANEL + v * LANES);
    UNROLL
    for (int r = 0; r < rows; r++) {
        float one; /* a pair was stored as two uint16_ts */
        memcpy(&one, x[r] + k, sizeof one);
        UNROLL
        for (int v = 0; v < vectors; v++) {
            const vec input = kind == EACH_OWN ? load(x[r] + v * LANES) : splat(one);
            sums[r][v] = kind == ONE_PAIR ? multiply_add_pairs(weights[v], input, sums[r][v])
                         : kind == ONE_FLOAT && vectors > 1
                             ? accumulate(weights[v], input, sums[r][v])
                             : multiply_add(weights[v], input, sums[r][v]);
        }
    }
}

/* Shuffles within each four lanes, which are the cheapest. The second undoes the first. */
#define ZIP_FOUR(lane, half) ((lane) / 4 * 4 + (half)*2 + (lane) % 4 / 2 + (lane) % 2 * LANES)
#define UNZIP_FOUR(lane, odd) ((lane) / 4 * 4 + (lane) % 2 * 2 + (odd) + (lane) % 4 / 2 * LANES)

/* Half a panel is one vector wide, so it would load an input for each FMA. Instead a column takes
 * two lanes, for its even and its odd terms, and one load of two inputs serves two FMAs. */
PT_INLINE void add_two_terms(vec sums[PANEL_ROWS][PANEL_VECTORS], const float *const *x, int64_t k,
                             const float *w, int rows) {
    const vec even = load_once(w + k * PANEL), odd = load_once(w + (k + 1) * PANEL);
    const vec weights[2] = {SHUFFLE(even, odd, EACH_LANE(ZIP_FOUR, 0)),
                            SHUFFLE(even, odd, EACH_LANE(ZIP_FOUR, 1))};
    UNROLL
    for (int r = 0; r < rows; r++) {
        const vec inputs = splat_two(x[r] + k);
        UNROLL
        for (int v = 0; v < 2; v++) sums[r][v] = multiply_add(weights[v], inputs, sums[r][v]);
    }
}

PT_INLINE vec join_terms(const vec sums[PANEL_VECTORS]) {
    return SHUFFLE(sums[0], sums[1], EACH_LANE(UNZIP_FOUR, 0)) +
           SHUFFLE(sums[0], sums[1], EACH_LANE(UNZIP_FOUR, 1));
}

/* UNROLLED terms from the k'th on, in the same order as one at a time. */
PT_INLINE void add_panel_terms(vec sums[PANEL_ROWS][PANEL_VECTORS], const float *const *x,
                               int64_t k, const float *w, int rows, int vectors, input_kind kind) {
#ifdef __aarch64__
    if (kind == ONE_FLOAT) {
        vec inputs[PANEL_ROWS];
        UNROLL
        for (int r = 0; r < rows; r++) inputs[r] = load_once(x[r] + k);
        UNROLL
        for (int i = 0; i < UNROLLED * vectors; i++) {
            const vec weight = load_once(w + (k + i / vectors) * PANEL + i % vectors * LANES);
            UNROLL
            for (int r = 0; r < rows; r++)
                sums[r][i % vectors] =
                    multiply_add_lane(weight, inputs[r], i / vectors, sums[r][i % vectors]);
        }
        return;
    }
#endif
    UNROLL
    for (int i = 0; i < UNROLLED; i++) add_panel_term(sums, x, k + i, w, rows, vectors, kind);
}

PT_INLINE void store_narrow_tile(uint16_t *to, int64_t pitch, vec sums[PANEL_ROWS][PANEL_VECTORS],
                                 int rows, int vectors, bool natively) {
    const int step = vectors > 1 ? 2 : 1;
    UNROLL
    for (int i = 0; i < rows * vectors; i += step) {
        const vec *v = &sums[i / vectors][i % vectors];
        store_pairs(to + i / vectors * pitch + i % vectors * LANES,
                    natively ? narrow_natively(v[0], v[step - 1])
                             : narrow_to_pairs(v[0], v[step - 1]),
                    (int64_t)step * LANES);
    }
}

PT_INLINE void multiply_panel_tile(const pt_panel_product *p, int64_t first, int rows, int vectors,
                                   input_kind kind) {
    vec sums[PANEL_ROWS][PANEL_VECTORS];
    UNROLL
    for (int i = 0; i < rows * PANEL_VECTORS; i++)
        sums[i / PANEL_VECTORS][i % PANEL_VECTORS] = splat(0);

    if (kind == EACH_OWN) { /* its terms are few, so a tile prefetches its share in one go */
        const int bytes = 2 * rows * vectors * LANES * (int)sizeof(float);
        const uintptr_t ahead = take_prefetch(p->prefetch, bytes, p->weight);
        UNROLL
        for (int i = 0; i < bytes; i += 64) fetch_line(ahead + i);
    }
    const float *starts[PANEL_ROWS];
    UNROLL
    for (int r = 0; r < rows; r++) starts[r] = p->input + p->rows[first + r];
    for (const pt_stretch *s = p->stretches; s < p->stretches + p->stretch_count; s++) {
        const float *x[PANEL_ROWS], *w = p->weight + s->weight;
        UNROLL
        for (int r = 0; r < rows; r++) x[r] = starts[r] + s->input;
        if (kind == EACH_OWN) {
            add_panel_term(sums, x, 0, w, rows, vectors, kind);
            continue;
        }
        const int64_t depth = s->depth;
        const uintptr_t ahead = take_prefetch(p->prefetch, depth * AHEAD_PER_TERM, w);
        if (kind == TWO_FLOATS) {
            for (int64_t k = 0; k < depth; k += 2) {
                UNROLL
                for (int i = 0; i < 2 * AHEAD_PER_TERM; i += 64)
                    fetch_line(ahead + k * AHEAD_PER_TERM + i);
                add_two_terms(sums, x, k, w, rows);
            }
            continue;
        }
        int64_t k = 0;
        for (; k + UNROLLED <= depth; k += UNROLLED) {
            UNROLL
            for (int i = 0; i < UNROLLED * AHEAD_PER_TERM; i += 64)
                fetch_line(ahead + k * AHEAD_PER_TERM + i);
            add_panel_terms(sums, x, k, w, rows, vectors, kind);
        }
        NO_UNROLL
        for (; k < depth; k++) add_panel_term(sums, x, k, w, rows, vectors, kind);
    }

    if (kind == TWO_FLOATS) {
        UNROLL
        for (int r = 0; r < rows; r++) sums[r][0] = join_terms(sums[r]);
    }
    const int64_t pitch = p->pitch, addend_pitch = p->addend_pitch;
    if (p->addend) {
        const float *addend = p->addend + first * addend_pitch;
        UNROLL
        for (int i = 0; i < rows * vectors; i++)
            sums[i / vectors][i % vectors] +=
                load(addend + i / vectors * addend_pitch + i % vectors * LANES);
    }
    if (NARROWS && p->narrow_sums) {
        /* Products of pairs leave no subnormal, so only an addend could make one. */
        uint16_t *to = p->narrow_sums + first * pitch;
        if (kind == ONE_PAIR && !p->addend) store_narrow_tile(to, pitch, sums, rows, vectors, true);
        else store_narrow_tile(to, pitch, sums, rows, vectors, false);
        return;
    }
    float *to = p->sums + first * pitch;
    UNROLL
    for (int i = 0; i < rows * vectors; i++)
        store(to + i / vectors * pitch + i % vectors * LANES, sums[i / vectors][i % vectors]);
}

/* With AVX-512, the addresses of 12 rows spill from the integer registers. Only a tile with two
 * FMAs for each input has the time to fetch them back. */
PT_INLINE int tallest_tile(int vectors, input_kind kind) {
    if (LANES != 16) return PANEL_ROWS;
    return kind == EACH_OWN ? PANEL_ROWS / 2 : kind == ONE_FLOAT && vectors == 1 ? 8 : PANEL_ROWS;
}

/* A few heights serve every count of rows. The last two tiles share what is left, because a low
 * tile has too few accumulators to hide the FMA's latency. */
PT_INLINE void multiply_panel_rows(const pt_panel_product *p, int vectors, input_kind kind) {
    const int tallest = tallest_tile(vectors, kind);
    for (int64_t first = 0; first < p->row_count;) {
        const int64_t left = p->row_count - first;
        const int64_t most = left >= tallest + 4 || left <= tallest ? left : (left + 1) / 2;
#define HEIGHT(n)                                                                                  \
    if (((n) == tallest || (n) <= pt_lesser(tallest, 6)) && most >= (n)) {                         \
        multiply_panel_tile(p, first, (n) <= tallest ? (n) : 1, vectors, kind);                    \
        first += (n);                                                                              \
        continue;                                                                                  \
    }
        HEIGHT(12)
        HEIGHT(8)
        HEIGHT(6)
        HEIGHT(5)
        HEIGHT(4)
        HEIGHT(3)
        HEIGHT(2)
        HEIGHT(1)
#undef HEIGHT
    }
}

PT_INLINE void multiply_panel_as(const pt_panel_product *product, input_kind kind) {
    if (product->columns > PANEL / 2) multiply_panel_rows(product, PANEL_VECTORS, kind);
    else multiply_panel_rows(product, PANEL_VECTORS / 2, kind);
}

static void multiply_panel(const pt_panel_product *product) {
    multiply_panel_as(product, ONE_FLOAT);
}

#ifdef X86_FMA
static void multiply_half(const pt_panel_product *product) {
    multiply_panel_rows(product, 1, TWO_FLOATS);
}
#endif

static void multiply_depthwise(const pt_panel_product *product) {
    multiply_panel_as(product, EACH_OWN);
}

#if LANES != 8
static void multiply_pairs(const pt_panel_product *product) {
    multiply_panel_as(product, ONE_PAIR);
}
#endif

#endif
