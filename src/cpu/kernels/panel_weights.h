/* The weights' way into panels, and from there to a transform's points. */
#ifndef PT_CPU_PANEL_WEIGHTS_H
#define PT_CPU_PANEL_WEIGHTS_H

#include "panel_multiply.h"

static void place_rows(const pt_placement *placement) {
    const pt_placement p = *placement;
    const int64_t channel = p.taps * PANEL;
    for (int64_t c = 0; c < (p.pairs ? p.channels / 2 : p.channels); c++) {
        const float *from = p.from + (p.pairs ? 2 * c : c) * channel;
        for (int64_t t = 0; t < p.taps; t++, from += PANEL) {
            UNROLL
            for (int i = 0; i < PANEL; i += LANES) {
                vec row = load(from + i);
                if (p.pairs) row = pair_up(row, load(from + channel + i));
                store(p.to + t * p.tap_pitch + c * PANEL + i, row);
            }
        }
    }
}

static void mix_taps(const pt_tap_mix *mix) {
    const pt_tap_mix m = *mix;
    for (int64_t i = 0; i < m.count; i += 2L * LANES) {
        vec sums[PT_POINT_GROUP][2];
        UNROLL
        for (int p = 0; p < PT_POINT_GROUP; p++) sums[p][0] = sums[p][1] = splat(0);
        for (int64_t t = 0; t < m.tap_count; t++) {
            const float *from = m.from + m.taps[t] + i;
            const vec low = load_once(from), high = load_once(from + LANES);
            UNROLL
            for (int p = 0; p < PT_POINT_GROUP; p++) {
                const vec factor = splat(m.factors[t * PT_POINT_GROUP + p]);
                sums[p][0] = multiply_add(factor, low, sums[p][0]);
                sums[p][1] = multiply_add(factor, high, sums[p][1]);
            }
        }
        UNROLL
        for (int p = 0; p < PT_POINT_GROUP; p++) {
            store(m.to + p * m.count + i, sums[p][0]);
            store(m.to + p * m.count + i + LANES, sums[p][1]);
        }
    }
}

PT_INLINE void mix_square(pt_tap_mix m, int side) {
    enum { MOST_SIDE = 3 };
    const float *from[MOST_SIDE * MOST_SIDE];
    float factors[MOST_SIDE * (1 + PT_POINT_ROW)];
    UNROLL
    for (int t = 0; t < side * side; t++) from[t] = m.from + m.taps[t];
    memcpy(factors, m.factors, (size_t)side * (1 + PT_POINT_ROW) * sizeof *factors);
    for (int64_t i = 0; i < m.count; i += LANES) {
        vec columns[MOST_SIDE];
        UNROLL
        for (int w = 0; w < side; w++) {
            columns[w] = factors[0] * load(from[w] + i);
            UNROLL
            for (int h = 1; h < side; h++)
                columns[w] = scale_add(factors[h], load(from[h * side + w] + i), columns[w]);
        }
        UNROLL
        for (int p = 0; p < PT_POINT_ROW; p++) {
            vec sum = factors[side + p] * columns[0];
            UNROLL
            for (int w = 1; w < side; w++)
                sum = scale_add(factors[side + w * PT_POINT_ROW + p], columns[w], sum);
            store(m.to + p * m.count + i, sum);
        }
    }
}

static void mix_taps_2d(const pt_tap_mix *mix) {
    if (mix->tap_count == 4) mix_square(*mix, 2);
    else mix_square(*mix, 3);
}

#endif
