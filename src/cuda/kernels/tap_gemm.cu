/* The sum over taps on tensor cores: pixels are the rows of a matrix product, and output channels
 * its columns. A block walks a strip of consecutive tiles for one set of CHANNELS channels, while a
 * ring of STAGES buffers fills ahead of it, from one tile into the next. */
#include "tile_load.h"
#include "tile_multiply.h"
#include "tile_parts.h"
#if ROLLED
#include "tile_roll.h"
#elif STREAM
#include "tile_stream.h"
#elif MAPPED
#include "tile_mapped.h"
#else
#include "tile_store.h"
#endif

/* Shared memory starts with the weights: all of them if RESIDENT, else a ring like the input's. */
DEVICE uint32_t *weight_buffer(int i) {
    return (uint32_t *)shared_memory() + i * STAGE_WEIGHT_WORDS;
}
DEVICE uint64_t *stage_signal(int i) { return (uint64_t *)(shared_memory() + SIGNAL_OFFSET) + i; }

typedef struct loader {
    cursor next, arriving; /* the stage to request, and the one to apply `before` steps to */
    int end_tile;

} loader;

DEVICE void request_stage(arguments args, const block *b, loader *l) {
    cursor *c = &l->next;
    if (c->tile < l->end_tile) {
        visit_stage(args, b, c, REQUEST);
        if (!RESIDENT)
            start_bulk_copy(4 * STAGE_WEIGHT_WORDS, weight_buffer(c->buffer),
                            packed_slice(args, b, (b->first_stage + c->stage) * STAGE_SLICES),
                            stage_signal(c->buffer));
        commit_stage(stage_signal(c->buffer));
    } else commit_stage(0);
    advance(args, b, c);
}

/* Applies the `before` steps to the stage that will be multiplied next. */
DEVICE void ready_stage(arguments args, const block *b, loader *l) {
    cursor *c = &l->arriving;
    if (!HAS_BEFORE_STEPS || c->tile >= l->end_tile) return;
    WAIT_FOR_STAGE(STAGES - 2, stage_signal(c->buffer), c->lap);
    visit_stage(args, b, c, APPLY_STEPS);
    advance(args, b, c);
}

DEVICE loader open_loader(arguments args, const block *b) {
    loader l = {first_cursor(args, b), first_cursor(args, b), first_tile_of(args, b->strip + 1)};
    if (thread_index() < STAGES) init_signal(stage_signal(thread_index()), !RESIDENT);
    publish_shared();
    sync_block();
    NO_UNROLL
    for (int i = 0; i < STAGES - 1; i++) request_stage(args, b, &l);
    if (RESIDENT) {
        pack_slices(args, b, b->first_stage * STAGE_SLICES, b->stages * STAGE_SLICES,
                    weight_buffer(0));
        publish_shared();
    }
    ready_stage(args, b, &l);
    return l;
}

/* Sums all the lines of one pass over one tile, on top of the last pass if ROLLED. */
DEVICE void multiply_pass(arguments args, const block *b, loader *l, sums *total) {
    sums run;
    sums *products = RUN_STAGES ? &run : total;
    NO_UNROLL
    for (int stage = 0; stage < b->stages; stage++) {
        const int buffer = next_buffer(l->next.buffer);
        WAIT_FOR_STAGE(STAGES - 2, stage_signal(buffer), l->next.lap - (buffer > 0));
        sync_block(); /* this stage has arrived, and nobody reads the last one any more */

        /* Half of the warps load before they multiply and half after, so that one half keeps the
         * tensor cores busy while the other works out addresses. */
        const bool early = STAGGER && warp_index() / 4 % 2 == 0;
        if (early || !STAGGER) request_stage(args, b, l);
        if (early) ready_stage(args, b, l);
        const int place_in_run = RUN_STAGES ? stage % GREATER(RUN_STAGES, 1) : stage;
        start_multiply(input_buffer(buffer), weight_buffer(RESIDENT ? stage : buffer),
                       place_in_run > 0 || (ROLLED && !RUN_STAGES), products);
        finish_multiply(products);
        if (!early && STAGGER) request_stage(args, b, l);
        if (!early) ready_stage(args, b, l);
        if (RUN_STAGES && (place_in_run == RUN_STAGES - 1 || stage == b->stages - 1))
            add_run(total, &run, ROLLED || stage >= RUN_STAGES);
    }
}

#if ROLLED
DEVICE void tap_gemm(arguments args) {
    const block b = find_block(args, block_index(), 0);
    loader l = open_loader(args, &b);
    const writer out = open_writer(args, &b);
    sums s = {{{0.0F}}};
    NO_UNROLL
    for (int tile = first_tile_of(args, b.strip); tile < l.end_tile; tile++) {
        NO_UNROLL
        for (int pass = 0; pass < passes_of(args); pass++) {
            multiply_pass(args, &b, &l, &s);
            retire_rows(args, &b, &out, tile, pass, &s);
        }
    }
}

#elif PARTS > 1 /* Each strip is one tile, of one pass. */
DEVICE void tap_gemm(arguments args) {
    const block b = find_block(args, block_index() / PARTS, block_index() % PARTS);
    loader l = open_loader(args, &b);
    sums s;
    multiply_pass(args, &b, &l, &s);
    store_part(args, &s);
}

DEVICE void join_parts(arguments args) {
    const block b = find_block(args, block_index(), 0);
    writer out = open_writer(args, &b);
    sums s = add_parts(args);
    results r;
    take_results(&r, &s, 0, 0);
    store_tile(args, &b, &out, b.strip, &r);
    close_writer();
}
KERNEL(join_parts, THREADS, 1)

#else
DEVICE void tap_gemm(arguments args) {
    const block b = find_block(args, block_index(), 0);
    loader l = open_loader(args, &b);
    writer out = open_writer(args, &b);
    tally moments = {{{0.0F, 0.0F, 0.0F}}, 0.0F};
    NO_UNROLL
    for (int tile = first_tile_of(args, b.strip); tile < l.end_tile; tile++) {
        results r;
        NO_UNROLL
        for (int pass = 0; pass < passes_of(args); pass++) {
            sums s;
            multiply_pass(args, &b, &l, &s);
            if (MOMENTS) add_to_tally(args, &moments, &s, tile, pass);
            take_results(&r, &s, 0, pass);
        }
        store_tile(args, &b, &out, tile, &r);
    }
    if (MOMENTS) store_tally(args, &b, &moments);
    close_writer();
}
#endif

KERNEL(tap_gemm, THREADS, BLOCKS)
#if !RESIDENT
KERNEL(pack_weights, THREADS, 1)
#endif
