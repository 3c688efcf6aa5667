/* How producer warps fill a stage. Elements pass through registers, where they are paired or
 * rounded to TF32, so any layout and alignment will do.
 *
 * A warp takes one piece at a time: as many loads as its registers hold. A piece is some positions,
 * which the lanes lie along, by one round of the channels.
 *
 * PRODUCER_WARPS
 * PAIRS          for the input and the output: whether a load takes two 16-bit pixels of a row
 * PIECES         for the input and the output: a load's lanes along the vectors of channels, and a
 *                lane's vectors and positions
 * TENSOR_CORES   otherwise float32 is multiplied with FMAs, and not rounded to TF32 */
#ifndef PT_GRADIENT_LOAD_H
#define PT_GRADIENT_LOAD_H

#include "cuda/weight_gradient/kernels/tiles.h"

enum { MOST_LOADS = 32 / HALVES };

TABLE struct { int lanes, vectors, positions; } pieces[2] = {PIECES};

TABLE bool pairs[2] = {PAIRS};

/* A pair starts on an even pixel, which may be one before the tile's row. */
DEVICE int lead_of(int tensor) {
    return pairs[tensor] && tensor == OF_INPUT && axes[2].padding % 2 != 0;
}

DEVICE int loads_along(int tensor, int a) {
    const int extent = extent_of(tensor, a);
    return a == 2 && pairs[tensor] ? CEIL_DIV(lead_of(tensor) + extent, 2) : extent;
}

/* For one vector of channels. */
DEVICE int count_loads(int tensor) {
    return positions_of(tensor) / extent_of(tensor, 2) * loads_along(tensor, 2);
}

DEVICE int count_vectors(int tensor) { return channels_of(tensor) / vectors[tensor]; }

DEVICE int count_rounds(int tensor) {
    return CEIL_DIV(count_vectors(tensor), pieces[tensor].lanes * pieces[tensor].vectors);
}

DEVICE int count_pieces(int tensor) {
    const int positions = 32 / pieces[tensor].lanes * pieces[tensor].positions;
    return CEIL_DIV(count_loads(tensor), positions) * count_rounds(tensor);
}

/* One load of a tile. */
typedef struct source {
    const char *from[HALVES];
    bool real[HALVES];
    int to[2]; /* for each pixel: in words from the start of its channel, or negative for nowhere */
} source;

/* Loads go in the order of memory, so the strands of a strided row take turns. */
DEVICE bool strands_take_turns(int a) {
    return a == 2 && strands[a].count > 1 && axes[a].in_stride > 1 && vectors[OF_INPUT] == 1;
}

DEVICE unsigned position_along(int a, unsigned along) {
    if (!strands_take_turns(a)) return along;
    return along % strands[a].count * strands[a].length + along / strands[a].count;
}

DEVICE source find_source(arguments args, int tensor, const place boxes[HALVES], int64_t start,
                          unsigned load) {
    const int word = word_start(load << pairs[tensor]);
    source s = {{0}, {0}, {0, 0}};
    int shift[3] = {0},
        pitch = 1; /* from the box's first pixel, or the input under its first tap */
    UNROLL
    for (int a = 2; a >= FIRST_AXIS; pitch *= extent_of(tensor, a--)) {
        const unsigned along = load % loads_along(tensor, a);
        load /= loads_along(tensor, a);
        if (a == 2 && pairs[tensor]) {
            shift[a] = 2 * (int)along - lead_of(tensor);
            const bool all_inside = !lead_of(tensor) && extent_of(tensor, a) % 2 == 0;
            UNROLL
            for (int j = 0; j < 2; j++)
                s.to[j] = all_inside || within(shift[a] + j, extent_of(tensor, a))
                              ? (int)position_along(a, shift[a] + j)
                              : -STAGE_WORDS;
            continue;
        }
        const unsigned position = tensor == OF_INPUT ? position_along(a, along) : along;
        shift[a] = tensor == OF_INPUT ? shift_of(a, position) : (int)along;
        UNROLL
        for (int j = 0; j < 2; j++) s.to[j] += (int)position * pitch;
    }
    UNROLL
    for (int j = 0; j < 2; j++)
        s.to[j] = tensor == OF_INPUT ? s.to[j] + (int)load * pitch : word + j;
    UNROLL
    for (int half = 0; half < HALVES; half++)
        s.from[half] =
            find_pixel(args, tensor, &boxes[half], (int)load, shift, start, &s.real[half]);
    return s;
}

DEVICE void load_vector(int tensor, const source *s, uint64_t bytes, four_words loaded[HALVES]) {
    UNROLL
    for (int half = 0; half < HALVES; half++) {
        const void *from = (const void *)((uint64_t)s->from[half] + bytes);
        if (vectors[tensor] > 1) load_four_if(s->real[half], loaded[half].words, from);
        else loaded[half].words[0] = load_if(s->real[half], BYTES_OF(TYPE) << pairs[tensor], from);
    }
}

/* Stores the vector that is `further` on from the first of a round. */
DEVICE void store_vector(int tensor, uint32_t *tile, const source *s, unsigned first, int further,
                         const four_words loaded[HALVES]) {
    UNROLL
    for (int i = 0; i < vectors[tensor] << pairs[tensor]; i++) {
        const int c = pairs[tensor] ? 0 : i, to = s->to[pairs[tensor] ? i : 0];
        const int start =
            tensor == OF_INPUT
                ? channel_start((first + further) * vectors[tensor]) + c * CHANNEL_PITCH
            : vectors[tensor] > 1
                ? column_start(column_of(first + further, c))
                : (int)first * 8 + column_start(further); /* rounds are whole octets */
        const uint32_t a = loaded[0].words[i / HALVES], b = loaded[HALVES - 1].words[i / HALVES];
        if (tensor == OF_INPUT && pairs[tensor] && to < 0) continue;
        tile[to + start] = HALVES == 2    ? (i % 2 ? high_halves(a, b) : low_halves(a, b))
                           : TENSOR_CORES ? round_to_tf32(float_of(a))
                                          : a;
    }
}

