/* Whole vectors of bfloat16s, to and from float32. A bfloat16 is the upper half of a float32, so
 * two of them travel as the halves of one 32-bit lane: a *pair*. */
#ifndef PT_CPU_BFLOAT16_H
#define PT_CPU_BFLOAT16_H

#include "vector.h"

typedef uint16_t vec_halves __attribute__((vector_size(LANES * 2)));

/* Whether products round their own sums. On AVX2, a pass of its own does that up to 15% faster. */
enum { NARROWS = LANES == 16 };

#if LANES == 16
PT_INLINE __mmask32 first_halves(int64_t count) { return (__mmask32)((UINT64_C(1) << count) - 1); }
#endif

/* The first `count`, for 0 <= count <= LANES; the other lanes read as zero. */
PT_INLINE vec load_bfloat16s(const uint16_t *from, int64_t count) {
#if LANES == 16
    const __m256i halves = _mm256_maskz_loadu_epi16((__mmask16)((1U << count) - 1), from);
    return (vec)((vec_bits)_mm512_cvtepu16_epi32(halves) << 16);
#else
    vec_halves halves = {0};
    if (count == LANES) memcpy(&halves, from, sizeof halves);
    else
        for (int i = 0; i < count; i++) halves[i] = from[i];
#if LANES == 8 /* gcc would convert each half of the vector apart */
    return (vec)((vec_bits)_mm256_cvtepu16_epi32((__m128i)halves) << 16);
#else
    return (vec)(__builtin_convertvector(halves, vec_bits) << 16);
#endif
#endif
}

/* To nearest even, as to_bfloat16() does. The lower half of each lane is left with any bits. */
PT_INLINE vec round_to_bfloat16(vec v) {
    const vec_bits bits = (vec_bits)v, rounded = bits + 0x7FFF + (bits >> 16 & 1);
#if LANES == 16
    return (vec)_mm512_mask_or_epi32((__m512i)rounded, _mm512_cmpunord_ps_mask(v, v), (__m512i)v,
                                     _mm512_set1_epi32(0x400000));
#elif LANES == 8
    return _mm256_blendv_ps((vec)rounded, (vec)(bits | 0x400000), (vec)(v != v));
#else
    const vec_bits is_nan = (vec_bits)(v != v);
    return (vec)((is_nan & (bits | 0x400000)) | (~is_nan & rounded));
#endif
}

/* In each lane, the upper half of `first` and then that of `second`. */
PT_INLINE vec pair_up(vec first, vec second) {
    return (vec)((vec_bits)first >> 16 | ((vec_bits)second & 0xFFFF0000));
}

/* The upper halves of all of a's lanes and then of b's, as pairs. */
#define UPPER_HALVES(lane, unused) (4 * (lane) + 1 + ((4 * (lane) + 3) << 16))
PT_INLINE vec pack_halves(vec a, vec b) {
#if LANES == 16
    const vec_bits halves = {EACH_LANE(UPPER_HALVES, 0)};
    return (vec)_mm512_permutex2var_epi16((__m512i)a, (__m512i)halves, (__m512i)b);
#elif LANES == 8
    const __m256i low = (__m256i)((vec_bits)a >> 16), high = (__m256i)((vec_bits)b >> 16);
    return (vec)_mm256_permute4x64_epi64(_mm256_packus_epi32(low, high), 0xD8);
#else
    return pair_up(SHUFFLE(a, b, EACH_LANE(EVERY_OTHER, 0)),
                   SHUFFLE(a, b, EACH_LANE(EVERY_OTHER, 1)));
#endif
}

/* The first `count` bfloat16s of a vector of pairs, for 0 <= count <= 2 * LANES. */
PT_INLINE void store_pairs(uint16_t *to, vec pairs, int64_t count) {
#if LANES == 16
    _mm512_mask_storeu_epi16(to, first_halves(count), (__m512i)pairs);
#else
    uint16_t halves[2 * LANES];
    memcpy(halves, &pairs, sizeof halves);
    int64_t done = 0;
    UNROLL
    for (int piece = 2 * LANES; piece > 0; piece /= 2) {
        if (!(count & piece)) continue;
        memcpy(to + done, halves + done, piece * sizeof *to);
        done += piece;
    }
#endif
}

/* As narrow_to_pairs(), in one instruction of AVX-512 BF16. It would flush a subnormal to zero. */
PT_INLINE vec narrow_natively(vec a, vec b) {
#if LANES == 16
    __asm__ volatile("vcvtne2ps2bf16 %0, %1, %0" : "+v"(a) : "v"(b));
    return a;
#else
    return pack_halves(round_to_bfloat16(a), round_to_bfloat16(b));
#endif
}

/* All of a's lanes and then b's, rounded, as pairs. */
PT_INLINE vec narrow_to_pairs(vec a, vec b) {
#if LANES == 16
    enum { SUBNORMAL = 0x20 };
    if (__builtin_expect(__builtin_cpu_supports("avx512bf16") &&
                             _kortestz_mask16_u8(_mm512_fpclass_ps_mask(a, SUBNORMAL),
                                                 _mm512_fpclass_ps_mask(b, SUBNORMAL)),
                         1))
        return narrow_natively(a, b);
#endif
    return pack_halves(round_to_bfloat16(a), round_to_bfloat16(b));
}

/* In each lane, `first` and then `second`, rounded. */
#define INTERLEAVED(lane, unused) ((lane) + (((lane) + LANES) << 16))
PT_INLINE vec narrow_in_lanes(vec first, vec second) {
#if LANES == 16
    const vec_bits halves = {EACH_LANE(INTERLEAVED, 0)};
    return (vec)_mm512_permutexvar_epi16((__m512i)halves, (__m512i)narrow_to_pairs(first, second));
#else
    return pair_up(round_to_bfloat16(first), round_to_bfloat16(second));
#endif
}

/* The first `count` lanes of `low` and then `high`, rounded. */
PT_INLINE void store_bfloat16s(uint16_t *to, vec low, vec high, int64_t count) {
    store_pairs(to, narrow_to_pairs(low, high), count);
}

#endif
