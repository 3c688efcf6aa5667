/* The inner loops that only a network's passes need. Compiled once for each instruction set. */
#include "core/pointwise.h"
#include "cpu/pass/kernels.h"
#include "vector.h"

/* ---- One tap of an index map ---- */

PT_INLINE vec choose(vec_mask mask, vec yes, vec no) {
    return (vec)((mask & (vec_mask)yes) | (~mask & (vec_mask)no));
}

/* Lane i is from[places[i]], for places below 2 * LANES. It may read all of those. */
PT_INLINE vec pick(const float *from, vec_mask places) {
#if LANES == 16
    return _mm512_permutex2var_ps(load(from), (__m512i)places, load(from + LANES));
#elif LANES == 8
    return _mm256_blendv_ps(_mm256_permutevar8x32_ps(load(from), (__m256i)places),
                            _mm256_permutevar8x32_ps(load(from + LANES), (__m256i)places),
                            (__m256)(places >= LANES));
#else
    return (vec){from[places[0]], from[places[1]], from[places[2]], from[places[3]]};
#endif
}

PT_INLINE vec combined(int combine, vec old, vec v) {
    return combine == PT_GATHER_SET ? v : combine == PT_GATHER_ADD ? old + v : maximum(old, v);
}

/* One vector of outputs, in every row. Its taps lie at the same places in each. */
PT_INLINE void gather_column(const pt_gather *g, int combine, int64_t first) {
    const int64_t count = pt_lesser(g->out_size - first, LANES);
    const int32_t *indices = g->indices + first;
    int64_t lowest = g->in_size - 1, highest = 0;
    for (int i = 0; i < count; i++) {
        lowest = indices[i] < 0 ? lowest : pt_lesser(lowest, indices[i]);
        highest = pt_greater(highest, indices[i]);
    }
    vec_mask places = {0};
    for (int i = 0; i < count; i++) places[i] = (int32_t)pt_greater(indices[i] - lowest, -1);
    const vec_mask inside = places >= 0, real = (vec_mask){EACH_LANE(INDEX, 0)} < (int32_t)count;
    const vec weights = load_first(g->weights + first, count), fill = splat(g->fill);
    places &= inside;

    const float *from = g->from + lowest;
    float *to = g->to + first;
    const int64_t in_size = g->in_size, out_size = g->out_size;
    for (int64_t rows = g->outer; rows > 0; rows--, from += in_size, to += out_size) {
#define AT(lane, unused) from[places[lane]]
        const vec taps =
            highest - lowest < 2L * LANES ? pick(from, places) : (vec){EACH_LANE(AT, 0)};
        const vec old = load(to), v = combined(combine, old, choose(inside, weights * taps, fill));
        store(to, count == LANES ? v : choose(real, v, old));
    }
}

PT_INLINE void gather_run(const pt_gather *g, int combine, float *to, const float *from,
                          float weight) {
    const int64_t size = g->inner;
    const vec fill = splat(g->fill);
    int64_t i = 0;
    for (; i + LANES <= size; i += LANES)
        store(to + i, combined(combine, load(to + i), from ? weight * load(from + i) : fill));
    if (i == size) return;
    const vec old = load_first(to + i, size - i);
    store_first(to + i, combined(combine, old, from ? weight * load(from + i) : fill), size - i);
}

PT_INLINE void gather_as(const pt_gather *g, int combine) {
    for (int64_t first = 0; first < g->out_size && g->inner == 1; first += LANES)
        gather_column(g, combine, first);
    for (int64_t row = 0; row < g->outer && g->inner > 1; row++) {
        for (int64_t o = 0; o < g->out_size; o++) {
            float *to = g->to + (row * g->out_size + o) * g->inner;
            const int64_t index = row * g->in_size + g->indices[o];
            if (g->indices[o] < 0) gather_run(g, combine, to, NULL, 0);
            else gather_run(g, combine, to, g->from + index * g->inner, g->weights[o]);
        }
    }
}

static void gather(const pt_gather *given) {
    const pt_gather g = *given; /* which no store can then be thought to change */
    if (g.combine == PT_GATHER_SET) gather_as(&g, PT_GATHER_SET);
    else if (g.combine == PT_GATHER_ADD) gather_as(&g, PT_GATHER_ADD);
    else gather_as(&g, PT_GATHER_MAXIMUM);
}

/* ---- Long sums, in double precision. That is still faster than memory. ---- */

enum {
    HALF = LANES / 2,
    CHAINS = 4,  /* enough to hide the adder's latency */
    STREAMS = 8, /* rows that are read side by side */
    AHEAD = 512  /* floats */
};
typedef double wide __attribute__((vector_size(LANES * 4)));

PT_INLINE wide widen(const float *from) {
#if LANES == 16
    return _mm512_cvtps_pd(_mm256_loadu_ps(from));
#elif LANES == 8
    return _mm256_cvtps_pd(_mm_loadu_ps(from));
#else
    return (wide){from[0], from[1]};
#endif
}

