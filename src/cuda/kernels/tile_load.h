/* Loading a stage of input: STAGE_LINES lines of SPAN pixels, the tile's and their halo. It goes in
 * vectors of pixels, as wide as the rows' alignment allows; or with PIXEL_MAJOR, of lines. */
#ifndef PT_TILE_LOAD_H
#define PT_TILE_LOAD_H

#include "tile.h"

/* Which part of a strip's input a stage holds. */
typedef struct cursor {
    const char *input; /* of the block's sample and group */
    int tile, pass, stage;
} cursor;

DEVICE cursor first_cursor(arguments args, const block *b) {
    const pt_strides *strides = &args->input.strides;
    const int64_t offset = b->origin.sample * strides->sample + b->origin.group * strides->group;
    const cursor c = {settled((const char *)args->input.data + offset * BYTES_OF(TYPE)),
                      first_tile_of(args, b->strip), 0, 0};
    return c;
}

/* The slow way, for what cp.async cannot do: `before` steps, and rows of odd 16-bit elements. */
DEVICE void copy_through_registers(arguments args, place at, int bytes, char *to, const void *from,
                                   bool real) {
    uint32_t words[4], elements[8] = {0};
    load_words(bytes, words, from, real);
    if (!real) at.sample = at.channel = at.pixel[0] = at.pixel[1] = at.pixel[2] = 0;
    UNROLL
    for (int i = 0; i < 16 / BYTES_OF(TYPE);
         i++, at.pixel[2] += !PIXEL_MAJOR, at.channel += PIXEL_MAJOR) {
        if (i * BYTES_OF(TYPE) >= bytes) continue;
        elements[i] = TYPE == FLOAT32 ? words[i] : words[i / 2] >> i % 2 * 16;
        if (HAS_BEFORE_STEPS)
            elements[i] = narrow(TYPE, before_steps(args, &at, widen(TYPE, elements[i])));
        if (!real) elements[i] = 0;
    }
    UNROLL
    for (int i = 0; i < 4; i++)
        words[i] = TYPE == FLOAT32 ? elements[i] : low_halves(elements[2 * i], elements[2 * i + 1]);
    store_words(bytes, to, words);
}

/* Copies one vector of `bytes`, which starts at that pixel of the stage's line `number`. */
DEVICE void load_slot(arguments args, const block *b, const cursor *c, char *stage, int bytes,
                      int pixel, int number, int peer) {
    const pt_tile_grid *grid = &args->grid.tiles;
    const pt_strides *strides = &args->input.strides;
    const line l = line_numbered(b, c->stage * STAGE_LINES + number, c->stage * STAGE_LINES + peer);
    place at = unflatten(c->tile * TILE_PIXELS * IN_STEP + pixel, &grid->in_pitch, &grid->rows,
                         &grid->planes);

    /* Unsigned, since the offset of a slot that is not real may be anything. */
    bool real = l.real & (at.sample < grid->samples || !SPANS_SAMPLES);
    uint32_t offset =
        at.sample * (uint32_t)strides->sample + l.channel * (uint32_t)strides->channel;
    UNROLL
    for (int a = FIRST_AXIS; a < 3; a++) {
        const int first = a == 2 ? at.pixel[a] + LINE_SHIFT
                                 : row_in_pass(a, at.pixel[a], c->pass) * (int)axes[a].in_step +
                                       b->first_shift[a % 2];
        at.pixel[a] = padded(first + l.tap[a] * (int)axes[a].shift_step, args->in_size[a]);
        real &= within(at.pixel[a], args->in_size[a]);
        offset += at.pixel[a] * (a == 2 && !PIXEL_MAJOR && LOAD_BYTES > BYTES_OF(TYPE)
                                     ? 1
                                     : (uint32_t)strides->axis[a]);
    }
    const char *from = c->input + (uint64_t)offset * BYTES_OF(TYPE);
    char *to = stage + stage_byte(number, pixel);
    if (!HAS_BEFORE_STEPS && bytes >= 4) {
        start_copy(bytes, to, from, real);
        return;
    }
    at.sample += b->origin.sample;
    at.group = b->origin.group;
    at.channel = l.channel;
    copy_through_registers(args, at, bytes, to, from, real);
}

#if PIXEL_MAJOR
DEVICE void load_input(arguments args, const block *b, const cursor *c, char *stage) {
    enum { VECTOR = 16 / BYTES_OF(TYPE), ACROSS = STAGE_LINES / VECTOR };
    UNROLL
    for (int first = 0; first < SPAN * ACROSS; first += THREADS) {
        const int i = first + thread_index(), number = i % ACROSS * VECTOR;
        if (i < SPAN * ACROSS)
            load_slot(args, b, c, stage, 16, i / ACROSS, number,
                      IN_CHANNELS % STAGE_LINES == 0 ? 0 : number);
    }
}

#else
/* `along` threads go along a line, so that each finds a slot's pixel once for many lines. The few
 * slots of halo that are left over go to one thread each. */
DEVICE void load_lines(arguments args, const block *b, const cursor *c, char *stage, int bytes,
                       int along) {
    const int vector = bytes / BYTES_OF(TYPE), slots = SPAN / vector;
    const int abreast = THREADS / along, left_over = slots % along;
    NO_UNROLL
    for (int first = 0; first < slots - left_over; first += along) {
        const int pixel = (first + thread_index() % along) * vector;
        UNROLL
        for (int lines = 0; lines < STAGE_LINES; lines += abreast) {
            const int number = lines + thread_index() / along;
            const int peer = IN_CHANNELS % STAGE_LINES == 0 ? 0
                             : IN_CHANNELS % abreast == 0   ? lines
                                                            : number;
            load_slot(args, b, c, stage, bytes, pixel, number, peer);
        }
    }
    NO_UNROLL
    for (int i = thread_index(); i < left_over * STAGE_LINES; i += THREADS) {
        const int number = i / GREATER(left_over, 1),
                  slot = slots - left_over + i - number * left_over;
        load_slot(args, b, c, stage, bytes, slot * vector, number, number);
    }
}

/* Alignment comes and goes with the length of the rows, so one kernel has every width of vector. */
DEVICE void load_input(arguments args, const block *b, const cursor *c, char *stage) {
    const int along[3] = {LINE_THREADS}, bytes = args->grid.tiles.load_bytes;
    if (LOAD_BYTES >= 16 && bytes == 16) load_lines(args, b, c, stage, 16, along[0]);
    else if (TYPE == FLOAT32 || (LOAD_BYTES >= 4 && bytes == 4))
        load_lines(args, b, c, stage, 4, along[1]);
    else load_lines(args, b, c, stage, GREATER(2, BYTES_OF(TYPE)), along[2]);
}
#endif

#endif
