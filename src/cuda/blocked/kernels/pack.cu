/* Packs a weight for blocked.cu, as vectors of input channels in the order
 * [column tile][chunk][tap][plane][column]. One kernel serves every layer of a TYPE. */
#include "cuda/blocked/kernels/arguments.h"
#include "cuda/device/common.h"

#define VECTOR (16 / BYTES_OF(TYPE))

/* Lane t of a quad accumulates columns 2 t and 2 t + 1 of every eight. This gives it runs of
 * neighbouring channels instead. */
DEVICE int mma_column(int column, int run) {
    const int in_run = column % run, lane = column / run % 4;
    return column - lane * run - in_run + in_run / 2 * 8 + 2 * lane + in_run % 2;
}

DEVICE void pack_vector(const pt_blocked_packing *args, index_t rest, four_words *packed) {
    index_t tap[3];
    UNROLL
    for (int a = 2; a >= 0; a--) tap[a] = peel(&rest, &args->taps[a]);
    const index_t plane = peel(&rest, &args->chunk_planes), chunk = peel(&rest, &args->chunks);
    index_t column_tile = rest;
    const index_t column = peel(&column_tile, &args->columns);
    const index_t out_channel = peel(&rest, &args->phase_columns);
    const int64_t in_channel = (chunk * args->chunk_planes.value + plane) * VECTOR;

    int64_t from =
        out_channel * args->weight.strides.channel + in_channel * args->in_channel_stride;
    UNROLL
    for (int a = 2; a >= 0; a--)
        from +=
            (args->first_tap[a] + peel(&rest, &args->phases[a]) + tap[a] * args->tap_stride[a]) *
            args->weight.strides.axis[a];
    const bool real = rest == 0 && out_channel < args->out_channels;

    four_words vector = {{0, 0, 0, 0}};
    UNROLL
    for (int j = 0; j < VECTOR; j++) {
        const uint32_t bits = load_bits_if(real && in_channel + j < args->in_channels, TYPE,
                                           args->weight.data, from + j * args->in_channel_stride);
        if (TYPE == FLOAT32) vector.words[j % 4] = round_to_tf32(float_of(bits));
        else vector.words[j / 2] |= bits << j % 2 * 16;
    }

    int64_t to = column_tile * args->chunks.value + chunk;
    UNROLL
    for (int a = 0; a < 3; a++) to = to * args->taps[a].value + tap[a];
    to = (to * args->chunk_planes.value + plane) * args->columns.value;
    packed[to + mma_column(column, args->run)] = vector;
}

DEVICE void pack_blocked(const pt_blocked_pack_args *args) {
    const int64_t number = (int64_t)block_index() * THREADS + thread_index();
    const int second = number >= args->of[0].vectors, skipped = second * args->of[0].vectors;
    if (number - skipped < args->of[second].vectors)
        pack_vector(&args->of[second], (index_t)(number - skipped),
                    (four_words *)args->packed + skipped);
}

KERNEL(pack_blocked, pt_blocked_pack_args, THREADS, 1)
