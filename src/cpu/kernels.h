/* The inner loops, as a table of functions for each instruction set. They know nothing
 * of layers. */
#ifndef PT_CPU_KERNELS_H
#define PT_CPU_KERNELS_H

#include "core/portable.h"
#include "polytap.h"

enum {
    PT_LINE = 16,        /* floats in a cache line, and in the widest vector */
    PT_MAX_ROWS = 8,     /* output channels in a product */
    PT_MAX_COLUMN = 7,   /* taps in one column of a kernel */
    PT_COLUMN_LINES = 8, /* lines multiplied together, where there are columns */
    PT_MAX_AHEAD = 4096,
    PT_MAX_COPY_RANK = 9 /* group, channel, sample, and a pixel and a phase on each axis */
};

/* Where one term of a sum finds its two factors. */
typedef struct pt_term {
    int32_t input, weight;
} pt_term;

/* Addresses that products fetch into the cache as they go, `burst` at the start of each register
 * tile, and one every `gap` terms. */
typedef struct pt_ahead {
    uintptr_t *lines;
    int64_t count, fetched, burst, gap;
} pt_ahead;

/* For each row r and each pixel i,
 *
 *     sums[r * pitch + i] (+)= sum over terms of weight[term.weight + r] * input[term.input + i]
 *
 * and then bias[r] is added, if there is one. */
typedef struct pt_product {
    const pt_term *terms;
    const float *input, *weight, *bias;
    float *sums;
    int64_t term_count, rows, pixels, pitch;
    bool accumulate;

    /* Pixels are rounded up to whole vectors, unless `exact` is set. Then the last register tile
     * moves back to end on the last pixel, and overlaps the one before. So there must be at least a
     * tile of pixels, and the product must not accumulate. */
    bool exact;

    /* If not NULL, the sums go here as bfloat16s, and not to `sums`. The product must be exact. */
    uint16_t *narrow_sums;

    /* Unless `column` is 0, each run of that many terms is one column of the kernel, whose inputs
     * are `line` vectors apart. Every line is then computed only as far as the last one goes. */
    int64_t column, line;
    pt_ahead *ahead;
} pt_product;

/* One dimension of a copy, with its strides in elements. */
typedef struct pt_span {
    int64_t size, to, from;
} pt_span;

/* A strided copy, between equal types or with float32 on one side. It touches only the elements it
 * names. */
typedef struct pt_copy {
    void *to;
    const void *from;
    polytap_dtype to_dtype, from_dtype;
    int rank;
    pt_span spans[PT_MAX_COPY_RANK];
} pt_copy;

/* A step's two parameters: `each[i]` holds one for every value, or both are null. */
typedef struct pt_arguments {
    float all[2];
    const float *each[2];
} pt_arguments;

/* Rows of values for a step, with the pitches between them. `to` may be the very memory of `from`,
 * or of a parameter. */
typedef struct pt_rows {
    float *to;
    const float *from;
    int64_t count, width;
    int64_t to_pitch, from_pitch, each_pitch[2];
} pt_rows;

typedef struct pt_moments {
    double count, mean, squares; /* the sum of squared distances from the mean */
} pt_moments;

/* A pool over one dense volume. It takes the minimum if `sign` is -1. */
typedef struct pt_pool {
    bool average;
    float sign;
    int64_t in_size[3], out_size[3], window[3], stride[3];
} pt_pool;

typedef struct pt_kernels {
    const char *name;
    bool pairs;                      /* panel kernels multiply bfloat16s two at a time */
    bool narrows;                    /* products take `narrow_sums` and `narrow_input` */
    int64_t lanes, rows;             /* of a vector; of the best product */
    int64_t strips[PT_MAX_ROWS + 1]; /* the vectors that a product of so many rows takes at once */

    void (*multiply)(const pt_product *product);
    /* The same with a group in each lane: a weight, the bias and a pixel are each `pitch` floats,
     * of which `rows` are used. */
    void (*multiply_groups)(const pt_product *product);
    void (*copy)(const pt_copy *copy);
    void (*step)(polytap_step_kind kind, const pt_arguments *arguments, float *values,
                 int64_t count);
    void (*step_rows)(polytap_step_kind kind, const pt_arguments *arguments, const pt_rows *rows);
    void (*keep)(const float *mask, float *values, int64_t count); /* zeroes where the mask is 0 */
    pt_moments (*measure)(const float *values, int64_t count);
    void (*normalise)(double mean, float scale, float *values, int64_t count);

    /* `row` is scratch for an input row and two vectors. May read a vector past the end
     * of `from`. */
    void (*pool)(const pt_pool *pool, const float *from, float *row, float *to);

    const struct pt_panel_kernels *panel;
    const struct pt_pass_kernels *pass;
} pt_kernels;

/* Generic kernels have no instruction for pairs: they emulate it, so that any processor can test
 * them. */
extern const pt_kernels pt_kernels_generic, pt_kernels_generic_bf16, pt_kernels_avx2,
    pt_kernels_avx512, pt_kernels_avx512_bf16;

/* Chan's update: no cancellation, however far the means are from zero. */
static inline pt_moments pt_merge_moments(pt_moments a, pt_moments b) {
    if (a.count == 0) return b;
    if (b.count == 0) return a;
    const double count = a.count + b.count, gap = b.mean - a.mean, share = b.count / count;
    return (pt_moments){count, a.mean + gap * share,
                        a.squares + b.squares + gap * gap * a.count * share};
}

#endif
