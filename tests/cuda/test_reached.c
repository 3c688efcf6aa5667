/* The layers in the files given reach every arrangement that random layers do. An arrangement is a
 * kernel's entry, or either value of a switch: a macro of its prelude that is only ever 0 or 1, or
 * one of the counts below. Nothing is compiled. */
#include "cuda/runtime/module.h"
#include "expect.h"
#include "harness.h"
#include "layer_list.h"

#include <stdlib.h>

enum { RANDOM_LAYERS = 400, MOST_FEATURES = 1024, OTHER_VALUE = 2 };

typedef struct feature {
    char name[128];
    bool listed[OTHER_VALUE + 1];    /* for each value, whether a layer in the files has it */
    int first_seed[OTHER_VALUE + 1]; /* of the random layers that have it, or 0 */
} feature;

static feature features[MOST_FEATURES];
static int feature_count, seed; /* 0 while the files are read */

static void note(const char *entry, const char *macro, int value) {
    char name[sizeof features->name];
    snprintf(name, sizeof name, "%s with %s", entry, macro);
    feature *f = features;
    while (f < features + feature_count && strcmp(f->name, name) != 0) f++;
    if (f == features + MOST_FEATURES) abort();
    if (f == features + feature_count) memcpy(features[feature_count++].name, name, sizeof name);
    if (seed == 0) f->listed[value] = true;
    else if (!f->first_seed[value]) f->first_seed[value] = seed;
}

/* A count switches code on when it passes its least value. */
static int switch_value(const char *macro, long value) {
    static const struct {
        const char *macro;
        int least;
    } counts[] = {{"PRODUCER_THREADS", 0}, {"STORE_THREADS", 0}, {"PROMOTE_EVERY", 0},
                  {"ROLLED_ROWS", 1},      {"SPLIT_K", 1},       {"ROW_CHUNKS", 1},
                  {"PHASES", 1},           {"K_TILES", 1}};
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++)
        if (strcmp(macro, counts[i].macro) == 0) return value > counts[i].least;
    return value == 0 || value == 1 ? (int)value : OTHER_VALUE;
}

polytap_status __wrap_pt_load_kernel(const pt_gpu *gpu, const char *source, const char *entry,
                                     void **function) {
    (void)gpu;
    *function = NULL;
    const char *file = strstr(source, "#include");
    char kernel[64] = "", macro[48];
    if (!file || sscanf(file, "#include \"%63[^\"]", kernel) != 1) abort();
    note(kernel, entry, 1);
    for (const char *at = source; (at = strstr(at, "#define ")); at++) {
        int end = 0;
        if (sscanf(at, "#define %47s%n", macro, &end) != 1) abort();
        char *rest;
        const long value = strtol(at + end, &rest, 10);
        note(kernel, macro,
             rest > at + end && *rest == '\n' ? switch_value(macro, value) : OTHER_VALUE);
    }
    return POLYTAP_OK;
}

static void prepare(test_case test) {
    prepared job;
    EXPECT_OK(prepare_case(&test, options_for(POLYTAP_CUDA, 0), &job));
}

static void prepare_file(const char *path, polytap_dtype dtype, polytap_math math) {
    layer_list layers = {0};
    EXPECT(layer_list_add(&layers, path, dtype));
    for (size_t i = 0; i < layers.count; i++)
        prepare(workload_case(layers.at[i].workload, math, DATA_SIGNED));
    layer_list_free(&layers);
}

int main(int count, char **paths) {
    for (int i = 1; i < count; i++) { /* in the modes that they are checked in */
        prepare_file(paths[i], POLYTAP_FLOAT32, POLYTAP_MATH_FP32);
        prepare_file(paths[i], POLYTAP_FLOAT32, POLYTAP_MATH_TF32);
        prepare_file(paths[i], POLYTAP_BFLOAT16, POLYTAP_MATH_FP32);
    }
    for (seed = 1; seed <= RANDOM_LAYERS; seed++)
        prepare(random_case((uint64_t)seed, (case_choices){ANY, ANY, ANY}));

    int arrangements = 0;
    for (const feature *f = features; f < features + feature_count; f++) {
        if (f->listed[OTHER_VALUE] || f->first_seed[OTHER_VALUE]) continue;
        for (int value = 0; value < OTHER_VALUE; value++) {
            arrangements += f->listed[value];
            if (!EXPECT(f->listed[value] || !f->first_seed[value]))
                printf("no layer has %s = %d, as check_layers --random 1 --seed %d does\n", f->name,
                       value, f->first_seed[value]);
        }
    }
    printf("%d arrangements reached\n", arrangements);
    EXPECT(arrangements > 0);
    return expectations_result();
}
