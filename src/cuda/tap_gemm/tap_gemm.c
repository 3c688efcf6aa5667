/* Launches kernels/tap_gemm.cu. */
#include "core/arithmetic.h"
#include "core/error.h"
#include "cuda/runtime/memo.h"
#include "tiling.h"

#include <inttypes.h>

/* Samples are apart in memory, so positions that run through several are never contiguous. */
static bool is_contiguous(const pt_tiling *t) { return t->row.contiguous && !t->spans_samples; }

static void define_row(pt_prelude *prelude, const pt_row *row) {
    pt_define(prelude, "PHASES", row->phases);
    pt_define_list(prelude, "PHASE_OFFSETS", row->phase_offset, row->phases);
    pt_define_list(prelude, "PHASE_FIRST_TAPS", row->phase_first_tap, row->phases);
    pt_define(prelude, "ROW_TAPS", row->taps);
    pt_define(prelude, "ROW_CHUNKS", row->chunks);
    pt_define(prelude, "SHIFTS", row->shifts);
    pt_define_list(prelude, "SHIFT_OFFSETS", row->shift_offset, row->shifts);
    pt_define(prelude, "PRODUCTS", row->products);
    pt_define_list(prelude, "PRODUCT_PHASES", row->product_phase, row->products);
    pt_define_list(prelude, "PRODUCT_TAPS", row->product_tap, row->products);
    pt_define_list(prelude, "PRODUCTS_AT", row->product_at,
                   row->shifts * (row->merged ? 1 : row->phases));
    pt_define(prelude, "LOAD_BYTES", row->most_load_bytes);
    pt_define(prelude, "CHANNELS_LAST", row->channels_last);
    pt_define(prelude, "LINE_SHIFT", row->line_shift);
    pt_define(prelude, "POOL_D", row->pool[0]);
    pt_define(prelude, "POOL_H", row->pool[1]);
    pt_define(prelude, "POOL_W", row->pool[2]);
    pt_define(prelude, "ROLLED_ROWS", row->rolled_rows);
    pt_define(prelude, "HAS_HOLES", row->holes);
    pt_define_list(prelude, "OUTER_PHASES", row->outer_phases, 2);
    pt_define_list(prelude, "FIRST_OUTPUTS", row->first_output, 2);
}

/* Enough for each thread of a block that packs weights to have a column. */
static int packed_slices(const pt_tiling *t) {
    return (int)pt_ceil_div(8 * (int64_t)t->choice.warps, t->columns);
}

static void define_tiles(pt_prelude *prelude, const pt_tiling *t) {
    const pt_tile_choice *c = &t->choice;
    pt_define(prelude, "BLOCKS_PER_SM", c->blocks);
    pt_define(prelude, "PRODUCER_THREADS", c->producer_warps * PT_PRODUCER_THREADS);
    pt_define(prelude, "STORE_THREADS", c->store_warps * PT_STORE_THREADS);
    pt_define(prelude, "STORE_REGISTERS", t->store_registers);
    pt_define(prelude, "CONSUMER_REGISTERS", t->registers);
    pt_define(prelude, "PRODUCER_REGISTERS", t->producer_registers);
    pt_define(prelude, "MOST_MMAS_IN_FLIGHT", t->mmas_in_flight);
    pt_define(prelude, "THREAD_PIXELS", c->thread_pixels);
    pt_define(prelude, "TILE_CHANNELS", c->channels);
    pt_define(prelude, "TF32_CORRECTION", t->tf32_correction);
    pt_define(prelude, "SPANS_SAMPLES", t->spans_samples);
    pt_define(prelude, "STAGE_LINES", c->stage_lines);
    pt_define(prelude, "STAGES", t->stages);
    pt_define(prelude, "K_TILES", t->k_tiles);
    pt_define(prelude, "PROMOTE_EVERY", t->promote_every);
    pt_define(prelude, "STAGGER", t->stagger);
    pt_define(prelude, "RESIDENT", c->resident);
    pt_define(prelude, "STAGE_PIXELS", t->span);
    pt_define(prelude, "STAGE_PITCH", t->stage_pitch);
    pt_define(prelude, "STAGE_INPUT_BYTES", t->stage_input_bytes);
    pt_define(prelude, "SPLIT_K", c->split_k);
    pt_define(prelude, "PACKED_SLICES", packed_slices(t));
    pt_define(prelude, "BULK_STORE", t->row.store == PT_STORE_BULK);
    pt_define(prelude, "STAGED_STORE", t->row.store == PT_STORE_STAGED);
    pt_define(prelude, "STORE_PIXELS", t->store_pixels);
    pt_define(prelude, "STORE_CHANNELS", t->store_channels);
    pt_define(prelude, "READ_WORDS", t->read_words);
    pt_define(prelude, "CONTIGUOUS", is_contiguous(t));
    pt_define(prelude, "ROUND_CHANNELS", t->round_channels);
    pt_define(prelude, "PIECE", t->piece);
    pt_define(prelude, "STORE_ALIGN", c->align);
    pt_define(prelude, "STAGING_PITCH", t->staging_pitch);
    pt_define(prelude, "INPUT_OFFSET", t->input_offset);
    pt_define(prelude, "STAGING_OFFSET", t->staging_offset);
    pt_define(prelude, "CARRY_OFFSET", t->carry_offset);
    pt_define(prelude, "MBARRIER_OFFSET", t->mbarrier_offset);
    pt_define_list(prelude, "LINE_THREADS", t->line_threads, 3);
}

