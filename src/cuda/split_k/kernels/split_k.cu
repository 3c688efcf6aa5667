/* Split-K's reduction: adds each output's partial sums in a fixed order, then the few terms that
 * the equal splits left over, and then applies the bias and the steps. */
#include "cuda/split_k/kernels/config.h"

#include "cuda/device/axes.h"
#include "cuda/epilogue/kernels/bias.h"

STEPS(before_steps, BEFORE_STEPS)
STEPS(then_steps, THEN_STEPS)

/* Each of an output's lanes takes every OUTPUT_LANES'th addend, from `first` on. */
DEVICE float add_partial_sums(arguments args, place at, int first) {
    float sum = 0.0F;
    UNROLL
    for (int i = 0; i < CEIL_DIV(SPLITS, OUTPUT_LANES); i++) {
        at.group = first + i * OUTPUT_LANES;
        if (at.group < SPLITS)
            sum += load_in_place(FLOAT32, args->partial_sums.data,
                                 offset_of(&args->partial_sums.strides, &at));
    }
    return sum;
}

DEVICE float add_leftover_terms(arguments args, place at, int first) {
    const pt_layer_args *layer = &args->layer;
    const int64_t weight_row = channel_offset(&layer->weight.strides, &at);
    float sum = 0.0F;
    UNROLL_SOME
    for (int k = SPLITS * SPLIT_CHANNELS + first; k < IN_CHANNELS; k += OUTPUT_LANES) {
        at.channel = k;
        const float x = load(TYPE, layer->input.data, offset_of(&layer->input.strides, &at));
        sum += load(TYPE, layer->weight.data, weight_row + weight_offset_of_channel(layer, k)) *
               before_steps(args, &at, x);
    }
    return sum;
}

DEVICE void reduce_splits(arguments args) {
    const int warp = block_index() * (THREADS / 32) + warp_index();
    const int output = warp * WARP_OUTPUTS + lane_index() % WARP_OUTPUTS;
    const int first = lane_index() / WARP_OUTPUTS;

    /* Lanes past the end repeat the last output, since a shuffle needs the whole warp. */
    int rest = LESSER(output, args->outputs - 1);
    place at = {0, 0, 0, {0, 0, peel(&rest, &args->pixels)}};
    at.channel = peel(&rest, &args->channels);
    at.sample = rest;

    float sum = add_partial_sums(args, at, first) + add_leftover_terms(args, at, first);
    UNROLL
    for (int apart = WARP_OUTPUTS; apart < 32; apart *= 2) sum += from_lane_xor(sum, apart);
    if (first > 0 || output >= args->outputs) return;
    store(OUTPUT_TYPE, args->layer.output.data, offset_of(&args->layer.output.strides, &at),
          then_steps(args, &at, with_bias(sum, bias_of(args, &at))));
}

KERNEL(reduce_splits, pt_split_k_args, THREADS, 1)
