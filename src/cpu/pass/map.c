/* Maps and pools. The input under a tile is fetched once and takes its `before` steps. Then each
 * loop that has a map is resampled in turn, so a 3 x 3 window costs 3 + 3 taps. */
#include "tile.h"

#include <string.h>

enum { MOST_UNDER = 4 * PT_TILE }; /* unless a single window is larger */

void pt_plan_map(pt_tiled_nest *tiled) {
    const pt_nest *nest = &tiled->nest;
    /* A tensor that lies in another order needs a run of its own: a long one if its rows are pages
     * apart, or the prefetchers would never start. */
    for (int t = 0; t < nest->tensor_count; t++) {
        const int finest = pt_finest_loop(nest, t);
        if (finest > 0 && nest->loops[0].strides[t] != 0 &&
            pt_tile_volume(nest, tiled->tile, ~0U) < 64)
            pt_grow_tile(tiled, 1U << finest, nest->loops[0].strides[t] < PT_TILE ? 32 : 256);
    }
    /* Finding a tap takes much longer than reading it, so several rows share the work. */
    if (nest->loops->kind > PT_MAP_CIRCULAR) pt_grow_tile(tiled, ~1U, 8);
    /* Neighbours share taps. */
    int64_t window = 1;
    for (int l = 0; l < nest->rank; l++) {
        const pt_map *map = &nest->loops[l].map;
        if (map->taps == 1) continue;
        if (pt_tile_volume(nest, tiled->tile, ~0U) < 64) pt_grow_tile(tiled, 1U << l, 4);
        window *= pt_lesser((map->taps - 1) * pt_greater(map->dilation, 1) + 1, map->in_size);
    }
    pt_grow_tile(tiled, ~0U, PT_TILE);
    tiled->tasks = pt_tiles_along(tiled, ~0U);
    tiled->capacity = pt_greater(MOST_UNDER, window);
}

static bool is_padded(const pt_loop *loop) {
    return loop->kind >= PT_MAP_FILL && loop->kind <= PT_MAP_CIRCULAR;
}

/* Whether these outputs are a plain run of the input. */
static bool is_plain(const pt_loop *loop, int64_t start, int64_t size) {
    const int64_t first = start - loop->map.padding;
    return loop->kind == PT_MAP_SAME ||
           (is_padded(loop) && first >= 0 && first + size <= loop->map.in_size);
}

/* Turns a run of outputs into the run of inputs that they read: at least one. */
static void find_under(const pt_loop *loop, int64_t *start, int64_t *size) {
    const pt_map *map = &loop->map;
    int64_t low = pt_map_source(loop->kind, map, *start, 0).index;
    int64_t high = pt_map_source(loop->kind, map, *start + *size - 1, map->taps - 1).index;
    const bool turns_back = loop->kind == PT_MAP_REFLECT || loop->kind == PT_MAP_CIRCULAR;
    for (int64_t o = 0; turns_back && !is_plain(loop, *start, *size) && o < *size; o++) {
        const int64_t index = pt_map_source(loop->kind, map, *start + o, 0).index;
        low = pt_lesser(low, index);
        high = pt_greater(high, index);
    }
    *start = pt_lesser(pt_greater(low, 0), map->in_size - 1);
    *size = pt_greater(pt_lesser(high, map->in_size - 1) - *start, 0) + 1;
}

/* Takes loop `l` of the values from the input's cells, as `held` has them, to the tile's. */
static void resample(const pt_tile_worker *worker, int l, const pt_tile *tile, pt_tile *held,
                     const float *from, float *to) {
    const pt_nest *nest = &worker->tiled->nest;
    const pt_loop *loop = &nest->loops[l];
    int32_t *indices = (int32_t *)worker->buffers[PT_TILE_STAGED];
    float *weights = worker->buffers[PT_TILE_B];
    const bool maximum = nest->kind == PT_PASS_MAX_POOL;
    pt_gather gather = {.from = from,
                        .to = to,
                        .indices = indices,
                        .weights = weights,
                        .fill = nest->fill,
                        .outer = pt_tile_volume(nest, held->size, ~0U << (l + 1)),
                        .inner = pt_tile_volume(nest, held->size, (1U << l) - 1),
                        .in_size = held->size[l],
                        .out_size = tile->size[l]};
    for (int tap = 0; tap < loop->map.taps; tap++) {
        for (int64_t o = 0; o < tile->size[l]; o++) {
            const pt_source source = pt_map_source(loop->kind, &loop->map, tile->start[l] + o, tap);
            const bool inside = source.index >= 0 && source.index < loop->map.in_size;
            indices[o] = inside ? (int32_t)(source.index - held->start[l]) : -1;
            weights[o] = maximum ? 1 : source.weight;
        }
        gather.combine = tap == 0 ? PT_GATHER_SET : maximum ? PT_GATHER_MAXIMUM : PT_GATHER_ADD;
        worker->kernels->pass->gather(&gather);
    }
    held->size[l] = tile->size[l];
}

