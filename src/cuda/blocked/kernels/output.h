/* From accumulators to memory, or to the tile of a unit's second convolution.
 *
 * A thread holds two rows of each patch. pack.cu orders the columns so that its accumulators in a
 * row are runs of RUN neighbouring channels, and a quad's runs adjoin. So a run is one store, and a
 * quad fills whole sectors with no staging. */
#ifndef PT_BLOCKED_OUTPUT_H
#define PT_BLOCKED_OUTPUT_H

#include "cuda/blocked/kernels/input.h"

#define THREAD_ROWS (2 * PATCHES)
#define THREAD_RUNS (THREAD_ROWS * MMA_COLUMNS / (4 * RUN)) /* the row changes fastest */
#define RUNS_AHEAD 3                                        /* of operands, in flight */

typedef float accumulators[PATCHES][MMA_COLUMNS / 2];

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

typedef struct run {
    place at;
    int column, pixel; /* in a unit's middle tile */
    bool real_channel, real;
} run;

DEVICE run locate_run(arguments args, convolution conv, const tile *t, int column_tile,
                      unsigned thread, int number) {
    const int row = number % THREAD_ROWS, octet = (int)(thread % 128 / 32 * 2) + row % 2;
    const int in_octet = (int)(thread % 32 / 4);
    const int in_patch[3] = {0, FLAT ? 0 : octet, FLAT ? 8 * octet + in_octet : in_octet};
    const int phases = conv->axes[0].phases * conv->axes[1].phases * conv->axes[2].phases;
    const unsigned column =
        column_tile * MMA_COLUMNS + (number / THREAD_ROWS * 4 + thread % 4) * RUN;
    unsigned phase = phases > 1 ? column / conv->phase_columns : 0;

    run r = {{t->sample, 0, (index_t)(column - phase * conv->phase_columns), {0, 0, 0}},
             (int)column,
             0,
             true,
             true};
    if (phases * conv->out_channels != conv->column_tiles * MMA_COLUMNS)
        r.real = r.real_channel = r.at.channel < conv->out_channels && (int)phase < phases;
    UNROLL
    for (int a = 2; a >= FIRST_AXIS; a--) {
        const pt_blocked_axis *axis = &conv->axes[a];
        const int position = patch_start(a, (int)(thread / 128), row / 2) + in_patch[a];
        r.pixel += position * pitch_of(LAST, a);
        r.at.pixel[a] = (first_position(conv, t, a) + position) * axis->phases + axis->origin +
                        (int)(phase % axis->phases);
        phase /= axis->phases;
        r.real &= within(r.at.pixel[a], args->sizes[1 + (conv - FIRST)][a]);
        if (UNIT && conv == LAST) r.real &= position < tile_strides[a];
    }
    return r;
}

DEVICE void store_in_output(arguments args, const run *r, const uint32_t words[4]) {
    const pt_strides *strides = &args->output.strides;
    const int64_t offset = r->at.sample * strides->sample + pixel_offset(strides, r->at.pixel);
    if (STORES_RUNS) {
        char *to = (char *)args->output.data + (offset + r->at.channel) * BYTES_OF(TYPE);
        store_words(RUN * BYTES_OF(TYPE), to, words);
    }
    UNROLL
    for (int j = 0; j < RUN; j++)
        if (!STORES_RUNS && r->at.channel + j < LAST->out_channels)
            store(TYPE, args->output.data, offset + (r->at.channel + j) * strides->channel,
                  element_of(TYPE, words, j));
}

DEVICE void store_in_tile(const tile *t, const run *r, const uint32_t words[4]) {
    const unsigned plane = (unsigned)r->column / VECTOR, planes = LAST->chunk_planes;
    four_words *vector =
        tile_vector(LAST, t, (int)(plane / planes), r->pixel, (int)(plane % planes));
    store_words(RUN * BYTES_OF(TYPE),
                (char *)vector + (unsigned)r->column % VECTOR * BYTES_OF(TYPE), words);
}

/* The middle tile gets zeros outside the tensor: they are the second convolution's padding. */
DEVICE void store_sums(arguments args, convolution conv, const tile *t, int column_tile,
                       accumulators sums) {
    const int chain = conv == LAST ? PT_AFTER : PT_BETWEEN;
    const unsigned thread = opaque_int(thread_index());
    fetched of_channels[THREAD_RUNS / THREAD_ROWS], of_pixel[THREAD_RUNS];
    UNROLL
    for (int number = -RUNS_AHEAD; number < THREAD_RUNS; number++) {
        const int ahead = number + RUNS_AHEAD;
        if (ahead < THREAD_RUNS) {
            const run r = locate_run(args, conv, t, column_tile, thread, ahead);
            if (ahead % THREAD_ROWS == 0 && r.real_channel)
                fetch_for_channels(args, chain, &r.at, RUN, conv->out_channels,
                                   &of_channels[ahead / THREAD_ROWS]);
            if (r.real)
                fetch_for_pixel(args, chain, &r.at, RUN, conv->out_channels, &of_pixel[ahead]);
        }
        if (number < 0) continue;

        const run r = locate_run(args, conv, t, column_tile, thread, number);
        const int row = number % THREAD_ROWS, group = number / THREAD_ROWS;
        uint32_t words[4] = {0, 0, 0, 0};
        float values[RUN];
        UNROLL
        for (int j = 0; j < RUN; j++)
            values[j] = sums[row / 2][2 * RUN * group + j / 2 * 4 + row % 2 * 2 + j % 2];
        if (r.real)
            apply_steps(args, chain, &of_channels[group], &of_pixel[number], RUN, RUN, values,
                        words);
        if (conv != LAST) store_in_tile(t, &r, words);
        else if (r.real) store_in_output(args, &r, words);
    }
}

#endif
