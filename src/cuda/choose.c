/* Goes through the tilings that could suit a problem, and keeps the one that the model likes best.
 */
#include "core/arithmetic.h"
#include "tiling.h"

/* With fewer weights to a tap than this, tensor cores would multiply little but padding. */
enum { FEWEST_CHANNEL_PAIRS = 12 };

typedef struct search {
    const pt_gpu *gpu;
    const pt_problem *problem;
    const pt_sum *sum;
    pt_tiling trial, *best;
} search;

static void consider(search *s) {
    if (!pt_complete_tiling(s->gpu, s->problem, s->sum, &s->trial)) return;
    pt_estimate_tiling(s->gpu, s->problem, s->sum, &s->trial);
    if (s->best->cycles == 0 || s->trial.cycles < s->best->cycles) *s->best = s->trial;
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
    for (int i = 0; i < 2 * PT_COUNT(lines) && lines[i / 2] < s->trial.row.lines + 16; i++) {
        c->stage_lines = lines[i / 2];
        c->resident = i % 2;
        vary_stores(s);
    }
}

static void vary_tiles(search *s) {
    static const int blocks[][2] = {{8, 1}, {8, 2}, {4, 2},
                                    {4, 3}, {4, 4}, {8, 3}}; /* warps, and how many */
    static const int widths[] = {8, 16, 32, 48, 64, 96, 128, 256};
    pt_tile_choice *c = &s->trial.choice;
    const int64_t channels = s->problem->out_channels;
    const int window = s->trial.row.pool[2];
    for (int i = 0, last = 0; i < PT_COUNT(widths); i++, last = c->channels) {
        /* As many tiles as this width needs, each no wider than it must be. */
        c->channels = (int)pt_round_up(pt_ceil_div(channels, pt_ceil_div(channels, widths[i])), 8);
        for (int j = 0; j < PT_COUNT(blocks) && c->channels != last; j++)
            for (c->owned = window > 2 ? window : 2; c->owned <= 8; c->owned *= 2) {
                c->warps = blocks[j][0];
                c->blocks = blocks[j][1];
                vary_stages(s);
            }
    }
}

bool pt_choose_tiling(const pt_gpu *gpu, const pt_problem *p, const pt_sum *sum, pt_tiling *best) {
    if (p->math == POLYTAP_MATH_FMA || p->in_channels * p->out_channels < FEWEST_CHANNEL_PAIRS)
        return false;
    search s = {.gpu = gpu, .problem = p, .sum = sum, .best = best};
    best->cycles = 0;
    for (int taps = PT_MAX_ROW_TAPS; taps > 0; taps--)
        for (pt_store store = PT_STORE_STREAM; store <= PT_STORE_CHANNELS; store++)
            if (pt_lay_out_row(p, sum, taps, store, &s.trial.row)) vary_tiles(&s);
    return best->cycles > 0;
}
