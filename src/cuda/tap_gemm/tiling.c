/* What follows from a choice of tiles: registers, shared memory and the grid. */
#include "tiling.h"

#include "core/arithmetic.h"

enum { REGISTER_FILE = 65536, MOST_REGISTERS = 255, RESERVED_SHARED = 1024, MOST_STAGES = 6 };
enum {
    MOST_STAGE_PRODUCTS = 96,
    MOST_STAGE_BYTES = 72 * 1024
}; /* unrolled, so they bound compile time */

enum { MOST_SCRATCH_BYTES = 30 << 20 };

/* Each product may lose about 2^-24 of the sum to truncation. These many stay within the bounds. */
enum { SPLIT_RUN_PRODUCTS = 24, ROUNDED_RUN_PRODUCTS = 1024 };

static int slice_lines(const pt_problem *p) { return p->dtype == POLYTAP_FLOAT32 ? 8 : 16; }

/* The least pitch from `least` on that is `residue` modulo `modulus`. Four neighbouring lanes are a
 * pitch apart and the next four a few words on, so the residue decides their bank conflicts. */
static int pitch_from(int least, int residue, int modulus) {
    return least + (int)pt_floor_mod(residue - least, modulus);
}

/* Finding a slot's pixel costs about as much as four copies. */
static int choose_line_threads(int threads, int slots, int lines) {
    int best = 0, least_work = INT32_MAX;
    for (int along = threads; along >= 8 && threads / along <= lines; along /= 2) {
        if (lines % (threads / along) != 0) continue;
        const int work = slots / along * (4 + lines * along / threads) +
                         6 * (int)pt_ceil_div((int64_t)(slots % along) * lines, threads);
        if (work >= least_work) continue;
        best = along;
        least_work = work;
    }
    return best;
}

static bool lay_out_lines(const pt_problem *p, pt_tiling *t) {
    static const int widths[3] = {16, 4, 2};
    const pt_tile_choice *c = &t->choice;
    const int bytes = (int)pt_dtype_bytes(p->dtype), in_step = (int)p->axes[2].in_step;
    const int owned_bytes = c->owned * in_step * bytes, threads = pt_loading_threads(t);
    t->span = (t->tile_pixels - 1) * in_step + t->row.shift_offset[t->row.shifts - 1] + 1;
    if ((int64_t)t->span * c->stage_lines * bytes > MOST_STAGE_BYTES) return false;
    if (t->row.pixel_major) {
        t->read_words = 2;
        t->stage_pitch = pitch_from(owned_bytes * c->stage_lines / 4, 8, 16);
        t->stage_input_bytes =
            (int)pt_ceil_div(t->span, (int64_t)c->owned * in_step) * t->stage_pitch * 4;
        return true;
    }
    if (owned_bytes % 4 != 0) return false;
    t->span = (int)pt_round_up(t->span, t->row.most_load_bytes / bytes);
    t->read_words = (int)pt_gcd(owned_bytes / 4, 4);
    t->stage_pitch = pitch_from((t->span * bytes + 3) / 4, owned_bytes % 32 ? 8 : 4, 16);
    t->stage_input_bytes = c->stage_lines * t->stage_pitch * 4;
    for (int i = 0; i < 3; i++)
        t->line_threads[i] =
            choose_line_threads(threads, t->span * bytes / widths[i], c->stage_lines);
    return true;
}

static bool cut_into_stages(const pt_gpu *gpu, const pt_problem *p, pt_tiling *t) {
    const pt_tile_choice *c = &t->choice;
    const int slices = c->stage_lines / slice_lines(p), passes = t->split ? 2 : 1;
    if (c->stage_lines % slice_lines(p) != 0) return false;
    const int products = slices * t->row.products * passes * ((c->owned + 1) / 2);
    if (slices > 1 && (gpu->wgmma ? products : products * t->columns / 16) > MOST_STAGE_PRODUCTS)
        return false;
    t->most_stages = (int)pt_ceil_div(t->row.lines, (int64_t)c->stage_lines * c->parts);
    t->stage_weight_bytes = slices * t->row.products * passes * t->columns * 32;

    const int64_t passes_in_sum = t->row.slots > 1 ? pt_most_taps(&p->axes[1]) : 1;
    const int run = (t->split ? SPLIT_RUN_PRODUCTS : ROUNDED_RUN_PRODUCTS) / (slices * t->row.taps);
    t->run_stages = t->most_stages * passes_in_sum > run ? (int)pt_lesser(run, t->most_stages) : 0;
    return run > 0;
}

/* Helpers start with as many registers as the other threads, and hand over what they can. False if
 * that start is too few for one product, which ptxas will not have. */
