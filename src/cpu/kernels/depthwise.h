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

/* The `count` inputs from `first` on that are not padding, along a tile's line. */
typedef struct window {
    int64_t first, count;
} window;

/* Padding is multiplied like any input, so the bits are those of a padded copy. */
static const _Alignas(64) float zeros[2 * LANES];

/* Tap t of pixel i reads the input i + t pixels from `from`. With `inside`, that address may lie
 * outside the tensor, and the window moves on to the next taps. */
PT_INLINE void slide(two sums[SLIDING_PIXELS], uintptr_t from, int64_t spacing, int64_t channels,
                     const float *weight, const pt_stretch *s, int taps, int pixels,
                     slide_kind kind, window *inside) {
    const int64_t bytes = kind == EVEN_AND_ODD ? 2 : 4;
    two weights[SLIDING_TAPS];
    UNROLL
    for (int t = 0; t < taps; t++) weights[t] = load_floats(weight + s[t].weight, kind);
    from += s->input * bytes;
    UNROLL
    for (int i = 0; i < pixels + taps - 1; i++, from += spacing * bytes) {
        const bool real = !inside || (uint64_t)(i - inside->first) < (uint64_t)inside->count;
        const two input =
            load_inputs((const char *)(real ? from : (uintptr_t)zeros), channels, kind);
        UNROLL
        for (int j = 0; j < 2 * taps; j++) {
            const int t = j / 2, v = j % 2;
            if (i >= t && i - t < pixels && (v == 0 || kind != ONE_VECTOR))
                sums[i - t].at[v] = accumulate(weights[t].at[v], input.at[v], sums[i - t].at[v]);
        }
    }
    if (inside) inside->first -= taps;
}

/* A line's pt_edges, counted from a tile's first input. */
typedef struct tile_edges {
    window inside;
    uint64_t empty_runs;
} tile_edges;

/* A tile's channels start at column c, its inputs at the element `first`, and its sums at `result`.
 * `edges` is null if it reads no padding. */
PT_INLINE void slide_tile(const pt_panel_product *p, const pt_lines *lines, int64_t c,
                          int64_t first, int64_t result, int pixels, slide_kind kind,
                          const tile_edges *edges) {
    const uintptr_t from = kind == EVEN_AND_ODD ? (uintptr_t)lines->narrow_input + (first + c) * 2
                                                : (uintptr_t)p->input + (first + c) * 4;
    const tile_edges all = edges ? *edges : (tile_edges){{0, 0}, 0};
    uint64_t empty_runs = all.empty_runs;
    const int64_t channels = pt_lesser(p->columns - c, 2L * LANES), spacing = lines->spacing;
    two sums[SLIDING_PIXELS];
    UNROLL
    for (int i = 0; i < pixels; i++) sums[i] = (two){{splat(0), splat(0)}};
    for (const pt_stretch *s = p->stretches; s < p->stretches + p->stretch_count;
         empty_runs >>= 1) {
        window run = {all.inside.first, empty_runs & 1 ? 0 : all.inside.count};
        window *inside = edges ? &run : NULL;
        const pt_stretch *end = s + lines->taps;
        for (; end - s >= SLIDING_TAPS; s += SLIDING_TAPS)
            slide(sums, from, spacing, channels, p->weight + c, s, SLIDING_TAPS, pixels, kind,
                  inside);
        for (; s < end; s++)
            slide(sums, from, spacing, channels, p->weight + c, s, 1, pixels, kind, inside);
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
    const int64_t first = lines.edges ? lines.edges->first : 0;
    const int64_t end = lines.edges ? lines.edges->end : INT32_MAX;
    for (int64_t n = 0, line = 0; line < p.row_count; n++, line += lines.length) {
        const uint64_t empty_runs = lines.edges ? lines.edges->empty_runs[n] : 0;
        for (int64_t next = 0; next < lines.length; next += pixels) {
            const uintptr_t ahead = take_prefetch(p.prefetch, bytes, p.weight);
            UNROLL
            for (int i = 0; i < bytes; i += 64) fetch_line(ahead + i);
            const int64_t i = pt_lesser(next, lines.length - pixels);
            const int64_t row = p.rows[line + i], result = n * lines.pitch + i * p.pitch;
            const bool padded = empty_runs != 0 || i < first || i + pixels + lines.taps - 1 > end;
            const tile_edges edges = {{first - i, end - first}, empty_runs};
            for (int64_t c = 0; c < p.columns; c += kind == ONE_VECTOR ? LANES : 2 * LANES) {
                if (padded) slide_tile(&p, &lines, c, row, result, pixels, kind, &edges);
                else slide_tile(&p, &lines, c, row, result, pixels, kind, NULL);
            }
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
