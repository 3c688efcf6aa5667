/* Copies whose source is contiguous across `rows` and whose target is contiguous along `row`:
 * packing weights, reading and writing channels-last tensors, and interleaving phases. */
#ifndef PT_CPU_TRANSPOSE_H
#define PT_CPU_TRANSPOSE_H

#include "bfloat16.h"

/* Turns a power of two of vectors into lane 0 of each, then lane 1 of each, and so on. */
PT_INLINE void zip(vec *v, int64_t count) {
#if LANES == 8
    /* AVX2's cheap shuffles stay within each half of a vector, so halves change places only once.
     */
    if (count == LANES) {
        vec twos[LANES], fours[LANES];
        UNROLL
        for (int i = 0; i < LANES; i += 2) {
            twos[i] = _mm256_unpacklo_ps(v[i], v[i + 1]);
            twos[i + 1] = _mm256_unpackhi_ps(v[i], v[i + 1]);
        }
        UNROLL
        for (int i = 0; i < LANES; i += 2) {
            const int first = i / 4 * 4 + i / 2 % 2;
            fours[i] = _mm256_shuffle_ps(twos[first], twos[first + 2], 0x44);
            fours[i + 1] = _mm256_shuffle_ps(twos[first], twos[first + 2], 0xEE);
        }
        UNROLL
        for (int i = 0; i < 4; i++) {
            v[i] = _mm256_permute2f128_ps(fours[i], fours[i + 4], 0x20);
            v[i + 4] = _mm256_permute2f128_ps(fours[i], fours[i + 4], 0x31);
        }
        return;
    }
#endif
    UNROLL
    for (int64_t done = 1; done < count; done *= 2) {
        vec next[LANES];
        UNROLL
        for (int64_t i = 0; i < count / 2; i++) {
            next[2 * i] = SHUFFLE(v[i], v[i + count / 2], EACH_LANE(ZIP, 0));
            next[2 * i + 1] = SHUFFLE(v[i], v[i + count / 2], EACH_LANE(ZIP, 1));
        }
        UNROLL
        for (int64_t i = 0; i < count; i++) v[i] = next[i];
    }
}

/* The same for three vectors: the first two take their places, then the third fills the gaps. */
#define PLACE(lane, part) ((part)*LANES + (lane))
#define FIRST_TWO(lane, part) (PLACE(lane, part) / 3 + (PLACE(lane, part) % 3 == 1) * LANES)
#define THIRD(lane, part) (PLACE(lane, part) % 3 == 2 ? LANES + PLACE(lane, part) / 3 : (lane))
#define WEAVE(part) SHUFFLE(SHUFFLE(a, b, EACH_LANE(FIRST_TWO, part)), c, EACH_LANE(THIRD, part))
PT_INLINE void zip_three(vec *v) {
    const vec a = v[0], b = v[1], c = v[2];
    v[0] = WEAVE(0);
    v[1] = WEAVE(1);
    v[2] = WEAVE(2);
}

/* Interleaves `count` elements, at most a vector, of each of a constant number of sources. */
PT_INLINE void interleave_vectors(float *to, const float *from, int64_t pitch, int sources,
                                  int64_t count) {
    vec v[LANES];
    UNROLL
    for (int i = 0; i < sources; i++)
        v[i] = count == LANES ? load(from + i * pitch) : load_first(from + i * pitch, count);
    if (sources == 3) zip_three(v);
    else zip(v, sources);
    UNROLL
    for (int64_t i = 0; i < sources; i++) {
        const int64_t left = count * sources - i * LANES;
        if (left >= LANES) store(to + i * LANES, v[i]);
        else if (left > 0) store_first(to + i * LANES, v[i], left);
    }
}

PT_INLINE void interleave_row(float *to, const float *from, int64_t pitch, int sources,
                              int64_t size) {
    int64_t i = 0;
    for (; i + LANES <= size; i += LANES)
        interleave_vectors(to + i * sources, from + i, pitch, sources, LANES);
    if (i < size) interleave_vectors(to + i * sources, from + i, pitch, sources, size - i);
}

