/* The cost model: the cycles that a tiling takes, which need only rank the tilings of one layer.
 *
 * It counts what a tile asks of each of a multiprocessor's units, and how long one block takes over
 * it alone, multiplying and then storing. The busiest unit, or the blocks' own pace, sets
 * the time. */
#include "core/arithmetic.h"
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
    double tensor, shared, l2, memory;     /* cycles */
    double instructions, loading, sending; /* of one warp that multiplies, loads or sends */
    double waiting, fetching;              /* cycles; the second for loads through registers */
} load;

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
static double busiest(const load *l, const pt_tiling *t, double pace) {
    const double issued = l->instructions * t->choice.warps +
                          (l->loading * pt_loading_threads(t) + l->sending * PT_SENDERS) / 32;
    return fourth_root(fourth(l->tensor) + fourth(l->shared) +
                       fourth(issued * cost.instruction / 4) + fourth(l->l2) + fourth(l->memory) +
                       fourth(pace));
}

static load scaled(load l, double n) {
    return (load){n * l.tensor,  n * l.shared,  n * l.l2,      n * l.memory,  n * l.instructions,
                  n * l.loading, n * l.sending, n * l.waiting, n * l.fetching};
}

static load both(load a, load b) {
    return (load){a.tensor + b.tensor,
                  a.shared + b.shared,
                  a.l2 + b.l2,
                  a.memory + b.memory,
                  a.instructions + b.instructions,
                  a.loading + b.loading,
                  a.sending + b.sending,
                  a.waiting + b.waiting,
                  a.fetching + b.fetching};
}

static load fetch_load(const pt_problem *p, const pt_tiling *t, const setting *in) {
    const pt_tile_choice *c = &t->choice;
    const int bytes = (int)pt_dtype_bytes(p->dtype), threads = pt_loading_threads(t);
    const double input_bytes = (double)t->span * c->stage_lines * bytes;
    const double all_bytes = input_bytes + (c->resident ? 0 : t->stage_weight_bytes);
    const double copies = ceil(input_bytes / (in->load_bytes * threads));
    const int axes = 3 - pt_first_axis(p) + t->spans_samples;
    const int along = t->line_threads[(in->load_bytes < 16) + (in->load_bytes < 4)];
    const double vectors =
        t->row.pixel_major ? copies : ceil((double)t->span * bytes / in->load_bytes / along);
    /* L2 serves many blocks' reads of the same few weights together. */
    const double weights = in->channel_tiles * c->parts * t->most_stages * t->stage_weight_bytes;
    const double weight_byte =
        cost.weight_byte + cost.cold_weight_byte * weights / (weights + cost.warm_weights);
    const int visits = 1 + (p->before.count > 0);
    return (load){
        .shared = (all_bytes + (visits - 1) * 2 * input_bytes) / 128 * cost.shared_copy +
                  (in->load_bytes < 16) * copies * threads / 32 * cost.narrow_copy,
        .l2 = input_bytes * (in->load_bytes < 16 ? cost.narrow_byte : cost.input_byte) +
              (all_bytes - input_bytes) * weight_byte,
        .memory = all_bytes * cost.crossing_byte,
        .loading = visits * (cost.visit + (in->load_bytes < 16) * cost.narrow_visit +
                             vectors * axes * cost.vector +
                             copies * (in->load_bytes < 16 ? cost.narrow_instruction : cost.copy)) +
                   in->steps_before * copies * in->load_bytes / bytes * cost.step_before,
        .fetching =
            in->load_bytes < 4 ? (c->fed ? cost.fed_fetch : cost.register_fetch) * vectors : 0};
}