/* A stage is visited in up to three places, each with every width of vector. */
static int64_t step_uses_before(const pt_tiling *t) {
    const int threads = pt_loading_threads(t), places = t->choice.producer_warps ? 1 : 3;
    if (t->row.channels_last)
        return places * pt_ceil_div((int64_t)t->span * t->choice.stage_lines, threads);
    int64_t uses = 0;
    for (int i = 0; i < 3; i++)
        uses += (1 + t->choice.stage_lines * t->line_threads[i] / threads) * (i == 0 ? 8 : 2);
    return places * uses;
}

static int64_t step_uses_after(const pt_problem *p, const pt_tiling *t) {
    enum { STAGED_USES = 40 };
    if (t->row.store == PT_STORE_STAGED) return STAGED_USES;
    const int64_t retired = t->row.rolled_rows > 1 ? p->axes[1].out_stride : 1;
    return retired * t->choice.thread_pixels / t->row.pool[2] * t->row.phases * t->choice.channels /
           4;
}

/* An output that floods L2 would push out the input between one reading of it and the next. */
static bool should_evict_output(const pt_problem *p, const pt_sum *sum, const pt_tiling *t) {
    enum { FLOOD_BYTES = 256 << 20 };
    const double planes = (double)p->samples * (double)p->groups * (double)pt_dtype_bytes(p->dtype);
    const double input = planes * (double)p->in_channels * (double)pt_volume(sum->input.size);
    const double output = planes * (double)p->out_channels * (double)pt_volume(sum->output.size);
    const double readings =
        (double)t->channel_tiles * (double)(p->axes[0].kernel * p->axes[1].kernel);
    return output > FLOOD_BYTES && output > 4 * input && (readings - 1) * input > output / 8;
}

