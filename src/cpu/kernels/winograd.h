/* Winograd's transforms on 6 points: F(4, 3) and F(5, 2), along one axis or two. With a and b for
 * PT_WINOGRAD_NEAR and PT_WINOGRAD_FAR, the points are 0, a, -a, b, -b and infinity, in that order.
 * panel/transforms.c has the weights' side. */
#ifndef PT_CPU_WINOGRAD_H
#define PT_CPU_WINOGRAD_H

#include "cpu/panel/kernels.h"
#include "vector.h"

enum { WINOGRAD_POINTS = 6 };

/* Point p weighs the inputs by the coefficients of the polynomial whose roots are the other finite
 * points. That of a, for one, is t (t + a) (t^2 - b^2). */
PT_INLINE void to_points(float *to, int64_t to_pitch, const float *from, int64_t from_pitch) {
    const float a = PT_WINOGRAD_NEAR, b = PT_WINOGRAD_FAR;
    vec x[WINOGRAD_POINTS];
    UNROLL
    for (int i = 0; i < WINOGRAD_POINTS; i++) x[i] = load(from + i * from_pitch);
    const vec near_even = scale_add(-b * b, x[2], x[4]), near_odd = scale_add(-b * b, x[1], x[3]);
    const vec far_even = scale_add(-a * a, x[2], x[4]), far_odd = scale_add(-a * a, x[1], x[3]);
    store(to, scale_add(-a * a, scale_add(-b * b, x[0], x[2]), near_even));
    store(to + to_pitch, scale_add(a, near_odd, near_even));
    store(to + 2 * to_pitch, scale_add(-a, near_odd, near_even));
    store(to + 3 * to_pitch, scale_add(b, far_odd, far_even));
    store(to + 4 * to_pitch, scale_add(-b, far_odd, far_even));
    store(to + 5 * to_pitch, scale_add(-a * a, near_odd, scale_add(-b * b, x[3], x[5])));
}

/* Output j is the sum of each point's product times that point to the power of j. Infinity counts
 * in the last output alone. Returns `check`, with NaN in any lane that has a non-finite output. */
PT_INLINE vec from_points(float *to, int64_t to_pitch, const float *from, int64_t from_pitch,
                          int outputs, vec bias, vec check) {
    vec m[WINOGRAD_POINTS];
    UNROLL
    for (int i = 0; i < WINOGRAD_POINTS; i++) m[i] = load(from + i * from_pitch);
    const vec near[2] = {m[1] + m[2], m[1] - m[2]}, far[2] = {m[3] + m[4], m[3] - m[4]};
    float a = 1, b = 1;
    vec total = splat(0);
    UNROLL
    for (int j = 0; j < outputs; j++, a *= PT_WINOGRAD_NEAR, b *= PT_WINOGRAD_FAR) {
        const vec rest = j == 0 ? m[0] + bias : j == outputs - 1 ? m[5] + bias : bias;
        const vec y = scale_add(b, far[j % 2], scale_add(a, near[j % 2], rest));
        store(to + j * to_pitch, y);
        total += y;
    }
    return scale_add(0, total, check);
}

static void winograd_forward(const pt_tile *tile) {
    const pt_tile t = *tile;
    for (int64_t c = 0; c < t.channels; c += LANES)
        to_points(t.points + c, t.point_pitch, t.pixels + c, t.pixel_pitch[1]);
}

static void winograd_forward_2d(const pt_tile *tile) {
    const pt_tile t = *tile;
    float half_way[WINOGRAD_POINTS][WINOGRAD_POINTS][LANES];
    for (int64_t c = 0; c < t.channels; c += LANES) {
        for (int64_t h = 0; h < WINOGRAD_POINTS; h++)
            to_points(half_way[0][h], WINOGRAD_POINTS * LANES, t.pixels + h * t.pixel_pitch[0] + c,
                      t.pixel_pitch[1]);
        for (int64_t w = 0; w < WINOGRAD_POINTS; w++)
            to_points(t.points + w * t.point_pitch + c, WINOGRAD_POINTS * t.point_pitch,
                      half_way[w][0], LANES);
    }
}

PT_INLINE bool invert_winograd(pt_tile t, int outputs) {
    vec check = splat(0);
    for (int64_t c = 0; c < t.channels; c += LANES)
        check = from_points(t.pixels + c, t.pixel_pitch[1], t.points + c, t.point_pitch, outputs,
                            load(t.bias + c), check);
    return is_zero(check);
}

PT_INLINE bool invert_winograd_2d(pt_tile t, int outputs) {
    float half_way[WINOGRAD_POINTS][WINOGRAD_POINTS][LANES];
    vec check = splat(0);
    for (int64_t c = 0; c < t.channels; c += LANES) {
        for (int64_t w = 0; w < WINOGRAD_POINTS; w++)
            from_points(half_way[0][w], WINOGRAD_POINTS * LANES, t.points + w * t.point_pitch + c,
                        WINOGRAD_POINTS * t.point_pitch, outputs, splat(0), check);
        for (int64_t h = 0; h < outputs; h++)
            check = from_points(t.pixels + h * t.pixel_pitch[0] + c, t.pixel_pitch[1],
                                half_way[h][0], LANES, outputs, load(t.bias + c), check);
    }
    return is_zero(check);
}

static bool winograd_inverse(const pt_tile *tile) {
    return tile->outputs == 4 ? invert_winograd(*tile, 4) : invert_winograd(*tile, 5);
}

static bool winograd_inverse_2d(const pt_tile *tile) {
    return tile->outputs == 4 ? invert_winograd_2d(*tile, 4) : invert_winograd_2d(*tile, 5);
}

#endif
