#include "side_by_side.h"

#include "core/arithmetic.h"
#include "core/error.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <time.h>

typedef struct queue {
    polytap_status (*item)(void *context, int index);
    void *context;
    atomic_int next;
    int count;
} queue;

static void *take_items(void *opaque) {
    queue *q = opaque;
    for (int i; (i = atomic_fetch_add(&q->next, 1)) < q->count;)
        if (q->item(q->context, i) != POLYTAP_OK) break;
    return NULL;
}

static void share(queue *q) {
    enum { MOST_THREADS = 32 };
    const size_t stack_bytes = (size_t)32 << 20; /* the compiler recurses deeply */
    cpu_set_t cores;
    pthread_attr_t attributes;
    if (sched_getaffinity(0, sizeof cores, &cores) != 0 || pthread_attr_init(&attributes) != 0)
        return;
    pthread_attr_setstacksize(&attributes, stack_bytes);
    const int64_t wanted =
        pt_lesser(pt_lesser(CPU_COUNT(&cores), MOST_THREADS), q->count - q->next);
    pthread_t threads[MOST_THREADS];
    int started = 0;
    while (started < wanted && pthread_create(&threads[started], &attributes, take_items, q) == 0)
        started++;
    pthread_attr_destroy(&attributes);
    for (int i = 0; i < started; i++) pthread_join(threads[i], NULL);
}

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* Messages belong to their thread. So an item that fails in another is met again in this one, as is
 * any that was left because no thread would start. */
polytap_status pt_do_side_by_side(int count, bool may_compile,
                                  polytap_status (*item)(void *context, int index), void *context) {
    const double slow = 2e-3;
    for (int i = 0; i < count; i++) {
        const double start = may_compile ? seconds() : 0;
        PT_TRY(item(context, i));
        if (!may_compile || seconds() - start < slow) continue;
        share(&(queue){item, context, i + 1, count});
        may_compile = false;
    }
    return POLYTAP_OK;
}
