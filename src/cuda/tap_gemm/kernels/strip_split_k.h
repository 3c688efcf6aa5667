/* The walk for too few tiles to fill the GPU: SPLIT_K blocks share each tile's K-tiles. Each leaves
 * its accumulators in the workspace just as they lie in its registers, and a second kernel adds
 * them up in a fixed order and stores the tile. */
#ifndef PT_STRIP_SPLIT_K_H
#define PT_STRIP_SPLIT_K_H

#include "cuda/tap_gemm/kernels/multiply.h"
#include "cuda/tap_gemm/kernels/store.h"

enum { SPLIT_VECTORS = M_TILES * M_TILE_ACCUMULATORS / 4 };

DEVICE four_words *split_vector(arguments args, int split, int i) {
    return (four_words *)args->partial_sums + (split * SPLIT_VECTORS + i) * THREADS +
           thread_index();
}

DEVICE float *flat_accumulator(accumulators *acc, int i) {
    return &acc->of[i / M_TILE_ACCUMULATORS][i % M_TILE_ACCUMULATORS];
}

DEVICE void store_split(arguments args, accumulators *acc) {
    UNROLL
    for (int i = 0; i < SPLIT_VECTORS; i++) {
        four_words v;
        UNROLL
        for (int j = 0; j < 4; j++) v.words[j] = bits_of(*flat_accumulator(acc, 4 * i + j));
        *split_vector(args, block_index(), i) = v;
    }
}

DEVICE accumulators add_splits(arguments args) {
    accumulators acc = {{{0.0F}}};
    UNROLL_SOME
    for (int split = 0; split < SPLIT_K; split++) {
        UNROLL
        for (int i = 0; i < SPLIT_VECTORS; i++) {
            const four_words v = *split_vector(args, block_index() * SPLIT_K + split, i);
            UNROLL
            for (int j = 0; j < 4; j++) *flat_accumulator(&acc, 4 * i + j) += float_of(v.words[j]);
        }
    }
    return acc;
}

/* A strip is one tile, of one sweep. */
DEVICE void walk_strip(arguments args, const block *b, ring *stages) {
    accumulators acc;
    start_accumulators(&acc);
    multiply_sweep(args, b, stages, &acc);
    store_split(args, &acc);
}

DEVICE void reduce_split_k(arguments args) {
    const block b = find_block(args, block_index(), 0);
    writer out = open_writer(args, &b);
    accumulators acc = add_splits(args);
    results r;
    take_results(&r, &acc, 0, 0);
    store_tile(args, &b, &out, b.strip, &r);
    close_writer();
}

#endif
