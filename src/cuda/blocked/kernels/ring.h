/* Weights stream through a ring of SLOTS slots, a stage in each. A block's stages run straight
 * through its chunks, its convolutions and its rounds, and start again with each tile:
 *
 *     start_ring();
 *     for each stage { expect_stage();  a barrier;  take_stage();  multiply;  refill_ring(); }
 *
 * It is that barrier which says that all warps have done with a slot. */
#ifndef PT_BLOCKED_RING_H
#define PT_BLOCKED_RING_H

#include "cuda/blocked/kernels/walk.h"

typedef struct ring {
    unsigned taken, requested; /* stages, since the walk began */

    /* The next stage to request: its tile's number and slabs, and its place in that tile's weights.
     */
    int tile;
    span slabs;
    int next; /* bytes */
} ring;

/* The weights of a chunk, for so many taps. */
DEVICE int bytes_of_taps(convolution conv, int taps) {
    return taps * conv->chunk_planes * MMA_COLUMNS * 16;
}

DEVICE int bytes_of_round(convolution conv) {
    return conv->chunks * bytes_of_taps(conv, pt_blocked_taps(conv));
}

/* Of the stage that starts so far into a convolution's weights. */
DEVICE int bytes_of_stage(convolution conv, unsigned start) {
    const int whole = bytes_of_taps(conv, conv->stage_taps);
    const int slab = bytes_of_taps(conv, pt_blocked_slab_taps(conv));
    return slab % whole == 0 ? whole : LESSER(whole, slab - (int)(start % slab));
}

DEVICE int slot_offset(unsigned slot) { return SLOT_OFFSET + (int)slot * SLOT_BYTES; }

#if HAS_BULK_COPY
DEVICE uint64_t *filled(const walk *w, unsigned slot) {
    return (uint64_t *)(w->shared + MBARRIER_OFFSET) + slot;
}

DEVICE void prepare_slots(const walk *w) {
    if (thread_index() != 0) return;
    UNROLL
    for (int slot = 0; slot < SLOTS; slot++) mbarrier_init(filled(w, slot), 1);
    fence_async_proxy();
}

DEVICE void fill_slot(const walk *w, unsigned slot, const char *from, int bytes, bool needed) {
    if (needed && thread_index() == 0)
        start_bulk_copy(bytes, w->shared + slot_offset(slot), from, filled(w, slot));
    sync_warp();
}

DEVICE void expect_stage(void) {}

DEVICE void wait_for_slot(const walk *w, unsigned slot, unsigned turn) {
    mbarrier_wait(filled(w, slot), (int)turn);
}

#else
/* All threads copy, and each stage is a group of copies, even past the end. */
DEVICE void prepare_slots(UNUSED const walk *w) {}

DEVICE void fill_slot(const walk *w, unsigned slot, const char *from, int bytes, bool needed) {
    UNROLL
    for (int pass = 0; pass < CEIL_DIV(SLOT_BYTES, 16 * THREADS); pass++) {
        const int at = 16 * (pass * THREADS + thread_index());
        if (needed && at < bytes)
            start_copy(16, w->shared + slot_offset(slot) + at, from + at, true);
    }
    commit_copies();
}

/* Weights that are kept arrive before the first chunk of the input does. */
DEVICE void expect_stage(void) {
    if (!KEEPS_WEIGHTS) WAIT_FOR_COPIES(GREATER(SLOTS - 2, 0));
}

DEVICE void wait_for_slot(UNUSED const walk *w, UNUSED unsigned slot, UNUSED unsigned turn) {}
#endif

DEVICE void turn_to_tile(arguments args, const walk *w, ring *r, int number) {
    const tile t = locate_tile(args, w, number);
    r->tile = number;
    r->slabs = slabs_of(args, FIRST, &t);
    r->next = r->slabs.first * bytes_of_taps(FIRST, pt_blocked_slab_taps(FIRST));
}

DEVICE void request_stage(arguments args, const walk *w, ring *r) {
    const int of_first = UNIT * bytes_of_round(FIRST), of_round = bytes_of_round(LAST);
    const char *first = (const char *)args->weights + (int64_t)w->column_tile * of_round;
    const int bytes = UNIT && r->next < of_first ? bytes_of_stage(FIRST, r->next)
                                                 : bytes_of_stage(LAST, r->next - of_first);
    fill_slot(w, r->requested % SLOTS, first + (unsigned)r->next, bytes, r->tile < w->tiles);
    r->requested++;
    r->next += bytes;

    const int slab = bytes_of_taps(FIRST, pt_blocked_slab_taps(FIRST)), slabs = FIRST->slabs;
    if (slabs > 1 && (unsigned)(r->next - r->slabs.end * slab + slabs * slab) % (slabs * slab) == 0)
        r->next += (slabs - r->slabs.end + r->slabs.first) * slab;
    if (r->next >= of_first + w->rounds * of_round) turn_to_tile(args, w, r, r->tile + 1);
}

DEVICE ring start_ring(arguments args, const walk *w) {
    ring r;
    r.taken = r.requested = 0;
    turn_to_tile(args, w, &r, 0);
    prepare_slots(w);
    NO_UNROLL
    while (r.requested < SLOTS) request_stage(args, w, &r);
    return r;
}

/* Refills the oldest slot, unless it is one of the last `busy` to have been taken. */
DEVICE void refill_ring(arguments args, const walk *w, ring *r, unsigned busy) {
    if (!KEEPS_WEIGHTS && r->requested + busy < r->taken + SLOTS) request_stage(args, w, r);
}

/* Returns the offset of its weights in shared memory. */
DEVICE int take_stage(const walk *w, ring *r) {
    const unsigned slot = r->taken % SLOTS;
    wait_for_slot(w, slot, KEEPS_WEIGHTS ? 0 : r->taken / SLOTS);
    r->taken++;
    return slot_offset(slot);
}

#endif
