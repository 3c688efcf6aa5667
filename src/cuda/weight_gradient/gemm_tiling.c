/* Chooses the tiles of kernels/gemm.cu: the block of channels, and then the box of pixels. The
 * numbers under Times come from about 400 timings on an H200. */
#include "tiling.h"

typedef pt_gradient_tiling tiling;

enum { PRODUCER_REGISTERS = 64, MOST_BATCH = 4 };

static void choose_loads(tiling *t) {
    const pt_problem *p = t->problem;
    const pt_axis *row = &p->axes[2];
    for (int tensor = PT_OF_INPUT; tensor <= PT_OF_OUTPUT; tensor++) {
        t->vectors[tensor] =
            pt_loads_are_aligned(p, tensor, false, 4 * t->halves) ? 4 * t->halves : 1;
        t->pairs[tensor] =
            t->halves == 2 && t->vectors[tensor] == 1 && pt_loads_are_aligned(p, tensor, true, 2);
    }
    const bool reads_every_pixel =
        row->in_stride == 1 || (row->dilation == 1 && row->kernel >= row->in_stride);
    t->pairs[PT_OF_INPUT] &= reads_every_pixel && p->padding_mode == POLYTAP_PAD_ZEROS;
}

/* Every box must start on a pair, and a tile's row be one run of pixels. */
static void check_pairs(tiling *t) {
    const int64_t stride = t->problem->axes[2].in_stride;
    t->pairs[PT_OF_INPUT] &= t->box[3] * stride % 2 == 0 && t->strands[2].count == stride;
    t->pairs[PT_OF_OUTPUT] &= t->box[3] > 1;
}

/* ---- The box ---- */

static int64_t stage_budget(const tiling *t) { return t->gpu->shared_per_block / 2 / 4; }

static void measure_box(tiling *t) {
    pt_measure_box(t);
    if (t->strands[2].count >= 8 &&
        t->box[3] >= 32) { /* a warp stores four places of eight strands at once */
        t->positions /= t->strands[2].length;
        t->strands[2].length = pt_round_up(t->strands[2].length + 4, 8) - 4;
        t->positions *= t->strands[2].length;
    }
    t->channel_pitch = pt_round_up(t->positions + 4, 8) - 4;
    const int64_t gaps = t->vectors[PT_OF_INPUT] > 1;
    t->stage_words = pt_round_up(pt_ceil_div(t->cells, 8) * pt_slab_pitch(t) +
                                     t->channels[PT_OF_INPUT] * (t->channel_pitch + gaps),
                                 32);
}

/* The words that a block loads in all. A short line of pixels wastes most of its sectors. Pixels
 * past the end are multiplied too, which counts as so many more channels. */
static double traffic(const tiling *t) {
    const double line = 1 + 6.0 * t->halves / t->box[3];
    const double products = t->consumers * t->m_tiles * t->columns / 2.0;
    const double input = (double)(t->channels[PT_OF_INPUT] * t->positions);
    const double output = t->channels[PT_OF_OUTPUT] * t->cells;
    return t->boxes *
           (input * (t->vectors[PT_OF_INPUT] > 1 ? 1 : line) +
            output * (t->vectors[PT_OF_OUTPUT] > 1 ? 1 : line) + products * t->cells) *
           (t->box[3] < 4 ? 1.5 : 1); /* bank conflicts */
}

/* Doubles the box along whichever dimension loads least, for as long as it fits. */
static bool choose_box(tiling *t) {
    const int most_words = t->tensor_cores ? PT_MOST_CELLS : PT_LONGEST_SUM;
    t->box[0] = t->box[1] = t->box[2] = t->box[3] = 1;
    measure_box(t);
    while (t->cells < most_words && (t->cells < 8 || pt_has_turns_to_spare(t, 32))) {
        tiling best = {0};
        for (int dim = 3; dim >= 0; dim--) {
            if (dim > 0 && t->box[dim] >= pt_summed_size(t->problem, dim)) continue;
            tiling larger = *t;
            larger.box[dim] *= 2;
            measure_box(&larger);
            if (larger.stage_words <= stage_budget(t) &&
                (!best.cells || traffic(&larger) < traffic(&best)))
                best = larger;
        }
        if (!best.cells) break;
        *t = best;
    }
    return t->cells >= 8;
}

