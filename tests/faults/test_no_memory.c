/* Each of the library's host allocations fails in turn. LeakSanitizer sees to the leaks. */
#include "expect.h"
#include "life.h"
#include "network/chain.h"

#include <errno.h>
#include <locale.h>
#include <stdarg.h>

enum { MOST_ALLOCATIONS = 400 };

static int until_failure = -1, failures;

/* A kernel is loaded only once, so counting alone would step over some of its allocations. While a
 * failure is due, it also comes at any place in the code that has not yet had one. */
static bool fails_at(const void *place) {
    static const void *failed[MOST_ALLOCATIONS];
    if (until_failure < 0) return false;
    int i = 0;
    while (i < MOST_ALLOCATIONS - 1 && failed[i] && failed[i] != place) i++;
    const bool first_time = !failed[i];
    failed[i] = place;
    const bool fails = first_time || until_failure-- == 0;
    failures += fails;
    return fails;
}

#define WRAP(type, name, parameters, arguments, failure)                                           \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters {                                                                \
        return fails_at(__builtin_return_address(0)) ? (failure) : __real_##name arguments;        \
    }
WRAP(void *, malloc, (size_t bytes), (bytes), NULL)
WRAP(void *, calloc, (size_t count, size_t bytes), (count, bytes), NULL)
WRAP(void *, realloc, (void *old, size_t bytes), (old, bytes), NULL)
WRAP(char *, strndup, (const char *text, size_t bytes), (text, bytes), NULL)
WRAP(int, posix_memalign, (void **data, size_t alignment, size_t bytes), (data, alignment, bytes),
     ENOMEM)
WRAP(locale_t, newlocale, (int mask, const char *name, locale_t base), (mask, name, base), NULL)

int __wrap_asprintf(char **text, const char *format, ...) {
    if (fails_at(__builtin_return_address(0))) return -1;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(text, format, arguments);
    va_end(arguments);
    return length;
}

/* As live_once(), for a network that is described, finished and prepared. */
static polytap_status prepare_network(const char *text, polytap_device device,
                                      const polytap_plan *shared, uint64_t *digest) {
    (void)text, (void)shared;
    const polytap_options options = options_for(device.kind, 1);
    polytap_network *net;
    polytap_network_job *job = NULL;
    chain_call call;
    describe_call(&call, 1, 8);
    polytap_status status = polytap_network_create(&options, &net);
    if (status == POLYTAP_OK) status = describe_chain(net, 1);
    if (status == POLYTAP_OK) status = polytap_network_prepare(net, &call.args, &job);
    *digest = call.args.workspace_size;
    polytap_network_job_destroy(job);
    polytap_network_destroy(net);
    return status;
}

typedef polytap_status life(const char *, polytap_device, const polytap_plan *, uint64_t *);

static void starve(life *live, const char *text, polytap_device device) {
    uint64_t digests[MOST_ALLOCATIONS], unhindered = 0;
    int refusals = 0, successes = 0;
    for (int turn = 0, nth = 0; turn < MOST_ALLOCATIONS; turn++) {
        until_failure = nth;
        failures = 0;
        const polytap_status status = live(text, device, NULL, &digests[successes]);
        if (status == POLYTAP_OK) successes++;
        else refusals += EXPECT_FAILURE(status, POLYTAP_OUT_OF_MEMORY, "memory");
        if (failures == 0) break;
        nth += until_failure < 0;
    }
    EXPECT(failures == 0 && refusals >= 4);
    until_failure = -1;
    EXPECT_OK(live(text, device, NULL, &unhindered));
    for (int i = 0; i < successes; i++) EXPECT(digests[i] == unhindered);
}

int main(void) {
    for (polytap_device_kind kind = POLYTAP_CPU; kind <= POLYTAP_CUDA; kind++) {
        const polytap_device device = {kind, 0};
        starve(live_once, "conv input=1x8x9x9 out=8 kernel=3 bias then=group_norm(2),max_pool(2)",
               device);
        starve(live_once, "matmul m=16 k=2000 n=8 then=add(0.5)", device);
    }
    starve(prepare_network, NULL, (polytap_device){POLYTAP_CPU, 0});
    return expectations_result();
}
