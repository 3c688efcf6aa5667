#include "side_by_side.h"

#include "core/arithmetic.h"
#include "core/error.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <time.h>

/* Starting a thread takes as long as a few items do. */
enum { MOST_THREADS = 32, QUICK_ITEMS_A_THREAD = 16, MOST_QUICK_THREADS = 4 };

typedef struct team {
    polytap_status (*item)(void *context, int index);
    void *context;
    atomic_int next;
    int count, helpers;
    pthread_t threads[MOST_THREADS];
} team;

/* False when there are no more, or this one failed. */
static bool take_item(team *t) {
    const int index = atomic_fetch_add(&t->next, 1);
    return index < t->count && t->item(t->context, index) == POLYTAP_OK;
}

static void *help(void *opaque) {
    while (take_item(opaque)) continue;
    return NULL;
}

/* `size` counts the caller's thread. */
static void grow(team *t, int64_t size) {
    const size_t stack_bytes = (size_t)8
                               << 20; /* as a process starts with; NVRTC recurses deeply */
    cpu_set_t cores;
    pthread_attr_t attributes;
    if (size <= t->helpers + 1 || sched_getaffinity(0, sizeof cores, &cores) != 0 ||
        pthread_attr_init(&attributes) != 0)
        return;
    pthread_attr_setstacksize(&attributes, stack_bytes);
    while (t->helpers + 1 < pt_lesser(size, CPU_COUNT(&cores)) &&
           pthread_create(&t->threads[t->helpers], &attributes, help, t) == 0)
        t->helpers++;
    pthread_attr_destroy(&attributes);
}

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void share(team *t) {
    const double slow = 2e-3;
    grow(t, pt_lesser(t->count / QUICK_ITEMS_A_THREAD, MOST_QUICK_THREADS));
    for (double start = seconds(); take_item(t);) {
        const double end = seconds();
        if (end - start > slow) grow(t, pt_lesser(t->count - t->next, MOST_THREADS));
        start = end;
    }
    for (int i = 0; i < t->helpers; i++) pthread_join(t->threads[i], NULL);
}

/* Messages belong to their thread, so an item that has failed is met again in this one. */
polytap_status pt_do_side_by_side(int count, bool use_threads,
                                  polytap_status (*item)(void *context, int index), void *context) {
    if (use_threads) share(&(team){.item = item, .context = context, .count = count});
    for (int i = 0; i < count; i++) PT_TRY(item(context, i));
    return POLYTAP_OK;
}
