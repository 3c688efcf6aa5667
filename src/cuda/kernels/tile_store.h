/* Storing a tile. This decides the speed of most layers: a write that covers part of a 32-byte
 * sector costs several whole ones, even if the rest follows at once, and the full rate needs
 * aligned 256.
 *
 * So each channel's outputs are seen as one stream of positions, which a block's tiles cut into
 * consecutive pieces. Threads scatter their results into shared memory by position, which
 * interleaves the phases, leaves zeros in the holes and drops the dead pixels. Then a warp writes a
 * channel up to the last ALIGN boundary, and carries the rest over into the next piece.
 *
 * With CONTIGUOUS the stream is the channel's memory, holes between rows included. Otherwise it is
 * the rows of the block's phase end to end, and each position's address is worked out. */
#ifndef PT_TILE_STORE_H
#define PT_TILE_STORE_H

#include "tile_pool.h"

/* A round stages ROUND_CHANNELS rows: ALIGN floats for the carry, then PIECE for new positions. */
#define WARP_ROWS (ROUND_CHANNELS / WARPS)

TABLE int bank_phase[BANKS] = {BANK_PHASES};

typedef struct stream {
    float *staging, *carry;
    int begin, end; /* of the whole strip */
} stream;

/* A pixel's first column in the output, and the position of its row. Pixels in the rows that a pool
 * drops are put before any column. */
DEVICE int column_of(arguments args, const place *at) {
    if (POOLED && (at->pixel[0] >= args->out_size[0] || at->pixel[1] >= args->out_size[1]))
        return -1;
    return at->pixel[2] / POOL_W * STEP + (int)layer_axis(2).origin;
}

DEVICE int row_position(arguments args, const place *at) {
    const pt_tile_grid *grid = &args->grid.tiles;
    return grid->first_position + at->sample * grid->position_strides[0] +
           at->pixel[0] * grid->position_strides[1] + at->pixel[1] * grid->position_strides[2];
}

/* Where a tile's piece starts. It also takes the holes up to the next tile's. */
DEVICE int tile_position(arguments args, int tile) {
    const pt_tile_grid *grid = &args->grid.tiles;
    if (tile == 0) return 0;
    if (tile == first_tile_of(args, (int)grid->strips.value)) return grid->positions;
    const place at = pixel_numbered(args, tile * TILE_PIXELS);
    const int column = GREATER(0, LESSER(column_of(args, &at), (int)grid->width.value));
    return LESSER(row_position(args, &at) + column, grid->positions);
}

/* Completes `at`, which has the channel. False in a row that only other phases have. */
DEVICE bool find_output(arguments args, const block *b, int position, place *at) {
    const pt_tile_grid *grid = &args->grid.tiles;
    const place found = unflatten(position, &grid->width, &grid->stream_rows, &grid->stream_planes);
    bool real = true;
    at->sample = b->origin.sample + found.sample;
    UNROLL
    for (int a = 0; a < 3; a++) {
        const int step = (int)layer_axis(a).step;
        at->pixel[a] = found.pixel[a];
        if (CONTIGUOUS || a == 2 || step == 1) continue;
        at->pixel[a] = b->first_output[a % 2] + step * found.pixel[a];
        real &= at->pixel[a] < args->out_size[a];
    }
    return real;
}

/* Writes one channel's staged row, whose element ALIGN is position `from`. */
DEVICE void write_row(arguments args, const block *b, const stream *s, place at, const float *row,
                      int from, int to) {
    const int64_t channel_start = channel_offset(&args->output.strides, &at);
    char *channel = (char *)args->output.data + channel_start * BYTES_OF(OUTPUT_TYPE);
    const unsigned skew = CONTIGUOUS ? (unsigned)((uint64_t)channel / BYTES_OF(OUTPUT_TYPE)) : 0;
    const int aligned = from - (int)((from + skew) % ALIGN), begin = GREATER(aligned, s->begin);
    const int end = to == s->end ? to : GREATER(begin, to - (int)((to + skew) % ALIGN));
    const float bias = bias_of(args, &at), sign = sign_of(args, &at);

    NO_UNROLL
    for (int burst = aligned; burst < end; burst += 32 * BURST) {
        const int first = burst + thread_index() % 32;
        float v[BURST];
        UNROLL
        for (int i = 0; i < BURST; i++)
            v[i] = first + 32 * i < end ? row[ALIGN + first - from + 32 * i] : 0.0F;
        UNROLL
        for (int i = 0; i < BURST; i++) {
            const int position = first + 32 * i;
            if (position >= end || (32 * i < ALIGN && position < begin)) continue;
            if (!find_output(args, b, position, &at)) continue;
            const float y = then_steps(args, &at, BIAS ? v[i] * sign + bias : v[i] * sign);
            if (CONTIGUOUS) store(OUTPUT_TYPE, channel, (int64_t)first + 32 * i, y);
            else store(OUTPUT_TYPE, args->output.data, offset_of(&args->output.strides, &at), y);
        }
    }
}

