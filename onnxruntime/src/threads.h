/* polytap runs on the session's own threads. Those spin between nodes, so a second set would have
 * to fight them for the cores. */
#ifndef EP_THREADS_H
#define EP_THREADS_H

#include "api.h"

/* Valid as long as the context is. */
polytap_thread_pool ep_session_pool(OrtKernelContext *context);

/* How many threads the pool has. It takes up to 20 ms. */
int ep_count_threads(OrtKernelContext *context);

#endif
