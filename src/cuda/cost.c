/* The cost model: the cycles that a tiling takes, which need only rank the tilings of one layer.
 *
 * It counts what a tile asks of each of a multiprocessor's units, and how long one block takes over
 * it alone, multiplying and then storing. The busiest unit, or the blocks' own pace, sets the time.
 */
#include "core/arithmetic.h"
#include "prelude.h"
#include "tiling.h"

#include <math.h>

#ifndef PT_FITTED /* bench/tune includes this file, and varies them */
#define PT_FITTED const
#endif

static PT_FITTED struct {
#define TERM(name, value) double name;
#include "cost_terms.h"
#undef TERM
} cost = {
#define TERM(name, value) value,
#include "cost_terms.h"
#undef TERM
};

enum { MOST_BAND_ROWS = 64 };

typedef struct load {
    double tensor, shared; /* cycles */
    double instructions;   /* one warp's */
    double l2;             /* bytes */
    double bulk_stores;
    double memory, waiting; /* cycles */
} load;

/* What the sizes of the tensors decide. */
typedef struct setting {
    double channel_tiles, used_channels; /* the second of each tile, on average */
    int load_bytes;
    double together; /* blocks on a multiprocessor */
} setting;

static double fourth(double x) { return x * x * x * x; }

/* Near the largest of the demands, and over it where several are close. */
static double busiest(const load *l, const pt_tiling *t, double pace) {
    const double issue = l->instructions * cost.instruction * t->choice.warps / 4;
    return sqrt(sqrt(fourth(l->tensor) + fourth(l->shared) + fourth(issue) +
                     fourth(l->l2 * cost.l2_byte + l->bulk_stores * cost.bulk_store) +
                     fourth(l->memory) + fourth(pace)));
}

static load scaled(load l, double n) {
    return (load){n * l.tensor,      n * l.shared, n * l.instructions, n * l.l2,
                  n * l.bulk_stores, n * l.memory, n * l.waiting};
}

static load stage_load(const pt_gpu *gpu, const pt_problem *p, const pt_tiling *t,
                       const setting *in) {
    const pt_tile_choice *c = &t->choice;
    const pt_row *row = &t->row;
    const int bytes = (int)pt_dtype_bytes(p->dtype), stack = (c->owned + 1) / 2;
    const double slices = c->stage_lines * bytes / 32.0, warp_groups = c->warps / 4.0;
    const double products = slices * row->products * stack * (t->split ? 2 : 1);
    const double operands = slices * row->shifts * stack;
    const double input_bytes = (double)t->span * c->stage_lines * bytes;
    const double weight_bytes = c->resident ? 0 : t->stage_weight_bytes;
    const double copies = ceil(input_bytes / (in->load_bytes * 32.0 * c->warps));
    const int axes = 3 - pt_first_axis(p) + t->spans_samples;
    const int along = t->line_threads[(in->load_bytes < 16) + (in->load_bytes < 4)];
    const double vectors =
        row->pixel_major ? copies : ceil((double)t->span * bytes / in->load_bytes / along);
    const bool has_steps = p->before.count > 0;

    /* Neighbouring shifts share their reads; a stride reads the pixels in between too. */
    const double window =
        fmin((row->shift_offset[row->shifts - 1] + 3.0) / c->owned + (double)p->axes[2].in_step,
             row->shifts * (row->shifts > 1 ? 1.5 : 1) * (double)p->axes[2].in_step);
    const double reads = slices * stack * 4 * (row->pixel_major ? row->shifts : window);
    load l = {.l2 = input_bytes + weight_bytes};
    l.tensor =
        products * warp_groups * (gpu->wgmma ? fmax(13, t->columns / 2.0) : 0.8 * t->columns);
    l.shared = c->warps * (reads + (in->load_bytes < 16 ? 2 : 0) * copies) + l.l2 / 128 +
               products * t->columns / 4.0 * (gpu->wgmma ? warp_groups : (double)c->warps / stack);
    l.instructions = 40 + (1 + has_steps) * (vectors * axes * cost.vector + copies * cost.copy) +
                     p->before.count * copies * in->load_bytes / bytes * cost.step +
                     operands * (t->split ? 12 : 4) * cost.conversion +
                     products * (gpu->wgmma ? 3 : t->columns / 4.0);
    l.waiting = cost.stage + (in->load_bytes < 4 ? cost.register_fetch : 0);
    return l;
}

static double alignment_penalty(double bytes) {
    return bytes < 128 ? cost.aligned_32 : bytes < 256 ? cost.aligned_128 : 1;
}

