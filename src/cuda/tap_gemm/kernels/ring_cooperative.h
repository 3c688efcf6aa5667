/* A ring of stages that the multiplying warps fill themselves, STAGES - 1 ahead, with one barrier
 * to a stage. tile_fed_ring.h is the other kind. */
#ifndef PT_TILE_RING_H
#define PT_TILE_RING_H

#include "cuda/tap_gemm/kernels/load.h"

typedef struct ring {
    cursor next, arriving; /* the stage to request, and the one to apply `before` steps to */
    int end_tile;
} ring;

/* Hopper counts groups of copies together with bulk stores, so that to wait for one is to wait for
 * the other. With BULK, copies are therefore followed by a signal instead. */
#define SIGNALLED (HAS_BULK_COPY && (BULK || !RESIDENT))

DEVICE void request_stage(arguments args, const block *b, ring *r) {
    cursor *c = &r->next;
    if (c->tile < r->end_tile) {
        request_input(args, b, c);
        request_weights(args, b, c);
        if (BULK) mbarrier_arrive_after_copies(full_signal(c->buffer));
    }
    if (!BULK) commit_copies();
    advance(args, b, c);
}

DEVICE void wait_for_stage(int buffer, int lap) {
    if (!BULK) WAIT_FOR_COPIES(STAGES - 2);
    if (SIGNALLED) mbarrier_wait(full_signal(buffer), lap);
}

/* Applies the `before` steps to the stage that will be multiplied next. */
DEVICE void ready_stage(arguments args, const block *b, ring *r) {
    cursor *c = &r->arriving;
    if (!HAS_BEFORE_STEPS || c->tile >= r->end_tile) return;
    wait_for_stage(c->buffer, c->lap);
    visit_stage(args, b, c, APPLY_STEPS);
    advance(args, b, c);
}

DEVICE ring open_ring(arguments args, const block *b) {
    ring r = {first_cursor(args, b), first_cursor(args, b), end_tile(args, b)};
    if (SIGNALLED && thread_index() == 0)
        init_ring_signals(full_signal(0), BULK * THREADS + !RESIDENT);
    fence_async_proxy();
    sync_block();
    NO_UNROLL
    for (int i = 0; i < STAGES - 1; i++) request_stage(args, b, &r);
    pack_resident_weights(args, b);
    ready_stage(args, b, &r);
    return r;
}

/* With STAGGER, half of the warps load before they multiply and half after, so that one half keeps
 * the tensor cores busy while the other works out addresses. */
DEVICE bool goes_early(void) { return STAGGER && warp_index() / 4 % 2 == 0; }

/* Returns the buffer that holds the next stage. */
DEVICE int take_stage(arguments args, const block *b, ring *r) {
    const int buffer = next_buffer(r->next.buffer);
    wait_for_stage(buffer, r->next.lap - (buffer > 0));
    sync_block(); /* this stage has arrived, and nobody reads the last one any more */
    if (goes_early() || !STAGGER) request_stage(args, b, r);
    if (goes_early()) ready_stage(args, b, r);
    return buffer;
}

DEVICE void leave_stage(arguments args, const block *b, ring *r) {
    if (!goes_early() && STAGGER) request_stage(args, b, r);
    if (!goes_early()) ready_stage(args, b, r);
}

#endif
