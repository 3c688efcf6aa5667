/* The sum over taps on FMAs, for any layer at all.
 *
 * A thread computes a few output channels of a few pixels. The pixels lie in one row and one phase,
 * so they share their weights. They are `row_threads` apart, so that neighbouring lanes access
 * neighbouring elements. Where rows are short, a warp covers several rows and channels. In a
 * channels-last output, neighbouring lanes take neighbouring groups instead. */
#include "cuda/direct/kernels/config.h"

#include "cuda/device/axes.h"
#include "cuda/epilogue/kernels/bias.h"

STEPS(before_steps, BEFORE_STEPS)
STEPS(then_steps, THEN_STEPS)

typedef struct accumulators {
    float partial[THREAD_CHANNELS][THREAD_PIXELS], total[THREAD_CHANNELS][THREAD_PIXELS];
    int terms; /* in the partial accumulators so far */
} accumulators;

DEVICE void end_partial_sum(accumulators *acc) {
    UNROLL
    for (int c = 0; c < THREAD_CHANNELS; c++) {
        UNROLL
        for (int i = 0; i < THREAD_PIXELS; i++) {
            acc->total[c][i] += acc->partial[c][i];
            acc->partial[c][i] = 0.0F;
        }
    }
    acc->terms = 0;
}

/* Adds one tap over all the input channels. `pixel` is the first output's input, before padding. */
DEVICE void add_tap(arguments args, const place *out, const index_t pixel[3], const index_t tap[3],
                    index_t spacing, accumulators *acc) {
    place from[THREAD_PIXELS];
    bool real[THREAD_PIXELS];
    UNROLL
    for (int i = 0; i < THREAD_PIXELS; i++) {
        from[i] = *out;
        real[i] = true;
        UNROLL
        for (int a = FIRST_AXIS; a < 3; a++) {
            const index_t along = a == 2 ? i * spacing * (index_t)axes[2].in_stride : 0;
            from[i].pixel[a] = padded(pixel[a] + along, args->layer.in_size[a]);
            real[i] &= within(from[i].pixel[a], args->layer.in_size[a]);
        }
    }
    const int64_t first_weight = channel_offset(&args->layer.weight.strides, out) +
                                 pixel_offset(&args->layer.weight.strides, tap);

    UNROLL_SOME
    for (int ci = 0; ci < IN_CHANNELS; ci++) {
        float x[THREAD_PIXELS];
        UNROLL
        for (int i = 0; i < THREAD_PIXELS; i++) {
            from[i].channel = ci;
            x[i] = 0.0F;
            if (!real[i]) continue;
            x[i] =
                load(TYPE, args->layer.input.data, offset_of(&args->layer.input.strides, &from[i]));
            x[i] = before_steps(args, &from[i], x[i]);
        }
        UNROLL
        for (int c = 0; c < THREAD_CHANNELS; c++) {
            const int64_t channel = LESSER(c, args->layer.out_channels - 1 - out->channel);
            const float w = load(TYPE, args->layer.weight.data,
                                 first_weight + channel * args->layer.weight.strides.channel +
                                     weight_offset_of_channel(&args->layer, ci));
            UNROLL
            for (int i = 0; i < THREAD_PIXELS; i++) acc->partial[c][i] += w * x[i];
        }
        if (HAS_PARTIAL_SUMS && ++acc->terms == PARTIAL_TERMS) end_partial_sum(acc);
    }
}

DEVICE void add_all_taps(arguments args, const place *out, index_t spacing, accumulators *acc) {
    index_t taps[3], first_tap[3], first_pixel[3];
    UNROLL
    for (int a = 0; a < 3; a++) {
        const index_t from_origin = out->pixel[a] - (index_t)axes[a].origin,
                      out_stride = (index_t)axes[a].out_stride;
        const pt_phase phase = pt_axis_phase(&axes[a], from_origin % out_stride);
        taps[a] = (index_t)phase.taps;
        first_tap[a] = (index_t)phase.first_tap;
        first_pixel[a] =
            from_origin / out_stride * (index_t)axes[a].in_stride + (index_t)phase.first_shift;
    }
    index_t j[3];
    NO_UNROLL
    for (j[0] = 0; j[0] < taps[0]; j[0]++) {
        NO_UNROLL
        for (j[1] = 0; j[1] < taps[1]; j[1]++) {
            UNROLL_TAPS
            for (j[2] = 0; j[2] < taps[2]; j[2]++) {
                index_t pixel[3], tap[3];
                UNROLL
                for (int a = 0; a < 3; a++) {
                    pixel[a] = first_pixel[a] + j[a] * (index_t)axes[a].shift_stride;
                    tap[a] = first_tap[a] + j[a] * (index_t)axes[a].tap_stride;
                }
                add_tap(args, out, pixel, tap, spacing, acc);
            }
        }
    }
    end_partial_sum(acc);
}

DEVICE void compute_outputs(arguments args, index_t thread) {
    const pt_direct_grid *grid = &args->grid;
    const index_t row_threads = (index_t)grid->row_threads.value;
    place first;
    if (GROUPS_FASTEST) first.group = peel(&thread, &grid->groups);
    first.pixel[2] = peel(&thread, &grid->row_threads);
    first.pixel[1] = FIRST_AXIS <= 1 ? peel(&thread, &grid->height) : 0;
    first.pixel[0] = FIRST_AXIS == 0 ? peel(&thread, &grid->depth) : 0;
    first.channel = peel(&thread, &grid->channel_tiles) * THREAD_CHANNELS;
    if (!GROUPS_FASTEST) first.group = peel(&thread, &grid->groups);
    first.sample = thread;

    accumulators acc = {{{0}}, {{0}}, 0};
    add_all_taps(args, &first, row_threads / (index_t)axes[2].out_stride, &acc);

    UNROLL
    for (int c = 0; c < THREAD_CHANNELS; c++) {
        place at = first;
        at.channel += c;
        if (at.channel >= args->layer.out_channels) break;
        const float bias = bias_of(args, &at);
        UNROLL
        for (int i = 0; i < THREAD_PIXELS; i++) {
            at.pixel[2] = first.pixel[2] + i * row_threads;
            if (at.pixel[2] < args->layer.out_size[2])
                store(OUTPUT_TYPE, args->layer.output.data,
                      offset_of(&args->layer.output.strides, &at),
                      then_steps(args, &at, acc.total[c][i] + bias));
        }
    }
}

DEVICE void direct(arguments args) {
    const int64_t thread = (int64_t)block_index() * THREADS + thread_index();
    if (thread < args->grid.threads) compute_outputs(args, (index_t)thread);
}

KERNEL(direct, pt_direct_args, THREADS, 1)
