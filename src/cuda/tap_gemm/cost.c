/* The cost model: the cycles that a tiling takes, which need only rank the tilings of one layer.
 *
 * It counts what a tile demands of each of a multiprocessor's units, and how long one block takes
 * over it alone, multiplying and then storing. The busiest unit sets the time, or else the blocks'
 * own pace does. */
#include "core/arithmetic.h"
#include "tiling.h"

#include <math.h>

pt_cost_terms pt_cost = {
#define TERM(name, value) value,
#include "cost_terms.h"
#undef TERM
};

enum { MOST_BAND_ROWS = 64 };

typedef struct demand {
    double tensor, shared, l2, memory;     /* cycles */
    double instructions, loading, storing; /* of one warp that multiplies, loads or stores */
    double waiting, fetching;              /* cycles; the second for loads through registers */
} demand;

/* What the steps and the sizes of the tensors decide. */
typedef struct setting {
    double channel_tiles, used_channels; /* the second of each tile, on average */
    int load_bytes;
    int steps_before, steps_after;       /* instructions */
    int full_operands, channel_operands; /* of the steps after */
    double together;                     /* blocks on a multiprocessor */
} setting;

static double fourth(double x) { return x * x * x * x; }
static double fourth_root(double x) { return sqrt(sqrt(x)); }

/* Near the largest of the demands, and over it where several are close. */
static double busiest(const demand *l, const pt_tiling *t, double pace) {
    const double issued = l->instructions * t->choice.warps +
                          (l->loading * pt_loading_threads(t) + l->storing * PT_STORE_THREADS) / 32;
    return fourth_root(fourth(l->tensor) + fourth(l->shared) +
                       fourth(issued * pt_cost.instruction / 4) + fourth(l->l2) +
                       fourth(l->memory) + fourth(pace));
}

static demand scaled(demand l, double n) {
    return (demand){n * l.tensor,  n * l.shared,  n * l.l2,      n * l.memory,  n * l.instructions,
                    n * l.loading, n * l.storing, n * l.waiting, n * l.fetching};
}

static demand both(demand a, demand b) {
    return (demand){a.tensor + b.tensor,
                    a.shared + b.shared,
                    a.l2 + b.l2,
                    a.memory + b.memory,
                    a.instructions + b.instructions,
                    a.loading + b.loading,
                    a.storing + b.storing,
                    a.waiting + b.waiting,
                    a.fetching + b.fetching};
}

static demand load_demand(const pt_problem *p, const pt_tiling *t, const setting *in) {
    const pt_tile_choice *c = &t->choice;
    const int bytes = (int)pt_dtype_bytes(p->dtype), threads = pt_loading_threads(t);
    const double input_bytes = (double)t->span * c->stage_lines * bytes;
    const double all_bytes = input_bytes + (c->resident ? 0 : t->stage_weight_bytes);
    const double copies = ceil(input_bytes / (in->load_bytes * threads));
    const int axes = 3 - pt_first_axis(p) + t->spans_samples;
    const int along = t->line_threads[(in->load_bytes < 16) + (in->load_bytes < 4)];
    const double vectors =
        t->row.channels_last ? copies : ceil((double)t->span * bytes / in->load_bytes / along);
    /* L2 serves many blocks' reads of the same few weights together. */
    const double weights = in->channel_tiles * c->split_k * t->k_tiles * t->stage_weight_bytes;
    const double weight_byte =
        pt_cost.weight_byte + pt_cost.cold_weight_byte * weights / (weights + pt_cost.warm_weights);
    const int visits = 1 + (p->before.count > 0);
    return (demand){
        .shared = (all_bytes + (visits - 1) * 2 * input_bytes) / 128 * pt_cost.shared_copy +
                  (in->load_bytes < 16) * copies * threads / 32 * pt_cost.narrow_copy,
        .l2 = input_bytes * (in->load_bytes < 16 ? pt_cost.narrow_byte : pt_cost.input_byte) +
              (all_bytes - input_bytes) * weight_byte,
        .memory = all_bytes * pt_cost.crossing_byte,
        .loading =
            visits * (pt_cost.visit + (in->load_bytes < 16) * pt_cost.narrow_visit +
                      vectors * axes * pt_cost.vector +
                      copies * (in->load_bytes < 16 ? pt_cost.narrow_instruction : pt_cost.copy)) +
            in->steps_before * copies * in->load_bytes / bytes * pt_cost.step_before,
        .fetching =
            in->load_bytes < 4
                ? (c->producer_warps ? pt_cost.producer_fetch : pt_cost.register_fetch) * vectors
                : 0};
}

