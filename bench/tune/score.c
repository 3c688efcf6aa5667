/* How well the cost model predicts timed trials, and how well it chooses among them. */
#include "score.h"

#include <err.h>
#include <stdlib.h>

enum { MOST_SAMPLES = 16384 };

timed_layers read_layers(FILE *file) {
    sample *next = calloc(MOST_SAMPLES, sizeof *next);
    timed_layers all = {calloc(MOST_SAMPLES, sizeof *all.at), next, 0, 0};
    if (!next || !all.at) err(EXIT_FAILURE, "the samples");
    for (trial t = {0}; read_trial(file, &t);) {
        if (!(t.microseconds > 0) || !same_key(&choose(&t, &t.key)->key, &t.key)) continue;
        if (all.sample_count == MOST_SAMPLES) errx(EXIT_BAD_INPUT, "over %d trials", MOST_SAMPLES);
        if (all.sample_count++ == 0 || !same_layer(&t, &next[-1].timed))
            all.at[all.count++].samples = next;
        all.at[all.count - 1].count++;
        *next++ = (sample){.timed = t, .chosen = last_job};
    }
    if (all.count == 0) errx(EXIT_BAD_INPUT, "no timed trial has a tiling that still fits");
    return all;
}

void free_layers(const timed_layers *all) {
    free(all->samples);
    free(all->at);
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

/* The library chooses by the class of a layer's size, not by the size itself. */
static score score_layer(const timed_layer *layer, double softness) {
    const sample *end = layer->samples + layer->count;
    double best = INFINITY, least_rating = INFINITY;
    score s = {0};
    for (sample *x = layer->samples; x < end; x++) {
        x->miss = log(predicted_microseconds(&x->chosen) / x->timed.microseconds);
        x->rating = log(class_rating(&x->chosen));
        best = fmin(best, x->timed.microseconds);
        least_rating = fmin(least_rating, x->rating);
        s.offset += x->miss / layer->count;
    }
    double chances = 0;
    for (const sample *x = layer->samples; x < end; x++) {
        const double chance = exp((least_rating - x->rating) / softness);
        chances += chance;
        s.regret += chance * log(x->timed.microseconds / best);
        s.error += fabs(x->miss - s.offset) / layer->count;
    }
    return (score){s.error, fabs(s.offset), s.regret / chances};
}

score score_layers(const timed_layers *all, double softness) {
    score mean = {0};
    for (const timed_layer *layer = all->at; layer < all->at + all->count; layer++) {
        const score s = score_layer(layer, softness);
        mean.error += s.error / all->count;
        mean.offset += s.offset / all->count;
        mean.regret += s.regret / all->count;
    }
    return mean;
}

void print_score(FILE *file, const timed_layers *all) {
    const score s = score_layers(all, SHARP);
    fprintf(file, "%d trials: %d layers; error %.1f%%; the choice is %.1f%% slower than the best\n",
            all->sample_count, all->count, 100 * expm1(s.error), 100 * expm1(s.regret));
}

/* Also names the layers that are served worst. */
void score_terms(void) {
    const timed_layers all = read_layers(stdin);
    for (const timed_layer *layer = all.at; layer < all.at + all.count; layer++) {
        const double slowdown = exp(score_layer(layer, SHARP).regret);
        const trial *t = &layer->samples->timed;
        if (slowdown > 1.1) printf("%.2f %s %s\n", slowdown, t->mode, t->layer);
    }
    print_score(stdout, &all);
    free_layers(&all);
}
