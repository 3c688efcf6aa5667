/* check_benchmarked ONE_IN[+SHIFT] FILE...: holds the kernels of large layers to the float64
 * reference.
 *
 * A layer that is small enough to check gets other tiles than the benchmarks do. So each layer of
 * the files is shrunk, but keeps its class of size and so its arrangement: the way that its kernel
 * is put together. One layer of each arrangement is checked, or of one arrangement in ONE_IN. Runs
 * with each SHIFT below that share them all out. */
#include "cuda/runtime/module.h"
#include "cuda/tap_gemm/tiling.h"
#include "harness.h"
#include "layer_list.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

enum { TEXT = 512, MOST_ARRANGEMENTS = 1024 };

static enum { FULL_SIZE, SHRUNK, CHECKING } state;
static pt_search full_size;
static char arrangement[TEXT]; /* of the last job; "" if that had no tap GEMM */
static double pixels, products;

/* ---- What the linker puts in the place of the library's functions ---- */

__typeof__(pt_begin_search) __real_pt_begin_search;
bool __wrap_pt_begin_search(const pt_gpu *gpu, const pt_problem *p, const pt_sum *sum,
                            pt_search *by) {
    if (!__real_pt_begin_search(gpu, p, sum, by)) return false;
    if (state == FULL_SIZE) full_size = *by;
    by->size = full_size.size;
    by->may_span_samples &= full_size.may_span_samples;
    by->strides.output_rows_aligned =
        by->size.row_stores && pt_classify_strides(p, sum).output_rows_aligned;
    return true;
}

/* With few blocks, each still walks several tiles. */
__typeof__(pt_cut_strips) __real_pt_cut_strips;
double __wrap_pt_cut_strips(const pt_gpu *gpu, const pt_problem *p, const pt_sum *sum,
                            pt_tiling *t) {
    pt_gpu small = *gpu;
    small.multiprocessors = 1;
    return __real_pt_cut_strips(&small, p, sum, t);
}

__typeof__(pt_add_tap_gemm) __real_pt_add_tap_gemm;
polytap_status __wrap_pt_add_tap_gemm(pt_builder *builder, const pt_sum *sum, const pt_tiling *t) {
    static const char *const stores[] = {"bulk", "staged", "row", "channel"};
    const pt_problem *p = builder->problem;
    const pt_tile_choice *c = &t->choice;
    const bool odd_1d = p->dtype != POLYTAP_FLOAT32 && p->rank == 1 && p->axes[2].in_size % 2;
    snprintf(arrangement, sizeof arrangement, "%s loads, %s stores, %s weights%s%s%s%s%s%s%s%s",
             t->row.channels_last ? "channel" : "row", stores[t->row.store],
             c->resident ? "resident" : "pipelined", c->producer_warps ? ", producer warps" : "",
             c->store_warps ? ", store warps" : "", t->row.rolled_rows > 1 ? ", rolled" : "",
             c->split_k > 1 ? ", split-K" : "", t->columns >= 128 ? ", wide" : "",
             p->before.count ? ", steps before" : "", sum->pool ? ", pool" : "",
             odd_1d ? ", odd 1-D rows" : "");
    pixels = (double)(p->samples * p->axes[0].count * p->axes[1].count * p->axes[2].count);
    products = pixels * (double)(p->groups * p->in_channels * p->out_channels * p->axes[0].kernel *
                                 p->axes[1].kernel * p->axes[2].kernel);
    return __real_pt_add_tap_gemm(builder, sum, t);
}

__typeof__(pt_load_kernel) __real_pt_load_kernel;
polytap_status __wrap_pt_load_kernel(const pt_gpu *gpu, const char *source, const char *entry,
                                     void **function) {
    *function = NULL;
    return state == CHECKING ? __real_pt_load_kernel(gpu, source, entry, function) : POLYTAP_OK;
}

/* ---- Shrinking ---- */

/* Cuts the batch to 2, and each spatial size (of a matmul, m and n) to about `most`. A size keeps
 * its remainder by 8, and so its alignment. */
static void shrink(const char *text, long most, char shrunk[TEXT]) {
    char *to = shrunk;
    for (int axis = -1; *text;) {
        const bool batch = strncmp(text, " input=", 7) == 0 || strncmp(text, " batch=", 7) == 0;
        const bool side = strncmp(text, " m=", 3) == 0 || strncmp(text, " n=", 3) == 0;
        axis = batch ? 0 : side ? 2 : axis >= 0 && *text == 'x' ? axis + 1 : -1;
        to = mempcpy(to, text, batch ? 7 : side ? 3 : 1);
        text += batch ? 7 : side ? 3 : 1;
        if (axis < 0) continue;
        char *end;
        const long size = strtol(text, &end, 10);
        const long limit = axis == 0 ? 2 : axis == 1 ? size : most + size % 8;
        to += sprintf(to, "%ld", size < limit ? size : limit);
        text = end;
    }
    *to = '\0';
}

