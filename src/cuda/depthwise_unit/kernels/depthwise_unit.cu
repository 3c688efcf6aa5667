/* Upsamples a row, applies the steps and downsamples it again, all in shared memory.
 *
 * A block takes BLOCK_PIXELS of one channel. The upsampled values lie as [phase][pixel], so in both
 * layers a tap is a constant phase and a constant shift, and no access has a bank conflict. */
#include "cuda/depthwise_unit/kernels/config.h"

#include "cuda/device/axes.h"
#include "cuda/epilogue/kernels/bias.h"

STEPS(before_steps, BEFORE_STEPS)
STEPS(then_steps, THEN_STEPS)

typedef struct __attribute__((aligned(16))) shared_tile {
    float up_weights[MOST_TAPS], down_weights[MOST_TAPS];
    float row[BLOCK_PIXELS + UP_HALO]; /* the input, and at the end the output */
    float upsampled[FACTOR][BLOCK_PIXELS + DOWN_HALO];
} shared_tile;

DEVICE int floor_mod(int i) { return (i % FACTOR + FACTOR) % FACTOR; }
DEVICE int floor_div(int i) { return (i - floor_mod(i)) / FACTOR; }

/* Upsampled value origin + FACTOR * q + r is phase r of pixel q. Tap k takes input i to the value
 * that is FACTOR * i + up_offset(k) past the origin. */
DEVICE int up_offset(int k) {
    return (int)(k * axes[2].dilation - axes[2].padding - axes[2].origin);
}

/* Tap k of output o reads the value that is FACTOR * o + down_offset(k) past the origin. */
DEVICE int down_offset(int k) { return k * DOWN_DILATION - DOWN_PADDING - (int)axes[2].origin; }

/* `first_pixel` is the block's; the input starts where the last tap reads for it. */
DEVICE void load_tile(arguments args, place at, int first_pixel, shared_tile *tile) {
    const pt_view *input = &args->layer.input, *up = &args->layer.weight,
                  *down = &args->down_weight;
    const int t = thread_index(), first = first_pixel - floor_div(up_offset(UP_TAPS - 1));
    const int64_t start = channel_offset(&input->strides, &at);
    UNROLL
    for (int n = 0; n <= THREAD_PIXELS; n++) {
        const int i = n * THREADS + t;
        if (i >= BLOCK_PIXELS + UP_HALO) continue;
        at.pixel[2] = first + i;
        const bool real = within(at.pixel[2], args->layer.in_size[2]);
        const int source = padded(at.pixel[2] - args->unpadded_start, args->unpadded_size);
        const float x = widen(
            TYPE, load_bits_if(real, TYPE, input->data, start + source * input->strides.axis[2]));
        tile->row[i] = HAS_BEFORE_STEPS && real ? before_steps(args, &at, x) : x;
    }
    at.pixel[2] = t;
    if (t < UP_TAPS) tile->up_weights[t] = load(TYPE, up->data, offset_of(&up->strides, &at));
    if (t < DOWN_TAPS)
        tile->down_weights[t] = load(TYPE, down->data, offset_of(&down->strides, &at));
}

/* `first_value` is the index in the upsampled row of the block's first. A value outside that row
 * runs its steps on the nearest one's operands, and pad_ends() then replaces it. */
DEVICE void upsample(arguments args, place at, int first_value, shared_tile *tile) {
    const int mine = thread_index() * THREAD_PIXELS, last = (int)args->layer.out_size[2] - 1;
    float accumulators[THREAD_PIXELS][FACTOR] = {{0.0F}};
    UNROLL
    for (int k = 0; k < UP_TAPS; k++) {
        const int shift = floor_div(up_offset(UP_TAPS - 1)) - floor_div(up_offset(k));
        UNROLL
        for (int i = 0; i < THREAD_PIXELS; i++)
            accumulators[i][floor_mod(up_offset(k))] +=
                tile->up_weights[k] * tile->row[mine + i + shift];
    }
    const float bias = bias_of(args, &at);
    UNROLL
    for (int j = 0; j < THREAD_PIXELS * FACTOR; j++) {
        const int i = j / FACTOR, phase = j % FACTOR;
        at.pixel[2] = GREATER(0, LESSER(first_value + mine * FACTOR + j, last));
        accumulators[i][phase] = then_steps(args, &at, with_bias(accumulators[i][phase], bias));
    }
    UNROLL
    for (int j = 0; j < THREAD_PIXELS * FACTOR; j++)
        tile->upsampled[j % FACTOR][mine + j / FACTOR] = accumulators[j / FACTOR][j % FACTOR];
}

/* The second layer's padding, in a block that has some. It ends in a barrier there. */
DEVICE void pad_ends(arguments args, int first_value, shared_tile *tile) {
    const int first = -first_value, last = (int)args->layer.out_size[2] - 1 - first_value;
    if (first <= 0 && last >= BLOCK_PIXELS * FACTOR - 1) return;
    NO_UNROLL
    for (int j = thread_index(); j < BLOCK_PIXELS * FACTOR; j += THREADS) {
        const int nearest = GREATER(first, LESSER(j, last));
        if (nearest == j) continue;
        tile->upsampled[j % FACTOR][j / FACTOR] =
            DOWN_REPLICATES ? tile->upsampled[nearest % FACTOR][nearest / FACTOR] : 0.0F;
    }
    sync_block();
}

DEVICE void downsample(shared_tile *tile) {
    const int mine = thread_index() * THREAD_PIXELS;
    float accumulators[THREAD_PIXELS] = {0.0F};
    UNROLL
    for (int k = 0; k < DOWN_TAPS; k++) {
        const int shift = floor_div(down_offset(k)) - floor_div(down_offset(0));
        UNROLL
        for (int i = 0; i < THREAD_PIXELS; i++)
            accumulators[i] += tile->down_weights[k] *
                               tile->upsampled[floor_mod(down_offset(k))][mine + i + shift];
    }
    UNROLL
    for (int i = 0; i < THREAD_PIXELS; i++) tile->row[mine + i] = accumulators[i];
}

DEVICE void store_tile(arguments args, const place *at, int first_output, const shared_tile *tile) {
    const float bias = DOWN_BIAS ? channel_operand(TYPE, &args->down_bias, at) : 0.0F;
    const int64_t stride = args->output.strides.axis[2];
    const int64_t start = channel_offset(&args->output.strides, at) + first_output * stride;
    const int count = LESSER(BLOCK_OUTPUTS, args->out_size - first_output);
    UNROLL
    for (int n = 0; n < THREAD_PIXELS; n++) {
        const int i = n * THREADS + thread_index();
        if (i < count) store(TYPE, args->output.data, start + i * stride, tile->row[i] + bias);
    }
}

DEVICE void depthwise_unit(arguments args) {
    shared_tile *tile = (shared_tile *)shared_memory();
    int rest = block_index();
    const int first_output = peel(&rest, &args->tiles) * BLOCK_OUTPUTS;
    place at = {0, peel(&rest, &args->groups), 0, {0, 0, 0}};
    at.sample = rest;
    const int first_pixel = first_output + floor_div(down_offset(0));
    const int first_value = (int)axes[2].origin + FACTOR * first_pixel;

    load_tile(args, at, first_pixel, tile);
    sync_block();
    upsample(args, at, first_value, tile);
    sync_block();
    pad_ends(args, first_value, tile);
    downsample(tile);
    sync_block();
    store_tile(args, &at, first_output, tile);
}

KERNEL(depthwise_unit, pt_depthwise_unit_args, THREADS, 8)
