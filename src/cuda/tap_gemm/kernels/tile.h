/* Where a tap GEMM block works: its strip of tiles, and what their pixels and lines stand for.
 *
 * Pixels are numbered straight through rows, planes and perhaps samples, with a few dead ones after
 * each row (`pitch` in all) where its halo lies. A tile is then TILE_PIXELS consecutive numbers,
 * and a tap along the row is a constant offset, whatever the tensor's shape.
 *
 * The sum runs over lines. A line is one input channel at one tap of the outer axes and one chunk
 * of the row's taps: so every layer looks like a 1-D one of ROW_TAPS taps and many channels. */
#ifndef PT_TILE_H
#define PT_TILE_H

#include "cuda/tap_gemm/kernels/arguments.h"
#include "cuda/tap_gemm/kernels/config.h"

typedef const pt_tap_gemm_args *arguments;

#include "cuda/device/axes.h"
#include "cuda/epilogue/kernels/bias.h"
#include "cuda/epilogue/kernels/normalise.h"

STEPS(before_steps, BEFORE_STEPS)
STEPS(then_steps, THEN_STEPS)

/* A sweep goes through all of a tile's K-tiles once. A tile takes one sweep; or one for each row of
 * a pool's window; or one for each input row of a rolled band. */
#define WARM_UP (CEIL_DIV(ROLLED_ROWS, (int)axes[1].out_stride) - 1)
DEVICE int band_rows(arguments args) { return ROLLED ? args->grid.band_rows : 1; }
DEVICE int sweeps_of(arguments args) {
    return ROLLED ? WARM_UP + band_rows(args) : POOL_D * POOL_H;
}

typedef struct block {
    place origin;        /* the sample, the group and the first channel */
    int strip;           /* which of the strips of that origin and phase */
    int weight_set;      /* which of the packed sets of weights */
    int first_output[2]; /* on the outer axes, which names the phase */
    int taps[2], first_tap[2], first_shift[2];
    int lines, first_k_tile, k_tiles;
} block;

/* `split` says which of the SPLIT_K blocks that share each tile this is. */
DEVICE block find_block(arguments args, int number, int split) {
    const pt_tile_grid *grid = &args->grid;
    const int phases[2] = {OUTER_PHASES}, only_phase[2] = {FIRST_OUTPUTS};
    block b;
    b.weight_set = peel(&number, &grid->channel_tiles);
    const place first_channel = {0, 0, b.weight_set * TILE_CHANNELS, {0, 0, 0}};
    b.origin = first_channel;
    b.lines = IN_CHANNELS * ROW_CHUNKS;
    int sets = (int)grid->channel_tiles.value;
    UNROLL
    for (int a = 1; a >= 0; a--) {
        b.first_output[a] = only_phase[a] + number % phases[a];
        b.weight_set += number % phases[a] * sets;
        sets *= phases[a];
        number /= phases[a];
        const pt_phase phase = pt_axis_phase(&axes[a], b.first_output[a] - axes[a].origin);
        const bool rolled = ROLLED && a == 1;
        b.taps[a] = rolled ? 1 : (int)phase.taps;
        b.first_tap[a] = rolled ? 0 : (int)phase.first_tap;
        b.first_shift[a] = (int)phase.first_shift;
        b.lines *= b.taps[a];
    }
    b.strip = peel(&number, &grid->strips);
    b.origin.group = peel(&number, &grid->groups);
    b.origin.sample = number;
    b.weight_set +=
        sets * (b.origin.group + (WEIGHT_PER_SAMPLE ? number * (int)grid->groups.value : 0));
    b.first_k_tile = split * K_TILES;
    /* A hole goes through one K-tile of zeros. */
    b.k_tiles = SPLIT_K > 1 ? K_TILES : GREATER(CEIL_DIV(b.lines, STAGE_LINES), 1);
    return b;
}

/* Stores that carry a remainder from tile to tile need consecutive tiles. Otherwise strips are
 * interleaved, so that neighbouring tiles, which read the same input, run at the same time. */
#define CONSECUTIVE (!DIRECT_STORE)

DEVICE int tiles_before(arguments args, int strip) {
    return strip * args->grid.strip_tiles + LESSER(strip, args->grid.longer_strips);
}
DEVICE int first_tile(arguments args, const block *b) {
    return CONSECUTIVE ? tiles_before(args, b->strip) : b->strip;
}
DEVICE int tile_stride(arguments args) { return CONSECUTIVE ? 1 : (int)args->grid.strips.value; }
DEVICE int end_tile(arguments args, const block *b) {
    return tiles_before(args, CONSECUTIVE ? b->strip + 1 : (int)args->grid.strips.value);
}

/* Splits a number whose factors are a column, a row, a plane and a sample. The slowest factor that
 * the layer has takes all that is left, so a number past the end lands outside the tensor. */
