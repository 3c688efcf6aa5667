/* Preparing is cheap once a layer's kernels are loaded, gives the same job whatever was prepared
 * before, and compiles different kernels side by side but each only once. Nothing is run. */
#include "cuda/runtime/compiler.h"
#include "cuda/runtime/module.h"
#include "cuda/tap_gemm/tiling.h"
#include "expect.h"
#include "harness.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

static atomic_int searches, loads, compilations, compiling, most_compiling;
static bool compiles; /* else a kernel is loaded in name only */

__typeof__(pt_search_tilings) __real_pt_search_tilings;
bool __wrap_pt_search_tilings(const pt_search *search, pt_tiling *best) {
    searches++;
    return __real_pt_search_tilings(search, best);
}

__typeof__(pt_load_kernel) __real_pt_load_kernel;
polytap_status __wrap_pt_load_kernel(const pt_gpu *gpu, const char *source, const char *entry,
                                     void **function) {
    loads++;
    *function = &loads;
    return compiles ? __real_pt_load_kernel(gpu, source, entry, function) : POLYTAP_OK;
}

/* Each compilation waits, for up to 20 seconds, until two have been under way at once. */
__typeof__(pt_compile) __real_pt_compile;
polytap_status __wrap_pt_compile(const pt_target *target, const char *source, pt_blob *binary,
                                 bool *serialised) {
    compilations++;
    if (++compiling > 1) most_compiling = 2;
    for (int i = 0; i < 20000 && most_compiling < 2; i++)
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    const polytap_status status = __real_pt_compile(target, source, binary, serialised);
    compiling--;
    return status;
}

/* Holds each remembered choice to what a search finds for that very problem. */
static int choices, wrong_choices;
__typeof__(pt_choose_tiling) __real_pt_choose_tiling;
bool __wrap_pt_choose_tiling(const pt_gpu *gpu, const pt_problem *p, const pt_sum *sum,
                             pt_tiling *best) {
    const bool found = __real_pt_choose_tiling(gpu, p, sum, best);
    pt_search by;
    pt_tiling fresh;
    if (!pt_begin_search(gpu, p, sum, &by)) return found;
    by.must_fit = true;
    choices++;
    wrong_choices +=
        __real_pt_search_tilings(&by, &fresh) != found ||
        (found && (fresh.rating != best->rating || fresh.shared_bytes != best->shared_bytes));
    return found;
}

static polytap_status prepare_text(const char *text, polytap_dtype dtype) {
    const test_case test = text_case(text, dtype, DATA_SIGNED);
    prepared job;
    return prepare_case(&test, options_for(POLYTAP_CUDA, 0), &job);
}

/* Lengths of every alignment, from tens to hundreds of thousands. */
static void prepare_lengths(const char *before, const char *after, polytap_dtype dtype, int first) {
    for (int i = 0; i < 24; i++) {
        char text[256];
        const int length = first + (32 << i / 2) + i % 2;
        snprintf(text, sizeof text, "%s%d %s", before, length, after);
        EXPECT_OK(prepare_text(text, dtype));
    }
}

static void new_lengths_cost_nothing(const char *before, const char *after, polytap_dtype dtype) {
    prepare_lengths(before, after, dtype, 0);
    EXPECT(searches > 0 && loads > 0);
    searches = loads = 0;
    prepare_lengths(before, after, dtype, 16);
    if (!EXPECT(searches == 0 && loads == 0)) printf("%sN %s\n", before, after);
}

/* The first two are one kernel. */
static void *prepare_nth(void *nth) {
    static const char *const layers[] = {"conv input=1x2x40 out=3 kernel=3",
                                         "conv input=1x2x50 out=3 kernel=3",
                                         "conv input=1x2x40 out=3 kernel=5"};
    return prepare_text(layers[*(int *)nth % 3], POLYTAP_FLOAT32) == POLYTAP_OK ? nth : NULL;
}

static void threads_share_the_compiling(void) {
    enum { THREADS = 6 };
    pthread_t threads[THREADS];
    int numbers[THREADS];
    compiles = true;
    for (int i = 0; i < THREADS; i++) {
        numbers[i] = i;
        if (pthread_create(&threads[i], NULL, prepare_nth, &numbers[i]) != 0) abort();
    }
    for (int i = 0; i < THREADS; i++) {
        void *succeeded = NULL;
        EXPECT(pthread_join(threads[i], &succeeded) == 0 && succeeded);
    }
    EXPECT(compilations == 2 && most_compiling == 2);
}

int main(void) {
    new_lengths_cost_nothing("conv input=1x64x", "out=64 kernel=7 padding=3 bias before=relu",
                             POLYTAP_BFLOAT16);
    new_lengths_cost_nothing("conv_transpose input=4x32x", "out=16 kernel=4 stride=2 padding=1",
                             POLYTAP_FLOAT32);
    new_lengths_cost_nothing("conv input=1x16x24x", "out=16 kernel=3 padding=1 then=residual",
                             POLYTAP_FLOAT16);
    new_lengths_cost_nothing("conv input=1x80x", "out=512 kernel=7 padding=3 layout=channels_last",
                             POLYTAP_BFLOAT16);
    EXPECT(choices >= 4 * 48 && wrong_choices == 0);
    threads_share_the_compiling();
    return expectations_result();
}
