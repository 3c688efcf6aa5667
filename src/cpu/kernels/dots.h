/* Dot products, for a large operand that is read once and so is not worth packing. */
#ifndef PT_CPU_DOTS_H
#define PT_CPU_DOTS_H

#include "convert.h"
#include "cpu/panel/kernels.h"
#include "vector.h"

enum {
    DOT_ROWS = 4,
    DOT_COLUMNS = 3,
    /* Bytes by which a row's prefetches lead. Whole long rows would leave the L1 cache unread. */
    DOT_LEAD = 1024,
    DOT_CHUNK = 128 * LANES /* short enough for each lane's float32 sum */
};

PT_INLINE vec load_as(const char *from, polytap_dtype dtype) {
    if (dtype == POLYTAP_FLOAT32) return load((const float *)from);
#if LANES == 16
    const __m256i halves = _mm256_loadu_si256((const void *)from);
    if (dtype == POLYTAP_FLOAT16) return _mm512_cvtph_ps(halves);
    return (vec)_mm512_slli_epi32(_mm512_cvtepu16_epi32(halves), 16);
#elif LANES == 8
    const __m128i halves = _mm_loadu_si128((const void *)from);
    if (dtype == POLYTAP_FLOAT16) return _mm256_cvtph_ps(halves);
    return (vec)_mm256_slli_epi32(_mm256_cvtepu16_epi32(halves), 16);
#else
    const uint16_t *halves = (const uint16_t *)from;
    float lanes[LANES];
    for (int i = 0; i < LANES; i++)
        lanes[i] = dtype == POLYTAP_FLOAT16 ? from_float16(halves[i]) : from_bfloat16(halves[i]);
    return load(lanes);
#endif
}

#define ACROSS(lane, distance) ((lane) ^ (distance))
PT_INLINE float sum_of_lanes(vec v) {
#if LANES >= 16
    v += SHUFFLE(v, v, EACH_LANE(ACROSS, 8));
#endif
#if LANES >= 8
    v += SHUFFLE(v, v, EACH_LANE(ACROSS, 4));
#endif
    v += SHUFFLE(v, v, EACH_LANE(ACROSS, 2));
    return v[0] + v[1];
}

PT_INLINE void add_dot_terms(vec sums[DOT_ROWS][DOT_COLUMNS], const vec *x, const char *const *rows,
                             int64_t offset, polytap_dtype dtype, int columns) {
    UNROLL
    for (int r = 0; r < DOT_ROWS; r++) {
        const vec row = load_as(rows[r] + offset, dtype);
        UNROLL
        for (int c = 0; c < columns; c++) sums[r][c] = multiply_add(row, x[c], sums[r][c]);
    }
}

/* Terms [first, end) of a tile. Past the last row, that row is multiplied again and not stored. */
PT_INLINE void dot_tile(const pt_dots *d, int64_t row, int64_t column, int64_t first, int64_t end,
                        polytap_dtype dtype, int columns) {
    const int64_t bytes = dtype == POLYTAP_FLOAT32 ? 4 : 2;
    const int64_t next_tile = DOT_ROWS * d->row_pitch * bytes, pitch = d->column_pitch;
    const int64_t length = d->depth * bytes, lead = pt_lesser(length, DOT_LEAD);
    const float *from = d->columns + column * pitch;
    const char *rows[DOT_ROWS];
    vec sums[DOT_ROWS][DOT_COLUMNS], x[DOT_COLUMNS];
    UNROLL
    for (int r = 0; r < DOT_ROWS; r++) {
        rows[r] =
            (const char *)d->rows + pt_lesser(row + r, d->row_count - 1) * d->row_pitch * bytes;
        sums[r][0] = sums[r][1] = sums[r][2] = splat(0);
    }
    int64_t k = first;
    for (; k + LANES <= end; k += LANES) {
        UNROLL
        for (int c = 0; c < columns; c++) x[c] = load_once(from + c * pitch + k);
        /* Near its end, a row prefetches the start of the next tile's. */
        const int64_t ahead =
            k * bytes + lead + (k * bytes + lead < length ? 0 : next_tile - length);
        UNROLL
        for (int r = 0; r < DOT_ROWS; r++) fetch_line((uintptr_t)rows[r] + ahead);
        add_dot_terms(sums, x, rows, k * bytes, dtype, columns);
    }
    if (k < end) {
        float ends[DOT_ROWS][LANES] = {{0}};
        UNROLL
        for (int r = 0; r < DOT_ROWS; r++) {
            memcpy(ends[r], rows[r] + k * bytes, (size_t)((end - k) * bytes));
            rows[r] = (const char *)ends[r];
        }
        UNROLL
        for (int c = 0; c < columns; c++) x[c] = load_first(from + c * pitch + k, end - k);
        add_dot_terms(sums, x, rows, 0, dtype, columns);
    }
    UNROLL
    for (int r = 0; r < DOT_ROWS; r++) {
        UNROLL
        for (int c = 0; c < columns; c++)
            if (row + r < d->row_count)
                d->sums[(column + c) * d->sum_pitch + row + r] += sum_of_lanes(sums[r][c]);
    }
}

PT_INLINE void dots_as(const pt_dots *d, polytap_dtype dtype) {
    for (int64_t row = 0; row < d->row_count; row += DOT_ROWS) {
        for (int64_t first = 0; first < d->depth; first += DOT_CHUNK) {
            const int64_t end = pt_lesser(first + DOT_CHUNK, d->depth);
            for (int64_t column = 0; column < d->column_count; column += DOT_COLUMNS) {
                switch (d->column_count - column) {
                case 1: dot_tile(d, row, column, first, end, dtype, 1); break;
                case 2: dot_tile(d, row, column, first, end, dtype, 2); break;
                default: dot_tile(d, row, column, first, end, dtype, DOT_COLUMNS); break;
                }
            }
        }
    }
}

static void dots(const pt_dots *d) {
    if (d->dtype == POLYTAP_FLOAT32) dots_as(d, POLYTAP_FLOAT32);
    else if (d->dtype == POLYTAP_FLOAT16) dots_as(d, POLYTAP_FLOAT16);
    else dots_as(d, POLYTAP_BFLOAT16);
}

#endif
