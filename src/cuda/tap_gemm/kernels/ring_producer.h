/* A ring of stages that LOADERS more threads fill, and apply the `before` steps to. They hand most
 * of their registers to the multiplying warps, which then have no addresses to work out and no
 * barrier to meet at. Each buffer has a signal for when it is full, and one for when it is empty
 * again. */
#ifndef PT_TILE_FED_RING_H
#define PT_TILE_FED_RING_H

#include "cuda/tap_gemm/kernels/load.h"

DEVICE uint64_t *empty_signal(int i) { return full_signal(STAGES + i); }

/* The staging rows of tile_stream.h go back and forth in the same way. */
DEVICE uint64_t *staged_signal(void) { return empty_signal(STAGES); }
DEVICE uint64_t *sent_signal(void) { return empty_signal(STAGES + 1); }

DEVICE void init_signals(void) {
    if (thread_index() == 0) {
        init_ring_signals(full_signal(0), LOADERS + !RESIDENT);
        init_ring_signals(empty_signal(0), THREADS);
        if (SENDERS) mbarrier_init(staged_signal(), THREADS);
        if (SENDERS) mbarrier_init(sent_signal(), SENDERS);
    }
    fence_async_proxy();
    sync_all_threads();
}

/* ---- The loaders ---- */

/* Steps follow this many stages behind the requests. Any more, and the loaders could be waiting for
 * an empty buffer while the next full one waits for them. */
#define STEPS_LAG ((STAGES - 1) / 2)

DEVICE void request_stage(arguments args, const block *b, cursor *c) {
    if (c->lap > 0) mbarrier_wait(empty_signal(c->buffer), c->lap - 1);
    request_weights(args, b, c);
    request_input(args, b, c);
    if (!HAS_BEFORE_STEPS && copies_are_asynchronous(args))
        mbarrier_arrive_after_copies(full_signal(c->buffer));
    else if (!HAS_BEFORE_STEPS) mbarrier_arrive(full_signal(c->buffer));
    advance(args, b, c);
}

DEVICE void ready_stage(arguments args, const block *b, cursor *c) {
    WAIT_FOR_COPIES(STEPS_LAG);
    visit_stage(args, b, c, APPLY_STEPS);
    mbarrier_arrive(full_signal(c->buffer));
    advance(args, b, c);
}

DEVICE void feed_ring(arguments args, const block *b) {
    const int end = end_tile(args, b);
    cursor next = first_cursor(args, b), arriving = next;
    NO_UNROLL
    for (int ahead = 0; (HAS_BEFORE_STEPS ? arriving.tile : next.tile) < end;) {
        if (next.tile < end) request_stage(args, b, &next);
        if (!HAS_BEFORE_STEPS) continue;
        commit_copies();
        if (ahead < STEPS_LAG) ahead++;
        else ready_stage(args, b, &arriving);
    }
    commit_copies();
    WAIT_FOR_COPIES(0); /* a thread's signals must come before it ends */
}

/* ---- The multiplying warps ---- */

typedef struct ring {
    int buffer, lap;
} ring;

DEVICE ring open_ring(arguments args, const block *b) {
    pack_resident_weights(args, b);
    if (RESIDENT) sync_block();
    const ring r = {0, 0};
    return r;
}

DEVICE int take_stage(UNUSED arguments args, UNUSED const block *b, const ring *r) {
    mbarrier_wait(full_signal(r->buffer), r->lap);
    return r->buffer;
}

/* One lane could arrive for its warp, but racecheck would not follow that. */
DEVICE void leave_stage(UNUSED arguments args, UNUSED const block *b, ring *r) {
    mbarrier_arrive(empty_signal(r->buffer));
    r->buffer = next_buffer(r->buffer);
    r->lap += r->buffer == 0;
}

#endif