/* So many instructions go to a cache line that few misses would be in flight without this. */
PT_INLINE void fetch_ahead(const float *from, int64_t ahead, int vectors) {
    UNROLL
    for (int i = 0; i < vectors * HALF; i += PT_LINE)
        fetch_line((uintptr_t)from + (uintptr_t)(ahead + i) * sizeof(float));
}

typedef struct chain {
    wide pivot, sum, squares;
} chain;

PT_INLINE void add_term(chain *c, const float *from, bool squared) {
    const wide distance = squared ? widen(from) - c->pivot : widen(from);
    c->sum += distance;
    if (squared) c->squares += distance * distance;
}

PT_INLINE void add_one(const pt_totals *t, int64_t column, float value, bool squared) {
    const double distance = value - t->pivots[column];
    t->sums[column] += distance;
    if (squared) t->squares[column] += distance * distance;
}

/* Adds so many terms to a constant number of vectors of columns. */
PT_INLINE void add_across(const pt_totals *t, const float *values, int64_t terms, int64_t column,
                          int vectors, bool squared) {
    const int64_t ahead =
        t->pitch == t->columns ? pt_greater(AHEAD, STREAMS * t->pitch) : STREAMS * t->pitch;
    chain chains[CHAINS];
    UNROLL
    for (int64_t i = 0; i < vectors; i++) {
        memcpy(&chains[i].pivot, t->pivots + column + i * HALF, sizeof(wide));
        memcpy(&chains[i].sum, t->sums + column + i * HALF, sizeof(wide));
        if (squared) memcpy(&chains[i].squares, t->squares + column + i * HALF, sizeof(wide));
    }
    for (int64_t term = 0; term < terms; term++) {
        UNROLL
        for (int64_t i = 0; i < vectors; i++)
            add_term(&chains[i], values + term * t->pitch + column + i * HALF, squared);
        fetch_ahead(values + term * t->pitch + column, ahead, vectors);
    }
    UNROLL
    for (int64_t i = 0; i < vectors; i++) {
        memcpy(t->sums + column + i * HALF, &chains[i].sum, sizeof(wide));
        if (squared) memcpy(t->squares + column + i * HALF, &chains[i].squares, sizeof(wide));
    }
}

PT_INLINE void total_across(const pt_totals *t, bool squared) {
    for (int64_t first = 0; first < t->terms; first += STREAMS) {
        const float *values = t->values + first * t->pitch;
        const int64_t terms = pt_lesser(t->terms - first, STREAMS);
        int64_t c = 0;
        for (; c + (int64_t)CHAINS * HALF <= t->columns; c += (int64_t)CHAINS * HALF)
            add_across(t, values, terms, c, CHAINS, squared);
        for (; c + HALF <= t->columns; c += HALF) add_across(t, values, terms, c, 1, squared);
        for (; c < t->columns; c++)
            for (int64_t i = 0; i < terms; i++) add_one(t, c, values[i * t->pitch + c], squared);
    }
}

PT_INLINE double add_halves(wide a, wide b, wide c, wide d) {
    const wide all = (a + b) + (c + d);
    double total = all[0];
    UNROLL
    for (int i = 1; i < HALF; i++) total += all[i];
    return total;
}

PT_INLINE void total_along(const pt_totals *t, bool squared) {
    for (int64_t column = 0; column < t->columns; column++) {
        const float *values = t->values + column * t->pitch;
        const chain start = {.pivot = (wide){0} + t->pivots[column]};
        chain c[CHAINS] = {start, start, start, start};
        int64_t term = 0;
        for (; term + (int64_t)CHAINS * HALF <= t->terms; term += (int64_t)CHAINS * HALF) {
            UNROLL
            for (int64_t i = 0; i < CHAINS; i++) add_term(&c[i], values + term + i * HALF, squared);
            fetch_ahead(values + term, AHEAD, CHAINS);
        }
        for (; term + HALF <= t->terms; term += HALF) add_term(c, values + term, squared);
        t->sums[column] += add_halves(c[0].sum, c[1].sum, c[2].sum, c[3].sum);
        if (squared)
            t->squares[column] +=
                add_halves(c[0].squares, c[1].squares, c[2].squares, c[3].squares);
        for (; term < t->terms; term++) add_one(t, column, values[term], squared);
    }
}

static void total(const pt_totals *given) {
    const pt_totals t = *given;
    if (t.across && t.squares) total_across(&t, true);
    else if (t.across) total_across(&t, false);
    else if (t.squares) total_along(&t, true);
    else total_along(&t, false);
}

#define DEFINE_KERNELS(isa) const pt_pass_kernels pt_pass_kernels_##isa = {gather, total}
#define DEFINE_NAMED_KERNELS(isa) DEFINE_KERNELS(isa)

DEFINE_NAMED_KERNELS(PT_ISA);
