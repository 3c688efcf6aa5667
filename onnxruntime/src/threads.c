#include "threads.h"

#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

static void run_tasks(void *context, void (*task)(void *, size_t), void *data, size_t count) {
    /* It fails only if a task throws. */
    ort->ReleaseStatus(ort->KernelContext_ParallelFor(context, task, count, 0, data));
}

polytap_thread_pool ep_session_pool(OrtKernelContext *context) {
    return (polytap_thread_pool){run_tasks, context};
}

/* ONNX Runtime does not tell a plugin the pool's size, so this calls the roll. A task holds on to
 * its thread until the roll is closed, so each that starts before then has a thread of its own. A
 * wrong count would only share the work out less evenly. */
typedef struct roll {
    atomic_int present;
    atomic_bool closed;
    int most;
} roll;

static void answer(void *data, size_t task) {
    enum { NAPS = 20, MILLISECOND = 1000000 };
    roll *r = data;
    (void)task;
    if (r->closed) return;
    r->present++;
    for (int i = 0; i < NAPS && !r->closed && r->present < r->most; i++)
        nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
    r->closed = true;
}

int ep_count_threads(OrtKernelContext *context) {
    roll r = {.most = (int)sysconf(_SC_NPROCESSORS_ONLN)};
    if (r.most <= 1) return 1;
    run_tasks(context, answer, &r, (size_t)r.most);
    return r.present;
}
