/* A block writes one tile's keys and values as the stages that attention.cu multiplies by. A stage
 * is then one bulk copy, whatever the tensors' strides. */
#include "cuda/attention/kernels/tiles.h"

/* Keys are [channel / 8][token][channel % 8], as shared_mma.h's `b`. */
DEVICE void pack_keys(arguments args, const tile *t, char *to) {
    for (int v = thread_index(); v < CHUNKS * PT_STAGE; v += THREADS) {
        /* Four lanes read neighbouring vectors, so that loads and stores both use whole sectors. */
        const int plane = v / (4 * PT_TOKENS) * 4 + v % 4, token = v / 4 % PT_TOKENS;
        copy_vector(to + 16 * (plane * PT_TOKENS + token), &args->keys, t, token, 8 * plane,
                    ALONG_CHANNELS);
    }
}

/* Values are [channel / 64][token / 16], and then as mma.h's `b`. */
DEVICE void pack_values(arguments args, const tile *t, char *to) {
    for (int v = thread_index(); v < CHUNKS * PT_STAGE; v += THREADS) {
        const int channel = v / 512 * 64 + v / 16 % 8 * 8 + v % 8;
        const int token = v / 128 % 4 * 16 + v / 8 % 2 * 8;
        copy_vector(to + 16 * v, &args->values, t, token, channel, ALONG_TOKENS);
    }
}

DEVICE void pack_keys_and_values(arguments args) {
    const tile t = locate_tile(args);
    char *to = args->packed + (int64_t)block_index() * 2 * CHUNKS * PT_STAGE * 16;
    pack_keys(args, &t, to);
    pack_values(args, &t, to + CHUNKS * PT_STAGE * 16);
}

KERNEL(pack_keys_and_values, pt_attention_args, THREADS, 2)