typedef struct mode {
    const char *name;
    polytap_dtype dtype;
    polytap_math math;
} mode;

static bool prepare(const char *text, const mode *m, test_case *test) {
    polytap_workload *workload = NULL;
    if (polytap_workload_parse(text, m->dtype, &workload) != POLYTAP_OK) return false;
    *test = workload_case(workload, m->math, DATA_SIGNED);
    polytap_workload_destroy(workload);
    prepared job;
    *arrangement = '\0';
    return prepare_case(test, options_for(POLYTAP_CUDA, 0), &job) == POLYTAP_OK && *arrangement;
}

/* Finds a version with that arrangement, and a few tiles if those do not take long. */
static bool check_shrunk(const char *text, const mode *m, const char *wanted) {
    enum { ENOUGH_PIXELS = 1000, ENOUGH_PRODUCTS = 1 << 26, LARGEST = 4096 };
    char shrunk[TEXT];
    test_case test;
    state = SHRUNK;
    for (long most = 8;; most *= 2) {
        shrink(text, most, shrunk);
        if (prepare(shrunk, m, &test) && strcmp(arrangement, wanted) == 0 &&
            (pixels >= ENOUGH_PIXELS || products >= ENOUGH_PRODUCTS || most == LARGEST))
            break;
        if (most == LARGEST) errx(EXIT_FAILURE, "no small version of %s has %s", text, wanted);
    }
    printf("%s: %s %s\n", wanted, m->name, shrunk);
    state = CHECKING;
    test.unwritten_workspace = true;
    case_result result;
    if (check_case(&test, (polytap_device){POLYTAP_CUDA, 0}, &result)) return true;
    printf("FAILED: %s\n%s", result.why, result.explanation);
    return false;
}

static bool is_new(char seen[][TEXT], int *count) {
    for (int i = 0; i < *count; i++)
        if (strcmp(seen[i], arrangement) == 0) return false;
    if (*count == MOST_ARRANGEMENTS) abort();
    memcpy(seen[(*count)++], arrangement, TEXT);
    return true;
}

int main(int count, char **words) {
    static const mode modes[] = {{"bf16", POLYTAP_BFLOAT16, POLYTAP_MATH_FP32},
                                 {"tf32", POLYTAP_FLOAT32, POLYTAP_MATH_TF32},
                                 {"fp32", POLYTAP_FLOAT32, POLYTAP_MATH_FP32}};
    static char seen[MOST_ARRANGEMENTS][TEXT], name[256];
    char *rest = "";
    const long one_in = count > 2 ? strtol(words[1], &rest, 10) : 0, shift = strtol(rest, NULL, 10);
    if (one_in < 1) errx(EXIT_FAILURE, "usage: check_benchmarked ONE_IN[+SHIFT] FILE...");
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (polytap_device_name((polytap_device){POLYTAP_CUDA, 0}, name, sizeof name) != POLYTAP_OK) {
        printf("skipped: %s\n", polytap_error_message());
        return EXIT_SKIPPED;
    }
    layer_list layers = {0};
    for (int i = 2; i < count; i++)
        if (!layer_list_add(&layers, words[i], POLYTAP_FLOAT32)) return EXIT_FAILURE;

    int arrangements = 0, checked = 0, failed = 0;
    for (size_t i = 0; i < 3 * layers.count; i++) {
        const char *text = layers.at[i / 3].text;
        const mode *m = &modes[(i + i / 3) % 3]; /* so that each mode is often the first */
        test_case test;
        state = FULL_SIZE;
        if (strlen(text) >= TEXT) errx(EXIT_FAILURE, "too long: %s", text);
        if (!prepare(text, m, &test) || !is_new(seen, &arrangements) ||
            (arrangements + shift) % one_in)
            continue;
        checked++;
        failed += !check_shrunk(text, m, seen[arrangements - 1]);
    }
    layer_list_free(&layers);
    printf("%d of %d arrangements checked on %s, %d failed\n", checked, arrangements, name, failed);
    return failed || !checked ? EXIT_FAILURE : EXIT_SUCCESS;
}
