/* Multiplying a stage. The pixels pass through registers, so a tap may have any offset. */
#ifndef PT_TILE_MULTIPLY_H
#define PT_TILE_MULTIPLY_H

#include "tile_weights.h"

/* Each distinct shift's offset into a line, and which product each bank has there, or -1. Banks
 * that share all their shifts make one product, COLUMNS wide. */
#define PRODUCT_GROUPS (BANKS * CHANNELS / COLUMNS)
TABLE int shift_offset[SHIFTS] = {SHIFT_OFFSETS};
TABLE int product_at[SHIFTS * PRODUCT_GROUPS] = {PRODUCTS_AT};

/* Shifts whose pixels are read together, so that the words they have in common are read once. */
#define SHIFTS_TOGETHER (STACK > 2 ? 2 : 4)

/* Word i of a thread's part of a line, by the widest aligned load that holds it. The compiler
 * merges the loads of neighbours. */
DEVICE uint32_t word_at(const uint32_t *part, int i) {
    typedef struct __attribute__((aligned(4 * READ_WORDS))) vector {
        uint32_t words[READ_WORDS];
    } vector;
    const vector v = ((const vector *)part)[i / READ_WORDS];
    return v.words[i % READ_WORDS];
}

/* The operand word, number t + 4 * half, for element i of the part. */
DEVICE uint32_t operand_word(const uint32_t *part, int half, int i) {
    if (TYPE == FLOAT32) return word_at(part + 4 * half * LINE_PITCH, i);
    const uint32_t low = word_at(part + 8 * half * LINE_PITCH, i / 2);
    const uint32_t high = word_at(part + (8 * half + 4) * LINE_PITCH, i / 2);
    return i % 2 ? high_halves(low, high) : low_halves(low, high);
}

typedef struct operand {
    uint32_t of[STACK][4];
} operand;

DEVICE operand read_operand(const uint32_t *part, int shift) {
    operand a;
    UNROLL
    for (int pixel = 0; pixel < 2 * STACK; pixel++) {
        const int i = shift_offset[shift] + LESSER(pixel, OWNED - 1) * IN_STEP;
        a.of[pixel / 2][pixel % 2] = operand_word(part, 0, i);
        a.of[pixel / 2][pixel % 2 + 2] = operand_word(part, 1, i);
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
    begin_products();
    UNROLL
    for (int bank = 0; bank < PRODUCT_GROUPS; bank++) {
        const int product = product_at[shift * PRODUCT_GROUPS + bank];
        if (product < 0) continue;
        const int slab = slice * SLICE_WORDS + product * PRODUCT_WORDS;
        const bool add = keep || slice > 0 || product_tap[product] > 0;
        UNROLL
        for (int m = 0; m < STACK; m++)
            start_product(type, s->of[m] + bank * COLUMNS / 2, a.of[m], slabs, slab, add);
        UNROLL
        for (int m = 0; m < STACK && SPLIT; m++)
            start_product(OF_BFLOAT16, s->of[m] + bank * COLUMNS / 2, corrections.of[m], slabs,
                          slab + SLAB_WORDS, true);
    }
    commit_products();
}

DEVICE void pin_sums(sums *s) {
    UNROLL
    for (int m = 0; m < STACK; m++) {
        UNROLL
        for (int i = 0; i < BANKS * CHANNELS / 2; i++) pin_sum(&s->of[m][i]);
    }
}

/* Adds a stage to the sums if `keep`, else starts them with it. The last products are still running
 * on return: finish_multiply() must come before the sums are read or the stage is reused. */
DEVICE void start_multiply(const uint32_t *stage, const uint32_t *slabs, bool keep, sums *s) {
    const uint32_t *part = stage + thread_index() % 4 * LINE_PITCH +
                           first_owned_pixel() * IN_STEP * BYTES_OF(TYPE) / 4;
    pin_sums(s);
    UNROLL
    for (int slice = 0; slice < STAGE_SLICES; slice++) {
        UNROLL
        for (int first = 0; first < SHIFTS; first += SHIFTS_TOGETHER) {
            operand a[SHIFTS_TOGETHER];
            UNROLL
            for (int i = 0; i < SHIFTS_TOGETHER; i++)
                if (first + i < SHIFTS)
                    a[i] = read_operand(part + slice * SLICE_LINES * LINE_PITCH, first + i);
            UNROLL
            for (int i = 0; i < SHIFTS_TOGETHER; i++) {
                if (first + i >= SHIFTS) continue;
                start_products(a[i], slice, first + i, slabs, keep, s);
                WAIT_FOR_PRODUCTS(1); /* frees the registers of the operand before */
            }
        }
    }
}

DEVICE void finish_multiply(sums *s) {
    WAIT_FOR_PRODUCTS(0);
    pin_sums(s);
}

/* Tensor cores round towards zero as they add, so a long sum is cut into runs, added here. */
DEVICE void add_run(sums *total, const sums *run, bool keep) {
    UNROLL
    for (int m = 0; m < STACK; m++) {
        UNROLL
        for (int i = 0; i < BANKS * CHANNELS / 2; i++)
            total->of[m][i] = keep ? total->of[m][i] + run->of[m][i] : run->of[m][i];
    }
}

#endif
