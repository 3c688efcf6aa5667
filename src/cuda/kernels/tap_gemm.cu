/* The sum over taps on tensor cores: pixels are the rows of a matrix product, and output channels
 * its columns. A block walks a strip of consecutive tiles for one set of CHANNELS channels, while a
 * ring of STAGES buffers fills ahead of it, from one tile into the next. */
#include "tile_load.h"
#include "tile_multiply.h"
#if STREAM
#include "tile_stream.h"
#else
#include "tile_store.h"
#endif

/* Shared memory starts with the weights: all of them if RESIDENT, else a ring like the input's. */
DEVICE uint32_t *weight_buffer(int i) {
    return (uint32_t *)shared_memory() + i * STAGE_WEIGHT_WORDS;
}
DEVICE char *input_buffer(int i) { return shared_memory() + INPUT_OFFSET + i * STAGE_INPUT_BYTES; }
DEVICE uint64_t *weight_signal(int i) { return (uint64_t *)(shared_memory() + SIGNAL_OFFSET) + i; }

typedef struct loader {
    cursor next;
    int buffer, end_tile;
    int lap; /* how often the multiplying has gone round the ring */
} loader;

DEVICE int next_buffer(int buffer) { return buffer + 1 < STAGES ? buffer + 1 : 0; }

/* Starts the next stage's copies. Past the strip's end it commits an empty group, to keep count. */
DEVICE void request_stage(arguments args, const block *b, loader *l) {
    cursor *c = &l->next;
    if (c->tile < l->end_tile) {
        load_input(args, b, c, input_buffer(l->buffer));
        if (!RESIDENT)
            start_bulk_copy(4 * STAGE_WEIGHT_WORDS, weight_buffer(l->buffer),
                            packed_slice(args, b, c->stage * STAGE_SLICES),
                            weight_signal(l->buffer));
    }
    commit_copies();
    l->buffer = next_buffer(l->buffer);
    if (MOST_STAGES > 1 && ++c->stage < stages_of(b)) return;
    c->stage = 0;
    if (PASSES > 1 && ++c->pass < PASSES) return;
    c->pass = 0;
    c->tile++;
}

/* The sum over all the lines of one pass over one tile. */
DEVICE void multiply_pass(arguments args, const block *b, loader *l, sums *run, sums *total) {
    NO_UNROLL
    for (int stage = 0; stage < stages_of(b); stage++) {
        const int buffer = next_buffer(l->buffer);
        WAIT_FOR_COPIES(STAGES - 2);
        if (!RESIDENT) wait_for_signal(weight_signal(buffer), l->lap);
        l->lap += buffer == STAGES - 1;
        sync_block(); /* this stage has arrived, and nobody reads the last one any more */

        /* Half of the warps request before they multiply and half after, so that one half keeps the
         * tensor cores busy while the other works out addresses. */
        const bool request_first = !STAGGER || warp_index() / 4 % 2 == 0;
        if (request_first) request_stage(args, b, l);
        const int place_in_run = RUN_STAGES ? stage % GREATER(RUN_STAGES, 1) : stage;
        start_multiply(input_buffer(buffer), weight_buffer(RESIDENT ? stage : buffer),
                       place_in_run > 0, run);
        finish_multiply(run);
        if (!request_first) request_stage(args, b, l);
        if (RUN_STAGES && (place_in_run == RUN_STAGES - 1 || stage == stages_of(b) - 1))
            add_run(total, run, stage >= RUN_STAGES);
    }
}

DEVICE void tap_gemm(arguments args) {
    const block b = find_block(args);
    const int first_tile = first_tile_of(args, b.strip);
    loader l = {first_cursor(args, &b), 0, first_tile_of(args, b.strip + 1), 0};
    if (!RESIDENT) {
        if (thread_index() < STAGES) init_signal(weight_signal(thread_index()));
        publish_shared();
        sync_block();
    }
    NO_UNROLL
    for (int i = 0; i < STAGES - 1; i++) request_stage(args, &b, &l);
    if (RESIDENT) {
        pack_slices(args, &b, 0, stages_of(&b) * STAGE_SLICES, weight_buffer(0));
        publish_shared();
    }
    const writer out = open_writer(args, &b);
    tally moments = {{{0.0F, 0.0F, 0.0F}}, 0.0F};

    NO_UNROLL
    for (int tile = first_tile; tile < l.end_tile; tile++) {
        results r;
        NO_UNROLL
        for (int pass = 0; pass < PASSES; pass++) {
            sums run, total;
            multiply_pass(args, &b, &l, &run, &total);
            const sums *s = RUN_STAGES ? &total : &run;
            if (MOMENTS) add_to_tally(args, &moments, s, tile, pass);
            take_results(&r, s, pass);
        }
        store_tile(args, &b, &out, tile, &r);
    }
    if (MOMENTS) store_tally(args, &b, &moments);
}

KERNEL(tap_gemm, THREADS, BLOCKS)
#if !RESIDENT
KERNEL(pack_weights, THREADS, 1)
#endif
