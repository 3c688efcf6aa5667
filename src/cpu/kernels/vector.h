/* All that differs between instruction sets: the width of a vector and a few operations on it. */
#ifndef PT_CPU_VECTOR_H
#define PT_CPU_VECTOR_H

#include "core/arithmetic.h"
#include "cpu/kernels.h"

#include <string.h>

#if defined(__AVX2__) && defined(__FMA__)
#include <immintrin.h>
#define X86_FMA
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

/* EACH_LANE(f, a) lists f(lane, a), to spell out a shuffle. */
#define FOUR_LANES(f, a, i) f((i), a), f((i) + 1, a), f((i) + 2, a), f((i) + 3, a)
#define EIGHT_LANES(f, a, i) FOUR_LANES(f, a, i), FOUR_LANES(f, a, (i) + 4)
#if defined(X86_FMA) && defined(__AVX512VL__)
#define LANES 16
#define EACH_LANE(f, a) EIGHT_LANES(f, a, 0), EIGHT_LANES(f, a, 8)
#elif defined(X86_FMA)
#define LANES 8
#define EACH_LANE(f, a) EIGHT_LANES(f, a, 0)
#else
#define LANES 4
#define EACH_LANE(f, a) FOUR_LANES(f, a, 0)
#endif

#if LANES == 16 || defined(__aarch64__)
#define REGISTERS 32
#else
#define REGISTERS 16
#endif

typedef float vec __attribute__((vector_size(LANES * 4)));
typedef int32_t vec_mask __attribute__((vector_size(LANES * 4)));

typedef uint32_t vec_bits __attribute__((vector_size(LANES * 4)));

/* Picks lanes from a followed by b. */
#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (vec_mask){__VA_ARGS__})
#endif

/* Two shuffles that undo each other: dealing lanes out in turn, and interleaving them. */
#define EVERY_OTHER(lane, first) (2 * (lane) + (first))
#define ZIP(lane, half) ((lane) / 2 + (lane) % 2 * LANES + (half) * (LANES / 2))

#if defined(__SANITIZE_ADDRESS__) /* unrolled and inlined, the checks take minutes to compile */
#undef PT_INLINE
#define PT_INLINE static inline __attribute__((unused))
#define UNROLL
#elif defined(__clang__)
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 32")
#endif

#define NO_UNROLL _Pragma("GCC unroll 1")

/* Promises that no iteration of the next loop reads what another writes. */
#ifdef __clang__
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

PT_INLINE vec load(const float *from) {
    vec v;
    memcpy(&v, from, sizeof v);
    return v;
}

/* Keeps the compiler from folding the load into each of the FMAs that use it. */
PT_INLINE vec load_once(const float *from) {
    vec v = load(from);
#ifdef X86_FMA
    __asm__("" : "+v"(v));
#elif defined(__aarch64__)
    __asm__("" : "+w"(v));
#endif
    return v;
}

PT_INLINE void store(float *to, vec v) { memcpy(to, &v, sizeof v); }

#define SAME(lane, value) (value)
PT_INLINE vec splat(float value) { return (vec){EACH_LANE(SAME, value)}; }

/* Two adjacent floats, in turn across the lanes. */
PT_INLINE vec splat_two(const float *from) {
    typedef uint64_t twos __attribute__((vector_size(LANES * 4)));
    uint64_t both;
    memcpy(&both, from, sizeof both);
    return (vec)((twos){0} + both);
}

PT_INLINE vec multiply_add(vec a, vec b, vec c) {
#if LANES == 16
    return _mm512_fmadd_ps(a, b, c);
#elif LANES == 8
    return _mm256_fmadd_ps(a, b, c);
#elif defined(__aarch64__)
    return vfmaq_f32(c, a, b);
#else
    return a * b + c;
#endif
}

/* The same, with the result in c's register. In an unrolled tile, gcc would otherwise pass the sums
 * from register to register, run out of them, and keep one in memory. */
PT_INLINE vec accumulate(vec a, vec b, vec c) {
#ifdef X86_FMA
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
    return c;
#else
    return multiply_add(a, b, c);
#endif
}

/* Each lane of a and b holds two bfloat16s, and both products are added. AVX-512 BF16 is reached by
 * assembly, so that the rest of the file runs on processors without it. */
PT_INLINE vec multiply_add_pairs(vec a, vec b, vec c) {
#if LANES == 16
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
    return c;
#else
    c = multiply_add((vec)((vec_bits)a & 0xFFFF0000), (vec)((vec_bits)b & 0xFFFF0000), c);
    return multiply_add((vec)((vec_bits)a << 16), (vec)((vec_bits)b << 16), c);
#endif
}

#ifdef __aarch64__
PT_INLINE vec multiply_add_lane(vec a, vec b, int lane, vec c) {
    return lane == 0   ? vfmaq_laneq_f32(c, a, b, 0)
           : lane == 1 ? vfmaq_laneq_f32(c, a, b, 1)
           : lane == 2 ? vfmaq_laneq_f32(c, a, b, 2)
                       : vfmaq_laneq_f32(c, a, b, 3);
}
#endif

PT_INLINE vec scale_add(float factor, vec v, vec sum) {
    return multiply_add(splat(factor), v, sum);
}

/* False if a lane is NaN, too. */
PT_INLINE bool is_zero(vec v) {
#if LANES == 16
    return _mm512_cmpneq_ps_mask(v, splat(0)) == 0;
#elif LANES == 8
    return _mm256_movemask_ps((vec)(v != splat(0))) == 0;
#else
    return (v[0] == 0) & (v[1] == 0) & (v[2] == 0) & (v[3] == 0);
#endif
}

/* Optimisation barrier: keeps the many addresses derived from a pitch from being hoisted out of a
 * loop and spilled. */
PT_INLINE int64_t opaque(int64_t pitch) {
    __asm__ volatile("" : "+r"(pitch));
    return pitch;
}

PT_INLINE void fetch_line(uintptr_t line) { __builtin_prefetch((const void *)line, 0, 2); }

/* Keeps a NaN from either side. */
PT_INLINE vec maximum(vec a, vec b) {
    const vec_mask first = (a > b) | (a != a);
    return (vec)((first & (vec_mask)a) | (~first & (vec_mask)b));
}

/* The first `count` lanes, for 0 <= count <= LANES; the others read as zero. */
#define INDEX(lane, first) ((lane) + (first))
PT_INLINE vec load_first(const float *from, int64_t count) {
#if LANES == 16
    return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), from);
#elif LANES == 8
    return _mm256_maskload_ps(from, (__m256i)((vec_mask){EACH_LANE(INDEX, 0)} < (int32_t)count));
#else
    return (vec){count > 0 ? from[0] : 0, count > 1 ? from[1] : 0, count > 2 ? from[2] : 0,
                 count > 3 ? from[3] : 0};
#endif
}

PT_INLINE void store_first(float *to, vec v, int64_t count) {
#if LANES == 16
    _mm512_mask_storeu_ps(to, (__mmask16)((1U << count) - 1), v);
#else
    /* AVX2's masked store is slower than this on AMD's processors. */
    float lanes[LANES];
    store(lanes, v);
    int64_t done = 0;
    UNROLL
    for (int piece = LANES; piece > 0; piece /= 2) {
        if (!(count & piece)) continue;
        memcpy(to + done, lanes + done, piece * sizeof(float));
        done += piece;
    }
#endif
}

#endif