static demand product_demand(const pt_gpu *gpu, const pt_problem *p, const pt_tiling *t) {
    const pt_tile_choice *c = &t->choice;
    const pt_row *row = &t->row;
    const int m_tiles = (c->thread_pixels + 1) / 2;
    const double slices = (double)(c->stage_lines * pt_dtype_bytes(p->dtype)) / 32;
    const double warp_groups = c->warps / 4.0, in_stride = (double)p->axes[2].in_stride;
    const double products = slices * row->products * m_tiles * (t->tf32_correction ? 2 : 1);
    const double operands = slices * row->shifts * m_tiles;
    const double conversion = t->tf32_correction            ? pt_cost.corrected_operand
                              : p->dtype == POLYTAP_FLOAT32 ? pt_cost.tf32_operand
                                                            : pt_cost.half_operand;

    /* Neighbouring shifts share their reads; a stride reads the pixels in between too. */
    const double window =
        fmin((row->shift_offset[row->shifts - 1] + 3.0) / c->thread_pixels + in_stride,
             row->shifts * (row->shifts > 1 ? 1.5 : 1) * in_stride);
    const double stage = !c->producer_warps ? pt_cost.stage
                         : c->blocks == 1   ? pt_cost.sole_consumer_stage
                                            : pt_cost.consumer_stage;
    const double reads = slices * m_tiles * 4 * (row->channels_last ? row->shifts : window);
    return (demand){
        .tensor = products * warp_groups *
                  (gpu->wgmma ? fmax(pt_cost.least_product, t->columns / 2.0) : 0.8 * t->columns),
        .shared =
            c->warps * reads * pt_cost.shared_read +
            products * t->columns / 4.0 * (gpu->wgmma ? warp_groups : (double)c->warps / m_tiles),
        .instructions = 20 + operands * conversion +
                        products * (gpu->wgmma ? pt_cost.product : t->columns / 4.0),
        .waiting = stage + slices * row->shifts * pt_cost.product_wait};
}

static double alignment_penalty(double bytes) { return bytes < 256 ? pt_cost.partly_aligned : 1; }

/* Of one tile: a thread's results, and each channel's outputs, holes included. */
typedef struct amounts {
    double results, positions, element, bytes;
} amounts;

static demand direct_store_demand(const pt_problem *p, const pt_tiling *t, const amounts *n) {
    const int vector = t->store_pixels * t->store_channels;
    const double stores = n->results / vector;
    const double run =
        8.0 * t->choice.thread_pixels / t->row.pool[2] * (double)p->axes[2].out_stride * n->element;
    const double sectors = vector > 1 ? 0 : stores * t->choice.warps * 4 * (1 + run / 32);
    return (demand){.shared = n->bytes / 64,
                    .l2 = sectors * pt_cost.lone_sector,
                    .memory = n->bytes * pt_cost.written_byte *
                              (vector > 1 ? pt_cost.row_stores : pt_cost.lone_element),
                    .instructions = stores * pt_cost.vector_store};
}

