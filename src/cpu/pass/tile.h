/* A pass runs tile by tile. A tile is a box of its nest of loops, small enough for the first-level
 * cache, and each step is one loop over its rows of float32. A tensor that has such rows is read or
 * written where it lies; any other is copied to or from a buffer. The tiles depend on the sizes
 * alone, and so the bits do not depend on threads. */
#ifndef PT_CPU_PASS_TILE_H
#define PT_CPU_PASS_TILE_H

#include "core/arithmetic.h"
#include "core/nest.h"
#include "cpu/pass/kernels.h"
#include "cpu/threads.h"

enum { PT_TILE = 4096, PT_LOOPS = POLYTAP_MAX_RANK + 1 };

/* Its values lie in the order of the nest's loops, finest first. The first few loops make a row. */
typedef struct pt_tile {
    int64_t start[PT_LOOPS], size[PT_LOOPS];
    int row_loops;
} pt_tile;

/* Where a tile's values are now. */
typedef struct pt_tile_values {
    const float *data;
    int64_t pitch; /* from one row to the next */
} pt_tile_values;

typedef struct pt_tiled_nest {
    pt_nest nest;
    int64_t tile[PT_LOOPS]; /* the sizes of a whole one */
    int64_t tasks;
    int64_t capacity; /* the floats that each of a thread's buffers must hold */

    /* A reduction's; see reduce.c. */
    bool across;
    int64_t fold, parts, partials;
} pt_tiled_nest;

/* A thread's buffers. */
enum { PT_TILE_VALUES, PT_TILE_A, PT_TILE_B, PT_TILE_STAGED, PT_TILE_BUFFERS };

typedef struct pt_tile_worker {
    const pt_tiled_nest *tiled;
    const pt_kernels *kernels;
    const pt_buffers *tensors;
    pt_moments *partials;
    float *buffers[PT_TILE_BUFFERS];
} pt_tile_worker;

/* ---- tile.c. `loops` is a set, with a bit for each. ---- */

int64_t pt_tile_volume(const pt_nest *nest, const int64_t *size, unsigned loops);

/* Lengthens the tile along these loops, finest first, until they hold about `volume` cells. */
void pt_grow_tile(pt_tiled_nest *tiled, unsigned loops, int64_t volume);

/* The tiles along these loops, and the place of one of them. The other loops are left alone. */
int64_t pt_tiles_along(const pt_tiled_nest *tiled, unsigned loops);
void pt_place_tile(const pt_tiled_nest *tiled, unsigned loops, int64_t number, pt_tile *tile);

static inline int64_t pt_row_width(const pt_nest *nest, const pt_tile *tile) {
    return pt_tile_volume(nest, tile->size, (1U << tile->row_loops) - 1);
}

/* Makes rows of the fewest loops that are long enough to run well. */
void pt_choose_rows(const pt_nest *nest, pt_tile *tile);

/* Null data unless the tensor holds the tile as evenly spaced rows of float32. */
pt_tile_values pt_find_rows(const pt_tile_worker *worker, int tensor, const pt_tile *tile);

/* A tensor's part of the tile: in the tensor if possible, and otherwise in `buffer`. */
pt_tile_values pt_read_tile(const pt_tile_worker *worker, int tensor, const pt_tile *tile,
                            float *buffer);

/* Takes the values through the steps, into `buffer`. With no steps they stay where they are. */
pt_tile_values pt_step_tile(const pt_tile_worker *worker, const pt_nest_steps *steps,
                            const pt_tile *tile, pt_tile_values values, float *buffer);

/* Takes them through the steps to the output, `offset` elements further on. */
void pt_write_tile(const pt_tile_worker *worker, const pt_nest_steps *steps, const pt_tile *tile,
                   pt_tile_values values, float *buffer, int64_t offset);

/* Copies a tensor's part of the tile, with no gaps between its rows. */
void pt_fetch_tile(const pt_tile_worker *worker, int tensor, const pt_tile *tile, float *to);

/* ---- map.c: maps and pools ---- */

void pt_plan_map(pt_tiled_nest *tiled);
void pt_run_map(const pt_tile_worker *worker, int64_t task);

/* ---- reduce.c. If there are partials, a second round of tasks merges them. ---- */

void pt_plan_reduction(pt_tiled_nest *tiled);
void pt_run_reduction(const pt_tile_worker *worker, int64_t task);
void pt_merge_reduction(const pt_tile_worker *worker, int64_t task);
int64_t pt_count_merges(const pt_tiled_nest *tiled);

#endif
