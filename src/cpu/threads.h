/* Sharing numbered tasks among threads. */
#ifndef PT_CPU_THREADS_H
#define PT_CPU_THREADS_H

#include <stdatomic.h>
#include <stdint.h>

/* Each thread starts on its own range of tasks, which keeps neighbours together, and then helps
 * with the others'. A queue has a cache line to itself. */
typedef struct pt_queue {
    _Alignas(64) _Atomic int64_t next;
    int64_t end;
} pt_queue;

typedef struct pt_tasks {
    pt_queue *queues;
    int count, thread, emptied;
} pt_tasks;

/* The number of threads for a plan's setting: 1 with neither OpenMP nor the caller's pool. */
int pt_count_threads(int64_t setting);

/* Calls `body` on up to `threads` threads, each of which takes tasks until there are none. */
void pt_share_tasks(int threads, int64_t count, pt_queue *queues,
                    void (*body)(const void *context, pt_tasks *tasks), const void *context);

/* -1 when all have been taken. */
int64_t pt_next_task(pt_tasks *tasks);

#endif
