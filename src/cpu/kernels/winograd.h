/* Winograd's transforms: F(4, 3) and F(5, 2) on 6 points along one axis, and F(3, 3) and F(4, 2) on
 * 5 points along each of two. With a and b for the near and the far one, the points are a, -a, b,
 * -b, infinity and, if there is a sixth, 0. panel/transforms.c has the weights' side. */
#ifndef PT_CPU_WINOGRAD_H
#define PT_CPU_WINOGRAD_H

#include "cpu/panel/kernels.h"
#include "vector.h"

enum { POINTS_1D = 6, POINTS_2D = PT_POINT_ROW };

/* Point p weighs the inputs by the coefficients of the polynomial whose roots are the other finite
 * points. That of a, for one, is (t + a) (t^2 - b^2), times t if 0 is a point. */
PT_INLINE void to_points(float *to, int64_t to_pitch, const float *from, int64_t from_pitch,
                         int points) {
    const float a = PT_WINOGRAD_NEAR(points), b = PT_WINOGRAD_FAR(points);
    const int has_zero = points - 5;
    vec x[5];
    UNROLL
    for (int i = 0; i < 5; i++) x[i] = load(from + (has_zero + i) * from_pitch);
    const vec near_even = scale_add(-b * b, x[0], x[2]), near_odd = scale_add(-b * b, x[1], x[3]);
    const vec far_even = scale_add(-a * a, x[0], x[2]), far_odd = scale_add(-a * a, x[1], x[3]);
    store(to, scale_add(a, near_even, near_odd));
    store(to + to_pitch, scale_add(-a, near_even, near_odd));
    store(to + 2 * to_pitch, scale_add(b, far_even, far_odd));
    store(to + 3 * to_pitch, scale_add(-b, far_even, far_odd));
    store(to + 4 * to_pitch, scale_add(-a * a, near_even, scale_add(-b * b, x[2], x[4])));
    if (has_zero)
        store(to + 5 * to_pitch, scale_add(-a * a, scale_add(-b * b, load(from), x[1]), near_odd));
}

/* Output j is the sum of each point's product times that point to the power of j. Infinity counts
 * in the last output alone. Returns `check`, with NaN in any lane that has a non-finite output. */
PT_INLINE vec from_points(float *to, int64_t to_pitch, const float *from, int64_t from_pitch,
                          int points, int outputs, vec bias, vec check) {
    vec m[POINTS_1D];
    UNROLL
    for (int i = 0; i < points; i++) m[i] = load(from + i * from_pitch);
    const vec near[2] = {m[0] + m[1], m[0] - m[1]}, far[2] = {m[2] + m[3], m[2] - m[3]};
    float a = 1, b = 1;
    vec total = splat(0);
    UNROLL
    for (int j = 0; j < outputs; j++, a *= PT_WINOGRAD_NEAR(points), b *= PT_WINOGRAD_FAR(points)) {
        const vec rest = j == outputs - 1 ? m[4] + bias : j == 0 && points > 5 ? m[5] + bias : bias;
        const vec y = scale_add(b, far[j % 2], scale_add(a, near[j % 2], rest));
        store(to + j * to_pitch, y);
        total += y;
    }
    return scale_add(0, total, check);
}

static void winograd_forward(const pt_tile *tile) {
    const pt_tile t = *tile;
    for (int64_t c = 0; c < t.channels; c += LANES)
        to_points(t.points + c, t.point_pitch, t.pixels + c, t.pixel_pitch[1], POINTS_1D);
}

static void winograd_forward_2d(const pt_tile *tile) {
    const pt_tile t = *tile;
    float half_way[POINTS_2D][POINTS_2D][LANES];
    for (int64_t c = 0; c < t.channels; c += LANES) {
        for (int64_t h = 0; h < POINTS_2D; h++)
            to_points(half_way[0][h], POINTS_2D * LANES, t.pixels + h * t.pixel_pitch[0] + c,
                      t.pixel_pitch[1], POINTS_2D);
        for (int64_t w = 0; w < POINTS_2D; w++)
            to_points(t.points + w * t.point_pitch + c, POINTS_2D * t.point_pitch, half_way[w][0],
                      LANES, POINTS_2D);
    }
}

PT_INLINE bool invert_winograd(pt_tile t, int outputs) {
    vec check = splat(0);
    for (int64_t c = 0; c < t.channels; c += LANES)
        check = from_points(t.pixels + c, t.pixel_pitch[1], t.points + c, t.point_pitch, POINTS_1D,
                            outputs, load(t.bias + c), check);
    return is_zero(check);
}

PT_INLINE bool invert_winograd_2d(pt_tile t, int outputs) {
    float half_way[POINTS_2D][POINTS_2D][LANES];
    vec check = splat(0);
    for (int64_t c = 0; c < t.channels; c += LANES) {
        for (int64_t w = 0; w < POINTS_2D; w++)
            from_points(half_way[0][w], POINTS_2D * LANES, t.points + w * t.point_pitch + c,
                        POINTS_2D * t.point_pitch, POINTS_2D, outputs, splat(0), check);
        for (int64_t h = 0; h < outputs; h++)
            check = from_points(t.pixels + h * t.pixel_pitch[0] + c, t.pixel_pitch[1],
                                half_way[h][0], LANES, POINTS_2D, outputs, load(t.bias + c), check);
    }
    return is_zero(check);
}

static bool winograd_inverse(const pt_tile *tile) {
    return tile->outputs == 4 ? invert_winograd(*tile, 4) : invert_winograd(*tile, 5);
}

static bool winograd_inverse_2d(const pt_tile *tile) {
    return tile->outputs == 3 ? invert_winograd_2d(*tile, 3) : invert_winograd_2d(*tile, 4);
}

#endif
