/* Goes through the tilings that could suit a problem, and keeps the best rated. */
#include "core/arithmetic.h"
#include "tiling.h"

#include <math.h>

/* With fewer weights to a tap than this, tensor cores would multiply little but padding. */
enum { FEWEST_CHANNEL_PAIRS = 12 };
enum { MOST_PIECES = 32, MOST_PARTS = 8, SECTOR_BYTES = 32, BEST_ALIGNMENT = 256 };

typedef struct search {
    const pt_gpu *gpu;
    const pt_problem *problem;
    const pt_sum *sum;
    pt_size_class size;
    pt_tiling trial, *best;
} search;

/* The trial's rating; infinite if it does not fit. */
static double consider(search *s) {
    if (!pt_place_tiling(s->gpu, s->problem, s->sum, &s->trial)) return INFINITY;
    s->trial.rating = pt_rate_tiling(s->gpu, s->problem, s->sum, &s->trial, &s->size);
    if (s->trial.rating < s->best->rating) *s->best = s->trial;
    return s->trial.rating;
}

/* How its stores are staged seldom changes a tiling's rating by more than this. */
static bool is_hopeless(const search *s, double rating) {
    return isfinite(rating) && rating > 1.25 * s->best->rating;
}

static void vary_stream(search *s) {
    const int bytes = (int)pt_dtype_bytes(s->sum->output.dtype);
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

static void vary_staging(search *s) {
    static const int kilobytes[] = {24, 12, 48};
    pt_tile_choice *c = &s->trial.choice;
    for (int i = 0; i < PT_COUNT(kilobytes); i++) {
        c->staging_kb = kilobytes[i];
        c->align = SECTOR_BYTES / (int)pt_dtype_bytes(s->sum->output.dtype);
        if (is_hopeless(s, consider(s)) && i == 0) return;
        c->align = BEST_ALIGNMENT / 4;
        consider(s);
    }
}

static void vary_stores(search *s) {
    pt_tile_choice *c = &s->trial.choice;
    c->staging_kb = c->align = c->pieces = 0;
    if (s->trial.row.store == PT_STORE_STREAM) vary_stream(s);
    else if (s->trial.row.store == PT_STORE_MAPPED) vary_staging(s);
    else consider(s);
}

static void vary_stages(search *s) {
    static const int lines[] = {8, 16, 24, 32, 48, 64};
    const pt_row *row = &s->trial.row;
    pt_tile_choice *c = &s->trial.choice;
    const bool may_share =
        s->size.few_tiles && row->slots == 1 && !s->sum->pool && !s->sum->moments && !c->sent;
    for (c->parts = 1; c->parts <= (may_share ? MOST_PARTS : 1); c->parts *= 2)
        for (int i = 0; i < PT_COUNT(lines) && lines[i] * c->parts < row->lines + 16; i++) {
            c->stage_lines = lines[i];
            if (!pt_shape_stages(s->gpu, s->problem, s->sum, &s->trial)) continue;
            for (int resident = 0; resident < 2; resident++) {
                c->resident = resident;
                vary_stores(s);
            }
        }
}

static void vary_threads(search *s) {
    static const struct {
        int warps, blocks;
        enum { ALONE, FED, SENT } help;
    } crews[] = {{8, 1, ALONE}, {8, 2, ALONE}, {4, 2, ALONE}, {4, 3, ALONE},
                 {4, 4, ALONE}, {8, 3, ALONE}, {8, 1, FED},   {4, 2, FED},
                 {8, 2, FED},   {8, 1, SENT},  {4, 2, SENT},  {8, 2, SENT}};
    const unsigned most_help = !s->gpu->bulk_copy || !s->gpu->setmaxnreg ? ALONE
                               : s->trial.row.store == PT_STORE_STREAM   ? SENT
                                                                         : FED;
    pt_tile_choice *c = &s->trial.choice;
    const int window = s->trial.row.pool[2];
    for (int i = 0; i < PT_COUNT(crews) && crews[i].help <= most_help; i++)
        for (c->owned = window > 2 ? window : 2; c->owned <= 8; c->owned *= 2) {
            c->warps = crews[i].warps;
            c->blocks = crews[i].blocks;
            c->fed = crews[i].help >= FED;
            c->sent = crews[i].help == SENT;
            vary_stages(s);
        }
}

static void vary_tiles(search *s) {
    static const int widths[] = {8, 16, 32, 48, 64, 96, 128, 256};
    pt_tile_choice *c = &s->trial.choice;
    const int64_t channels = s->size.channels;
    const int grain = s->trial.row.slots > 1 ? 4 : 8;
    for (int i = 0, last = 0; i < PT_COUNT(widths); i++, last = c->channels) {
        /* As many tiles as this width needs, each no wider than it must be. */
        c->channels =
            (int)pt_round_up(pt_ceil_div(channels, pt_ceil_div(channels, widths[i])), grain);
        if (c->channels != last) vary_threads(s);
    }
}

static void try_row(search *s, pt_row_choice choice) {
    pt_tiling *t = &s->trial;
    if (choice.store == PT_STORE_ROWS && !s->size.row_stores) return;
    if (!pt_lay_out_row(s->problem, s->sum, choice, &t->row)) return;
    t->spans_samples = (s->size.short_samples || choice.rolled) &&
                       pt_can_span_samples(s->problem, s->sum, &t->row);
    if (!t->spans_samples || choice.store != PT_STORE_STREAM) vary_tiles(s);
}

static void vary_rows(search *s) {
    for (pt_store store = PT_STORE_STREAM; store <= PT_STORE_CHANNELS; store++)
        for (int taps = PT_MAX_ROW_TAPS; taps > 0; taps--)
            for (int rolled = 0; rolled < 2; rolled++)
                try_row(s, (pt_row_choice){taps, store, rolled});
}

bool pt_choose_tiling(const pt_gpu *gpu, const pt_problem *p, const pt_sum *sum, pt_tiling *best) {
    if (p->math == POLYTAP_MATH_FMA || p->in_channels * p->out_channels < FEWEST_CHANNEL_PAIRS)
        return false;
    search s = {.gpu = gpu, .problem = p, .sum = sum, .best = best};
    best->rating = INFINITY;
    s.size = pt_classify(gpu, p);
    vary_rows(&s);
    if (best->rating == INFINITY) return false;
    pt_cut_strips(gpu, p, sum, best);
    return true;
}
