#include "padding.h"

#include "core/arithmetic.h"
#include "core/axis.h"

int pt_split_padded(int64_t size, int mode, int64_t start, int64_t stride, int64_t count,
                    pt_segment segments[PT_REGIONS]) {
    const int64_t end = start + count * stride;
    if (start >= 0 && end - stride < size) {
        segments[0] = (pt_segment){0, count, start, stride, false};
        return 1;
    }
    const int64_t margin = mode == PT_PAD_ZEROS      ? 0
                           : mode == PT_PAD_REFLECT  ? size - 1
                           : mode == PT_PAD_CIRCULAR ? size
                                                     : pt_greater(pt_greater(-start, end), 0);
    const int64_t slope = mode == PT_PAD_REFLECT ? -1 : mode == PT_PAD_CIRCULAR ? 1 : 0;
    const int64_t ends[PT_REGIONS] = {-margin, 0, size, size + margin, end};
    int made = 0;
    for (int64_t region = 0, at = 0; region < PT_REGIONS; region++) {
        const int64_t to = pt_ceil_div(pt_greater(pt_lesser(ends[region], end) - start, 0), stride);
        if (to <= at) continue;
        segments[made++] =
            (pt_segment){at, to - at, pt_padded_index(mode, start + at * stride, size),
                         region == 2 ? stride : slope * stride, region % 4 == 0};
        at = to;
    }
    return made;
}

/* Narrows the lattice to each segment of the padded axis `dim`, and goes on to the next axis. */
// NOLINTNEXTLINE(misc-no-recursion): once for each axis
static void load_axes(const pt_loader *loader, int dim, const pt_lattice *lattice,
                      const pt_view *to) {
    if (dim == PT_DIMS) {
        loader->move(loader->context, lattice, to);
        return;
    }
    const pt_problem *problem = loader->problem;
    pt_segment segments[PT_REGIONS];
    const int count =
        pt_split_padded(problem->axes[dim - PT_DEPTH].in_size, problem->padding_mode,
                        lattice->start[dim], lattice->stride[dim], lattice->size[dim], segments);
    for (const pt_segment *s = segments; s < segments + count; s++) {
        int64_t at[PT_DIMS] = {0};
        at[dim] = s->at;
        const pt_view target = pt_view_from(to, at);
        pt_lattice part = *lattice;
        part.start[dim] = s->first;
        part.stride[dim] = s->stride;
        part.size[dim] = s->count;
        if (s->zero) pt_clear_view(loader->kernels, target, part.size);
        else load_axes(loader, dim + 1, &part, &target);
    }
}

void pt_load_padded(const pt_loader *loader, const pt_lattice *lattice, const pt_view *to) {
    load_axes(loader, PT_DEPTH, lattice, to);
}