static pt_tile_grid grid_of(const pt_problem *p, const pt_sum *sum, const pt_tiling *t) {
    const pt_row *row = &t->row;
    const int64_t *size = sum->output.size;
    pt_tile_grid grid = {.channel_tiles = pt_divisor_of(t->channel_tiles),
                         .strips = pt_divisor_of(t->strips),
                         .groups = pt_divisor_of(p->groups),
                         .strip_tiles = (int32_t)(t->tiles / t->strips),
                         .longer_strips = (int32_t)(t->tiles % t->strips),
                         .load_bytes = row->load_bytes,
                         .evict_output = should_evict_output(p, sum, t),
                         .samples = t->spans_samples ? (int32_t)p->samples : 1,
                         .pitch = pt_divisor_of(row->pitch),
                         .band_rows = (int32_t)t->band_rows,
                         .rows = pt_divisor_of(pt_ceil_div(row->rows, t->band_rows)),
                         .planes = pt_divisor_of(row->planes),
                         .in_pitch = pt_divisor_of(row->pitch * p->axes[2].in_stride),
                         .width = pt_divisor_of(size[2])};
    for (int a = 0; a < 3; a++) grid.sum_size[a] = (int32_t)p->axes[a].out_size;

    int64_t stride = size[2];
    for (int a = 1; a >= 0; a--) {
        const int64_t out_stride = p->axes[a].out_stride;
        const int64_t extent = is_contiguous(t) ? size[a] : pt_ceil_div(size[a], out_stride);
        grid.first_position += (int32_t)(row->first_output[a] * stride);
        grid.position_strides[1 + a] = (int32_t)(is_contiguous(t) ? out_stride * stride : stride);
        *(a == 0 ? &grid.position_planes : &grid.position_rows) = pt_divisor_of(extent);
        stride *= extent;
    }
    grid.position_strides[0] = (int32_t)stride;
    grid.positions = (int32_t)(stride * grid.samples);
    return grid;
}

static void explain(pt_program *program, const pt_sum *sum, const pt_tiling *t) {
    const pt_tile_choice *c = &t->choice;
    pt_draft *lines = &program->explanation;
    const char *stores = sum->output.where == PT_NOWHERE   ? "nothing"
                         : t->row.store == PT_STORE_BULK   ? "in bulk"
                         : t->row.store == PT_STORE_STAGED ? "staged rows"
                         : t->row.store == PT_STORE_ROWS   ? "row vectors"
                         : t->store_channels > 1           ? "channel vectors"
                                                           : "single elements";
    pt_write(lines, "kernel: tap GEMM on %s, %s weights, loads along %s, stores %s%s%s%s%s%s\n",
             program->gpu->wgmma ? "wgmma" : "mma.sync", c->resident ? "resident" : "pipelined",
             t->row.channels_last ? "channels" : "rows", stores,
             c->store_warps      ? ", producer and store warps"
             : c->producer_warps ? ", producer warps"
                                 : "",
             t->row.rolled_rows > 1 ? ", rolled rows" : "", c->split_k > 1 ? ", split-K" : "",
             sum->moments ? ", moments" : "", sum->pool ? ", max-pool" : "");
    pt_write(lines, "tiles: %d pixels by %d channels; %" PRId64 " blocks of %d warps, %d at once\n",
             t->tile_pixels, c->channels, t->origins * t->strips * c->split_k, c->warps, c->blocks);
    pt_write(lines, "sum: %" PRId64 " lines of %d products, in a ring of %d stages of %d lines\n",
             t->row.lines, t->row.products, t->stages, c->stage_lines);
    pt_write(lines, "memory: %d-byte loads, stores aligned to %d bytes, %d bytes shared\n",
             t->row.load_bytes,
             (c->align ? c->align : t->store_pixels * t->store_channels) *
                 (int)pt_dtype_bytes(sum->output.dtype),
             t->shared_bytes);
}

static uint64_t layout_of(const pt_problem *p, const pt_tiling *t, const pt_prelude *source) {
    const int64_t sets[] = {(int64_t)source->hash, t->channel_tiles, p->out_channels, p->groups,
                            p->weight.group,       p->weight.sample};
    return pt_key_of(sets, PT_COUNT(sets)).hash;
}

static polytap_status add_packing(pt_builder *builder, const pt_tiling *t, pt_launch launch,
                                  pt_prelude *source) {
    pt_divisor *strips = &((pt_tap_gemm_args *)launch.args)->grid.strips, usual = *strips;
    const int slice_lines = builder->problem->dtype == POLYTAP_FLOAT32 ? 8 : 16;
    const int64_t slices =
        (int64_t)t->choice.split_k * t->k_tiles * t->choice.stage_lines / slice_lines;
    *strips = pt_divisor_of(pt_ceil_div(slices, packed_slices(t)));
    launch.blocks = t->weight_sets * strips->value;
    launch.shared_bytes = 0;
    const polytap_status status =
        pt_add_launch(builder->program, &launch, source, "pt_pack_weights");
    *strips = usual;
    return status;
}

