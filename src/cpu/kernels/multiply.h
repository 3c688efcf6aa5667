/* The product: a register tile of output channels by vectors of pixels, with broadcast weights. */
#ifndef PT_CPU_MULTIPLY_H
#define PT_CPU_MULTIPLY_H

#include "vector.h"

/* The widest strip whose sums leave registers for the shorter side's factors and one more. */
#if REGISTERS == 32
#define BEST_ROWS 8
#define STRIP(rows) ((rows) <= 3 ? 8 : 24 / (rows))
#else
#define BEST_ROWS 6
#define STRIP(rows) ((rows) == 1 ? 8 : 12 / (rows))
#endif
enum { MAX_STRIP = 8 };

/* `rows` and `width` are constants here, so the arrays are registers. */
PT_INLINE void multiply_tile(const pt_product *product, int64_t first, int rows, int width) {
    vec sums[BEST_ROWS][MAX_STRIP];
    UNROLL
    for (int r = 0; r < rows; r++) {
        UNROLL
        for (int v = 0; v < width; v++) sums[r][v] = splat(0);
    }

    const float *input = product->input + first * LANES, *weight = product->weight;
    const pt_term *term = product->terms, *end = term + product->term_count;
    for (; term != end; term++) {
        const float *x = input + term->input, *w = weight + term->weight;
        UNROLL
        for (int i = 0; i < rows * width; i++) {
            const int r = rows >= width ? i / width : i % rows;
            const int64_t v = rows >= width ? i % width : i / rows;
            sums[r][v] = multiply_add(splat(w[r]), load(x + v * LANES), sums[r][v]);
        }
    }

    float *to = product->sums + first * LANES;
    const float *bias = product->bias;
    const int64_t pitch = product->pitch;
    const bool accumulate = product->accumulate;
    UNROLL
    for (int r = 0; r < rows; r++, to += pitch) {
        const vec last = splat(bias ? bias[r] : 0);
        UNROLL
        for (int64_t v = 0; v < width; v++) {
            const vec sum = accumulate ? sums[r][v] + load(to + v * LANES) : sums[r][v];
            store(to + v * LANES, sum + last);
        }
    }
}

PT_INLINE void multiply_rows(const pt_product *product, int rows) {
    const int strip = STRIP(rows);
    for (int64_t first = 0; first < product->vectors;) {
        /* The last two strips share what is left: a narrow one has too few sums to fill the FMAs.
         */
        const int64_t left = product->vectors - first;
        const int64_t width = left >= 2L * strip ? strip : left > strip ? (left + 1) / 2 : left;
#define WIDTH(n)                                                                                   \
    if ((n) <= strip && width == (n)) multiply_tile(product, first, rows, n)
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

static void multiply(const pt_product *product) {
    switch (product->rows) {
    case 1: multiply_rows(product, 1); break;
    case 2: multiply_rows(product, 2); break;
    case 3: multiply_rows(product, 3); break;
    case 4: multiply_rows(product, 4); break;
    case 5: multiply_rows(product, 5); break;
#if BEST_ROWS == 8
    case 6: multiply_rows(product, 6); break;
    case 7: multiply_rows(product, 7); break;
#endif
    default: multiply_rows(product, BEST_ROWS); break;
    }
}

#endif
