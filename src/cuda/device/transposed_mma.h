/* wgmma on 16-bit operands whose depth is their slower axis (MN-major); part of hardware.h.
 *
 * Places and distances count 16-byte vectors, as in shared_mma.h. An operand is made of atoms, each
 * `row` vectors wide, which is 4 or 8. At depth k, row or column i is element i % 8 of the vector
 *
 *   swizzled(start + i / (8 * row) * atom + i / 8 % row + k / 8 * octet + k % 8 * row, row).
 *
 * Atoms may overlap. A warpgroup calls start_transposed_mma() as it would start_mma(), to add a * b
 * to d, where `a` has 64 rows. */
#ifndef PT_TRANSPOSED_MMA_H
#define PT_TRANSPOSED_MMA_H

typedef struct shared_atoms {
    int start, row, atom, octet;
} shared_atoms;

DEVICE void start_transposed_mma(enum operands type, float *d, shared_atoms a, shared_atoms b) {
#define TRANSPOSED_MMA(types)                                                                      \
    asm volatile("wgmma.mma_async.sync.aligned." WGMMA_SIZE "k16.f32." types                       \
                 " " WGMMA_SHARED_OPERANDS ", 1, 1, 1, 1, 1;"                                      \
                 : WGMMA_ACCUMULATORS(d)                                                           \
                 : "l"(matrix_descriptor(a.start, a.row, a.atom, a.octet)),                        \
                   "l"(matrix_descriptor(b.start, b.row, b.atom, b.octet)))
    if (type == OF_BFLOAT16) TRANSPOSED_MMA("bf16.bf16");
    else TRANSPOSED_MMA("f16.f16");
}

#endif
