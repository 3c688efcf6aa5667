/* What the kernels of a weight's gradient are told. Shared by the host and the GPU. */
#ifndef PT_GRADIENT_ARGUMENTS_H
#define PT_GRADIENT_ARGUMENTS_H

#include "cuda/device/arguments.h"

typedef struct pt_gradient_args {
    pt_view input, output;
    float *sums; /* [part][group][output channel][tap][input channel] */
    int64_t groups, in_channels, out_channels, parts;
    int64_t in_size[3], out_size[3], samples;

    /* A block's index has these factors, the fastest first, and then the part. So blocks that read
     * the same pixels run at the same time, and share them in L2. */
    pt_divisor tap_blocks[3], in_blocks, out_blocks, group_blocks;

    /* A box's index has a factor for each axis, the last the fastest, and then one for the samples.
     */
    pt_divisor boxes[3];
    int64_t box_count;
} pt_gradient_args;

typedef struct pt_unfold_args {
    pt_view tensor;
    uint32_t *matrix;
    int64_t in_size[3];
    pt_divisor out_size[3];
    int32_t cells, columns;
    int32_t lines, pitch;   /* of the matrix in memory, where a line is a row or a column */
    pt_divisor line_blocks; /* that share a line */
} pt_unfold_args;

#endif
