/* The inner loops of the panel family, as a table for each instruction set. All their vectors run
 * along the channels. */
#ifndef PT_CPU_PANEL_KERNELS_H
#define PT_CPU_PANEL_KERNELS_H

#include "core/portable.h"
#include "polytap.h"

/* Adjacent terms of a sum: `depth` inputs from offset `input` on, and as many rows of a panel from
 * offset `weight` on. Offsets count floats. */
typedef struct pt_stretch {
    int32_t input, weight, depth;
} pt_stretch;

typedef struct pt_range {
    uintptr_t at, end;
} pt_range;

/* Memory that products prefetch as they go, at a steady rate. The urgent ranges are the next
 * product's operands; what time they leave goes to the queue. */
enum { PT_URGENT_RANGES = 2, PT_QUEUED_RANGES = 96 };
typedef struct pt_prefetch {
    pt_range urgent[PT_URGENT_RANGES], queue[PT_QUEUED_RANGES];
    int next, count;
} pt_prefetch;

/* For each row r and each column c of one panel,
 *
 *     sums[r * pitch + c] = addend[r * addend_pitch + c] + sum over stretches s and k < s.depth of
 *                           input[rows[r] + s.input + k] * weight[s.weight + k * width + c]
 *
 * `columns` is rounded up to half a panel. The addend may be null, or the sums themselves.
 * With `narrow_sums` the results go there instead, as bfloat16s, which `pitch` then counts. */
typedef struct pt_panel_product {
    const float *input, *weight, *addend;
    float *sums;
    uint16_t *narrow_sums;
    const int32_t *rows;
    const pt_stretch *stretches;
    int64_t row_count, stretch_count, columns, pitch, addend_pitch;
    pt_prefetch *prefetch;
} pt_panel_product;

/* The inputs of some lines that are padding, and so are zeros that must not be read. Along a line
 * those are all but the inputs from `first` to `end`. Each line also has a bit for each run of taps
 * that reads nothing else. */
enum { PT_MOST_ROWS = 384, PT_SHORTEST_LINE = 5, PT_MOST_EDGE_RUNS = 64 };
typedef struct pt_edges {
    int64_t first, end;
    uint64_t empty_runs[PT_MOST_ROWS / PT_SHORTEST_LINE];
} pt_edges;

/* A product's rows come in lines of `length`, and its stretches in runs of `taps`. Within either,
 * the inputs are `spacing` apart. The sums of one line start `pitch` after those of the last. With
 * `narrow_input` the inputs are those bfloat16s instead, which the offsets then count. */
typedef struct pt_lines {
    int64_t length, taps, spacing, pitch;
    const uint16_t *narrow_input;
    const pt_edges *edges; /* may be null */
} pt_lines;

/* sums[c * sum_pitch + r] += the dot product of row r and column c, which both lie along k. */
typedef struct pt_dots {
    const void *rows;
    polytap_dtype dtype; /* the rows' */
    const float *columns;
    float *sums;
    int64_t row_count, row_pitch, column_count, column_pitch, sum_pitch, depth;
} pt_dots;

/* Moves rows of a panel from [input channel][tap] to [tap][input channel]. With `pairs` the values
 * are bfloat16s, and those of each two channels go into one float's bits, the first below. */
typedef struct pt_placement {
    float *to;
    const float *from;
    int64_t channels, taps, tap_pitch;
    bool pairs;
} pt_placement;

/* Transforms weights to as many as PT_POINT_GROUP points. For each point p and i < count,
 *
 *     to[p * count + i] = sum over t of factors[t * PT_POINT_GROUP + p] * from[taps[t] + i]
 *
 * `count` is a multiple of a panel's width, and all PT_POINT_GROUP results are written.
 *
 * In two axes, a group is a row of PT_POINT_ROW points. The taps are first combined down each
 * column, and then along the row. So the factors are one for each row of taps, and then
 * [column of taps][point]. */
enum { PT_POINT_GROUP = 6, PT_POINT_ROW = 5 };
typedef struct pt_tap_mix {
    float *to;
    const float *from, *factors;
    const int32_t *taps;
    int64_t tap_count, count;
} pt_tap_mix;

typedef enum pt_transform_kind {
    PT_WINOGRAD,
    PT_WINOGRAD_2D,
    PT_FOURIER_16,
    PT_FOURIER_32,
    PT_TRANSFORMS
} pt_transform_kind;

/* Winograd's points are plus and minus these two, infinity, and 0 as a sixth. They are exact in
 * float32, and near those that amplify rounding errors least: 2.2 times on each axis for 6 points,
 * and 1.6 times for 5. With 6 on each of two axes, a deep model's error is over twice PyTorch's. */
#define PT_WINOGRAD_NEAR(points) ((points) == 6 ? 0.6875F : 0.375F)
#define PT_WINOGRAD_FAR(points) ((points) == 6 ? 1.5F : 1.25F)

/* Input channels that are summed in registers at a point of Winograd in two axes. It amplifies the
 * rounding errors of that sum 2.6 times, so the sum is short. */
enum { PT_POINT_DEPTH = 32 };

/* One tile on its way to or from the transformed domain. Its pixels are `pixel_pitch` apart along
 * the height and the width, and `channels` is rounded up to whole vectors. */
typedef struct pt_tile {
    float *pixels, *points;
    int64_t pixel_pitch[2], point_pitch, channels;
    int64_t outputs;   /* the inverse's, along each transformed axis */
    const float *bias; /* which the inverse adds */
} pt_tile;

typedef struct pt_panel_kernels {
    int64_t width, rows; /* of a panel, in floats; and of a register tile */
    void (*multiply)(const pt_panel_product *product);
    /* The same sums, sooner, of a whole panel. Its rows are PT_POINT_DEPTH floats each and adjoin,
     * and the addend is null or the sums. */
    void (*multiply_point)(const pt_panel_product *product);
    /* The same in another order, for half a panel whose stretches are even. It may be null. */
    void (*multiply_half)(const pt_panel_product *product);
    /* The same, where each float of the input and of the panel holds a pair of bfloat16s. */
    void (*multiply_pairs)(const pt_panel_product *product);
    /* The same, where stretches have one term, and column c takes input[rows[r] + s.input + c]. */
    void (*multiply_depthwise)(const pt_panel_product *product);
    /* The same sums, sooner. The addend is one row, which all the rows share. */
    void (*slide_lines)(const pt_panel_product *product, const pt_lines *lines);
    void (*dots)(const pt_dots *dots);
    void (*place_rows)(const pt_placement *placement);
    void (*mix_taps[PT_TRANSFORMS])(const pt_tap_mix *mix);
    void (*forward[PT_TRANSFORMS])(const pt_tile *tile);
    bool (*inverse[PT_TRANSFORMS])(const pt_tile *tile); /* false if an output is not finite */
} pt_panel_kernels;

extern const pt_panel_kernels pt_panel_kernels_generic, pt_panel_kernels_avx2,
    pt_panel_kernels_avx512;

#endif
