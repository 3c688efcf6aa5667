/* The same bits on any number of threads, and in a forked child. */
#include "expect.h"
#include "host_run.h"
#include "paths.h"

#include <sys/wait.h>
#include <unistd.h>

static bool gives_same_bits(const test_case *test, int threads, const polytap_tensor *wanted) {
    const polytap_tensor got = host_run(test, threads);
    const bool same = memcmp(got.data, wanted->data, polytap_tensor_bytes(wanted)) == 0;
    free(got.data);
    return same;
}

static void compare_thread_counts(test_case test) {
    host_fill(&test);
    if (test.data == DATA_NON_FINITE) ((float *)test.tensors[SLOT_INPUT].data)[77] = INFINITY;
    const polytap_tensor alone = host_run(&test, 1);
    static const int counts[] = {2, 5, 32};
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++)
        if (!EXPECT(gives_same_bits(&test, counts[i], &alone))) print_case(stdout, &test);
    free(alone.data);
    host_free(&test);
}

static void run_in_forked_child(void) {
    test_case test = text_case("conv input=4x8x5000 out=16 kernel=3", POLYTAP_FLOAT32, DATA_SIGNED);
    host_fill(&test);
    const polytap_tensor parents = host_run(&test, 4);
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit(gives_same_bits(&test, 4, &parents) ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    int status = -1;
    EXPECT(child > 0 && waitpid(child, &status, 0) == child);
    EXPECT(WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SUCCESS);
    free(parents.data);
    host_free(&test);
}

/* One after another and backwards, which the contract allows too. */
static void run_backwards(void *most, void (*task)(void *, size_t), void *data, size_t count) {
    if (count > *(size_t *)most) *(size_t *)most = count;
    while (count > 0) task(data, --count);
}

static void run_on_callers_pool(void) {
    test_case test = text_case("conv input=4x8x5000 out=16 kernel=3", POLYTAP_FLOAT32, DATA_SIGNED);
    host_fill(&test);
    const polytap_tensor alone = host_run(&test, 1);
    size_t most = 0;
    const polytap_thread_pool pool = {run_backwards, &most};
    polytap_use_thread_pool(&pool);
    EXPECT(gives_same_bits(&test, 3, &alone) && most == 3);
    polytap_use_thread_pool(NULL);
    EXPECT(gives_same_bits(&test, 4, &alone) && most == 3);
    free(alone.data);
    host_free(&test);
}

int main(void) {
    skip_without_kernels();
    /* First, while no thread is ending: one that is may hold a lock of AddressSanitizer's, which
     * the child would then wait on for ever. */
    run_in_forked_child();
    run_on_callers_pool();
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++)
        compare_thread_counts(text_case(paths[i].text, POLYTAP_FLOAT32, DATA_SIGNED));
    for (size_t i = 0; i < sizeof packed_paths / sizeof *packed_paths; i++) {
        test_case test = text_case(packed_paths[i].text, POLYTAP_FLOAT32, DATA_NON_FINITE);
        test.packed = true;
        compare_thread_counts(test);
    }
    for (uint64_t seed = 0; seed < 60; seed++)
        compare_thread_counts(random_case(seed, (case_choices){POLYTAP_FLOAT32, ANY, DATA_SIGNED}));
    return expectations_result();
}
