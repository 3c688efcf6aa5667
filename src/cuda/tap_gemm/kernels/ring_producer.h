/* A ring that producer warps fill, and apply the `before` steps to. They hand most of their
 * registers to the consumers, which then have no addresses to work out and no barrier to meet at.
 * Each stage has an mbarrier for when it is full, and one for when it is empty again. */
#ifndef PT_RING_PRODUCER_H
#define PT_RING_PRODUCER_H

#include "cuda/tap_gemm/kernels/ring.h"

DEVICE uint64_t *empty_mbarrier(int i) { return full_mbarrier(STAGES + i); }

/* The staging rows of store_bulk_warps.h go back and forth in the same way. */
DEVICE uint64_t *scattered_mbarrier(void) { return empty_mbarrier(STAGES); }
DEVICE uint64_t *stored_mbarrier(void) { return empty_mbarrier(STAGES + 1); }

/* All the threads of the block call this, before they part. */
DEVICE void init_mbarriers(void) {
    if (thread_index() == 0) {
        init_stage_mbarriers(full_mbarrier(0), PRODUCER_THREADS + !RESIDENT);
        init_stage_mbarriers(empty_mbarrier(0), THREADS);
        if (STORE_THREADS) mbarrier_init(scattered_mbarrier(), THREADS);
        if (STORE_THREADS) mbarrier_init(stored_mbarrier(), STORE_THREADS);
    }
    fence_async_proxy();
    sync_all_threads();
}

/* ---- The producers ---- */

/* The steps are applied this many K-tiles behind the requests. With any more, the producers could
 * be waiting for an empty stage while the consumers wait for those steps. */
#define STEPS_LAG ((STAGES - 1) / 2)

DEVICE void request_stage(arguments args, const block *b, cursor *c) {
    if (c->lap > 0) mbarrier_wait(empty_mbarrier(c->stage), c->lap - 1);
    request_weights(args, b, c);
    request_input(args, b, c);
    if (!HAS_BEFORE_STEPS && copies_are_asynchronous(args))
        mbarrier_arrive_after_copies(full_mbarrier(c->stage));
    else if (!HAS_BEFORE_STEPS) mbarrier_arrive(full_mbarrier(c->stage));
    advance(args, b, c);
}

DEVICE void apply_before_steps(arguments args, const block *b, cursor *c) {
    WAIT_FOR_COPIES(STEPS_LAG);
    visit_stage(args, b, c, APPLY_STEPS);
    mbarrier_arrive(full_mbarrier(c->stage));
    advance(args, b, c);
}

DEVICE void run_producer_warps(arguments args, const block *b) {
    const int end = end_tile(args, b);
    cursor next = first_cursor(args, b), arriving = next;
    NO_UNROLL
    for (int ahead = 0; (HAS_BEFORE_STEPS ? arriving.tile : next.tile) < end;) {
        if (next.tile < end) request_stage(args, b, &next);
        if (!HAS_BEFORE_STEPS) continue;
        commit_copies();
        if (ahead < STEPS_LAG) ahead++;
        else apply_before_steps(args, b, &arriving);
    }
    commit_copies();
    WAIT_FOR_COPIES(0); /* a thread's arrivals must come before it ends */
}

/* ---- The consumers ---- */

struct ring {
    int stage, lap;
};

DEVICE ring open_ring(arguments args, const block *b) {
    pack_resident_weights(args, b);
    if (RESIDENT) sync_block();
    const ring r = {0, 0};
    return r;
}

DEVICE int take_stage(UNUSED arguments args, UNUSED const block *b, ring *r) {
    mbarrier_wait(full_mbarrier(r->stage), r->lap);
    return r->stage;
}

/* One lane could arrive for its warp, but racecheck would not follow that. */
DEVICE void leave_stage(UNUSED arguments args, UNUSED const block *b, ring *r) {
    mbarrier_arrive(empty_mbarrier(r->stage));
    r->stage = next_stage(r->stage);
    r->lap += r->stage == 0;
}

#endif
