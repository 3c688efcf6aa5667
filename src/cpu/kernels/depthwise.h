/* A depthwise product whose rows are lines of pixels. One tap at a time, it would load an input for
 * each FMA, and the loads would set its pace. Here three neighbouring taps share theirs. */
#ifndef PT_CPU_DEPTHWISE_H
#define PT_CPU_DEPTHWISE_H

#include "panel_multiply.h"

enum { SLIDING_TAPS = 3, SLIDING_PIXELS = 8 };

/* What a tile holds for each pixel. One vector's FMAs would wait for each other, so there are two
 * where the registers allow. Of a narrow input those are the even and the odd channels, which a
 * shift and a mask take out of a vector of pairs. */
typedef enum slide_kind { ONE_VECTOR, TWO_VECTORS, EVEN_AND_ODD } slide_kind;

typedef struct two {
    vec at[2];
} two;

PT_INLINE two load_floats(const float *from, slide_kind kind) {
    const vec low = load_once(from), high = kind == ONE_VECTOR ? low : load_once(from + LANES);
    if (kind != EVEN_AND_ODD) return (two){{low, high}};
    return (two){{SHUFFLE(low, high, EACH_LANE(EVERY_OTHER, 0)),
                  SHUFFLE(low, high, EACH_LANE(EVERY_OTHER, 1))}};
}

PT_INLINE two load_inputs(const char *from, int64_t channels, slide_kind kind) {
#if LANES == 16
    if (kind == EVEN_AND_ODD) {
        const vec_bits pairs = (vec_bits)_mm512_maskz_loadu_epi16(first_halves(channels), from);
        return (two){{(vec)(pairs << 16), (vec)(pairs & 0xFFFF0000)}};
    }
#endif
    (void)channels;
    return load_floats((const float *)from, kind);
}

PT_INLINE void store_sums(const pt_panel_product *p, int64_t at, vec a, vec b, int64_t channels,
                          slide_kind kind) {
    if (p->narrow_sums && kind == EVEN_AND_ODD) {
        store_pairs(p->narrow_sums + at, narrow_in_lanes(a, b), channels);
    } else if (NARROWS && p->narrow_sums) {
        store_bfloat16s(p->narrow_sums + at, a, b, kind == ONE_VECTOR ? LANES : 2 * LANES);
    } else {
        store(p->sums + at, kind == EVEN_AND_ODD ? SHUFFLE(a, b, EACH_LANE(ZIP, 0)) : a);
        if (kind == ONE_VECTOR) return;
        store(p->sums + at + LANES, kind == EVEN_AND_ODD ? SHUFFLE(a, b, EACH_LANE(ZIP, 1)) : b);
    }
}

/* Tap t of pixel i reads the input i + t pixels from `from`. */
PT_INLINE void slide(two sums[SLIDING_PIXELS], const char *from, int64_t spacing, int64_t channels,
                     const float *weight, const pt_stretch *s, int taps, int pixels,
                     slide_kind kind) {
    const int64_t bytes = kind == EVEN_AND_ODD ? 2 : 4;
    two weights[SLIDING_TAPS];
    UNROLL
    for (int t = 0; t < taps; t++) weights[t] = load_floats(weight + s[t].weight, kind);
    from += s->input * bytes;
    UNROLL
    for (int i = 0; i < pixels + taps - 1; i++, from += spacing * bytes) {
        const two input = load_inputs(from, channels, kind);
        UNROLL
        for (int j = 0; j < 2 * taps; j++) {
            const int t = j / 2, v = j % 2;
            if (i >= t && i - t < pixels && (v == 0 || kind != ONE_VECTOR))
                sums[i - t].at[v] = multiply_add(weights[t].at[v], input.at[v], sums[i - t].at[v]);
        }
    }
}

/* A tile's channels start at column c, its inputs at the element `first`, and its sums at `result`.
 */
PT_INLINE void slide_tile(const pt_panel_product *p, const pt_lines *lines, int64_t c,
                          int64_t first, int64_t result, int pixels, slide_kind kind) {
    const char *from = kind == EVEN_AND_ODD ? (const char *)(lines->narrow_input + first + c)
                                            : (const char *)(p->input + first + c);
    const int64_t channels = pt_lesser(p->columns - c, 2L * LANES), spacing = lines->spacing;
    two sums[SLIDING_PIXELS];
    UNROLL
    for (int i = 0; i < pixels; i++) sums[i] = (two){{splat(0), splat(0)}};
    for (const pt_stretch *s = p->stretches; s < p->stretches + p->stretch_count;) {
        const pt_stretch *end = s + lines->taps;
        for (; end - s >= SLIDING_TAPS; s += SLIDING_TAPS)
            slide(sums, from, spacing, channels, p->weight + c, s, SLIDING_TAPS, pixels, kind);
        for (; s < end; s++)
            slide(sums, from, spacing, channels, p->weight + c, s, 1, pixels, kind);
    }
    const two bias = load_floats(p->addend + c, kind);
    UNROLL
    for (int i = 0; i < pixels; i++, result += p->pitch)
        store_sums(p, result + c, sums[i].at[0] + bias.at[0], sums[i].at[1] + bias.at[1], channels,
                   kind);
}

/* A line's last tile overlaps the one before, so that one height serves all of it. */
PT_INLINE void slide_lines_by(pt_panel_product p, pt_lines lines, int pixels, slide_kind kind) {
    const int bytes = 2 * pixels * PANEL * (kind == EVEN_AND_ODD ? 2 : 4);
    for (int64_t line = 0, at = 0; line < p.row_count; line += lines.length, at += lines.pitch) {
        for (int64_t next = 0; next < lines.length; next += pixels) {
            const uintptr_t ahead = take_prefetch(p.prefetch, bytes, p.weight);
            UNROLL
            for (int i = 0; i < bytes; i += 64) fetch_line(ahead + i);
            const int64_t i = pt_lesser(next, lines.length - pixels);
            for (int64_t c = 0; c < p.columns; c += kind == ONE_VECTOR ? LANES : 2 * LANES)
                slide_tile(&p, &lines, c, p.rows[line + i], at + i * p.pitch, pixels, kind);
        }
    }
}

PT_INLINE void slide_lines_as(const pt_panel_product *p, const pt_lines *lines, slide_kind kind) {
    const int64_t tiles = pt_ceil_div(lines->length, SLIDING_PIXELS);
    switch (pt_ceil_div(lines->length, tiles)) {
    case 8: slide_lines_by(*p, *lines, 8, kind); break;
    case 7: slide_lines_by(*p, *lines, 7, kind); break;
    case 6: slide_lines_by(*p, *lines, 6, kind); break;
    default: slide_lines_by(*p, *lines, PT_SHORTEST_LINE, kind); break;
    }
}

static void slide_lines(const pt_panel_product *product, const pt_lines *lines) {
    if (NARROWS && lines->narrow_input) slide_lines_as(product, lines, EVEN_AND_ODD);
    else if (REGISTERS == 32 && product->columns > LANES)
        slide_lines_as(product, lines, TWO_VECTORS);
    else slide_lines_as(product, lines, ONE_VECTOR);
}

#endif
