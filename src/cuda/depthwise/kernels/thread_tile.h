/* The arithmetic of layers with one channel to a group. A thread computes a tile of pixels, in all
 * their phases, for THREAD_CHANNELS neighbouring channels. Everything is unrolled, so the compiler
 * reads each input once for all the taps that meet it. */
#ifndef PT_DEPTHWISE_THREAD_TILE_H
#define PT_DEPTHWISE_THREAD_TILE_H

#include "cuda/depthwise/kernels/config.h"

#include "cuda/device/axes.h"
#include "cuda/epilogue/kernels/bias.h"

STEPS(before_steps, BEFORE_STEPS)
STEPS(then_steps, THEN_STEPS)

TABLE int tile[3] = {TILE_D, TILE_H, TILE_W};
TABLE int tap_phase[] = {TAP_PHASES}, tap_shift[] = {TAP_SHIFTS};

/* A thread's channels, of which the pixels in [begin, end) are in memory. Pixel p is element
 * origin + dot(p, strides) of `data`. */
typedef struct plane {
    char *data;
    int origin, strides[3];
    int begin[3], end[3];
} plane;

/* A value for each of a thread's channels. */
typedef struct vector {
    float of[THREAD_CHANNELS];
} vector;

typedef struct accumulators {
    vector at[OUT_STRIDE_D][TILE_H * OUT_STRIDE_H][TILE_W * OUT_STRIDE_W];
} accumulators;

DEVICE int clamped(int i, int least, int most) { return GREATER(least, LESSER(i, most)); }

DEVICE place channel_of(place first, int c) {
    first.group += c;
    return first;
}

DEVICE vector widen_vector(const uint32_t words[4]) {
    enum { IN_A_WORD = 4 / BYTES_OF(TYPE) };
    vector v;
    UNROLL
    for (int c = 0; c < THREAD_CHANNELS; c++)
        v.of[c] = widen(TYPE, words[c / IN_A_WORD] >> c % IN_A_WORD * 16);
    return v;
}

/* Elements i, i + 1 and so on, in one aligned access. */
DEVICE vector load_vector(const char *data, int i) {
    const char *from = data + (int64_t)i * BYTES_OF(TYPE);
    uint32_t words[4];
    if (VECTOR_BYTES == 8) {
        const uint64_t bits = *(const uint64_t *)from;
        words[0] = (uint32_t)bits, words[1] = (uint32_t)(bits >> 32);
    } else {
        load_words(VECTOR_BYTES, words, from);
    }
    return widen_vector(words);
}

/* The same for global memory, with zeros unless `real`. A large kernel makes a hundred such reads,
 * so each is kept to a few instructions: a row's address is computed once, and padding is cleared
 * before the channels are taken apart. Single channels with 3 x 3 taps are a quarter slower so. */
#define LEAN_READS (CHANNELS_LAST && !HAS_BEFORE_STEPS && VECTOR_BYTES < 16 && THREAD_WEIGHTS > 9)

DEVICE vector read_vector(const char *row, int i, bool real) {
    const uint64_t from = add_wide_product((uint64_t)opaque_pointer(row), i, BYTES_OF(TYPE));
    const uint64_t bits = VECTOR_BYTES == 8   ? READ_ONLY((const uint64_t *)from)
                          : VECTOR_BYTES == 4 ? READ_ONLY((const uint32_t *)from)
                                              : READ_ONLY((const uint16_t *)from);
    const uint32_t mask = real ? ~0U : 0;
    const uint32_t words[4] = {(uint32_t)bits & mask, (uint32_t)(bits >> 32) & mask};
    return widen_vector(words);
}

DEVICE void store_vector(char *data, int64_t i, const vector *v) {
    uint32_t words[4] = {0};
    UNROLL
    for (int c = 0; c < THREAD_CHANNELS; c++)
        if (OUTPUT_TYPE == FLOAT32) words[c] = bits_of(v->of[c]);
        else if (c % 2 == 0)
            words[c / 2] = narrow_pair(OUTPUT_TYPE, v->of[c], v->of[(c + 1) % THREAD_CHANNELS]);
    store_words(THREAD_CHANNELS * BYTES_OF(OUTPUT_TYPE), data + i * BYTES_OF(OUTPUT_TYPE), words);
}

/* Where along axis a the pixel is in memory. To avoid branches, one that is zero padding, or that
 * only outputs past the end need, is read from the nearest that is there. */
DEVICE int position_of(arguments args, const plane *input, int a, int pixel) {
    const bool has_slack = a == 2 && !CHANNELS_LAST && PADDING_MODE == PT_PAD_ZEROS;
    if (has_slack) return pixel; /* a band in shared memory has room at both ends of a row */
    const bool wraps = PADDING_MODE == PT_PAD_REFLECT || PADDING_MODE == PT_PAD_CIRCULAR;
    if (wraps && (pixel < input->begin[a] || pixel >= input->end[a]))
        pixel = padded(pixel, args->layer.in_size[a]);
    return clamped(pixel, input->begin[a], input->end[a] - 1);
}