DEVICE void move_carry(float *to, const float *from) {
    UNROLL
    for (int i = 0; i < ALIGN; i += 32)
        if (ALIGN >= 32 || thread_index() % 32 < ALIGN)
            to[i + thread_index() % 32] = from[i + thread_index() % 32];
}

DEVICE void clear_row(float *row) {
    UNROLL
    for (int i = 0; i < PIECE; i += 32) row[ALIGN + i + thread_index() % 32] = 0.0F;
}

DEVICE void write_round(arguments args, const block *b, const stream *s, int first_channel,
                        int from, int to) {
    const int first_row = warp_index() * WARP_ROWS;
    float *rows = s->staging + first_row * STAGING_PITCH;
    float *carry = s->carry + (first_channel + first_row) * ALIGN;
    UNROLL
    for (int i = 0; i < WARP_ROWS; i++) move_carry(rows + i * STAGING_PITCH, carry + i * ALIGN);
    sync_warp();
    UNROLL_SOME
    for (int i = 0; i < WARP_ROWS; i++) {
        place at = b->origin;
        at.channel += first_channel + first_row + i;
        if (at.channel < args->out_channels)
            write_row(args, b, s, at, rows + i * STAGING_PITCH, from, to);
    }
    UNROLL
    for (int i = 0; i < WARP_ROWS; i++)
        move_carry(carry + i * ALIGN, rows + i * STAGING_PITCH + to - from);
    if (!HOLES) return;
    sync_warp();
    UNROLL
    for (int i = 0; i < WARP_ROWS; i++) clear_row(rows + i * STAGING_PITCH);
}

DEVICE void scatter_round(const stream *s, const results *r, int positions[WINDOWS][BANKS],
                          int first_channel, int from, int to) {
    float *row = s->staging + owned_channel(0) * STAGING_PITCH + ALIGN;
    UNROLL
    for (int j = 0; j < WINDOWS * BANKS; j++) {
        const int window = j / BANKS, bank = j % BANKS, offset = positions[window][bank] - from;
        if (!within(offset, to - from)) continue;
        UNROLL
        for (int i = 0; i < ROUND_CHANNELS / 4; i++)
            row[4 * i * STAGING_PITCH + offset] = r->of[window][bank][first_channel / 4 + i];
    }
}

DEVICE stream open_stream(arguments args, const block *b) {
    stream s;
    s.staging = (float *)(shared_memory() + STAGING_OFFSET);
    s.carry = (float *)(shared_memory() + CARRY_OFFSET);
    s.begin = tile_position(args, first_tile_of(args, b->strip));
    s.end = tile_position(args, first_tile_of(args, b->strip + 1));
    for (int i = 0; i < WARP_ROWS && HOLES; i++)
        clear_row(s.staging + (warp_index() * WARP_ROWS + i) * STAGING_PITCH);
    return s;
}

DEVICE void store_tile(arguments args, const block *b, const stream *s, int tile,
                       const results *r) {
    int positions[WINDOWS][BANKS];
    UNROLL
    for (int j = 0; j < WINDOWS * BANKS; j++) {
        const place at = owned_window(args, tile, j / BANKS);
        const int column = column_of(args, &at) + bank_phase[j % BANKS];
        positions[j / BANKS][j % BANKS] =
            within(column, args->grid.tiles.width.value) ? row_position(args, &at) + column : -1;
    }
    const int end = tile_position(args, tile + 1);
    NO_UNROLL
    for (int from = tile_position(args, tile); from < end; from += PIECE) {
        const int to = LESSER(from + PIECE, end);
        NO_UNROLL
        for (int channel = 0; channel < CHANNELS; channel += ROUND_CHANNELS) {
            /* Registers cannot be indexed, so the scatter is unrolled; the writing need not be. */
            UNROLL
            for (int known = 0; known < CHANNELS; known += ROUND_CHANNELS)
                if (known == channel) scatter_round(s, r, positions, known, from, to);
            sync_block();
            write_round(args, b, s, channel, from, to);
            /* After the last round, the next stage's barrier will do. */
            if (channel + ROUND_CHANNELS < CHANNELS || to < end) sync_block();
        }
    }
}

#endif
