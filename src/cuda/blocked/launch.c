/* Launches kernels/pack.cu and kernels/blocked.cu. */
#include "launch.h"

#include "core/arithmetic.h"
#include "core/error.h"
#include "cuda/runtime/memo.h"
#include "steps.h"

#include <inttypes.h>
#include <string.h>

static void begin_prelude(pt_prelude *prelude, const pt_gpu *gpu, const pt_blocked_tiling *t,
                          int threads) {
    pt_begin_prelude(prelude, gpu, threads);
    pt_define(prelude, "TYPE", t->problems[0]->dtype);
    pt_define(prelude, "WIDE", 0);
}

/* ---- Weights ---- */

static pt_blocked_packing describe_packing(const pt_blocked_tiling *t, int c) {
    const pt_problem *p = t->problems[c];
    const pt_blocked_conv *conv = &t->convs[c];
    pt_blocked_packing packing = {.weight.strides = p->weight,
                                  .in_channel_stride = p->weight_in_channel,
                                  .vectors = conv->column_tiles * t->columns * conv->chunks *
                                             conv->chunk_planes * pt_blocked_taps(conv),
                                  .in_channels = conv->in_channels,
                                  .out_channels = conv->out_channels,
                                  .run = t->run,
                                  .chunk_planes = pt_divisor_of(conv->chunk_planes),
                                  .chunks = pt_divisor_of(conv->chunks),
                                  .columns = pt_divisor_of(t->columns),
                                  .phase_columns = pt_divisor_of(conv->phase_columns)};
    for (int a = 0; a < 3; a++) {
        packing.first_tap[a] = pt_axis_phase(&p->axes[a], 0).first_tap;
        packing.tap_stride[a] = p->axes[a].tap_stride;
        packing.taps[a] = pt_divisor_of(conv->axes[a].taps);
        packing.phases[a] = pt_divisor_of(conv->axes[a].phases);
    }
    return packing;
}

static polytap_status add_packing(pt_program *program, const pt_blocked_tiling *t,
                                  pt_address *packed) {
    enum { THREADS = 256 };
    pt_blocked_pack_args args;
    pt_open_launch open;
    pt_launch *launch = pt_start_launch(&open, &args, sizeof args);
    int64_t vectors = 0;
    for (int c = 0; c < t->count; c++) {
        args.of[c] = describe_packing(t, c);
        vectors += args.of[c].vectors;
        pt_point(launch, &args.of[c].weight.data, (pt_address){PT_THE_WEIGHT, .set = c});
    }
    *packed = (pt_address){PT_PACKED_WEIGHT, .offset = pt_reserve(program, 16 * vectors)};
    pt_point(launch, &args.packed, *packed);
    launch->threads = THREADS;
    launch->blocks = pt_ceil_div(vectors, THREADS);

    /* The arguments decide the layout, and their pointers are still null. */
    int64_t words[sizeof args / sizeof(int64_t)];
    memcpy(words, &args, sizeof args);
    program->packing =
        (pt_packed_form){pt_key_of(words, PT_COUNT(words)).hash, .bytes = 16 * (size_t)vectors};

    pt_prelude prelude;
    begin_prelude(&prelude, program->gpu, t, THREADS);
    pt_define(&prelude, "FIRST_AXIS", 0);
    pt_define(&prelude, "PARAMETERS", 1);
    pt_end_prelude(&prelude, "cuda/blocked/kernels/pack.cu");
    return pt_add_launch(program, launch, &prelude, "pt_pack_blocked");
}

/* ---- The kernel ---- */

