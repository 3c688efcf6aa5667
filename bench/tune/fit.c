/* Moves one term at a time while that lowers the loss. */
#include "tune.h"

#include <err.h>
#include <stdlib.h>

enum { MOST_SAMPLES = 16384, MOST_TERMS = 128, SWEEPS = 40 };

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
    for (trial t; sample_count < MOST_SAMPLES && read_trial(stdin, &t);) {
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
    const trial *a = &samples[first].timed;
    int end = first + 1;
    while (end < sample_count && !strcmp(samples[end].timed.layer, a->layer) &&
           !strcmp(samples[end].timed.mode, a->mode))
        end++;
    return end;
}

typedef struct score {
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
    return (score){s.error, fabs(s.offset), s.regret / chances};
}

static score score_all(double softness) {
    score sum = {0};
    int layers = 0;
    for (int first = 0, end; first < sample_count; first = end, layers++) {
        end = end_of_layer(first);
        const score s = score_layer(samples + first, end - first, softness);
        sum = (score){sum.error + s.error, sum.offset + s.offset, sum.regret + s.regret};
    }
    return (score){sum.error / layers, sum.offset / layers, sum.regret / layers};
}

/* A term that the times say little about stays near its start. */
static double loss(const double *start) {
    const score s = score_all(0.03);
    double drift = 0;
    for (int i = 0; i < term_count; i++) drift += pow(log(model_terms()[i] / start[i]), 2);
    return s.error + 0.2 * s.offset + 2 * s.regret + 3e-4 * drift;
}

/* Names the layers that are served worst. */
static void report(const char *when) {
    for (int first = 0, end; first < sample_count; first = end) {
        end = end_of_layer(first);
        const double slowdown = exp(score_layer(samples + first, end - first, 1e-6).regret);
        const trial *t = &samples[first].timed;
        if (slowdown > 1.1) fprintf(stderr, "%.2f %s %s\n", slowdown, t->mode, t->layer);
    }
    const score s = score_all(1e-6);
    fprintf(stderr, "%s: %d trials; error %.1f%%; the choice is %.1f%% slower than the best\n",
            when, sample_count, 100 * expm1(s.error), 100 * expm1(s.regret));
}

void fit_terms(void) {
    double start[MOST_TERMS] = {0}, step[MOST_TERMS] = {0}, *terms = model_terms();
    for (int i = 0; i < term_count; i++) start[i] = terms[i], step[i] = 0.2;
    read_samples();
    report("before");
    double least = loss(start);
    for (int turn = 0; turn < 2 * SWEEPS * term_count; turn++) {
        const int i = turn / 2 % term_count;
        const double was = terms[i];
        terms[i] *= exp(step[i]);
        const double now = loss(start);
        if (now >= least) terms[i] = was;
        step[i] *= now < least ? 1.5 : -0.75;
        least = fmin(least, now);
    }
    report("after");
    for (int i = 0; i < term_count; i++) printf("TERM(%s, %.3g)\n", term_names[i], terms[i]);
}
