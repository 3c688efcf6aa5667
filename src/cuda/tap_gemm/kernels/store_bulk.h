/* Storing a tile whose channels are each one run of memory, holes included. This decides the speed
 * of most layers: a write that covers part of a 32-byte sector costs several whole ones, even if
 * the rest follows at once, and the full rate needs writes aligned to 256 bytes.
 *
 * So each channel has a staging row in shared memory, which starts where the output has a
 * STORE_ALIGN boundary. A piece is scattered there as finished elements, and leaves in one bulk
 * store up to the last boundary, while the block multiplies the next tile. What is left over moves
 * to the row's start. store_bulk_cooperative.h and store_bulk_warps.h differ in who does that. */
#ifndef PT_STORE_BULK_H
#define PT_STORE_BULK_H

#include "cuda/tap_gemm/kernels/positions.h"

#define ELEMENT BYTES_OF(OUTPUT_TYPE)
#define ALIGN_VECTORS (STORE_ALIGN * ELEMENT / 16)

/* A team of neighbouring lanes looks after each row. */
#define STORING_WARPS (STORE_THREADS ? STORE_THREADS / 32 : WARPS)
#define WARP_ROWS (TILE_CHANNELS / STORING_WARPS)
#define TEAM (32 / WARP_ROWS)
DEVICE bool in_team(void) { return lane_index() < TEAM * WARP_ROWS; }
DEVICE int team_channel(void) {
    return warp_index() % STORING_WARPS * WARP_ROWS + lane_index() / TEAM;
}
DEVICE int team_lane(void) { return lane_index() % TEAM; }

DEVICE char *staged_row(int channel) {
    return shared_memory() + STAGING_OFFSET + channel * STAGING_PITCH * 4;
}

struct writer {
    char *output;   /* the block's first channel */
    int begin, end; /* of the whole strip */
    int stored;     /* the vectors of the team's row that the last piece took */
    uint32_t hole;  /* a word of that row's holes */
    int pieces;     /* so far */
};

/* How far a position of channel `channel + further` lies past its last boundary. Calls that differ
 * only in `further` share the rest of the work. */
DEVICE unsigned bytes_past_boundary(arguments args, const writer *w, int channel, int further,
                                    int position) {
    const unsigned stride = (unsigned)args->layer.output.strides.channel * ELEMENT;
    const unsigned first =
        (unsigned)(uint64_t)w->output + (unsigned)position * ELEMENT + channel * stride;
    return (first + further * stride) % (STORE_ALIGN * ELEMENT);
}

DEVICE void fill_holes(const writer *w, int first_vector, int vectors) {
    const four_words holes = {{w->hole, w->hole, w->hole, w->hole}};
    four_words *row = (four_words *)staged_row(team_channel()) + first_vector;
    UNROLL_SOME
    for (int i = team_lane(); i < vectors && in_team(); i += TEAM) row[i] = holes;
}

DEVICE writer find_strip(arguments args, const block *b) {
    const int64_t offset = channel_offset(&args->layer.output.strides, &b->origin);
    const writer w = {(char *)args->layer.output.data + offset * ELEMENT,
                      tile_position(args, first_tile(args, b)),
                      tile_position(args, end_tile(args, b)),
                      0,
                      0,
                      0};
    return w;
}

DEVICE writer open_rows(arguments args, const block *b) {
    writer w = find_strip(args, b);
    if (!HAS_HOLES) return w;
    place at = b->origin;
    at.channel = LESSER(at.channel + team_channel(), (int)args->layer.out_channels - 1);
    w.hole = narrow(OUTPUT_TYPE, then_steps(args, &at, bias_of(args, &at)));
    if (ELEMENT == 2) w.hole = low_halves(w.hole, w.hole);
    fill_holes(&w, 0, (STORE_ALIGN + PIECE) * ELEMENT / 16);
    return w;
}

