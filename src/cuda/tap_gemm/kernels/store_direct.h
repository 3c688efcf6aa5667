/* Storing a tile straight from registers, where that writes whole sectors or the output is too
 * small to matter. A thread's vector is STORE_PIXELS outputs along the row, or STORE_CHANNELS
 * channels. */
#ifndef PT_STORE_DIRECT_H
#define PT_STORE_DIRECT_H

#include "cuda/tap_gemm/kernels/store.h"

#define STORE_ELEMENTS (STORE_PIXELS * STORE_CHANNELS)
#define STORE_BYTES (STORE_ELEMENTS * BYTES_OF(OUTPUT_TYPE))

struct writer {
    char *output; /* the block's first channel */
};

DEVICE writer open_writer(arguments args, const block *b) {
    const int64_t offset = channel_offset(&args->layer.output.strides, &b->origin);
    const writer w = {(char *)args->layer.output.data + offset * BYTES_OF(OUTPUT_TYPE)};
    return w;
}

DEVICE void store_vector(char *to, const float v[STORE_ELEMENTS]) {
    uint32_t words[4] = {narrow(OUTPUT_TYPE, v[0]), 0, 0, 0};
    UNROLL
    for (int i = 0; i < STORE_BYTES / 4; i++)
        words[i] = OUTPUT_TYPE == FLOAT32 ? bits_of(v[i])
                                          : narrow_pair(OUTPUT_TYPE, v[2 * i], v[2 * i + 1]);
    store_words(STORE_BYTES, to, words);
}

DEVICE bool is_hole(int offset) {
    bool hole = true;
    UNROLL
    for (int phase = 0; phase < PHASES; phase++) hole &= offset != phase_offset[phase];
    return hole;
}

/* A thread also writes the holes among its pixels, which take only the bias and the steps. */
DEVICE void store_holes(arguments args, const block *b, const writer *w, int tile) {
    NO_UNROLL
    for (int j = 0; j < WINDOWS * OUT_STRIDE; j++) {
        place at;
        if (!is_hole(j % OUT_STRIDE) ||
            !find_in_window(args, b, tile, j / OUT_STRIDE, j % OUT_STRIDE, &at))
            continue;
        at.channel = thread_channel(0);
        char *to = w->output + offset_of(&args->layer.output.strides, &at) * BYTES_OF(OUTPUT_TYPE);
        const int first_channel = b->origin.channel + at.channel;
        at.sample += b->origin.sample, at.group = b->origin.group;
        UNROLL_SOME
        for (int i = 0; i < THREAD_CHANNELS; i += STORE_CHANNELS) {
            if (first_channel + 4 * i >= (int)args->layer.out_channels) break;
            float v[STORE_ELEMENTS];
            UNROLL
            for (int e = 0; e < STORE_ELEMENTS; e++) {
                at.channel = first_channel + 4 * i + e;
                v[e] = then_steps(args, &at, with_bias(0.0F, bias_of(args, &at)));
            }
            store_vector(to + 4 * i * BYTES_OF(OUTPUT_TYPE), v);
        }
    }
}

DEVICE void store_tile(arguments args, const block *b, writer *w, int tile, results *r) {
    const pt_strides *strides = &args->layer.output.strides;
    apply_epilogue(args, b, tile, r);
    UNROLL
    for (int j = 0; j < WINDOWS * PHASES; j += STORE_PIXELS) {
        place at;
        if (!find_result(args, b, tile, j, &at)) continue;
        at.channel = opaque_int(thread_channel(0));
        char *to = w->output + offset_of(strides, &at) * BYTES_OF(OUTPUT_TYPE);
        UNROLL
        for (int i = 0; i < THREAD_CHANNELS; i += STORE_CHANNELS) {
            if (b->origin.channel + at.channel + 4 * i >= (int)args->layer.out_channels) continue;
            float v[STORE_ELEMENTS];
            UNROLL
            for (int e = 0; e < STORE_ELEMENTS; e++) {
                const int along = j + e % STORE_PIXELS;
                v[e] = r->of[along / PHASES][along % PHASES][i + e / STORE_PIXELS];
            }
            store_vector(to + 4 * i * (STORE_CHANNELS > 1 ? 1 : strides->channel) *
                                  BYTES_OF(OUTPUT_TYPE),
                         v);
        }
    }
    if (HAS_HOLES) store_holes(args, b, w, tile);
}

DEVICE void close_writer(void) {}

#endif
