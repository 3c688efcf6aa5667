/* What a norm needs to know about the output, gathered from each run as it is stored: the moments
 * of every FOLD channels of a sample, or the sum of each pixel's squares. Both are of the rounded
 * values, since those are what the norm reads.
 *
 * A thread takes its rows of some channels about a pivot. Eight lanes have the same channels; they
 * merge what they have, and one of them keeps the result for the rest of the walk, which stays
 * within one sample. merge.cu then merges all warps' in a fixed order. */
#ifndef PT_BLOCKED_STATISTICS_H
#define PT_BLOCKED_STATISTICS_H

#include "cuda/blocked/kernels/runs.h"
#include "cuda/blocked/kernels/steps.h"
#include "cuda/epilogue/kernels/moments.h"

#define RUN_FOLDS (RUN / FOLD)
#define THREAD_FOLDS (MMA_COLUMNS / 4 / FOLD)

typedef struct statistics {
    pt_moments kept[CEIL_DIV(THREAD_FOLDS, 8)]; /* of every eighth fold */
    pivoted_sums of_fold[RUN_FOLDS];            /* over the rows so far */
    float count;
    float squares[THREAD_ROWS];
} statistics;

DEVICE void start_statistics(statistics *s) {
    const pt_moments none = {0.0F, 0.0F, 0.0F};
    UNROLL
    for (int i = 0; i < CEIL_DIV(THREAD_FOLDS, 8); i++) s->kept[i] = none;
}

/* ---- Moments ---- */

/* Chan's formula. Either side may be empty. */
DEVICE pt_moments merged(pt_moments a, pt_moments b) {
    const float count = a.count + b.count, gap = b.mean - a.mean;
    const float shift = gap * (b.count * pt_reciprocal(pt_max(count, 1.0F)));
    const pt_moments both = {count, a.mean + shift, a.spread + b.spread + shift * (gap * a.count)};
    return both;
}

DEVICE void merge_rows(statistics *s, unsigned thread, int first_fold) {
    const float per_value = pt_reciprocal(pt_max(s->count, 1.0F));
    pt_moments all[RUN_FOLDS];
    UNROLL
    for (int f = 0; f < RUN_FOLDS; f++) {
        const pivoted_sums *sums = &s->of_fold[f];
        const float drift = sums->sum * per_value;
        const pt_moments own = {s->count, sums->pivot + drift, sums->squares - sums->sum * drift};
        all[f] = own;
    }
    UNROLL
    for (int apart = 4; apart < 32; apart *= 2) {
        const float count = from_lane_xor(all[0].count, apart);
        UNROLL
        for (int f = 0; f < RUN_FOLDS; f++) {
            const pt_moments theirs = {count, from_lane_xor(all[f].mean, apart),
                                       from_lane_xor(all[f].spread, apart)};
            all[f] = merged(all[f], theirs);
        }
    }
    const int own = (int)(thread % 32 / 4) - first_fold % 8;
    pt_moments mine = {0.0F, 0.0F, 0.0F};
    UNROLL
    for (int f = 0; f < RUN_FOLDS; f++)
        if (own == f) mine = all[f];
    s->kept[first_fold / 8] = merged(s->kept[first_fold / 8], mine);
}

DEVICE void add_to_moments(statistics *s, unsigned thread, int number, bool real,
                           const uint32_t words[4]) {
    const int row = number % THREAD_ROWS;
    const pivoted_sums none = {0.0F, 0.0F, 0.0F};
    if (row == 0) s->count = 0.0F;
    UNROLL
    for (int f = 0; f < RUN_FOLDS; f++) {
        if (row == 0) s->of_fold[f] = none;
        pivoted_sums more = s->of_fold[f];
        if (s->count == 0.0F) more.pivot = element_of(TYPE, words, f * FOLD);
        UNROLL
        for (int j = 0; j < FOLD; j++) add_value(&more, element_of(TYPE, words, f * FOLD + j));
        s->of_fold[f].pivot = real ? more.pivot : s->of_fold[f].pivot;
        s->of_fold[f].sum = real ? more.sum : s->of_fold[f].sum;
        s->of_fold[f].squares = real ? more.squares : s->of_fold[f].squares;
    }
    s->count += real ? (float)FOLD : 0.0F;
    if (row == THREAD_ROWS - 1) merge_rows(s, thread, number / THREAD_ROWS * RUN_FOLDS);
}

/* As [sample][fold of the channels][phase][walker][warp]. */
DEVICE void store_moments(arguments args, const walk *w, const statistics *s) {
    const int phases = pt_blocked_phases(LAST), folds = LAST->out_channels / FOLD;
    UNROLL
    for (int i = 0; i < CEIL_DIV(THREAD_FOLDS, 8); i++) {
        const int f = 8 * i + lane_index() / 4;
        const int in_tile = (f / RUN_FOLDS * 4 + lane_index() % 4) * RUN + f % RUN_FOLDS * FOLD;
        const column c = locate_column(LAST, w->column_tile, in_tile);
        const int64_t row = ((int64_t)w->section * folds + c.channel / FOLD) * phases + c.phase;
        const int64_t at = (row * args->walkers.value + w->walker) * (THREADS / 32) + warp_index();
        if (f < THREAD_FOLDS && c.real) ((pt_moments *)args->statistic.data)[at] = s->kept[i];
    }
}

/* ---- Squares ---- */

DEVICE void add_to_squares(statistics *s, int number, bool real, const uint32_t words[4]) {
    float *sum = &s->squares[number % THREAD_ROWS];
    if (number < THREAD_ROWS) *sum = 0.0F;
    float more = *sum;
    UNROLL
    for (int j = 0; j < RUN; j++) more += element_of(TYPE, words, j) * element_of(TYPE, words, j);
    *sum = real ? more : *sum;
}

/* Each tile of columns has a channel of its own in the sums. */
DEVICE void store_squares(arguments args, const round_t *of, unsigned thread, const statistics *s) {
    UNROLL
    for (int row = 0; row < THREAD_ROWS; row++) {
        float sum = s->squares[row] + from_lane_xor(s->squares[row], 1);
        sum += from_lane_xor(sum, 2);
        run r = locate_run(args, of, thread, row);
        r.at.channel = of->column_tile;
        const uint32_t bits[4] = {bits_of(sum * args->statistic_scale)};
        store_words_if(r.channels > 0 && thread % 4 == 0, 4,
                       address_of(FLOAT32, &args->statistic, &r.at, false), bits);
    }
}

#endif
