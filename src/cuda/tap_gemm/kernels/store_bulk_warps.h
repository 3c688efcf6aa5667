/* Bulk stores that store warps issue. A warp that starts a bulk store waits while the earlier ones
 * leave, so here the consumers only scatter. Two mbarriers hand the staging rows back and forth. */
#ifndef PT_STORE_BULK_WARPS_H
#define PT_STORE_BULK_WARPS_H

#include "cuda/tap_gemm/kernels/ring_producer.h"
#include "cuda/tap_gemm/kernels/store_bulk.h"

DEVICE void run_store_warps(arguments args, const block *b) {
    writer w = open_rows(args, b);
    mbarrier_arrive(stored_mbarrier());
    int from = w.begin;
    NO_UNROLL
    for (int tile = first_tile(args, b); from < w.end; tile++) {
        const int end = tile_position(args, tile + 1);
        NO_UNROLL
        while (from < end) {
            const int to = LESSER(from + PIECE, end);
            fence_async_proxy();
            sync_warp();
            mbarrier_wait(scattered_mbarrier(), w.pieces++);
            store_row(args, b, &w, from, to);
            commit_stores();
            reset_rows(&w);
            mbarrier_arrive(stored_mbarrier());
            from = to;
        }
    }
}

DEVICE writer open_writer(arguments args, const block *b) { return find_strip(args, b); }

DEVICE void store_piece(arguments args, UNUSED const block *b, writer *w, int tile,
                        const results *r, int from, int to) {
    mbarrier_wait(stored_mbarrier(), w->pieces++);
    scatter(args, w, tile, r, from, to);
    fence_async_proxy();
    mbarrier_arrive(scattered_mbarrier());
}

#endif
