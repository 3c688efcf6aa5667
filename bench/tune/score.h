/* Timed trials, as the cost model sees them. */
#ifndef SCORE_H
#define SCORE_H

#include "tune.h"

typedef struct sample {
    trial timed;
    outcome chosen;
    double rating; /* its logarithm */
    double miss;   /* the logarithm of the predicted time over the measured */
} sample;

/* One layer in one mode. Its first sample was the model's own choice when they were drawn. */
typedef struct timed_layer {
    sample *samples;
    int count;
} timed_layer;

typedef struct timed_layers {
    timed_layer *at;
    sample *samples; /* of them all */
    int count, sample_count;
} timed_layers;

/* Leaves out the trials whose tilings no longer fit. */
timed_layers read_layers(FILE *file);
void free_layers(const timed_layers *all);

/* Means over the layers, of logarithms. */
typedef struct score {
    double error;  /* within a layer, which is all that a choice depends on */
    double offset; /* of whole layers */
    double regret; /* the chosen tiling's time over the best one's */
} score;

/* Tilings whose ratings lie within about `softness` of the best share the choice. */
#define SHARP 1e-6
score score_layers(const timed_layers *all, double softness);
void print_score(FILE *file, const timed_layers *all);

#endif
