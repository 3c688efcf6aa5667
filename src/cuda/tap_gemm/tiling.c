/* What follows from a choice of tiles: registers, shared memory and the grid. */
#include "tiling.h"

#include "core/arithmetic.h"

#include <math.h>

enum { REGISTER_FILE = 65536, MOST_REGISTERS = 255, RESERVED_SHARED = 1024, MOST_STAGES = 6 };

/* A K-tile's code is unrolled, so these bound the time that it takes to compile. */
enum { MOST_STAGE_PRODUCTS = 96, MOST_STAGE_BYTES = 72 * 1024 };

enum { MOST_SCRATCH_BYTES = 30 << 20 };

/* Each MMA may lose about 2^-24 of the sum to truncation. So many between two promotions stay
 * within the error bounds, with and without the TF32 correction. */
enum { MOST_CORRECTED_PRODUCTS = 24, MOST_ROUNDED_PRODUCTS = 1024 };

static int slice_lines(const pt_problem *p) { return p->dtype == POLYTAP_FLOAT32 ? 8 : 16; }

/* The least pitch from `least` on that is `residue` modulo `modulus`. Four neighbouring lanes are a
 * pitch apart and the next four a few words on, so the residue decides their bank conflicts. */
static int pitch_from(int least, int residue, int modulus) {
    return least + (int)pt_floor_mod(residue - least, modulus);
}

/* Finding a vector's pixel costs about as much as four copies. */
static int choose_line_threads(int threads, int vectors, int lines) {
    int best = 0, least_work = INT32_MAX;
    for (int along = threads; along >= 8 && threads / along <= lines; along /= 2) {
        if (lines % (threads / along) != 0) continue;
        const int work = vectors / along * (4 + lines * along / threads) +
                         6 * (int)pt_ceil_div((int64_t)(vectors % along) * lines, threads);
        if (work >= least_work) continue;
        best = along;
        least_work = work;
    }
    return best;
}

static bool lay_out_lines(const pt_problem *p, pt_tiling *t) {
    static const int widths[3] = {16, 4, 2};
    const pt_tile_choice *c = &t->choice;
    const int bytes = (int)pt_dtype_bytes(p->dtype), in_stride = (int)p->axes[2].in_stride;
    const int thread_bytes = c->thread_pixels * in_stride * bytes, threads = pt_loading_threads(t);
    t->span = (t->tile_pixels - 1) * in_stride + t->row.shift_offset[t->row.shifts - 1] + 1;
    if ((int64_t)t->span * c->stage_lines * bytes > MOST_STAGE_BYTES) return false;
    if (t->row.channels_last) {
        t->read_words = 2;
        t->line_threads[0] = t->line_threads[1] = t->line_threads[2] = 0;
        t->stage_pitch = pitch_from(thread_bytes * c->stage_lines / 4, 8, 16);
        t->stage_input_bytes =
            (int)pt_ceil_div(t->span, (int64_t)c->thread_pixels * in_stride) * t->stage_pitch * 4;
        return true;
    }
    if (thread_bytes % 4 != 0) return false;
    t->span = (int)pt_round_up(t->span, t->row.most_load_bytes / bytes);
    t->read_words = (int)pt_gcd(thread_bytes / 4, 4);
    t->stage_pitch = pitch_from((t->span * bytes + 3) / 4, thread_bytes % 32 ? 8 : 4, 16);
    t->stage_input_bytes = c->stage_lines * t->stage_pitch * 4;
    for (int i = 0; i < 3; i++)
        t->line_threads[i] =
            choose_line_threads(threads, t->span * bytes / widths[i], c->stage_lines);
    return true;
}

static bool cut_into_k_tiles(const pt_gpu *gpu, const pt_problem *p, pt_tiling *t) {
    const pt_tile_choice *c = &t->choice;
    const int slices = c->stage_lines / slice_lines(p), mmas = t->tf32_correction ? 2 : 1;
    if (c->stage_lines % slice_lines(p) != 0) return false;
    const int products = slices * t->row.products * mmas * ((c->thread_pixels + 1) / 2);
    if (slices > 1 && (gpu->wgmma ? products : products * t->columns / 16) > MOST_STAGE_PRODUCTS)
        return false;
    t->k_tiles = (int)pt_ceil_div(t->row.lines, (int64_t)c->stage_lines * c->split_k);
    t->stage_weight_bytes = slices * t->row.products * mmas * t->columns * 32;

    const int64_t sweeps = t->row.rolled_rows > 1 ? pt_most_taps(&p->axes[1]) : 1;
    const int run = (t->tf32_correction ? MOST_CORRECTED_PRODUCTS : MOST_ROUNDED_PRODUCTS) /
                    (slices * t->row.taps);
    t->promote_every = t->k_tiles * sweeps > run ? (int)pt_lesser(run, t->k_tiles) : 0;
    return run > 0;
}

/* Producer and store warps start with as many registers as the consumers, and hand over what they
 * can. False if that start is too few for one MMA, which ptxas would refuse. */
