/* What the blocked kernels are told. Shared by the host and the GPU. */
#ifndef PT_BLOCKED_ARGUMENTS_H
#define PT_BLOCKED_ARGUMENTS_H

#include "cuda/device/arguments.h"

/* ---- Constants, which come in the prelude ---- */

/* Tap j of position q reads input  stride * q + first_shift + dilation * j,  and the sums go to
 * outputs  origin + phases * q + phase. core/strands.h explains how a tile holds the inputs. */
typedef struct pt_blocked_axis {
    int32_t taps, stride, dilation, first_shift;
    int32_t strands, length;
    int32_t phases, origin;
} pt_blocked_axis;

/* A plane is the same 16-byte vector of channels in every pixel. The input comes in chunks of
 * planes, and the weights in stages: those of one chunk, for some taps and a tile of columns. The
 * columns are ordered [phase][output channel]. A chunk's taps are one slab, or one for each tap of
 * axis 0; then a tile skips the slabs that read only zero padding. */
typedef struct pt_blocked_conv {
    pt_blocked_axis axes[3];
    int32_t in_channels, out_channels;
    int32_t phase_columns, column_tiles;
    int32_t chunks, chunk_planes, slabs, stage_taps;
} pt_blocked_conv;

PT_INLINE int pt_blocked_extent(const pt_blocked_conv *conv, int a) {
    return conv->axes[a].strands * conv->axes[a].length;
}

PT_INLINE int pt_blocked_pixels(const pt_blocked_conv *conv) {
    return pt_blocked_extent(conv, 0) * pt_blocked_extent(conv, 1) * pt_blocked_extent(conv, 2);
}

PT_INLINE int pt_blocked_taps(const pt_blocked_conv *conv) {
    return conv->axes[0].taps * conv->axes[1].taps * conv->axes[2].taps;
}

PT_INLINE int pt_blocked_phases(const pt_blocked_conv *conv) {
    return conv->axes[0].phases * conv->axes[1].phases * conv->axes[2].phases;
}

PT_INLINE int pt_blocked_slab_taps(const pt_blocked_conv *conv) {
    return pt_blocked_taps(conv) / conv->slabs;
}

/* Of one slab. The last may have fewer taps. */
PT_INLINE int pt_blocked_stages(const pt_blocked_conv *conv) {
    return (pt_blocked_slab_taps(conv) + conv->stage_taps - 1) / conv->stage_taps;
}

/* Where steps apply: to the input, between a unit's two convolutions, or to the output. */
enum { PT_BEFORE, PT_BETWEEN, PT_AFTER };

/* What a step's parameter varies with, within one sample. PT_IN_RUNS is each element, in a tensor
 * whose runs of channels are aligned if its pointer is. */
enum { PT_NO_OPERAND, PT_PER_CHANNEL, PT_PER_PIXEL, PT_PER_ELEMENT, PT_IN_RUNS };

typedef struct pt_blocked_parameter {
    int32_t chain, kind, type;
    int32_t row;                 /* in its chain's table, if it is PT_PER_CHANNEL */
    int32_t adjoins, per_sample; /* its channels' stride is 1; its samples' is not 0 */
    int32_t aligned;             /* it is PT_IN_RUNS, and its pointer is known to be */
} pt_blocked_parameter;

/* What the epilogue gathers for a norm; see statistics.h. */
enum { PT_NO_STATISTIC, PT_MOMENTS, PT_SQUARES };

/* ---- Arguments ---- */

/* The strides of the axes fit 32 bits, as bytes. */
typedef struct pt_blocked_args {
    pt_view input, output;
    const void *weights;
    int32_t sizes[3][3]; /* of the input, and then of each convolution's output */

    /* A tile's number has the factors `tiles`, the fastest last, and then the sample. A block's
     * index has the factors column_blocks and walkers, and then the section; see walk.h. */
    int32_t rounds, section_tiles;
    pt_divisor column_blocks, walkers, tiles[3];

    pt_view statistic;
    float statistic_scale;
    pt_kernel_parameter parameters[PARAMETERS];
} pt_blocked_args;

/* Block i merges the i'th so many `parts`, which are those of one group of one sample. */
typedef struct pt_blocked_merge_args {
    const pt_moments *moments;
    int32_t parts;
    pt_divisor groups;
    pt_view output; /* the mean, and `second_output` elements on the reciprocal of the deviation */
    int64_t second_output;
    float epsilon;
} pt_blocked_merge_args;

/* A thread packs one vector. Its index has the factors taps, chunk_planes and chunks, and then the
 * column's. */
typedef struct pt_blocked_packing {
    pt_view weight;
    int64_t in_channel_stride, first_tap[3], tap_stride[3]; /* of the first phase */
    int32_t vectors, in_channels, out_channels, run;
    pt_divisor taps[3], chunk_planes, chunks, columns, phase_columns, phases[3];
} pt_blocked_packing;

/* A unit's two weights are packed one after the other. */
typedef struct pt_blocked_pack_args {
    pt_blocked_packing of[2];
    void *packed;
} pt_blocked_pack_args;

#endif