static load product_load(const pt_gpu *gpu, const pt_problem *p, const pt_tiling *t) {
    const pt_tile_choice *c = &t->choice;
    const pt_row *row = &t->row;
    const int stack = (c->owned + 1) / 2;
    const double slices = (double)(c->stage_lines * pt_dtype_bytes(p->dtype)) / 32;
    const double warp_groups = c->warps / 4.0, in_step = (double)p->axes[2].in_step;
    const double products = slices * row->products * stack * (t->split ? 2 : 1);
    const double operands = slices * row->shifts * stack;
    const double conversion = t->split                      ? cost.split_operand
                              : p->dtype == POLYTAP_FLOAT32 ? cost.tf32_operand
                                                            : cost.half_operand;

    /* Neighbouring shifts share their reads; a stride reads the pixels in between too. */
    const double window = fmin((row->shift_offset[row->shifts - 1] + 3.0) / c->owned + in_step,
                               row->shifts * (row->shifts > 1 ? 1.5 : 1) * in_step);
    const double stage = !c->fed          ? cost.stage
                         : c->blocks == 1 ? cost.sole_fed_stage
                                          : cost.fed_stage;
    const double reads = slices * stack * 4 * (row->pixel_major ? row->shifts : window);
    return (load){
        .tensor = products * warp_groups *
                  (gpu->wgmma ? fmax(cost.least_product, t->columns / 2.0) : 0.8 * t->columns),
        .shared =
            c->warps * reads * cost.shared_read +
            products * t->columns / 4.0 * (gpu->wgmma ? warp_groups : (double)c->warps / stack),
        .instructions =
            20 + operands * conversion + products * (gpu->wgmma ? cost.product : t->columns / 4.0),
        .waiting = stage + slices * row->shifts * cost.product_wait};
}

static double alignment_penalty(double bytes) { return bytes < 256 ? cost.partly_aligned : 1; }

/* Of one tile: a thread's results, and each channel's outputs, holes included. */
typedef struct amounts {
    double results, positions, element, bytes;
} amounts;

static load register_store_load(const pt_problem *p, const pt_tiling *t, const amounts *n) {
    const int vector = t->store_pixels * t->store_channels;
    const double stores = n->results / vector;
    const double run =
        8.0 * t->choice.owned / t->row.pool[2] * (double)p->axes[2].step * n->element;
    const double sectors = vector > 1 ? 0 : stores * t->choice.warps * 4 * (1 + run / 32);
    return (load){.shared = n->bytes / 64,
                  .l2 = sectors * cost.lone_sector,
                  .memory = n->bytes * cost.written_byte *
                            (vector > 1 ? cost.row_stores : cost.lone_element),
                  .instructions = stores * cost.vector_store};
}

static load stream_load(const pt_problem *p, const pt_tiling *t, const setting *in,
                        const amounts *n) {
    const pt_tile_choice *c = &t->choice;
    const double pieces = ceil(n->positions / t->piece), rows = pieces * in->used_channels;
    const double owned_words =
        (double)c->owned / t->row.pool[2] * (double)p->axes[2].step * n->element / 4;
    const double moved = pieces * c->channels * c->align * n->element;
    const double vectors = (2 * moved + n->bytes * (t->row.holes + 2 * !t->bulk)) / 512;
    const double sending = vectors * cost.sent_vector + t->bulk * rows * cost.bulk_row;
    return (load){
        .shared = c->warps * n->results * (1 + fmin(owned_words - 1, 3) * cost.bank_conflict) +
                  4 * vectors + n->bytes / 128,
        .l2 = t->bulk * rows * cost.bulk_store,
        .memory = n->bytes * cost.written_byte * alignment_penalty(c->align * n->element),
        .instructions =
            pieces * ((c->sent ? cost.sent_piece : cost.piece) + n->results * cost.scatter) +
            !c->sent * sending / c->warps,
        .sending = c->sent * sending / (PT_SENDERS / 32.0),
        .waiting = pieces * (c->sent ? cost.sent_round : cost.piece_round)};
}

static load mapped_load(const pt_tiling *t, const setting *in, const amounts *n) {
    const pt_tile_choice *c = &t->choice;
    const bool mapped = !t->row.contiguous || t->spans_samples;
    const double pieces = ceil(n->positions / t->piece), rows = pieces * c->channels / c->warps;
    const double rounds = pieces * c->channels / t->round_channels, lines = n->positions / 32;
    return (load){.shared = c->warps * (n->results + rows * c->align / 8) +
                            lines * in->used_channels * (3 + t->row.holes),
                  .memory = n->bytes * cost.written_byte * cost.mapped_stores *
                            alignment_penalty(c->align * n->element),
                  .instructions = pieces * n->results + rows * cost.stream_row +
                                  lines * in->used_channels / c->warps * cost.stream_line +
                                  mapped * rounds / pieces * lines * cost.mapped_line,
                  .waiting = rounds * cost.round};
}

