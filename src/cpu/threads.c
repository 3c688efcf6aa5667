#include "threads.h"

#include "core/arithmetic.h"
#include "polytap.h"

#ifdef _OPENMP
#include <omp.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* GNU OpenMP waits for ever, in a forked child, for the threads that its parent had. Any library
 * may have started those threads, so a forked child always runs on one. */
static bool forked;

static void note_fork(void) { forked = true; }

/* Detects a fork from before the library was loaded: Linux flags a process that has not called exec
 * since its fork. */
static bool was_forked(void) {
    enum { FLAGS_AFTER_NAME = 7, FORKED_WITHOUT_EXEC = 0x40 };
    char line[256] = "";
    FILE *file = fopen("/proc/self/stat", "re");
    if (!file) return false;
    const char *field = fgets(line, sizeof line, file) ? strrchr(line, ')') : NULL;
    (void)fclose(file);
    for (int i = 0; i < FLAGS_AFTER_NAME && field; i++) field = strchr(field + 1, ' ');
    return field && (strtoul(field, NULL, 10) & FORKED_WITHOUT_EXEC);
}

__attribute__((constructor)) static void watch_for_forks(void) {
    forked = was_forked() || pthread_atfork(NULL, NULL, note_fork) != 0;
}

static int64_t openmp_threads(int64_t setting) {
    return forked ? 1 : setting > 0 ? setting : omp_get_max_threads();
}
#else
static int64_t openmp_threads(int64_t setting) {
    (void)setting;
    return 1;
}
#endif

static _Thread_local const polytap_thread_pool *callers_pool;

void polytap_use_thread_pool(const polytap_thread_pool *pool) { callers_pool = pool; }

int pt_count_threads(int64_t setting) {
    enum { MAX_THREADS = 1024 };
    return (int)pt_lesser(callers_pool && setting > 0 ? setting : openmp_threads(setting),
                          MAX_THREADS);
}

typedef struct team {
    void (*body)(const void *context, pt_tasks *tasks);
    const void *context;
    pt_queue *queues;
    int sharers;
} team;

static void take_share(void *data, size_t thread) {
    const team *t = data;
    t->body(t->context, &(pt_tasks){t->queues, t->sharers, (int)thread, 0});
}

void pt_share_tasks(int threads, int64_t count, pt_queue *queues,
                    void (*body)(const void *context, pt_tasks *tasks), const void *context) {
    const int sharers = (int)pt_lesser(pt_count_threads(threads), count);
    for (int t = 0; t < sharers; t++) {
        atomic_init(&queues[t].next, t > 0 ? queues[t - 1].end : 0);
        queues[t].end = count / sharers * (t + 1) + pt_lesser(count % sharers, t + 1);
    }
    team all = {body, context, queues, sharers};
    if (sharers > 1 && callers_pool) {
        callers_pool->run(callers_pool->context, take_share, &all, (size_t)sharers);
        return;
    }
#ifdef _OPENMP
    if (sharers > 1) {
        /* Ask for all the threads, even for few tasks: GNU OpenMP ends those that a region leaves
         * out, and would have to start them again. */
#pragma omp parallel num_threads(threads)
        if (omp_get_thread_num() < sharers) take_share(&all, (size_t)omp_get_thread_num());
        return;
    }
#endif
    take_share(&all, 0);
}

int64_t pt_next_task(pt_tasks *tasks) {
    for (; tasks->emptied < tasks->count; tasks->emptied++) {
        pt_queue *queue = &tasks->queues[(tasks->thread + tasks->emptied) % tasks->count];
        const int64_t task = atomic_fetch_add_explicit(&queue->next, 1, memory_order_relaxed);
        if (task < queue->end) return task;
    }
    return -1;
}
