/* Choosing the first pass's tiles: the cheapest of a few hundred, by a model of what a task costs.
 * Costs are in vector FMAs, and sizes in floats. */
#include "work.h"

#include <string.h>

enum {
    CHUNK_TERMS = 256, /* short enough for a float32 sum, long enough to hide its store */
    CHUNK_CHANNELS = 128,
    LEVEL_1 = 8 << 10, /* the first cache, which every recent core has at least */
    MAX_BAND = 256 << 10,
    KEPT_WEIGHTS = 512 << 10,
    MAX_CHANNELS = 256, /* in a task, so that it writes to few pages */
    MAX_PIXELS = 16 << 10,

    /* Statistics are gathered by tile, so there the tiles must not depend on the threads. */
    THREADS_FOR_STATISTICS = 16
};

typedef struct candidate {
    pt_pass pass;
    pt_blocking blocking;
    bool unfold_rows;
} candidate;

typedef struct search {
    pt_work *work;
    int64_t threads;
    candidate now;
    double least;
} search;

/* An odd number of cache lines, so that consecutive channels fall in different sets. */
static int64_t odd_lines(int64_t size) { return (pt_ceil_div(size, PT_LINE) | 1) * PT_LINE; }

static pt_packing pack_axis(const pt_taps *taps, int64_t in_step, int64_t count, bool unfold) {
    const int64_t last = taps->distinct - 1;
    const int64_t halo = (taps->shifts[last] - taps->shifts[last % taps->residues]) / in_step;
    if (unfold || taps->distinct * count < taps->residues * (count + halo))
        return (pt_packing){taps->distinct, 0, count};
    return (pt_packing){taps->residues, halo, count + halo};
}

/* Completes the blocking from the tile. */
static void lay_out(const pt_work *work, candidate *c) {
    const pt_problem *problem = work->problem;
    const int64_t *reach = c->pass.reach;
    pt_blocking *b = &c->blocking;
    int64_t count[3], planes = 1;
    for (int a = 0; a < 3; a++) {
        const pt_axis *axis = &problem->axes[a];
        count[a] = pt_ceil_div(reach[PT_DEPTH + a], axis->step);
        b->packing[a] =
            pack_axis(&work->taps[a], axis->in_step, count[a], a == 2 && c->unfold_rows);
        planes *= b->packing[a].planes;
    }
    const int64_t lanes = work->kernels->lanes, column = work->taps[1].most;
    b->columns = b->rows == 1 && column > 1 && column <= PT_MAX_COLUMN &&
                 count[1] >= PT_COLUMN_LINES && b->packing[1].planes == 1 &&
                 problem->axes[1].shift_step == problem->axes[1].in_step;
    b->row_pitch = pt_round_up(b->packing[2].extent, b->columns ? lanes : 1);
    const int64_t line = b->row_pitch * reach[PT_SAMPLE];
    b->input_slab = line * b->packing[1].extent;
    b->plane = pt_round_up(b->input_slab * b->packing[0].extent, lanes);
    b->input_pitch = odd_lines(b->plane * planes);

    /* With no halo rows between them, the depths are one run. */
    b->run = b->packing[1].halo ? line * count[1] : b->input_slab * count[0];
    b->run -= b->row_pitch - count[2];
    b->sums_slab = b->packing[1].halo ? pt_round_up(line * count[1], lanes) : b->input_slab;
    b->phase = pt_round_up(b->sums_slab * count[0], lanes);
    b->sums_pitch = odd_lines(b->phase * work->phases);

    const int64_t channels = pt_greater(problem->in_channels, 1);
    const int64_t input = reach[PT_GROUP] * b->input_pitch;
    if (input * channels <= work->cache * 3 / 4) b->depth = channels;
    else
        b->depth =
            pt_lesser(pt_greater(work->cache / 2 / input / b->chunk, 1) * b->chunk, channels);

    /* A channels-last output is written in whole cache lines, and several at a time. */
    const int64_t all = pt_round_up(reach[PT_CHANNEL], b->rows);
    b->band = b->rows;
    if (problem->output.channel == 1) b->band = pt_lesser(b->rows / pt_gcd(b->rows, 32) * 32, all);
    if (reach[PT_GROUP] > 1) b->band = all;
    b->keeps_weights = reach[PT_GROUP] * all * channels * work->kernel <= KEPT_WEIGHTS;
}

