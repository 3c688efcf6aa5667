/* Reading, printing, preparing and drawing trials. */
#include "cuda/runtime/cache.h"
#include "tune.h"

#include <err.h>
#include <stdlib.h>

bool read_trial(FILE *file, trial *t) {
    for (char line[1024]; fgets(line, sizeof line, file);) {
        if (*line == '#' || *line == '\n') continue;
        if (*line != ' ') {
            if (sscanf(line, "%7s %511[^\n]", t->mode, t->layer) != 2)
                errx(EXIT_BAD_INPUT, "not a mode and a layer: %s", line);
            continue;
        }
        char *at, *end;
        t->microseconds = strtod(line, &at);
        for (int i = 0; i < KEY_LENGTH; i++, at = end) {
            t->key.of[i] = (int)strtol(at, &end, 10);
            if (end == at || !*t->layer) errx(EXIT_BAD_INPUT, "not a layer's trial: %s", line);
        }
        return true;
    }
    return false;
}

bool same_layer(const trial *a, const trial *b) {
    return strcmp(a->mode, b->mode) == 0 && strcmp(a->layer, b->layer) == 0;
}

void print_trial(const trial *t) {
    static trial last;
    if (!same_layer(t, &last)) printf("%s %s\n", t->mode, t->layer);
    last = *t;
    printf(" %.1f", t->microseconds);
    for (int i = 0; i < KEY_LENGTH; i++) printf(" %d", t->key.of[i]);
    putchar('\n');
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
    last_job = (outcome){0};
    if (task_prepare(work, &chosen, layers.at[0].workload) != POLYTAP_OK)
        errx(EXIT_FAILURE, "%s: %s", t->layer, polytap_error_message());
    layer_list_free(&layers);
}

const outcome *choose(const trial *t, const tiling_key *forced) {
    task work;
    prepare_trial(t, (steering){.forced = forced}, &work);
    polytap_job_destroy(work.job);
    return &last_job;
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
        while (i < found && !same_key(&drawn[i], &last_job.key)) i++;
        if (i < found) continue;
        t.key = drawn[found++] = last_job.key;
        print_trial(&t);
    }
    free(drawn);
}
