/* A weight's gradient as a GEMM whose depth is the pixels. Its rows are [tap][input channel], and
 * its columns the output channels.
 *
 * The input is the operand that tensor cores take from registers, so a row may start at any word of
 * its tile: a tap is an offset. Several blocks share a multiprocessor, so that one's loads hide
 * behind another's products. Rows and columns past the last channel hold anything, and are not
 * stored.
 *
 * M_TILES         of 64 rows, in each warpgroup
 * RUN_TURNS       summed in registers, before they are added to the part's sums in memory
 * BLOCKS_PER_SM   which limits the registers */
#include "cuda/weight_gradient/kernels/tiles.h"

#define OPERANDS (TYPE == FLOAT32 ? OF_TF32 : TYPE == FLOAT16 ? OF_FLOAT16 : OF_BFLOAT16)
#define ALL_TAPS (block_size.taps[0] * block_size.taps[1] * block_size.taps[2])

/* Slabs whose products are in flight together. */
#define SLABS LESSER(WORDS / 8, M_TILES > 2 ? 1 : 4 / M_TILES)

STATIC_ASSERT(THREADS % 128 == 0, "a block is whole warpgroups");
STATIC_ASSERT(WORDS >= 8 && (WORDS & (WORDS - 1)) == 0, "a word's offset is a sum over its bits");
STATIC_ASSERT(TENSOR_CORES || TYPE == FLOAT32, "FMAs take whole words");

typedef float accumulators[M_TILES][MMA_COLUMNS / 2];

/* A thread has two rows of each M-tile; see device/mma.h. */
DEVICE unsigned row_of(int i) {
    return ((thread_index() / 128 * M_TILES + i / 2) * 4 + warp_index() % 4) * 16 + i % 2 * 8 +
           lane_index() / 4;
}

/* Where in the input's tile a row starts. */
DEVICE int row_offset(unsigned row) {
    unsigned tap = row / block_size.ins;
    int offset = (int)(row % block_size.ins) * CHANNEL_PITCH;
    UNROLL
    for (int a = 2, pitch = 1; a >= FIRST_AXIS; pitch *= extent_of(OF_INPUT, a--)) {
        const unsigned j = tap % block_size.taps[a];
        tap /= block_size.taps[a];
        offset += (int)(j % strands[a].count * strands[a].length +
                        j / strands[a].count * strands[a].hop) *
                  pitch;
    }
    return offset;
}

/* And how much further on it has the input for a word of the box. */
DEVICE int word_offset(unsigned word) {
    int offset = 0, pitch = 1;
    UNROLL
    for (int a = 2; a >= FIRST_AXIS; pitch *= extent_of(OF_INPUT, a--)) {
        offset += (int)(word % box_size[1 + a]) * pitch;
        word /= box_size[1 + a];
    }
    return offset + (int)word * pitch;
}

DEVICE void pin_sums(accumulators sums) {
    UNROLL
    for (int i = 0; i < M_TILES * MMA_COLUMNS / 2; i++)
        pin_accumulator(&sums[i / (MMA_COLUMNS / 2)][i % (MMA_COLUMNS / 2)]);
}

DEVICE void multiply_on_tensor_cores(const int rows[2 * M_TILES], accumulators sums) {
    NO_UNROLL
    for (int slab = 0; slab < WORDS / 8; slab += SLABS) {
        const uint32_t *input = tile_of(OF_INPUT) + word_offset(8 * slab + lane_index() % 4);
        uint32_t a[SLABS * M_TILES][4];
        UNROLL
        for (int i = 0; i < SLABS * M_TILES * 4; i++)
            a[i / 4][i % 4] = input[rows[i / 4 % M_TILES * 2 + i % 2] +
                                    word_offset(i / 4 / M_TILES * 8 + i / 2 % 2 * 4)];
        UNROLL
        for (int i = 0; i < SLABS * M_TILES * 4; i++) pin_operand(&a[i / 4][i % 4]);
        pin_sums(sums);
        begin_mmas();
        UNROLL
        for (int i = 0; i < SLABS * M_TILES; i++)
            start_mma(OPERANDS, sums[i % M_TILES], a[i], tile_of(OF_OUTPUT),
                      (slab + i / M_TILES) * SLAB_PITCH, true);
        commit_mmas();
        WAIT_FOR_MMAS(0);
        pin_sums(sums);
    }
}