/* ---- Times ---- */

/* For eight words. A narrow MMA waits for its rows to come from shared memory. */
static double multiplying(const tiling *t) {
    const double columns = t->columns;
    const double tile = !t->tensor_cores ? 6 * columns + 32
                        : t->gpu->wgmma  ? fmax(0.76 * columns, 32)
                                         : 16 + 1.5 * columns;
    const bool conflicts =
        t->channels[PT_OF_INPUT] < pt_lesser(t->problem->in_channels, 8) && t->taps[1] > 1;
    return (conflicts ? 1.3 : 1) * tile * t->m_tiles * fmin(fmax(t->consumers, 1.5), 2.8);
}

/* The same. `halo` is the input's positions for each word. */
static double loading(const tiling *t, double halo) {
    double cycles = 0;
    for (int tensor = PT_OF_INPUT; tensor <= PT_OF_OUTPUT; tensor++) {
        const bool in_vectors = t->vectors[tensor] > 1;
        const int64_t sector = in_vectors ? 2 * t->vectors[tensor] : 1;
        const double bytes_a_cycle =
            fmin((in_vectors || t->pairs[tensor] || t->halves == 1 ? 6.4 : 4.2) * t->producers, 17);
        cycles += 32 * (double)pt_round_up(t->channels[tensor], sector) *
                  (tensor == PT_OF_INPUT ? halo : 1) / bytes_a_cycle;
    }
    return cycles;
}

static double turn_cycles(const tiling *t, double halo, double words) {
    enum { BARRIER = 630 };
    const double products = multiplying(t), loads = loading(t, halo);
    return words / 8 * (fmax(products, loads) + fmin(products, loads) / 4) + BARRIER;
}

/* ---- The block ---- */

/* Sets how many MMAs a batch has. False if there are too few registers. */
static bool share_registers(tiling *t) {
    enum { OTHERS = 24, MOST = 232 };
    const int warpgroups = t->consumers + t->producers, each = 512 / warpgroups / 8 * 8;
    int registers = (int)pt_lesser(each, MOST);
    if (each < t->columns / 2 + 32) return false; /* ptxas fits each MMA into these too */
    if (t->gpu->setmaxnreg) {
        t->producer_registers = PRODUCER_REGISTERS;
        t->consumer_registers = registers = (int)pt_lesser(
            (each * warpgroups - PRODUCER_REGISTERS * t->producers) / t->consumers / 8 * 8, MOST);
    }
    const int left = registers - OTHERS - t->m_tiles * (t->columns / 2 + 3);
    t->batch = (int)pt_lesser(left / 8, pt_lesser(pt_ceil_div(128, t->columns), MOST_BATCH));
    if (!t->gpu->wgmma || !t->tensor_cores) return left >= 8 * t->m_tiles + 16;
    return t->batch >= (t->columns < 96 ? 2 : 1);
}

/* Given the columns, the warpgroups and the M-tiles. Eight channels of a tap lie in different
 * banks. */
static bool fill_rows(tiling *t) {
    const pt_problem *p = t->problem;
    const int64_t taps = pt_all_taps(p),
                  most = (int64_t)t->consumers * t->m_tiles * PT_M_TILE / taps;
    const int ins = t->channels[PT_OF_INPUT] =
        pt_even_share(p->in_channels, most, most >= 8 && p->in_channels > most ? 8 : 1);
    if (ins == 0 || pt_ceil_div(ins * taps, (int64_t)t->consumers * PT_M_TILE) < t->m_tiles)
        return false;
    if (ins % t->vectors[PT_OF_INPUT] != 0) t->vectors[PT_OF_INPUT] = 1;
    pt_count_blocks(t);
    return share_registers(t);
}

