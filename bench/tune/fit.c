/* Scores the cost model on timed trials, and fits it: one term moves at a time while that lowers
 * the loss. */
#include "tune.h"

#include <err.h>
#include <stdlib.h>

enum { MOST_SAMPLES = 16384, SWEEPS = 40 };
enum { HELD_OUT_ONE_IN = 5 }; /* layers, which a fit does not see */
enum layers { FITTED = 1, HELD_OUT = 2, ALL = FITTED | HELD_OUT };

static const struct {
    const char *name;
    double *value;
} terms[] = {
#define TERM(name, value) {#name, &pt_cost.name},
#include "cuda/tap_gemm/cost_terms.h"
};
enum { TERMS = sizeof terms / sizeof *terms };

typedef struct sample {
    trial timed;
    outcome chosen;
    double rating; /* its logarithm */
    double miss;   /* the logarithm of the predicted time over the measured */
} sample;

/* Those of one layer and mode follow each other. */
static sample *samples;
static int sample_count;

static void read_samples(void) {
    if (!(samples = calloc(MOST_SAMPLES, sizeof *samples))) err(EXIT_FAILURE, "the samples");
    for (trial t = {0}; sample_count < MOST_SAMPLES && read_trial(stdin, &t);) {
        task work;
        prepare_trial(&t, (steering){.forced = &t.key}, &work);
        polytap_job_destroy(work.job);
        if (t.microseconds > 0 && last_job.is_tap_gemm &&
            !memcmp(&t.key, &last_job.key, sizeof t.key))
            samples[sample_count++] = (sample){.timed = t, .chosen = last_job};
    }
    if (sample_count == 0) errx(EXIT_BAD_INPUT, "no timed trial has a tiling that still fits");
}

static int end_of_layer(int first) {
    int end = first + 1;
    while (end < sample_count && same_layer(&samples[end].timed, &samples[first].timed)) end++;
    return end;
}

static double predicted_microseconds(const outcome *chosen) {
    const double cycles_each = 1755;
    pt_tiling t = chosen->tiling;
    return pt_cut_strips(chosen->gpu, &chosen->problem, &chosen->sum, &t) / cycles_each;
}

static double class_rating(const outcome *chosen) {
    const pt_size_class size = pt_classify_size(chosen->gpu, &chosen->problem);
    return pt_rate_tiling(chosen->gpu, &chosen->problem, &chosen->sum, &chosen->tiling, &size);
}

typedef struct score {
    int layers;
    double error;  /* within a layer, which is all that a choice depends on */
    double offset; /* of whole layers */
    double regret; /* the logarithm of the chosen tiling's time over the best one's */
} score;

/* The library chooses by the class of a layer's size, not by the size itself. Here that choice is
 * softened, or the loss would be flat between jumps. */
static score score_layer(sample *layer, int count, double softness) {
    double best = INFINITY, least_rating = INFINITY;
    score s = {0};
    for (sample *x = layer; x < layer + count; x++) {
        x->miss = log(predicted_microseconds(&x->chosen) / x->timed.microseconds);
        x->rating = log(class_rating(&x->chosen));
        best = fmin(best, x->timed.microseconds);
        least_rating = fmin(least_rating, x->rating);
        s.offset += x->miss / count;
    }
    double chances = 0;
    for (const sample *x = layer; x < layer + count; x++) {
        const double chance = exp((least_rating - x->rating) / softness);
        chances += chance;
        s.regret += chance * log(x->timed.microseconds / best);
        s.error += fabs(x->miss - s.offset) / count;
    }
    return (score){1, s.error, fabs(s.offset), s.regret / chances};
}

static score score_layers(enum layers which, double softness) {
    score sum = {0};
    for (int first = 0, end, nth = 1; first < sample_count; first = end, nth++) {
        end = end_of_layer(first);
        if (!(which & (nth % HELD_OUT_ONE_IN ? FITTED : HELD_OUT))) continue;
        const score s = score_layer(samples + first, end - first, softness);
        sum = (score){sum.layers + 1, sum.error + s.error, sum.offset + s.offset,
                      sum.regret + s.regret};
    }
    const double n = fmax(sum.layers, 1);
    return (score){sum.layers, sum.error / n, sum.offset / n, sum.regret / n};
}

static void report(FILE *file, const char *heading, enum layers which) {
    const score s = score_layers(which, 1e-6);
    fprintf(file, "%s: %d layers; error %.1f%%; the choice is %.1f%% slower than the best\n",
            heading, s.layers, 100 * expm1(s.error), 100 * expm1(s.regret));
}

/* Also names the layers that are served worst. */
void score_terms(void) {
    read_samples();
    for (int first = 0, end; first < sample_count; first = end) {
        end = end_of_layer(first);
        const double slowdown = exp(score_layer(samples + first, end - first, 1e-6).regret);
        const trial *t = &samples[first].timed;
        if (slowdown > 1.1) printf("%.2f %s %s\n", slowdown, t->mode, t->layer);
    }
    printf("%d trials", sample_count);
    report(stdout, "", ALL);
}

/* A term that the times say little about stays near its start. */
static double loss(const double start[TERMS]) {
    const score s = score_layers(FITTED, 0.03);
    double drift = 0;
    for (int i = 0; i < TERMS; i++) drift += pow(log(*terms[i].value / start[i]), 2);
    return s.error + 0.2 * s.offset + 2 * s.regret + 3e-4 * drift;
}

void fit_terms(void) {
    double start[TERMS], step[TERMS];
    for (int i = 0; i < TERMS; i++) start[i] = *terms[i].value, step[i] = 0.2;
    read_samples();
    report(stderr, "before, fitted", FITTED);
    report(stderr, "before, held out", HELD_OUT);
    double least = loss(start);
    for (int turn = 0; turn < 2 * SWEEPS * TERMS; turn++) {
        const int i = turn / 2 % TERMS;
        const double was = *terms[i].value;
        *terms[i].value *= exp(step[i]);
        const double now = loss(start);
        if (now >= least) *terms[i].value = was;
        step[i] *= now < least ? 1.5 : -0.75;
        least = fmin(least, now);
    }
    report(stderr, "after, fitted", FITTED);
    report(stderr, "after, held out", HELD_OUT);
    for (int i = 0; i < TERMS; i++) printf("TERM(%s, %.3g)\n", terms[i].name, *terms[i].value);
}
