/* One spatial axis of a layer, as phases of taps. Shared by the host and the GPU kernels.
 *
 * Phase r, of `out_stride`, holds the outputs  origin + r + out_stride * q  for q in [0, count);
 * those outside [0, out_size) are dropped. Its tap j multiplies
 *
 *   weight[first_tap + j * tap_stride]  by  input[in_stride * q + first_shift + j * shift_stride],
 *
 * where an input outside [0, in_size) is padding. A convolution has one phase. A phase without taps
 * is a hole. */
#ifndef PT_AXIS_H
#define PT_AXIS_H

#include "core/portable.h"

typedef struct pt_axis {
    int64_t in_size, out_size, count;
    int64_t origin; /* in (-out_stride, 0] */
    int64_t kernel, out_stride, in_stride;
    int64_t tap_stride;   /* 1; negative if transposed, so that shifts always ascend */
    int64_t shift_stride; /* positive */

    /* For pt_axis_phase() alone. */
    int64_t padding, dilation;
    int64_t spacing; /* between phases that can have taps: gcd(out_stride, dilation) */
    int64_t inverse; /* of dilation / spacing, modulo out_stride / spacing */
} pt_axis;

typedef struct pt_phase {
    int64_t taps, first_tap, first_shift;
} pt_phase;

PT_INLINE int64_t pt_floor_mod(int64_t a, int64_t b) { return (a % b + b) % b; }

PT_INLINE pt_phase pt_axis_phase(const pt_axis *axis, int64_t r) {
    pt_phase phase = {0, 0, 0};
    if (axis->tap_stride > 0) {
        phase.taps = axis->kernel;
        phase.first_shift = -axis->padding;
        return phase;
    }
    /* Input i and tap k meet at output out_stride * i + dilation * k - padding. So this phase has
     * the taps with dilation * k = reach (mod out_stride), which recur every `period`. */
    const int64_t reach = axis->origin + r + axis->padding, period = -axis->tap_stride;
    const int64_t lowest = pt_floor_mod(reach / axis->spacing, period) * axis->inverse % period;
    if (reach % axis->spacing != 0 || lowest >= axis->kernel) return phase;
    phase.taps = (axis->kernel - 1 - lowest) / period + 1;
    phase.first_tap = lowest + (phase.taps - 1) * period;
    phase.first_shift = (reach - phase.first_tap * axis->dilation) / axis->out_stride;
    return phase;
}

/* The values of polytap_padding_mode, which a kernel cannot include. */
enum { PT_PAD_ZEROS, PT_PAD_REFLECT, PT_PAD_REPLICATE, PT_PAD_CIRCULAR };

/* Which input stands at position i of a padded axis. The answer is outside [0, size) for a zero,
 * and may be for an i beyond the layer's padding. */
PT_INLINE int64_t pt_padded_index(int mode, int64_t i, int64_t size) {
    switch (mode) {
    case PT_PAD_REFLECT: return i < 0 ? -i : i >= size ? 2 * (size - 1) - i : i;
    case PT_PAD_REPLICATE: return i < 0 ? 0 : i >= size ? size - 1 : i;
    case PT_PAD_CIRCULAR: return i < 0 ? i + size : i >= size ? i - size : i;
    default: return i;
    }
}

/* Where a tensor's elements lie, in elements. A channel is counted within its group; for a weight,
 * `channel` is the output channel and `axis` the kernel's. */
typedef struct pt_strides {
    int64_t sample, group, channel, axis[3];
} pt_strides;

#endif
