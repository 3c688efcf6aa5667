/* Hopper's mbarriers and bulk copies (TMA, without tensor maps); part of hardware.h. */
#ifndef PT_BULK_COPY_H
#define PT_BULK_COPY_H

#if HAS_BULK_COPY
/* An mbarrier is a word of shared memory that completes a turn after `count` arrivals, and then
 * starts the next. (PTX calls a turn a phase, which here means something else.) */
DEVICE void mbarrier_init(uint64_t *mbarrier, int count) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(mbarrier)), "r"(count)
                 : "memory");
}
DEVICE void mbarrier_arrive(uint64_t *mbarrier) {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared_address(mbarrier)) : "memory");
}

/* The thread goes on, and arrives once the cp.async copies that it has started are done. */
DEVICE void mbarrier_arrive_after_copies(uint64_t *mbarrier) {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(shared_address(mbarrier))
                 : "memory");
}

/* Turns count from 0. Only their parity is kept, so a waiter must never fall two turns behind. */
DEVICE void mbarrier_wait(uint64_t *mbarrier, int turn) {
    asm volatile("{.reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [%0], %1;"
                 "@!done bra again;}"
                 :
                 : "r"(shared_address(mbarrier)), "r"(turn & 1)
                 : "memory");
}

/* One thread copies a run of 16-byte vectors to shared memory. That counts as one arrival, and the
 * turn does not end before the bytes are there. */
DEVICE void start_bulk_copy(int bytes, void *to, const void *from, uint64_t *mbarrier) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%3], %2;"
                 "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1], %2, [%3];"
                 :
                 : "r"(shared_address(to)), "l"(from), "r"(bytes), "r"(shared_address(mbarrier))
                 : "memory");
}

/* Bulk stores and wgmma read shared memory through another path than threads write it by. This
 * shows them the thread's writes; a barrier must follow. */
DEVICE void fence_async_proxy(void) { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

/* Copies a run of 16-byte vectors out of shared memory, after fence_async_proxy() and a barrier. So
 * many `lanes` of a warp call it alike, and wait_for_stores() before the source is used again. */
DEVICE void start_bulk_store(int bytes, void *to, const void *from, uint64_t policy, int lane,
                             int) {
    if (lane != 0) return;
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group.L2::cache_hint [%0], [%1], %2, %3;"
                 :
                 : "l"(to), "r"(shared_address(from)), "r"(bytes), "l"(policy)
                 : "memory");
}
DEVICE void commit_stores(void) { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }
DEVICE void wait_for_stores(void) { asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory"); }

#else
/* Nothing uses mbarriers here, and the lanes of a bulk store do the copying themselves. */
DEVICE void mbarrier_init(uint64_t *, int) {}
DEVICE void mbarrier_arrive_after_copies(uint64_t *) {}
DEVICE void mbarrier_wait(uint64_t *, int) {}
DEVICE void start_bulk_copy(int, void *, const void *, uint64_t *) {}
DEVICE void fence_async_proxy(void) {}

DEVICE void start_bulk_store(int bytes, void *to, const void *from, uint64_t, int lane, int lanes) {
    UNROLL_SOME
    for (int i = lane; i < bytes / 16; i += lanes) ((uint4 *)to)[i] = ((const uint4 *)from)[i];
}
DEVICE void commit_stores(void) {}
DEVICE void wait_for_stores(void) {}
#endif

#endif
