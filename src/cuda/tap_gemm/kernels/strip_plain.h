/* The usual walk along a strip: multiply a tile, store it, and go on to the next. */
#ifndef PT_STRIP_PLAIN_H
#define PT_STRIP_PLAIN_H

#include "cuda/tap_gemm/kernels/multiply.h"
#include "cuda/tap_gemm/kernels/store.h"

DEVICE void walk_strip(arguments args, const block *b, ring *stages) {
    writer out = open_writer(args, b);
    const uint64_t flipped = flipped_channels(args, b);
    thread_moments moments = {{{0.0F, 0.0F, 0.0F}}, 0.0F};
    NO_UNROLL
    for (int tile = first_tile(args, b); tile < end_tile(args, b); tile += tile_stride(args)) {
        results r;
        prefetch_operands(args, b, tile);
        thread_windows windows;
        if (HAS_MOMENTS && HAS_POOL) windows = find_windows(args, tile);
        NO_UNROLL
        for (int sweep = 0; sweep < sweeps_of(args); sweep++) {
            accumulators acc;
            start_accumulators(&acc);
            multiply_sweep(args, b, stages, &acc);
            if (HAS_MOMENTS) add_to_moments(args, &moments, &acc, tile, &windows, sweep);
            take_results(&r, &acc, 0, sweep);
        }
        if (HAS_POOL) flip_back(&r, flipped);
        if (HAS_OUTPUT) store_tile(args, b, &out, tile, &r);
    }
    if (HAS_MOMENTS) store_moments(args, b, &moments, flipped);
    close_writer();
}

#endif
