/* Tensor-core products whose operands both lie in shared memory; part of hardware.h.
 *
 * Places and distances count 16-byte vectors. A vector is half of what one product takes of a row
 * of `a` or of a column of `b`: eight 16-bit values, or four of TF32. With h = 0 or 1 for the half,
 *
 *   row r of a     is at  swizzled(a.start + h + r / 8 * a.octet + r % 8 * a.row),  for r up to 63;
 *   column c of b  is at  b + h * MMA_COLUMNS + c.
 *
 * These are wgmma's K-major layouts: for `a` with a swizzle as wide as a.row, which is 2, 4 or 8,
 * and for `b` with none. The swizzle depends on the address alone, so `a` may start at any row.
 * ldmatrix reads both as they are. A warpgroup calls start_shared_mmas() as it would start_mma(),
 * to add a[m] * b to d[m] for each m below `count`, where a[m] starts m * a.next vectors on. mma.h
 * gives d's layout. Without wgmma that takes two calls: load_fragments() and multiply_fragments().
 */
#ifndef PT_SHARED_MMA_H
#define PT_SHARED_MMA_H

typedef struct shared_rows {
    int start, row, octet, next;
} shared_rows;

/* Sends the same vector of eight neighbouring rows to different banks. */
DEVICE int swizzled(int vector, int row) { return vector ^ (vector >> 3 & (row - 1)); }

DEVICE int vector_address(const void *shared) { return (int)(shared_address(shared) / 16); }

/* The shuffles show the compiler that a warp agrees on these. They also keep it from reading the
 * address of shared memory from a special register again in every loop. That address is where the
 * widest swizzle starts. */
DEVICE char *held_shared_memory(void) {
    extern __shared__ __align__(1024) char aligned[];
    return (char *)__cvta_shared_to_generic(__shfl_sync(~0U, shared_address(aligned), 0));
}
DEVICE int warpgroup_index(void) {
    return THREADS == 128 ? 0 : __shfl_sync(~0U, thread_index() / 128, 0);
}

#if HAS_WGMMA
DEVICE uint64_t matrix_descriptor(int start, int row, int half, int octet) {
    const uint64_t swizzle = row == 8 ? 1 : row == 4 ? 2 : row == 2 ? 3 : 0;
    return swizzle << 62 | (uint64_t)octet << 32 | (uint32_t)(start + (half << 16));
}

DEVICE void start_shared_mmas(enum operands type, int count, float (*d)[MMA_COLUMNS / 2],
                              shared_rows a, int b) {
#define SHARED_MMA(shape, tail)                                                                    \
    asm volatile("wgmma.mma_async.sync.aligned." WGMMA_SIZE shape " " WGMMA_SHARED_OPERANDS        \
                 ", 1, 1, 1" tail ";"                                                              \
                 : WGMMA_ACCUMULATORS(d[m])                                                        \
                 : "l"(matrix_descriptor(a.start + m * a.next, a.row, 1, a.octet)),                \
                   "l"(matrix_descriptor(b, 1, MMA_COLUMNS, 8)))
    UNROLL
    for (int m = 0; m < count; m++)
        if (type == OF_TF32) SHARED_MMA("k8.f32.tf32.tf32", "");
        else if (type == OF_BFLOAT16) SHARED_MMA("k16.f32.bf16.bf16", ", 0, 0");
        else SHARED_MMA("k16.f32.f16.f16", ", 0, 0");
}

#else
/* One product's operands, in a warp's registers. */
typedef struct fragments {
    uint32_t rows[8][4], columns[(MMA_COLUMNS + 15) / 16][4];
} fragments;

DEVICE void load_fragments(enum operands, int count, fragments *f, shared_rows a, int b) {
    const int lane = thread_index() % 32, warp = thread_index() % 128 / 32;
    a.start += lane / 16 + (2 * warp + lane / 8 % 2) * a.octet + lane % 8 * a.row;
    b += lane / 8 % 2 * MMA_COLUMNS + (lane / 16 * 8 + lane % 8) % MMA_COLUMNS;
    UNROLL
    for (int m = 0; m < count; m++)
        load_matrices(f->rows[m], 16 * swizzled(a.start + m * a.next, a.row));
    UNROLL
    for (int c = 0; c < MMA_COLUMNS; c += 16) load_matrices(f->columns[c / 16], 16 * (b + c));
}

DEVICE void multiply_fragments(enum operands type, int count, float (*d)[MMA_COLUMNS / 2],
                               const fragments *f) {
    UNROLL
    for (int c = 0; c < MMA_COLUMNS; c += 8) {
        const uint32_t *b = &f->columns[c / 16][c / 4 % 4];
        UNROLL
        for (int m = 0; m < count; m++) add_product(type, d[m] + c / 2, f->rows[m], b[0], b[1]);
    }
}
#endif

#endif
