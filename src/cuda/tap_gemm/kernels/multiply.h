/* The main loop. Pixels reach the tensor cores through registers, so a tap may have any offset. */
#ifndef PT_MULTIPLY_H
#define PT_MULTIPLY_H

#include "cuda/tap_gemm/kernels/ring.h"

/* Each distinct shift's offset into a line, and which product each phase has there, or -1. Phases
 * that share all their shifts make one product, MMA_COLUMNS wide. */
#define PRODUCT_GROUPS (PHASES * PHASE_COLUMNS / MMA_COLUMNS)
TABLE int shift_offset[SHIFTS] = {SHIFT_OFFSETS};
TABLE int product_at[SHIFTS * PRODUCT_GROUPS] = {PRODUCTS_AT};

/* Shifts whose pixels are read together, so that the words they have in common are read once. */
#define SHIFTS_TOGETHER (M_TILES > 2 ? 2 : 4)

/* The word that holds a byte of the thread's part of the stage, by the widest aligned load. The
 * compiler merges the loads of neighbours. */
DEVICE uint32_t word_at(const char *part, int byte) {
    typedef struct __attribute__((aligned(4 * READ_WORDS))) vector {
        uint32_t words[READ_WORDS];
    } vector;
    const vector v = ((const vector *)part)[byte / 4 / READ_WORDS];
    return v.words[byte / 4 % READ_WORDS];
}

/* Word t + 4 * half of a pixel's operand. Two 16-bit lines that lie apart are woven together. */
DEVICE uint32_t operand_word(const char *part, int slice, int half, int pixel) {
    const int j = half * SLICE_LINES / 8, first = slice * SLICE_LINES;
    const uint32_t low = word_at(part, stage_byte(first + line_of_lane(0, j), pixel));
    if (TYPE == FLOAT32 || CHANNELS_LAST) return low;
    const uint32_t high = word_at(part, stage_byte(first + line_of_lane(0, j + 1), pixel));
    return pixel % 2 ? high_halves(low, high) : low_halves(low, high);
}

typedef struct operand {
    uint32_t of[M_TILES][4];
} operand;

DEVICE operand read_operand(const char *part, int slice, int shift) {
    operand a;
    UNROLL
    for (int pixel = 0; pixel < 2 * M_TILES; pixel++) {
        const int i = shift_offset[shift] + LESSER(pixel, THREAD_PIXELS - 1) * IN_STRIDE;
        a.of[pixel / 2][pixel % 2] = operand_word(part, slice, 0, i);
        a.of[pixel / 2][pixel % 2 + 2] = operand_word(part, slice, 1, i);
    }
    return a;
}

/* Starts the MMAs of one slice at one shift.
 *
 * With TF32_CORRECTION,  x w = tf32(x) tf32(w) + lost(x) w + x lost(w),  to within 2^-20. The last
 * two terms need few digits, so they make one bfloat16 MMA of twice the depth. */
DEVICE void start_products(operand a, int slice, int shift, const uint32_t *slabs, bool keep,
                           accumulators *acc) {
    operand corrections;
    UNROLL
    for (int m = 0; m < M_TILES; m++) {
        UNROLL
        for (int row = 0; row < 2 && TYPE == FLOAT32; row++) {
            const corrected_pair x = correct(float_of(a.of[m][row]), float_of(a.of[m][row + 2]));
            a.of[m][row] = x.tf32[0];
            a.of[m][row + 2] = x.tf32[1];
            corrections.of[m][row] = x.lost;
            corrections.of[m][row + 2] = x.whole;
        }
        UNROLL
        for (int i = 0; i < 4; i++) {
            pin_operand(&a.of[m][i]);
            if (TF32_CORRECTION) pin_operand(&corrections.of[m][i]);
        }
    }
    const enum operands type = TYPE == FLOAT32   ? OF_TF32
                               : TYPE == FLOAT16 ? OF_FLOAT16
                                                 : OF_BFLOAT16;
    begin_mmas();
    UNROLL
    for (int phase = 0; phase < PRODUCT_GROUPS; phase++) {
        const int product = product_at[shift * PRODUCT_GROUPS + phase];
        if (product < 0) continue;
        const int slab = slice * SLICE_WORDS + product * PRODUCT_WORDS;
        const bool add = keep || slice > 0 || product_tap[product] > 0;
        UNROLL
        for (int m = 0; m < M_TILES; m++)
            start_mma(type, acc->of[m] + phase * MMA_COLUMNS / 2, a.of[m], slabs, slab, add);
        UNROLL
        for (int m = 0; m < M_TILES && TF32_CORRECTION; m++)
            start_mma(OF_BFLOAT16, acc->of[m] + phase * MMA_COLUMNS / 2, corrections.of[m], slabs,
                      slab + SLAB_WORDS, true);
        if (ONE_PHASE_IN_FLIGHT) {
            commit_mmas();
            WAIT_FOR_MMAS(0);
            begin_mmas();
        }
    }
    commit_mmas();
}

