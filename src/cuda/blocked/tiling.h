/* How one convolution, or a unit of two, is cut into tiles. The choice is a closed form of the
 * layer's shape; sizes matter only through a few classes. kernels/config.h explains the words. */
#ifndef PT_BLOCKED_TILING_H
#define PT_BLOCKED_TILING_H

#include "core/arithmetic.h"
#include "cuda/family.h"
#include "kernels/arguments.h"

enum { PT_BLOCKED_STEPS = 16 }; /* in one layer, at most */

typedef struct pt_blocked_statistic {
    int kind;      /* PT_NO_STATISTIC and so on */
    int64_t width; /* of a group of moments, in channels */
} pt_blocked_statistic;

typedef struct pt_blocked_tiling {
    const pt_problem *problems[2];
    int count; /* of convolutions */
    pt_blocked_conv convs[2];
    pt_blocked_statistic statistic;

    /* Small images share a tile, so the samples become an unused axis; or for a pointwise layer
     * they lengthen the row. This is that axis, or -1. */
    int sample_axis;
    int64_t samples, sizes[3][3], positions[3]; /* after that */
    int first_axis;
    bool one_frame; /* the tile does not grow along axis 0 */

    int columns, run, patches, warpgroups, patch_axis, warpgroup_axis;
    bool flat, gathers, stores_runs, unrolls;
    int tile_size[3], tile_strides[3];
    int64_t tiles[3], tile_count; /* of pixels; the second has the samples too */
    int64_t work;                 /* tiles of pixels and columns */
    bool plenty;                  /* of those, with the largest tiles */

    int rounds, sections, walkers, blocks_per_sm, in_flight;
    bool holds_input, keeps_weights;
    int buffers, buffer_bytes, later_chunks, tile_stages, slots, slot_bytes, table_rows,
        shared_bytes;
} pt_blocked_tiling;

/* False if the kernel cannot run these problems. `second` is null except in a unit. */
bool pt_tile_blocked(const pt_gpu *gpu, const pt_problem *first, const pt_problem *second,
                     pt_blocked_statistic statistic, pt_blocked_tiling *t);

/* The channels in 16 bytes. */
static inline int pt_blocked_vector(const pt_problem *p) {
    return 16 / (int)pt_dtype_bytes(p->dtype);
}

/* Whether the `before` steps are too many to run again for each tile of columns or tap. */
static inline bool pt_has_costly_loader(const pt_problem *p) {
    enum { COSTLY = 12 }; /* instructions */
    return pt_step_instructions(p->before.at, p->before.count) >= COSTLY;
}

/* A tensor's strides, once the samples have become an axis. */
pt_strides pt_blocked_strides(const pt_blocked_tiling *t, pt_strides strides);

/* PT_NO_OPERAND and so on, in the steps of a tensor with so many channels of that type. */
int pt_blocked_kind(const pt_parameter *parameter, const pt_strides *strides, int64_t channels,
                    polytap_dtype dtype);

static inline int64_t pt_blocked_blocks(const pt_blocked_tiling *t) {
    return (int64_t)t->sections * t->walkers * (t->convs->column_tiles / t->rounds);
}

/* The share of the products that is not spent on a tile's overhang. */
static inline double pt_blocked_useful_share(const pt_blocked_tiling *t) {
    double share = 1;
    for (int a = 0; a < 3; a++)
        share *= (double)t->positions[a] / (double)(t->tiles[a] * t->tile_size[a]);
    return share;
}

/* The neighbouring channels whose moments a thread gathers as one. */
static inline int pt_blocked_fold(const pt_blocked_tiling *t) {
    return t->statistic.kind == PT_MOMENTS ? (int)pt_gcd(t->statistic.width, t->run) : t->run;
}

static inline int pt_largest_divisor(int n, int64_t most) {
    int d = (int)pt_greater(pt_lesser(n, most), 1);
    while (n % d != 0) d--;
    return d;
}

#endif