/* Once the last piece has left, its leftover moves up and the rest of the row is holes again. */
DEVICE void reset_rows(const writer *w) {
    enum { EACH = CEIL_DIV(ALIGN_VECTORS, TEAM), TOGETHER = LESSER(EACH, STORE_THREADS ? 2 : 4) };
    four_words *row = (four_words *)staged_row(team_channel());
    wait_for_stores();
    sync_warp();
    UNROLL
    for (int first = 0; first < ALIGN_VECTORS; first += TOGETHER * TEAM) {
        four_words moved[TOGETHER];
        UNROLL
        for (int j = 0; j < 2 * TOGETHER; j++) {
            const int i = first + j % TOGETHER * TEAM + team_lane();
            if (i >= ALIGN_VECTORS || !in_team()) continue;
            if (j < TOGETHER) moved[j] = row[w->stored + i];
            else row[i] = moved[j - TOGETHER];
        }
    }
    if (!HAS_HOLES) return;
    sync_warp();
    fill_holes(w, ALIGN_VECTORS, w->stored);
}

DEVICE void scatter(arguments args, const writer *w, int tile, const results *r, int from, int to) {
    UNROLL
    for (int j = 0; j < WINDOWS * PHASES; j++) {
        int offset;
        if (!find_in_piece(args, tile, j, from, to, &offset)) continue;
        char *first = staged_row(thread_channel(0)) + offset * ELEMENT;
        UNROLL
        for (int i = 0; i < THREAD_CHANNELS; i++) {
            /* Channels that are STORE_ALIGN apart have the same skew. */
            char *row =
                first + bytes_past_boundary(args, w, thread_channel(0), 4 * i % STORE_ALIGN, from);
            store(OUTPUT_TYPE, row + 16 * i * STAGING_PITCH, phase_offset[j % PHASES],
                  r->of[j / PHASES][j % PHASES][i]);
        }
    }
}

DEVICE void store_element(char *output, const char *row, int i) {
    uint32_t words[4];
    load_words(ELEMENT, words, row + i * ELEMENT);
    if (team_lane() == 0) store_words(ELEMENT, output + i * ELEMENT, words);
}

/* Only at the ends of the strip is anything stored that does not start and end on a boundary. */
DEVICE void store_row(arguments args, const block *b, writer *w, int from, int to) {
    enum { VECTOR = 16 / ELEMENT };
    const int channel = team_channel(),
              start = from - (int)bytes_past_boundary(args, w, channel, 0, from) / ELEMENT;
    int first = GREATER(w->begin - start, 0), last = (to - start) & -STORE_ALIGN;
    w->stored = last / VECTOR;
    if (!in_team() || b->origin.channel + channel >= (int)args->layer.out_channels) return;
    if (to == w->end) last = to - start;

    const char *row = staged_row(channel);
    char *output = w->output + (channel * args->layer.output.strides.channel + start) * ELEMENT;
    NO_UNROLL
    while (first < last && first % VECTOR != 0) store_element(output, row, first++);
    NO_UNROLL
    while (first < last && last % VECTOR != 0) store_element(output, row, --last);
    if (first < last)
        start_bulk_store((last - first) * ELEMENT, output + first * ELEMENT, row + first * ELEMENT,
                         cache_policy(args->grid.evict_output), team_lane(), TEAM);
}

/* Scatters the results among positions [from, to), and has them stored. */
DEVICE void store_piece(arguments args, const block *b, writer *w, int tile, const results *r,
                        int from, int to);

DEVICE void store_tile(arguments args, const block *b, writer *w, int tile, results *r) {
    apply_epilogue(args, b, tile, r);
    const int end = tile_position(args, tile + 1);
    NO_UNROLL
    for (int from = tile_position(args, tile); from < end; from += PIECE)
        store_piece(args, b, w, tile, r, from, LESSER(from + PIECE, end));
}

DEVICE void close_writer(void) { wait_for_stores(); }

#endif
