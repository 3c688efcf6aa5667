/* Faulting in a fresh tensor 4 KB at a time takes longer than computing most. All of this is only
 * advice to the kernel, so its failures are ignored. */
#include "cpu/work.h"

#include <sys/mman.h>

#ifdef MADV_HUGEPAGE
enum { HUGE_PAGE = 2 << 20 };

static void populate(const void *first, pt_tasks *tasks) {
    enum { POPULATE_WRITE = 23 }; /* Linux 5.14's, which older headers lack */
    for (int64_t page; (page = pt_next_task(tasks)) >= 0;)
        (void)madvise((char *)first + page * HUGE_PAGE, HUGE_PAGE, POPULATE_WRITE);
}

void pt_ready_pages(const pt_worker *worker, pt_queue *queues) {
    const pt_sweep *sweep = worker->sweep;
    const pt_view *target = &worker->target;
    int64_t span = 1, count = 1, apart = 1;
    for (int i = 0; i < PT_DIMS; i++) {
        const int64_t size = i < PT_DEPTH ? sweep->size[i] : sweep->out_size[i - PT_DEPTH];
        span += (size - 1) * target->stride[i];
        count *= size;
        if (i < PT_DEPTH) apart *= sweep->tiles[i];
    }
    const int64_t skip = (int64_t)(-(uintptr_t)target->data % HUGE_PAGE);
    const int64_t pages = (span * pt_dtype_bytes(target->dtype) - skip) / HUGE_PAGE;
    if (pages < 1 || span > 2 * count) return;

    char *first = (char *)target->data + skip;
    unsigned char resident = 0;
    if (mincore(first + pages / 2 * HUGE_PAGE, 1, &resident) == 0 && resident & 1) return;
    (void)madvise(first, (size_t)pages * HUGE_PAGE, MADV_HUGEPAGE);

    /* Threads that share channels would meet on each page, and all wait while it is cleared. */
    if (apart < worker->work->threads)
        pt_share_tasks(worker->work->threads, pages, queues, populate, first);
}
#else
void pt_ready_pages(const pt_worker *worker, pt_queue *queues) { (void)worker, (void)queues; }
#endif
