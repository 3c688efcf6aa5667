/* Fresh threads, all at once, load the driver, compile, share plans and make their own. Each gets
 * the bits that one thread alone does. It is meant for ThreadSanitizer too. */
#include "expect.h"
#include "life.h"

#include <pthread.h>

enum { THREADS = 16, LAYERS = 4 };
static const char *const texts[LAYERS] = {
    "conv input=1x8x70 out=8 kernel=3 bias",
    "conv_transpose input=1x4x9x9 out=4 kernel=3 stride=2 groups=4",
    "conv input=2x2x9x9 out=4 kernel=3 then=group_norm(2)", "matmul m=16 k=24 n=40"};

typedef struct worker {
    pthread_t thread;
    int layer;
    polytap_device device;
    const polytap_plan *plan;
    polytap_status status;
    uint64_t digest;
} worker;

static void *work(void *argument) {
    worker *w = argument;
    w->status = live_once(texts[w->layer], w->device, w->plan, &w->digest);
    return NULL;
}

static void race(polytap_device device, polytap_plan *const plans[LAYERS]) {
    worker workers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (worker){.layer = i % LAYERS, .device = device, .plan = plans[i % LAYERS]};
        EXPECT(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0);
    }
    for (int i = 0; i < THREADS; i++) pthread_join(workers[i].thread, NULL);
    for (int i = 0; i < THREADS; i++) {
        uint64_t alone = 0;
        EXPECT_OK(live_once(texts[i % LAYERS], device, NULL, &alone));
        EXPECT(workers[i].status == POLYTAP_OK && workers[i].digest == alone);
    }
}

int main(void) {
    for (polytap_device_kind kind = POLYTAP_CPU; kind <= POLYTAP_CUDA; kind++) {
        const polytap_device device = {kind, 0};
        polytap_plan *plans[LAYERS] = {0};
        race(device, plans);
        for (int i = 0; i < LAYERS; i++) EXPECT_OK(plan_of(texts[i], device, &plans[i]));
        race(device, plans);
        for (int i = 0; i < LAYERS; i++) polytap_plan_destroy(plans[i]);
    }
    return expectations_result();
}