static load store_load(const pt_problem *p, const pt_sum *sum, const pt_tiling *t,
                       const setting *in) {
    const pt_tile_choice *c = &t->choice;
    const pt_row *row = &t->row;
    const double bytes = (double)pt_dtype_bytes(sum->output.dtype);
    const double retired = row->slots > 1 ? (double)p->axes[1].step : 1;
    const double positions = retired * t->tile_pixels / row->pool[2] * (double)p->axes[2].step *
                             (row->contiguous ? (double)(p->axes[0].step * p->axes[1].step) : 1);
    const double channels = in->used_channels;
    const double results = retired * c->owned / row->pool[2] * row->banks * c->channels / 4;
    load l = {.l2 = positions * channels * bytes, .instructions = results * sum->bias};
    l.memory = l.l2 * cost.written_byte;
    if (row->store >= PT_STORE_ROWS) {
        const int vector = t->store_pixels * t->store_channels;
        l.instructions += results / vector * cost.vector_store;
        l.shared = l.l2 / 64;
        l.memory *= vector > 1 ? cost.row_stores : cost.lone_element;
        return l;
    }
    const double pieces = ceil(positions / t->piece);
    l.memory *= alignment_penalty(c->align * bytes);
    if (row->store == PT_STORE_STREAM) {
        const double owned_words =
            (double)c->owned / row->pool[2] * (double)p->axes[2].step * bytes / 4;
        const double moved = pieces * c->channels * c->align * bytes;
        const double vectors = (2 * moved + l.l2 * (row->holes + 2 * !c->bulk)) / 512;
        l.instructions +=
            pieces * cost.piece + results * cost.scatter + vectors / c->warps * cost.sent_vector;
        l.shared = c->warps * results * (1 + fmin(owned_words - 1, 3) * cost.bank_conflict) +
                   4 * vectors + l.l2 / 128;
        l.bulk_stores = c->bulk * pieces * channels;
        l.waiting = pieces * cost.piece_round;
        return l;
    }
    const bool mapped = !row->contiguous || t->spans_samples;
    const double rows = pieces * c->channels / c->warps;
    const double rounds = pieces * c->channels / t->round_channels, lines = positions / 32;
    l.instructions = pieces * results + rows * cost.stream_row +
                     lines * channels / c->warps * cost.stream_line +
                     mapped * rounds / pieces * lines * cost.mapped_line;
    l.shared = c->warps * (results + rows * c->align / 8) + lines * channels * (3 + row->holes);
    l.waiting = rounds * cost.round;
    return l;
}

/* A multiprocessor's time for each part of a tile, or for each pass down a band. */
static double tile_cycles(const pt_gpu *gpu, const pt_problem *p, const pt_sum *sum,
                          const pt_tiling *t, const setting *in) {
    const pt_tile_choice *c = &t->choice;
    const double passes = t->row.pool[0] * t->row.pool[1];
    const double sums = (double)c->owned * t->row.banks * t->bank_columns / 4;
    const double phases = t->row.outer_phases[0] * t->row.outer_phases[1];
    const double taps = (double)(p->axes[0].kernel * p->axes[1].kernel) / t->row.slots;
    const double most_taps = (double)t->row.lines / (double)(p->in_channels * t->row.chunks);
    const double stages = passes * fmax(1, t->most_stages * taps / phases / most_taps);

    load multiply = scaled(stage_load(gpu, p, t, in), stages),
         store = scaled(store_load(p, sum, t, in), 1.0 / c->parts);
    multiply.instructions += sums * (passes * (sum->pool + 3 * sum->moments + (t->row.slots > 1)) +
                                     (t->run_stages ? stages / t->run_stages : 0));
    multiply.memory = passes * t->tile_pixels *
                      (double)(p->axes[2].in_step * p->axes[1].in_step * p->in_channels *
                               pt_dtype_bytes(p->dtype)) /
                      (phases * in->channel_tiles * c->parts) * cost.read_byte;
    multiply.memory += multiply.l2 * cost.crossing_byte;
    const double fetching = stages * cost.fetch / (t->stages - 1);
    /* The last bulk stores drain while the next tile is multiplied. */
    load waited_for = store;
    if (c->bulk) waited_for.memory *= 1 - fmin(1, in->used_channels / store.bulk_stores);
    const double alone = busiest(&multiply, t, fetching) + busiest(&waited_for, t, 0) +
                         multiply.waiting + store.waiting +
                         (multiply.instructions * (t->stagger ? 0.5 : 1) + store.instructions) *
                             cost.own_instruction;
    const load all = {multiply.tensor,
                      multiply.shared + store.shared,
                      multiply.instructions + store.instructions,
                      multiply.l2 + store.l2,
                      store.bulk_stores,
                      multiply.memory + store.memory,
                      0};
    return busiest(&all, t, alone / in->together);
}

static double weight_bytes(const pt_tiling *t) {
    return (double)t->most_stages * t->stage_weight_bytes;
}

