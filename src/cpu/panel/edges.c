/* Where a depthwise layer's lines reach into its padding, so that it needs no padded copy. */
#include "panels.h"

bool pt_can_skip_padding(const pt_panels *panels) {
    const pt_problem *p = panels->problem;
    /* A box then starts within the tensor, or within its own length of it. */
    for (int a = 0; a < 3; a++) {
        const pt_axis *axis = &p->axes[a];
        const int64_t first = panels->first_shift[a];
        if (first + panels->span[a] < 0 ||
            first + (axis->count - 1) * axis->in_stride >= axis->in_size)
            return false;
    }
    return p->padding_mode == PT_PAD_ZEROS &&
           p->axes[0].kernel * p->axes[1].kernel <= PT_MOST_EDGE_RUNS;
}

/* A bit for each of the q'th output's taps along an axis that reads padding. */
static uint64_t taps_outside(const pt_panels *panels, int a, int64_t q) {
    const pt_axis *axis = &panels->problem->axes[a];
    int64_t at = q * axis->in_stride + panels->first_shift[a];
    uint64_t taps = 0;
    for (int64_t tap = 0; tap < axis->kernel; tap++, at += axis->shift_stride)
        taps |= (uint64_t)(at < 0 || at >= axis->in_size) << tap;
    return taps;
}

static uint64_t runs_outside(const pt_panels *panels, int64_t d, int64_t h) {
    const pt_axis *axes = panels->problem->axes;
    const uint64_t deep = taps_outside(panels, 0, d), tall = taps_outside(panels, 1, h);
    const uint64_t all = UINT64_MAX >> (PT_MOST_EDGE_RUNS - axes[1].kernel);
    uint64_t runs = 0;
    for (int64_t tap = 0; tap < axes[0].kernel; tap++)
        runs |= (deep >> tap & 1 ? all : tall) << tap * axes[1].kernel;
    return runs;
}

void pt_find_edges(const pt_panels *panels, const pt_box *box, pt_edges *edges) {
    const pt_axis *row = &panels->problem->axes[2];
    const int64_t start = box->start[PT_WIDTH] * row->in_stride + panels->first_shift[2];
    edges->first = pt_ceil_div(pt_greater(-start, 0), row->in_stride);
    edges->end = pt_ceil_div(pt_greater(row->in_size - start, 0), row->in_stride);
    uint64_t *line = edges->empty_runs;
    for (int64_t n = 0; n < box->size[PT_SAMPLE]; n++)
        for (int64_t d = 0; d < box->size[PT_DEPTH]; d++)
            for (int64_t h = 0; h < box->size[PT_HEIGHT]; h++)
                *line++ = runs_outside(panels, box->start[PT_DEPTH] + d, box->start[PT_HEIGHT] + h);
}