static load store_load(const pt_problem *p, const pt_sum *sum, const pt_tiling *t,
                       const setting *in) {
    const pt_tile_choice *c = &t->choice;
    const pt_row *row = &t->row;
    if (sum->output.where == PT_NOWHERE) return (load){0};
    const double retired = row->slots > 1 ? (double)p->axes[1].step : 1;
    amounts n = {.results = retired * c->owned / row->pool[2] * row->banks * c->channels / 4,
                 .positions = retired * t->tile_pixels / row->pool[2] * (double)p->axes[2].step *
                              (row->contiguous ? (double)(p->axes[0].step * p->axes[1].step) : 1),
                 .element = (double)pt_dtype_bytes(sum->output.dtype)};
    n.bytes = n.positions * in->used_channels * n.element;

    /* Operands are loaded in as many goes as the spare registers need. */
    const double fetches = in->full_operands * n.results * cost.operand_fetch +
                           in->channel_operands * c->channels / 4.0 * cost.channel_fetch;
    const load steps = {.l2 = n.bytes * (1 + in->full_operands) * cost.output_byte,
                        .memory = in->full_operands * n.bytes * cost.read_byte,
                        .instructions = n.results * (sum->bias + in->steps_after * cost.step_after),
                        .waiting = fetches / (t->spare_registers + 16)};
    return both(steps, row->store == PT_STORE_STREAM   ? stream_load(p, t, in, &n)
                       : row->store == PT_STORE_MAPPED ? mapped_load(t, in, &n)
                                                       : register_store_load(p, t, &n));
}

/* The time that a tile's stages take if nothing else runs on the multiprocessor. */
static double multiplying_alone(const load *l, const pt_tiling *t, double stages) {
    const pt_tile_choice *c = &t->choice;
    if (!c->fed)
        return busiest(l, t, stages * cost.fetch / (t->stages - 1)) + l->waiting + l->fetching +
               (l->instructions + l->loading) * cost.own_instruction *
                   (t->stagger ? cost.staggered : 1);
    const double group =
        l->tensor * 4 / c->warps + l->waiting + l->instructions * cost.fed_instruction;
    const double loaders =
        l->loading * cost.loader_instruction + l->fetching + stages * cost.refill / (t->stages - 1);
    return busiest(l, t, fourth_root(fourth(group) + fourth(loaders)));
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

    load multiply = scaled(both(fetch_load(p, t, in), product_load(gpu, p, t)), stages);
    multiply.instructions +=
        sums * (passes * (sum->pool + 3 * sum->moments + (t->row.slots > 1) * cost.roll) +
                (t->run_stages ? stages / t->run_stages : 0));
    multiply.memory += passes * t->tile_pixels *
                       (double)(p->axes[2].in_step * p->axes[1].in_step * p->in_channels *
                                pt_dtype_bytes(p->dtype)) /
                       (phases * in->channel_tiles * c->parts) * cost.read_byte;
    const load store = scaled(store_load(p, sum, t, in), 1.0 / c->parts),
               all = both(multiply, store);

    /* The last piece drains while the next tile is multiplied, and then that waits for it. */
    const double sending = store.sending * cost.sender_instruction;
    const double scattering =
        cost.tile + store.waiting + store.instructions * cost.store_instruction;
    load waited_for = store;
    if (t->bulk) waited_for.memory *= 1 - 1.0 / (c->pieces + cost.undrained);
    const double storing =
        c->sent
            ? (1 - 1.0 / c->pieces) * (store.memory * cost.drain + sending * cost.awaited_sending)
            : busiest(&waited_for, t, 0);
    const double alone =
        fmax(multiplying_alone(&multiply, t, stages) + storing, sending) + scattering;
    const double spilling = 1 + cost.cramped / (1 + t->spare_registers / 4.0);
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
    return (double)t->most_stages * t->stage_weight_bytes;
}

static double start_cycles(const pt_tiling *t) {
    return (t->choice.fed ? cost.fed_block : cost.block) +
           t->choice.resident * weight_bytes(t) / (128.0 * t->choice.warps) * cost.packed_word;
}

/* A block's weights lie among those of the other outer phases, so each is a request of its own once
 * a kernel fills a cache line. The blocks on a multiprocessor queue for those. */
