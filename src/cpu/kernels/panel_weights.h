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

#endif
