/* Pointwise steps, GroupNorm's two halves and the pools, on dense float32 values. */
#ifndef PT_CPU_STEPS_H
#define PT_CPU_STEPS_H

#include "core/pointwise.h"
#include "vector.h"

#define EACH_VALUE(value)                                                                          \
    for (int64_t r = 0; r < all.count; r++) {                                                      \
        float *to = all.to + r * all.to_pitch;                                                     \
        const float *from = all.from + r * all.from_pitch;                                         \
        INDEPENDENT                                                                                \
        for (int64_t i = 0; i < all.width; i++) to[i] = (value);                                   \
    }

#define STEP_ROWS(kind, name, ...)                                                                 \
    static void rows_of_##name(const pt_arguments *arguments, const pt_rows *rows) {               \
        const pt_rows all = *rows;                                                                 \
        const float a = arguments->all[0], b = arguments->all[1];                                  \
        const float *each_a = arguments->each[0], *each_b = arguments->each[1];                    \
        if (each_a) {                                                                              \
            EACH_VALUE(pt_step_##name(from[i], each_a[r * all.each_pitch[0] + i],                  \
                                      each_b[r * all.each_pitch[1] + i]))                          \
        } else {                                                                                   \
            EACH_VALUE(pt_step_##name(from[i], a, b))                                              \
        }                                                                                          \
    }
PT_POINTWISE_STEPS(STEP_ROWS)

static void step_rows(polytap_step_kind kind, const pt_arguments *arguments, const pt_rows *rows) {
    switch (kind) {
#define STEP_CASE(kind, name, ...)                                                                 \
    case kind: rows_of_##name(arguments, rows); break;
        PT_POINTWISE_STEPS(STEP_CASE)
    default: break;
    }
}

static void step(polytap_step_kind kind, const pt_arguments *arguments, float *values,
                 int64_t count) {
    step_rows(kind, arguments, &(pt_rows){values, values, .count = 1, .width = count});
}

static void keep(const float *restrict mask, float *restrict values, int64_t count) {
    for (int64_t i = 0; i < count; i++) values[i] = mask[i] != 0 ? values[i] : 0;
}

PT_INLINE double add_lanes(vec v) {
    double lanes[LANES];
    for (int i = 0; i < LANES; i++) lanes[i] = v[i];
    UNROLL
    for (int half = LANES / 2; half > 0; half /= 2)
        for (int i = 0; i < half; i++) lanes[i] += lanes[i + half];
    return lanes[0];
}

/* The sums of (value - centre) and of its square. Two chains of each hide the adder's latency. */
PT_INLINE void add_distances(const float *values, int64_t count, float centre, double sums[2]) {
    vec plain[2] = {{0}}, squared[2] = {{0}};
    int64_t i = 0;
    for (; i + 2L * LANES <= count; i += 2L * LANES) {
        UNROLL
        for (int64_t j = 0; j < 2; j++) {
            const vec distance = load(values + i + j * LANES) - centre;
            plain[j] += distance;
            squared[j] = multiply_add(distance, distance, squared[j]);
        }
    }
    for (; i < count; i += LANES) {
        const int64_t left = pt_lesser(count - i, LANES);
        const vec_mask inside = (vec_mask){EACH_LANE(INDEX, 0)} < (int32_t)left;
        const vec distance = (vec)(inside & (vec_mask)(load_first(values + i, left) - centre));
        plain[0] += distance;
        squared[0] = multiply_add(distance, distance, squared[0]);
    }
    sums[0] = add_lanes(plain[0] + plain[1]);
    sums[1] = add_lanes(squared[0] + squared[1]);
}

/* Blocks are short enough for float32 sums, and each is measured about its own rough mean. */
static pt_moments measure(const float *values, int64_t count) {
    const int64_t block = 64L * LANES;
    pt_moments total = {0, 0, 0};
    for (int64_t first = 0; first < count; first += block) {
        const int64_t size = pt_lesser(count - first, block);
        double sums[2];
        add_distances(values + first, size, values[first], sums);
        const float centre = values[first] + (float)(sums[0] / (double)size);
        add_distances(values + first, size, centre, sums);
        const double offset = sums[0] / (double)size;
        const pt_moments part = {(double)size, centre + offset, sums[1] - sums[0] * offset};
        total = pt_merge_moments(total, part);
    }
    return total;
}

