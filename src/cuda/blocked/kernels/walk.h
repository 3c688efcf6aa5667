/* Which tiles a block computes.
 *
 * A block keeps to the same `rounds` tiles of columns, and to one section of the pixels: all of
 * them, or one sample's if it gathers moments. The blocks that share those are the walkers, and
 * take the section's tiles in turn. So neighbouring tiles run side by side, and find their halos in
 * L2. */
#ifndef PT_BLOCKED_WALK_H
#define PT_BLOCKED_WALK_H

#include "cuda/blocked/kernels/config.h"

typedef struct walk {
    int column_tile, rounds;
    int section, walker, tiles;
    char *shared; /* memory */
} walk;

typedef struct tile {
    index_t sample, first[3]; /* position */
    int number;               /* in the walk */
} tile;

DEVICE walk plan_walk(arguments args) {
    const int rounds = UNIT ? LAST->column_tiles : HOLDS_INPUT ? args->rounds : 1;
    index_t rest = block_index();
    const int column_block =
        !UNIT && LAST->column_tiles > 1 ? peel(&rest, &args->column_blocks) : 0;
    const int walker = STATISTIC == PT_MOMENTS ? peel(&rest, &args->walkers) : rest;
    index_t later_tiles = args->section_tiles - 1 - walker;
    peel(&later_tiles, &args->walkers);
    const walk w = {
        column_block * rounds, rounds, STATISTIC == PT_MOMENTS ? rest : 0, walker, later_tiles + 1,
        held_shared_memory()};
    return w;
}

DEVICE tile locate_tile(arguments args, const walk *w, int number) {
    const int in_section = w->walker + number * (int)args->walkers.value;
    tile t = {w->section * args->section_tiles + in_section, {0, 0, 0}, number};
    UNROLL
    for (int a = 2; a >= FIRST_AXIS; a--)
        t.first[a] = peel(&t.sample, &args->tiles[a]) * tile_strides[a];
    return t;
}

/* A unit's first convolution starts earlier, so that the second finds its halo. */
DEVICE index_t first_position(convolution conv, const tile *t, int a) {
    return t->first[a] + (conv == LAST ? 0 : LAST->axes[a].first_shift);
}

typedef struct span {
    int first, end;
} span;

/* The slabs that reach the input from some position of the tile; at least one. A causal layer's
 * first frames skip most of theirs. */
DEVICE span slabs_of(arguments args, convolution conv, const tile *t) {
    span s = {0, 1};
    if (conv->slabs == 1) return s;
    const pt_blocked_axis *axis = &conv->axes[0];
    const int lowest = t->first[0] * axis->stride + axis->first_shift;
    const int highest = lowest + (tile_strides[0] - 1) * axis->stride;
    s.first = LESSER(CEIL_DIV(GREATER(-highest, 0), axis->dilation), conv->slabs - 1);
    s.end = CEIL_DIV(GREATER(args->sizes[0][0] - lowest, 0), axis->dilation);
    s.end = GREATER(LESSER(s.end, conv->slabs), s.first + 1);
    return s;
}

/* Of an element, which need not exist. Only the sample's stride takes a product of 64 bits. */
DEVICE uint64_t address_of(int type, const pt_view *view, const place *at, bool channels_adjoin) {
    const pt_strides *strides = &view->strides;
    uint64_t address = (uint64_t)view->data + at->sample * strides->sample * BYTES_OF(type);
    UNROLL
    for (int a = FIRST_AXIS; a < 3; a++)
        address =
            add_wide_product(address, at->pixel[a], (int32_t)strides->axis[a] * BYTES_OF(type));
    return address + (channels_adjoin ? 1 : strides->channel) * at->channel * BYTES_OF(type);
}

#endif