DEVICE void pin_accumulators(accumulators *acc) {
    UNROLL
    for (int m = 0; m < M_TILES; m++) {
        UNROLL
        for (int i = 0; i < M_TILE_ACCUMULATORS; i++) pin_accumulator(&acc->of[m][i]);
    }
}

/* Adds a stage's products to the accumulators if `keep`, else starts those with them. All its MMAs
 * have finished when it returns: nothing would keep an operand's registers from being reused
 * across the edge of the caller's loop. */
DEVICE void multiply_stage(const char *stage, const uint32_t *slabs, bool keep, accumulators *acc) {
    const char *part =
        stage + stage_byte(line_of_lane(thread_index() % 4, 0), first_thread_pixel() * IN_STRIDE);
    pin_accumulators(acc);
    UNROLL
    for (int slice = 0; slice < STAGE_SLICES; slice++) {
        UNROLL
        for (int first = 0; first < SHIFTS; first += SHIFTS_TOGETHER) {
            operand a[SHIFTS_TOGETHER];
            UNROLL
            for (int i = 0; i < SHIFTS_TOGETHER; i++)
                if (first + i < SHIFTS) a[i] = read_operand(part, slice, first + i);
            UNROLL
            for (int i = 0; i < SHIFTS_TOGETHER; i++) {
                if (first + i >= SHIFTS) continue;
                start_products(a[i], slice, first + i, slabs, keep, acc);
                WAIT_FOR_MMAS(MMAS_IN_FLIGHT); /* frees the registers of an earlier operand */
            }
        }
    }
    WAIT_FOR_MMAS(0);
    pin_accumulators(acc);
}

/* Tensor cores round towards zero as they add. So a long sum is cut into partial ones, which are
 * added here with rounding to nearest. */
DEVICE void promote(accumulators *total, const accumulators *partial, bool keep) {
    UNROLL
    for (int m = 0; m < M_TILES; m++) {
        UNROLL
        for (int i = 0; i < M_TILE_ACCUMULATORS; i++)
            total->of[m][i] = keep ? total->of[m][i] + partial->of[m][i] : partial->of[m][i];
    }
}

/* A sweep's first wgmma ignores what the accumulators hold, but ptxas counts it as reading them. If
 * they were never set, it keeps them apart from the last tile's results, and spills where steps
 * make those; and before version 13 it runs the MMAs one at a time. Elsewhere, setting them would
 * only cost up to 5%. */
DEVICE void start_accumulators(accumulators *acc) {
    enum { BESIDE = 32, TWICE = 2 * M_TILES * M_TILE_ACCUMULATORS };
    const bool would_spill = HAS_THEN_STEPS && TWICE + BESIDE > CONSUMER_REGISTERS;
    const accumulators zeros = {{{0.0F}}};
    if (HAS_WGMMA && (would_spill || COMPILER_VERSION < 13)) *acc = zeros;
}

/* Sums all the lines of one sweep over one tile, on top of the last sweep if ROLLED. */
DEVICE void multiply_sweep(arguments args, const block *b, ring *stages, accumulators *total) {
    accumulators partial;
    if (PROMOTE_EVERY) start_accumulators(&partial);
    accumulators *acc = PROMOTE_EVERY ? &partial : total;
    NO_UNROLL
    for (int k_tile = 0; k_tile < b->k_tiles; k_tile++) {
        const int stage = take_stage(args, b, stages);
        const int already = PROMOTE_EVERY ? k_tile % GREATER(PROMOTE_EVERY, 1) : k_tile;
        multiply_stage(stage_input(stage), stage_weights(RESIDENT ? k_tile : stage),
                       already > 0 || (ROLLED && !PROMOTE_EVERY), acc);
        leave_stage(args, b, stages);
        if (PROMOTE_EVERY && (already == PROMOTE_EVERY - 1 || k_tile == b->k_tiles - 1))
            promote(total, &partial, ROLLED || k_tile >= PROMOTE_EVERY);
    }
}

#endif
