/* Products that are started now, and finished later.
 *
 * wgmma is like that by itself. mma.sync is not, and after each barrier the tensor cores would idle
 * until ldmatrix had brought the first operands. So there a product waits in registers until the
 * next one's loads have been issued, even across a barrier. */
#ifndef PT_BLOCKED_PRODUCTS_H
#define PT_BLOCKED_PRODUCTS_H

#include "cuda/blocked/kernels/runs.h"

typedef struct backlog {
    bool waiting;
#if !HAS_WGMMA
    fragments operands;
#endif
} backlog;

#if HAS_WGMMA
DEVICE void clear_backlog(UNUSED backlog *late, UNUSED accumulators sums) {}

DEVICE void start_product(UNUSED backlog *late, shared_rows rows, int weights, accumulators sums) {
    start_shared_mmas(OPERANDS, PATCHES, sums, rows, weights);
}

#else
DEVICE void clear_backlog(backlog *late, accumulators sums) {
    if (late->waiting) multiply_fragments(OPERANDS, PATCHES, sums, &late->operands);
    late->waiting = false;
}

DEVICE void start_product(backlog *late, shared_rows rows, int weights, accumulators sums) {
    fragments operands;
    load_fragments(OPERANDS, PATCHES, &operands, rows, weights);
    clear_backlog(late, sums);
    late->operands = operands;
    late->waiting = true;
}
#endif

#endif
