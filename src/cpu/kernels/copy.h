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
            else if (row.to == 1 && row.from == 2)                                                 \
                for (int64_t i = 0; i < row.size; i++) y[i] = convert(x[2 * i]);                   \
            else if (row.to == 1 && row.from == 0)                                                 \
                for (int64_t i = 0; i < row.size; i++) y[i] = convert(x[0]);                       \
            else                                                                                   \
                for (int64_t i = 0; i < row.size; i++) y[i * row.to] = convert(x[i * row.from]);   \
        }                                                                                          \
    }

ELEMENTWISE(copy_floats, float, float, (float))
ELEMENTWISE(copy_halves, uint16_t, uint16_t, (uint16_t))
ELEMENTWISE(widen_float16, float, uint16_t, from_float16)
ELEMENTWISE(widen_bfloat16, float, uint16_t, from_bfloat16)
ELEMENTWISE(narrow_float16, uint16_t, float, to_float16)
ELEMENTWISE(narrow_bfloat16, uint16_t, float, to_bfloat16)

/* Of count <= 2 * LANES floats. */
PT_INLINE void narrow_vectors(uint16_t *to, const float *from, int64_t count) {
    const vec low = count >= LANES ? load(from) : load_first(from, count);
    const vec high = count == 2L * LANES ? load(from + LANES)
                     : count > LANES     ? load_first(from + LANES, count - LANES)
                                         : low;
    store_bfloat16s(to, low, high, count);
}

/* These two copy contiguous rows of a few vectors, which a compiler's loop would finish one element
 * at a time. */
static void narrow_bfloat16_rows(void *to, const void *from, pt_span rows, pt_span row) {
    for (int64_t r = 0; r < rows.size; r++) {
        uint16_t *y = (uint16_t *)to + r * rows.to;
        const float *x = (const float *)from + r * rows.from;
        int64_t i = 0;
        for (; i + 2L * LANES <= row.size; i += 2L * LANES)
            narrow_vectors(y + i, x + i, 2L * LANES);
        if (i < row.size) narrow_vectors(y + i, x + i, row.size - i);
    }
}

static void widen_bfloat16_rows(void *to, const void *from, pt_span rows, pt_span row) {
    for (int64_t r = 0; r < rows.size; r++) {
        float *y = (float *)to + r * rows.to;
        const uint16_t *x = (const uint16_t *)from + r * rows.from;
        int64_t i = 0;
        for (; i + LANES <= row.size; i += LANES) store(y + i, load_bfloat16s(x + i, LANES));
        if (i < row.size) store_first(y + i, load_bfloat16s(x + i, row.size - i), row.size - i);
    }
}

/* The first `count` of x[0], x[stride], x[2 * stride] and so on, for a constant stride of at
 * most 2. */
PT_INLINE vec load_every(const float *x, int stride, int64_t count) {
    if (stride == 0) return splat(*x);
    if (stride == 1) return load_first(x, count);
    const int64_t reach = 2 * count - 1;
    const vec low = load_first(x, pt_lesser(reach, LANES));
    const vec high = reach > LANES ? load_first(x + LANES, reach - LANES) : low;
    return SHUFFLE(low, high, EACH_LANE(EVERY_OTHER, 0));
}

PT_INLINE void copy_every(float *to, const float *from, pt_span rows, int64_t size, int stride) {
    /* With a stride of 2, the last whole vector would read past the last element. */
    const int64_t whole = (stride == 2 ? size - 1 : size) / LANES * LANES;
    for (int64_t r = 0; r < rows.size; r++) {
        float *y = to + r * rows.to;
        const float *x = from + r * rows.from;
        for (int64_t i = 0; i < whole; i += LANES) {
            const float *at = x + i * stride;
            store(y + i, stride == 0 ? splat(*x)
                         : stride == 1
                             ? load(at)
                             : SHUFFLE(load(at), load(at + LANES), EACH_LANE(EVERY_OTHER, 0)));
        }
        if (whole < size)
            store_first(y + whole, load_every(x + whole * stride, stride, size - whole),
                        size - whole);
    }
}

static void copy_rows(void *to, const void *from, pt_span rows, pt_span row) {
    switch (row.from) {
    case 0: copy_every(to, from, rows, row.size, 0); break;
    case 1: copy_every(to, from, rows, row.size, 1); break;
    default: copy_every(to, from, rows, row.size, 2); break;
    }
}

static plane_copier *elementwise(polytap_dtype to, polytap_dtype from) {
    if (to == from) return to == POLYTAP_FLOAT32 ? copy_floats : copy_halves;
    if (to == POLYTAP_FLOAT32) return from == POLYTAP_FLOAT16 ? widen_float16 : widen_bfloat16;
    return to == POLYTAP_FLOAT16 ? narrow_float16 : narrow_bfloat16;
}

PT_INLINE int64_t bytes_of(polytap_dtype dtype) { return dtype == POLYTAP_FLOAT32 ? 4 : 2; }

