/* Goes through the tilings that could suit a problem, and keeps the best rated. */
#include "core/arithmetic.h"
#include "tiling.h"

#include <math.h>

/* With fewer weights to a tap than this, tensor cores would multiply little but padding. */
enum { FEWEST_CHANNEL_PAIRS = 12 };
enum { MOST_PIECES = 32, MOST_SPLIT_K = 8, SECTOR_BYTES = 32, BEST_ALIGNMENT = 256 };

typedef struct search {
    pt_search by;
    pt_tiling trial, *best;
} search;

/* The trial's rating; infinite if it does not fit. */
static double consider(search *s) {
    const pt_search *by = &s->by;
    pt_tiling *t = &s->trial;
    if (!pt_place_tiling(by->gpu, by->problem, by->sum, t)) return INFINITY;
    if (by->must_fit && !pt_lay_out_grid(by->problem, by->sum, t)) return INFINITY;
    t->rating = by->rate(by->gpu, by->problem, by->sum, t, &by->size);
    if (t->rating < s->best->rating) *s->best = *t;
    return t->rating;
}

/* How its stores are staged seldom changes a tiling's rating by more than this. */
static bool is_hopeless(const search *s, double rating) {
    return isfinite(rating) && rating > 1.25 * s->best->rating;
}

static void vary_bulk_stores(search *s) {
    const int bytes = (int)pt_dtype_bytes(s->by.sum->output.dtype);
    pt_tile_choice *c = &s->trial.choice;
    /* Each piece costs two barriers, so more are worth trying only to make room. */
    int fitting = 0;
    for (c->pieces = 1; c->pieces <= MOST_PIECES && fitting < 2; c->pieces *= 2) {
        c->align = SECTOR_BYTES / bytes;
        const double rating = consider(s);
        if (is_hopeless(s, rating)) return;
        if (!isfinite(rating)) continue;
        fitting++;
        c->align = BEST_ALIGNMENT / bytes;
        consider(s);
    }
}

static void vary_staged_stores(search *s) {
    static const int kilobytes[] = {24, 12, 48};
    pt_tile_choice *c = &s->trial.choice;
    for (int i = 0; i < PT_COUNT(kilobytes); i++) {
        c->staging_kb = kilobytes[i];
        c->align = SECTOR_BYTES / (int)pt_dtype_bytes(s->by.sum->output.dtype);
        if (is_hopeless(s, consider(s)) && i == 0) return;
        c->align = BEST_ALIGNMENT / 4;
        consider(s);
    }
}

static void vary_stores(search *s) {
    pt_tile_choice *c = &s->trial.choice;
    c->staging_kb = c->align = c->pieces = 0;
    if (s->trial.row.store == PT_STORE_BULK) vary_bulk_stores(s);
    else if (s->trial.row.store == PT_STORE_STAGED) vary_staged_stores(s);
    else consider(s);
}

static void vary_stages(search *s) {
    static const int lines[] = {8, 16, 24, 32, 48, 64};
    const pt_row *row = &s->trial.row;
    pt_tile_choice *c = &s->trial.choice;
    const bool may_split = s->by.size.few_tiles && row->rolled_rows == 1 && !s->by.sum->pool &&
                           !s->by.sum->moments && !c->store_warps;
    for (c->split_k = 1; c->split_k <= (may_split ? MOST_SPLIT_K : 1); c->split_k *= 2)
        for (int i = 0; i < PT_COUNT(lines) && lines[i] * c->split_k < row->lines + 16; i++) {
            c->stage_lines = lines[i];
            if (!pt_shape_stages(s->by.gpu, s->by.problem, s->by.sum, &s->trial)) continue;
            for (int resident = 0; resident < 2; resident++) {
                c->resident = resident;
                vary_stores(s);
            }
        }
}

