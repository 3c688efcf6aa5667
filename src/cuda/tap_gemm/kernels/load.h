/* Loading a K-tile's input into a stage: STAGE_LINES lines of STAGE_PIXELS pixels. This file
 * handles one vector; load_rows.h and load_channels.h share the vectors out among the threads.
 *
 * A thread visits its vectors to request them, and if there are `before` steps, once more to apply
 * those when they have arrived. So no thread ever waits for a single load. */
#ifndef PT_LOAD_H
#define PT_LOAD_H

#include "cuda/tap_gemm/kernels/weights.h"

enum visit { WARM_L2, REQUEST, UNSKEW /* see load_rows.h */, APPLY_STEPS };

#define LOADING_THREADS (PRODUCER_THREADS ? PRODUCER_THREADS : THREADS)
DEVICE int loading_thread(void) { return thread_index() % LOADING_THREADS; }

/* Which of a strip's K-tiles is meant, and which stage holds it. */
typedef struct cursor {
    const char *input; /* of the block's sample and group */
    int tile, sweep, k_tile;
    int stage, lap; /* how often it has gone round the ring */
} cursor;

DEVICE cursor first_cursor(arguments args, const block *b) {
    const pt_strides *strides = &args->layer.input.strides;
    const int64_t offset = b->origin.sample * strides->sample + b->origin.group * strides->group;
    const cursor c = {
        opaque_pointer((const char *)args->layer.input.data + offset * BYTES_OF(TYPE)),
        first_tile(args, b),
        0,
        0,
        0,
        0};
    return c;
}

DEVICE int next_stage(int stage) { return stage + 1 < STAGES ? stage + 1 : 0; }
DEVICE char *stage_input(int i) { return shared_memory() + INPUT_OFFSET + i * STAGE_INPUT_BYTES; }

DEVICE void advance(arguments args, const block *b, cursor *c) {
    c->stage = next_stage(c->stage);
    c->lap += c->stage == 0;
    if (K_TILES > 1 && ++c->k_tile < b->k_tiles) return;
    c->k_tile = 0;
    if ((HAS_POOL || ROLLED) && ++c->sweep < sweeps_of(args)) return;
    c->sweep = 0;
    c->tile += tile_stride(args);
}

/* ---- What a ring needs of a loader; every loading thread calls these alike ---- */

/* A thread gets the same vectors in every visit, so it need wait only for its own copies. */
DEVICE void visit_stage(arguments args, const block *b, const cursor *c, enum visit why);
DEVICE void request_input(arguments args, const block *b, const cursor *c);

/* If not, the input is in the stage when request_input() returns. */
DEVICE bool copies_are_asynchronous(arguments args);

/* ---- One vector ---- */

typedef struct input_vector {
    place at; /* of its first element */
    const char *from;
    char *to;
    bool real; /* else it is zeros */
} input_vector;

DEVICE void apply_steps(arguments args, place at, int bytes, char *vector) {
    uint32_t words[4], elements[8] = {0};
    load_words(bytes, words, vector);
    UNROLL
    for (int i = 0; i < 16 / BYTES_OF(TYPE);
         i++, at.pixel[2] += !CHANNELS_LAST, at.channel += CHANNELS_LAST) {
        if (i * BYTES_OF(TYPE) >= bytes) continue;
        const float v = widen(TYPE, TYPE == FLOAT32 ? words[i] : words[i / 2] >> i % 2 * 16);
        /* The last vector of a realigned row runs on into the zeros after it. */
        const int pixel = at.pixel[2];
        if (MAY_REALIGN) at.pixel[2] = LESSER(pixel, (int)args->layer.in_size[2] - 1);
        const uint32_t element = narrow(TYPE, before_steps(args, &at, v));
        elements[i] = at.pixel[2] == pixel ? element : 0;
    }
    UNROLL
    for (int i = 0; i < 4; i++)
        words[i] = TYPE == FLOAT32 ? elements[i] : low_halves(elements[2 * i], elements[2 * i + 1]);
    store_words(bytes, vector, words);
}

/* The vector that starts at that pixel of the K-tile's line `number + further`. That line, `number`
 * and `peer` have the same taps, so the compiler shares nearly all the work among calls that differ
 * only in `further`. */
DEVICE input_vector find_vector(arguments args, const block *b, const cursor *c, int pixel,
                                int number, int peer, int further) {
    const pt_tile_grid *grid = &args->grid;
    const pt_strides *strides = &args->layer.input.strides;
    const int first_line = (b->first_k_tile + c->k_tile) * STAGE_LINES;
    const line l = line_numbered(b, first_line + number, first_line + peer);
    place at = unflatten(c->tile * TILE_PIXELS * IN_STRIDE + pixel, &grid->in_pitch, &grid->rows,
                         &grid->planes);

    /* Unsigned, since the offset of a vector that is not real may be anything. */
    bool real = l.real & (at.sample < grid->samples || !SPANS_SAMPLES);
    uint32_t offset =
        at.sample * (uint32_t)strides->sample + l.channel * (uint32_t)strides->channel;
    UNROLL
    for (int a = FIRST_AXIS; a < 3; a++) {
        const int first =
            a == 2 ? at.pixel[a] + LINE_SHIFT
                   : row_in_sweep(args, a, at.pixel[a], c->sweep) * (int)axes[a].in_stride +
                         b->first_shift[a % 2];
        at.pixel[a] = padded(first + l.tap[a] * (int)axes[a].shift_stride, args->layer.in_size[a]);
        real &= within(at.pixel[a], args->layer.in_size[a]);
        offset += at.pixel[a] * (a == 2 && !CHANNELS_LAST && LOAD_BYTES > BYTES_OF(TYPE)
                                     ? 1
                                     : (uint32_t)strides->axis[a]);
    }
    offset += further * (uint32_t)strides->channel;
    const char *from = c->input + (uint64_t)offset * BYTES_OF(TYPE);
    char *to = stage_input(c->stage) + stage_byte(number, pixel) + stage_byte(further, 0);
    at.sample += b->origin.sample;
    at.group = b->origin.group;
    at.channel = l.channel + further;
    const input_vector v = {at, from, to, real};
    return v;
}

DEVICE void visit_vector(arguments args, enum visit why, int bytes, input_vector v) {
    if (why == REQUEST) start_copy(bytes, v.to, v.from, v.real);
    else if (v.real && why == WARM_L2) prefetch(v.from);
    else if (v.real) apply_steps(args, v.at, bytes, v.to);
}

#endif