/* memset() writes whole cache lines without reading them first, which vector stores cannot. */
static void fill_long_rows(const pt_copy *copy, char *to, const char *from, pt_span rows,
                           pt_span row) {
    static const float zero = 0;
    const int64_t to_bytes = bytes_of(copy->to_dtype), from_bytes = bytes_of(copy->from_dtype);
    for (int64_t r = 0; r < rows.size; r++) {
        char *y = to + r * rows.to * to_bytes;
        const char *x = from + r * rows.from * from_bytes;
        if (memcmp(x, &zero, (size_t)from_bytes) == 0) memset(y, 0, (size_t)(row.size * to_bytes));
        else elementwise(copy->to_dtype, copy->from_dtype)(y, x, (pt_span){1, 0, 0}, row);
    }
}

/* A float16 side is converted a block at a time, in the direction in which it is contiguous. */
static void transpose_float16(const pt_copy *copy, void *to, const void *from, pt_span rows,
                              pt_span row) {
    enum { BLOCK = 2048 };
    _Alignas(64) float widened[BLOCK], turned[BLOCK];
    const int64_t height = pt_lesser(rows.size, row.size >= 64 && rows.size < 64 ? 32 : 64);
    const int64_t width = BLOCK / height / PT_LINE * PT_LINE;
    for (int64_t r = 0; r < rows.size; r += height) {
        for (int64_t i = 0; i < row.size; i += width) {
            pt_span down = {pt_lesser(height, rows.size - r), rows.to, 1};
            pt_span along = {pt_lesser(width, row.size - i), 1, row.from};
            const int64_t source = i * row.from + r, target = r * rows.to + i;
            const float *x = widened;
            if (copy->from_dtype == POLYTAP_FLOAT32) x = (const float *)from + source;
            else {
                elementwise(POLYTAP_FLOAT32, copy->from_dtype)(
                    widened, (const uint16_t *)from + source,
                    (pt_span){along.size, height, row.from}, (pt_span){down.size, 1, 1});
                along.from = height;
            }
            if (copy->to_dtype == POLYTAP_FLOAT32) {
                transpose((float *)to + target, x, down, along);
                continue;
            }
            down.to = width;
            transpose(turned, x, down, along);
            elementwise(copy->to_dtype, POLYTAP_FLOAT32)((uint16_t *)to + target, turned,
                                                         (pt_span){down.size, rows.to, width},
                                                         (pt_span){along.size, 1, 1});
        }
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

/* Null stands for transpose_float16(). */
static plane_copier *choose_copier(const pt_copy *copy, pt_span *spans, int rank) {
    const pt_span row = spans[rank - 1];
    const bool floats = copy->from_dtype == POLYTAP_FLOAT32 && copy->to_dtype == POLYTAP_FLOAT32;
    const bool from_bf16 = copy->from_dtype == POLYTAP_BFLOAT16;
    const bool to_bf16 = copy->to_dtype == POLYTAP_BFLOAT16;
    for (int i = 0; i < rank - 1 && row.to == 1 && row.from != 1 && row.from != 0; i++) {
        if (spans[i].from != 1 || spans[i].size < 3) continue;
        if (!floats && (spans[i].size < 8 || row.size < 4)) continue;
        move_span(spans, i, rank - 2);
        if (floats) return can_interleave(spans[rank - 2], row) ? interleave : transpose;
        if (from_bf16) return to_bf16 ? transpose_bfloat16 : transpose_from_bfloat16;
        return to_bf16 ? transpose_to_bfloat16 : NULL;
    }
    if (from_bf16 != to_bf16 && row.to == 1 && row.from == 1 && row.size >= LANES / 2 &&
        row.size <= 16L * LANES)
        return from_bf16 ? widen_bfloat16_rows : narrow_bfloat16_rows;
    if (floats && row.to == 1 && row.from >= 0 && row.from <= 2 && row.size > 2) return copy_rows;
    if (row.size < 4 && spans[rank - 2].size > row.size) move_span(spans, rank - 2, rank - 1);
    return elementwise(copy->to_dtype, copy->from_dtype);
}

static void copy_strided(const pt_copy *copy) {
    for (int i = 0; i < copy->rank; i++)
        if (copy->spans[i].size <= 0) return;
    pt_span spans[PT_MAX_COPY_RANK];
    const int rank = simplify(copy, spans);
    plane_copier *copier = choose_copier(copy, spans, rank);

    enum { LONG_ROW = 4096 };
    const pt_span row = spans[rank - 1];
    const bool fills = row.to == 1 && row.from == 0 && row.size >= LONG_ROW;

    const int64_t to_bytes = bytes_of(copy->to_dtype), from_bytes = bytes_of(copy->from_dtype);
    int64_t index[PT_MAX_COPY_RANK] = {0}, to = 0, from = 0;
    for (;;) {
        char *y = (char *)copy->to + to * to_bytes;
        const char *x = (const char *)copy->from + from * from_bytes;
        if (fills) fill_long_rows(copy, y, x, spans[rank - 2], row);
        else if (copier) copier(y, x, spans[rank - 2], row);
        else transpose_float16(copy, y, x, spans[rank - 2], row);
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
