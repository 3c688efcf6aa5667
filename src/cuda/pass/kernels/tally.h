/* Sums and moments in a fixed order. A thread adds a few dozen terms in each cell of a vector, as
 * distances from a pivot near their mean. Its result is a pt_tally, and those are merged in a tree,
 * by Chan's formula. Without `moments` the pivots are 0, and all but the sum folds away. */
#ifndef PT_PASS_TALLY_H
#define PT_PASS_TALLY_H

#include "cuda/pass/kernels/vector.h" /* first, since it sets up common.h */

#include "cuda/epilogue/kernels/moments.h"

/* Keeps what rounding takes from the mean, pivot + drift, in `low`. */
DEVICE pt_tally tally_of(float count, float pivot, float drift, float spread) {
    const float high = pivot + drift;
    const pt_tally t = {count, high, drift - (high - pivot), spread};
    return t;
}

DEVICE pt_tally merged(bool moments, pt_tally a, pt_tally b) {
    if (!moments) {
        a.high += b.high;
        return a;
    }
    const float count = a.count + b.count, gap = (b.high - a.high) + (b.low - a.low);
    const float pull = gap * (b.count * pt_reciprocal(count));
    const pt_tally both =
        tally_of(count, a.high, a.low + pull, a.spread + b.spread + pull * gap * a.count);
    return a.count > 0.0F ? both : b;
}

/* ---- A thread's own terms ---- */

typedef struct running_sums {
    float count;
    pivoted_sums of[VECTOR];
} running_sums;

DEVICE pt_tally close_sums(bool moments, float count, pivoted_sums s) {
    const pt_tally sum = {0.0F, s.sum, 0.0F, 0.0F};
    const float drift = s.sum * pt_reciprocal(GREATER(count, 1.0F));
    return moments ? tally_of(count, s.pivot, drift, s.squares - s.sum * drift) : sum;
}

/* Each cell is a term of another output. */
DEVICE void add_across(bool moments, running_sums *s, vector v) {
    if (moments && s->count == 0.0F) EACH_CELL(i) s->of[i].pivot = v.at[i];
    EACH_CELL(i) add_value(&s->of[i], v.at[i]);
    s->count += 1.0F;
}

/* The real cells are all terms of one output. They share a pivot: the mean of the first vector.
 * A row never lies wholly between a vector's two ends, since a short one has no skew. */
DEVICE void add_along(bool moments, running_sums *s, vector v, const cells *c) {
    float count = VECTOR;
    if (!c->whole) {
        count =
            c->real[0] | c->real[VECTOR - 1] ? (float)(c->index[VECTOR - 1] - c->index[0] + 1) : 0;
        EACH_CELL(i) v.at[i] = c->real[i] ? v.at[i] : s->of[i].pivot;
    }
    if (moments && s->count == 0.0F && count > 0.0F) { /* until now the pivots are 0 */
        float sum = v.at[0];
        UNROLL
        for (int i = 1; i < VECTOR; i++) sum += v.at[i];
        EACH_CELL(i) s->of[i].pivot = sum * pt_reciprocal(count);
        if (!c->whole) EACH_CELL(i) v.at[i] = c->real[i] ? v.at[i] : s->of[i].pivot;
    }
    EACH_CELL(i) add_value(&s->of[i], v.at[i]);
    s->count += count;
}

DEVICE pt_tally close_along(bool moments, running_sums s) {
    UNROLL
    for (int i = VECTOR - 1; i > 0; i--) {
        s.of[(i - 1) / 2].sum += s.of[i].sum;
        s.of[(i - 1) / 2].squares += s.of[i].squares;
    }
    return close_sums(moments, s.count, s.of[0]);
}

/* ---- A team: a power of two of neighbouring threads, up to the whole block ---- */

/* All of the block's threads call this, and the first of each team gets the team's result. It uses
 * the start of shared memory: a pt_tally for each warp. */
DEVICE pt_tally merge_team(bool moments, pt_tally t, int team) {
    NO_UNROLL
    for (int apart = 1; apart < LESSER(team, 32); apart *= 2) {
        pt_tally theirs = t;
        theirs.high = from_lane_xor(t.high, apart);
        if (moments) {
            theirs.count = from_lane_xor(t.count, apart);
            theirs.low = from_lane_xor(t.low, apart);
            theirs.spread = from_lane_xor(t.spread, apart);
        }
        t = merged(moments, t, theirs);
    }
    if (team <= 32) return t;
    pt_tally *of_warp = (pt_tally *)shared_memory() + warp_index();
    if (lane_index() == 0) *of_warp = t;
    sync_block();
    NO_UNROLL
    for (int w = 1; w < team / 32 && (thread_index() & (team - 1)) == 0; w++)
        t = merged(moments, t, of_warp[w]);
    return t;
}

/* `scale` is 1 / terms, except in a sum. */
DEVICE float first_result(bool moments, pt_tally t, float scale) {
    return moments ? t.high + t.low : t.high * scale;
}

DEVICE float second_result(pt_tally t, float scale, float epsilon) {
    return 1.0F / sqrtf(pt_max(t.spread, 0.0F) * scale + epsilon);
}

#endif
