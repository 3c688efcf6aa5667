/* Fits the GPU's cost model: draws likely tilings, times them, and moves the model's terms until it
 * predicts those times. */
#ifndef TUNE_H
#define TUNE_H

#include "cuda/tap_gemm/tiling.h"
#include "meter.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* What names a tiling: the row's choices and then the tiles'. */
enum { KEY_LENGTH = 13 };
typedef struct tiling_key {
    int of[KEY_LENGTH];
} tiling_key;

static inline bool same_key(const tiling_key *a, const tiling_key *b) {
    return memcmp(a, b, sizeof *a) == 0;
}

/* A file of trials has a line for each layer,  mode layer text,  and under it an indented line for
 * each of its trials,  microseconds key...  A line that starts with # is a comment. */
typedef struct trial {
    double microseconds; /* 0 until it is timed */
    char mode[8];        /* tf32, fp32 or bf16 */
    tiling_key key;
    char layer[512];
} trial;

/* ---- steering.c ---- */

typedef struct steering {
    const tiling_key *forced; /* wins; if it does not fit, any other does */
    uint64_t seed;            /* unless 0, each value of each choice gets a random handicap */
    bool load_kernels;
} steering;

/* What the library chose, with all that the model needs to rate it again. */
typedef struct outcome {
    bool is_tap_gemm;
    tiling_key key;
    const pt_gpu *gpu;
    pt_problem problem;
    pt_sum sum;
    pt_tiling tiling;
} outcome;

/* These hold for the next job that the thread prepares, and tell of its last. */
extern _Thread_local steering next_job;
extern _Thread_local outcome last_job;

/* ---- trial.c ---- */

/* `t` must still hold the trial before, whose layer this may share. */
bool read_trial(FILE *file, trial *t);
bool same_layer(const trial *a, const trial *b);
void print_trial(const trial *t);

/* Leaves the result in last_job. Free the task's job. */
void prepare_trial(const trial *t, steering how, task *work);

/* What the library chooses for the trial's layer, with this key forced unless it is null. If tap
 * GEMM does not take the layer, the key is zeros. */
const outcome *choose(const trial *t, const tiling_key *forced);

/* ---- The commands; all but the first read trials from standard input ---- */

void draw_trials(const char *mode, int count, const char *layer);
void compile_trials(void);
void time_trials(void);
void score_terms(void);
void fit_terms(void);

#endif
