/* Every GPU instruction that the kernels use. The tests put a stand-in in this file's place, and
 * run the same kernels on the host. */
#ifndef PT_HARDWARE_H
#define PT_HARDWARE_H

#define DEVICE PT_INLINE
#define OUT_OF_LINE static __device__ __noinline__
#define TABLE static __device__ const
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")
#define UNROLL_SOME _Pragma("unroll 4")

/* From sm_90 on, a job's later kernels are launched as the last block of the one before ends. Each
 * waits here until that one's writes can be seen. */
DEVICE void take_turn(void) {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/* Defines a kernel's entry, which calls name(&args). */
#define KERNEL(name, threads, blocks_per_multiprocessor)                                           \
    extern "C" __global__ __launch_bounds__(threads, blocks_per_multiprocessor) void pt_##name(    \
        const __grid_constant__ pt_kernel_args args) {                                             \
        take_turn();                                                                               \
        name(&args);                                                                               \
    }

/* ---- Threads ---- */

/* A block has THREADS threads, and after those perhaps HELPERS, which sync_block() leaves out. */
DEVICE int thread_index(void) {
    __builtin_assume(threadIdx.x < THREADS + HELPERS);
    return (int)threadIdx.x;
}
DEVICE int block_index(void) { return (int)blockIdx.x; }
DEVICE void sync_with_helpers(void) { __syncthreads(); }
DEVICE void sync_block(void) {
    if (HELPERS) asm volatile("bar.sync 1, %0;" ::"n"(THREADS) : "memory");
    else __syncthreads();
}
DEVICE void sync_warp(void) { __syncwarp(); }
DEVICE float from_lane_xor(float v, int mask) { return __shfl_xor_sync(~0U, v, mask); }
DEVICE double double_from_lane_xor(double v, int mask) { return __shfl_xor_sync(~0U, v, mask); }

/* Four warps at a time trade registers with the rest of their block. */
#define LOWER_REGISTERS(count) asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(count))
#define RAISE_REGISTERS(count) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(count))

DEVICE char *shared_memory(void) {
    extern __shared__ __align__(128) char bytes[];
    return bytes;
}

/* ---- Bits and numbers ---- */

DEVICE uint32_t bits_of(float v) { return __float_as_uint(v); }
DEVICE float float_of(uint32_t bits) { return __uint_as_float(bits); }
DEVICE uint32_t multiply_high(uint32_t a, uint32_t b) { return __umulhi(a, b); }
DEVICE uint32_t low_halves(uint32_t a, uint32_t b) { return __byte_perm(a, b, 0x5410); }
DEVICE uint32_t high_halves(uint32_t a, uint32_t b) { return __byte_perm(a, b, 0x7632); }

DEVICE uint32_t round_to_tf32(float v) {
    uint32_t bits;
#if __CUDA_ARCH__ >= 900
    asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(bits) : "f"(v));
#else
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(v));
#endif
    return bits;
}

DEVICE uint32_t pack_bfloat16(float low, float high) {
    uint32_t bits;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
    return bits;
}

DEVICE uint32_t pack_float16(float low, float high) {
    uint32_t bits;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
    return bits;
}

DEVICE float widen_float16(uint16_t bits) {
    float v;
    asm("cvt.f32.f16 %0, %1;" : "=f"(v) : "h"(bits));
    return v;
}

/* ---- Memory ---- */

/* For what no kernel of the job writes: the compiler may keep the load, or move it anywhere. */
#define READ_ONLY(pointer) __ldg(pointer)

/* How L2 should treat what an access brings: as usual, or as the first to make room for others. */
DEVICE uint64_t cache_policy(bool evict_first) {
    uint64_t first, usual;
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(first));
    asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(usual));
    return evict_first ? first : usual;
}

DEVICE void prefetch(const void *from) { asm volatile("prefetch.global.L2 [%0];" ::"l"(from)); }

