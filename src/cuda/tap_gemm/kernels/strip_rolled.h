/* The walk for few output channels. Those would leave the MMAs narrow, and each input row loaded
 * once for each of the kernel's rows. So the kernel's rows become columns too, and a tile's sweeps
 * go down a band of the input. Rolled row j gathers the j'th output row that the sweep's input row
 * reaches. After a sweep the first rolled rows are complete and are stored, and the others move up.
 */
#ifndef PT_STRIP_ROLLED_H
#define PT_STRIP_ROLLED_H

#include "cuda/tap_gemm/kernels/multiply.h"
#include "cuda/tap_gemm/kernels/store.h"

DEVICE void roll_accumulators(accumulators *acc) {
    const int retired = (int)axes[1].out_stride * THREAD_CHANNELS;
    UNROLL
    for (int n = 0; n < THREAD_PIXELS * PHASES; n++) {
        UNROLL
        for (int i = 0; i < ROLLED_ROWS * THREAD_CHANNELS; i++) {
            const bool fresh = i + retired >= ROLLED_ROWS * THREAD_CHANNELS;
            *accumulator(acc, n / PHASES, n % PHASES, i) =
                fresh ? 0.0F : *accumulator(acc, n / PHASES, n % PHASES, i + retired);
        }
    }
}

/* The band's first WARM_UP sweeps finish only rows of the band before. */
DEVICE void retire_rows(arguments args, const block *b, writer *w, int tile, int sweep,
                        accumulators *acc) {
    UNROLL
    for (int rolled_row = 0; rolled_row < (int)axes[1].out_stride; rolled_row++) {
        if (sweep < WARM_UP) continue;
        block shifted = *b;
        shifted.first_output[1] += (sweep - WARM_UP) * (int)axes[1].out_stride + rolled_row;
        results r;
        take_results(&r, acc, rolled_row, 0);
        store_tile(args, &shifted, w, tile, &r);
    }
    roll_accumulators(acc);
}

DEVICE void walk_strip(arguments args, const block *b, ring *stages) {
    writer out = open_writer(args, b);
    accumulators acc = {{{0.0F}}};
    NO_UNROLL
    for (int tile = first_tile(args, b); tile < end_tile(args, b); tile += tile_stride(args)) {
        NO_UNROLL
        for (int sweep = 0; sweep < sweeps_of(args); sweep++) {
            multiply_sweep(args, b, stages, &acc);
            retire_rows(args, b, &out, tile, sweep, &acc);
        }
    }
}

#endif
