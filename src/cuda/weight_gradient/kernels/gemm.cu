/* A weight's gradient as a GEMM whose depth is the pixels. Its rows are [tap][input channel], and
 * its columns the output channels.
 *
 * The input is the operand that tensor cores take from registers, so a row may start at any word of
 * its tile: a tap is an offset. Producer warps fill one stage while the consumers multiply the
 * other, and a barrier ends each turn. Rows and columns past the block's channels hold anything,
 * and are not stored.
 *
 * CONSUMER_THREADS      which come first in a block
 * CONSUMER_REGISTERS, PRODUCER_REGISTERS    of one thread, after setmaxnreg; 0 without it
 * MOST_MMAS_IN_FLIGHT   two batches: one is multiplied while the other's rows are read
 * PREFETCH              whether the consumers have time for that */
#include "cuda/weight_gradient/kernels/load.h"

#ifndef RETRIES
#define RETRIES 0
#endif

#define BATCH GREATER(MOST_MMAS_IN_FLIGHT / 2 - RETRIES, 1)
#define SLABS LESSER(CELLS / 8, M_TILES > 4 ? 4 : 8) /* between two waits for all the MMAs */

STATIC_ASSERT(CONSUMER_THREADS % 128 == 0 && THREADS % 128 == 0, "a block is whole warpgroups");
STATIC_ASSERT(TENSOR_CORES || TYPE == FLOAT32, "FMAs take whole words");

/* Where in the input's tile a row starts. */
DEVICE int row_offset(unsigned row) {
    return channel_start(row % block_size.ins) + tap_position(row / block_size.ins);
}

DEVICE void multiply_on_tensor_cores(int stage, const int rows[2 * M_TILES], accumulators sums) {
    enum { MMAS = SLABS * M_TILES };
    NO_UNROLL
    for (int slab = 0; slab < CELLS / 8; slab += SLABS) {
        const uint32_t *input = tile_of(OF_INPUT, stage) + cell_position(8 * slab);
        const uint32_t *output = tile_of(OF_OUTPUT, stage) + slab * SLAB_PITCH;
        pin_sums(sums);
        UNROLL
        for (int first = 0; first < MMAS; first += BATCH) {
            const int count = LESSER(BATCH, MMAS - first);
            uint32_t a[BATCH][4];
            UNROLL
            for (int i = 0; i < 4 * count; i++) {
                const int mma = first + i / 4;
                a[i / 4][i % 4] = input[rows[mma % M_TILES * 2 + i % 2] +
                                        cell_position(mma / M_TILES * 8 + i / 2 % 2 * 4)];
            }
            UNROLL
            for (int i = 0; i < 4 * count; i++) pin_operand(&a[i / 4][i % 4]);
            begin_mmas();
            UNROLL
            for (int i = 0; i < count; i++)
                start_mma(OPERANDS, sums[(first + i) % M_TILES], a[i], output,
                          (first + i) / M_TILES * SLAB_PITCH, true);
            commit_mmas();
            WAIT_FOR_MMAS(1);
        }
        WAIT_FOR_MMAS(0);
        pin_sums(sums);
    }
}

/* The same rows and columns, four words at a time. */
DEVICE void multiply_with_fmas(int stage, const int rows[2 * M_TILES], accumulators sums) {
    NO_UNROLL
    for (int word = 0; word < CELLS; word += 4) {
        const float *input = (const float *)tile_of(OF_INPUT, stage) + cell_position(word);
        const uint32_t *output =
            tile_of(OF_OUTPUT, stage) + word_start(word) + column_start(lane_index() % 4 * 2);
        float a[2 * M_TILES][4];
        UNROLL
        for (int i = 0; i < 2 * M_TILES * 4; i++)
            a[i / 4][i % 4] = input[rows[i / 4] + cell_position(i % 4)];
        UNROLL
        for (int c = 0; c < MMA_COLUMNS / 4; c++) {
            const four_words b = *(const four_words *)(output + column_start(c / 2 * 8 + c % 2));
            UNROLL
            for (int i = 0; i < 2 * M_TILES * 4; i++) {
                float *sum = &sums[i / 8][c / 2 * 4 + i / 4 % 2 * 2 + c % 2];
                *sum = fmaf(a[i / 4][i % 4], float_of(b.words[i % 4]), *sum);
            }
        }
    }
}

/* It leaves out the channels that the block before has too. */
DEVICE void store_sums(arguments args, const block *b, bool add, accumulators sums) {
    const index_t first_in = first_loaded(args, b, OF_INPUT),
                  first_out = first_loaded(args, b, OF_OUTPUT);
    UNROLL
    for (int i = 0; i < 2 * M_TILES; i++) {
        const unsigned row = row_of(opaque_int(thread_index()), i);
        const int tap = (int)(row / block_size.ins), in = first_in + (int)(row % block_size.ins);
        if (tap < BLOCK_TAPS && in >= b->in)
            store_row(args, sum_of(args, b->part, b->group, first_out, tap, in), sums, i,
                      vectors[OF_OUTPUT], b->out - first_out, block_size.outs, add);
    }
}

DEVICE int count_turns(arguments args) { return CEIL_DIV((int)args->box_count, HALVES); }

DEVICE void produce(arguments args, int warp) {
    const block b = locate_block(args);
    NO_UNROLL
    for (int turn = b.part, stage = 0; turn < count_turns(args);
         turn += (int)args->parts, stage ^= 1) {
        load_stage(args, &b, warp, turn, stage);
        fence_async_proxy();
        sync_roles();
    }
}

DEVICE void consume(arguments args) {
    const block b = locate_block(args);
    const int turns = count_turns(args), parts = (int)args->parts;
    NO_UNROLL
    for (int turn = b.part, stage = 0; turn < turns;) {
        const unsigned thread = opaque_int(thread_index());
        const bool add = turn > b.part;
        int rows[2 * M_TILES];
        UNROLL
        for (int i = 0; i < 2 * M_TILES; i++)
            rows[i] = opaque_int(row_offset(row_of(thread, i)) +
                                 (TENSOR_CORES ? cell_position(thread % 4) : 0));
        accumulators sums = {{0}};
        NO_UNROLL
        for (int i = 0; i < RUN_TURNS && turn < turns; i++, turn += parts, stage ^= 1) {
            if (PREFETCH && turn + parts < turns) {
                prefetch_tile(args, &b, OF_INPUT, turn + parts);
                prefetch_tile(args, &b, OF_OUTPUT, turn + parts);
            }
            sync_roles();
            if (TENSOR_CORES) multiply_on_tensor_cores(stage, rows, sums);
            else multiply_with_fmas(stage, rows, sums);
        }
        store_sums(args, &b, add, sums);
    }
}

DEVICE void gradient_gemm(arguments args) {
    const int producer = warpgroup_index() - CONSUMER_THREADS / 128;
    if (producer >= 0) {
#if PRODUCER_REGISTERS
        LOWER_REGISTERS(PRODUCER_REGISTERS);
#endif
        produce(args, warp_index() - CONSUMER_THREADS / 32);
    } else {
#if CONSUMER_REGISTERS
        RAISE_REGISTERS(CONSUMER_REGISTERS);
#endif
        consume(args);
    }
}

KERNEL(gradient_gemm, pt_gradient_args, THREADS, 1)