static demand bulk_store_demand(const pt_problem *p, const pt_tiling *t, const setting *in,
                                const amounts *n) {
    const pt_tile_choice *c = &t->choice;
    const double pieces = ceil(n->positions / t->piece), rows = pieces * in->used_channels;
    const double thread_words =
        (double)c->thread_pixels / t->row.pool[2] * (double)p->axes[2].out_stride * n->element / 4;
    const double moved = pieces * c->channels * c->align * n->element;
    const double vectors = (2 * moved + n->bytes * (t->row.holes + 2 * !t->async_store)) / 512;
    const double storing =
        vectors * pt_cost.stored_vector + t->async_store * rows * pt_cost.bulk_row;
    return (demand){
        .shared = c->warps * n->results * (1 + fmin(thread_words - 1, 3) * pt_cost.bank_conflict) +
                  4 * vectors + n->bytes / 128,
        .l2 = t->async_store * rows * pt_cost.bulk_store,
        .memory = n->bytes * pt_cost.written_byte * alignment_penalty(c->align * n->element),
        .instructions = pieces * ((c->store_warps ? pt_cost.store_warp_piece : pt_cost.piece) +
                                  n->results * pt_cost.scatter) +
                        !c->store_warps * storing / c->warps,
        .storing = c->store_warps * storing / (PT_STORE_THREADS / 32.0),
        .waiting = pieces * (c->store_warps ? pt_cost.store_warp_round : pt_cost.piece_round)};
}

static demand staged_store_demand(const pt_tiling *t, const setting *in, const amounts *n) {
    const pt_tile_choice *c = &t->choice;
    const bool scattered = !t->row.contiguous || t->spans_samples;
    const double pieces = ceil(n->positions / t->piece), rows = pieces * c->channels / c->warps;
    const double rounds = pieces * c->channels / t->round_channels, segments = n->positions / 32;
    return (demand){.shared = c->warps * (n->results + rows * c->align / 8) +
                              segments * in->used_channels * (3 + t->row.holes),
                    .memory = n->bytes * pt_cost.written_byte * pt_cost.staged_stores *
                              alignment_penalty(c->align * n->element),
                    .instructions =
                        pieces * n->results + rows * pt_cost.staged_row +
                        segments * in->used_channels / c->warps * pt_cost.staged_segment +
                        scattered * rounds / pieces * segments * pt_cost.scattered_segment,
                    .waiting = rounds * pt_cost.round};
}

static demand store_demand(const pt_problem *p, const pt_sum *sum, const pt_tiling *t,
                           const setting *in) {
    const pt_tile_choice *c = &t->choice;
    const pt_row *row = &t->row;
    if (sum->output.where == PT_NOWHERE) return (demand){0};
    const double retired = row->rolled_rows > 1 ? (double)p->axes[1].out_stride : 1;
    amounts n = {
        .results = retired * c->thread_pixels / row->pool[2] * row->phases * c->channels / 4,
        .positions =
            retired * t->tile_pixels / row->pool[2] * (double)p->axes[2].out_stride *
            (row->contiguous ? (double)(p->axes[0].out_stride * p->axes[1].out_stride) : 1),
        .element = (double)pt_dtype_bytes(sum->output.dtype)};
    n.bytes = n.positions * in->used_channels * n.element;

    /* Operands are loaded in as many goes as the spare registers need. */
    const double fetches = in->full_operands * n.results * pt_cost.operand_fetch +
                           in->channel_operands * c->channels / 4.0 * pt_cost.channel_fetch;
    const demand steps = {.l2 = n.bytes * (1 + in->full_operands) * pt_cost.output_byte,
                          .memory = in->full_operands * n.bytes * pt_cost.read_byte,
                          .instructions =
                              n.results * (sum->bias + in->steps_after * pt_cost.step_after),
                          .waiting = fetches / (t->spare_registers + 16)};
    return both(steps, row->store == PT_STORE_BULK     ? bulk_store_demand(p, t, in, &n)
                       : row->store == PT_STORE_STAGED ? staged_store_demand(t, in, &n)
                                                       : direct_store_demand(p, t, &n));
}

