/* Reading a tile of tokens, from a tensor with any strides.
 *
 *   TYPE, CHANNELS   of a head */
#ifndef PT_ATTENTION_TILES_H
#define PT_ATTENTION_TILES_H

#include "cuda/attention/kernels/arguments.h"
#include "cuda/device/common.h"

#define CHUNKS CEIL_DIV(CHANNELS, PT_CHUNK)

STATIC_ASSERT(TYPE != FLOAT32, "a vector is eight channels");

typedef const pt_attention_args *arguments;

typedef struct tile {
    int sample, head, first_token;
} tile;

DEVICE tile locate_tile(arguments args) {
    index_t rest = block_index();
    const int first_token = peel(&rest, &args->tiles) * PT_TOKENS, head = peel(&rest, &args->heads);
    const tile t = {rest, head, first_token};
    return t;
}

/* `token` counts from the tile's first. */
DEVICE int64_t element_of(const pt_heads *of, const tile *t, int token, int channel) {
    return t->sample * of->strides[0] + t->head * of->strides[1] +
           (t->first_token + token) * of->strides[2] + channel * of->strides[3];
}

DEVICE bool exists(const pt_heads *of, const tile *t, int token, int channel) {
    return t->first_token + token < of->tokens && channel < CHANNELS;
}

enum direction { ALONG_CHANNELS, ALONG_TOKENS };

/* Eight neighbouring elements, with zeros past the tensor's end. */
DEVICE void copy_vector(char *to, const pt_heads *of, const tile *t, int token, int channel,
                        enum direction along) {
    uint32_t words[4] = {0, 0, 0, 0};
    UNROLL
    for (int i = 0; i < 8; i++) {
        words[i / 2] |= load_bits_if(exists(of, t, token, channel), TYPE, of->data,
                                     element_of(of, t, token, channel))
                        << i % 2 * 16;
        token += along == ALONG_TOKENS;
        channel += along == ALONG_CHANNELS;
    }
    store_words(16, to, words);
}

#endif
