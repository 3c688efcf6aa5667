/* Layers with one input channel to a group and too many taps to unroll, near the speed of the FMAs.
 *
 * A block computes a tile of one plane. In each stage it copies some of the taps to shared memory,
 * with the window of the input that they meet, padded and as float32. A thread then slides along
 * its row a chunk of taps at a time: 32 taps on 15 pixels are 480 FMAs for 46 inputs read. */
#include "cuda/long_depthwise/kernels/config.h"

#include "cuda/device/axes.h"
#include "cuda/epilogue/kernels/bias.h"

STEPS(before_steps, BEFORE_STEPS)
STEPS(then_steps, THEN_STEPS)

/* Shared memory holds the weights, as [KERNEL_H][STAGE_TAPS], and then the window. At the end the
 * tile's outputs take the window's place. */
DEVICE float *shared_weights(void) { return (float *)shared_memory(); }
DEVICE float *shared_window(void) { return shared_weights() + KERNEL_H * STAGE_TAPS; }

/* An axis has one phase, whose taps are numbered in the order of their inputs. */
DEVICE int weight_index(int a, int tap) {
    return (int)(pt_axis_phase(&axes[a], 0).first_tap + tap * axes[a].tap_stride);
}

DEVICE int input_index(int a, int output, int tap) {
    return output * (int)axes[a].in_stride + (int)pt_axis_phase(&axes[a], 0).first_shift +
           tap * (int)axes[a].shift_stride;
}

/* The tile's first output. */
DEVICE place find_tile(arguments args) {
    const pt_window_grid *grid = &args->grid;
    int rest = block_index();
    place tile;
    tile.channel = peel(&rest, &grid->channels);
    tile.group = peel(&rest, &grid->groups);
    tile.pixel[2] = peel(&rest, &grid->tiles[2]) * (int)grid->tile_width.value;
    tile.pixel[1] = peel(&rest, &grid->tiles[1]) * grid->tile_rows;
    tile.pixel[0] = peel(&rest, &grid->tiles[0]);
    tile.sample = rest;
    return tile;
}

/* A stage has one plane of the kernel, `tap_d`, and of each of its rows the taps from `tap_w` on.
 */
DEVICE void load_weights(arguments args, place at, int tap_d, int tap_w) {
    const pt_view *weight = &args->layer.weight;
    at.pixel[0] = weight_index(0, tap_d);
    UNROLL_SOME
    for (int i = thread_index(); i < KERNEL_H * STAGE_TAPS; i += THREADS) {
        const int tap = tap_w + i % STAGE_TAPS;
        at.pixel[1] = weight_index(1, i / STAGE_TAPS);
        at.pixel[2] = weight_index(2, tap);
        shared_weights()[i] = widen(TYPE, load_bits_if(tap < KERNEL_W, TYPE, weight->data,
                                                       offset_of(&weight->strides, &at)));
    }
}

DEVICE void load_window(arguments args, const place *tile, int tap_d, int tap_w) {
    const pt_window_grid *grid = &args->grid;
    const pt_view *input = &args->layer.input;
    UNROLL_SOME
    for (int i = thread_index(); i < grid->window_rows * (int)grid->window_width.value;
         i += THREADS) {
        int row = FIRST_AXIS < 2 ? i : 0;
        const int column = FIRST_AXIS < 2 ? peel(&row, &grid->window_width) : i;
        place at = {tile->sample,
                    tile->group,
                    0,
                    {input_index(0, tile->pixel[0], tap_d), input_index(1, tile->pixel[1], 0) + row,
                     input_index(2, tile->pixel[2], tap_w) + column}};
        bool real = true;
        UNROLL
        for (int a = FIRST_AXIS; a < 3; a++) {
            at.pixel[a] = padded(at.pixel[a], args->layer.in_size[a]);
            real &= within(at.pixel[a], args->layer.in_size[a]);
        }
        float x =
            widen(TYPE, load_bits_if(real, TYPE, input->data, offset_of(&input->strides, &at)));
        if (HAS_BEFORE_STEPS && real) x = before_steps(args, &at, x);
        shared_window()[row * grid->window_pitch + column] = x;
    }
}

