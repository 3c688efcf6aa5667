/* Fits the cost model, from the terms that it has: one term moves at a time, until no move both
 * lowers the loss and is safe. So a fit of terms that were fitted gives them again. */
#include "score.h"

#include <stdlib.h>

static const struct {
    const char *name;
    double *value;
} terms[] = {
#define TERM(name, value) {#name, &pt_cost.name},
#include "cuda/tap_gemm/cost_terms.h"
};
enum { TERMS = sizeof terms / sizeof *terms };

static const double factors[] = {1.25, 0.8, 1.05, 1 / 1.05};
static const double least_gain = 1e-3;       /* a tenth of a percent, which is within the noise */
static const double allowed_slowdown = 1.02; /* of any one layer */

/* The choice is softened, or the loss would be flat between jumps. */
static double loss(const timed_layers *all) {
    const score s = score_layers(all, 0.03);
    return s.error + 0.2 * s.offset + 2 * s.regret;
}

/* Whether the library's whole search now gives launches that were timed, and were fast enough. */
static bool is_served(const timed_layer *layer) {
    const sample *first = layer->samples;
    const outcome *now = choose(&first->timed, NULL);
    for (const sample *x = first; x < first + layer->count; x++)
        if (same_key(&now->key, &x->timed.key))
            return now->tiling.strips == x->chosen.tiling.strips &&
                   now->tiling.band_rows == x->chosen.tiling.band_rows &&
                   x->timed.microseconds <= allowed_slowdown * first->timed.microseconds;
    return false;
}

static void move_to_front(const timed_layers *all, int i) {
    const timed_layer layer = all->at[i];
    memmove(all->at + 1, all->at, (size_t)i * sizeof layer);
    all->at[0] = layer;
}

/* Puts the layers that are served first, and returns how many they are. */
static int gather_served(const timed_layers *all) {
    int served = 0;
    for (int i = 0; i < all->count; i++)
        if (is_served(&all->at[i])) move_to_front(all, i), served++;
    return served;
}

/* Whether those still are. One that objects is likely to do so again, so it is then asked first. */
static bool is_safe(const timed_layers *all, int served) {
    for (int i = 0; i < served; i++) {
        if (is_served(&all->at[i])) continue;
        move_to_front(all, i);
        return false;
    }
    return true;
}

static double three_digits(double value) {
    char text[16];
    snprintf(text, sizeof text, "%.3g", value);
    return strtod(text, NULL);
}

void fit_terms(void) {
    enum { FACTORS = sizeof factors / sizeof *factors, MOVES = TERMS * FACTORS };
    const timed_layers all = read_layers(stdin);
    print_score(stderr, &all);
    const int served = gather_served(&all);
    fprintf(stderr, "%d layers start from a choice that was not timed, or is slow\n",
            all.count - served);
    double least = loss(&all);
    int made = 0, refused = 0;
    for (int move = 0, idle = 0; idle < MOVES; move = (move + 1) % MOVES, idle++) {
        double *term = terms[move / FACTORS].value;
        const double was = *term;
        *term = three_digits(was * factors[move % FACTORS]);
        const double now = loss(&all);
        const bool gains = now < least - least_gain;
        if (gains && is_safe(&all, served)) least = now, idle = -1, made++;
        else *term = was, refused += gains;
    }
    fprintf(stderr, "%d moves made, and %d refused as unsafe\n", made, refused);
    print_score(stderr, &all);
    for (int i = 0; i < TERMS; i++) printf("TERM(%s, %.3g)\n", terms[i].name, *terms[i].value);
    free_layers(&all);
}