/* The time that a tile's K-tiles take if nothing else runs on the multiprocessor. */
static double multiplying_alone(const demand *l, const pt_tiling *t, double k_tiles) {
    const pt_tile_choice *c = &t->choice;
    if (!c->producer_warps)
        return busiest(l, t, k_tiles * pt_cost.fetch / (t->stages - 1)) + l->waiting + l->fetching +
               (l->instructions + l->loading) * pt_cost.own_instruction *
                   (t->stagger ? pt_cost.staggered : 1);
    const double group =
        l->tensor * 4 / c->warps + l->waiting + l->instructions * pt_cost.consumer_instruction;
    const double producers = l->loading * pt_cost.producer_instruction + l->fetching +
                             k_tiles * pt_cost.refill / (t->stages - 1);
    return busiest(l, t, fourth_root(fourth(group) + fourth(producers)));
}

/* A multiprocessor's time for a block's share of a tile, or for one sweep down a band. */
static double tile_cycles(const pt_gpu *gpu, const pt_problem *p, const pt_sum *sum,
                          const pt_tiling *t, const setting *in) {
    const pt_tile_choice *c = &t->choice;
    const double sweeps = t->row.pool[0] * t->row.pool[1];
    const double accumulators = (double)c->thread_pixels * t->row.phases * t->phase_columns / 4;
    const double phases = t->row.outer_phases[0] * t->row.outer_phases[1];
    const double taps = (double)(p->axes[0].kernel * p->axes[1].kernel) / t->row.rolled_rows;
    const double most_taps = (double)t->row.lines / (double)(p->in_channels * t->row.chunks);
    const double k_tiles = sweeps * fmax(1, t->k_tiles * taps / phases / most_taps);

    demand multiply = scaled(both(load_demand(p, t, in), product_demand(gpu, p, t)), k_tiles);
    multiply.instructions +=
        accumulators *
        (sweeps * (sum->pool + 3 * sum->moments + (t->row.rolled_rows > 1) * pt_cost.roll) +
         (t->promote_every ? k_tiles / t->promote_every : 0));
    multiply.memory += sweeps * t->tile_pixels *
                       (double)(p->axes[2].in_stride * p->axes[1].in_stride * p->in_channels *
                                pt_dtype_bytes(p->dtype)) /
                       (phases * in->channel_tiles * c->split_k) * pt_cost.read_byte;
    const demand store = scaled(store_demand(p, sum, t, in), 1.0 / c->split_k),
                 all = both(multiply, store);

    /* The last piece drains while the next tile is multiplied, and then that waits for it. */
    const double storing = store.storing * pt_cost.store_warp_instruction;
    const double scattering =
        pt_cost.tile + store.waiting + store.instructions * pt_cost.store_instruction;
    demand waited_for = store;
    if (t->async_store) waited_for.memory *= 1 - 1.0 / (c->pieces + pt_cost.undrained);
    const double stalled =
        c->store_warps ? (1 - 1.0 / c->pieces) *
                             (store.memory * pt_cost.drain + storing * pt_cost.awaited_storing)
                       : busiest(&waited_for, t, 0);
    const double alone =
        fmax(multiplying_alone(&multiply, t, k_tiles) + stalled, storing) + scattering;
    const double spilling = 1 + pt_cost.cramped / (1 + t->spare_registers / 4.0);
    return spilling * busiest(&all, t, alone / in->together);
}

static setting setting_of(const pt_problem *p, const pt_sum *sum, int64_t channels,
                          const pt_tiling *t) {
    setting in = {.channel_tiles = (double)pt_ceil_div(channels, t->choice.channels),
                  .load_bytes = t->row.load_bytes,
                  .steps_before = pt_step_instructions(p->before.at, p->before.count),
                  .steps_after = pt_step_instructions(p->then.at, sum->steps),
                  .channel_operands = sum->bias};
    for (const pt_step *step = p->then.at; step < p->then.at + sum->steps; step++)
        for (const pt_parameter *x = step->parameters; x < step->parameters + PT_STEP_PARAMETERS;
             x++) {
            if (x->operand < 0) continue;
            ++*(pt_parameter_is_per_channel(x) ? &in.channel_operands : &in.full_operands);
        }
    in.used_channels = (double)channels / in.channel_tiles;
    return in;
}

