/* Tensor cores through mma.sync, from sm_80 on; part of hardware.h. wgmma.h has the same interface
 * and the same layouts.
 *
 * start_mma() sets d = a * b, plus d if `keep`. A warp has 16 rows of d, and it is MMA_COLUMNS
 * wide. A word is one TF32 value or two of 16 bits. With g = lane / 4 and t = lane % 4:
 *
 *   a[i]  is row g + 8 (i % 2), word t + 4 (i / 2);
 *   d[i]  is row g + 8 (i / 2 % 2), column 8 (i / 4) + 2 t + i % 2;
 *   b     starts b_offset words past that pointer into shared memory, and is laid out as
 *         [column / 8][word / 4][column % 8][word % 4]. */
#ifndef PT_MMA_H
#define PT_MMA_H

enum operands { OF_TF32, OF_BFLOAT16, OF_FLOAT16 };

/* One instruction, for eight columns. */
DEVICE void add_product(enum operands type, float *d, const uint32_t *a, uint32_t b0, uint32_t b1) {
#define MMA(shape)                                                                                 \
    asm("mma.sync.aligned.m16n8" shape " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"    \
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                                           \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
    if (type == OF_TF32) MMA("k8.row.col.f32.tf32.tf32.f32");
    else if (type == OF_BFLOAT16) MMA("k16.row.col.f32.bf16.bf16.f32");
    else MMA("k16.row.col.f32.f16.f16.f32");
}

/* Word i comes from the eight 16-byte rows whose addresses lanes 8 i to 8 i + 7 give. */
DEVICE void load_matrices(uint32_t words[4], uint32_t address) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(address));
}

DEVICE void start_mma(enum operands type, float *d, const uint32_t *a, const uint32_t *b,
                      int b_offset, bool keep) {
    const int lane = thread_index() % 32;
    uint32_t words[4];
    b += b_offset;
    UNROLL
    for (int column = 0; column < MMA_COLUMNS; column += 8, d += 4, b += 64) {
        const int first = column / 4 % 4;
        if (first == 0 && column + 16 <= MMA_COLUMNS)
            load_matrices(words, shared_address(b + 4 * lane));
        else if (first == 0) words[0] = b[lane], words[1] = b[32 + lane];
        if (!keep) d[0] = d[1] = d[2] = d[3] = 0.0F;
        add_product(type, d, a, words[first], words[first + 1]);
    }
}

/* mma.sync is synchronous, so there is nothing to fence or to wait for. */
DEVICE void begin_mmas(void) {}
DEVICE void commit_mmas(void) {}
#define WAIT_FOR_MMAS(pending)
DEVICE void pin_accumulator(float *) {}
DEVICE void pin_operand(uint32_t *) {}

#endif