/* 2 or 4 read-only bytes if `real`, else 0. It is no branch, so many can be in flight. */
DEVICE uint32_t load_if(bool real, int bytes, const void *from) {
    uint32_t bits = 0;
#define LOAD(type)                                                                                 \
    asm("{.reg .pred real; setp.ne.b32 real, %2, 0; @real ld.global.nc." type " %0, [%1];}"        \
        : "+r"(bits)                                                                               \
        : "l"(from), "r"((int)real))
    if (bytes == 4) LOAD("u32");
    else LOAD("u16");
    return bits;
}

/* Hides how a pointer was found, or the compiler finds it again in every loop. */
DEVICE const char *settled(const char *p) {
    asm("" : "+l"(p));
    return p;
}

/* The opposite: or the compiler finds all that follows from v before the loop, and spills it. */
DEVICE int afresh(int v) {
    asm volatile("" : "+r"(v));
    return v;
}

DEVICE uint32_t shared_address(const void *p) { return (uint32_t)__cvta_generic_to_shared(p); }

/* Starts copying 4 or 16 bytes to shared memory, or zeros if not `real`. 2 are copied at once.
 * It takes no cache policy: with one, ptxas 12.8 and 13.0 sometimes emit an illegal instruction. */
DEVICE void start_copy(int bytes, void *to, const void *from, bool real) {
#define COPY(kind, size)                                                                           \
    asm volatile("cp.async." kind ".shared.global [%0], [%1], " #size ", %2;"                      \
                 :                                                                                 \
                 : "r"(shared_address(to)), "l"(from), "r"(real ? size : 0))
    if (bytes == 16) COPY("cg", 16);
    else if (bytes == 4) COPY("ca", 4);
    else *(uint16_t *)to = (uint16_t)load_if(real, 2, from);
}
DEVICE void commit_copies(void) { asm volatile("cp.async.commit_group;" ::: "memory"); }
#define WAIT_FOR_COPIES(pending) asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory")

/* A signal's turn ends when `count` arrivals have come, and the next begins. Only Hopper's are
 * used. */
#if WGMMA
DEVICE void init_signal(uint64_t *signal, int count) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(signal)), "r"(count)
                 : "memory");
}
DEVICE void signal_now(uint64_t *signal) {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared_address(signal)) : "memory");
}
DEVICE void signal_after_copies(uint64_t *signal) {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(shared_address(signal))
                 : "memory");
}
DEVICE void wait_for_signal(uint64_t *signal, int turn) {
    asm volatile("{.reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [%0], %1;"
                 "@!done bra again;}"
                 :
                 : "r"(shared_address(signal)), "r"(turn & 1)
                 : "memory");
}

/* One thread brings a run of bytes for the tensor cores to read, which is one arrival. */
DEVICE void start_bulk_copy(int bytes, void *to, const void *from, uint64_t *signal) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%3], %2;"
                 "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1], %2, [%3];"
                 :
                 : "r"(shared_address(to)), "l"(from), "r"(bytes), "r"(shared_address(signal))
                 : "memory");
}
#else
DEVICE void init_signal(uint64_t *, int) {}
DEVICE void signal_after_copies(uint64_t *) {}
DEVICE void wait_for_signal(uint64_t *, int) {}
DEVICE void start_bulk_copy(int, void *, const void *, uint64_t *) {}
#endif

/* A bulk store takes a run of 16-byte vectors from shared memory, after publish_shared() and a
 * barrier. So many `lanes` of a warp call it alike, and wait before they reuse the source. */
