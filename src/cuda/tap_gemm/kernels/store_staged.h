/* Storing a tile through shared memory, a few channels to a round. It takes the outputs that
 * store_bulk.h cannot, and needs less room, which leaves more for the stages of a long sum.
 *
 * Threads scatter their raw results by position, which leaves zeros in the holes. Then a warp
 * applies the steps to a channel and writes it up to the last STORE_ALIGN boundary. The rest is
 * carried into the next piece.
 *
 * With CONTIGUOUS the positions are the channel's memory, holes between rows included. Otherwise
 * they are the rows of the block's phase end to end, and each one's address is worked out. */
#ifndef PT_STORE_STAGED_H
#define PT_STORE_STAGED_H

#include "cuda/tap_gemm/kernels/positions.h"

/* A round stages ROUND_CHANNELS rows: STORE_ALIGN floats for the carry, then PIECE for new
 * positions. */
#define WARP_ROWS (ROUND_CHANNELS / WARPS)

struct writer {
    float *staging, *carry;
    int begin, end; /* of the whole strip */
};

/* Completes `at`, which has the channel. False in a row that only other phases have. */
DEVICE bool find_output(arguments args, const block *b, int position, place *at) {
    const pt_tile_grid *grid = &args->grid;
    const place found =
        unflatten(position, &grid->width, &grid->position_rows, &grid->position_planes);
    bool real = true;
    at->sample = b->origin.sample + found.sample;
    UNROLL
    for (int a = 0; a < 3; a++) {
        const int out_stride = (int)axes[a].out_stride;
        at->pixel[a] = found.pixel[a];
        if (CONTIGUOUS || a == 2 || out_stride == 1) continue;
        at->pixel[a] = output_row(args, b, a, found.pixel[a]);
        real &= at->pixel[a] < args->layer.out_size[a];
    }
    return real;
}

/* One channel's part in a piece: positions [begin, begin + count) are written now. */
typedef struct row {
    place at;
    float bias;
    int begin, count;
    const float *staged; /* position `begin` */
    char *output;        /* likewise, if CONTIGUOUS */
} row;

DEVICE row open_row(arguments args, const block *b, const float *staging, int channel, int from,
                    int to) {
    row r;
    r.at = b->origin;
    r.at.channel += channel;
    r.bias = bias_of(args, &r.at);
    char *start = (char *)args->layer.output.data +
                  channel_offset(&args->layer.output.strides, &r.at) * BYTES_OF(OUTPUT_TYPE);
    const unsigned skew = CONTIGUOUS ? (unsigned)(uint64_t)start / BYTES_OF(OUTPUT_TYPE) : 0;
    const int carried = (int)((from + skew) % STORE_ALIGN);
    r.begin = from - carried;
    r.count = (carried + to - from) & -STORE_ALIGN;
    r.staged = staging + STORE_ALIGN - carried;
    r.output = start + (int64_t)r.begin * BYTES_OF(OUTPUT_TYPE);
    return r;
}

DEVICE float finish_value(arguments args, const block *b, const row *r, int i, float v) {
    place at = r->at;
    if (!find_output(args, b, r->begin + i, &at)) return v;
    return then_steps(args, &at, with_bias(v, r->bias));
}

DEVICE void write_value(arguments args, const block *b, const row *r, int i, float v) {
    place at = r->at;
    if (!find_output(args, b, r->begin + i, &at)) return;
    if (CONTIGUOUS) store(OUTPUT_TYPE, r->output, i, v);
    else
        store(OUTPUT_TYPE, args->layer.output.data, offset_of(&args->layer.output.strides, &at), v);
}

/* Writes so many segments of 32 positions from each row. All the reads come first, so their
 * latency is paid once. */
DEVICE void write_segments(arguments args, const block *b, const row rows[WARP_ROWS], int first,
                           int segments, bool all_there) {
    float v[WARP_ROWS][8];
    UNROLL
    for (int j = 0; j < WARP_ROWS * segments; j++) {
        const int i = first + lane_index() + j % segments * 32;
        const row *r = &rows[j / segments];
        v[j / segments][j % segments] =
            all_there || i < r->count ? finish_value(args, b, r, i, r->staged[i]) : 0.0F;
    }
    UNROLL
    for (int j = 0; j < WARP_ROWS * segments; j++) {
        const int i = first + lane_index() + j % segments * 32;
        const row *r = &rows[j / segments];
        if (all_there || i < r->count) write_value(args, b, r, i, v[j / segments][j % segments]);
    }
}

/* The usual case. Wherever its boundaries lie, a row has each whole 64 positions of the piece to
 * write, and at most 64 more. */
DEVICE void write_inner_rows(arguments args, const block *b, const float *staging, int channel,
                             int from, int to) {
    enum { SEGMENTS = WARP_ROWS > 2 ? 4 : 8 };
    row rows[WARP_ROWS];
    UNROLL
    for (int i = 0; i < WARP_ROWS; i++)
        rows[i] = open_row(args, b, staging + i * STAGING_PITCH, channel + i, from, to);
    int first = 0;
    NO_UNROLL
    for (; PIECE >= 32 * SEGMENTS && first + 32 * SEGMENTS <= to - from; first += 32 * SEGMENTS)
        write_segments(args, b, rows, first, SEGMENTS, true);
    NO_UNROLL
    for (; first + 64 <= to - from; first += 64) write_segments(args, b, rows, first, 2, true);
    if (first < to - from) write_segments(args, b, rows, first, 2, false);
}

