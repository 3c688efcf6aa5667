/* Between float32 and the 16-bit types, to nearest even. No branches, so that loops vectorise. */
#ifndef PT_CPU_CONVERT_H
#define PT_CPU_CONVERT_H

#include "core/portable.h"

#include <string.h>

PT_INLINE uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

PT_INLINE float float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

PT_INLINE float from_bfloat16(uint16_t half) { return float_of((uint32_t)half << 16); }

PT_INLINE uint16_t to_bfloat16(float value) {
    const uint32_t bits = bits_of(value), rounded = bits + 0x7FFF + (bits >> 16 & 1);
    return (uint16_t)((value != value ? bits | 0x400000 : rounded) >> 16);
}

enum { HALF_REBIAS = (127 - 15) << 23 };

PT_INLINE float from_float16(uint16_t half) {
    const uint32_t size = half & 0x7FFFU, sign = (half & 0x8000U) << 16;
    const uint32_t normal = (size << 13) + (size >= 0x7C00 ? 2 * HALF_REBIAS : HALF_REBIAS);
    return float_of(sign | (size < 0x400 ? bits_of((float)(int32_t)size * 0x1p-24F) : normal));
}

PT_INLINE uint16_t to_float16(float value) {
    const uint32_t size = bits_of(value) & 0x7FFFFFFF, sign = bits_of(value) >> 16 & 0x8000;
    const uint32_t normal = (size - HALF_REBIAS + 0xFFF + (size >> 13 & 1)) >> 13;
    /* Floats next to 0.5 are as far apart as subnormal halves, so adding it does the rounding. */
    const uint32_t subnormal = bits_of(float_of(size) + 0.5F) - bits_of(0.5F);
    const uint32_t finite = size < bits_of(0x1p-14F) ? subnormal : normal;
    const uint32_t special = size > bits_of(INFINITY) ? 0x7E00 : 0x7C00;
    return (uint16_t)(sign | (size < bits_of(0x1p16F) ? finite : special));
}

#endif
