#include "padding.h"

#include "core/arithmetic.h"
#include "core/axis.h"

int pt_split_padded(int64_t size, int mode, int64_t start, int64_t step, int64_t count,
                    pt_segment segments[PT_REGIONS]) {
    const int64_t end = start + count * step;
    if (start >= 0 && end - step < size) {
        segments[0] = (pt_segment){0, count, start, step, false};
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
        const int64_t to = pt_ceil_div(pt_greater(pt_lesser(ends[region], end) - start, 0), step);
        if (to <= at) continue;
        segments[made++] = (pt_segment){at, to - at, pt_padded_index(mode, start + at * step, size),
                                        region == 2 ? step : slope * step, region % 4 == 0};
        at = to;
    }
    return made;
}
