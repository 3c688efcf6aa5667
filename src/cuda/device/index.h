/* Indices and places; part of common.h. It needs these macros:
 *
 *   WIDE         indices have 64 bits, not 32, since the host has found a tensor too large
 *   FIRST_AXIS   the spatial axes before this one have a single pixel */
#ifndef PT_INDEX_H
#define PT_INDEX_H

#if WIDE
typedef int64_t index_t;
#else
typedef int32_t index_t;
#endif

/* Takes the fastest factor off an index: returns *n % divisor, and leaves the quotient. */
DEVICE index_t peel(index_t *n, const pt_divisor *divisor) {
    const index_t whole = *n;
    if (WIDE) *n = (index_t)(whole / divisor->value);
    else *n = (index_t)((multiply_high((uint32_t)whole, divisor->magic) + whole) >> divisor->shift);
    return whole - *n * (index_t)divisor->value;
}

DEVICE bool within(index_t i, int64_t size) {
    return WIDE ? (uint64_t)i < (uint64_t)size : (uint32_t)i < (uint32_t)size;
}

/* Where an element is. The channel is counted within its group. */
typedef struct place {
    index_t sample, group, channel, pixel[3];
} place;

DEVICE int64_t channel_offset(const pt_strides *s, const place *at) {
    return at->sample * s->sample + at->group * s->group + at->channel * s->channel;
}

/* Axes before FIRST_AXIS have one pixel. */
DEVICE int64_t pixel_offset(const pt_strides *s, const index_t pixel[3]) {
    int64_t offset = 0;
    UNROLL
    for (int i = FIRST_AXIS; i < 3; i++) offset += pixel[i] * s->axis[i];
    return offset;
}

DEVICE int64_t offset_of(const pt_strides *s, const place *at) {
    return channel_offset(s, at) + pixel_offset(s, at->pixel);
}

#endif
