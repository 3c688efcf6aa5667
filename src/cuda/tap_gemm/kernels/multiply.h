/* Multiplying a stage. The pixels pass through registers, so a tap may have any offset. */
#ifndef PT_TILE_MULTIPLY_H
#define PT_TILE_MULTIPLY_H

#include "cuda/tap_gemm/kernels/weights.h"

/* Each distinct shift's offset into a line, and which product each bank has there, or -1. Banks
 * that share all their shifts make one product, MMA_COLUMNS wide. */
#define PRODUCT_GROUPS (BANKS * BANK_COLUMNS / MMA_COLUMNS)
TABLE int shift_offset[SHIFTS] = {SHIFT_OFFSETS};
TABLE int product_at[SHIFTS * PRODUCT_GROUPS] = {PRODUCTS_AT};

/* Shifts whose pixels are read together, so that the words they have in common are read once. */
#define SHIFTS_TOGETHER (STACK > 2 ? 2 : 4)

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
    if (TYPE == FLOAT32 || PIXEL_MAJOR) return low;
    const uint32_t high = word_at(part, stage_byte(first + line_of_lane(0, j + 1), pixel));
    return pixel % 2 ? high_halves(low, high) : low_halves(low, high);
}

typedef struct operand {
    uint32_t of[STACK][4];
} operand;

DEVICE operand read_operand(const char *part, int slice, int shift) {
    operand a;
    UNROLL
    for (int pixel = 0; pixel < 2 * STACK; pixel++) {
        const int i = shift_offset[shift] + LESSER(pixel, OWNED - 1) * IN_STEP;
        a.of[pixel / 2][pixel % 2] = operand_word(part, slice, 0, i);
        a.of[pixel / 2][pixel % 2 + 2] = operand_word(part, slice, 1, i);
    }
    return a;
}

/* x w = tf32(x) tf32(w) + lost(x) w + x lost(w), to within 2^-20. The last two need few digits, so
 * they make one bfloat16 product of twice the depth. */
DEVICE void start_products(operand a, int slice, int shift, const uint32_t *slabs, bool keep,
                           sums *s) {
    operand corrections;
    UNROLL
    for (int m = 0; m < STACK; m++) {
        UNROLL
        for (int row = 0; row < 2 && TYPE == FLOAT32; row++) {
            const split_pair x = split(float_of(a.of[m][row]), float_of(a.of[m][row + 2]));
            a.of[m][row] = x.tf32[0];
            a.of[m][row + 2] = x.tf32[1];
            corrections.of[m][row] = x.lost;
            corrections.of[m][row + 2] = x.whole;
        }
        UNROLL
        for (int i = 0; i < 4; i++) {
            pin_operand(&a.of[m][i]);
            if (SPLIT) pin_operand(&corrections.of[m][i]);
        }
    }
    const enum operands type = TYPE == FLOAT32   ? OF_TF32
                               : TYPE == FLOAT16 ? OF_FLOAT16
                                                 : OF_BFLOAT16;
    begin_mmas();
    UNROLL
    for (int bank = 0; bank < PRODUCT_GROUPS; bank++) {
        const int product = product_at[shift * PRODUCT_GROUPS + bank];
        if (product < 0) continue;
        const int slab = slice * SLICE_WORDS + product * PRODUCT_WORDS;
        const bool add = keep || slice > 0 || product_tap[product] > 0;
        UNROLL
        for (int m = 0; m < STACK; m++)
            start_mma(type, s->of[m] + bank * MMA_COLUMNS / 2, a.of[m], slabs, slab, add);
        UNROLL
        for (int m = 0; m < STACK && SPLIT; m++)
            start_mma(OF_BFLOAT16, s->of[m] + bank * MMA_COLUMNS / 2, corrections.of[m], slabs,
                      slab + SLAB_WORDS, true);
    }
    commit_mmas();
}

DEVICE void pin_sums(sums *s) {
    UNROLL
    for (int m = 0; m < STACK; m++) {
        UNROLL
        for (int i = 0; i < PRODUCT_SUMS; i++) pin_accumulator(&s->of[m][i]);
    }
}

/* Adds a stage to the sums if `keep`, else starts them with it. */
DEVICE void multiply_stage(const char *stage, const uint32_t *slabs, bool keep, sums *s) {
    const char *part =
        stage + stage_byte(line_of_lane(thread_index() % 4, 0), first_owned_pixel() * IN_STEP);
    pin_sums(s);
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
                start_products(a[i], slice, first + i, slabs, keep, s);
                WAIT_FOR_MMAS(IN_FLIGHT); /* frees the registers of an earlier operand */
            }
        }
    }
    WAIT_FOR_MMAS(0);
    pin_sums(s);
}

/* Tensor cores round towards zero as they add, so a long sum is cut into runs, added here. */
DEVICE void add_run(sums *total, const sums *run, bool keep) {
    UNROLL
    for (int m = 0; m < STACK; m++) {
        UNROLL
        for (int i = 0; i < PRODUCT_SUMS; i++)
            total->of[m][i] = keep ? total->of[m][i] + run->of[m][i] : run->of[m][i];
    }
}

#endif