DEVICE place unflatten(int number, const pt_divisor *columns, const pt_divisor *rows,
                       const pt_divisor *planes) {
    const pt_divisor *const factors[3] = {planes, rows, columns};
    place at = {0, 0, 0, {0, 0, 0}};
    UNROLL
    for (int a = 2; a >= FIRST_AXIS; a--)
        at.pixel[a] = a > FIRST_AXIS || SPANS_SAMPLES ? peel(&number, factors[a]) : number;
    if (SPANS_SAMPLES) at.sample = number;
    return at;
}

DEVICE place pixel_numbered(arguments args, int number) {
    const pt_tile_grid *grid = &args->grid;
    return unflatten(number, &grid->pitch, &grid->rows, &grid->planes);
}

/* The row, on outer axis a, that a sweep computes for pixels whose coordinate there is q. */
DEVICE int row_in_sweep(arguments args, int a, int q, int sweep) {
    if (ROLLED) return a == 0 ? q : q * band_rows(args) + sweep;
    return a == 0 ? q * POOL_D + sweep / POOL_H : q * POOL_H + sweep % POOL_H;
}

/* The output's row on outer axis a, for the q'th row or band of the block's phase. */
DEVICE int output_row(arguments args, const block *b, int a, int q) {
    return b->first_output[a % 2] + q * (a == 1 ? band_rows(args) : 1) * (int)axes[a].out_stride;
}

/* A stage in shared memory follows the input's layout. Either each line is a run of pixels, or with
 * CHANNELS_LAST each pixel is a run of lines, and there is a gap between two threads' pixels. */
DEVICE int stage_byte(int line, int pixel) {
    if (!CHANNELS_LAST) return line * STAGE_PITCH * 4 + pixel * BYTES_OF(TYPE);
    return pixel / (THREAD_PIXELS * IN_STRIDE) * STAGE_PITCH * 4 +
           (pixel % (THREAD_PIXELS * IN_STRIDE) * STAGE_LINES + line) * BYTES_OF(TYPE);
}

/* The j'th of the lines of a slice that lane t of each four holds. */
DEVICE int line_of_lane(int t, int j) {
    return CHANNELS_LAST ? t * SLICE_LINES / 4 + j : t + 4 * j;
}

typedef struct line {
    int channel, tap[3]; /* tap[2] is the first of the chunk */
    bool real;           /* else it only fills up the last K-tile */
} line;

/* `peer` is a line known to have the same taps. The taps are found from it, so that threads and
 * lines with one peer share that work. */
DEVICE line line_numbered(const block *b, int number, int peer) {
    const unsigned taps = (unsigned)peer / IN_CHANNELS, outer = taps / ROW_CHUNKS;
    const unsigned height = GREATER(b->taps[1], 1);
    line l;
    l.channel = number - (int)taps * IN_CHANNELS;
    l.tap[2] = (int)(taps % ROW_CHUNKS) * ROW_TAPS;
    l.tap[1] = FIRST_AXIS == 2 ? 0 : (int)(FIRST_AXIS == 1 ? outer : outer % height);
    l.tap[0] = FIRST_AXIS == 0 ? (int)(outer / height) : 0;
    l.real = peer < b->lines;
    return l;
}

/* A thread's consecutive pixels are rows g and g + 8 of M_TILES stacked MMAs; see device/mma.h. */
#define M_TILES CEIL_DIV(THREAD_PIXELS, 2)
DEVICE int first_thread_pixel(void) { return thread_index() / 4 * THREAD_PIXELS; }

/* It has a quarter of the channels, in runs that it can store at once. */
#define THREAD_CHANNELS (TILE_CHANNELS / 4)
DEVICE int channel_of_lane(int t, int i) {
    return (i / STORE_CHANNELS * 4 + t) * STORE_CHANNELS + i % STORE_CHANNELS;
}
DEVICE int thread_channel(int i) { return channel_of_lane(thread_index() % 4, i); }

/* It has those channels in each phase and rolled row, so a quarter of the columns. */
#define M_TILE_ACCUMULATORS (PHASES * PHASE_COLUMNS / 2)
DEVICE int lane_of_column(int column) { return column % 8 / 2; }
DEVICE int accumulator_of_column(int column) { return column % PHASE_COLUMNS / 8 * 2 + column % 2; }

typedef struct accumulators {
    float of[M_TILES][M_TILE_ACCUMULATORS];
} accumulators;

DEVICE float *accumulator(accumulators *acc, int pixel, int phase, int i) {
    return &acc->of[pixel / 2][phase * PHASE_COLUMNS / 2 + i / 2 * 4 + pixel % 2 * 2 + i % 2];
}

/* -1 where the steps before a pool turn its maximum into a minimum, else 1. The weights carry this
 * sign, so that the pool always takes the maximum. */
DEVICE float flip_if_negative(float v, float factor) { return factor < 0.0F ? -v : v; }
STEPS(sign_steps, SIGN_STEPS)
DEVICE float sign_of(arguments args, const place *at) { return sign_steps(args, at, 1.0F); }

#endif
