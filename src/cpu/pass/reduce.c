/* Sums, means and moments. A tile is a matrix of `columns`, each of which belongs to one output, by
 * the terms that go into them. Vectors run along the terms or across the columns, as the input
 * lies.
 *
 * A short reduced loop that is finest in memory, such as a group's channels in a channels-last
 * GroupNorm, counts among the columns, and so many of them fold into each output at the end. Where
 * the outputs are too few to share among threads, the terms are cut into parts. Either way the
 * tasks leave partials, [output][fold][part], which a second round merges in that order. */
#include "tile.h"

#include <string.h>

enum { MOST_COLUMNS = 512, ENOUGH_TASKS = 256, TILES_IN_A_PART = 8 };

static unsigned column_loops(const pt_tiled_nest *tiled) {
    return pt_loops_of_kind(&tiled->nest, PT_MAP_SAME) | (tiled->fold > 1);
}

/* Moves these loops to the front, keeping their order and that of the others. */
static void put_first(pt_nest *nest, unsigned loops) {
    for (int l = 0, placed = 0; l < nest->rank; l++) {
        if (!(loops >> l & 1)) continue;
        const pt_loop loop = nest->loops[l];
        memmove(&nest->loops[placed + 1], &nest->loops[placed], (size_t)(l - placed) * sizeof loop);
        nest->loops[placed++] = loop;
    }
}

void pt_plan_reduction(pt_tiled_nest *tiled) {
    pt_nest *nest = &tiled->nest;
    const pt_loop *finest = nest->loops;
    const bool folds = finest->kind == PT_MAP_REDUCED && finest[1].kind == PT_MAP_SAME &&
                       finest->size <= 64 && pt_nest_volume(nest, true) >= 64 * finest->size;
    const int64_t run = folds ? finest->size * finest[1].size : finest->size;
    tiled->across = (folds || finest->kind == PT_MAP_SAME) && run >= PT_LINE / 2;
    tiled->fold = tiled->across && folds ? finest->size : 1;
    put_first(nest, tiled->across ? column_loops(tiled) : ~column_loops(tiled));

    const unsigned columns = column_loops(tiled);
    if (tiled->across) pt_grow_tile(tiled, columns, pt_lesser(run, MOST_COLUMNS));
    pt_grow_tile(tiled, ~columns, PT_TILE / pt_tile_volume(nest, tiled->tile, columns));
    pt_grow_tile(tiled, columns,
                 pt_lesser(PT_TILE / pt_tile_volume(nest, tiled->tile, ~columns), MOST_COLUMNS));

    const int64_t column_tiles = pt_tiles_along(tiled, columns);
    tiled->parts = pt_lesser(pt_ceil_div(ENOUGH_TASKS, column_tiles),
                             pt_ceil_div(pt_tiles_along(tiled, ~columns), TILES_IN_A_PART));
    tiled->tasks = column_tiles * tiled->parts;
    const int64_t each = tiled->fold * tiled->parts;
    tiled->partials = each > 1 ? pt_nest_volume(nest, false) * each : 0;
    tiled->capacity = pt_tile_volume(nest, tiled->tile, ~0U);
}

/* Where a tile's cell lies among all the cells of these loops. */
static int64_t number_of(const pt_nest *nest, unsigned loops, const pt_tile *tile, int64_t cell) {
    int64_t number = 0, below = 1;
    for (int l = 0; l < nest->rank; l++) {
        if (!(loops >> l & 1)) continue;
        number += (tile->start[l] + cell % tile->size[l]) * below;
        cell /= tile->size[l];
        below *= nest->loops[l].size;
    }
    return number;
}

/* Plain sums have no use for a mean, which an infinity would spoil: that field holds the sum. */
static pt_moments merge(const pt_nest *nest, pt_moments a, pt_moments b) {
    if (nest->kind == PT_PASS_MOMENTS) return pt_merge_moments(a, b);
    return (pt_moments){a.count + b.count, a.mean + b.mean, 0};
}

