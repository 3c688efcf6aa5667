/* A turn's two tiles in shared memory, and how they get there.
 *
 * A tile is made of words. In float32 a turn is one box, and a word is one element. In a 16-bit
 * type a turn is two boxes, and a word holds the same element of each: the GEMM's depth may come in
 * any order, and this way a tap's shift never splits a word.
 *
 * The input's tile is [channel][sample][position on each axis], where a position is a strand and a
 * place in it; see core/strands.h. The output's has a slab for each eight words of the box, laid
 * out as device/mma.h wants.
 *
 * WORDS, POSITIONS   of one channel: in the output's tile, and in the input's
 * STRANDS            their count, length and hop on each axis
 * CHANNEL_PITCH      in the input's tile; 4 more than a multiple of 8, for eight rows in 32 banks
 * SLAB_PITCH         8 more than a slab, so that neighbouring slabs start in other banks
 * CHANNEL_LANES      the threads that go along the channels: for the input, and for the output
 * CHANNELS_LAST      for each, whether those threads are neighbours
 * TENSOR_CORES       otherwise float32 is multiplied with FMAs, and not rounded to TF32 */
#ifndef PT_GRADIENT_TILES_H
#define PT_GRADIENT_TILES_H

#include "cuda/weight_gradient/kernels/blocks.h"

#define HALVES (4 / BYTES_OF(TYPE))

enum { OF_INPUT, OF_OUTPUT };

TABLE struct { int count, length, hop; } strands[3] = {STRANDS};
TABLE int channel_lanes[2] = {CHANNEL_LANES};
TABLE bool channels_last[2] = {CHANNELS_LAST};

/* Where a position's elements lie from the start of their channel, or -1 for a zero. */
typedef struct __attribute__((aligned(8 * HALVES))) source {
    int64_t of[HALVES];
} source;

/* Shared memory holds the output's tile, the input's, and the sources of each. */
DEVICE uint32_t *tile_of(int tensor) {
    return (uint32_t *)shared_memory() + (tensor == OF_INPUT ? WORDS / 8 * SLAB_PITCH : 0);
}

DEVICE source *sources_of(int tensor) {
    return (source *)(tile_of(OF_INPUT) + block_size.ins * CHANNEL_PITCH) +
           (tensor == OF_INPUT ? WORDS : 0);
}

DEVICE int positions_of(int tensor) { return tensor == OF_INPUT ? POSITIONS : WORDS; }

DEVICE int extent_of(int tensor, int a) {
    return tensor == OF_INPUT ? strands[a].count * strands[a].length : box_size[1 + a];
}

DEVICE int64_t find_source(arguments args, int tensor, place at, unsigned position) {
    UNROLL
    for (int a = 2; a >= FIRST_AXIS; a--) {
        const unsigned along = position % extent_of(tensor, a), length = strands[a].length;
        position /= extent_of(tensor, a);
        if (tensor == OF_OUTPUT) at.pixel[a] += (int)along;
        else
            at.pixel[a] = input_under(args, a, at.pixel[a] + (int)(along % length),
                                      (int)(along / length) * (int)axes[a].dilation);
    }
    at.sample += (int)position;
    const bool real = within(at.sample, args->samples) &&
                      has_pixel(tensor == OF_INPUT ? args->in_size : args->out_size, at.pixel);
    return real ? offset_of(tensor == OF_INPUT ? &args->input.strides : &args->output.strides, &at)
                : -1;
}

DEVICE void find_sources(arguments args, int turn) {
    UNROLL
    for (int half = 0; half < HALVES; half++) {
        const place box = locate_box(args, turn * HALVES + half);
        UNROLL
        for (int tensor = OF_INPUT; tensor <= OF_OUTPUT; tensor++) {
            NO_UNROLL
            for (int i = opaque_int(thread_index()); i < positions_of(tensor); i += THREADS)
                sources_of(tensor)[i].of[half] = find_source(args, tensor, box, i);
        }
    }
}

DEVICE uint32_t *word_of(int tensor, unsigned channel, unsigned position) {
    if (tensor == OF_INPUT) return tile_of(tensor) + channel * CHANNEL_PITCH + position;
    return tile_of(tensor) + position / 8 * SLAB_PITCH + channel / 8 * 64 + position / 4 % 2 * 32 +
           channel % 8 * 4 + position % 4;
}

/* A thread has AT_ONCE words on their way together: a few channels at each of a few positions. */
DEVICE void load_tile(int tensor, const pt_view *view, index_t group, index_t first, int64_t end) {
    enum { AT_ONCE = 16 / HALVES };
    const int channels = tensor == OF_INPUT ? block_size.ins : MMA_COLUMNS;
    const int down = channel_lanes[tensor], across = THREADS / down;
    const int positions = positions_of(tensor), rounds = CEIL_DIV(channels, down);
    const int deep = CEIL_DIV(rounds, CEIL_DIV(rounds, AT_ONCE));
    const int together = deep * LESSER(AT_ONCE / deep, CEIL_DIV(positions, across));
    const int real_channels = (int)LESSER(end - first, channels);
    const unsigned thread = opaque_int(thread_index());
    NO_UNROLL
    for (int c = channels_last[tensor] ? thread % down : thread / across; c < real_channels;
         c += deep * down) {
        const int64_t start = group * view->strides.group + (first + c) * view->strides.channel;
        NO_UNROLL
        for (int p = channels_last[tensor] ? thread / down : thread % across; p < positions;
             p += together / deep * across) {
            uint32_t bits[AT_ONCE][2];
            UNROLL
            for (int i = 0; i < together; i++) {
                const source from =
                    sources_of(tensor)[LESSER(p + i / deep * across, positions - 1)];
                UNROLL
                for (int half = 0; half < HALVES; half++)
                    bits[i][half] = load_bits_if(
                        from.of[half] >= 0 && c + i % deep * down < real_channels, TYPE, view->data,
                        start + from.of[half] + i % deep * down * view->strides.channel);
            }
            UNROLL
            for (int i = 0; i < together; i++) {
                const int channel = c + i % deep * down, position = p + i / deep * across;
                if (channel >= real_channels || position >= positions) continue;
                *word_of(tensor, channel, position) =
                    HALVES == 2    ? low_halves(bits[i][0], bits[i][1])
                    : TENSOR_CORES ? round_to_tf32(float_of(bits[i][0]))
                                   : bits[i][0];
            }
        }
    }
}

#endif