/* At the ends of a strip, where there is no carry to take or to leave, and of the channels. */
DEVICE void write_edge_rows(arguments args, const block *b, const writer *w, const float *staging,
                            int channel, int from, int to) {
    NO_UNROLL
    for (int n = 0; n < WARP_ROWS && b->origin.channel + channel + n < args->layer.out_channels;
         n++) {
        const row r = open_row(args, b, staging + n * STAGING_PITCH, channel + n, from, to);
        const int count = to == w->end ? to - r.begin : r.count;
        UNROLL_SOME
        for (int i = lane_index(); i < count; i += 32)
            if (r.begin + i >= w->begin)
                write_value(args, b, &r, i, finish_value(args, b, &r, i, r.staged[i]));
    }
}

DEVICE void move_carries(float *to, int to_pitch, const float *from, int from_pitch) {
    enum { EACH = CEIL_DIV(WARP_ROWS * STORE_ALIGN, 32) };
    float v[EACH];
    UNROLL
    for (int write = 0; write < 2; write++) {
        UNROLL
        for (int j = 0; j < EACH; j++) {
            const int n =
                STORE_ALIGN >= 32 ? j * 32 / STORE_ALIGN : (j * 32 + lane_index()) / STORE_ALIGN;
            const int i = j * 32 + lane_index() - n * STORE_ALIGN;
            if (n >= WARP_ROWS) continue;
            if (write) to[n * to_pitch + i] = v[j];
            else v[j] = from[n * from_pitch + i];
        }
    }
}

DEVICE void clear_rows(float *staging, int count) {
    UNROLL_SOME
    for (int i = lane_index(); i < count; i += 32) {
        UNROLL
        for (int n = 0; n < WARP_ROWS; n++) staging[n * STAGING_PITCH + STORE_ALIGN + i] = 0.0F;
    }
}

DEVICE float *warp_staging(const writer *w) {
    return w->staging + warp_index() * WARP_ROWS * STAGING_PITCH;
}

DEVICE void write_round(arguments args, const block *b, const writer *w, int first_channel,
                        int from, int to) {
    const int channel = first_channel + warp_index() * WARP_ROWS;
    float *staging = warp_staging(w), *carry = w->carry + channel * STORE_ALIGN;
    move_carries(staging, STAGING_PITCH, carry, STORE_ALIGN);
    sync_warp();
    if (from >= w->begin + STORE_ALIGN && to < w->end &&
        b->origin.channel + channel + WARP_ROWS <= (int)args->layer.out_channels)
        write_inner_rows(args, b, staging, channel, from, to);
    else write_edge_rows(args, b, w, staging, channel, from, to);
    move_carries(carry, STORE_ALIGN, staging + to - from, STAGING_PITCH);
    if (!HAS_HOLES) return;
    sync_warp();
    clear_rows(staging, to - from);
}

DEVICE void scatter_round(arguments args, const writer *w, int tile, const results *r,
                          int first_channel, int from, int to) {
    UNROLL
    for (int j = 0; j < WINDOWS * PHASES; j++) {
        const int window = j / PHASES, phase = j % PHASES;
        int offset;
        if (!find_in_piece(args, tile, j, from, to, &offset)) continue;
        float *slot = w->staging + (thread_channel(0) * STAGING_PITCH + offset);
        UNROLL
        for (int i = 0; i < ROUND_CHANNELS / 4; i++)
            slot[phase_offset[phase] + STORE_ALIGN + 4 * i * STAGING_PITCH] =
                r->of[window][phase][first_channel / 4 + i];
    }
}

DEVICE writer open_writer(arguments args, const block *b) {
    writer w;
    w.staging = (float *)(shared_memory() + STAGING_OFFSET);
    w.carry = (float *)(shared_memory() + CARRY_OFFSET);
    w.begin = tile_position(args, first_tile(args, b));
    w.end = tile_position(args, end_tile(args, b));
    if (HAS_HOLES) clear_rows(warp_staging(&w), PIECE);
    sync_block();
    return w;
}

DEVICE void store_tile(arguments args, const block *b, writer *w, int tile, results *r) {
    const int begin = tile_position(args, tile), end = tile_position(args, tile + 1);
    NO_UNROLL
    for (int from = begin; from < end; from += PIECE) {
        const int to = LESSER(from + PIECE, end);
        NO_UNROLL
        for (int channel = 0; channel < TILE_CHANNELS; channel += ROUND_CHANNELS) {
            /* The last round must have been written. Before the first, the cooperative ring's
             * barrier in take_stage() has seen to that. */
            if (PRODUCER_THREADS || channel > 0 || from > begin) sync_block();
            /* Registers cannot be indexed, so the scatter is unrolled; the writing need not be. */
            UNROLL
            for (int known = 0; known < TILE_CHANNELS; known += ROUND_CHANNELS)
                if (known == channel) scatter_round(args, w, tile, r, known, from, to);
            sync_block();
            write_round(args, b, w, channel, from, to);
        }
    }
}

DEVICE void close_writer(void) {}

#endif
