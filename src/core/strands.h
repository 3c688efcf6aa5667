/* A product needs the inputs of neighbouring outputs side by side, whatever the stride. So along
 * each axis a tile holds *strands* of `length` inputs that are a stride apart. Strand i starts at
 * the input of tap i, and serves the taps i, i + count, and so on, each `hop` inputs further along
 * it.
 *
 * With stride 1 there is one strand. Taps further apart than the tile is long get one each. */
#ifndef PT_STRANDS_H
#define PT_STRANDS_H

#include "arithmetic.h"
#include "axis.h"

typedef struct pt_strands {
    int64_t count, length, hop;
} pt_strands;

/* For a tile of `size` outputs, with so many taps each. */
static inline pt_strands pt_strands_of(const pt_axis *axis, int64_t taps, int64_t size) {
    int64_t period = 1, hop = axis->shift_stride, hops = taps - 1;
    if (axis->in_stride > 1) { /* most axes are spared the divisions */
        period = axis->in_stride / pt_gcd(axis->in_stride, axis->shift_stride);
        hop = period * axis->shift_stride / axis->in_stride;
        hops /= period;
    }
    const pt_strands shared = {pt_lesser(period, taps), size + hops * hop, hop};
    return shared.count * shared.length > taps * size ? (pt_strands){taps, size, 0} : shared;
}

#endif
