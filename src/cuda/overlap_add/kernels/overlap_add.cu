/* The two small kernels around overlap-add's matrix product. A thread writes one cell. */
#include "cuda/overlap_add/kernels/config.h"

#include "cuda/device/axes.h"
#include "cuda/epilogue/kernels/bias.h"

STEPS(before_steps, BEFORE_STEPS)
STEPS(then_steps, THEN_STEPS)

DEVICE void gather_frames(arguments args) {
    const int cell = block_index() * THREADS + thread_index();
    if (cell >= args->cells) return;
    const pt_view *input = &args->layer.input;
    place at = {cell / IN_CHANNELS, 0, cell % IN_CHANNELS, {0, 0, 0}};
    const bool real = at.sample < args->frame_count;
    at.pixel[2] = peel(&at.sample, &args->in_pixels);
    store(TYPE, args->frames, cell,
          real ? before_steps(args, &at, load(TYPE, input->data, offset_of(&input->strides, &at)))
               : 0.0F);
}

/* Input i and tap k meet at output  stride * i + k - padding. */
DEVICE void overlap_add(arguments args) {
    const int stride = (int)axes[2].out_stride, taps = (int)axes[2].kernel;
    place at = {block_index() * THREADS + thread_index(), 0, 0, {0, 0, 0}};
    if (at.sample >= args->cells) return;
    at.pixel[2] = peel(&at.sample, &args->out_pixels);
    at.channel = peel(&at.sample, &args->out_channels);

    const int reach = at.pixel[2] + (int)axes[2].padding;
    float sum = 0.0F;
    UNROLL_SOME
    for (int j = 0; j < CEIL_DIV(taps, stride); j++) {
        const int i = reach / stride - j, tap = reach % stride + j * stride;
        const int64_t frame = at.sample * args->in_pixels.value + i;
        if (tap < taps && within(i, args->in_pixels.value))
            sum += args->products[(frame * args->layer.out_channels + at.channel) * taps + tap];
    }
    store(OUTPUT_TYPE, args->layer.output.data, offset_of(&args->layer.output.strides, &at),
          then_steps(args, &at, with_bias(sum, bias_of(args, &at))));
}

KERNEL(gather_frames, pt_overlap_add_args, THREADS, 1)
KERNEL(overlap_add, pt_overlap_add_args, THREADS, 1)
