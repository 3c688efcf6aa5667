/* The strided copy behind all packing and storing. It sorts and merges the dimensions, picks a loop
 * for the innermost two, and counts through the rest. */
#ifndef PT_CPU_COPY_H
#define PT_CPU_COPY_H

#include "convert.h"
#include "transpose.h"

typedef void plane_copier(void *to, const void *from, pt_span rows, pt_span row);

#define ELEMENTWISE(name, to_type, from_type, convert)                                             \
    static void name(void *to, const void *from, pt_span rows, pt_span row) {                      \
        typedef to_type target;                                                                    \
        for (int64_t r = 0; r < rows.size; r++) {                                                  \
            target *restrict y = (target *)to + r * rows.to;                                       \
            const from_type *restrict x = (const from_type *)from + r * rows.from;                 \
            if (row.to == 1 && row.from == 1)                                                      \
                for (int64_t i = 0; i < row.size; i++) y[i] = convert(x[i]);                       \
            else                                                                                   \
                for (int64_t i = 0; i < row.size; i++) y[i * row.to] = convert(x[i * row.from]);   \
        }                                                                                          \
    }

ELEMENTWISE(copy_floats, float, float, (float))
ELEMENTWISE(widen_float16, float, uint16_t, from_float16)
ELEMENTWISE(widen_bfloat16, float, uint16_t, from_bfloat16)
ELEMENTWISE(narrow_float16, uint16_t, float, to_float16)
ELEMENTWISE(narrow_bfloat16, uint16_t, float, to_bfloat16)

/* The first `count` of x[0], x[step], x[2 * step] and so on, for a constant step of at most 2. */
#define EVEN(lane, unused) (2 * (lane))
PT_INLINE vec load_every(const float *x, int step, int64_t count) {
    if (step == 0) return splat(*x);
    if (step == 1) return load_first(x, count);
    const int64_t reach = 2 * count - 1;
    const vec low = load_first(x, pt_lesser(reach, LANES));
    const vec high = reach > LANES ? load_first(x + LANES, reach - LANES) : low;
    return SHUFFLE(low, high, EACH_LANE(EVEN, 0));
}

PT_INLINE void copy_every(float *to, const float *from, pt_span rows, int64_t size, int step) {
    const int64_t whole = (size - 1) / LANES * LANES;
    for (int64_t r = 0; r < rows.size; r++) {
        float *y = to + r * rows.to;
        const float *x = from + r * rows.from;
        for (int64_t i = 0; i < whole; i += LANES) {
            const float *at = x + i * step;
            store(y + i, step == 0   ? splat(*x)
                         : step == 1 ? load(at)
                                     : SHUFFLE(load(at), load(at + LANES), EACH_LANE(EVEN, 0)));
        }
        store_first(y + whole, load_every(x + whole * step, step, size - whole), size - whole);
    }
}

static void copy_rows(void *to, const void *from, pt_span rows, pt_span row) {
    switch (row.from) {
    case 0: copy_every(to, from, rows, row.size, 0); break;
    case 1: copy_every(to, from, rows, row.size, 1); break;
    default: copy_every(to, from, rows, row.size, 2); break;
    }
}

/* Leaves at least two spans, in the order in which the target lies in memory. */
static int simplify(const pt_copy *copy, pt_span *spans) {
    int sorted = 0, rank = 0;
    for (int i = 0; i < copy->rank; i++) {
        if (copy->spans[i].size == 1) continue;
        int at = sorted++;
        for (; at > 0 && spans[at - 1].to < copy->spans[i].to; at--) spans[at] = spans[at - 1];
        spans[at] = copy->spans[i];
    }
    for (int i = 0; i < sorted; i++) {
        pt_span span = spans[i];
        if (rank > 0 && spans[rank - 1].to == span.size * span.to &&
            spans[rank - 1].from == span.size * span.from)
            span.size *= spans[--rank].size;
        spans[rank++] = span;
    }
    for (; rank < 2; rank++) {
        spans[1] = rank == 1 ? spans[0] : (pt_span){1, 1, 1};
        spans[0] = (pt_span){1, 0, 0};
    }
    return rank;
}

/* Moves one span inward, keeping the order of the others. */
static void move_span(pt_span *spans, int from, int to) {
    const pt_span span = spans[from];
    for (int i = from; i < to; i++) spans[i] = spans[i + 1];
    spans[to] = span;
}

static plane_copier *choose_copier(const pt_copy *copy, pt_span *spans, int rank) {
    const pt_span row = spans[rank - 1];
    if (copy->from_dtype == copy->to_dtype && row.to == 1) {
        for (int i = 0; i < rank - 1 && row.from != 1 && row.from != 0; i++) {
            if (spans[i].from != 1 || spans[i].size < 3) continue;
            move_span(spans, i, rank - 2);
            return can_interleave(spans[rank - 2], row) ? interleave : transpose;
        }
        if (row.from >= 0 && row.from <= 2 && row.size > 2) return copy_rows;
    }
    if (row.size < 4 && spans[rank - 2].size > row.size) move_span(spans, rank - 2, rank - 1);
    if (copy->from_dtype == POLYTAP_FLOAT16) return widen_float16;
    if (copy->from_dtype == POLYTAP_BFLOAT16) return widen_bfloat16;
    if (copy->to_dtype == POLYTAP_FLOAT16) return narrow_float16;
    if (copy->to_dtype == POLYTAP_BFLOAT16) return narrow_bfloat16;
    return copy_floats;
}

static void copy_strided(const pt_copy *copy) {
    for (int i = 0; i < copy->rank; i++)
        if (copy->spans[i].size <= 0) return;
    pt_span spans[PT_MAX_COPY_RANK];
    const int rank = simplify(copy, spans);
    plane_copier *copier = choose_copier(copy, spans, rank);

    const int64_t to_bytes = copy->to_dtype == POLYTAP_FLOAT32 ? 4 : 2;
    const int64_t from_bytes = copy->from_dtype == POLYTAP_FLOAT32 ? 4 : 2;
    int64_t index[PT_MAX_COPY_RANK] = {0}, to = 0, from = 0;
    for (;;) {
        copier((char *)copy->to + to * to_bytes, (const char *)copy->from + from * from_bytes,
               spans[rank - 2], spans[rank - 1]);
        int i = rank - 3;
        for (; i >= 0 && ++index[i] == spans[i].size; i--) {
            index[i] = 0;
            to -= (spans[i].size - 1) * spans[i].to;
            from -= (spans[i].size - 1) * spans[i].from;
        }
        if (i < 0) return;
        to += spans[i].to;
        from += spans[i].from;
    }
}

#endif
