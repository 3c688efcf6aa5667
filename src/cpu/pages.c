/* Faulting in a fresh tensor 4 KB at a time takes longer than most layers do. All of this is only
 * advice to the kernel, so its failures are ignored. */
#include "pages.h"

#include <sys/mman.h>

#ifdef MADV_HUGEPAGE
enum { HUGE_PAGE = 2 << 20 };

static char *first_huge_page(void *data) { return (char *)data + -(uintptr_t)data % HUGE_PAGE; }

static bool is_resident(char *page) {
    unsigned char resident = 0;
    return mincore(page, 1, &resident) == 0 && resident & 1;
}

int64_t pt_mark_pages(void *data, polytap_dtype dtype, int64_t span, int64_t count) {
    const int64_t skip = (int64_t)(-(uintptr_t)data % HUGE_PAGE);
    const int64_t pages = (span * pt_dtype_bytes(dtype) - skip) / HUGE_PAGE;
    if (pages < 1 || span > 2 * count) return 0;

    char *first = first_huge_page(data);
    /* In a network's workspace, smaller values may have used one end already. */
    if (is_resident(first) && is_resident(first + pages * HUGE_PAGE - HUGE_PAGE)) return 0;
    (void)madvise(first, (size_t)pages * HUGE_PAGE, MADV_HUGEPAGE);
    return pages;
}

static void populate(const void *first, pt_tasks *tasks) {
    enum { POPULATE_WRITE = 23 }; /* Linux 5.14's, which older headers lack */
    for (int64_t page; (page = pt_next_task(tasks)) >= 0;)
        (void)madvise((char *)first + page * HUGE_PAGE, HUGE_PAGE, POPULATE_WRITE);
}

void pt_ready_pages(const pt_view *target, const int64_t size[PT_DIMS], int threads,
                    pt_queue *queues) {
    int64_t span = 1, count = 1;
    for (int i = 0; i < PT_DIMS; i++) {
        span += (size[i] - 1) * target->stride[i];
        count *= size[i];
    }
    const int64_t pages = pt_mark_pages(target->data, target->dtype, span, count);
    if (pages > 0 && threads > 1)
        pt_share_tasks(threads, pages, queues, populate, first_huge_page(target->data));
}
#else
int64_t pt_mark_pages(void *data, polytap_dtype dtype, int64_t span, int64_t count) {
    (void)data, (void)dtype, (void)span, (void)count;
    return 0;
}

void pt_ready_pages(const pt_view *target, const int64_t size[PT_DIMS], int threads,
                    pt_queue *queues) {
    (void)target, (void)size, (void)threads, (void)queues;
}
#endif