static bool share_out_registers(pt_tiling *t) {
    enum { FOR_SENDERS = 32, FEW_FOR_LOADERS = 40, MANY_FOR_LOADERS = 56 };
    enum { PLENTY = 128, BESIDE_PRODUCT = 32 };
    const pt_tile_choice *c = &t->choice;
    const int threads = 32 * c->warps, all = threads + pt_helpers(t);
    const int each = REGISTER_FILE / (all * c->blocks) / 8 * 8;
    t->registers = (int)pt_lesser(each, MOST_REGISTERS);
    t->loader_registers = t->sender_registers = 0;
    if (!c->fed) return true;
    const int for_loaders = each >= PLENTY && !c->sent ? MANY_FOR_LOADERS : FEW_FOR_LOADERS;
    t->sender_registers = c->sent * FOR_SENDERS;
    const int left = each * all - t->sender_registers * PT_SENDERS;
    t->registers = (left - for_loaders * PT_LOADERS) / threads / 8 * 8;
    t->loader_registers = (left - t->registers * threads) / PT_LOADERS / 8 * 8;
    return t->columns / 2 + BESIDE_PRODUCT <= each;
}

static bool fits_registers(const pt_sum *sum, pt_tiling *t) {
    enum { OVERHEAD = 24, LOADING = 12, SHORT_PRODUCT = 128 /* columns */ };
    const pt_tile_choice *c = &t->choice;
    const int stack = (c->owned + 1) / 2, sums = stack * t->row.banks * t->bank_columns / 2;
    const int operands = 4 * stack * (2 * (1 + t->split) + (t->row.shifts > 1));
    const int pooled = sum->pool ? c->owned / t->row.pool[2] * c->channels / 4 : 0;
    const int tally = sum->moments ? 3 * c->channels / 4 : 0;
    if (!share_out_registers(t)) return false;
    t->spare_registers = t->registers - OVERHEAD - (c->fed ? 0 : LOADING) -
                         sums * (t->run_stages ? 2 : 1) - operands - pooled - tally;

    /* It takes several short products to keep the tensor cores busy, and each holds its operand. */
    const int two_more = 8 * stack * (1 + t->split);
    const bool short_products = stack * t->columns * (1 + t->split) <= SHORT_PRODUCT;
    t->in_flight = short_products && t->spare_registers >= two_more ? 3 : 1;
    return t->spare_registers >= 0;
}

/* As many channels to a round as there is room for; if not even the fewest fit, shorter pieces. */
static bool lay_out_staging(const pt_problem *p, pt_tiling *t) {
    const pt_tile_choice *c = &t->choice;
    const int step = (int)p->axes[2].step, room = c->staging_kb * 1024 / 4;
    const int row_step = t->row.contiguous ? (int)p->axes[1].step : 1;
    const int slack = c->align + 8;
    if (c->channels % c->warps != 0) return false;
    t->piece = (int)pt_round_up((int64_t)t->tile_pixels / t->row.pool[2] * step * row_step, 32);
    t->piece = (int)pt_lesser(t->piece, (room / c->warps - slack) / 64 * 64);
    t->round_channels = c->warps;
    for (int n = c->warps; n <= c->channels && n <= 4 * c->warps; n += c->warps)
        if (c->channels % n == 0 && n * (t->piece + slack) <= room) t->round_channels = n;
    const bool odd_apart = c->owned / t->row.pool[2] * step % 2;
    t->staging_pitch = c->align + t->piece + (odd_apart ? 8 : 1);
    return t->piece >= 32;
}

static bool lay_out_stream(const pt_problem *p, const pt_sum *sum, pt_tiling *t) {
    enum { MOST_WARP_ROWS = 16 };
    const pt_tile_choice *c = &t->choice;
    const int64_t bytes = pt_dtype_bytes(sum->output.dtype), step = p->axes[2].step;
    const int64_t positions = t->tile_pixels / t->row.pool[2] * step * p->axes[1].step;
    const int64_t owned_bytes = c->owned / t->row.pool[2] * step * bytes;
    t->piece = (int)pt_round_up(pt_ceil_div(positions, c->pieces), c->align);
    t->round_channels = c->channels;
    t->staging_pitch =
        pitch_from((int)((c->align + t->piece) * bytes / 4), owned_bytes % 32 ? 8 : 4, 16);
    return c->channels <= (c->sent ? PT_SENDERS : MOST_WARP_ROWS * c->warps) &&
           (c->pieces == 1 || positions >= (int64_t)c->pieces * c->align);
}

static bool lay_out_stores(const pt_problem *p, const pt_sum *sum, pt_tiling *t) {
    t->store_pixels = t->store_channels = 1;
    t->round_channels = t->piece = t->staging_pitch = 0;
    if (t->row.store == PT_STORE_STREAM) return lay_out_stream(p, sum, t);
    if (t->row.store == PT_STORE_MAPPED) return lay_out_staging(p, t);
    if (t->row.store == PT_STORE_CHANNELS) {
        t->store_channels = (int)pt_gcd(t->row.store_vector, t->choice.channels / 4);
        return true;
    }
    /* With two vectors to a thread, each instruction would write half of each sector. */
    t->store_pixels = t->choice.owned / t->row.pool[2] * t->row.banks;
    const int64_t bytes = t->store_pixels * pt_dtype_bytes(sum->output.dtype);
    return bytes == 8 || bytes == 16;
}

