/* Bulk stores that the consumers issue themselves, with two barriers for each piece. */
#ifndef PT_STORE_BULK_COOPERATIVE_H
#define PT_STORE_BULK_COOPERATIVE_H

#include "cuda/tap_gemm/kernels/store_bulk.h"

DEVICE writer open_writer(arguments args, const block *b) { return open_rows(args, b); }

DEVICE void store_piece(arguments args, const block *b, writer *w, int tile, const results *r,
                        int from, int to) {
    reset_rows(w);
    sync_block();
    scatter(args, w, tile, r, from, to);
    fence_async_proxy();
    sync_block();
    store_row(args, b, w, from, to);
    commit_stores();
}

#endif
