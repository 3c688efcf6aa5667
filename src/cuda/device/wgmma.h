/* Tensor cores through Hopper's wgmma; part of hardware.h. mma.h gives the layouts.
 *
 * The four warps of a warpgroup go together, and their MMAs are asynchronous:
 *
 *     begin_mmas();  start_mma(...); ...  commit_mmas();  WAIT_FOR_MMAS(0);
 *
 * Until that wait, the registers of `a` and `d` may be neither read nor written. */
#ifndef PT_WGMMA_H
#define PT_WGMMA_H

enum operands { OF_TF32, OF_BFLOAT16, OF_FLOAT16 };

DEVICE void start_mma(enum operands type, float *d, const uint32_t *a, const uint32_t *b,
                      int b_offset, bool keep) {
    /* No swizzle; 128 bytes to the next four words, 256 to the next eight columns. */
    const uint64_t descriptor = 16ULL << 32 | (shared_address(b) >> 4 | 8U << 16) + b_offset / 4;
#define MMA(shape, tail)                                                                           \
    asm volatile("{.reg .pred keep; setp.ne.b32 keep, " WGMMA_KEEP ", 0;"                          \
                 "wgmma.mma_async.sync.aligned." WGMMA_SIZE shape " " WGMMA_OPERANDS               \
                 ", keep, 1, 1" tail ";}"                                                          \
                 : WGMMA_ACCUMULATORS(d)                                                           \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(descriptor), "r"((int)keep))
    if (type == OF_TF32) MMA("k8.f32.tf32.tf32", "");
    else if (type == OF_BFLOAT16) MMA("k16.f32.bf16.bf16", ", 0");
    else MMA("k16.f32.f16.f16", ", 0");
}
DEVICE void begin_mmas(void) { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
DEVICE void commit_mmas(void) { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
#define WAIT_FOR_MMAS(pending)                                                                     \
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(pending) : "memory")

/* Keeps the compiler from moving work on a register across a fence or a wait. */
DEVICE void pin_accumulator(float *v) { asm volatile("" : "+f"(*v)::"memory"); }
DEVICE void pin_operand(uint32_t *v) { asm volatile("" : "+r"(*v)::"memory"); }

#endif