static double weight_bytes(const pt_tiling *t) {
    return (double)t->k_tiles * t->stage_weight_bytes;
}

static double start_cycles(const pt_tiling *t) {
    return (t->choice.producer_warps ? pt_cost.producer_block : pt_cost.block) +
           t->choice.resident * weight_bytes(t) / (128.0 * t->choice.warps) * pt_cost.packed_word;
}

/* A block's weights lie among those of the other outer phases, so each is a request of its own once
 * a kernel fills a cache line. The blocks on a multiprocessor queue for those. */
static double gather_cycles(const pt_problem *p, const pt_tiling *t, double together) {
    enum { LINE_BYTES = 128 };
    const double taps = (double)(p->axes[0].kernel * p->axes[1].kernel * p->axes[2].kernel);
    const double element = (double)pt_dtype_bytes(p->dtype);
    const double phases = t->row.outer_phases[0] * t->row.outer_phases[1];
    const double weights = weight_bytes(t) / element / (1 + t->tf32_correction);
    return t->choice.resident * together * weights * fmin(1, taps * element / LINE_BYTES) *
           (1 - 1 / phases) * pt_cost.gathered_weight;
}

/* Of the launches that pack pipelined weights and that reduce split-K sums. */
static double other_launches(const pt_gpu *gpu, const pt_tiling *t, double sets) {
    const pt_tile_choice *c = &t->choice;
    const double packed = weight_bytes(t) * c->split_k * sets / gpu->multiprocessors;
    const double reduced = 4.0 * c->split_k * t->tile_pixels * t->row.phases * t->phase_columns;
    return (c->resident ? 0 : pt_cost.pack_launch + packed * pt_cost.packed_byte) +
           (c->split_k == 1 ? 0 : pt_cost.reduce_launch + reduced * pt_cost.reduced_byte);
}

static double warm_up_sweeps(const pt_problem *p, const pt_tiling *t) {
    return t->row.rolled_rows > 1 ? (double)pt_most_taps(&p->axes[1]) - 1 : 0;
}

double pt_rate_tiling(const pt_gpu *gpu, const pt_problem *p, const pt_sum *sum, const pt_tiling *t,
                      const pt_size_class *size) {
    const pt_row *row = &t->row;
    const pt_tile_choice *c = &t->choice;
    setting in = setting_of(p, sum, size->channels, t);

    const double sets =
        in.channel_tiles * row->outer_phases[0] * row->outer_phases[1] * (double)size->groups;
    const int64_t sector =
        row->store == PT_STORE_ROWS ? pt_ceil_div(row->store_vector, p->axes[2].out_stride) : 1;
    const int64_t dead =
        pt_round_up(row->shift_offset[row->shifts - 1] / p->axes[2].in_stride, sector);
    const double halo = (double)dead / (double)size->width;
    const int64_t odd_bytes = pt_may_realign(p) ? 4 : pt_dtype_bytes(p->dtype);
    double product = 1, tile = 0;
    for (int i = 0; i < 2; i++) {
        const double tiles =
            sets * c->split_k * ceil(size->pixels[i] * (1 + halo) / t->tile_pixels);
        const double each = fmax(1, tiles / gpu->multiprocessors + 0.5); /* at most */
        /* A 1-D layer's length may not choose its kernel, so one size has odd rows and
         * one aligned. */
        const bool odd = i == 0 && row->store != PT_STORE_ROWS && !row->channels_last;
        const int load_bytes = p->rank > 1 ? row->load_bytes
                               : odd       ? (int)pt_lesser(odd_bytes, row->most_load_bytes)
                                           : row->most_load_bytes;
        if (in.together < c->blocks || in.load_bytes != load_bytes) {
            in.together = fmin(c->blocks, each);
            in.load_bytes = load_bytes;
            tile = tile_cycles(gpu, p, sum, t, &in);
        }
        const double turns =
            ceil((c->split_k > 1 ? tiles : sets) / (gpu->multiprocessors * c->blocks));
        const double bands = fmax(in.together, each / MOST_BAND_ROWS);
        product *= other_launches(gpu, t, sets) +
                   turns * (start_cycles(t) + gather_cycles(p, t, in.together)) +
                   (each + bands * warm_up_sweeps(p, t)) * tile;
    }
    return sqrt(product);
}

