/* What every kernel needs: indices, elements of any type, and the layer's steps.
 *
 * The host writes the macros in capitals above the #include of a kernel; see prelude.c. */
#ifndef PT_COMMON_H
#define PT_COMMON_H

#ifndef HELPERS /* only tap GEMM has any */
#define HELPERS 0
#endif

#include "core/axis.h"
#include "core/pointwise.h"

#include "cuda/device/arguments.h"
#include "cuda/device/hardware.h"

typedef const pt_kernel_args *arguments;

#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))
#define CEIL_DIV(a, b) (((a) + (b)-1) / (b))
#define UNUSED __attribute__((unused))
#define NEGATIVE_INFINITY float_of(0xFF800000U)

DEVICE int warp_index(void) { return thread_index() / 32; }
DEVICE int lane_index(void) { return thread_index() % 32; }

/* ---- Indices: 32 bits wide, unless the host has found a tensor too large ---- */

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

/* The layer's axes, as constants. Their sizes are not: those are in the arguments. */
TABLE pt_axis axes[3] = {AXES};

/* pt_padded_index(), folded away for zero padding. */
DEVICE index_t padded(index_t i, int64_t size) {
    return PADDING_MODE == PT_PAD_ZEROS ? i : (index_t)pt_padded_index(PADDING_MODE, i, size);
}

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

/* ---- Elements ---- */

#define FLOAT32 0
#define FLOAT16 1
#define BFLOAT16 2
#define BYTES_OF(type) ((type) == FLOAT32 ? 4 : 2)

DEVICE float widen(int type, uint32_t bits) {
    return type == FLOAT32   ? float_of(bits)
           : type == FLOAT16 ? widen_float16((uint16_t)bits)
                             : float_of(bits << 16);
}

DEVICE uint32_t narrow_pair(int type, float low, float high) {
    return type == FLOAT16 ? pack_float16(low, high) : pack_bfloat16(low, high);
}

DEVICE uint32_t narrow(int type, float v) {
    return type == FLOAT32 ? bits_of(v) : narrow_pair(type, v, 0.0F);
}

typedef struct __attribute__((aligned(8))) two_words {
    uint32_t words[2];
} two_words;
typedef struct __attribute__((aligned(16))) four_words {
    uint32_t words[4];
} four_words;

/* These read and write 2, 4, 8 or 16 aligned bytes at once. */
DEVICE void load_words(int bytes, uint32_t words[4], const void *from) {
    const uint32_t *word = (const uint32_t *)from;
    four_words four = {{bytes == 2 ? *(const uint16_t *)from : word[0], bytes > 4 ? word[1] : 0}};
    if (bytes == 16) four = *(const four_words *)from;
    UNROLL
    for (int i = 0; i < 4; i++) words[i] = four.words[i];
}

DEVICE void store_words(int bytes, void *to, const uint32_t words[4]) {
    const two_words two = {{words[0], words[1]}};
    const four_words four = {{words[0], words[1], words[2], words[3]}};
    if (bytes == 16) *(four_words *)to = four;
    else if (bytes == 8) *(two_words *)to = two;
    else if (bytes == 4) *(uint32_t *)to = words[0];
    else *(uint16_t *)to = (uint16_t)words[0];
}

DEVICE float load(int type, const void *data, int64_t i) {
    if (type == FLOAT32) return READ_ONLY((const float *)data + i);
    return widen(type, READ_ONLY((const uint16_t *)data + i));
}

/* 0 unless `real`; and then i may be anything. */
DEVICE uint32_t load_bits_if(bool real, int type, const void *data, int64_t i) {
    const uint64_t address = (uint64_t)data + (uint64_t)i * BYTES_OF(type);
    return load_if(real, BYTES_OF(type), (const void *)address);
}

/* For memory that the same thread may go on to overwrite. */
DEVICE float load_in_place(int type, const void *data, int64_t i) {
    return type == FLOAT32 ? ((const float *)data)[i] : widen(type, ((const uint16_t *)data)[i]);
}

DEVICE void store(int type, void *data, int64_t i, float v) {
    if (type == FLOAT32) ((float *)data)[i] = v;
    else ((uint16_t *)data)[i] = (uint16_t)narrow(type, v);
}

/* ---- Steps ----
 *
 * BEFORE_STEPS and THEN_STEPS are runs of  v = pt_step_name(v, a, b);  with these for a and b. */

/* Nearly always, 32 bits reach across one sample and group of every operand. */
#if NEAR_OPERANDS
typedef uint32_t reach_t;
#else
typedef int64_t reach_t;
#endif

DEVICE const char *operand_start(int type, const pt_view *view, index_t sample, index_t group) {
    return settled((const char *)view->data +
                   (sample * view->strides.sample + group * view->strides.group) * BYTES_OF(type));
}

DEVICE float channel_operand(int type, const pt_view *view, const place *at) {
    return load(type, operand_start(type, view, 0, at->group),
                at->channel * (reach_t)view->strides.channel);
}

DEVICE const char *operand_address(int type, const pt_view *view, const place *at) {
    reach_t i = at->channel * (reach_t)view->strides.channel;
    UNROLL
    for (int a = FIRST_AXIS; a < 3; a++) i += at->pixel[a] * (reach_t)view->strides.axis[a];
    return operand_start(type, view, at->sample, at->group) + (int64_t)i * BYTES_OF(type);
}

DEVICE float full_operand(int type, const pt_view *view, const place *at) {
    const char *from = operand_address(type, view, at);
    return IN_PLACE ? load_in_place(type, from, 0) : load(type, from, 0);
}

/* GroupNorm is a pointwise step too, once an earlier kernel has found the normalisers. */
DEVICE float normalised(arguments args, const place *at, float v) {
    const pt_normaliser *norm = args->normalisers +
                                (at->sample * args->groups + at->group) * args->out_channels +
                                at->channel;
    return (v - norm->centre) * norm->gain;
}

#define CONSTANT(i) args->parameters[i].constant
#define CHANNEL_OPERAND(i, type) channel_operand(type, &args->parameters[i].operand, at)
#define FULL_OPERAND(i, type) full_operand(type, &args->parameters[i].operand, at)
#define INLINED_1 DEVICE
#define INLINED_0 OUT_OF_LINE
#define INLINED_(whether) INLINED_##whether
#define INLINED(whether) INLINED_(whether)
#define STEPS(name, body)                                                                          \
    INLINED(INLINE_##body)                                                                         \
    float name(UNUSED arguments args, UNUSED const place *at, float v) { body return v; }

STEPS(before_steps, BEFORE_STEPS)
STEPS(then_steps, THEN_STEPS)

DEVICE float bias_of(arguments args, const place *at) {
    return BIAS ? channel_operand(TYPE, &args->bias, at) : 0.0F;
}

/* The compiler may not drop an added zero, which would turn -0 into 0. */
DEVICE float with_bias(float v, float bias) { return BIAS ? v + bias : v; }

#endif
