/* A tile whose stages are shared among PARTS blocks. Each leaves its sums in the workspace just as
 * they lie in its registers, and a second kernel adds them up in a fixed order. */
#ifndef PT_TILE_PARTS_H
#define PT_TILE_PARTS_H

#include "cuda/tap_gemm/kernels/tile.h"

enum { PART_VECTORS = STACK * PRODUCT_SUMS / 4 };

DEVICE four_words *part_vector(arguments args, int part, int i) {
    return (four_words *)args->partial_sums + (part * PART_VECTORS + i) * THREADS + thread_index();
}

DEVICE float *flat_sum(sums *s, int i) { return &s->of[i / PRODUCT_SUMS][i % PRODUCT_SUMS]; }

DEVICE void store_part(arguments args, sums *s) {
    UNROLL
    for (int i = 0; i < PART_VECTORS; i++) {
        four_words v;
        UNROLL
        for (int j = 0; j < 4; j++) v.words[j] = bits_of(*flat_sum(s, 4 * i + j));
        *part_vector(args, block_index(), i) = v;
    }
}

DEVICE sums add_parts(arguments args) {
    sums s = {{{0.0F}}};
    UNROLL_SOME
    for (int part = 0; part < PARTS; part++) {
        UNROLL
        for (int i = 0; i < PART_VECTORS; i++) {
            const four_words v = *part_vector(args, block_index() * PARTS + part, i);
            UNROLL
            for (int j = 0; j < 4; j++) *flat_sum(&s, 4 * i + j) += float_of(v.words[j]);
        }
    }
    return s;
}

#endif
