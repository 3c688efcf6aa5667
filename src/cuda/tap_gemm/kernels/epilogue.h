/* The bias and the `then` steps, on a tile's results while they are in registers. */
#ifndef PT_TAP_GEMM_EPILOGUE_H
#define PT_TAP_GEMM_EPILOGUE_H

#include "cuda/tap_gemm/kernels/pool.h"

TABLE int phase_offset[PHASES] = {PHASE_OFFSETS};

/* One of the OUT_STRIDE outputs of a thread's window, with its sample counted from the block's.
 * False if it is dead. */
DEVICE bool find_in_window(arguments args, const block *b, int tile, int window, int offset,
                           place *at) {
    *at = thread_window(args, tile, window);
    at->pixel[2] = column_of(args, at) + offset;
    bool real = !SPANS_SAMPLES || at->sample < args->grid.samples;
    UNROLL
    for (int a = FIRST_AXIS; a < 3; a++) {
        if (a < 2) at->pixel[a] = output_row(args, b, a, at->pixel[a]);
        real &= within(at->pixel[a], args->layer.out_size[a]);
    }
    return real;
}

DEVICE bool find_result(arguments args, const block *b, int tile, int j, place *at) {
    return find_in_window(args, b, tile, j / PHASES, phase_offset[j % PHASES], at);
}

#define PREFETCH(i, type) prefetch(operand_address(type, &args->parameters[i].operand, &at));

/* Brings a residual into L2 while the tile is multiplied. Threads share out the sectors. */
DEVICE void prefetch_operands(arguments args, const block *b, int tile) {
    enum { SHARERS = GREATER(1, 32 / (WINDOWS * OUT_STRIDE * BYTES_OF(TYPE))) };
    place at;
    if (!HAS_FULL_OPERANDS || !find_result(args, b, tile, 0, &at)) return;
    at.sample += b->origin.sample;
    at.group = b->origin.group;
    const int first = opaque_int(thread_index() / 4 % SHARERS);
    UNROLL
    for (int i = 0; i < THREAD_CHANNELS; i += SHARERS) {
        at.channel = LESSER(b->origin.channel + thread_channel(first + i),
                            (int)args->layer.out_channels - 1);
        PREFETCH_STEPS
    }
}

/* Dead pixels and channels read a real one's operands. With no branch and no store in between, the
 * loads of a residual are all in flight together. */
DEVICE void apply_epilogue(arguments args, const block *b, int tile, results *r) {
    const int first_channel = opaque_int(b->origin.channel + thread_channel(0));
    place at[WINDOWS * PHASES];
    UNROLL
    for (int j = 0; j < WINDOWS * PHASES; j++) {
        const bool real = find_result(args, b, tile, j, &at[j]);
        at[j].sample = b->origin.sample + (real ? at[j].sample : 0);
        at[j].group = b->origin.group;
        UNROLL
        for (int a = 0; a < 3; a++) at[j].pixel[a] = real ? at[j].pixel[a] : 0;
    }
    UNROLL
    for (int i = 0; i < THREAD_CHANNELS; i++) {
        place channel = b->origin;
        channel.channel =
            LESSER(first_channel + channel_of_lane(0, i), (int)args->layer.out_channels - 1);
        const float bias = bias_of(args, &channel);
        UNROLL
        for (int j = 0; j < WINDOWS * PHASES; j++) {
            float *v = &r->of[j / PHASES][j % PHASES][i];
            at[j].channel = channel.channel;
            *v = then_steps(args, &at[j], with_bias(*v, bias));
        }
    }
}

#endif