static double start_cycles(const pt_tiling *t) {
    return cost.block +
           t->choice.resident * weight_bytes(t) / (128.0 * t->choice.warps) * cost.packed_word;
}

/* Of the launches that pack streamed weights and that join the parts. */
static double other_launches(const pt_gpu *gpu, const pt_tiling *t, double sets) {
    const pt_tile_choice *c = &t->choice;
    const double packed = weight_bytes(t) * c->parts * sets / gpu->multiprocessors;
    const double joined = 4.0 * c->parts * t->tile_pixels * t->row.banks * t->bank_columns;
    return (c->resident ? 0 : cost.pack_launch + packed * cost.packed_byte) +
           (c->parts == 1 ? 0 : cost.join_launch + joined * cost.joined_byte);
}

static double warm_up_passes(const pt_problem *p, const pt_tiling *t) {
    return t->row.slots > 1 ? (double)pt_most_taps(&p->axes[1]) - 1 : 0;
}

double pt_rate_tiling(const pt_gpu *gpu, const pt_problem *p, const pt_sum *sum, const pt_tiling *t,
                      const pt_size_class *size) {
    const pt_row *row = &t->row;
    const pt_tile_choice *c = &t->choice;
    const double channel_tiles = (double)pt_ceil_div(size->channels, c->channels);
    const double sets =
        channel_tiles * row->outer_phases[0] * row->outer_phases[1] * (double)size->groups;
    const int64_t sector =
        row->store == PT_STORE_ROWS ? pt_ceil_div(row->store_vector, p->axes[2].step) : 1;
    const int64_t dead =
        pt_round_up(row->shift_offset[row->shifts - 1] / p->axes[2].in_step, sector);
    const double halo = (double)dead / (double)size->width;
    setting in = {channel_tiles, (double)size->channels / channel_tiles, row->most_load_bytes, 0};
    double product = 1, tile = 0;
    for (int i = 0; i < 2; i++) {
        const double tiles = sets * c->parts * ceil(size->pixels[i] * (1 + halo) / t->tile_pixels);
        const double each = fmax(1, tiles / gpu->multiprocessors + 0.5); /* at most */
        if (in.together < c->blocks) {
            in.together = fmin(c->blocks, each);
            tile = tile_cycles(gpu, p, sum, t, &in);
        }
        const double turns =
            ceil((c->parts > 1 ? tiles : sets) / (gpu->multiprocessors * c->blocks));
        const double bands = fmax(in.together, each / MOST_BAND_ROWS);
        product *= other_launches(gpu, t, sets) + turns * start_cycles(t) +
                   (each + bands * warm_up_passes(p, t)) * tile;
    }
    return sqrt(product);
}

/* Longer strips start less often; more of them share the work out more evenly. */
static double cut_tiles(const pt_gpu *gpu, const pt_problem *p, const pt_sum *sum, pt_tiling *t) {
    enum { MOST_WAVES = 12 };
    const pt_tile_choice *c = &t->choice;
    const int64_t sets = t->origins * c->parts, room = (int64_t)gpu->multiprocessors * c->blocks;
    const int64_t together =
        pt_lesser(c->blocks, pt_ceil_div(sets * t->tiles, gpu->multiprocessors));
    const setting in = {(double)t->channel_tiles,
                        (double)p->out_channels / (double)t->channel_tiles, t->row.load_bytes,
                        (double)together};
    const double tile =
        tile_cycles(gpu, p, sum, t, &in) * ((double)t->band_rows + warm_up_passes(p, t));
    double least = INFINITY;
    for (int waves = 1; waves <= MOST_WAVES; waves++) {
        const int64_t strips =
            c->parts > 1 ? t->tiles : pt_greater(1, pt_lesser(t->tiles, waves * room / sets));
        const int64_t turns =
            pt_ceil_div(pt_ceil_div(sets * strips, gpu->multiprocessors), together);
        const double cycles =
            (double)turns *
            (start_cycles(t) + tile * (double)(together * pt_ceil_div(t->tiles, strips)));
        if (cycles >= least) continue;
        least = cycles;
        t->strips = strips;
    }
    return least;
}

double pt_cut_strips(const pt_gpu *gpu, const pt_problem *p, const pt_sum *sum, pt_tiling *t) {
    const int64_t most_rows = t->row.slots > 1 ? pt_lesser(t->row.rows, MOST_BAND_ROWS) : 1;
    pt_tiling trial = *t;
    double least = INFINITY;
    for (int64_t band_rows = 1; band_rows <= most_rows; band_rows++) {
        pt_count_tiles(p, band_rows, &trial);
        const double cycles = cut_tiles(gpu, p, sum, &trial);
        if (cycles >= least) continue;
        least = cycles;
        *t = trial;
    }
    return least + other_launches(gpu, t, (double)t->weight_sets);
}
