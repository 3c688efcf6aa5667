/* Pointwise steps on a run of one pixel's channels. Their operands are fetched apart from their
 * use, in vectors: those that vary only with the channel once for many pixels, and the others well
 * ahead. Every index into `fetched` is a constant, so only what is used takes registers. */
#ifndef PT_BLOCKED_STEPS_H
#define PT_BLOCKED_STEPS_H

#include "core/pointwise.h"
#include "cuda/blocked/kernels/config.h"

TABLE pt_blocked_parameter parameter_kinds[PARAMETERS] = {PARAMETER_KINDS};

typedef struct fetched {
    uint32_t words[PARAMETERS][8];
} fetched;

DEVICE float element_of(int type, const uint32_t *words, int i) {
    return widen(type, type == FLOAT32 ? words[i] : words[i / 2] >> i % 2 * 16);
}

DEVICE const char *address_of(int type, const pt_view *view, const place *at) {
    return (const char *)view->data + offset_of(&view->strides, at) * BYTES_OF(type);
}

/* `count` channels from `at` on, of a tensor that has `channels`. No operand's alignment is known
 * before the run. */
DEVICE void fetch_run(int type, const pt_view *view, const place *at, int count, int channels,
                      uint32_t words[8]) {
    const char *from = address_of(type, view, at);
    const int bytes = count * BYTES_OF(type), piece = LESSER(bytes, 16);
    const bool whole = channels % count == 0;
    if (whole && view->strides.channel == 1 && (uint64_t)from % piece == 0) {
        UNROLL
        for (int i = 0; i < bytes; i += 16) load_words(piece, words + i / 4, from + i);
        return;
    }
    UNROLL
    for (int i = 0; i < count; i++) {
        uint32_t bits[4];
        load_words(BYTES_OF(type), bits, from);
        if (type == FLOAT32) words[i] = bits[0];
        else words[i / 2] = i % 2 ? low_halves(words[i / 2], bits[0]) : bits[0];
        if (whole || at->channel + i + 1 < channels) from += view->strides.channel * BYTES_OF(type);
    }
}

DEVICE void fetch_for_channels(arguments args, int chain, const place *at, int count, int channels,
                               fetched *o) {
    const place anywhere = {at->sample, 0, at->channel, {0, 0, 0}};
    UNROLL
    for (int i = 0; i < PARAMETERS; i++) {
        const pt_blocked_parameter *p = &parameter_kinds[i];
        if (p->chain == chain && p->kind == PT_PER_CHANNEL)
            fetch_run(p->type, &args->parameters[i].operand, &anywhere, count, channels,
                      o->words[i]);
    }
}

DEVICE void fetch_for_pixel(arguments args, int chain, const place *at, int count, int channels,
                            fetched *o) {
    UNROLL
    for (int i = 0; i < PARAMETERS; i++) {
        const pt_blocked_parameter *p = &parameter_kinds[i];
        const pt_view *view = &args->parameters[i].operand;
        if (p->chain != chain) continue;
        if (p->kind == PT_PER_ELEMENT) fetch_run(p->type, view, at, count, channels, o->words[i]);
        if (p->kind == PT_PER_PIXEL)
            load_words(BYTES_OF(p->type), o->words[i], address_of(p->type, view, at));
    }
}

/* What the host writes for a step's a and b; see epilogue/steps.c. */
#define CONSTANT(i) args->parameters[i].constant
#define CHANNEL_OPERAND FULL_OPERAND
#define FULL_OPERAND(i, type)                                                                      \
    element_of(type, (parameter_kinds[i].kind == PT_PER_CHANNEL ? channels : pixel)->words[i],     \
               parameter_kinds[i].kind == PT_PER_PIXEL ? 0 : j)

/* Takes `count` values through a chain, and leaves them in `words` as TYPE, with zeros after the
 * first `real`. What the tensor cores read next is rounded to TF32, since they would truncate it.
 */
DEVICE void apply_steps(UNUSED arguments args, int chain, UNUSED const fetched *channels,
                        UNUSED const fetched *pixel, int count, int real, float *values,
                        uint32_t words[4]) {
    UNROLL
    for (int j = 0; j < count; j++) {
        float v = values[j];
        if (chain == PT_BEFORE) {
            BEFORE_STEPS
        } else if (chain == PT_BETWEEN) {
            BETWEEN_STEPS
        } else {
            AFTER_STEPS
        }
        values[j] = v = j < real ? v : 0.0F;
        if (TYPE == FLOAT32) words[j % 4] = chain == PT_AFTER ? bits_of(v) : round_to_tf32(v);
        else if (j % 2) words[j / 2] = narrow_pair(TYPE, values[j - 1], v);
    }
}

#endif
