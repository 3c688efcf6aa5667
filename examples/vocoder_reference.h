/* vocoder.h's model again, as plain loops in double precision, to check polytap's result against.
 * Each plain_ function frees the signal that it is given, or returns it changed. */
#ifndef VOCODER_REFERENCE_H
#define VOCODER_REFERENCE_H

#include "vocoder.h"

typedef struct signal {
    int64_t channels, length;
    double *at; /* [channel][time] */
} signal;

static signal silence(int64_t channels, int64_t length) {
    const signal x = {channels, length, calloc((size_t)(channels * length), sizeof(double))};
    if (!x.at) exit(EXIT_FAILURE);
    return x;
}

/* Adds `gain` times x to y. */
static signal mixed(signal y, signal x, double gain) {
    for (int64_t i = 0; i < x.channels * x.length; i++) y.at[i] += gain * x.at[i];
    return y;
}

static signal copy_of(signal x) { return mixed(silence(x.channels, x.length), x, 1); }

static signal plain_leaky_relu(signal x) {
    for (int64_t i = 0; i < x.channels * x.length; i++) x.at[i] *= x.at[i] < 0 ? 0.1 : 1;
    return x;
}

static signal plain_conv(signal x, int64_t out, int64_t kernel, int64_t dilation) {
    const signal y = silence(out, x.length);
    float *w = random_weight(out, x.channels, kernel);
    for (int64_t i = 0; i < out * x.channels * kernel; i++) {
        const int64_t shift = (i % kernel - kernel / 2) * dilation;
        const double *from = &x.at[i / kernel % x.channels * x.length];
        double *to = &y.at[i / kernel / x.channels * y.length];
        for (int64_t t = 0; t < y.length; t++)
            if (t + shift >= 0 && t + shift < x.length) to[t] += w[i] * from[t + shift];
    }
    free(w);
    free(x.at);
    return y;
}

static signal plain_upsample(signal x, int64_t rate) {
    const int64_t kernel = 2 * rate;
    const signal y = silence(x.channels / 2, x.length * rate);
    float *w = random_weight(x.channels, y.channels, kernel);
    for (int64_t i = 0; i < x.channels * y.channels * kernel; i++) {
        const double *from = &x.at[i / kernel / y.channels * x.length];
        double *to = &y.at[i / kernel % y.channels * y.length];
        for (int64_t t = 0, u = i % kernel - rate / 2; t < x.length; t++, u += rate)
            if (u >= 0 && u < y.length) to[u] += w[i] * from[t];
    }
    free(w);
    free(x.at);
    return y;
}

static signal plain_residual_block(signal x, int64_t kernel) {
    for (int64_t dilation = 1; dilation <= 5; dilation += 2) {
        signal h = plain_conv(plain_leaky_relu(copy_of(x)), x.channels, kernel, dilation);
        h = plain_conv(plain_leaky_relu(h), x.channels, kernel, 1);
        x = mixed(x, h, 1);
        free(h.at);
    }
    return x;
}

static signal plain_vocoder(signal x) {
    x = plain_conv(x, WIDTH, 7, 1);
    for (int stage = 0; stage < 2; stage++) {
        x = plain_upsample(plain_leaky_relu(x), 16);
        const signal narrow = plain_residual_block(copy_of(x), 3);
        const signal wide = plain_residual_block(x, 7);
        x = mixed(mixed(silence(x.channels, x.length), narrow, 0.5), wide, 0.5);
        free(narrow.at);
        free(wide.at);
    }
    x = plain_conv(plain_leaky_relu(x), 1, 7, 1);
    for (int64_t t = 0; t < x.length; t++) x.at[t] = tanh(x.at[t]);
    return x;
}

/* The norm of the audio's error, over the norm of the right audio. */
static double error_of(const float *audio, const float *frames, int64_t frame_count) {
    const signal mel = silence(MELS, frame_count);
    for (int64_t i = 0; i < MELS * frame_count; i++) mel.at[i] = frames[i];
    seed = FIRST_SEED; /* so that the same weights are drawn again */
    const signal right = plain_vocoder(mel);
    double errors = 0, values = 0;
    for (int64_t t = 0; t < right.length; t++) {
        errors += pow(audio[t] - right.at[t], 2);
        values += pow(right.at[t], 2);
    }
    free(right.at);
    return sqrt(errors / values);
}

#endif
