/* The two tiles of one of gemm.cu's turns, in shared memory.
 *
 * A tile is made of words. In float32 a turn is one box, and a word is one element. In a 16-bit
 * type a turn is two boxes, and a word holds the same element of each: the GEMM's depth may come in
 * any order, and this way a tap's shift never splits a word.
 *
 * The input's tile is [channel][position]. The output's has a slab for each eight words of the box,
 * laid out as device/mma.h wants.
 *
 * CHANNEL_PITCH      in the input's tile; 4 more than a multiple of 8, for eight rows in 32 banks
 * SLAB_PITCH         8 more than a slab, so that neighbouring slabs start in other banks
 * STAGE_WORDS        both tiles
 * VECTORS            the channels of one load, for the input and the output: 1, or 16 bytes */
#ifndef PT_GRADIENT_TILES_H
#define PT_GRADIENT_TILES_H

#include "cuda/weight_gradient/kernels/products.h"

#define HALVES (4 / BYTES_OF(TYPE))

TABLE int vectors[2] = {VECTORS};

DEVICE uint32_t *tile_of(int tensor, int stage) {
    return (uint32_t *)shared_memory() + stage * STAGE_WORDS +
           (tensor == OF_INPUT ? CELLS / 8 * SLAB_PITCH : 0);
}

/* The last block moves back until it is whole, so that no load need look at its channel. */
DEVICE index_t first_loaded(arguments args, const block *b, int tensor) {
    const index_t last = (index_t)(tensor == OF_INPUT ? args->in_channels : args->out_channels) -
                         channels_of(tensor);
    return LESSER(tensor == OF_INPUT ? b->in : b->out, last);
}

/* Neighbouring lanes store neighbouring vectors of channels, which must not meet in a bank. So the
 * input's tile has a gap after every eight channels, and the output's columns are ordered
 * [channel of a vector][vector]. */
DEVICE int channel_start(unsigned channel) {
    return (int)(channel * CHANNEL_PITCH + (vectors[OF_INPUT] > 1 ? channel / 8 * 8 : 0));
}

DEVICE int column_of(unsigned vector, int channel) {
    return channel * (MMA_COLUMNS / vectors[OF_OUTPUT]) + (int)vector;
}

DEVICE int column_start(unsigned column) { return (int)(column / 8 * 64 + column % 8 * 4); }

DEVICE int word_start(unsigned word) {
    return (int)(word / 8 * SLAB_PITCH + word / 4 % 2 * 32 + word % 4);
}

#endif
