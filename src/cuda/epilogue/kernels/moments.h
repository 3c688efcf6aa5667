/* Means and variances without cancellation: sums are taken about a pivot, one of the values
 * themselves, and the results merged in a fixed order. */
#ifndef PT_MOMENTS_H
#define PT_MOMENTS_H

#include "cuda/device/common.h"

typedef struct pivoted_sums {
    float pivot, sum, squares;
} pivoted_sums;

DEVICE void add_value(pivoted_sums *s, float v) {
    const float distance = v - s->pivot;
    s->sum += distance;
    s->squares += distance * distance;
}

/* How to merge the lanes whose numbers agree modulo `apart`: the part that only their counts
 * decide, and so serves all of a lane's channels. */
typedef struct merger {
    int apart;
    float per_value, count;
    float their_share[5], gap_weight[5];
} merger;

DEVICE merger plan_merge(float count, int apart) {
    merger m = {apart, count > 0.0F ? 1.0F / count : 0.0F, count, {0}, {0}};
    UNROLL
    for (int i = 0; i < 5; i++) {
        if (apart << i >= 32) continue;
        const float theirs = from_lane_xor(m.count, apart << i);
        m.their_share[i] = theirs > 0.0F ? theirs / (m.count + theirs) : 0.0F;
        m.gap_weight[i] = m.their_share[i] * m.count;
        m.count += theirs;
    }
    return m;
}

DEVICE pt_moments merge_lanes(const merger *m, const pivoted_sums *s) {
    const float drift = s->sum * m->per_value;
    pt_moments all = {m->count, s->pivot + drift, s->squares - s->sum * drift};
    UNROLL
    for (int i = 0; i < 5; i++) {
        if (m->apart << i >= 32) continue;
        const float gap = from_lane_xor(all.mean, m->apart << i) - all.mean;
        all.spread += from_lane_xor(all.spread, m->apart << i) + gap * m->gap_weight[i] * gap;
        all.mean += gap * m->their_share[i];
    }
    return all;
}

#endif