/* `taps` is a constant, so the compiler reads each input once. A short chunk cannot be filled up
 * with zero weights, which would turn an infinity outside an output's window into NaN. Summing each
 * chunk apart keeps the rounding errors of a long kernel small. */
DEVICE void add_chunk(int taps, const float *weights, const float *inputs,
                      float accumulators[THREAD_PIXELS]) {
    float chunk[THREAD_PIXELS] = {0.0F};
    UNROLL
    for (int k = 0; k < taps; k++) {
        const float w = float_of(((const four_words *)weights)[k / 4].words[k % 4]);
        UNROLL
        for (int i = 0; i < THREAD_PIXELS; i++)
            chunk[i] += w * inputs[i * (int)axes[2].in_stride + k * (int)axes[2].shift_stride];
    }
    UNROLL
    for (int i = 0; i < THREAD_PIXELS; i++) accumulators[i] += chunk[i];
}

/* `column` and `row` place the thread's first pixel in the tile. */
DEVICE void add_stage(arguments args, int column, int row, int taps,
                      float accumulators[THREAD_PIXELS]) {
    NO_UNROLL
    for (int tap_h = 0; tap_h < KERNEL_H; tap_h++) {
        const int window_row = row * (int)axes[1].in_stride + tap_h * (int)axes[1].shift_stride;
        const float *weights = shared_weights() + tap_h * STAGE_TAPS;
        const float *inputs = shared_window() + window_row * args->grid.window_pitch +
                              column * (int)axes[2].in_stride;
        NO_UNROLL
        for (int chunk = 0; chunk < taps / CHUNK_TAPS; chunk++) {
            add_chunk(CHUNK_TAPS, weights, inputs, accumulators);
            weights += CHUNK_TAPS;
            inputs += CHUNK_TAPS * (int)axes[2].shift_stride;
        }
        if (taps % CHUNK_TAPS != 0) add_chunk(KERNEL_W % CHUNK_TAPS, weights, inputs, accumulators);
    }
}

/* From shared memory, so that neighbouring lanes store neighbouring pixels. */
DEVICE void store_tile(arguments args, const place *tile) {
    const pt_window_grid *grid = &args->grid;
    const float bias = bias_of(args, tile);
    UNROLL_SOME
    for (int i = thread_index(); i < grid->tile_rows * (int)grid->tile_width.value; i += THREADS) {
        place at = *tile;
        int row = i;
        at.pixel[2] += peel(&row, &grid->tile_width);
        at.pixel[1] += row;
        if (within(at.pixel[1], args->layer.out_size[1]) &&
            within(at.pixel[2], args->layer.out_size[2]))
            store(OUTPUT_TYPE, args->layer.output.data, offset_of(&args->layer.output.strides, &at),
                  then_steps(args, &at, with_bias(shared_window()[i], bias)));
    }
}

DEVICE void long_depthwise(arguments args) {
    const place tile = find_tile(args);
    int row = thread_index();
    const int column = peel(&row, &args->grid.row_threads) * THREAD_PIXELS;
    const bool has_outputs = row < args->grid.tile_rows &&
                             within(tile.pixel[1] + row, args->layer.out_size[1]) &&
                             within(tile.pixel[2] + column, args->layer.out_size[2]);

    float accumulators[THREAD_PIXELS] = {0.0F};
    NO_UNROLL
    for (int tap_d = 0; tap_d < (int)axes[0].kernel; tap_d++) {
        NO_UNROLL
        for (int tap_w = 0; tap_w < KERNEL_W; tap_w += STAGE_TAPS) {
            load_weights(args, tile, tap_d, tap_w);
            load_window(args, &tile, tap_d, tap_w);
            sync_block();
            if (has_outputs)
                add_stage(args, column, row, LESSER(STAGE_TAPS, KERNEL_W - tap_w), accumulators);
            sync_block();
        }
    }
    UNROLL
    for (int i = 0; i < THREAD_PIXELS; i++)
        if (has_outputs) shared_window()[thread_index() * THREAD_PIXELS + i] = accumulators[i];
    sync_block();
    store_tile(args, &tile);
}

KERNEL(long_depthwise, pt_long_depthwise_args, THREADS, 512 / THREADS)
