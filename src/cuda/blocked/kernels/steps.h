/* Pointwise steps on a run of one pixel's channels. Their operands are fetched apart from their
 * use: those that vary only with the channel once for many pixels, and the others well ahead. Every
 * index into `fetched` is a constant, so only what is used takes registers. */
#ifndef PT_BLOCKED_STEPS_H
#define PT_BLOCKED_STEPS_H

#include "core/pointwise.h"
#include "cuda/blocked/kernels/walk.h"

TABLE pt_blocked_parameter parameter_kinds[PARAMETERS] = {PARAMETER_KINDS};

/* Per-channel operands are widened to float32, and the others are as in memory. */
typedef struct fetched {
    uint32_t words[PARAMETERS][8];
} fetched;

DEVICE float element_of(int type, const uint32_t *words, int i) {
    return widen(type, type == FLOAT32 ? words[i] : words[i / 2] >> i % 2 * 16);
}

DEVICE bool is_of(int i, int chain, int kind) {
    return parameter_kinds[i].chain == chain && parameter_kinds[i].kind == kind;
}

/* Parameter i's bits for one channel, or 0 unless that is `real`. */
DEVICE uint32_t fetch_for_channel(arguments args, int i, index_t sample, index_t channel,
                                  bool real) {
    const pt_view *view = &args->parameters[i].operand;
    const int type = parameter_kinds[i].type;
    uint64_t from = (uint64_t)view->data;
    if (parameter_kinds[i].per_sample) from += sample * view->strides.sample * BYTES_OF(type);
    from = parameter_kinds[i].adjoins
               ? from + (int64_t)channel * BYTES_OF(type)
               : add_wide_product(from, channel, (int32_t)view->strides.channel * BYTES_OF(type));
    return load_if(real, BYTES_OF(type), (const void *)from);
}

/* Outside a network, no operand's alignment is known before the run. */
DEVICE bool runs_are_aligned(arguments args, int chain) {
    uint64_t pointers = 0;
    UNROLL
    for (int i = 0; i < PARAMETERS; i++)
        if (is_of(i, chain, PT_IN_RUNS) && !parameter_kinds[i].aligned)
            pointers |= (uint64_t)args->parameters[i].operand.data;
    return pointers % 16 == 0;
}

/* `count` channels from `at` on, of which the first `real` exist; the others are zeros. */
DEVICE void gather_run(int type, const pt_view *view, const place *at, int count, int real,
                       uint32_t *words) {
    uint64_t from = address_of(type, view, at, false);
    UNROLL
    for (int j = 0; j < count; j++, from += view->strides.channel * BYTES_OF(type)) {
        uint32_t bits[4];
        load_words_if(j < real, BYTES_OF(type), bits, from);
        if (type == FLOAT32) words[j] = bits[0];
        else words[j / 2] = j % 2 ? low_halves(words[j / 2], bits[0]) : bits[0];
    }
}

DEVICE void fetch_for_pixel(arguments args, int chain, const place *at, int count, int real,
                            bool aligned, fetched *o) {
    UNROLL
    for (int i = 0; i < PARAMETERS; i++) {
        const pt_view *view = &args->parameters[i].operand;
        const int type = parameter_kinds[i].type, bytes = count * BYTES_OF(type);
        if (is_of(i, chain, PT_PER_PIXEL)) {
            const place pixel = {at->sample, 0, 0, {at->pixel[0], at->pixel[1], at->pixel[2]}};
            gather_run(type, view, &pixel, 1, real, o->words[i]);
        } else if (is_of(i, chain, PT_IN_RUNS) && aligned) {
            UNROLL
            for (int byte = 0; byte < bytes; byte += 16)
                load_words_if(real > 0, LESSER(bytes, 16), o->words[i] + byte / 4,
                              address_of(type, view, at, true) + byte);
        } else if (is_of(i, chain, PT_IN_RUNS) || is_of(i, chain, PT_PER_ELEMENT)) {
            gather_run(type, view, at, count, real, o->words[i]);
        }
    }
}

/* What the host writes for a step's a and b; see epilogue/steps.c. */
#define CONSTANT(i) args->parameters[i].constant
#define CHANNEL_OPERAND FULL_OPERAND
#define FULL_OPERAND(i, type)                                                                      \
    (parameter_kinds[i].kind == PT_PER_CHANNEL                                                     \
         ? float_of(channels->words[i][j])                                                         \
         : element_of(type, pixel->words[i], parameter_kinds[i].kind == PT_PER_PIXEL ? 0 : j))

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
