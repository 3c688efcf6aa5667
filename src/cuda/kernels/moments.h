/* Means and variances without cancellation: sums are taken about a pivot, one of the values
 * themselves, and the results merged in a fixed order. */
#ifndef PT_MOMENTS_H
#define PT_MOMENTS_H

#include "common.h"

typedef struct pivoted_sums {
    float pivot, sum, squares;
} pivoted_sums;

DEVICE void add_value(pivoted_sums *s, float v) {
    const float distance = v - s->pivot;
    s->sum += distance;
    s->squares += distance * distance;
}

/* Merges the lanes whose numbers agree modulo `apart`. The lowest of them has the result. */
DEVICE pt_moments merge_lanes(const pivoted_sums *s, float count, int apart) {
    const float drift = count > 0.0F ? s->sum / count : 0.0F;
    pt_moments m = {count, s->pivot + drift, s->squares - s->sum * drift};
    UNROLL
    for (int mask = apart; mask < 32; mask *= 2) {
        const float their_count = from_lane_xor(m.count, mask);
        const float gap = from_lane_xor(m.mean, mask) - m.mean;
        const float share = their_count > 0.0F ? their_count / (m.count + their_count) : 0.0F;
        m.spread += from_lane_xor(m.spread, mask) + gap * share * m.count * gap;
        m.mean += gap * share;
        m.count += their_count;
    }
    return m;
}

#endif
