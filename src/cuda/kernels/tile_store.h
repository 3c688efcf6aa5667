/* Storing a tile straight from registers, where that writes whole sectors; tile_stream.h does the
 * rest. A thread's vector is STORE_PIXELS outputs along the row or STORE_CHANNELS channels. Every
 * phase of the row has taps here, so a bank is a phase. */
#ifndef PT_TILE_STORE_H
#define PT_TILE_STORE_H

#include "tile_pool.h"

#define STORE_ELEMENTS (STORE_PIXELS * STORE_CHANNELS)
#define STORE_BYTES (STORE_ELEMENTS * BYTES_OF(OUTPUT_TYPE))

typedef struct writer {
    char *output; /* the block's first channel */
} writer;

DEVICE writer open_writer(arguments args, const block *b) {
    const int64_t offset = channel_offset(&args->output.strides, &b->origin);
    const writer w = {(char *)args->output.data + offset * BYTES_OF(OUTPUT_TYPE)};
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

DEVICE void store_tile(arguments args, const block *b, const writer *w, int tile,
                       const results *r) {
    const pt_strides *strides = &args->output.strides;
    UNROLL
    for (int j = 0; j < WINDOWS * BANKS; j += STORE_PIXELS) {
        place first = owned_window(args, tile, j / BANKS);
        first.pixel[2] = column_of(args, &first) + j % BANKS;
        bool real = !SPANS_SAMPLES || first.sample < args->grid.tiles.samples;
        UNROLL
        for (int a = FIRST_AXIS; a < 3; a++) {
            if (a < 2) first.pixel[a] = output_row(b, a, first.pixel[a]);
            real &= within(first.pixel[a], args->out_size[a]);
        }
        if (!real) continue;
        first.channel = owned_channel(0);
        char *to = w->output + offset_of(strides, &first) * BYTES_OF(OUTPUT_TYPE);
        first.sample += b->origin.sample;
        first.group = b->origin.group;
        first.channel += b->origin.channel;

        UNROLL
        for (int i = 0; i < OWNED_CHANNELS; i += STORE_CHANNELS) {
            if (first.channel + 4 * i >= (int)args->out_channels) continue;
            float v[STORE_ELEMENTS];
            UNROLL
            for (int e = 0; e < STORE_ELEMENTS; e++) {
                const int along = e % STORE_PIXELS, across = e / STORE_PIXELS;
                place at = first;
                at.pixel[2] += along;
                at.channel += 4 * i + across;
                v[e] = r->of[(j + along) / BANKS][(j + along) % BANKS][i + across];
                v[e] =
                    then_steps(args, &at, with_bias(v[e] * sign_of(args, &at), bias_of(args, &at)));
            }
            store_vector(to + 4 * i * (STORE_CHANNELS > 1 ? 1 : strides->channel) *
                                  BYTES_OF(OUTPUT_TYPE),
                         v);
        }
    }
}

#endif