/* A warp's pieces follow each other, so most rounds use the sources of the one before. */
DEVICE void load_pieces(arguments args, const block *b, int tensor, const place boxes[HALVES],
                        uint32_t *tile, int piece, int end) {
    const pt_strides *strides = tensor == OF_INPUT ? &args->input.strides : &args->output.strides;
    const int64_t start =
        b->group * strides->group + first_loaded(args, b, tensor) * strides->channel;
    const uint32_t pitch = vectors[tensor] > 1 ? 16 : (uint32_t)strides->channel * BYTES_OF(TYPE);
    const int lanes = pieces[tensor].lanes, deep = pieces[tensor].vectors;
    const int wide = pieces[tensor].positions, rounds = count_rounds(tensor);
    const bool whole_rounds = count_vectors(tensor) % (lanes * deep) == 0;
    NO_UNROLL
    while (piece < end) {
        const unsigned lane = opaque_int(thread_index()) % 32U;
        const unsigned first = (unsigned)piece / rounds * wide * (32 / lanes) + lane / lanes;
        source sources[MOST_LOADS];
        bool inside[MOST_LOADS];
        UNROLL
        for (int p = 0; p < wide; p++) {
            const unsigned position = first + p * (32 / lanes);
            inside[p] = count_loads(tensor) % (32 / lanes * wide) == 0 ||
                        position < (unsigned)count_loads(tensor);
            sources[p] = find_source(args, tensor, boxes, start, position);
            UNROLL
            for (int half = 0; half < HALVES; half++) sources[p].real[half] &= inside[p];
        }
        NO_UNROLL
        do {
            const int vector = (int)((unsigned)piece % rounds * lanes * deep + lane % lanes);
            four_words loaded[MOST_LOADS][HALVES];
            UNROLL
            for (int i = 0; i < deep * wide; i++) {
                const int own = vector + i / wide * lanes;
                source s = sources[i % wide];
                UNROLL
                for (int half = 0; half < HALVES; half++) {
                    s.real[half] &= whole_rounds || own < count_vectors(tensor);
                    s.from[half] =
                        (const char *)((uint64_t)s.from[half] + (uint64_t)pitch * (uint32_t)vector);
                }
                load_vector(tensor, &s, (uint64_t)pitch * (uint32_t)(i / wide * lanes), loaded[i]);
            }
            sync_warp(); /* or ptxas puts off some loads until the first ones have been stored */
            UNROLL
            for (int i = 0; i < deep * wide; i++) {
                const int own = vector + i / wide * lanes;
                if (inside[i % wide] && (whole_rounds || own < count_vectors(tensor)))
                    store_vector(tensor, tile, &sources[i % wide], vector, i / wide * lanes,
                                 loaded[i]);
            }
        } while (++piece < end && (unsigned)piece % rounds != 0);
    }
}

DEVICE void load_stage(arguments args, const block *b, int warp, int turn, int stage) {
    place boxes[HALVES];
    UNROLL
    for (int half = 0; half < HALVES; half++) boxes[half] = locate_box(args, turn * HALVES + half);
    const int inputs = count_pieces(OF_INPUT), all = inputs + count_pieces(OF_OUTPUT);
    const int first = warp * all / PRODUCER_WARPS, end = (warp + 1) * all / PRODUCER_WARPS;
    load_pieces(args, b, OF_INPUT, boxes, tile_of(OF_INPUT, stage), first, LESSER(end, inputs));
    load_pieces(args, b, OF_OUTPUT, boxes, tile_of(OF_OUTPUT, stage), GREATER(first - inputs, 0),
                end - inputs);
}

/* Registers hold too few loads to cover the latency of memory, but enough for that of L2. So the
 * consumers ask L2 for every 64 bytes of a later turn. */
DEVICE void prefetch_tile(arguments args, const block *b, int tensor, int turn) {
    enum { ELEMENTS = 64 / BYTES_OF(TYPE) };
    const pt_strides *strides = tensor == OF_INPUT ? &args->input.strides : &args->output.strides;
    const int down = vectors[tensor] > 1 ? ELEMENTS : 1, across = ELEMENTS / down >> pairs[tensor];
    const int row = loads_along(tensor, 2), in_row = CEIL_DIV(row, across);
    const int channels = CEIL_DIV(channels_of(tensor), down);
    const int positions = count_loads(tensor) / row * in_row;
    place boxes[HALVES];
    UNROLL
    for (int half = 0; half < HALVES; half++) boxes[half] = locate_box(args, turn * HALVES + half);
    NO_UNROLL
    for (int i = opaque_int(thread_index()); i < channels * positions; i += CONSUMER_THREADS) {
        const unsigned channel =
            vectors[tensor] > 1 ? (unsigned)i % channels : (unsigned)i / positions;
        const unsigned position =
            vectors[tensor] > 1 ? (unsigned)i / channels : (unsigned)i % positions;
        const int64_t start =
            b->group * strides->group +
            (first_loaded(args, b, tensor) + (int)channel * down) * strides->channel;
        const source s = find_source(args, tensor, boxes, start,
                                     position / in_row * row + position % in_row * across);
        UNROLL
        for (int half = 0; half < HALVES; half++)
            if (s.real[half]) prefetch(s.from[half]);
    }
}

#endif
