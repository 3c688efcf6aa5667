#include "side_by_side.h"

#include "arithmetic.h"
#include "error.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum { MOST_THREADS = 32 };
enum { STACK_BYTES = 8 << 20 }; /* as a process starts with, since NVRTC recurses deeply */

typedef struct team {
    polytap_status (*item)(void *context, int index);
    void *context;
    atomic_int next;
    int count, helpers;
    pthread_t threads[MOST_THREADS];
} team;

static _Thread_local team *led; /* by this thread */

/* Until there are no more, or one fails. */
static polytap_status take_items(team *t) {
    for (int index; (index = atomic_fetch_add(&t->next, 1)) < t->count;)
        PT_TRY(t->item(t->context, index));
    return POLYTAP_OK;
}

static void *help(void *opaque) {
    take_items(opaque);
    return NULL;
}

void pt_expect_slow_work(void) {
    team *t = led;
    cpu_set_t cores;
    pthread_attr_t attributes;
    if (!t || t->helpers > 0 || sched_getaffinity(0, sizeof cores, &cores) != 0 ||
        pthread_attr_init(&attributes) != 0)
        return;
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    const int64_t wanted = pt_lesser(t->count - t->next, CPU_COUNT(&cores) - 1);
    while (t->helpers < pt_lesser(wanted, MOST_THREADS) &&
           pthread_create(&t->threads[t->helpers], &attributes, help, t) == 0)
        t->helpers++;
    pthread_attr_destroy(&attributes);
}

polytap_status pt_do_side_by_side(int count, polytap_status (*item)(void *context, int index),
                                  void *context) {
    team t = {.item = item, .context = context, .count = count};
    led = &t;
    const polytap_status status = take_items(&t);
    led = NULL;
    if (t.helpers == 0) return status;
    for (int i = 0; i < t.helpers; i++) pthread_join(t.threads[i], NULL);
    /* Messages belong to their thread, so an item that has failed is met again in this one. */
    for (int i = 0; i < count; i++) PT_TRY(item(context, i));
    return POLYTAP_OK;
}
