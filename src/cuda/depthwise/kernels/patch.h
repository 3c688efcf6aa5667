/* The arithmetic of layers with one channel to a group. A thread takes a patch of PATCH pixels on
 * each axis, in all their phases. Everything is unrolled, and the compiler reads each input once
 * for all the taps that meet it. */
#ifndef PT_PATCH_H
#define PT_PATCH_H

#include "cuda/depthwise/kernels/arguments.h"

typedef const pt_depthwise_args *arguments;

#include "cuda/device/axes.h"
#include "cuda/epilogue/kernels/bias.h"

STEPS(before_steps, BEFORE_STEPS)
STEPS(then_steps, THEN_STEPS)

TABLE int patch[3] = {PATCH_D, PATCH_H, PATCH_W};

/* Each tap belongs to one phase. These list the three axes' taps end to end. */
TABLE int tap_phase[] = {TAP_PHASES}, tap_shift[] = {TAP_SHIFTS};
#define TAPS (KERNEL_D * KERNEL_H * KERNEL_W)

/* Some of one channel: pixel p is at data + origin + the dot product of p and the strides. */
typedef struct plane {
    char *data;
    int origin, strides[3];
    int begin[3], end[3];
} plane;

typedef struct sums {
    float of[STEP_D][PATCH_H * STEP_H][PATCH_W * STEP_W];
} sums;

DEVICE int clamped(int i, int least, int most) { return GREATER(least, LESSER(i, most)); }

/* A pixel in the padding, or needed only by outputs past the end, is read from another instead.
 * A STAGED input has room enough at both ends of a row to spare that, and has had its steps. */
DEVICE float read_pixel(arguments args, const place *at, const plane *input, const int pixel[3]) {
    int offset[3] = {0, 0, 0};
    bool real = true;
    UNROLL
    for (int a = FIRST_AXIS; a < 3; a++) {
        const bool safe = a == 2 && STAGED;
        offset[a] = (safe ? pixel[a] : clamped(pixel[a], input->begin[a], input->end[a] - 1)) *
                    input->strides[a];
        real &= within(pixel[a], args->layer.in_size[a]);
    }
    const char *row =
        input->data + (input->origin + offset[0] + offset[1]) * (int64_t)BYTES_OF(TYPE);
    float x = load_in_place(TYPE, row, offset[2]);
    if (!STAGED) x = before_steps(args, at, x);
    return !PADDED || real ? x : 0.0F;
}

DEVICE void load_weights(arguments args, const place *at, float weights[TAPS]) {
    const char *first = (const char *)args->layer.weight.data +
                        channel_offset(&args->layer.weight.strides, at) * BYTES_OF(TYPE);
    UNROLL
    for (int k = 0; k < TAPS; k++) weights[k] = load(TYPE, first, k);
}

/* `q` is the patch's first pixel. */
DEVICE sums sum_patch(arguments args, const place *at, const plane *input, const float *weights,
                      const int q[3]) {
    sums s = {{{{0.0F}}}};
    UNROLL
    for (int n = 0; n < KERNEL_D * KERNEL_H * PATCH_H; n++) {
        const int outer = n / PATCH_H, row = n % PATCH_H;
        const int kd = outer / KERNEL_H, kh = KERNEL_D + outer % KERNEL_H;
        float *outputs = s.of[tap_phase[kd]][row * STEP_H + tap_phase[kh]];
        UNROLL
        for (int j = 0; j < KERNEL_W * PATCH_W; j++) {
            const int k = j / PATCH_W, i = j % PATCH_W, kw = KERNEL_D + KERNEL_H + k;
            const int pixel[3] = {
                q[0] * (int)axes[0].in_step + tap_shift[kd],
                q[1] * (int)axes[1].in_step + (row * (int)axes[1].in_step + tap_shift[kh]),
                q[2] * (int)axes[2].in_step + (i * (int)axes[2].in_step + tap_shift[kw])};
            outputs[i * STEP_W + tap_phase[kw]] +=
                weights[outer * KERNEL_W + k] * read_pixel(args, at, input, pixel);
        }
    }
    return s;
}

/* Outputs past the end read a real one's operands: with no branch, a channel's are loaded once. */
DEVICE void store_patch(arguments args, place at, const plane *output, const int q[3],
                        const sums *s) {
    const float bias = bias_of(args, &at);
    UNROLL
    for (int row = 0; row < STEP_D * PATCH_H * STEP_H; row++) {
        const int within_patch[3] = {row / (PATCH_H * STEP_H), row % (PATCH_H * STEP_H), 0};
        int start = output->origin, pixel[3] = {0, 0, 0};
        bool real = true;
        UNROLL
        for (int a = FIRST_AXIS; a < 3; a++) {
            pixel[a] = q[a] * (int)axes[a].step + (int)axes[a].origin + within_patch[a];
            at.pixel[a] = clamped(pixel[a], 0, (int)args->layer.out_size[a] - 1);
            start += pixel[a] * output->strides[a];
            real &= a == 2 || within(pixel[a], args->layer.out_size[a]);
        }
        UNROLL
        for (int i = 0; i < PATCH_W * STEP_W; i++) {
            at.pixel[2] = clamped(pixel[2] + i, 0, (int)args->layer.out_size[2] - 1);
            const float v =
                then_steps(args, &at, with_bias(s->of[within_patch[0]][within_patch[1]][i], bias));
            if (real & within(pixel[2] + i, args->layer.out_size[2]))
                store(OUTPUT_TYPE, output->data, (int64_t)start + i * output->strides[2], v);
        }
    }
}

#endif
