/* The arguments of tap GEMM's kernels. Shared by the host and the GPU.
 * A grid lists the factors of an index, the fastest first. */
#ifndef PT_TAP_GEMM_ARGUMENTS_H
#define PT_TAP_GEMM_ARGUMENTS_H

#include "cuda/device/arguments.h"

typedef struct pt_tile_grid {
    pt_divisor channel_tiles, strips, groups; /* of a block; then the sample */
    int32_t strip_tiles, longer_strips;       /* the first strips have one tile more */
    int32_t samples;                          /* that the tiles span: 1, or all */
    int32_t load_bytes;   /* the widest vector that the input's alignment allows */
    int32_t evict_output; /* from L2, before the input */
    int32_t band_rows;
    int32_t sum_size[3]; /* out_size before any pool */

    pt_divisor pitch, rows, planes; /* of a pixel; then the sample */
    pt_divisor in_pitch;            /* `pitch` in input elements */

    /* Row (sample, plane, row) starts at first_position plus its dot product with position_strides.
     * A channel has `positions` in all, in rows of `width`; see positions.h. */
    int32_t first_position, position_strides[3], positions;
    pt_divisor width, position_rows, position_planes;
} pt_tile_grid;

#define PT_REALIGNED_WORDS 4 /* to a thread */

typedef struct pt_copy_grid {
    int32_t words;
    pt_divisor row_words, height, depth, channels, groups; /* of a word; then the sample */
} pt_copy_grid;

typedef struct pt_tap_gemm_args {
    pt_layer_args layer;
    uint32_t *packed_weights;
    float *partial_sums;
    pt_norm_args norm;
    union {
        pt_tile_grid grid;
        pt_copy_grid copy; /* of the kernel that realigns the input */
    };
    pt_kernel_parameter parameters[PARAMETERS];
} pt_tap_gemm_args;

#endif