static double gather_cycles(const pt_problem *p, const pt_tiling *t, double together) {
    enum { LINE_BYTES = 128 };
    const double taps = (double)(p->axes[0].kernel * p->axes[1].kernel * p->axes[2].kernel);
    const double element = (double)pt_dtype_bytes(p->dtype);
    const double phases = t->row.outer_phases[0] * t->row.outer_phases[1];
    const double weights = weight_bytes(t) / element / (1 + t->split);
    return t->choice.resident * together * weights * fmin(1, taps * element / LINE_BYTES) *
           (1 - 1 / phases) * cost.gathered_weight;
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
    setting in = setting_of(p, sum, size->channels, t);

    const double sets =
        in.channel_tiles * row->outer_phases[0] * row->outer_phases[1] * (double)size->groups;
    const int64_t sector =
        row->store == PT_STORE_ROWS ? pt_ceil_div(row->store_vector, p->axes[2].step) : 1;
    const int64_t dead =
        pt_round_up(row->shift_offset[row->shifts - 1] / p->axes[2].in_step, sector);
    const double halo = (double)dead / (double)size->width;
    const int64_t odd_bytes = pt_may_realign(p) ? 4 : pt_dtype_bytes(p->dtype);
    double product = 1, tile = 0;
    for (int i = 0; i < 2; i++) {
        const double tiles = sets * c->parts * ceil(size->pixels[i] * (1 + halo) / t->tile_pixels);
        const double each = fmax(1, tiles / gpu->multiprocessors + 0.5); /* at most */
        /* A 1-D layer's length may not choose its kernel, so one size has odd rows and
         * one aligned. */
        const bool odd = i == 0 && row->store != PT_STORE_ROWS && !row->pixel_major;
        const int load_bytes = p->rank > 1 ? row->load_bytes
                               : odd       ? (int)pt_lesser(odd_bytes, row->most_load_bytes)
                                           : row->most_load_bytes;
        if (in.together < c->blocks || in.load_bytes != load_bytes) {
            in.together = fmin(c->blocks, each);
            in.load_bytes = load_bytes;
            tile = tile_cycles(gpu, p, sum, t, &in);
        }
        const double turns =
            ceil((c->parts > 1 ? tiles : sets) / (gpu->multiprocessors * c->blocks));
        const double bands = fmax(in.together, each / MOST_BAND_ROWS);
        product *= other_launches(gpu, t, sets) +
                   turns * (start_cycles(t) + gather_cycles(p, t, in.together)) +
                   (each + bands * warm_up_passes(p, t)) * tile;
    }
    return sqrt(product);
}

/* Longer strips start less often; more of them share the work out more evenly. */
static double cut_tiles(const pt_gpu *gpu, const pt_problem *p, const pt_sum *sum, pt_tiling *t) {
    enum { MOST_WAVES = 12, UNEVEN_WAVES = 4 };
    const pt_tile_choice *c = &t->choice;
    const int64_t sets = t->origins * c->parts, room = (int64_t)gpu->multiprocessors * c->blocks;
    const int64_t together =
        pt_lesser(c->blocks, pt_ceil_div(sets * t->tiles, gpu->multiprocessors));
    setting in = setting_of(p, sum, p->out_channels, t);
    in.together = (double)together;
    const double tile =
        tile_cycles(gpu, p, sum, t, &in) * ((double)t->band_rows + warm_up_passes(p, t));
    double least = INFINITY;
    /* A tile that ends a plane also has the planes of holes after it, so strips take unequal times.
     */
    const bool uneven = t->row.contiguous && p->axes[0].step > 1;
    for (int waves = uneven ? UNEVEN_WAVES : 1; waves <= MOST_WAVES; waves++) {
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

/* A stream reads each row of input again a row later. If all the blocks' rows overflow L2, strips
 * of one row do better, since neighbours run together; unless each start would hold the GPU up. */
static void keep_rows_in_l2(const pt_gpu *gpu, const pt_problem *p, const pt_sum *sum,
                            pt_tiling *t) {
    enum { USABLE_L2_BYTES = 32 << 20 };
    const pt_tile_choice *c = &t->choice;
    const int64_t rows = t->row.planes * t->row.rows;
    const double row_bytes =
        (double)pt_dtype_bytes(p->dtype) * ((double)p->in_channels * (double)p->axes[2].in_size +
                                            (double)c->channels * (double)p->axes[2].out_size);
    if (t->row.store > PT_STORE_MAPPED || t->spans_samples || sum->moments ||
        pt_most_taps(&p->axes[1]) == 1 || (c->resident && c->blocks == 1))
        return;
    if (t->tiles >= 2 * rows && row_bytes * gpu->multiprocessors * c->blocks > USABLE_L2_BYTES)
        t->strips = pt_greater(t->strips, rows);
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
    keep_rows_in_l2(gpu, p, sum, t);
    return least + other_launches(gpu, t, (double)t->weight_sets);
}
