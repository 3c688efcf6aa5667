/* Reading, printing, preparing and drawing trials. */
#include "cuda/runtime/cache.h"
#include "tune.h"

#include <err.h>
#include <stdlib.h>

bool read_trial(FILE *file, trial *t) {
    char line[1024], *at = line;
    if (!fgets(line, sizeof line, file)) return false;
    int used = 0;
    t->microseconds = strtod(at, &at);
    if (sscanf(at, "%7s%n", t->mode, &used) != 1) errx(EXIT_BAD_INPUT, "not a trial: %s", line);
    at += used;
    for (int i = 0; i < KEY_LENGTH; i++) t->key.of[i] = (int)strtol(at, &at, 10);
    if (sscanf(at, " %511[^\n]", t->layer) != 1) errx(EXIT_BAD_INPUT, "not a trial: %s", line);
    return true;
}

void print_trial(const trial *t) {
    printf("%9.1f %s ", t->microseconds, t->mode);
    for (int i = 0; i < KEY_LENGTH; i++) printf("%3d ", t->key.of[i]);
    puts(t->layer);
    fflush(stdout);
}

void prepare_trial(const trial *t, steering how, task *work) {
    const settings chosen = {.device = {POLYTAP_CUDA, 0},
                             .math = strcmp(t->mode, "tf32") == 0 ? POLYTAP_MATH_TF32
                                                                  : POLYTAP_MATH_FP32};
    const polytap_dtype dtype = strcmp(t->mode, "bf16") == 0 ? POLYTAP_BFLOAT16 : POLYTAP_FLOAT32;
    layer_list layers = {0};
    if (!layer_list_add(&layers, t->layer, dtype)) exit(EXIT_BAD_INPUT);
    next_job = how;
    last_job.is_tap_gemm = false;
    if (task_prepare(work, &chosen, layers.at[0].workload) != POLYTAP_OK)
        errx(EXIT_FAILURE, "%s: %s", t->layer, polytap_error_message());
    layer_list_free(&layers);
}

/* The first is the model's own choice, and the others are what it chooses under handicaps. */
void draw_trials(const char *mode, int count, const char *layer) {
    trial t = {0};
    snprintf(t.mode, sizeof t.mode, "%s", mode);
    snprintf(t.layer, sizeof t.layer, "%s", layer);
    tiling_key *drawn = calloc((size_t)count, sizeof *drawn);
    if (!drawn) err(EXIT_FAILURE, "%d trials", count);
    generator seeds = {pt_hash(PT_HASH_START, layer, strlen(layer)) + (uint64_t)*mode};
    for (int turn = 0, found = 0; turn < 3 * count && found < count; turn++) {
        task work;
        prepare_trial(&t, (steering){.seed = turn ? random_between(&seeds, 1, INT32_MAX) : 0},
                      &work);
        polytap_job_destroy(work.job);
        if (!last_job.is_tap_gemm) break;
        int i = 0;
        while (i < found && memcmp(&drawn[i], &last_job.key, sizeof *drawn) != 0) i++;
        if (i < found) continue;
        t.key = drawn[found++] = last_job.key;
        print_trial(&t);
    }
    free(drawn);
}

void compile_trials(void) {
    for (trial t; read_trial(stdin, &t);) {
        task work;
        prepare_trial(&t, (steering){.forced = &t.key, .load_kernels = true}, &work);
        polytap_job_destroy(work.job);
    }
}
