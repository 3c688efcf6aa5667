/* The product: a register tile of output channels by vectors of pixels, with broadcast weights. */
#ifndef PT_CPU_MULTIPLY_H
#define PT_CPU_MULTIPLY_H

#include "bfloat16.h"
#include "vector.h"

/* A strip is the vectors of pixels in a register tile. It is as wide as the registers allow: they
 * hold the accumulators, the operands of the tile's shorter side, and one of the longer side. */
#if REGISTERS == 32
#define BEST_ROWS 8
#define STRIP(rows) ((rows) <= 3 ? 8 : 24 / (rows))
#else
#define BEST_ROWS 4
#define STRIP(rows) ((rows) == 1 ? 8 : 12 / (rows))
#endif
enum { MAX_STRIP = 8 };

/* Returns how many lines have now been fetched. */
PT_INLINE int64_t fetch_burst(const pt_ahead *ahead) {
    const int64_t end = pt_lesser(ahead->fetched + ahead->burst, ahead->count);
    for (int64_t i = ahead->fetched; i < end; i++) fetch_line(ahead->lines[i]);
    return end;
}

/* In all of these functions the sizes of the tile are constants, so the arrays are registers. */
PT_INLINE void add_term(vec accumulators[BEST_ROWS][MAX_STRIP], const float *x, const float *w,
                        int rows, int width) {
#ifdef __aarch64__
    /* An FMA takes any lane of a register, so one load brings the weights of four rows. */
    if (rows % LANES == 0) {
        vec weights[BEST_ROWS / LANES];
        UNROLL
        for (int i = 0; i < rows / LANES; i++) weights[i] = load_once(w + i * LANES);
        UNROLL
        for (int v = 0; v < width; v++) {
            const vec pixels = load_once(x + v * LANES);
            UNROLL
            for (int r = 0; r < rows; r++)
                accumulators[r][v] =
                    multiply_add_lane(pixels, weights[r / LANES], r % LANES, accumulators[r][v]);
        }
        return;
    }
#endif
    const bool tall = rows >= width;
    const int shorter = tall ? width : rows, longer = tall ? rows : width;
    vec held[MAX_STRIP];
    UNROLL
    for (int i = 0; i < shorter; i++) held[i] = tall ? load_once(x + i * LANES) : splat(w[i]);
    UNROLL
    for (int j = 0; j < longer; j++) {
        const vec streamed = tall ? splat(w[j]) : load_once(x + j * LANES);
        UNROLL
        for (int i = 0; i < shorter; i++) {
            vec *sum = tall ? &accumulators[j][i] : &accumulators[i][j];
            *sum = multiply_add(held[i], streamed, *sum);
        }
    }
}

PT_INLINE void store_sum(float *to, vec sum, bool accumulate, vec bias) {
    store(to, (accumulate ? sum + load(to) : sum) + bias);
}

PT_INLINE void store_narrow_sums(const pt_product *product, vec accumulators[BEST_ROWS][MAX_STRIP],
                                 int64_t first, int rows, int width) {
    uint16_t *to = product->narrow_sums + first;
    const float *bias = product->bias;
    const int64_t pitch = product->pitch;
    UNROLL
    for (int r = 0; r < rows; r++, to += pitch) {
        const vec last = splat(bias ? bias[r] : 0);
        UNROLL
        for (int v = 0; v < width; v += 2) {
            const int count = v + 1 < width ? 2 : 1;
            store_bfloat16s(to + v * LANES, accumulators[r][v] + last,
                            accumulators[r][v + count - 1] + last, count * LANES);
        }
    }
}

PT_INLINE void multiply_tile(const pt_product *product, int64_t first, int rows, int width) {
    vec accumulators[BEST_ROWS][MAX_STRIP];
    UNROLL
    for (int i = 0; i < rows * width; i++) accumulators[i / width][i % width] = splat(0);

    const float *input = product->input + first, *weight = product->weight;
    const pt_term *term = product->terms, *end = term + product->term_count;
    pt_ahead *ahead = product->ahead;
    int64_t fetched = fetch_burst(ahead);
    while (term != end) {
        const pt_term *pause = end;
        if (fetched < ahead->count) {
            fetch_line(ahead->lines[fetched++]);
            pause = term + pt_lesser(ahead->gap, end - term);
        }
        do add_term(accumulators, input + term->input, weight + term->weight, rows, width);
        while (++term != pause);
    }
    ahead->fetched = fetched;
    if (NARROWS && product->narrow_sums) {
        store_narrow_sums(product, accumulators, first, rows, width);
        return;
    }

    float *to = product->sums + first;
    const float *bias = product->bias;
    const int64_t pitch = product->pitch;
    const bool accumulate = product->accumulate;
    UNROLL
    for (int r = 0; r < rows; r++, to += pitch) {
        const vec last = splat(bias ? bias[r] : 0);
        UNROLL
        for (int v = 0; v < width; v++)
            store_sum(to + v * LANES, accumulators[r][v], accumulate, last);
    }
}

PT_INLINE void multiply_rows(const pt_product *product, int64_t first, int rows) {
    const int strip = STRIP(rows);
    const int64_t vectors = pt_ceil_div(product->pixels, LANES);
    while (first < vectors) {
        /* The last two strips share what is left, because a narrow one has too few accumulators to
         * hide the FMA's latency. */
        const int64_t left = vectors - first;
        const int64_t width = left >= 2L * strip ? strip : left > strip ? (left + 1) / 2 : left;
        const int64_t pixel =
            product->exact && width == left ? product->pixels - width * LANES : first * LANES;
#define WIDTH(n)                                                                                   \
    if ((n) <= strip && width == (n)) multiply_tile(product, pixel, rows, n)
        WIDTH(1);
        WIDTH(2);
        WIDTH(3);
        WIDTH(4);
        WIDTH(5);
        WIDTH(6);
        WIDTH(7);
        WIDTH(8);
#undef WIDTH
        first += width;
    }
}