/* The same rows and columns, four words at a time. */
DEVICE void multiply_with_fmas(const int rows[2 * M_TILES], accumulators sums) {
    NO_UNROLL
    for (int word = 0; word < WORDS; word += 4) {
        const float *input = (const float *)tile_of(OF_INPUT) + word_offset(word);
        float a[2 * M_TILES][4];
        UNROLL
        for (int i = 0; i < 2 * M_TILES * 4; i++)
            a[i / 4][i % 4] = input[rows[i / 4] + word_offset(i % 4)];
        UNROLL
        for (int c = 0; c < MMA_COLUMNS / 4; c++) {
            const uint32_t *column = word_of(OF_OUTPUT, lane_index() % 4 * 2, word);
            const four_words b = *(const four_words *)(column + c / 2 * 64 + c % 2 * 4);
            UNROLL
            for (int i = 0; i < 2 * M_TILES * 4; i++) {
                float *sum = &sums[i / 8][c / 2 * 4 + i / 4 % 2 * 2 + c % 2];
                *sum = fmaf(a[i / 4][i % 4], float_of(b.words[i % 4]), *sum);
            }
        }
    }
}

/* Only this thread ever touches these sums, so it may add to them without atomics. */
DEVICE void store_sums(arguments args, const block *b, bool add, accumulators sums) {
    const int first_out = b->out + opaque_int(lane_index()) % 4 * 2;
    const int64_t out_pitch = ALL_TAPS * args->in_channels;
    UNROLL
    for (int i = 0; i < 2 * M_TILES; i++) {
        const unsigned row = opaque_int((int)row_of(i));
        const int tap = (int)(row / block_size.ins), in = b->in + (int)(row % block_size.ins);
        if (tap >= ALL_TAPS || in >= args->in_channels) continue;
        float *to = sum_of(args, b->part, b->group, first_out, tap, in);
        UNROLL
        for (int c = 0; c < MMA_COLUMNS / 4; c++) {
            const int out = c / 2 * 8 + c % 2;
            if (first_out + out >= args->out_channels) continue;
            const float sum = sums[i / 2][c / 2 * 4 + i % 2 * 2 + c % 2];
            to[out * out_pitch] = add ? to[out * out_pitch] + sum : sum;
        }
    }
}

DEVICE void gradient_gemm(arguments args) {
    const block b = locate_block(args);
    const int turns = CEIL_DIV((int)args->box_count, HALVES), parts = (int)args->parts;
    int rows[2 * M_TILES];
    UNROLL
    for (int i = 0; i < 2 * M_TILES; i++) rows[i] = row_offset(row_of(i));

    find_sources(args, b.part);
    NO_UNROLL
    for (int turn = b.part; turn < turns;) {
        const bool add = turn > b.part;
        accumulators sums = {{0}};
        NO_UNROLL
        for (int i = 0; i < RUN_TURNS && turn < turns; i++, turn += parts) {
            sync_block();
            load_tile(OF_INPUT, &args->input, b.group, b.in, args->in_channels);
            load_tile(OF_OUTPUT, &args->output, b.group, b.out, args->out_channels);
            fence_async_proxy();
            sync_block();
            find_sources(args, turn + parts);
            if (TENSOR_CORES) multiply_on_tensor_cores(rows, sums);
            else multiply_with_fmas(rows, sums);
        }
        store_sums(args, &b, add, sums);
    }
}

KERNEL(gradient_gemm, pt_gradient_args, THREADS, BLOCKS_PER_SM)
