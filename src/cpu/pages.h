/* Huge pages for outputs. */
#ifndef PT_CPU_PAGES_H
#define PT_CPU_PAGES_H

#include "threads.h"
#include "views.h"

/* Asks for huge pages if the target is memory that has not been touched yet. With more than one
 * thread, they also fault those pages in. */
void pt_ready_pages(const pt_view *target, const int64_t size[PT_DIMS], int threads,
                    pt_queue *queues);

/* Only asks, for `count` elements that lie among the `span` from `data` on. Returns how many huge
 * pages that was. */
int64_t pt_mark_pages(void *data, polytap_dtype dtype, int64_t span, int64_t count);

#endif
