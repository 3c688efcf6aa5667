/* How one convolution, or a unit of two, is cut into tiles. The choice is a closed form of the
 * layer's shape; sizes matter only through a few classes. kernels/config.h explains the words. */
#ifndef PT_BLOCKED_TILING_H
#define PT_BLOCKED_TILING_H

#include "cuda/family.h"
#include "kernels/arguments.h"

enum { PT_BLOCKED_STEPS = 16 }; /* in one layer, at most */

typedef struct pt_blocked_tiling {
    const pt_problem *problems[2];
    int count; /* of convolutions */
    pt_blocked_conv convs[2];

    /* Small images share a tile, so the samples become an unused axis; or for a pointwise layer
     * they lengthen the row. This is that axis, or -1. */
    int sample_axis;
    int64_t samples, sizes[3][3], positions[3]; /* after that */
    int first_axis;

    int columns, run, patches, warpgroups, patch_axis, warpgroup_axis;
    bool flat, gathers, stores_runs, unrolls;
    int tile_size[3], tile_strides[3];
    int64_t tiles[3], blocks;
    int rounds;
    bool plenty; /* of blocks, with the largest tiles */

    int blocks_per_sm, buffers, slots, slot_bytes, tile_bytes, shared_bytes;
} pt_blocked_tiling;

/* False if the kernel cannot run these problems. `second` is null except in a unit. */
bool pt_tile_blocked(const pt_gpu *gpu, const pt_problem *first, const pt_problem *second,
                     pt_blocked_tiling *t);

/* A tensor's strides, once the samples have become an axis. */
pt_strides pt_blocked_strides(const pt_blocked_tiling *t, pt_strides strides);

/* PT_CONSTANT and so on. */
int pt_blocked_kind(const pt_parameter *parameter, const pt_strides *strides);

#endif