/* The cost of moving a box between a tensor and the cache, beyond that of its bytes: each run of
 * adjacent elements starts with a miss, and ends in a line that is used only in part. */
static double cost_of_runs(const pt_strides *strides, const int64_t *box_size) {
    const pt_view view = pt_view_of(NULL, POLYTAP_FLOAT32, strides);
    int64_t size[PT_DIMS];
    memcpy(size, box_size, sizeof size);
    pt_take_run(&view, size);
    return 40.0 * (double)pt_volume(size) * (double)pt_volume(size + PT_DEPTH);
}

/* How far a working set is past a cache, from 0 to 1. */
static double spill(double size, double cache) { return size > cache ? 1 - cache / size : 0; }

static double cost_of(const search *s, const candidate *c) {
    const pt_work *work = s->work;
    const pt_problem *problem = work->problem;
    const pt_blocking *b = &c->blocking;
    const int64_t *reach = c->pass.reach, lanes = work->kernels->lanes;
    const double groups = (double)reach[PT_GROUP];
    const double inputs = groups * (double)problem->in_channels;
    const double outputs = groups * (double)reach[PT_CHANNEL];
    const double weights = outputs * (double)(problem->in_channels * work->kernel);

    /* A strip takes as long as its FMAs, its loads or the FMA's latency, whichever is longest. */
    const int64_t runs = b->packing[1].halo ? b->phase / b->sums_slab : 1;
    const int64_t vectors = pt_ceil_div(b->run, lanes);
    const int64_t strips = pt_ceil_div(vectors, work->kernels->strips[b->rows]);
    const double rows = (double)b->rows, width = (double)vectors / (double)strips;
    const double strip = fmax(fmax(rows * width, 2 * width + rows), 8) + 2;
    double cost = weights / rows * (double)(runs * strips) * strip;
    if (b->columns) {
        const int64_t lines = b->packing[1].extent - b->packing[1].halo,
                      left = lines % PT_COLUMN_LINES;
        const int64_t used = vectors - (lines - 1) * b->row_pitch * reach[PT_SAMPLE] / lanes;
        cost = cost * (double)left / (double)lines +
               weights * (double)(runs * (lines - left) * used) * 1.2;
    }
    cost += outputs / rows * (double)(work->phases * runs) * 60;

    int64_t under[PT_DIMS] = {reach[PT_GROUP], problem->in_channels, reach[PT_SAMPLE]}, planes = 1;
    for (int a = 0; a < 3; a++) {
        const pt_axis *axis = &problem->axes[a];
        const int64_t count = b->packing[a].extent - b->packing[a].halo;
        const int64_t spread =
            work->taps[a].shifts[work->taps[a].distinct - 1] - work->taps[a].shifts[0];
        under[PT_DEPTH + a] =
            pt_lesser(axis->in_size, pt_lesser(count * axis->in_step + spread,
                                               count * work->taps[a].distinct * axis->in_step));
        planes *= b->packing[a].planes;
    }
    const double packed = inputs * (double)b->input_pitch;
    const double blocks = (double)pt_ceil_div(pt_greater(problem->in_channels, 1), b->depth);
    cost +=
        packed * (4.0 / (double)lanes + 6.0 / (double)b->row_pitch) + 150 * blocks * (double)planes;
    cost += inputs * (double)(reach[PT_SAMPLE] * pt_volume(under + PT_DEPTH)) * 0.7;
    cost += cost_of_runs(&problem->input, under) + cost_of_runs(&problem->output, reach);

    const double sums = outputs * (double)b->sums_pitch;
    const double band = groups * (double)(b->band * b->sums_pitch);
    cost += sums * (4.0 / (double)lanes + 10.0 / (double)(b->row_pitch * work->taps[2].phases));
    cost += 400 * (double)pt_ceil_div(reach[PT_CHANNEL], b->band) + 600;

    /* What does not stay in a cache is fetched again by each band, or for each block of inputs. */
    const double block = groups * (double)(b->depth * b->input_pitch);
    const double live = block + (blocks > 1 ? sums : band), bands = outputs / groups / rows;
    const double traffic = packed * (bands * (double)work->phases + 1) + 2 * sums * blocks;
    cost += traffic *
            (0.03 * spill(block + band, LEVEL_1) + 0.25 * spill(live, 1.25 * (double)work->cache));
    if (live > 2 * (double)work->cache) cost *= live / (2 * (double)work->cache);

    const double turns = (double)pt_ceil_div(c->pass.tasks, s->threads);
    const double tiles =
        (double)c->pass.tasks / (double)(c->pass.tiles[PT_GROUP] * c->pass.tiles[PT_CHANNEL]);
    const double sharing = problem->weight.sample ? tiles / (double)problem->samples : tiles;
    cost += weights * (1.0 / (b->keeps_weights ? fmin(turns, sharing) : 1) +
                       0.2 * spill(weights + live, (double)work->cache));

    /* Threads finish about half a task apart, even when the tasks divide evenly. */
    return cost * (turns + (s->threads > 1 ? 0.25 : 0));
}