PT_INLINE vec load_factor(const float *from, bool groups) {
    return groups ? load(from) : splat(*from);
}

/* With one row, every FMA would need a load of its own. So a tile is one vector from each of
 * several lines, and each load serves all the lines whose column of taps covers it. */
PT_INLINE void multiply_column(const pt_product *product, int64_t first, int height, bool groups) {
    vec accumulators[PT_COLUMN_LINES];
    UNROLL
    for (int i = 0; i < PT_COLUMN_LINES; i++) accumulators[i] = splat(0);

    const int64_t line = product->line * LANES, lane = groups ? first * LANES % product->pitch : 0;
    const pt_term *term = product->terms, *end = term + product->term_count;
    pt_ahead *ahead = product->ahead;
    int64_t fetched = fetch_burst(ahead);
    for (; term != end; term += height) {
        vec weights[PT_MAX_COLUMN];
        UNROLL
        for (int t = 0; t < height; t++)
            weights[t] = load_factor(product->weight + term[t].weight + lane, groups);
        for (int64_t t = 0; t < height && fetched < ahead->count; t += ahead->gap)
            fetch_line(ahead->lines[fetched++]);
        const float *x = product->input + first * LANES + term->input;
        UNROLL
        for (int j = 0; j < PT_COLUMN_LINES + height - 1; j++, x += line) {
            const vec streamed = load_once(x);
            UNROLL
            for (int t = 0; t < height; t++)
                if (j >= t && j - t < PT_COLUMN_LINES)
                    accumulators[j - t] = multiply_add(weights[t], streamed, accumulators[j - t]);
        }
    }
    ahead->fetched = fetched;

    float *to = product->sums + first * LANES;
    const vec bias = product->bias ? load_factor(product->bias + lane, groups) : splat(0);
    const bool accumulate = product->accumulate;
    UNROLL
    for (int i = 0; i < PT_COLUMN_LINES; i++)
        store_sum(to + i * line, accumulators[i], accumulate, bias);
}

/* Returns the first vector of the lines left over. */
PT_INLINE int64_t multiply_columns(const pt_product *product, bool groups) {
    if (product->column < 2) return 0;
    const int64_t vectors = pt_ceil_div(product->pixels * (groups ? product->pitch : 1), LANES);
    const int64_t used = (vectors - 1) % product->line + 1;
    const int64_t block = PT_COLUMN_LINES * product->line;
    int64_t first = 0;
    for (; first + block - product->line < vectors; first += block) {
        for (int64_t v = first; v < first + used; v++) {
            switch (product->column) {
            case 2: multiply_column(product, v, 2, groups); break;
            case 3: multiply_column(product, v, 3, groups); break;
            case 4: multiply_column(product, v, 4, groups); break;
            case 5: multiply_column(product, v, 5, groups); break;
            case 6: multiply_column(product, v, 6, groups); break;
            default: multiply_column(product, v, PT_MAX_COLUMN, groups); break;
            }
        }
    }
    return first;
}

static void multiply(const pt_product *product) {
    switch (product->rows) {
    case 1: multiply_rows(product, multiply_columns(product, false), 1); break;
    case 2: multiply_rows(product, 0, 2); break;
    case 3: multiply_rows(product, 0, 3); break;
#if BEST_ROWS == 8
    case 4: multiply_rows(product, 0, 4); break;
    case 5: multiply_rows(product, 0, 5); break;
    case 6: multiply_rows(product, 0, 6); break;
    case 7: multiply_rows(product, 0, 7); break;
#endif
    default: multiply_rows(product, 0, BEST_ROWS); break;
    }
}

PT_INLINE void multiply_group_tile(const pt_product *product, int64_t first, int64_t lane,
                                   int width) {
    vec accumulators[MAX_STRIP];
    UNROLL
    for (int i = 0; i < width; i++) accumulators[i] = splat(0);

    const int64_t pitch = product->pitch, at = first * pitch + lane;
    const pt_term *term = product->terms, *end = term + product->term_count;
    for (product->ahead->fetched = fetch_burst(product->ahead); term != end; term++) {
        const vec weight = load(product->weight + term->weight + lane);
        const float *x = product->input + term->input + at;
        UNROLL
        for (int i = 0; i < width; i++)
            accumulators[i] = multiply_add(weight, load(x + i * pitch), accumulators[i]);
    }

    float *to = product->sums + at;
    const vec bias = product->bias ? load(product->bias + lane) : splat(0);
    const bool accumulate = product->accumulate;
    UNROLL
    for (int i = 0; i < width; i++) store_sum(to + i * pitch, accumulators[i], accumulate, bias);
}

static void multiply_groups(const pt_product *product) {
    int64_t first = multiply_columns(product, true) * LANES / product->pitch;
    while (first < product->pixels) {
        const int64_t left = product->pixels - first;
        const int width = left >= MAX_STRIP ? MAX_STRIP : left >= 4 ? 4 : 1;
        for (int64_t lane = 0; lane < product->rows; lane += LANES) {
            if (width == MAX_STRIP) multiply_group_tile(product, first, lane, MAX_STRIP);
            else if (width == 4) multiply_group_tile(product, first, lane, 4);
            else multiply_group_tile(product, first, lane, 1);
        }
        first += width;
    }
}

#endif
