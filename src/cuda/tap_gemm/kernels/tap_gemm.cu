/* The sum over taps on tensor cores: pixels are the rows of a matrix product, and output channels
 * its columns. A block walks a strip of consecutive tiles for one set of CHANNELS channels, while a
 * ring of STAGES buffers fills ahead of it, from one tile into the next. */
#include "cuda/tap_gemm/kernels/realign.h"
#if LOADERS
#include "cuda/tap_gemm/kernels/ring_producer.h"
#else
#include "cuda/tap_gemm/kernels/ring_cooperative.h"
#endif
#include "cuda/tap_gemm/kernels/multiply.h"
#include "cuda/tap_gemm/kernels/strip_split_k.h"
#if ROLLED
#include "cuda/tap_gemm/kernels/strip_rolled.h"
#elif STREAM
#include "cuda/tap_gemm/kernels/store_bulk.h"
#elif MAPPED
#include "cuda/tap_gemm/kernels/store_staged.h"
#else
#include "cuda/tap_gemm/kernels/store_direct.h"
#endif

/* Sums all the lines of one pass over one tile, on top of the last pass if ROLLED. */
DEVICE void multiply_pass(arguments args, const block *b, ring *stages, sums *total) {
    sums run;
    sums *products = RUN_STAGES ? &run : total;
    NO_UNROLL
    for (int stage = 0; stage < b->stages; stage++) {
        const int buffer = take_stage(args, b, stages);
        const int place_in_run = RUN_STAGES ? stage % GREATER(RUN_STAGES, 1) : stage;
        multiply_stage(input_buffer(buffer), weight_buffer(RESIDENT ? stage : buffer),
                       place_in_run > 0 || (ROLLED && !RUN_STAGES), products);
        leave_stage(args, b, stages);
        if (RUN_STAGES && (place_in_run == RUN_STAGES - 1 || stage == b->stages - 1))
            add_run(total, &run, ROLLED || stage >= RUN_STAGES);
    }
}

#if ROLLED
DEVICE void walk_strip(arguments args, const block *b, ring *stages) {
    const writer out = open_writer(args, b);
    sums s = {{{0.0F}}};
    NO_UNROLL
    for (int tile = first_tile(args, b); tile < end_tile(args, b); tile += tile_step(args)) {
        NO_UNROLL
        for (int pass = 0; pass < passes_of(args); pass++) {
            multiply_pass(args, b, stages, &s);
            retire_rows(args, b, &out, tile, pass, &s);
        }
    }
}

#elif PARTS > 1 /* Each strip is one tile, of one pass. */
DEVICE void walk_strip(arguments args, const block *b, ring *stages) {
    sums s;
    multiply_pass(args, b, stages, &s);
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
KERNEL(join_parts, pt_tap_gemm_args, THREADS, 1)

#else
DEVICE void walk_strip(arguments args, const block *b, ring *stages) {
    writer out = open_writer(args, b);
    const uint64_t flipped = flipped_channels(args, b);
    tally moments = {{{0.0F, 0.0F, 0.0F}}, 0.0F};
    NO_UNROLL
    for (int tile = first_tile(args, b); tile < end_tile(args, b); tile += tile_step(args)) {
        results r;
        prefetch_operands(args, b, tile);
        NO_UNROLL
        for (int pass = 0; pass < passes_of(args); pass++) {
            sums s;
            multiply_pass(args, b, stages, &s);
            if (MOMENTS) add_to_tally(args, &moments, &s, tile, pass);
            take_results(&r, &s, 0, pass);
        }
        if (HAS_POOL) flip_back(&r, flipped);
        if (STORES) store_tile(args, b, &out, tile, &r);
    }
    if (MOMENTS) store_tally(args, b, &moments, flipped);
    close_writer();
}
#endif

DEVICE void tap_gemm(arguments args) {
    const block b = find_block(args, block_index() / PARTS, block_index() % PARTS);
#if LOADERS
    init_signals();
#if SENDERS
    if (thread_index() >= THREADS + LOADERS) {
        LOWER_REGISTERS(SENDER_REGISTERS);
        send_strip(args, &b);
        return;
    }
#endif
    if (thread_index() >= THREADS) {
        LOWER_REGISTERS(LOADER_REGISTERS);
        feed_ring(args, &b);
        return;
    }
    RAISE_REGISTERS(REGISTERS);
#endif
    ring stages = open_ring(args, &b);
    walk_strip(args, &b, &stages);
}

KERNEL(tap_gemm, pt_tap_gemm_args, THREADS + EXTRA_THREADS, BLOCKS)
#if MAY_REALIGN
KERNEL(realign, pt_tap_gemm_args, THREADS, 1)
#endif
#if !RESIDENT
KERNEL(pack_weights, pt_tap_gemm_args, THREADS, 1)
#endif