static void consider(search *s) {
    for (int unfold = 0; unfold < 2; unfold++) {
        s->now.unfold_rows = unfold;
        lay_out(s->work, &s->now);
        const double cost = cost_of(s, &s->now);
        if (cost < s->least) {
            s->least = cost;
            s->work->blocking = s->now.blocking;
            for (int i = 0; i < PT_DIMS; i++) pt_set_tile(s->work->passes, i, s->now.pass.pitch[i]);
        }
        if (s->now.blocking.packing[2].halo == 0) break;
    }
}

/* Tries sizes for one dimension, each about half as large again as the last and evened out over the
 * tensor, and under each the dimensions further out. `pixels` are those of the ones further in. */
static void try_sizes(search *s, int dim, int64_t pixels) {
    if (dim < 0) {
        consider(s);
        return;
    }
    const pt_problem *problem = s->work->problem;
    pt_pass *pass = &s->now.pass;
    const int64_t size = pass->size[dim], lanes = s->work->kernels->lanes;
    int64_t unit = 1, step = 1, most = MAX_PIXELS / pixels;
    if (dim >= PT_DEPTH) {
        step = problem->axes[dim - PT_DEPTH].step;
        unit = pt_tile_unit(pass, dim - PT_DEPTH, step);
        if (dim == PT_WIDTH && s->work->phases <= LEVEL_1 / lanes)
            unit *= lanes / pt_gcd(lanes, unit / step);
        most *= step;
    } else if (dim == PT_SAMPLE) {
        if (problem->weight.sample != 0 || pass->tiles[PT_WIDTH] > 1 || pixels > 256) most = 1;
    } else if (dim == PT_CHANNEL) {
        unit = s->now.blocking.rows;
        most = MAX_CHANNELS;
    } else {
        most =
            pass->tiles[PT_CHANNEL] > 1 ? 1 : pt_lesser(most, MAX_CHANNELS / size + MAX_CHANNELS);
    }

    const int64_t units = pt_ceil_div(size, unit), growth = dim >= PT_HEIGHT ? 2 : 1;
    for (int64_t count = 1, tried = 0; tried < units; count += pt_ceil_div(count, growth)) {
        if (tried && count * unit > most) break;
        const int64_t even = pt_ceil_div(units, pt_ceil_div(units, count));
        if (even == tried) continue;
        tried = even;
        pt_set_tile(pass, dim, even * unit);
        try_sizes(s, dim - 1,
                  dim == PT_CHANNEL ? pixels : pixels * pt_ceil_div(pass->reach[dim], step));
    }
}

void pt_plan_blocking(pt_work *work) {
    const pt_problem *problem = work->problem;
    search s = {.work = work, .threads = work->threads, .least = INFINITY};
    s.now.pass = work->passes[0];
    if (s.now.pass.measures) s.threads = THREADS_FOR_STATISTICS;

    const int64_t taps =
        pt_greater(work->taps[0].most * work->taps[1].most * work->taps[2].most, 1);
    const int64_t longest = pt_greater(pt_lesser(CHUNK_TERMS / taps, CHUNK_CHANNELS), 1);
    const int64_t channels = pt_greater(problem->in_channels, 1);
    s.now.blocking.chunk = pt_ceil_div(channels, pt_ceil_div(channels, longest));

    /* Very many phases or taps leave room for fewer rows. */
    const int64_t row = pt_greater(work->phases * PT_LINE, work->kernel * s.now.blocking.chunk);
    const int64_t rows = pt_lesser(work->kernels->rows, pt_greater(MAX_BAND / row, 1));
    s.now.blocking.rows =
        pt_ceil_div(problem->out_channels, pt_ceil_div(problem->out_channels, rows));
    try_sizes(&s, PT_WIDTH, 1);
}
