/* A ring that the consumers fill themselves, STAGES - 1 K-tiles ahead, with one sync_block() for
 * each K-tile. */
#ifndef PT_RING_COOPERATIVE_H
#define PT_RING_COOPERATIVE_H

#include "cuda/tap_gemm/kernels/ring.h"

struct ring {
    cursor next, arriving; /* the K-tile to request, and the one to apply `before` steps to */
    int end_tile;
};

/* On Hopper a wait for a group of cp.async copies also waits for bulk stores. So a kernel with
 * those follows its copies with an mbarrier instead. Bulk copies of weights always need one. */
#define USES_MBARRIERS (HAS_BULK_COPY && (ASYNC_STORE || !RESIDENT))

DEVICE void request_stage(arguments args, const block *b, ring *r) {
    cursor *c = &r->next;
    if (c->tile < r->end_tile) {
        request_input(args, b, c);
        request_weights(args, b, c);
        if (ASYNC_STORE) mbarrier_arrive_after_copies(full_mbarrier(c->stage));
    }
    if (!ASYNC_STORE) commit_copies();
    advance(args, b, c);
}

DEVICE void wait_for_stage(int stage, int lap) {
    if (!ASYNC_STORE) WAIT_FOR_COPIES(STAGES - 2);
    if (USES_MBARRIERS) mbarrier_wait(full_mbarrier(stage), lap);
}

/* To the K-tile that will be multiplied next. */
DEVICE void apply_before_steps(arguments args, const block *b, ring *r) {
    cursor *c = &r->arriving;
    if (!HAS_BEFORE_STEPS || c->tile >= r->end_tile) return;
    wait_for_stage(c->stage, c->lap);
    visit_stage(args, b, c, APPLY_STEPS);
    advance(args, b, c);
}

DEVICE ring open_ring(arguments args, const block *b) {
    ring r = {first_cursor(args, b), first_cursor(args, b), end_tile(args, b)};
    if (USES_MBARRIERS && thread_index() == 0)
        init_stage_mbarriers(full_mbarrier(0), ASYNC_STORE * THREADS + !RESIDENT);
    fence_async_proxy();
    sync_block();
    NO_UNROLL
    for (int i = 0; i < STAGES - 1; i++) request_stage(args, b, &r);
    pack_resident_weights(args, b);
    apply_before_steps(args, b, &r);
    return r;
}

/* With STAGGER, half of the warps load before they multiply and half after, so that one half keeps
 * the tensor cores busy while the other works out addresses. */
DEVICE bool goes_early(void) { return STAGGER && warp_index() / 4 % 2 == 0; }

DEVICE int take_stage(arguments args, const block *b, ring *r) {
    const int stage = next_stage(r->next.stage);
    wait_for_stage(stage, r->next.lap - (stage > 0));
    sync_block(); /* this stage has arrived, and nobody reads the last one any more */
    if (goes_early() || !STAGGER) request_stage(args, b, r);
    if (goes_early()) apply_before_steps(args, b, r);
    return stage;
}

DEVICE void leave_stage(arguments args, const block *b, ring *r) {
    if (!goes_early() && STAGGER) request_stage(args, b, r);
    if (!goes_early()) apply_before_steps(args, b, r);
}

#endif