static void store_outputs(const pt_tile_worker *worker, pt_tile tile, const pt_moments *totals) {
    const pt_nest *nest = &worker->tiled->nest;
    for (int l = 0; l < nest->rank; l++) {
        if (nest->loops[l].kind != PT_MAP_REDUCED) continue;
        tile.start[l] = 0;
        tile.size[l] = 1;
    }
    const int64_t count = pt_tile_volume(nest, tile.size, ~0U);
    const double share = nest->kind == PT_PASS_MEAN ? 1 / totals->count : 1;
    float *values = worker->buffers[PT_TILE_VALUES];
    for (int64_t i = 0; i < count; i++) values[i] = (float)(totals[i].mean * share);
    tile.row_loops = nest->rank;
    pt_write_tile(worker, &nest->then, &tile, (pt_tile_values){values, count}, values, 0);
    if (nest->kind != PT_PASS_MOMENTS) return;
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)(1 / sqrt(totals[i].squares / totals[i].count + nest->epsilon));
    pt_write_tile(worker, &nest->then, &tile, (pt_tile_values){values, count}, values,
                  nest->second_output);
}

void pt_run_reduction(const pt_tile_worker *worker, int64_t task) {
    const pt_tiled_nest *tiled = worker->tiled;
    const pt_nest *nest = &tiled->nest;
    const unsigned columns = column_loops(tiled);
    const bool moments = nest->kind == PT_PASS_MOMENTS;
    const int64_t column_tiles = tiled->tasks / tiled->parts, part = task / column_tiles;
    pt_tile tile = {0};
    pt_place_tile(tiled, columns, task % column_tiles, &tile);

    const int column_count = __builtin_popcount(columns);
    tile.row_loops = tiled->across ? column_count : nest->rank - column_count;

    float *buffer = worker->buffers[PT_TILE_VALUES];
    double pivots[MOST_COLUMNS], sums[MOST_COLUMNS], squares[MOST_COLUMNS], count = 0;
    const int64_t width = pt_tile_volume(nest, tile.size, columns);
    pt_totals totals = {.columns = width,
                        .across = tiled->across,
                        .pivots = pivots,
                        .sums = sums,
                        .squares = moments ? squares : NULL};
    for (int64_t c = 0; c < width; c++) pivots[c] = sums[c] = squares[c] = 0;
    const int64_t tiles = pt_tiles_along(tiled, ~columns);
    for (int64_t i = tiles * part / tiled->parts; i < tiles * (part + 1) / tiled->parts; i++) {
        pt_place_tile(tiled, ~columns, i, &tile);
        const pt_tile_values values = pt_step_tile(
            worker, &nest->before, &tile, pt_read_tile(worker, PT_INPUT, &tile, buffer), buffer);
        totals.values = values.data;
        totals.pitch = values.pitch;
        totals.terms = pt_tile_volume(nest, tile.size, ~columns);
        for (int64_t c = 0; c < width && moments && count == 0; c++)
            pivots[c] = values.data[tiled->across ? c : c * values.pitch];
        worker->kernels->pass->total(&totals);
        count += (double)totals.terms;
    }

    pt_moments results[MOST_COLUMNS];
    results[0].count = count;
    const double share = moments ? 1 / count : 1;
    for (int64_t c = 0; c < width; c++) {
        const double drift = sums[c] * share;
        results[c] = (pt_moments){count, pivots[c] + drift, squares[c] - sums[c] * drift};
        if (tiled->partials)
            worker->partials[number_of(nest, columns, &tile, c) * tiled->parts + part] = results[c];
    }
    if (!tiled->partials) store_outputs(worker, tile, results);
}

int64_t pt_count_merges(const pt_tiled_nest *tiled) {
    return tiled->partials ? pt_tiles_along(tiled, pt_loops_of_kind(&tiled->nest, PT_MAP_SAME)) : 0;
}

void pt_merge_reduction(const pt_tile_worker *worker, int64_t task) {
    const pt_tiled_nest *tiled = worker->tiled;
    const pt_nest *nest = &tiled->nest;
    const unsigned kept = pt_loops_of_kind(nest, PT_MAP_SAME);
    const int64_t each = tiled->fold * tiled->parts;
    pt_tile tile = {0};
    pt_place_tile(tiled, kept, task, &tile);
    pt_moments results[MOST_COLUMNS] = {{0}};
    for (int64_t i = 0; i < pt_tile_volume(nest, tile.size, kept); i++) {
        const pt_moments *partials = worker->partials + number_of(nest, kept, &tile, i) * each;
        for (int64_t j = 0; j < each; j++) results[i] = merge(nest, results[i], partials[j]);
    }
    store_outputs(worker, tile, results);
}
