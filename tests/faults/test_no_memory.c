/* Each of the library's host allocations fails in turn. LeakSanitizer sees to the leaks. */
#include "expect.h"
#include "life.h"

static int until_failure = -1;

static bool fails(void) { return until_failure >= 0 && until_failure-- == 0; }

void *__real_malloc(size_t bytes);
void *__real_calloc(size_t count, size_t bytes);
void *__wrap_malloc(size_t bytes) { return fails() ? NULL : __real_malloc(bytes); }
void *__wrap_calloc(size_t count, size_t bytes) {
    return fails() ? NULL : __real_calloc(count, bytes);
}

static void starve(const char *text, polytap_device device) {
    enum { MOST_ALLOCATIONS = 100 };
    uint64_t digests[MOST_ALLOCATIONS], unhindered = 0;
    int refusals = 0, successes = 0;
    for (int nth = 0; nth < MOST_ALLOCATIONS; nth++) {
        until_failure = nth;
        const polytap_status status = live_once(text, device, NULL, &digests[successes]);
        if (status == POLYTAP_OK) successes++;
        else refusals += EXPECT_FAILURE(status, POLYTAP_OUT_OF_MEMORY, "memory");
        if (until_failure >= 0) break;
    }
    EXPECT(until_failure >= 0 && refusals >= 4);
    until_failure = -1;
    EXPECT_OK(live_once(text, device, NULL, &unhindered));
    for (int i = 0; i < successes; i++) EXPECT(digests[i] == unhindered);
}

int main(void) {
    for (polytap_device_kind kind = POLYTAP_CPU; kind <= POLYTAP_CUDA; kind++) {
        const polytap_device device = {kind, 0};
        starve("conv input=1x8x9x9 out=8 kernel=3 bias then=group_norm(2),max_pool(2)", device);
        starve("matmul m=16 k=2000 n=8", device);
    }
    return expectations_result();
}