static void normalise(double mean, float scale, float *values, int64_t count) {
    /* Rounding the mean to one float would shift every result, by much if the spread is small. */
    const float high = (float)mean, low = (float)(mean - high);
    for (int64_t i = 0; i < count; i++) values[i] = (values[i] - high - low) * scale;
}

/* One window by itself, in double: for those too large to sum in float32 or to slide. */
static float pool_window(const pt_pool *pool, const float *from) {
    double sum = 0;
    float most = -INFINITY;
    for (int64_t d = 0; d < pool->window[0]; d++) {
        for (int64_t h = 0; h < pool->window[1]; h++) {
            const float *x = from + (d * pool->in_size[1] + h) * pool->in_size[2];
            for (int64_t w = 0; w < pool->window[2]; w++) {
                sum += x[w];
                most = pt_max(most, pool->sign * x[w]);
            }
        }
    }
    return pool->average ? (float)(sum / (double)pt_volume(pool->window)) : pool->sign * most;
}

/* Slides a wide window in the logarithm of its width. At each turn row[i] stands for `span` values
 * from i on; the window takes one such run for each binary digit of its width. */
PT_INLINE void slide_by_doubling(const pt_pool *pool, float *restrict row, float *restrict to,
                                 bool average) {
    const int64_t width = pool->window[2], stride = pool->stride[2], count = pool->out_size[2];
    for (int64_t w = 0; w < count; w++) to[w] = average ? 0 : -INFINITY;
    for (int64_t span = 1, taken = 0;; span *= 2) {
        for (int64_t w = 0; w < count && width & span; w++) {
            const float run = row[w * stride + taken];
            to[w] = average ? to[w] + run : pt_max(to[w], run);
        }
        taken += width & span;
        if (taken == width) break;
        for (int64_t i = 0; i <= (count - 1) * stride + width - 2 * span; i += LANES) {
            const vec first = load(row + i), second = load(row + i + span);
            store(row + i, average ? first + second : maximum(first, second));
        }
    }
    const float sign = pool->sign, volume = (float)pt_volume(pool->window);
    for (int64_t w = 0; w < count; w++) to[w] = average ? to[w] / volume : to[w] * sign;
}

/* Combines the window's rows, slides along the result, and picks every stride'th. */
PT_INLINE void pool_row(const pt_pool *pool, const float *from, float *row, float *to,
                        bool average) {
    const int64_t last = (pool->out_size[2] - 1) * pool->stride[2];
    const float sign = pool->sign, volume = (float)pt_volume(pool->window);
    for (int64_t i = 0; i < last + pool->window[2]; i += LANES) {
        vec all = splat(average ? 0 : -INFINITY);
        for (int64_t d = 0; d < pool->window[0]; d++) {
            for (int64_t h = 0; h < pool->window[1]; h++) {
                const vec v = load(from + (d * pool->in_size[1] + h) * pool->in_size[2] + i);
                all = average ? all + v : maximum(all, v * sign);
            }
        }
        store(row + i, all);
    }
    if (pool->window[2] > 16) {
        slide_by_doubling(pool, row, to, average);
        return;
    }
    for (int64_t i = 0; i <= last; i += LANES) {
        vec all = load(row + i);
        for (int64_t w = 1; w < pool->window[2]; w++)
            all = average ? all + load(row + i + w) : maximum(all, load(row + i + w));
        store(row + i, average ? all / volume : all * sign);
    }
    for (int64_t w = 0; w < pool->out_size[2]; w++) to[w] = row[w * pool->stride[2]];
}

static void pool_volume(const pt_pool *pool, const float *from, float *row, float *to) {
    const int64_t *in = pool->in_size, *out = pool->out_size, *stride = pool->stride;
    const bool large = pool->window[0] * pool->window[1] > 256 ||
                       stride[2] > LANES * pool->window[0] * pool->window[1];
    for (int64_t d = 0; d < out[0]; d++) {
        for (int64_t h = 0; h < out[1]; h++, to += out[2]) {
            const float *x = from + (d * stride[0] * in[1] + h * stride[1]) * in[2];
            if (large)
                for (int64_t w = 0; w < out[2]; w++) to[w] = pool_window(pool, x + w * stride[2]);
            else if (pool->average) pool_row(pool, x, row, to, true);
            else pool_row(pool, x, row, to, false);
        }
    }
}

#endif