static void vary_threads(search *s) {
    static const struct {
        int warps, blocks;
        enum { NONE, PRODUCERS, BOTH } extra; /* producer warps, or store warps too */
    } shapes[] = {{8, 1, NONE},      {8, 2, NONE}, {4, 2, NONE},      {4, 3, NONE},
                  {4, 4, NONE},      {8, 3, NONE}, {8, 1, PRODUCERS}, {4, 2, PRODUCERS},
                  {8, 2, PRODUCERS}, {8, 1, BOTH}, {4, 2, BOTH},      {8, 2, BOTH}};
    const unsigned most_extra = !s->by.gpu->bulk_copy || !s->by.gpu->setmaxnreg ? NONE
                                : s->trial.row.store == PT_STORE_BULK           ? BOTH
                                                                                : PRODUCERS;
    pt_tile_choice *c = &s->trial.choice;
    const int window = s->trial.row.pool[2];
    for (int i = 0; i < PT_COUNT(shapes) && shapes[i].extra <= most_extra; i++)
        for (c->thread_pixels = window > 2 ? window : 2; c->thread_pixels <= 8;
             c->thread_pixels *= 2) {
            c->warps = shapes[i].warps;
            c->blocks = shapes[i].blocks;
            c->producer_warps = shapes[i].extra >= PRODUCERS;
            c->store_warps = shapes[i].extra == BOTH;
            vary_stages(s);
        }
}

static void vary_tiles(search *s) {
    static const int widths[] = {8, 16, 32, 48, 64, 96, 128, 256};
    pt_tile_choice *c = &s->trial.choice;
    const int64_t channels = s->by.size.channels;
    const int grain = s->trial.row.rolled_rows > 1 ? 4 : 8;
    for (int i = 0, last = 0; i < PT_COUNT(widths); i++, last = c->channels) {
        /* As many tiles as this width needs, each no wider than it must be. */
        c->channels =
            (int)pt_round_up(pt_ceil_div(channels, pt_ceil_div(channels, widths[i])), grain);
        if (c->channels != last) vary_threads(s);
    }
}

static bool spans_samples(const pt_search *by, const pt_row *row) {
    const pt_problem *p = by->problem;
    const bool skips_rows = row->contiguous && p->axes[0].out_stride * p->axes[1].out_stride > 1;
    return by->may_span_samples && !skips_rows &&
           (by->size.short_samples || row->rolled_rows > 1) &&
           (!by->must_fit || pt_can_number_samples(p, by->sum, pt_numbered_pixels(row)));
}

static void try_row(search *s, pt_row_choice choice) {
    const pt_search *by = &s->by;
    pt_tiling *t = &s->trial;
    if (!pt_lay_out_row(by->problem, by->sum, &by->strides, choice, &t->row)) return;
    if (by->must_fit && !pt_number_pixels(by->problem, &t->row)) return;
    t->spans_samples = spans_samples(by, &t->row);
    if (!t->spans_samples || choice.store != PT_STORE_BULK) vary_tiles(s);
}

static void vary_rows(search *s) {
    for (pt_store store = PT_STORE_BULK; store <= PT_STORE_CHANNELS; store++)
        for (int taps = PT_MAX_ROW_TAPS; taps > 0; taps--)
            for (int rolled = 0; rolled < 2; rolled++)
                try_row(s, (pt_row_choice){taps, store, rolled});
}

bool pt_begin_search(const pt_gpu *gpu, const pt_problem *p, const pt_sum *sum, pt_search *by) {
    if (p->math == POLYTAP_MATH_FMA || p->in_channels * p->out_channels < FEWEST_CHANNEL_PAIRS ||
        !pt_fits_32_bits(p, &sum->input))
        return false;
    *by = (pt_search){
        gpu, p, sum, pt_classify_size(gpu, p), pt_classify_strides(p, sum), .rate = pt_rate_tiling};
    by->strides.output_rows_aligned &= by->size.row_stores;
    const double pixels = (double)(p->axes[0].count * p->axes[1].count * p->axes[2].count);
    by->may_span_samples = p->samples > 1 && p->weight.sample == 0 && !sum->moments && !sum->pool &&
                           pt_can_number_samples(p, sum, pixels);
    return true;
}

bool pt_search_tilings(const pt_search *by, pt_tiling *best) {
    search s = {.by = *by, .best = best};
    best->rating = INFINITY;
    vary_rows(&s);
    return best->rating < INFINITY;
}