/* `typical` has a box much like the one that this block would get. */
static double estimate(const tiling *t, const tiling *typical) {
    const double halo = (double)typical->positions / typical->cells;
    const double all_words = typical->boxes * typical->cells / t->halves;
    const double fitting = (double)stage_budget(t) / (t->columns + t->channels[PT_OF_INPUT] * halo);
    if (fitting < 12) return INFINITY;
    const double words = fmin(0.7 * fitting, all_words), turns = all_words / words;
    const double blocks = (double)t->blocks / t->gpu->multiprocessors;
    return fmax(turns * blocks, 1) * turn_cycles(t, halo, words) +
           fmax(blocks, 1) * pt_block_cycles(t);
}

static bool choose_block(tiling *t) {
    static const int widths[] = {256, 192, 128, 96, 64, 48, 32, 16, 8};
    static const int teams[][2] = {{2, 2}, {2, 3}, {2, 4}, {3, 2}, {1, 4}, {2, 1}};
    enum { MOST_M_TILES = 8 };
    const pt_problem *p = t->problem;
    const tiling blank = *t;
    tiling typical = *t;
    typical.channels[PT_OF_INPUT] =
        (int)pt_lesser(p->in_channels, pt_ceil_div(512, pt_all_taps(p)));
    typical.channels[PT_OF_INPUT] = (int)pt_lesser(typical.channels[PT_OF_INPUT], 64);
    typical.channels[PT_OF_OUTPUT] = typical.columns = (int)pt_lesser(p->out_channels, 64);
    typical.blocks = INT32_MAX;
    if (!choose_box(&typical)) return false;

    double least = INFINITY;
    for (int i = 0; i < PT_COUNT(widths) * PT_COUNT(teams); i++) {
        const int width = i / PT_COUNT(teams), *team = teams[i % PT_COUNT(teams)];
        if (width + 1 < PT_COUNT(widths) && widths[width + 1] >= p->out_channels) continue;
        for (int m_tiles = 1; m_tiles <= MOST_M_TILES; m_tiles++) {
            tiling other = blank;
            other.consumers = team[0], other.producers = team[1], other.m_tiles = m_tiles;
            other.channels[PT_OF_OUTPUT] =
                (int)pt_lesser(pt_even_share(p->out_channels, widths[width], 8), p->out_channels);
            other.columns = (int)pt_round_up(other.channels[PT_OF_OUTPUT], 8);
            const double cycles = fill_rows(&other) ? estimate(&other, &typical) : INFINITY;
            if (cycles < least) least = cycles, *t = other;
        }
    }
    return least < INFINITY;
}

bool pt_tile_gradient_gemm(const pt_gpu *gpu, const pt_problem *p, tiling *t) {
    if (p->in_channels * p->out_channels <= (pt_all_taps(p) > 1 ? 2 : 4) ||
        pt_all_taps(p) > PT_MOST_CELLS || !pt_has_narrow_indices(p))
        return false;
    *t = (tiling){p, gpu,
                  .tensor_cores = p->dtype != POLYTAP_FLOAT32 || p->math == POLYTAP_MATH_TF32,
                  .halves = 4 / (int)pt_dtype_bytes(p->dtype),
                  .taps = {(int)p->axes[0].kernel, (int)p->axes[1].kernel, (int)p->axes[2].kernel}};
    choose_loads(t);
    if (!choose_block(t) || !choose_box(t)) return false;
    check_pairs(t);
    const double halo = (double)t->positions / t->cells;
    t->prefetch = t->consumers < 3 && loading(t, halo) > 1.8 * multiplying(t);
    pt_choose_parts(t, turn_cycles(t, halo, t->cells), 8);
    return t->parts > 0;
}
