/* One vector of the output of a map or a pool; see core/index_map.h. The host defines
 *
 *   MAPS          each loop's pt_map_kind
 *   TAPS          each loop's taps, or 0 if they are an argument
 *   ALL_TAPS      their product if the loop over them is unrolled, and otherwise 0
 *   MAPPED        some loop has a map
 *   MAX_POOL, AVERAGE_POOL
 *   STRETCHES     loop 0 is upsampled linearly, at least twofold; see stretch()
 *   STAGED        the tensors that come through shared memory, with a bit for each. If the pass is
 *                 MAPPED, what comes in the input's place is the result of the maps. */
#ifndef PT_PASS_MAP_H
#define PT_PASS_MAP_H

#include "cuda/pass/kernels/nest.h"

TABLE int maps[RANK] = {MAPS};
TABLE int known_taps[RANK] = {TAPS};

#if ALL_TAPS
#define UNROLL_TAPS UNROLL
#else
#define UNROLL_TAPS NO_UNROLL
#endif

#if AVERAGE_POOL && !ALL_TAPS /* a window of any size */
typedef double total_t;
#else
typedef float total_t;
#endif

/* One tap of one loop. Its index is always inside the input. */
typedef struct tap {
    index_t index;
    float weight;
    bool real;
} tap;

DEVICE tap tap_of(arguments args, int l, index_t output, int number) {
    const pt_map *map = &args->loops[l].map;
    const pt_source source = pt_map_source(maps[l], map, output, number);
    tap t = {source.index, source.weight, true};
    if (pt_map_may_leave(maps[l])) {
        t.real = within(t.index, map->in_size);
        t.index = clamped(t.index, (index_t)map->in_size);
    }
    return t;
}

/* Moves a vector's cells from the output to one of their taps in the input. */
DEVICE cells map_cells(arguments args, int l, const cells *output, int number, vector *weights) {
    const pt_map *map = &args->loops[l].map;
    cells c = *output;
    EACH_CELL(i) weights->at[i] = 1.0F;
    if (maps[l] == PT_MAP_SAME) return c;

    if (STRETCHES) {
        const index_t first = tap_of(args, l, output->index[0], 0).index;
        EACH_CELL(i) c.index[i] = LESSER(first + i, (index_t)map->in_size - 1);
        EACH_CELL(i) c.real[i] = true;
        return c;
    }

    /* Away from its ends, a padded row is only shifted. */
    const bool padded = maps[l] >= PT_MAP_FILL && maps[l] <= PT_MAP_CIRCULAR;
    c.first -= (index_t)map->padding;
    c.whole = padded && c.whole && c.first >= 0 && c.first + VECTOR <= (index_t)map->in_size;
    c.adjacent = c.whole;
    if (c.whole) {
        EACH_CELL(i) c.index[i] = c.first + i;
        EACH_CELL(i) c.real[i] = true;
        return c;
    }
    EACH_CELL(i) {
        const tap t = tap_of(args, l, output->index[i], number);
        c.index[i] = t.index;
        c.real[i] = t.real;
        weights->at[i] = t.weight;
    }
    return c;
}

/* Where a row is stretched, a vector's 2 * VECTOR taps fall on at most VECTOR / 2 + 2 cells of the
 * input. So those are gathered as they are, each once, and this interpolates between them. */
DEVICE vector stretch(arguments args, const cells *output, vector in) {
    const index_t first = tap_of(args, 0, output->index[0], 0).index;
    vector out;
    EACH_CELL(i) {
        const tap below = tap_of(args, 0, output->index[i], 0);
        float low = in.at[0], high = in.at[1];
        UNROLL
        for (int k = 1; k <= i / 2 + 1; k++) { /* registers cannot be indexed */
            const float here = in.at[k], next = in.at[k + 1];
            low = below.index - first >= k ? here : low;
            high = below.index - first >= k ? next : high;
        }
        out.at[i] = below.weight * low + tap_of(args, 0, output->index[i], 1).weight * high;
    }
    return out;
}

/* Counts like an odometer. */
DEVICE void next_tap(arguments args, int numbers[RANK]) {
    bool carry = true;
    UNROLL
    for (int l = 0; l < RANK; l++) {
        if (known_taps[l] == 1) continue;
        numbers[l] += carry;
        carry = numbers[l] == (known_taps[l] ? known_taps[l] : args->loops[l].map.taps);
        if (carry) numbers[l] = 0;
    }
}

DEVICE total_t add_tap(arguments args, total_t total, float v, float weight, bool real) {
    if (MAX_POOL) return real ? pt_max((float)total, v) : total;
    return real ? total + weight * v : AVERAGE_POOL ? total : args->fill;
}

/* operation(before(input)) */
DEVICE vector gather(arguments args, const position *p, int along, const cells *output) {
    total_t totals[VECTOR];
    EACH_CELL(i) totals[i] = MAX_POOL ? NEGATIVE_INFINITY : -0.0F;
    int numbers[RANK] = {0};
    UNROLL_TAPS
    for (index_t n = 0; n < (ALL_TAPS ? ALL_TAPS : args->taps); n++, next_tap(args, numbers)) {
        position from = *p;
        float weight = 1.0F;
        bool real = true;
        UNROLL
        for (int l = 0; l < RANK; l++) {
            if (l == along) continue;
            const tap t = tap_of(args, l, p->at[l], numbers[l]);
            from.at[l] = t.index;
            weight *= t.weight;
            real &= t.real;
        }
        vector weights, held[TENSORS];
        const cells c = map_cells(args, along, output, numbers[along], &weights);
        load_tensors(args, 1 << INPUT | BEFORE_READS, &from, along, &c, held);
        const vector v = before_steps(args, held);
        EACH_CELL(i)
        totals[i] = add_tap(args, totals[i], v.at[i], weight * weights.at[i], real & c.real[i]);
    }
    vector result;
    EACH_CELL(i) result.at[i] = (float)totals[i];
    return STRETCHES ? stretch(args, output, result) : result;
}

/* For a vector along loop 0. `held` has the staged tensors. */
DEVICE void write_output(arguments args, const position *p, const cells *c, vector held[TENSORS]) {
    const unsigned direct = (THEN_READS | (MAPPED ? 0 : 1 << INPUT | BEFORE_READS)) & ~STAGED;
    packed fetched[TENSORS];
    fetch_tensors(args, direct, p, 0, c, fetched);
    if (MAPPED && !(STAGED >> INPUT & 1)) held[INPUT] = gather(args, p, 0, c);
    unpack_tensors(direct, 0, fetched, held);
    const vector v = MAPPED ? held[INPUT] : before_steps(args, held);
    store_vector(row_of(args, OUTPUT, p, 0), c, then_steps(args, held, v));
}

#endif
