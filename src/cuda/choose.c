/* Goes through the tilings that could suit a problem, and keeps the best rated. */
#include "core/arithmetic.h"
#include "tiling.h"

#include <math.h>

/* With fewer weights to a tap than this, tensor cores would multiply little but padding. */
enum { FEWEST_CHANNEL_PAIRS = 12 };

typedef struct search {
    const pt_gpu *gpu;
    const pt_problem *problem;
    const pt_sum *sum;
    pt_size_class size;
    pt_tiling trial, *best;
    double least;
} search;

static void consider(search *s) {
    if (!pt_place_tiling(s->gpu, s->problem, s->sum, &s->trial)) return;
    const double rating = pt_rate_tiling(s->gpu, s->problem, s->sum, &s->trial, &s->size);
    if (rating >= s->least) return;
    s->least = rating;
    *s->best = s->trial;
}

static void vary_stores(search *s) {
    static const int kilobytes[] = {12, 24, 48};
    const int sector = 32 / (int)pt_dtype_bytes(s->sum->output.dtype);
    pt_tile_choice *c = &s->trial.choice;
    c->staging_kb = c->align = 0;
    if (s->trial.row.store != PT_STORE_STREAM) consider(s);
    else
        for (int i = 0; i < 2 * PT_COUNT(kilobytes); i++) {
            c->staging_kb = kilobytes[i / 2];
            c->align = i % 2 ? 64 : sector;
            consider(s);
        }
}

static void vary_stages(search *s) {
    static const int lines[] = {8, 16, 24, 32, 48, 64};
    pt_tile_choice *c = &s->trial.choice;
    for (int i = 0; i < PT_COUNT(lines) && lines[i] < s->trial.row.lines + 16; i++) {
        c->stage_lines = lines[i];
        if (!pt_shape_stages(s->gpu, s->problem, s->sum, &s->trial)) continue;
        for (int resident = 0; resident < 2; resident++) {
            c->resident = resident;
            vary_stores(s);
        }
    }
}

static void vary_tiles(search *s) {
    static const int warps_and_blocks[][2] = {{8, 1}, {8, 2}, {4, 2}, {4, 3}, {4, 4}, {8, 3}};
    static const int widths[] = {8, 16, 32, 48, 64, 96, 128, 256};
    pt_tile_choice *c = &s->trial.choice;
    const int64_t channels = s->size.channels;
    const int window = s->trial.row.pool[2];
    for (int i = 0, last = 0; i < PT_COUNT(widths); i++, last = c->channels) {
        /* As many tiles as this width needs, each no wider than it must be. */
        c->channels = (int)pt_round_up(pt_ceil_div(channels, pt_ceil_div(channels, widths[i])), 8);
        for (int j = 0; j < PT_COUNT(warps_and_blocks) && c->channels != last; j++)
            for (c->owned = window > 2 ? window : 2; c->owned <= 8; c->owned *= 2) {
                c->warps = warps_and_blocks[j][0];
                c->blocks = warps_and_blocks[j][1];
                vary_stages(s);
            }
    }
}

static void vary_rows(search *s) {
    const pt_problem *p = s->problem;
    for (pt_store store = PT_STORE_STREAM; store <= PT_STORE_CHANNELS; store++) {
        if (store == PT_STORE_ROWS && !s->size.row_stores) continue;
        for (int taps = PT_MAX_ROW_TAPS; taps > 0; taps--) {
            if (!pt_lay_out_row(p, s->sum, taps, store, &s->trial.row)) continue;
            s->trial.spans_samples =
                s->size.short_samples && pt_can_span_samples(p, s->sum, &s->trial.row);
            vary_tiles(s);
        }
    }
}

bool pt_choose_tiling(const pt_gpu *gpu, const pt_problem *p, const pt_sum *sum, pt_tiling *best) {
    if (p->math == POLYTAP_MATH_FMA || p->in_channels * p->out_channels < FEWEST_CHANNEL_PAIRS)
        return false;
    search s = {.gpu = gpu, .problem = p, .sum = sum, .best = best, .least = INFINITY};
    s.size = pt_classify(gpu, p);
    vary_rows(&s);
    if (s.least == INFINITY) return false;
    pt_cut_strips(gpu, p, sum, best);
    return true;
}