static bool share_out_registers(pt_tiling *t) {
    enum { FOR_STORES = 32, FEW_FOR_PRODUCERS = 40, MANY_FOR_PRODUCERS = 56 };
    enum { PLENTY = 128, BESIDE_PRODUCT = 32 };
    const pt_tile_choice *c = &t->choice;
    const int threads = 32 * c->warps, all = threads + pt_extra_threads(t);
    const int each = REGISTER_FILE / (all * c->blocks) / 8 * 8;
    t->registers = (int)pt_lesser(each, MOST_REGISTERS);
    t->producer_registers = t->store_registers = 0;
    if (!c->producer_warps) return true;
    const int for_producers =
        each >= PLENTY && !c->store_warps ? MANY_FOR_PRODUCERS : FEW_FOR_PRODUCERS;
    t->store_registers = c->store_warps * FOR_STORES;
    const int left = each * all - t->store_registers * PT_STORE_THREADS;
    t->registers = (left - for_producers * PT_PRODUCER_THREADS) / threads / 8 * 8;
    t->producer_registers = (left - t->registers * threads) / PT_PRODUCER_THREADS / 8 * 8;
    return t->columns / 2 + BESIDE_PRODUCT <= each;
}

static bool fits_registers(const pt_sum *sum, pt_tiling *t) {
    enum { OVERHEAD = 24, LOADING = 12, SHORT_PRODUCT = 128 /* columns */ };
    const pt_tile_choice *c = &t->choice;
    const int m_tiles = (c->thread_pixels + 1) / 2,
              accumulators = m_tiles * t->row.phases * t->phase_columns / 2;
    const int operands = 4 * m_tiles * (2 * (1 + t->tf32_correction) + (t->row.shifts > 1));
    const int pooled = sum->pool ? c->thread_pixels / t->row.pool[2] * c->channels / 4 : 0;
    const int moments = sum->moments ? 3 * c->channels / 4 : 0;
    if (!share_out_registers(t)) return false;
    t->spare_registers = t->registers - OVERHEAD - (c->producer_warps ? 0 : LOADING) -
                         accumulators * (t->promote_every ? 2 : 1) - operands - pooled - moments;

    /* It takes several short products to keep the tensor cores busy, and each holds its operand. */
    const int two_more = 8 * m_tiles * (1 + t->tf32_correction);
    const bool short_products = m_tiles * t->columns * (1 + t->tf32_correction) <= SHORT_PRODUCT;
    t->mmas_in_flight = short_products && t->spare_registers >= two_more ? 3 : 1;
    return t->spare_registers >= 0;
}

/* As many channels to a round as there is room for; if not even the fewest fit, shorter pieces. */
static bool lay_out_staged_stores(const pt_problem *p, pt_tiling *t) {
    const pt_tile_choice *c = &t->choice;
    const int out_stride = (int)p->axes[2].out_stride, room = c->staging_kb * 1024 / 4;
    const int row_stride = t->row.contiguous ? (int)p->axes[1].out_stride : 1;
    const int slack = c->align + 8;
    if (c->channels % c->warps != 0) return false;
    t->piece =
        (int)pt_round_up((int64_t)t->tile_pixels / t->row.pool[2] * out_stride * row_stride, 32);
    t->piece = (int)pt_lesser(t->piece, (room / c->warps - slack) / 64 * 64);
    t->round_channels = c->warps;
    for (int n = c->warps; n <= c->channels && n <= 4 * c->warps; n += c->warps)
        if (c->channels % n == 0 && n * (t->piece + slack) <= room) t->round_channels = n;
    const bool odd_apart = c->thread_pixels / t->row.pool[2] * out_stride % 2;
    t->staging_pitch = c->align + t->piece + (odd_apart ? 8 : 1);
    return t->piece >= 32;
}

static bool lay_out_bulk_stores(const pt_problem *p, const pt_sum *sum, pt_tiling *t) {
    enum { MOST_WARP_ROWS = 16 };
    const pt_tile_choice *c = &t->choice;
    const int64_t bytes = pt_dtype_bytes(sum->output.dtype), out_stride = p->axes[2].out_stride;
    const int64_t positions = t->tile_pixels / t->row.pool[2] * out_stride * p->axes[1].out_stride;
    const int64_t thread_bytes = c->thread_pixels / t->row.pool[2] * out_stride * bytes;
    t->piece = (int)pt_round_up(pt_ceil_div(positions, c->pieces), c->align);
    t->round_channels = c->channels;
    t->staging_pitch =
        pitch_from((int)((c->align + t->piece) * bytes / 4), thread_bytes % 32 ? 8 : 4, 16);
    return c->channels <= (c->store_warps ? PT_STORE_THREADS : MOST_WARP_ROWS * c->warps) &&
           (c->pieces == 1 || positions >= (int64_t)c->pieces * c->align);
}