#if BULK
DEVICE void start_bulk_store(int bytes, void *to, const void *from, uint64_t policy, int lane,
                             int) {
    if (lane != 0) return;
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group.L2::cache_hint [%0], [%1], %2, %3;"
                 :
                 : "l"(to), "r"(shared_address(from)), "r"(bytes), "l"(policy)
                 : "memory");
}
DEVICE void commit_stores(void) { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }
DEVICE void wait_for_stores(void) { asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory"); }
#else
DEVICE void start_bulk_store(int bytes, void *to, const void *from, uint64_t, int lane, int lanes) {
    UNROLL_SOME
    for (int i = lane; i < bytes / 16; i += lanes) ((uint4 *)to)[i] = ((const uint4 *)from)[i];
}
DEVICE void commit_stores(void) {}
DEVICE void wait_for_stores(void) {}
#endif

/* ---- Tensor cores ----
 *
 * d (16 rows a warp, by COLUMNS) = a * b, plus d if `keep`. With g = lane / 4 and t = lane % 4:
 *   a[i]  is row g + 8 (i % 2), word t + 4 (i / 2), a word being one TF32 value or two of 16 bits;
 *   d[i]  is row g + 8 (i / 2 % 2), column 8 (i / 4) + 2 t + i % 2;
 *   b     is b_offset words past that pointer into shared memory, as
 *         [column / 8][word / 4][column % 8][word % 4].
 * The product may run until WAIT_FOR_PRODUCTS; wgmma needs four warps to go together. */
#ifdef COLUMNS
enum operands { OF_TF32, OF_BFLOAT16, OF_FLOAT16 };

#if WGMMA
DEVICE void start_product(enum operands type, float *d, const uint32_t *a, const uint32_t *b,
                          int b_offset, bool keep) {
    /* No swizzle; 128 bytes to the next four words, 256 to the next eight columns. */
    const uint64_t descriptor = 16ULL << 32 | (shared_address(b) >> 4 | 8U << 16) + b_offset / 4;
#define PRODUCT(shape, tail)                                                                       \
    asm volatile("{.reg .pred keep; setp.ne.b32 keep, " WGMMA_KEEP ", 0;"                          \
                 "wgmma.mma_async.sync.aligned." WGMMA_SIZE shape " " WGMMA_OPERANDS               \
                 ", keep, 1, 1" tail ";}"                                                          \
                 : WGMMA_SUMS(d)                                                                   \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(descriptor), "r"((int)keep))
    if (type == OF_TF32) PRODUCT("k8.f32.tf32.tf32", "");
    else if (type == OF_BFLOAT16) PRODUCT("k16.f32.bf16.bf16", ", 0");
    else PRODUCT("k16.f32.f16.f16", ", 0");
}
DEVICE void begin_products(void) { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
DEVICE void commit_products(void) { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
#define WAIT_FOR_PRODUCTS(pending)                                                                 \
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(pending) : "memory")

/* Shows this thread's writes to the tensor cores and to bulk stores; a barrier must follow. */
DEVICE void publish_shared(void) { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

/* Keeps the compiler from moving work on a register across a fence or a wait. */
DEVICE void pin_sum(float *v) { asm volatile("" : "+f"(*v)::"memory"); }
DEVICE void pin_operand(uint32_t *v) { asm volatile("" : "+r"(*v)::"memory"); }

#else
DEVICE void start_product(enum operands type, float *d, const uint32_t *a, const uint32_t *b,
                          int b_offset, bool keep) {
#define PRODUCT(shape)                                                                             \
    asm("mma.sync.aligned.m16n8" shape " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"    \
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                                           \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[32]))
    b += b_offset + thread_index() % 32;
    UNROLL
    for (int column = 0; column < COLUMNS; column += 8, d += 4, b += 64) {
        if (!keep) d[0] = d[1] = d[2] = d[3] = 0.0F;
        if (type == OF_TF32) PRODUCT("k8.row.col.f32.tf32.tf32.f32");
        else if (type == OF_BFLOAT16) PRODUCT("k16.row.col.f32.bf16.bf16.f32");
        else PRODUCT("k16.row.col.f32.f16.f16.f32");
    }
}
DEVICE void begin_products(void) {}
DEVICE void commit_products(void) {}
#define WAIT_FOR_PRODUCTS(pending)
DEVICE void publish_shared(void) {}
DEVICE void pin_sum(float *) {}
DEVICE void pin_operand(uint32_t *) {}
#endif
#endif

#endif
