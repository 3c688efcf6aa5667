/* Which input cells make an output cell, along one axis of a pass. Shared by the host and the GPU
 * kernels, where `kind` is a constant and all but one case folds away.
 *
 * Every map is a few taps. An output is the weighted sum of its taps, or in a max-pool their
 * maximum; over several axes the taps multiply out, so axes may be taken one after another. */
#ifndef PT_INDEX_MAP_H
#define PT_INDEX_MAP_H

#include "core/axis.h"
#include "core/pointwise.h"

#ifndef PT_INDEX /* a kernel may do with 32 bits */
#define PT_INDEX int64_t
#endif

enum pt_map_kind {
    PT_MAP_SAME,
    PT_MAP_FILL, /* these four pad, in the order of polytap_padding_mode */
    PT_MAP_REFLECT,
    PT_MAP_REPLICATE,
    PT_MAP_CIRCULAR,
    PT_MAP_REPEAT, /* nearest upsampling by a power of two, which is exact at any length */
    PT_MAP_NEAREST,
    PT_MAP_LINEAR,
    PT_MAP_WINDOW,
    PT_MAP_REDUCED /* all of the input goes to the one output; it has no taps */
};

typedef struct pt_map {
    int64_t in_size, padding;
    int64_t counted_from, counted_to; /* the cells that count in a window's average */
    int32_t taps, stride, dilation;
    int32_t shift;       /* an output repeats 2^shift times */
    float scale, centre; /* output o lies at input scale * (o + centre) */
} pt_map;

/* An index outside the input stands for the pass's fill value. */
typedef struct pt_source {
    PT_INDEX index;
    float weight;
} pt_source;

PT_INLINE bool pt_map_may_leave(int kind) { return kind == PT_MAP_FILL || kind == PT_MAP_WINDOW; }

PT_INLINE PT_INDEX pt_at_most(PT_INDEX a, PT_INDEX b) { return a < b ? a : b; }

/* Positions are found in float32, as PyTorch finds them. */
PT_INLINE pt_source pt_map_source(int kind, const pt_map *map, PT_INDEX o, int tap) {
    const PT_INDEX last = (PT_INDEX)map->in_size - 1, padding = (PT_INDEX)map->padding;
    pt_source source = {o, 1.0F};
    if (kind == PT_MAP_FILL) {
        source.index = o - padding;
    } else if (kind >= PT_MAP_REFLECT && kind <= PT_MAP_CIRCULAR) {
        source.index = (PT_INDEX)pt_padded_index(kind - PT_MAP_FILL, o - padding, last + 1);
    } else if (kind == PT_MAP_REPEAT) {
        source.index = o >> map->shift;
    } else if (kind == PT_MAP_NEAREST) {
        source.index = pt_at_most((PT_INDEX)(((float)o + map->centre) * map->scale), last);
    } else if (kind == PT_MAP_LINEAR) {
        const float at = pt_max(fmaf((float)o + map->centre, map->scale, -map->centre), 0.0F);
        const PT_INDEX below = pt_at_most((PT_INDEX)at, last);
        const float beyond = pt_min(at - (float)below, 1.0F);
        source.index = pt_at_most(below + tap, last);
        source.weight = tap ? beyond : 1 - beyond;
    } else if (kind == PT_MAP_WINDOW) {
        const PT_INDEX start = o * map->stride - padding, from = (PT_INDEX)map->counted_from;
        const PT_INDEX end = pt_at_most(start + map->taps, (PT_INDEX)map->counted_to);
        source.index = start + (PT_INDEX)tap * map->dilation;
        source.weight = pt_reciprocal((float)(end - (start > from ? start : from)));
    }
    return source;
}

#endif
