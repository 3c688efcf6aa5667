/* Few output channels would leave the products narrow, and each row of input loaded once for each
 * of the kernel's SLOTS rows. So those rows become columns too, and a tile's passes go down a band
 * of the input. Slot j then gathers the j'th output row that the pass's input row reaches. After a
 * pass the first slots are whole and are stored, and the others move up. */
#ifndef PT_TILE_ROLL_H
#define PT_TILE_ROLL_H

#include "cuda/tap_gemm/kernels/store_direct.h"

DEVICE void roll_sums(sums *s) {
    const int retired = (int)axes[1].step * OWNED_CHANNELS;
    UNROLL
    for (int n = 0; n < OWNED * BANKS; n++) {
        UNROLL
        for (int i = 0; i < SLOTS * OWNED_CHANNELS; i++) {
            const bool fresh = i + retired >= SLOTS * OWNED_CHANNELS;
            *owned_sum(s, n / BANKS, n % BANKS, i) =
                fresh ? 0.0F : *owned_sum(s, n / BANKS, n % BANKS, i + retired);
        }
    }
}

/* The band's first WARM_UP passes finish only rows of the band before. */
DEVICE void retire_rows(arguments args, const block *b, const writer *w, int tile, int pass,
                        sums *s) {
    UNROLL
    for (int slot = 0; slot < (int)axes[1].step; slot++) {
        if (pass < WARM_UP) continue;
        block shifted = *b;
        shifted.first_output[1] += (pass - WARM_UP) * (int)axes[1].step + slot;
        results r;
        take_results(&r, s, slot, 0);
        store_tile(args, &shifted, w, tile, &r);
    }
    roll_sums(s);
}

#endif
