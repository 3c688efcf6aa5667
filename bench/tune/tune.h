/* Fits the GPU's cost model: draws likely tilings, times them, and moves the model's terms until it
 * predicts those times. */
#ifndef TUNE_H
#define TUNE_H

#include "cuda/tap_gemm/tiling.h"
#include "meter.h"

#include <stdio.h>

/* What names a tiling: the row's choices and then the tiles'. */
enum { KEY_LENGTH = 13 };
typedef struct tiling_key {
    int of[KEY_LENGTH];
} tiling_key;

/* One line of a file of trials:  microseconds mode key... layer text */
typedef struct trial {
    double microseconds; /* 0 until it is timed */
    char mode[8];        /* tf32, fp32 or bf16 */
    tiling_key key;
    char layer[512];
} trial;

/* ---- model.c: the library's cost model, with terms that can change ---- */

extern const int term_count;
extern const char *const term_names[];
double *model_terms(void);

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

/* These hold for the next job that is prepared, and tell of the last. */
extern steering next_job;
extern outcome last_job;

double predicted_microseconds(const outcome *chosen);
double class_rating(const outcome *chosen);

/* ---- trial.c ---- */

bool read_trial(FILE *file, trial *t);
void print_trial(const trial *t);

/* Leaves the result in last_job. Free the task's job. */
void prepare_trial(const trial *t, steering how, task *work);

/* ---- The commands; all but the first read trials from standard input ---- */

void draw_trials(const char *mode, int count, const char *layer);
void compile_trials(void);
void time_trials(void);
void fit_terms(void);

#endif