/* Longer strips start less often; more of them share the work out more evenly. */
static double cut_tiles(const pt_gpu *gpu, const pt_problem *p, const pt_sum *sum, pt_tiling *t) {
    enum { MOST_WAVES = 12, UNEVEN_WAVES = 4 };
    const pt_tile_choice *c = &t->choice;
    const int64_t sets = t->origins * c->split_k, room = (int64_t)gpu->multiprocessors * c->blocks;
    const int64_t together =
        pt_lesser(c->blocks, pt_ceil_div(sets * t->tiles, gpu->multiprocessors));
    setting in = setting_of(p, sum, p->out_channels, t);
    in.together = (double)together;
    const double tile =
        tile_cycles(gpu, p, sum, t, &in) * ((double)t->band_rows + warm_up_sweeps(p, t));
    double least = INFINITY;
    /* A tile that ends a plane also has the planes of holes after it, so strips take unequal times.
     */
    const bool uneven = t->row.contiguous && p->axes[0].out_stride > 1;
    for (int waves = uneven ? UNEVEN_WAVES : 1; waves <= MOST_WAVES; waves++) {
        const int64_t strips =
            c->split_k > 1 ? t->tiles : pt_greater(1, pt_lesser(t->tiles, waves * room / sets));
        const int64_t turns =
            pt_ceil_div(pt_ceil_div(sets * strips, gpu->multiprocessors), together);
        const double cycles =
            (double)turns *
            (start_cycles(t) + tile * (double)(together * pt_ceil_div(t->tiles, strips)));
        if (cycles < least) least = cycles, t->strips = strips;
        if (strips == t->tiles) break; /* more waves would change nothing */
    }
    return least;
}

/* A block with consecutive tiles reads each input row again a row later. If all the blocks' rows
 * overflow L2, strips of one row do better, since neighbours then run together. That does not hold
 * where a block is slow to start and has its multiprocessor to itself. */
static void keep_rows_in_l2(const pt_gpu *gpu, const pt_problem *p, const pt_sum *sum,
                            pt_tiling *t) {
    enum { USABLE_L2_BYTES = 32 << 20 };
    const pt_tile_choice *c = &t->choice;
    const int64_t rows = t->row.planes * t->row.rows;
    const double row_bytes =
        (double)pt_dtype_bytes(p->dtype) * ((double)p->in_channels * (double)p->axes[2].in_size +
                                            (double)c->channels * (double)p->axes[2].out_size);
    if (t->row.store > PT_STORE_STAGED || t->spans_samples || sum->moments ||
        pt_most_taps(&p->axes[1]) == 1 || (c->resident && c->blocks == 1))
        return;
    if (t->tiles >= 2 * rows && row_bytes * gpu->multiprocessors * c->blocks > USABLE_L2_BYTES)
        t->strips = pt_greater(t->strips, rows);
}

double pt_cut_strips(const pt_gpu *gpu, const pt_problem *p, const pt_sum *sum, pt_tiling *t) {
    const int64_t most_rows = t->row.rolled_rows > 1 ? pt_lesser(t->row.rows, MOST_BAND_ROWS) : 1;
    int64_t best_rows = 1, best_strips = 1;
    double least = INFINITY;
    for (int64_t band_rows = 1; band_rows <= most_rows; band_rows++) {
        pt_count_tiles(p, band_rows, t);
        const double cycles = cut_tiles(gpu, p, sum, t);
        if (cycles < least) least = cycles, best_rows = band_rows, best_strips = t->strips;
    }
    pt_count_tiles(p, best_rows, t);
    t->strips = best_strips;
    keep_rows_in_l2(gpu, p, sum, t);
    return least + other_launches(gpu, t, (double)t->weight_sets);
}
