/* Real FFTs of 16 and 32 pixels, for overlap-save. A lane is a channel, so there are no shuffles.
 *
 * The spectrum X[k] = sum of x[t] exp(2 pi i k t / n) is held in n reals: Re X[k] at k, and Im X[k]
 * at n - k. Gauss's trick takes a complex product in three real ones, so the points are X[0] and
 * X[n / 2], which are real, and then Re + Im, Re and Im of each bin between them.
 * panel/transforms.c has the weights' side. */
#ifndef PT_CPU_FOURIER_H
#define PT_CPU_FOURIER_H

#include "cpu/panel/kernels.h"
#include "vector.h"

enum { LONGEST_FFT = 32 };

/* cos(2 pi k / n), for k from 0 to n / 4. */
PT_INLINE float twiddle(int k, int n) {
    static const float cosines[] = {1,
                                    0.980785280F,
                                    0.923879533F,
                                    0.831469612F,
                                    0.707106781F,
                                    0.555570233F,
                                    0.382683432F,
                                    0.195090322F,
                                    0};
    return cosines[k * (LONGEST_FFT / n)];
}

/* Turns the spectra of the even and the odd pixels, one after the other, into that of all n. */
PT_INLINE void join_halves(vec *v, int n) {
    const vec even = v[0], odd = v[n / 2];
    v[0] = even + odd;
    v[n / 2] = even - odd;
    UNROLL
    for (int k = 1; k < n / 4; k++) {
        const float c = twiddle(k, n), s = twiddle(n / 4 - k, n);
        const vec even_re = v[k], even_im = v[n / 2 - k];
        const vec re = scale_add(c, v[n / 2 + k], -s * v[n - k]);
        const vec im = scale_add(c, v[n - k], s * v[n / 2 + k]);
        v[k] = even_re + re;
        v[n - k] = even_im + im;
        v[n / 2 - k] = even_re - re;
        v[n / 2 + k] = im - even_im;
    }
}

/* The transpose of join_halves(), which is its inverse but for scales that the weights carry. */
PT_INLINE void part_halves(vec *v, int n) {
    const vec first = v[0], middle = v[n / 2];
    v[0] = first + middle;
    v[n / 2] = first - middle;
    UNROLL
    for (int k = 1; k < n / 4; k++) {
        const float c = twiddle(k, n), s = twiddle(n / 4 - k, n);
        const vec re = v[k] - v[n / 2 - k], im = v[n - k] + v[n / 2 + k];
        v[k] += v[n / 2 - k];
        v[n / 2 - k] = v[n - k] - v[n / 2 + k];
        v[n / 2 + k] = scale_add(c, re, s * im);
        v[n - k] = scale_add(c, im, -s * re);
    }
}

/* The outputs of an inverse transform, of which those from `count` on have wrapped around. */
typedef struct fft_outputs {
    float *pixels;
    int64_t pitch, count;
    vec bias, total;
} fft_outputs;

PT_INLINE void fft_1(vec *v, const float *x, int64_t pitch) {
    (void)pitch;
    *v = load(x);
}

PT_INLINE void inverse_fft_1(vec *v, fft_outputs *y, int first, int stride) {
    (void)stride;
    if (first >= y->count) return;
    store(y->pixels + first * y->pitch, *v + y->bias);
    y->total += *v;
}

/* An inlined function cannot call itself, so each length has its own. */
#define DEFINE_FFT(n, half)                                                                        \
    PT_INLINE void fft_##n(vec *v, const float *x, int64_t pitch) {                                \
        fft_##half(v, x, 2 * pitch);                                                               \
        fft_##half(v + (half), x + pitch, 2 * pitch);                                              \
        join_halves(v, n);                                                                         \
    }                                                                                              \
    PT_INLINE void inverse_fft_##n(vec *v, fft_outputs *y, int first, int stride) {                \
        part_halves(v, n);                                                                         \
        inverse_fft_##half(v, y, first, 2 * stride);                                               \
        inverse_fft_##half(v + (half), y, first + stride, 2 * stride);                             \
    }
DEFINE_FFT(2, 1)
DEFINE_FFT(4, 2)
DEFINE_FFT(8, 4)
DEFINE_FFT(16, 8)
DEFINE_FFT(32, 16)

PT_INLINE void fourier_forward(pt_tile t, int n) {
    for (int64_t c = 0; c < t.channels; c += LANES) {
        vec v[LONGEST_FFT];
        if (n == 16) fft_16(v, t.pixels + c, opaque(t.pixel_pitch[1]));
        else fft_32(v, t.pixels + c, opaque(t.pixel_pitch[1]));
        const int64_t pitch = opaque(t.point_pitch);
        float *to = t.points + c;
        store(to, v[0]);
        store(to += pitch, v[n / 2]);
        UNROLL
        for (int k = 1; k < n / 2; k++) {
            store(to += pitch, v[k] + v[n - k]);
            store(to += pitch, v[k]);
            store(to += pitch, v[n - k]);
        }
    }
}

PT_INLINE bool fourier_inverse(pt_tile t, int n) {
    vec check = splat(0);
    for (int64_t c = 0; c < t.channels; c += LANES) {
        vec v[LONGEST_FFT];
        const int64_t pitch = opaque(t.point_pitch);
        const float *from = t.points + c;
        v[0] = load(from);
        v[n / 2] = load(from += pitch);
        UNROLL
        for (int k = 1; k < n / 2; k++) {
            const vec both = load(from += pitch);
            v[n - k] = both + load(from += pitch);
            v[k] = both - load(from += pitch);
        }
        fft_outputs y = {t.pixels + c, opaque(t.pixel_pitch[1]), t.outputs, load(t.bias + c), {0}};
        if (n == 16) inverse_fft_16(v, &y, 0, 1);
        else inverse_fft_32(v, &y, 0, 1);
        check = scale_add(0, y.total, check);
    }
    return is_zero(check);
}

static void fourier_forward_16(const pt_tile *tile) { fourier_forward(*tile, 16); }
static void fourier_forward_32(const pt_tile *tile) { fourier_forward(*tile, 32); }
static bool fourier_inverse_16(const pt_tile *tile) { return fourier_inverse(*tile, 16); }
static bool fourier_inverse_32(const pt_tile *tile) { return fourier_inverse(*tile, 32); }

#endif
