/* Huge pages for outputs. */
#ifndef PT_CPU_PAGES_H
#define PT_CPU_PAGES_H

#include "threads.h"
#include "views.h"

/* Asks for huge pages if the target is memory that has not been touched yet. With more than one
 * thread, they also fault those pages in. */
void pt_ready_pages(const pt_view *target, const int64_t size[PT_DIMS], int threads,
                    pt_queue *queues);

#endif
