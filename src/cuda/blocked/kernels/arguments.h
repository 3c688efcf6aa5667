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
 * columns are ordered [phase][output channel]. */
typedef struct pt_blocked_conv {
    pt_blocked_axis axes[3];
    int32_t in_channels, out_channels;
    int32_t phase_columns, column_tiles;
    int32_t chunks, chunk_planes, chunk_vectors, stage_taps;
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

/* For one tile of columns. */
PT_INLINE int pt_blocked_stages(const pt_blocked_conv *conv) {
    return conv->chunks * (pt_blocked_taps(conv) / conv->stage_taps);
}

/* Where steps apply: to the input, between a unit's two convolutions, or to the output. */
enum { PT_BEFORE, PT_BETWEEN, PT_AFTER };

/* What a step's parameter varies with, within one sample. */
enum { PT_CONSTANT, PT_PER_CHANNEL, PT_PER_PIXEL, PT_PER_ELEMENT };

typedef struct pt_blocked_parameter {
    int32_t chain, kind, type;
} pt_blocked_parameter;

/* ---- Arguments ---- */

typedef struct pt_blocked_args {
    pt_view input, output;
    const void *weights;
    int32_t sizes[3][3]; /* of the input, and then of each convolution's output */

    /* A block takes `rounds` tiles of columns. Its index has these factors, the fastest first, and
     * then the sample. */
    int32_t rounds;
    pt_divisor column_blocks, tiles[3];
    pt_kernel_parameter parameters[PARAMETERS];
} pt_blocked_args;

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
