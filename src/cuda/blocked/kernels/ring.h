/* Weights stream through a ring of SLOTS slots, a stage in each. A block's stages run straight
 * through its chunks, its convolutions and its rounds:
 *
 *     start_ring();  a barrier;  for each stage { wait_for_stage();  ...  next_stage(); }
 *
 * A narrow tile's stage is a few hundred cycles of products, so all this must take fewer. */
#ifndef PT_BLOCKED_RING_H
#define PT_BLOCKED_RING_H

#include "cuda/blocked/kernels/config.h"

typedef struct ring {
    int slot, turn;   /* of the stage to multiply; a turn is one lap of the ring */
    const char *from; /* the next stage to request */
    int unrequested;
} ring;

DEVICE char *slot_memory(const tile *t, int slot) { return t->shared + slot * SLOT_BYTES; }

DEVICE int stage_bytes(convolution conv) {
    return conv->stage_taps * conv->chunk_planes * MMA_COLUMNS * 16;
}

DEVICE int stage_count(const tile *t) {
    return UNIT * pt_blocked_stages(FIRST) + t->rounds * pt_blocked_stages(LAST);
}

DEVICE ring empty_ring(arguments args, const tile *t) {
    const int64_t skipped = (int64_t)t->column_tile * pt_blocked_stages(LAST) * stage_bytes(LAST);
    const ring r = {0, 0, (const char *)args->weights + skipped, stage_count(t)};
    return r;
}

/* Of the next stage to request. */
DEVICE int request_bytes(const tile *t, const ring *r) {
    return stage_bytes(r->unrequested > t->rounds * pt_blocked_stages(LAST) ? FIRST : LAST);
}

DEVICE void pass_request(const tile *t, ring *r) {
    r->from += request_bytes(t, r);
    r->unrequested--;
}

DEVICE int slot_before(const ring *r) { return (r->slot == 0 ? SLOTS : r->slot) - 1; }

DEVICE void advance(ring *r) {
    r->turn += r->slot == SLOTS - 1;
    r->slot = r->slot == SLOTS - 1 ? 0 : r->slot + 1;
}

#if HAS_BULK_COPY
/* The first thread refills a slot with one bulk copy, once every warp has released it. */
DEVICE uint64_t *filled(const tile *t, int slot) {
    return (uint64_t *)(t->shared + MBARRIER_OFFSET) + slot;
}
DEVICE uint64_t *released(const tile *t, int slot) { return filled(t, slot) + SLOTS; }

DEVICE void request_stage(const tile *t, const ring *r, int slot) {
    start_bulk_copy(request_bytes(t, r), slot_memory(t, slot), r->from, filled(t, slot));
}

DEVICE ring start_ring(arguments args, const tile *t) {
    ring r = empty_ring(args, t);
    if (thread_index() == 0) {
        UNROLL
        for (int slot = 0; slot < SLOTS; slot++) {
            mbarrier_init(filled(t, slot), 1);
            mbarrier_init(released(t, slot), THREADS / 32);
        }
        fence_async_proxy();
    }
    UNROLL
    for (int slot = 0; slot < SLOTS; slot++) {
        if (thread_index() == 0 && r.unrequested > 0) request_stage(t, &r, slot);
        pass_request(t, &r);
    }
    return r;
}

DEVICE void wait_for_stage(const tile *t, ring *r) { mbarrier_wait(filled(t, r->slot), r->turn); }

/* This stage's products are in flight, and it is the one before whose slot is released. */
DEVICE void next_stage(const tile *t, ring *r) {
    const int slot = slot_before(r), turn = r->turn - (r->slot == 0);
    WAIT_FOR_MMAS(1);
    if (turn >= 0 && r->unrequested > 0) {
        if (lane_index() == 0) mbarrier_arrive(released(t, slot));
        if (thread_index() == 0) {
            mbarrier_wait(released(t, slot), turn);
            request_stage(t, r, slot);
        }
        sync_warp();
        pass_request(t, r);
    }
    advance(r);
}

#else
/* All threads copy. The barrier that shows them a stage also says that the one before is free. */
DEVICE void request_stage(const tile *t, ring *r, int slot) {
    UNROLL
    for (int pass = 0; pass < CEIL_DIV(SLOT_BYTES, 16 * THREADS); pass++) {
        const int at = 16 * (pass * THREADS + thread_index());
        if (r->unrequested > 0 && at < request_bytes(t, r))
            start_copy(16, slot_memory(t, slot) + at, r->from + at, true);
    }
    commit_copies();
    if (r->unrequested > 0) pass_request(t, r);
}

DEVICE ring start_ring(arguments args, const tile *t) {
    ring r = empty_ring(args, t);
    NO_UNROLL
    for (int slot = 0; slot < SLOTS - 1; slot++) request_stage(t, &r, slot);
    return r;
}

DEVICE void wait_for_stage(const tile *t, ring *r) {
    WAIT_FOR_COPIES(SLOTS - 2);
    sync_block();
    request_stage(t, r, slot_before(r));
}

DEVICE void next_stage(UNUSED const tile *t, ring *r) { advance(r); }
#endif

#endif
