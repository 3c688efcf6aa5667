/* A pass runs tile by tile. A tile is a box of its nest of loops, small enough for the first-level
 * cache. It is fetched as dense float32, whatever the tensor's type and strides, so that each step
 * is one flat loop. The tiles depend on the sizes alone, and so the bits do not depend on threads.
 */
#ifndef PT_CPU_PASS_TILE_H
#define PT_CPU_PASS_TILE_H

#include "core/arithmetic.h"
#include "core/nest.h"
#include "cpu/kernels.h"
#include "cpu/threads.h"

enum { PT_TILE = 4096, PT_LOOPS = POLYTAP_MAX_RANK + 1 };

/* Its dense values lie in the order of the nest's loops, finest first. */
typedef struct pt_tile {
    int64_t start[PT_LOOPS], size[PT_LOOPS];
} pt_tile;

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

void pt_fetch_tile(const pt_tile_worker *worker, int tensor, const pt_tile *tile, float *to);
void pt_step_tile(const pt_tile_worker *worker, const pt_nest_steps *steps, const pt_tile *tile,
                  float *values);
void pt_store_tile(const pt_tile_worker *worker, const pt_tile *tile, int64_t offset,
                   const float *values);

/* ---- map.c: maps and pools ---- */

void pt_plan_map(pt_tiled_nest *tiled);
void pt_run_map(const pt_tile_worker *worker, int64_t task);

/* ---- reduce.c. If there are partials, a second round of tasks merges them. ---- */

void pt_plan_reduction(pt_tiled_nest *tiled);
void pt_run_reduction(const pt_tile_worker *worker, int64_t task);
void pt_merge_reduction(const pt_tile_worker *worker, int64_t task);
int64_t pt_count_merges(const pt_tiled_nest *tiled);

#endif