static void define_tiles(pt_prelude *prelude, const pt_blocked_tiling *t) {
    pt_write(&prelude->text, "#define CONVS");
    for (const pt_blocked_conv *c = t->convs; c < t->convs + t->count; c++) {
        pt_write(&prelude->text, " {{");
        for (const pt_blocked_axis *a = c->axes; a < c->axes + 3; a++)
            pt_write(&prelude->text, "{%d, %d, %d, %d, %d, %d, %d, %d},", a->taps, a->stride,
                     a->dilation, a->first_shift, a->strands, a->length, a->phases, a->origin);
        pt_write(&prelude->text, "}, %d, %d, %d, %d, %d, %d, %d, %d},", c->in_channels,
                 c->out_channels, c->phase_columns, c->column_tiles, c->chunks, c->chunk_planes,
                 c->slabs, c->stage_taps);
    }
    pt_write(&prelude->text, "\n");
    pt_define(prelude, "UNIT", t->count == 2);
    pt_define(prelude, "FIRST_AXIS", t->first_axis);
    pt_define(prelude, "PADDING_MODE", t->problems[0]->padding_mode);
    pt_define(prelude, "RUN", t->run);
    pt_define(prelude, "FLAT", t->flat);
    pt_define(prelude, "PATCHES", t->patches);
    pt_define(prelude, "PATCH_AXIS", t->patch_axis);
    pt_define(prelude, "WARPGROUP_AXIS", t->warpgroup_axis);
    pt_define_list(prelude, "TILE_STRIDES", t->tile_strides, 3);
    pt_define(prelude, "BUFFERS", t->buffers);
    pt_define(prelude, "BUFFER_BYTES", t->buffer_bytes);
    pt_define(prelude, "HOLDS_INPUT", t->holds_input);
    pt_define(prelude, "LATER_CHUNKS", t->later_chunks);
    pt_define(prelude, "IN_FLIGHT", t->in_flight);
    pt_define(prelude, "STATISTIC", t->statistic.kind);
    pt_define(prelude, "FOLD", pt_blocked_fold(t));
    pt_define(prelude, "SLOTS", t->slots);
    pt_define(prelude, "SLOT_BYTES", t->slot_bytes);
    pt_define(prelude, "KEEPS_WEIGHTS", t->keeps_weights);
    pt_define(prelude, "BLOCKS_PER_SM", t->blocks_per_sm);
    pt_write(&prelude->text, "#define UNROLL_STAGES %s\n", t->unrolls ? "UNROLL" : "NO_UNROLL");
    pt_define(prelude, "GATHERS", t->gathers);
    pt_define(prelude, "STORES_RUNS", t->stores_runs);
}

static void explain(pt_program *program, const pt_blocked_tiling *t) {
    static const char *const statistics[] = {"", ", gathers moments", ", sums squares"};
    pt_draft *lines = &program->explanation;
    pt_write(lines, "kernel: blocked%s on %s, %s, stores %s%s\n", t->count == 2 ? " unit" : "",
             program->gpu->wgmma ? "wgmma" : "mma.sync",
             t->gathers ? "gathers channels" : "copies vectors",
             t->stores_runs ? "channel vectors" : "single elements", statistics[t->statistic.kind]);
    pt_write(lines,
             "tiles: %dx%dx%d pixels by %d columns; %" PRId64 " blocks of %d warps, %d at once\n",
             t->tile_size[0], t->tile_size[1], t->tile_size[2], t->columns, pt_blocked_blocks(t),
             4 * t->warpgroups, t->blocks_per_sm);
    pt_write(lines,
             "sum: %d chunks of %d planes in %d buffers; %d rounds; weights %s %d x %d bytes\n",
             t->convs->chunks, t->convs->chunk_planes, t->buffers, t->rounds,
             t->keeps_weights ? "kept in" : "in a ring of", t->slots, t->slot_bytes);
}

polytap_status pt_add_blocked(pt_program *program, const pt_blocked_tiling *t,
                              const pt_gathered *gathered) {
    pt_address packed;
    PT_TRY(add_packing(program, t, &packed));

    const int last = t->count - 1;
    pt_blocked_args args;
    pt_open_launch open;
    pt_launch *launch = pt_start_launch(&open, &args, offsetof(pt_blocked_args, parameters));
    args.input.strides = pt_blocked_strides(t, t->problems[0]->input);
    args.output.strides = pt_blocked_strides(t, t->problems[last]->output);
    pt_point(launch, &args.input.data, (pt_address){.memory = PT_THE_INPUT});
    pt_point(launch, &args.output.data, (pt_address){PT_THE_OUTPUT, .set = last});
    pt_point(launch, (const void *)&args.weights, packed);
    for (int a = 0; a < 3; a++) {
        for (int i = 0; i < 3; i++) args.sizes[i][a] = (int32_t)t->sizes[i][a];
        args.tiles[a] = pt_divisor_of(t->tiles[a]);
    }
    args.rounds = t->rounds;
    args.column_blocks = pt_divisor_of(t->convs->column_tiles / t->rounds);
    args.section_tiles = (int32_t)(t->tile_count / t->sections);
    if (gathered) {
        args.statistic.strides = pt_blocked_strides(t, gathered->strides);
        args.statistic_scale = gathered->scale;
        pt_point(launch, &args.statistic.data, gathered->place);
    }
    args.walkers = pt_divisor_of(t->walkers);
    launch->blocks = pt_blocked_blocks(t);
    launch->threads = 128 * t->warpgroups;
    launch->shared_bytes = t->shared_bytes;

    pt_prelude prelude;
    begin_prelude(&prelude, program->gpu, t, launch->threads);
    pt_define_blocked_steps(&(pt_step_writer){&prelude, launch, args.parameters, 0}, t);
    define_tiles(&prelude, t);
    pt_define_mma(&prelude, program->gpu, t->columns);
    pt_end_prelude(&prelude, "cuda/blocked/kernels/blocked.cu");
    explain(program, t);
    return pt_add_launch(program, launch, &prelude, "pt_blocked");
}