static bool lay_out_shared(const pt_gpu *gpu, pt_tiling *t) {
    const pt_tile_choice *c = &t->choice;
    const int64_t room = pt_lesser(gpu->shared_per_block,
                                   gpu->shared_per_multiprocessor / c->blocks - RESERVED_SHARED);
    const int64_t resident = c->resident ? (int64_t)t->most_stages * t->stage_weight_bytes : 0;
    const int input = t->stage_input_bytes;
    const int streamed = c->resident ? 0 : t->stage_weight_bytes;
    const int64_t staging = (int64_t)t->round_channels * t->staging_pitch * 4;
    const int carry = t->row.store == PT_STORE_MAPPED ? c->channels * c->align * 4 : 0;
    const int signals = 2 * (MOST_STAGES + 1) * 8;
    const int64_t stages = (room - resident - staging - carry - signals) / (input + streamed);
    if (stages < 2) return false;
    t->stages = (int)pt_lesser(stages, MOST_STAGES);
    t->input_offset = (int)resident + t->stages * streamed;
    t->staging_offset = t->input_offset + t->stages * input;
    t->carry_offset = t->staging_offset + (int)staging;
    t->signal_offset = t->carry_offset + carry;
    t->shared_bytes = t->signal_offset + signals;
    return true;
}

bool pt_can_span_samples(const pt_problem *p, const pt_sum *sum, const pt_row *row) {
    const double samples = (double)p->samples + 1024; /* with a tile's overhang */
    const int64_t positions =
        row->planes * row->rows * row->pitch * p->axes[2].in_step * p->axes[2].step;
    const bool skips_rows = row->contiguous && p->axes[0].step * p->axes[1].step > 1;
    return p->samples > 1 && !sum->moments && !sum->pool && p->weight.sample == 0 && !skips_rows &&
           samples * (double)pt_greater(positions, sum->input.strides.sample) < PT_NARROW_LIMIT;
}

void pt_count_tiles(const pt_problem *p, int64_t band_rows, pt_tiling *t) {
    const pt_row *row = &t->row;
    const int64_t rows =
        (t->spans_samples ? p->samples : 1) * row->planes * pt_ceil_div(row->rows, band_rows);
    t->band_rows = band_rows;
    t->tiles = pt_ceil_div((rows - 1) * row->pitch + p->axes[2].count, t->tile_pixels);
}

int64_t pt_partial_bytes(const pt_tiling *t) {
    if (t->choice.parts == 1) return 0;
    return t->origins * t->tiles * t->choice.parts * t->tile_pixels * t->row.banks *
           t->bank_columns * 4;
}

static bool lay_out_grid(const pt_problem *p, const pt_sum *sum, pt_tiling *t) {
    const pt_row *row = &t->row;
    const pt_tile_choice *c = &t->choice;
    pt_count_tiles(p, 1, t);
    t->channel_tiles = pt_ceil_div(p->out_channels, c->channels);
    const int64_t sets = t->channel_tiles * row->outer_phases[0] * row->outer_phases[1] * p->groups;
    t->weight_sets = sets * (p->weight.sample ? p->samples : 1);
    t->origins = sets * (t->spans_samples ? 1 : p->samples);
    return (double)t->origins * c->parts * t->most_stages * c->stage_lines < PT_NARROW_LIMIT &&
           pt_partial_bytes(t) + pt_realigned_bytes(p, sum) <= MOST_SCRATCH_BYTES;
}

bool pt_shape_stages(const pt_gpu *gpu, const pt_problem *p, const pt_sum *sum, pt_tiling *t) {
    const pt_tile_choice *c = &t->choice;
    t->split = p->dtype == POLYTAP_FLOAT32 && p->math == POLYTAP_MATH_FP32;
    t->tile_pixels = 8 * c->warps * c->owned;
    t->bank_columns = (int)pt_round_up((int64_t)t->row.slots * c->channels, 8);
    t->columns = t->bank_columns * (t->row.merged ? t->row.banks : 1);
    t->bulk = gpu->bulk_copy && t->row.store == PT_STORE_STREAM;
    t->stagger = c->warps > 4 && c->blocks == 1 && !c->fed;
    if (t->columns > 256 || c->owned % t->row.pool[2] != 0) return false;
    return cut_into_stages(gpu, p, t) && fits_registers(sum, t) && lay_out_lines(p, t);
}

bool pt_place_tiling(const pt_gpu *gpu, const pt_problem *p, const pt_sum *sum, pt_tiling *t) {
    return lay_out_stores(p, sum, t) && lay_out_shared(gpu, t) && lay_out_grid(p, sum, t);
}
