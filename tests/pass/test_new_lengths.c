/* On a GPU, one source serves a model's pass at every length and alignment, and one serves every
 * batch. The linker hands the sources to this file, so nothing is compiled. */
#include "cuda/runtime/module.h"
#include "harness.h"
#include "pass_case.h"

#include <stdlib.h>

enum { MOST_PASSES = 200 };

static char last_source[16384];
static int sources;

// NOLINTNEXTLINE(*-reserved-identifier,cert-dcl*)
polytap_status __wrap_pt_load_kernel(const pt_gpu *gpu, const char *source, const char *entry,
                                     void **function) {
    (void)gpu, (void)entry;
    sources += strcmp(source, last_source) != 0;
    snprintf(last_source, sizeof last_source, "%s", source);
    *function = NULL;
    return POLYTAP_OK;
}

static void prepare(const pass_case *tests, int count, bool batch) {
    const polytap_options options = {sizeof options, {POLYTAP_CUDA, 0}, 1};
    static pt_pass passes[MOST_PASSES];
    for (int i = 0; i < count; i++) passes[i] = case_pass(&tests[i]);
    void *work = NULL;
    size_t workspace_size = 0;
    if (pt_cuda_backend.prepare_passes(&options, passes, count, batch, &work, &workspace_size) !=
        POLYTAP_OK) {
        printf("FAILED: %s: %s\n", tests->name, polytap_error_message());
        exit(EXIT_FAILURE);
    }
    pt_cuda_backend.release(work);
}

static bool had_one_source(const char *name) {
    const bool one = sources == 1;
    if (!one) printf("FAILED: %s: %d sources\n", name, sources);
    sources = 0;
    last_source[0] = '\0';
    return one;
}

int main(void) {
    static pass_case tests[MOST_PASSES];
    bool passed = true;
    for (int index = 0; model_pass(index, 1, 0, tests); index++) {
        for (int64_t shrink = 1; shrink < 10000; shrink *= 3) {
            for (int64_t longer = 0; longer <= 8; longer++) {
                model_pass(index, shrink, longer, tests);
                prepare(tests, 1, false);
            }
        }
        passed &= had_one_source(tests->name);
    }
    for (int64_t shrink = 1; shrink < 100; shrink *= 3)
        prepare(tests, weight_passes(shrink, tests, MOST_PASSES), true);
    return had_one_source("weights") && passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