static void copy_tile(const pt_tile_worker *worker, pt_tile *tile, pt_tile *held) {
    const pt_nest *nest = &worker->tiled->nest;
    float *buffer = worker->buffers[PT_TILE_VALUES];
    pt_choose_rows(nest, tile);
    held->row_loops = tile->row_loops;
    const pt_tile_values input = pt_read_tile(worker, PT_INPUT, held, buffer);
    if (nest->then.count == 0 && memcmp(tile->start, held->start, sizeof tile->start) == 0)
        pt_write_tile(worker, &nest->before, tile, input, buffer, 0);
    else
        pt_write_tile(worker, &nest->then, tile,
                      pt_step_tile(worker, &nest->before, held, input, buffer), buffer, 0);
}

/* Lists the loops to resample. The finest is the slowest, so it goes where there are the fewest
 * values: last in a pool, and otherwise first. Fills go after the rest, which would blend them. */
static int order_maps(const pt_nest *nest, const pt_tile *tile, int *order) {
    int count = 0;
    for (int i = 0; i < 2 * nest->rank; i++) {
        const int l = nest->kind == PT_PASS_MAP ? i % nest->rank : nest->rank - 1 - i % nest->rank;
        const pt_loop *loop = &nest->loops[l];
        if ((loop->kind == PT_MAP_FILL) == (i >= nest->rank) &&
            !is_plain(loop, tile->start[l], tile->size[l]))
            order[count++] = l;
    }
    return count;
}

static void resample_tile(const pt_tile_worker *worker, pt_tile *tile, pt_tile *held) {
    const pt_nest *nest = &worker->tiled->nest;
    float *values = worker->buffers[PT_TILE_VALUES], *spare = worker->buffers[PT_TILE_A];
    pt_choose_rows(nest, held);
    if (nest->before.count == 0) pt_fetch_tile(worker, PT_INPUT, held, values);
    else
        pt_step_tile(worker, &nest->before, held, pt_read_tile(worker, PT_INPUT, held, values),
                     values);

    int order[PT_LOOPS];
    const int count = order_maps(nest, tile, order);
    tile->row_loops = nest->rank;
    float *output = (float *)pt_find_rows(worker, PT_OUTPUT, tile).data;
    for (const int *l = order; l < order + count; l++) {
        const bool last = l == order + count - 1 && nest->then.count == 0;
        if (last && output && pt_tile_volume(nest, held->size, (1U << *l) - 1) > 1) {
            resample(worker, *l, tile, held, values, output);
            return;
        }
        float *result = spare;
        resample(worker, *l, tile, held, values, result);
        spare = values;
        values = result;
    }

    pt_tile_worker after = *worker;
    after.buffers[PT_TILE_A] = spare;
    pt_choose_rows(nest, tile);
    pt_write_tile(&after, &nest->then, tile, (pt_tile_values){values, pt_row_width(nest, tile)},
                  values, 0);
}

static void map_in_pieces(const pt_tile_worker *worker, pt_tile tile);

static void map_in_two(const pt_tile_worker *worker, pt_tile tile, int loop, int64_t first_size) {
    const int64_t size = tile.size[loop];
    tile.size[loop] = first_size;
    map_in_pieces(worker, tile);
    tile.start[loop] += first_size;
    tile.size[loop] = size - first_size;
    map_in_pieces(worker, tile);
}

/* A long run is cut where its padding starts or ends, which leaves most of it plain. Returns the
 * cells before the cut, or 0. */
static int64_t find_border(const pt_loop *loop, int64_t start, int64_t size) {
    enum { LONG = 256 };
    const int64_t first = loop->map.padding - start, end = first + loop->map.in_size;
    if (!is_padded(loop) || size < LONG) return 0;
    return first > 0 && first < size ? first : end > 0 && end < size ? end : 0;
}

/* A stride or a wrap may put more input under a tile than the buffers hold. Then it is halved along
 * the loop that reaches furthest for its size. */
static void map_in_pieces(const pt_tile_worker *worker, pt_tile tile) {
    const pt_nest *nest = &worker->tiled->nest;
    pt_tile under = tile;
    int64_t room = 1, furthest = 0;
    int halved = 0;
    bool plain = true;
    for (int l = 0; l < nest->rank; l++) {
        const pt_loop *loop = &nest->loops[l];
        const int64_t border = find_border(loop, tile.start[l], tile.size[l]);
        if (border) {
            map_in_two(worker, tile, l, border);
            return;
        }
        plain &= is_plain(loop, tile.start[l], tile.size[l]);
        find_under(loop, &under.start[l], &under.size[l]);
        room *= pt_greater(under.size[l], tile.size[l]);
        const int64_t reach = tile.size[l] > 1 ? pt_ceil_div(under.size[l], tile.size[l]) : 0;
        if (reach >= furthest) halved = l;
        furthest = pt_greater(furthest, reach);
    }
    if (plain) copy_tile(worker, &tile, &under);
    else if (room <= worker->tiled->capacity) resample_tile(worker, &tile, &under);
    else map_in_two(worker, tile, halved, tile.size[halved] / 2);
}

void pt_run_map(const pt_tile_worker *worker, int64_t task) {
    pt_tile tile = {0};
    pt_place_tile(worker->tiled, ~0U, task, &tile);
    map_in_pieces(worker, tile);
}
