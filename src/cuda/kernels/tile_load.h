/* Loading a stage of input: STAGE_LINES lines of the tile's pixels and their halo. It goes in
 * vectors of VECTOR pixels, SLOTS to a line; or with PIXEL_MAJOR, of VECTOR lines at each of SLOTS
 * pixels. */
#ifndef PT_TILE_LOAD_H
#define PT_TILE_LOAD_H

#include "tile.h"

#define SLOT_PIXELS (PIXEL_MAJOR ? 1 : VECTOR)
#define VECTOR_BYTES (VECTOR * BYTES_OF(TYPE))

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
DEVICE void copy_through_registers(arguments args, place at, char *to, const void *from,
                                   bool real) {
    uint32_t words[4];
    load_words(VECTOR_BYTES, words, from, real);
    if (!real) at.sample = at.channel = at.pixel[0] = at.pixel[1] = at.pixel[2] = 0;
    uint32_t elements[VECTOR];
    UNROLL
    for (int i = 0; i < VECTOR; i++, at.pixel[2] += !PIXEL_MAJOR, at.channel += PIXEL_MAJOR) {
        elements[i] = TYPE == FLOAT32 ? words[i] : words[i / 2] >> i % 2 * 16;
        if (HAS_BEFORE_STEPS)
            elements[i] = narrow(TYPE, before_steps(args, &at, widen(TYPE, elements[i])));
        if (!real) elements[i] = 0;
    }
    UNROLL
    for (int i = 0; i < CEIL_DIV(VECTOR_BYTES, 4); i++)
        words[i] = TYPE == FLOAT32 || VECTOR == 1
                       ? elements[i]
                       : low_halves(elements[2 * i], elements[2 * i + 1]);
    store_words(VECTOR_BYTES, to, words);
}

DEVICE void load_slot(arguments args, const block *b, const cursor *c, char *stage, int slot,
                      int number, int peer) {
    const pt_tile_grid *grid = &args->grid.tiles;
    const pt_strides *strides = &args->input.strides;
    const line l = line_numbered(b, c->stage * STAGE_LINES + number, c->stage * STAGE_LINES + peer);
    place at = unflatten(c->tile * TILE_PIXELS * IN_STEP + slot * SLOT_PIXELS, &grid->in_pitch,
                         &grid->rows, &grid->planes);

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
        offset += at.pixel[a] * (a == 2 && SLOT_PIXELS > 1 ? 1 : (uint32_t)strides->axis[a]);
    }
    const char *from = c->input + (uint64_t)offset * BYTES_OF(TYPE);
    char *to = stage + stage_byte(number, slot * SLOT_PIXELS);
    if (!HAS_BEFORE_STEPS && VECTOR_BYTES >= 4) {
        start_copy(VECTOR_BYTES, to, from, real);
        return;
    }
    at.sample += b->origin.sample;
    at.group = b->origin.group;
    at.channel = l.channel;
    copy_through_registers(args, at, to, from, real);
}

#if PIXEL_MAJOR
DEVICE void load_input(arguments args, const block *b, const cursor *c, char *stage) {
    enum { ACROSS = STAGE_LINES / VECTOR };
    UNROLL
    for (int first = 0; first < SLOTS * ACROSS; first += THREADS) {
        const int i = first + thread_index(), number = i % ACROSS * VECTOR;
        if (i < SLOTS * ACROSS)
            load_slot(args, b, c, stage, i / ACROSS, number,
                      IN_CHANNELS % STAGE_LINES == 0 ? 0 : number);
    }
}
#else
/* LINE_THREADS threads go along a line, so that each finds a slot's pixel once for many lines. The
 * few slots of halo that are left over go to one thread each. */
DEVICE void load_input(arguments args, const block *b, const cursor *c, char *stage) {
    enum { ABREAST = THREADS / LINE_THREADS, LEFT_OVER = SLOTS % LINE_THREADS };
    UNROLL
    for (int slot = 0; slot < SLOTS - LEFT_OVER; slot += LINE_THREADS) {
        UNROLL
        for (int lines = 0; lines < STAGE_LINES; lines += ABREAST) {
            const int number = lines + thread_index() / LINE_THREADS;
            const int peer = IN_CHANNELS % STAGE_LINES == 0 ? 0
                             : IN_CHANNELS % ABREAST == 0   ? lines
                                                            : number;
            load_slot(args, b, c, stage, slot + thread_index() % LINE_THREADS, number, peer);
        }
    }
    UNROLL
    for (int first = 0; first < LEFT_OVER * STAGE_LINES; first += THREADS) {
        const int i = first + thread_index(), number = i / GREATER(LEFT_OVER, 1);
        if (number < STAGE_LINES)
            load_slot(args, b, c, stage, SLOTS - LEFT_OVER + i - number * LEFT_OVER, number,
                      number);
    }
}
#endif

#endif
