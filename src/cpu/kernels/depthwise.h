/* A depthwise product whose rows are lines of pixels. One tap at a time, it would load an input for
 * each FMA, and the loads would set its pace. Here three neighbouring taps share theirs. */
#ifndef PT_CPU_DEPTHWISE_H
#define PT_CPU_DEPTHWISE_H

#include "panel_multiply.h"

enum { SLIDING_TAPS = 3, SLIDING_PIXELS = 8 };

/* Tap t of pixel i reads the input i + t pixels from `from`. */
PT_INLINE void slide(vec sums[SLIDING_PIXELS], const float *from, int64_t spacing,
                     const float *weight, const pt_stretch *s, int taps, int pixels) {
    vec weights[SLIDING_TAPS];
    UNROLL
    for (int t = 0; t < taps; t++) weights[t] = load_once(weight + s[t].weight);
    from += s->input;
    UNROLL
    for (int i = 0; i < pixels + taps - 1; i++, from += spacing) {
        const vec input = load_once(from);
        UNROLL
        for (int t = 0; t < taps; t++)
            if (i >= t && i - t < pixels)
                sums[i - t] = multiply_add(weights[t], input, sums[i - t]);
    }
}

PT_INLINE void slide_tile(const pt_panel_product *product, const pt_lines *lines, int64_t first,
                          float *results, int pixels) {
    const pt_panel_product p = *product;
    const int64_t taps = lines->taps, spacing = lines->spacing;
    const int bytes = 2 * pixels * PANEL * (int)sizeof(float);
    const uintptr_t ahead = take_prefetch(p.prefetch, bytes, p.sums);
    UNROLL
    for (int i = 0; i < bytes; i += 64) fetch_line(ahead + i);

    for (int64_t c = 0; c < p.columns; c += LANES) {
        const float *from = p.input + p.rows[first] + c;
        vec sums[SLIDING_PIXELS];
        UNROLL
        for (int i = 0; i < pixels; i++) sums[i] = splat(0);
        for (const pt_stretch *s = p.stretches; s < p.stretches + p.stretch_count;) {
            const pt_stretch *end = s + taps;
            for (; end - s >= SLIDING_TAPS; s += SLIDING_TAPS)
                slide(sums, from, spacing, p.weight + c, s, SLIDING_TAPS, pixels);
            for (; s < end; s++) slide(sums, from, spacing, p.weight + c, s, 1, pixels);
        }
        const vec bias = load(p.addend + c);
        float *to = results + c;
        UNROLL
        for (int i = 0; i < pixels; i++, to += p.pitch) store(to, sums[i] + bias);
    }
}

/* A line's last tile overlaps the one before, so that one height serves all of it. */
PT_INLINE void slide_lines_by(const pt_panel_product *p, const pt_lines *lines, int pixels) {
    float *results = p->sums;
    for (int64_t line = 0; line < p->row_count; line += lines->length, results += lines->pitch)
        for (int64_t next = 0; next < lines->length; next += pixels) {
            const int64_t i = pt_lesser(next, lines->length - pixels);
            slide_tile(p, lines, line + i, results + i * p->pitch, pixels);
        }
}

static void slide_lines(const pt_panel_product *product, const pt_lines *lines) {
    const int64_t tiles = pt_ceil_div(lines->length, SLIDING_PIXELS);
    switch (pt_ceil_div(lines->length, tiles)) {
    case 8: slide_lines_by(product, lines, 8); break;
    case 7: slide_lines_by(product, lines, 7); break;
    case 6: slide_lines_by(product, lines, 6); break;
    default: slide_lines_by(product, lines, PT_SHORTEST_LINE); break;
    }
}

#endif
