/* Judging a layer's outputs, all of them or a sample, against the reference's. */
#ifndef COMPARISON_H
#define COMPARISON_H

#include "reference.h"

typedef struct comparison {
    polytap_dtype dtype;
    double bound; /* on the relative error, beside one rounding of a 16-bit output; 0: exact */
    bool has_steps, has_many_operands;
    int64_t count, inexact, wrong;
    double errors, excesses, values, scales; /* sums of squares */
    position first_wrong;
    double first_got, first_wanted;
} comparison;

/* Takes the bound from the layer's math mode and type. */
comparison comparison_start(const polytap_layer *layer, const polytap_args *args);
void comparison_add(comparison *outputs, position where, double got, estimate wanted);

/* The norm of the errors over the norm of the reference's values. */
double comparison_error(const comparison *outputs);

/* Says why not, in `why`. `rank` is the output's. */
bool comparison_passes(const comparison *outputs, int rank, char *why, size_t capacity);

#endif