/* A band in shared memory has been through the `before` steps already. */
DEVICE vector read_pixel(arguments args, const place *at, const plane *input, const int pixel[3]) {
    int offset[3] = {0, 0, 0};
    bool real = true;
    UNROLL
    for (int a = FIRST_AXIS; a < 3; a++) {
        offset[a] = position_of(args, input, a, pixel[a]) * input->strides[a];
        real &= within(pixel[a], args->layer.in_size[a]);
    }
    const char *row =
        input->data + (input->origin + offset[0] + offset[1]) * (int64_t)BYTES_OF(TYPE);
    if (LEAN_READS) return read_vector(row, offset[2], !ZERO_PADDED || real);
    vector x = load_vector(row, offset[2]);
    UNROLL
    for (int c = 0; c < THREAD_CHANNELS; c++) {
        const place channel = channel_of(*at, c);
        if (CHANNELS_LAST) x.of[c] = before_steps(args, &channel, x.of[c]);
        x.of[c] = !ZERO_PADDED || real ? x.of[c] : 0.0F;
    }
    return x;
}

/* The order is [channel][tap], as in memory. */
DEVICE void load_weights(arguments args, const place *at, float weights[THREAD_WEIGHTS]) {
    const char *first = (const char *)args->layer.weight.data +
                        channel_offset(&args->layer.weight.strides, at) * BYTES_OF(TYPE);
    UNROLL
    for (int i = 0; i < THREAD_WEIGHTS; i++)
        weights[i] = THREAD_CHANNELS == 1
                         ? load(TYPE, first, i)
                         : load_vector(first, i - i % THREAD_CHANNELS).of[i % THREAD_CHANNELS];
}

/* `q` is the tile's first pixel. */
DEVICE accumulators accumulate_tile(arguments args, const place *at, const plane *input,
                                    const float *weights, const int q[3]) {
    accumulators acc = {{{{{{0.0F}}}}}};
    UNROLL
    for (int n = 0; n < KERNEL_D * KERNEL_H * TILE_H; n++) {
        const int outer = n / TILE_H, row = n % TILE_H;
        const int kd = outer / KERNEL_H, kh = KERNEL_D + outer % KERNEL_H;
        vector *outputs = acc.at[tap_phase[kd]][row * OUT_STRIDE_H + tap_phase[kh]];
        UNROLL
        for (int j = 0; j < KERNEL_W * TILE_W; j++) {
            const int k = j / TILE_W, i = j % TILE_W, kw = KERNEL_D + KERNEL_H + k;
            const int pixel[3] = {
                q[0] * (int)axes[0].in_stride + tap_shift[kd],
                q[1] * (int)axes[1].in_stride + (row * (int)axes[1].in_stride + tap_shift[kh]),
                q[2] * (int)axes[2].in_stride + (i * (int)axes[2].in_stride + tap_shift[kw])};
            const vector x = read_pixel(args, at, input, pixel);
            UNROLL
            for (int c = 0; c < THREAD_CHANNELS; c++)
                outputs[i * OUT_STRIDE_W + tap_phase[kw]].of[c] +=
                    weights[c * TAPS + outer * KERNEL_W + k] * x.of[c];
        }
    }
    return acc;
}

/* An output past the end runs its steps on the last pixel's operands, and is not stored. Without a
 * branch, the compiler loads each per-channel operand once for the whole tile. */
DEVICE void store_tile(arguments args, place at, const plane *output, const int q[3],
                       const accumulators *acc) {
    vector bias;
    UNROLL
    for (int c = 0; c < THREAD_CHANNELS; c++) {
        const place channel = channel_of(at, c);
        bias.of[c] = bias_of(args, &channel);
    }
    UNROLL
    for (int row = 0; row < OUT_STRIDE_D * TILE_H * OUT_STRIDE_H; row++) {
        const int within_tile[3] = {row / (TILE_H * OUT_STRIDE_H), row % (TILE_H * OUT_STRIDE_H),
                                    0};
        int start = output->origin, pixel[3] = {0, 0, 0};
        bool real = true;
        UNROLL
        for (int a = FIRST_AXIS; a < 3; a++) {
            pixel[a] = q[a] * (int)axes[a].out_stride + (int)axes[a].origin + within_tile[a];
            at.pixel[a] = clamped(pixel[a], 0, (int)args->layer.out_size[a] - 1);
            start += pixel[a] * output->strides[a];
            real &= a == 2 || within(pixel[a], args->layer.out_size[a]);
        }
        UNROLL
        for (int i = 0; i < TILE_W * OUT_STRIDE_W; i++) {
            at.pixel[2] = clamped(pixel[2] + i, 0, (int)args->layer.out_size[2] - 1);
            vector v = acc->at[within_tile[0]][within_tile[1]][i];
            UNROLL
            for (int c = 0; c < THREAD_CHANNELS; c++) {
                const place channel = channel_of(at, c);
                v.of[c] = then_steps(args, &channel, with_bias(v.of[c], bias.of[c]));
            }
            if (real & within(pixel[2] + i, args->layer.out_size[2]))
                store_vector(output->data, (int64_t)start + i * output->strides[2], &v);
        }
    }
}

#endif