/* Whether the target's rows adjoin, and interleave() has shuffles for their length. */
PT_INLINE bool can_interleave(pt_span rows, pt_span row) {
    return rows.to == row.size && (row.size <= 4 || (row.size == 8 && LANES >= 8));
}

static void interleave(void *to, const void *from, pt_span rows, pt_span row) {
    switch (row.size) {
    case 2: interleave_row(to, from, row.from, 2, rows.size); break;
    case 3: interleave_row(to, from, row.from, 3, rows.size); break;
#if LANES >= 8
    case 8: interleave_row(to, from, row.from, 8, rows.size); break;
#endif
    default: interleave_row(to, from, row.from, 4, rows.size); break;
    }
}

/* Which sides of a transpose are bfloat16. The others are float32. */
enum { NARROW_SOURCE = 1, NARROW_TARGET = 2 };

/* Row i of a block's source, or zeros from `width` on. */
PT_INLINE vec load_source(const void *from, int64_t pitch, int64_t i, int64_t height, int64_t width,
                          int narrow) {
    if (i >= width) return splat(0);
    if (narrow & NARROW_SOURCE) return load_bfloat16s((const uint16_t *)from + i * pitch, height);
    const float *row = (const float *)from + i * pitch;
    const vec v = height == LANES ? load(row) : load_first(row, height);
    return narrow & NARROW_TARGET ? round_to_bfloat16(v) : v;
}

/* A narrow target's elements move in pairs, so its block is twice as wide for the same shuffles. */
PT_INLINE void transpose_block(void *to, int64_t to_pitch, const void *from, int64_t from_pitch,
                               int64_t height, int64_t width, int narrow) {
    vec v[LANES];
    UNROLL
    for (int64_t i = 0; i < LANES; i++)
        v[i] = narrow & NARROW_TARGET
                   ? pair_up(load_source(from, from_pitch, 2 * i, height, width, narrow),
                             load_source(from, from_pitch, 2 * i + 1, height, width, narrow))
                   : load_source(from, from_pitch, i, height, width, narrow);
    zip(v, LANES);
    UNROLL
    for (int i = 0; i < LANES; i++) {
        if (i >= height) continue;
        if (narrow & NARROW_TARGET) store_pairs((uint16_t *)to + i * to_pitch, v[i], width);
        else if (width == LANES) store((float *)to + i * to_pitch, v[i]);
        else store_first((float *)to + i * to_pitch, v[i], width);
    }
}

PT_INLINE void transpose_as(char *to, const char *from, pt_span rows, pt_span row, int narrow) {
    const int64_t to_bytes = narrow & NARROW_TARGET ? 2 : 4, widest = sizeof(vec) / to_bytes;
    const int64_t from_bytes = narrow & NARROW_SOURCE ? 2 : 4;
    for (int64_t r = 0; r < rows.size; r += LANES) {
        for (int64_t i = 0; i < row.size; i += widest) {
            char *y = to + (r * rows.to + i) * to_bytes;
            const char *x = from + (i * row.from + r) * from_bytes;
            const int64_t height = pt_lesser(rows.size - r, LANES);
            const int64_t width = pt_lesser(row.size - i, widest);
            if (height == LANES && width == widest)
                transpose_block(y, opaque(rows.to), x, opaque(row.from), LANES, widest, narrow);
            else transpose_block(y, opaque(rows.to), x, opaque(row.from), height, width, narrow);
        }
    }
}

#define TRANSPOSE(name, narrow)                                                                    \
    static void name(void *to, const void *from, pt_span rows, pt_span row) {                      \
        transpose_as(to, from, rows, row, narrow);                                                 \
    }
TRANSPOSE(transpose, 0)
TRANSPOSE(transpose_from_bfloat16, NARROW_SOURCE)
TRANSPOSE(transpose_to_bfloat16, NARROW_TARGET)
TRANSPOSE(transpose_bfloat16, NARROW_SOURCE | NARROW_TARGET)

#endif