static bool lay_out_stores(const pt_problem *p, const pt_sum *sum, pt_tiling *t) {
    t->store_pixels = t->store_channels = 1;
    t->round_channels = t->piece = t->staging_pitch = 0;
    if (t->row.store == PT_STORE_BULK) return lay_out_bulk_stores(p, sum, t);
    if (t->row.store == PT_STORE_STAGED) return lay_out_staged_stores(p, t);
    if (t->row.store == PT_STORE_CHANNELS) {
        t->store_channels = (int)pt_gcd(t->row.store_vector, t->choice.channels / 4);
        return true;
    }
    /* With two vectors to a thread, each instruction would write half of each sector. */
    t->store_pixels = t->choice.thread_pixels / t->row.pool[2] * t->row.phases;
    const int64_t bytes = t->store_pixels * pt_dtype_bytes(sum->output.dtype);
    return bytes == 8 || bytes == 16;
}

static bool lay_out_shared(const pt_gpu *gpu, pt_tiling *t) {
    const pt_tile_choice *c = &t->choice;
    const int64_t room = pt_lesser(gpu->shared_per_block,
                                   gpu->shared_per_multiprocessor / c->blocks - RESERVED_SHARED);
    const int64_t resident = c->resident ? (int64_t)t->k_tiles * t->stage_weight_bytes : 0;
    const int input = t->stage_input_bytes;
    const int pipelined = c->resident ? 0 : t->stage_weight_bytes;
    const int64_t staging = (int64_t)t->round_channels * t->staging_pitch * 4;
    const int carry = t->row.store == PT_STORE_STAGED ? c->channels * c->align * 4 : 0;
    const int mbarriers = 2 * (MOST_STAGES + 1) * 8;
    const int64_t stages = (room - resident - staging - carry - mbarriers) / (input + pipelined);
    if (stages < 2) return false;
    t->stages = (int)pt_lesser(stages, MOST_STAGES);
    t->input_offset = (int)resident + t->stages * pipelined;
    t->staging_offset = t->input_offset + t->stages * input;
    t->carry_offset = t->staging_offset + (int)staging;
    t->mbarrier_offset = t->carry_offset + carry;
    t->shared_bytes = t->mbarrier_offset + mbarriers;
    return true;
}

bool pt_can_number_samples(const pt_problem *p, const pt_sum *sum, double pixels) {
    const double samples = (double)p->samples + 1024; /* with a tile's overhang */
    const double positions = pixels * (double)(p->axes[2].in_stride * p->axes[2].out_stride);
    return samples * fmax(positions, (double)sum->input.strides.sample) < PT_NARROW_LIMIT;
}

void pt_count_tiles(const pt_problem *p, int64_t band_rows, pt_tiling *t) {
    const pt_row *row = &t->row;
    const int64_t rows =
        (t->spans_samples ? p->samples : 1) * row->planes * pt_ceil_div(row->rows, band_rows);
    t->band_rows = band_rows;
    t->tiles = pt_ceil_div((rows - 1) * row->pitch + p->axes[2].count, t->tile_pixels);
}

int64_t pt_partial_bytes(const pt_tiling *t) {
    if (t->choice.split_k == 1) return 0;
    return t->origins * t->tiles * t->choice.split_k * t->tile_pixels * t->row.phases *
           t->phase_columns * 4;
}

bool pt_lay_out_grid(const pt_problem *p, const pt_sum *sum, pt_tiling *t) {
    const pt_row *row = &t->row;
    const pt_tile_choice *c = &t->choice;
    pt_count_tiles(p, 1, t);
    t->channel_tiles = pt_ceil_div(p->out_channels, c->channels);
    const int64_t sets = t->channel_tiles * row->outer_phases[0] * row->outer_phases[1] * p->groups;
    t->weight_sets = sets * (p->weight.sample ? p->samples : 1);
    t->origins = sets * (t->spans_samples ? 1 : p->samples);
    return (double)t->origins * c->split_k * t->k_tiles * c->stage_lines < PT_NARROW_LIMIT &&
           pt_partial_bytes(t) + pt_realigned_bytes(p, sum) <= MOST_SCRATCH_BYTES;
}

bool pt_shape_stages(const pt_gpu *gpu, const pt_problem *p, const pt_sum *sum, pt_tiling *t) {
    const pt_tile_choice *c = &t->choice;
    t->tf32_correction = p->dtype == POLYTAP_FLOAT32 && p->math == POLYTAP_MATH_FP32;
    t->tile_pixels = 8 * c->warps * c->thread_pixels;
    t->phase_columns = (int)pt_round_up((int64_t)t->row.rolled_rows * c->channels, 8);
    t->columns = t->phase_columns * (t->row.merged ? t->row.phases : 1);
    t->async_store = gpu->bulk_copy && t->row.store == PT_STORE_BULK;
    t->stagger = c->warps > 4 && c->blocks == 1 && !c->producer_warps;
    if (t->columns > 256 || c->thread_pixels % t->row.pool[2] != 0) return false;
    return cut_into_k_tiles(gpu, p, t) && fits_registers(sum, t) && lay_out_lines(p, t);
}

bool pt_place_tiling(const pt_gpu *gpu, const pt_problem *p, const pt_sum *sum, pt_tiling *t) {
    return lay_out_stores(p, sum, t) && lay_out_shared(gpu, t);
}
