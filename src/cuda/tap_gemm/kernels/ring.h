/* The ring of stages in shared memory. Each stage holds one K-tile: its input and, unless they are
 * RESIDENT, its weights. ring_cooperative.h and ring_producer.h are the two ways to fill it. */
#ifndef PT_RING_H
#define PT_RING_H

#include "cuda/tap_gemm/kernels/load.h"

/* ---- What the consumers need of a ring ---- */

typedef struct ring ring;

/* Also packs resident weights. Every consumer sees them once take_stage() has returned. */
DEVICE ring open_ring(arguments args, const block *b);

/* Waits for the strip's next K-tile, with its `before` steps applied, and returns its stage. */
DEVICE int take_stage(arguments args, const block *b, ring *r);

/* The thread's MMAs must have finished, since the stage may be filled again from now on. */
DEVICE void leave_stage(arguments args, const block *b, ring *r);

/* ---- What the rings share ---- */

/* Completes a turn each time the stage has been filled. */
DEVICE uint64_t *full_mbarrier(int stage) {
    return (uint64_t *)(shared_memory() + MBARRIER_OFFSET) + stage;
}

/* One thread sets them all up. Were each thread to set up its own, compute-sanitizer could take the
 * idle threads to have one too, at whatever address their registers hold. */
DEVICE void init_stage_mbarriers(uint64_t *first, int count) {
    UNROLL
    for (int i = 0; i < STAGES; i++) mbarrier_init(first + i, count);
}

/* With bulk copies this is one arrival at the stage's mbarrier; otherwise it is cp.async. */
DEVICE void request_weights(arguments args, const block *b, const cursor *c) {
    if (RESIDENT) return;
    const uint32_t *from = packed_slice(args, b, (b->first_k_tile + c->k_tile) * STAGE_SLICES);
    uint32_t *to = stage_weights(c->stage);
    if (HAS_BULK_COPY && loading_thread() == 0)
        start_bulk_copy(4 * STAGE_WEIGHT_WORDS, to, from, full_mbarrier(c->stage));
    UNROLL
    for (int first = 0; first < STAGE_WEIGHT_WORDS && !HAS_BULK_COPY;
         first += 4 * LOADING_THREADS) {
        const int i = first + 4 * loading_thread();
        if (i < STAGE_WEIGHT_WORDS) start_copy(16, to + i, from + i, true);
    }
}

#endif
