/* The cost model: how many cycles a tiling takes. It has only to rank tilings of one layer. */
#include "core/arithmetic.h"
#include "tiling.h"

static double larger(double a, double b) { return a > b ? a : b; }

void pt_estimate_tiling(const pt_gpu *gpu, const pt_problem *p, const pt_sum *sum, pt_tiling *t) {
    const pt_tile_choice *c = &t->choice;
    const pt_row *row = &t->row;
    const double groups = c->warps / 4.0, stack = (c->owned + 1) / 2,
                 passes = row->pool[0] * row->pool[1];
    const double slices = c->stage_lines / (p->dtype == POLYTAP_FLOAT32 ? 8.0 : 16.0);
    const double products = slices * row->products * stack * (t->split ? 2 : 1);
    const double tensor = products * groups * larger(13, t->columns / 2.0) * (gpu->wgmma ? 1 : 1.6);
    const double copies = (double)t->slots * c->stage_lines / (32 * c->warps);
    const double weight_bytes = c->resident ? 0 : t->stage_weight_bytes;
    const double issue =
        groups * (60 + copies * 8 + products * 4 + weight_bytes / (256 * c->warps) +
                  slices * row->shifts * stack * (t->split ? 16 : 7));
    const double l2 = (c->stage_lines * t->line_pitch * 4 + weight_bytes) / 28;
    const double stage = larger(larger(tensor, l2), issue * 1.3) +
                         (200 + (t->stages < 3) * 300.0) / c->blocks + 0.3 * issue;
    const double sums = stack * row->banks * c->channels / 2;
    const double multiply =
        passes * (t->most_stages * stage + groups * sums * (sum->pool + 3 * sum->moments));
    const double positions = (double)t->tile_pixels / row->pool[2] * (double)p->axes[2].step *
                             (row->contiguous ? (double)(p->axes[0].step * p->axes[1].step) : 1);
    const double pieces = (double)pt_ceil_div((int64_t)positions, t->piece);
    const double store = c->channels * (positions / 32 * 6 + pieces * 40) / 3 +
                         pieces * c->channels / t->round_channels * 150 / c->blocks;
    const double memory = c->channels * positions * (double)pt_dtype_bytes(sum->output.dtype) /
                          (c->align >= 64 ? 18 : 14);
    const double busy = larger(multiply, store) + (multiply < store ? multiply : store) / c->blocks;
    const double tile = larger(busy, memory) + 0.2 * (busy < memory ? busy : memory);
    const double start =
        3000 + (c->resident ? (double)t->most_stages * t->stage_weight_bytes / c->warps : 0);

    const int64_t sets = t->blocks, room = (int64_t)gpu->multiprocessors * c->blocks;
    t->cycles = 1e300;
    for (int waves = 1; waves <= 12; waves++) {
        const int64_t strips = pt_greater(1, pt_lesser(t->tiles, waves * room / sets));
        const int64_t in_turn = pt_ceil_div(sets * strips, gpu->multiprocessors);
        const double cycles =
            (double)pt_greater(in_turn, c->blocks) * (double)pt_ceil_div(t->tiles, strips) * tile +
            (double)pt_ceil_div(in_turn, c->blocks) * start + (c->resident ? 0 : 6000);
        if (cycles >= t->cycles) continue;
        t->cycles = cycles;
        t->strips = strips;
    }
    t->blocks = sets * t->strips;
}
