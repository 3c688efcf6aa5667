/* Where a thread's accumulators belong.
 *
 * A thread holds two rows of each patch. pack.cu orders the columns so that its accumulators in a
 * row are runs of RUN neighbouring channels, and a quad's runs adjoin. So a run is one store, and a
 * quad fills whole sectors with no staging. */
#ifndef PT_BLOCKED_RUNS_H
#define PT_BLOCKED_RUNS_H

#include "cuda/blocked/kernels/walk.h"

#define THREAD_ROWS (2 * PATCHES)
#define THREAD_RUNS (THREAD_ROWS * MMA_COLUMNS / (4 * RUN)) /* the row changes fastest */

typedef float accumulators[PATCHES][MMA_COLUMNS / 2];

/* A round is one tile of columns of one convolution, on one tile of pixels. */
typedef struct round_t {
    convolution conv;
    const tile *t;
    int column_tile;
} round_t;

DEVICE int patch_size(int a) { return a == 0 ? 1 : FLAT ? (a == 2 ? 64 : 1) : 8; }

/* Within the tile. */
DEVICE int patch_start(int a, int warpgroup, int patch) {
    const int before = (a == WARPGROUP_AXIS) * warpgroup * (a == PATCH_AXIS ? PATCHES : 1);
    return (before + (a == PATCH_AXIS) * patch) * patch_size(a);
}

/* In a tile's pixels, from one to the next along an axis. */
DEVICE int pitch_of(convolution conv, int a) {
    return (a < 2 ? pt_blocked_extent(conv, 2) : 1) * (a < 1 ? pt_blocked_extent(conv, 1) : 1);
}

typedef struct column {
    int phase, channel;
    bool real;
} column;

DEVICE column locate_column(convolution conv, int column_tile, int in_tile) {
    const int phases = pt_blocked_phases(conv);
    const int number = column_tile * MMA_COLUMNS + in_tile;
    const int phase = phases > 1 ? (int)((unsigned)number / conv->phase_columns) : 0;
    column c = {phase, number - phase * conv->phase_columns, true};
    if (phases * conv->out_channels != conv->column_tiles * MMA_COLUMNS)
        c.real = c.channel < conv->out_channels && phase < phases;
    return c;
}

typedef struct run {
    place at;
    int column;   /* in the tile */
    int pixel;    /* in a unit's middle */
    int channels; /* that exist: RUN or more if all do */
} run;

DEVICE run locate_run(arguments args, const round_t *of, unsigned thread, int number) {
    const convolution conv = of->conv;
    const int row = number % THREAD_ROWS, octet = (int)(thread % 128 / 32 * 2) + row % 2;
    const int in_octet = (int)(thread % 32 / 4),
              warpgroup = THREADS > 128 ? (int)(thread / 128) : 0;
    const int in_patch[3] = {0, FLAT ? 0 : octet, FLAT ? 8 * octet + in_octet : in_octet};
    const int in_tile = (int)(thread % 4) * RUN + number / THREAD_ROWS * 4 * RUN;
    const column c = locate_column(conv, of->column_tile, in_tile);

    run r = {{of->t->sample, 0, c.channel, {0, 0, 0}}, in_tile, 0, 0};
    unsigned phase = c.phase;
    bool real = c.real;
    UNROLL
    for (int a = 2; a >= FIRST_AXIS; a--) {
        const pt_blocked_axis *axis = &conv->axes[a];
        const int position = patch_start(a, warpgroup, row / 2) + in_patch[a];
        r.pixel += position * pitch_of(LAST, a);
        r.at.pixel[a] = (first_position(conv, of->t, a) + position) * axis->phases + axis->origin +
                        (int)(phase % axis->phases);
        phase /= axis->phases;
        real &= within(r.at.pixel[a], args->sizes[1 + (conv - FIRST)][a]);
        if (UNIT && conv == LAST) real &= position < tile_strides[a];
    }
    r.channels = !real ? 0 : conv->out_channels % RUN ? conv->out_channels - c.channel : RUN;
    return r;
}

#endif