polytap_status pt_add_tap_gemm(pt_builder *builder, const pt_sum *sum, const pt_tiling *t) {
    const pt_problem *p = builder->problem;
    pt_program *program = builder->program;
    if (sum->moments) pt_reserve_moments(builder, t->strips * t->choice.warps);
    pt_tap_gemm_args args;
    pt_open_launch open;
    pt_launch *launch = pt_start_launch(&open, &args, offsetof(pt_tap_gemm_args, parameters));
    pt_set_layer_args(launch, &args.layer, p, &sum->input, &sum->output);
    pt_set_norm_args(launch, &args.norm, builder);
    args.grid = grid_of(p, sum, t);
    launch->threads = 32 * t->choice.warps;
    launch->blocks = t->origins * t->strips * t->choice.split_k;
    pt_point(launch, &args.partial_sums,
             (pt_address){PT_IN_WORKSPACE, .offset = pt_reserve(program, pt_partial_bytes(t))});
    launch->shared_bytes = t->shared_bytes;

    pt_prelude prelude;
    pt_step_writer steps = {&prelude, launch, args.parameters, 0};
    pt_begin_prelude(&prelude, program->gpu, launch->threads);
    pt_define_layer(&prelude, p, &sum->output);
    pt_define_sum(&steps, p, step_uses_before(t));
    pt_define_prefetches(&steps, p->then.at, sum->steps);
    pt_define_steps(&steps, "THEN_STEPS", p->then.at, sum->steps, step_uses_after(p, t));
    pt_define_signs(&steps, p->then.at, sum->pool ? p->pool_at : 0);
    pt_end_steps(&steps);
    pt_define(&prelude, "MAY_REALIGN", pt_may_realign(p));
    pt_define(&prelude, "HAS_POOL", sum->pool);
    pt_define(&prelude, "BIAS", sum->bias);
    pt_define(&prelude, "HAS_THEN_STEPS", sum->steps > 0);
    pt_define(&prelude, "HAS_MOMENTS", sum->moments);
    pt_define(&prelude, "HAS_OUTPUT", sum->output.where != PT_NOWHERE);
    pt_define(&prelude, "WEIGHT_PER_SAMPLE", p->weight.sample != 0);
    pt_define(&prelude, "PEER_LINES", pt_gcd(p->in_channels, t->choice.stage_lines));
    pt_define(&prelude, "OUT_STRIDE", p->axes[2].out_stride);
    pt_define(&prelude, "IN_STRIDE", p->axes[2].in_stride);
    define_row(&prelude, &t->row);
    define_tiles(&prelude, t);
    pt_define_mma(&prelude, program->gpu, t->columns);
    pt_end_prelude(&prelude, "cuda/tap_gemm/kernels/tap_gemm.cu");

    explain(program, sum, t);
    if (!t->choice.resident) {
        const int64_t bytes =
            t->weight_sets * t->choice.split_k * t->k_tiles * t->stage_weight_bytes;
        pt_point(launch, &args.packed_weights,
                 (pt_address){PT_PACKED_WEIGHT, .offset = pt_reserve(program, bytes)});
        /* A pool's signs are packed with the weights, and may change while those do not. */
        if (!sum->pool)
            program->packing = (pt_packed_form){layout_of(p, t, &prelude), .bytes = (size_t)bytes};
        PT_TRY(add_packing(builder, t, *launch, &prelude));
    }
    if (sum->input.where == PT_IN_WORKSPACE)
        PT_TRY(pt_add_realignment(builder, &sum->input, launch, &prelude));
    launch->threads += pt_extra_threads(t);
    PT_TRY(pt_add_launch(program, launch, &prelude, "pt_tap_gemm"));
    if (t->choice.split_k == 1) return POLYTAP_OK;
    launch->blocks /= t->choice.split_k;
    launch->threads = 32 * t->choice.warps;
    return pt_add_launch(program, launch, &prelude, "pt_reduce_split_k");
}
