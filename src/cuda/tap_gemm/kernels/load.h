/* Loading a stage of input: STAGE_LINES lines of SPAN pixels, the tile's and their halo. It goes in
 * vectors of pixels, as wide as the rows' alignment allows; or with PIXEL_MAJOR, of lines.
 *
 * A thread visits its vectors to request them, and if there are `before` steps, once more to apply
 * those when they have arrived. So no thread ever waits for a single load. */
#ifndef PT_TILE_LOAD_H
#define PT_TILE_LOAD_H

#include "cuda/tap_gemm/kernels/weights.h"

enum visit { WARM_L2, REQUEST, APPLY_STEPS };

#define LOADING_THREADS (LOADERS ? LOADERS : THREADS)
DEVICE int loader_index(void) { return thread_index() % LOADING_THREADS; }

/* Which part of a strip's input a stage holds, and which of the ring's buffers holds the stage. */
typedef struct cursor {
    const char *input; /* of the block's sample and group */
    int tile, pass, stage;
    int buffer, lap; /* how often it has gone round the ring */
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

DEVICE int next_buffer(int buffer) { return buffer + 1 < STAGES ? buffer + 1 : 0; }
DEVICE char *input_buffer(int i) { return shared_memory() + INPUT_OFFSET + i * STAGE_INPUT_BYTES; }

DEVICE uint64_t *full_signal(int i) { return (uint64_t *)(shared_memory() + SIGNAL_OFFSET) + i; }

/* One thread sets them all up. Were each thread to set up its own, compute-sanitizer could take the
 * idle threads to have one too, at whatever address their registers hold. */
DEVICE void init_ring_signals(uint64_t *first, int count) {
    UNROLL
    for (int i = 0; i < STAGES; i++) mbarrier_init(first + i, count);
}

DEVICE void advance(arguments args, const block *b, cursor *c) {
    c->buffer = next_buffer(c->buffer);
    c->lap += c->buffer == 0;
    if (MOST_STAGES > 1 && ++c->stage < b->stages) return;
    c->stage = 0;
    if ((HAS_POOL || ROLLED) && ++c->pass < passes_of(args)) return;
    c->pass = 0;
    c->tile += tile_step(args);
}

DEVICE void request_weights(arguments args, const block *b, const cursor *c) {
    if (RESIDENT) return;
    const uint32_t *from = packed_slice(args, b, (b->first_stage + c->stage) * STAGE_SLICES);
    uint32_t *to = weight_buffer(c->buffer);
    if (HAS_BULK_COPY && loader_index() == 0)
        start_bulk_copy(4 * STAGE_WEIGHT_WORDS, to, from, full_signal(c->buffer));
    UNROLL
    for (int first = 0; first < STAGE_WEIGHT_WORDS && !HAS_BULK_COPY;
         first += 4 * LOADING_THREADS) {
        const int i = first + 4 * loader_index();
        if (i < STAGE_WEIGHT_WORDS) start_copy(16, to + i, from + i, true);
    }
}

DEVICE bool copies_are_asynchronous(arguments args) {
    return TYPE == FLOAT32 || PIXEL_MAJOR || args->grid.load_bytes > 2;
}

DEVICE void apply_steps(arguments args, place at, int bytes, char *vector) {
    uint32_t words[4], elements[8] = {0};
    load_words(bytes, words, vector);
    UNROLL
    for (int i = 0; i < 16 / BYTES_OF(TYPE);
         i++, at.pixel[2] += !PIXEL_MAJOR, at.channel += PIXEL_MAJOR) {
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

/* One vector of `bytes`, which starts at that pixel of the stage's line number + further. Those two
 * and `peer` have the same taps, so calls that differ only in `further` share nearly all
 * the work. */
DEVICE void visit_vector(arguments args, const block *b, const cursor *c, enum visit why, int bytes,
                         int pixel, int number, int peer, int further) {
    const pt_tile_grid *grid = &args->grid;
    const pt_strides *strides = &args->layer.input.strides;
    const int first_line = (b->first_stage + c->stage) * STAGE_LINES;
    const line l = line_numbered(b, first_line + number, first_line + peer);
    place at = unflatten(c->tile * TILE_PIXELS * IN_STEP + pixel, &grid->in_pitch, &grid->rows,
                         &grid->planes);

    /* Unsigned, since the offset of a vector that is not real may be anything. */
    bool real = l.real & (at.sample < grid->samples || !SPANS_SAMPLES);
    uint32_t offset =
        at.sample * (uint32_t)strides->sample + l.channel * (uint32_t)strides->channel;
    UNROLL
    for (int a = FIRST_AXIS; a < 3; a++) {
        const int first = a == 2
                              ? at.pixel[a] + LINE_SHIFT
                              : row_in_pass(args, a, at.pixel[a], c->pass) * (int)axes[a].in_step +
                                    b->first_shift[a % 2];
        at.pixel[a] = padded(first + l.tap[a] * (int)axes[a].shift_step, args->layer.in_size[a]);
        real &= within(at.pixel[a], args->layer.in_size[a]);
        offset += at.pixel[a] * (a == 2 && !PIXEL_MAJOR && LOAD_BYTES > BYTES_OF(TYPE)
                                     ? 1
                                     : (uint32_t)strides->axis[a]);
    }
    offset += further * (uint32_t)strides->channel;
    const char *from = c->input + (uint64_t)offset * BYTES_OF(TYPE);
    char *to = input_buffer(c->buffer) + stage_byte(number, pixel) + stage_byte(further, 0);
    at.sample += b->origin.sample;
    at.group = b->origin.group;
    at.channel = l.channel + further;
    if (why == REQUEST) start_copy(bytes, to, from, real);
    else if (real && why == WARM_L2) prefetch(from);
    else if (real) apply_steps(args, at, bytes, to);
}

#if PIXEL_MAJOR
DEVICE void visit_stage(arguments args, const block *b, const cursor *c, enum visit why) {
    enum { VECTOR = 16 / BYTES_OF(TYPE), ACROSS = STAGE_LINES / VECTOR };
    UNROLL
    for (int first = 0; first < SPAN * ACROSS; first += LOADING_THREADS) {
        const int i = first + loader_index(), number = i % ACROSS * VECTOR;
        if (i < SPAN * ACROSS)
            visit_vector(args, b, c, why, 16, i / ACROSS, number,
                         PEER_LINES == STAGE_LINES ? 0 : number, 0);
    }
}

#else
/* `along` threads go along a line, so that each finds a vector's pixel once for many lines, of
 * which every PEER_LINES have the same taps. The few vectors of halo that are left over go to one
 * thread each. */
DEVICE void visit_lines(arguments args, const block *b, const cursor *c, enum visit why, int bytes,
                        int along) {
    const int vector = bytes / BYTES_OF(TYPE), vectors = SPAN / vector;
    const int abreast = LOADING_THREADS / along, left_over = vectors % along;
    NO_UNROLL
    for (int first = 0; first < vectors - left_over; first += along) {
        const int pixel = (first + loader_index() % along) * vector;
        UNROLL
        for (int lines = 0; lines < STAGE_LINES; lines += abreast) {
            const bool peers = PEER_LINES % abreast == 0;
            const int further = peers ? lines % PEER_LINES : 0, top = lines - further;
            const int number = top + loader_index() / along;
            visit_vector(args, b, c, why, bytes, pixel, number, peers ? top : number, further);
        }
    }
    NO_UNROLL
    for (int i = loader_index(); i < left_over * STAGE_LINES; i += LOADING_THREADS) {
        const int number = i / GREATER(left_over, 1),
                  nth = vectors - left_over + i - number * left_over;
        visit_vector(args, b, c, why, bytes, nth * vector, number, number, 0);
    }
}

/* Alignment comes and goes with the length of the rows, so one kernel has every width of vector. */
DEVICE void visit_stage(arguments args, const block *b, const cursor *c, enum visit why) {
    const int along[3] = {LINE_THREADS}, bytes = args->grid.load_bytes;
    if (LOAD_BYTES >= 16 && bytes == 16) visit_lines(args, b, c, why, 16, along[0]);
    else if (TYPE == FLOAT32 || (LOAD_BYTES >= 4 && bytes == 4))
        visit_lines(args, b, c, why, 4, along[1]);
    else visit_lines(args, b, c, why, GREATER(2, BYTES_OF(TYPE)), along[2]);
}
#endif

/* Loads through registers are waited for, a few dozen at a time, so they should not miss L2.
 * Layers of one tap along the row gain nothing by this. */
DEVICE void warm_next_stage(arguments args, const block *b, cursor c) {
    enum { L2_LINE_BYTES = 128 };
    enum { APART = L2_LINE_BYTES / BYTES_OF(TYPE), ALONG = CEIL_DIV(SPAN - 1, APART) + 1 };
    advance(args, b, &c);
    if (c.tile >= end_tile(args, b)) return;
    NO_UNROLL
    for (int i = loader_index(); i < ALONG * STAGE_LINES; i += LOADING_THREADS)
        visit_vector(args, b, &c, WARM_L2, BYTES_OF(TYPE), LESSER(i % ALONG * APART, SPAN - 1),
                     i / ALONG, i / ALONG, 0);
}

DEVICE void request_input(arguments args, const block *b, const cursor *c) {
    if (SHIFTS > 1 && !copies_are_asynchronous(args)) warm_next_stage(args, b, *c);
    visit_stage(args, b, c, REQUEST);
}

#endif
