/* Launches kernels/pack.cu, and then kernels/attention.cu. */
#include "attention.h"

#include "core/arithmetic.h"
#include "core/error.h"
#include "core/tensor.h"
#include "cuda/family.h"
#include "kernels/arguments.h"

#include <string.h>

enum { THREADS = 256, PRODUCER_THREADS = 128, SLOTS = 10, MOST_CHUNKS = 4, VECTOR_BYTES = 16 };

static int64_t chunks_of(const polytap_tensor *t) { return pt_ceil_div(t->sizes[3], PT_CHUNK); }
static int64_t tiles_of(const polytap_tensor *t) { return pt_ceil_div(t->sizes[2], PT_TOKENS); }

static polytap_status check(const pt_gpu *gpu, const pt_attention *a) {
    const polytap_tensor *q = a->queries;
    if (!gpu->wgmma || q->dtype == POLYTAP_FLOAT32 || chunks_of(q) > MOST_CHUNKS)
        return pt_fail(POLYTAP_UNSUPPORTED,
                       "attention needs wgmma, 16 bits and at most %d channels, but the queries "
                       "are %s %s, and %s %s",
                       MOST_CHUNKS * PT_CHUNK, pt_dtype_name(q->dtype), PT_SHAPE(q), gpu->name,
                       gpu->wgmma ? "has it" : "runs without it");
    if (pt_greater(q->sizes[2], a->keys->sizes[2]) >= PT_NARROW_LIMIT)
        return pt_fail(POLYTAP_UNSUPPORTED, "attention of %s to %s has too many tokens",
                       PT_SHAPE(q), PT_SHAPE(a->keys));
    return POLYTAP_OK;
}

static void describe(pt_launch *launch, pt_heads *to, const polytap_tensor *t, pt_memory memory) {
    pt_point(launch, &to->data, (pt_address){.memory = memory});
    memcpy(to->strides, t->strides, sizeof to->strides);
    to->tokens = (int32_t)t->sizes[2];
}

/* Both kernels have these arguments, and a block for each tile of `tiled`. */
static pt_launch *start_launch(pt_open_launch *open, pt_attention_args *args, const pt_attention *a,
                               const polytap_tensor *tiled) {
    pt_launch *launch = pt_start_launch(open, args, sizeof *args);
    describe(launch, &args->queries, a->queries, PT_THE_INPUT);
    describe(launch, &args->keys, a->keys, PT_THE_WEIGHT);
    describe(launch, &args->values, a->values, PT_THE_BIAS);
    describe(launch, &args->output, a->output, PT_THE_OUTPUT);
    pt_point(launch, (const void *)&args->packed, (pt_address){.memory = PT_IN_WORKSPACE});
    args->heads = pt_divisor_of(tiled->sizes[1]);
    args->tiles = pt_divisor_of(tiles_of(tiled));
    args->scale = a->scale;
    launch->threads = THREADS;
    launch->blocks = tiled->sizes[0] * tiled->sizes[1] * tiles_of(tiled);
    return launch;
}

static void begin_prelude(pt_prelude *prelude, const pt_gpu *gpu, const pt_attention *a) {
    pt_begin_prelude(prelude, gpu, THREADS);
    pt_define(prelude, "WIDE", false);
    pt_define(prelude, "FIRST_AXIS", 0);
    pt_define(prelude, "TYPE", a->queries->dtype);
    pt_define(prelude, "CHANNELS", (int)a->queries->sizes[3]);
}

static polytap_status add_packing(pt_program *program, const pt_attention *a) {
    pt_attention_args args;
    pt_open_launch open;
    const pt_launch *launch = start_launch(&open, &args, a, a->keys);
    pt_reserve(program, launch->blocks * 2 * chunks_of(a->keys) * PT_STAGE * VECTOR_BYTES);
    pt_prelude prelude;
    begin_prelude(&prelude, program->gpu, a);
    pt_end_prelude(&prelude, "cuda/attention/kernels/pack.cu");
    return pt_add_launch(program, launch, &prelude, "pt_pack_keys_and_values");
}

polytap_status pt_add_attention(pt_program *program, const pt_attention *a) {
    PT_TRY(check(program->gpu, a));
    PT_TRY(add_packing(program, a));
    pt_attention_args args;
    pt_open_launch open;
    pt_launch *launch = start_launch(&open, &args, a, a->queries);
    launch->threads += PRODUCER_THREADS;
    launch->shared_bytes = ((int)chunks_of(a->queries) + SLOTS) * PT_STAGE * VECTOR_BYTES +
                           2 * SLOTS * (int)sizeof(uint64_t);
    pt_prelude prelude;
    begin_prelude(&prelude, program->gpu, a);
    pt_define(&prelude, "EXTRA_THREADS", PRODUCER_THREADS);
    pt_define(&prelude, "SLOTS", SLOTS);
    pt_define_mma(&prelude, program->gpu, PT_TOKENS);
    pt_end_prelude(&prelude, "cuda/attention/kernels/attention.cu");
    pt_write(&program->explanation, "kernel: attention on wgmma, %d queries a block\n", PT_TOKENS);
    return pt_add_launch(program, launch, &prelude, "pt_attention");
}
