/* Choosing the first sweep's tiles: the cheapest of a few hundred, by a model of what a task costs.
 * Costs are in vector FMAs, and sizes in floats. */
#include "cpu/work.h"

#include <string.h>

enum {
    CHUNK_TERMS = 256, /* summed in registers: more would cost accuracy, and fewer, time */
    CHUNK_CHANNELS = 128,
    LEVEL_1 = 8 << 10, /* every recent core has an L1 cache of at least this size */
    KEPT_WEIGHTS = 384 << 10,
    MAX_BAND = 256 << 10,
    MAX_CHANNELS = 256, /* in a task, so that it writes to few pages */
    MAX_PIXELS = 16 << 10,

    /* Statistics are gathered by tile, so there the tiles must not depend on the threads. */
    THREADS_FOR_STATISTICS = 16
};

/* What things cost, where one vector FMA costs 1. */
static const struct {
    double task, product, term; /* overheads; a term's is paid in each register tile */
    double least_term;          /* an FMA's latency, times the FMAs that can be in flight */
    double column_term;         /* for each vector, where taps come in columns */
    double run;                 /* the cache miss that starts a run of adjacent elements */
    double element_read;        /* from a tensor */
    double plane, band;         /* to start packing one, and to start finishing one */
    double vector_copied;
    double row_packed, row_finished;
    double past_level_1, past_level_2; /* for each float that is fetched again from further away */
    double weight_fetched;             /* for each kept weight that has left the cache */
    double threads;                    /* to wake them */
    double last_task;                  /* the share of a task by which threads finish apart */
} COST = {.task = 600,
          .product = 60,
          .term = 2,
          .least_term = 8,
          .column_term = 1.2,
          .run = 40,
          .element_read = 0.7,
          .plane = 150,
          .band = 400,
          .vector_copied = 4,
          .row_packed = 6,
          .row_finished = 10,
          .past_level_1 = 0.03,
          .past_level_2 = 0.25,
          .weight_fetched = 0.2,
          .threads = 10000,
          .last_task = 0.25};

typedef struct search {
    pt_work *work;
    int64_t threads;
    pt_sweep sweep;
    pt_blocking blocking;
    double least;
} search;

static pt_packing pack_axis(const pt_taps *taps, int64_t in_stride, int64_t count, bool unfold) {
    const int64_t last = taps->distinct - 1;
    const int64_t halo = (taps->shifts[last] - taps->shifts[last % taps->residues]) / in_stride;
    if (unfold || taps->distinct * count < taps->residues * (count + halo))
        return (pt_packing){taps->distinct, 0, count};
    return (pt_packing){taps->residues, halo, count + halo};
}

/* The strides within one channel. */
static void lay_out_pixels(const pt_work *work, const int64_t *reach, bool unfold, pt_blocking *b) {
    const pt_axis *axes = work->problem->axes;
    int64_t count[3], planes = 1;
    for (int a = 0; a < 3; a++) {
        count[a] = pt_ceil_div(reach[PT_DEPTH + a], work->taps[a].out_stride);
        b->packing[a] = pack_axis(&work->taps[a], axes[a].in_stride, count[a], a == 2 && unfold);
        planes *= b->packing[a].planes;
    }
    const int64_t lanes = work->kernels->lanes, column = work->taps[1].most;
    b->columns = b->rows == 1 && column > 1 && column <= PT_MAX_COLUMN &&
                 count[1] >= PT_COLUMN_LINES && b->packing[1].planes == 1 &&
                 axes[1].shift_stride == axes[1].in_stride;

    const int64_t pixel = b->groups_last ? pt_round_up(reach[PT_GROUP], lanes) : 1;
    const int64_t row = pt_round_up(b->packing[2].extent * pixel, b->columns ? lanes : 1);
    const int64_t line = row * reach[PT_SAMPLE], slab = line * b->packing[1].extent;
    b->input[PT_WIDTH] = b->sums[PT_WIDTH] = pixel;
    b->input[PT_SAMPLE] = b->sums[PT_SAMPLE] = row;
    b->input[PT_HEIGHT] = b->sums[PT_HEIGHT] = line;
    b->input[PT_DEPTH] = slab;
    b->plane = pt_round_up(slab * b->packing[0].extent, lanes);
    b->input[PT_CHANNEL] = pt_odd_lines(b->plane * planes);

    /* Without a halo along the height, the depth slices adjoin, and one product covers them all. */
    const bool slabs = b->packing[1].halo > 0;
    b->run = ((slabs ? line * count[1] : slab * count[0]) - row) / pixel + count[2];
    b->sums[PT_DEPTH] = slabs ? pt_round_up(line * count[1], lanes) : slab;
    b->phase = pt_round_up(b->sums[PT_DEPTH] * count[0], lanes);
    b->sums[PT_CHANNEL] = pt_odd_lines(b->phase * work->phases);
}

/* Counts the tiles that use the same weights. */
static int64_t count_sharers(const pt_problem *problem, const pt_sweep *sweep) {
    return pt_volume(sweep->tiles + PT_DEPTH) *
           (problem->weight.sample ? 1 : sweep->tiles[PT_SAMPLE]);
}

static void lay_out_channels(const pt_work *work, const pt_sweep *sweep, pt_blocking *b) {
    const int64_t *reach = sweep->reach;
    const pt_problem *problem = work->problem;
    const int64_t channels = pt_greater(problem->in_channels, 1);
    const int64_t input =
        reach[PT_GROUP] * pt_greater(b->input[PT_CHANNEL], work->kernel * b->rows / 2);
    const int64_t chunks = pt_greater(work->cache / 2 / input / b->chunk, 1);
    b->depth =
        input * channels <= work->cache * 3 / 4 ? channels : pt_lesser(chunks * b->chunk, channels);

    /* A channels-last output is written in whole cache lines, and several at a time. */
    const int64_t all = pt_round_up(reach[PT_CHANNEL], b->rows);
    b->band = b->rows;
    if (problem->output.channel == 1) b->band = pt_lesser(b->rows / pt_gcd(b->rows, 32) * 32, all);
    if (reach[PT_GROUP] > 1) b->band = all;
    b->keeps_weights = count_sharers(problem, sweep) > 1 &&
                       reach[PT_GROUP] * all * channels * work->kernel <= KEPT_WEIGHTS;

    b->weights[PT_CHANNEL] = 1;
    b->weights[PT_WIDTH] = b->rows * b->input[PT_WIDTH];
    for (int a = 2; a >= 0; a--)
        b->weights[PT_DEPTH + a - 1] = b->weights[PT_DEPTH + a] * problem->axes[a].kernel;
    b->weights[PT_GROUP] = b->groups_last ? 1 : b->depth * b->weights[PT_SAMPLE];
    b->input[PT_GROUP] = b->groups_last ? 1 : b->depth * b->input[PT_CHANNEL];
    b->sums[PT_GROUP] = b->groups_last ? 1 : b->band * b->sums[PT_CHANNEL];
}

/* The cost of moving a box between a tensor and the cache, beyond that of its bytes: each run of
 * adjacent elements starts with a miss, and ends in a line that is used only in part. */
static double cost_of_runs(const pt_strides *strides, const int64_t *box_size) {
    const pt_view view = pt_view_of(NULL, POLYTAP_FLOAT32, strides);
    int64_t size[PT_DIMS];
    memcpy(size, box_size, sizeof size);
    pt_take_run(&view, size);
    return COST.run * (double)pt_volume(size) * (double)pt_volume(size + PT_DEPTH);
}

static double cost_of_products(const pt_work *work, const int64_t *reach, const pt_blocking *b) {
    const int64_t lanes = work->kernels->lanes;
    const int64_t vectors = pt_ceil_div(b->run * b->input[PT_WIDTH], lanes);
    const double runs = b->packing[1].halo ? (double)b->phase / (double)b->sums[PT_DEPTH] : 1;
    const double terms = (double)work->problem->in_channels * (double)work->kernel;

    /* A strip takes as long as its FMAs, its loads or the FMA's latency, whichever is longest. */
    const double strips = (double)pt_ceil_div(vectors, work->kernels->strips[b->rows]);
    const double rows = (double)b->rows, width = (double)vectors / strips;
    double term =
        strips * (fmax(fmax(rows * width, 2 * width + rows), COST.least_term) + COST.term);
    if (b->columns) {
        const int64_t lines = b->packing[1].extent - b->packing[1].halo,
                      left = lines % PT_COLUMN_LINES;
        const int64_t used = vectors - (lines - 1) * b->input[PT_HEIGHT] / lanes;
        term = term * (double)left / (double)lines +
               (double)((lines - left) * used) * COST.column_term;
    }
    const int64_t products =
        b->groups_last ? 1 : reach[PT_GROUP] * pt_ceil_div(reach[PT_CHANNEL], b->rows);
    return (double)products * runs * (terms * term + (double)work->phases * COST.product);
}

/* Reading the input under the tile, or as much of it as the taps touch. */
static double cost_of_reading(const pt_work *work, const int64_t *reach, const pt_blocking *b) {
    const pt_problem *problem = work->problem;
    int64_t under[PT_DIMS] = {reach[PT_GROUP], b->depth, reach[PT_SAMPLE]};
    for (int a = 0; a < 3; a++) {
        const pt_taps *taps = &work->taps[a];
        const int64_t own =
            (b->packing[a].extent - b->packing[a].halo) * problem->axes[a].in_stride;
        const int64_t spread = taps->shifts[taps->distinct - 1] - taps->shifts[0];
        under[PT_DEPTH + a] =
            pt_lesser(problem->axes[a].in_size, pt_lesser(own + spread, own * taps->distinct));
    }
    const double planes =
        (double)(b->packing[0].planes * b->packing[1].planes * b->packing[2].planes);
    return COST.element_read * (double)pt_volume(under) * (double)pt_volume(under + PT_DEPTH) +
           cost_of_runs(&problem->input, under) + COST.plane * planes;
}

/* The share of a working set that does not fit a cache, from 0 to 1. */
static double spill(double size, double cache) { return size > cache ? 1 - cache / size : 0; }

static double cost_of_sweep(const search *s) {
    const pt_work *work = s->work;
    const pt_problem *problem = work->problem;
    const pt_blocking *b = &s->blocking;
    const int64_t *reach = s->sweep.reach;
    const double lanes = (double)work->kernels->lanes, cache = (double)work->cache;
    const double groups = b->groups_last ? 1 : (double)reach[PT_GROUP];
    const double blocks = fmax((double)problem->in_channels / (double)b->depth, 1);
    const double block = groups * (double)b->depth * (double)b->input[PT_CHANNEL];
    const double sums = groups * (double)reach[PT_CHANNEL] * (double)b->sums[PT_CHANNEL];
    const double band = groups * (double)b->band * (double)b->sums[PT_CHANNEL];
    const double row = (double)b->input[b->groups_last ? PT_WIDTH : PT_SAMPLE];

    double cost = cost_of_products(work, reach, b) + COST.task;
    cost += blocks * (cost_of_reading(work, reach, b) +
                      block * (COST.vector_copied / lanes + COST.row_packed / row));
    cost += cost_of_runs(&problem->output, reach) + COST.band * blocks * sums / band +
            sums * (COST.vector_copied / lanes +
                    COST.row_finished / (row * (double)work->taps[2].phases));

    /* What does not stay in a cache is fetched again by each product, or for each block. */
    const double rows = groups * (double)b->depth * (double)b->weights[PT_SAMPLE];
    const double live = block + rows + (blocks > 1 ? sums : band);
    const double readers = (double)(pt_ceil_div(reach[PT_CHANNEL], b->rows) * work->phases) + 1;
    cost += blocks * (block * readers + 2 * sums) *
            (COST.past_level_1 * spill(block + band, LEVEL_1) +
             COST.past_level_2 * spill(live, 1.25 * cache));
    cost *= fmax(live / (2 * cache), 1);

    /* Weights that are kept are packed once for all the tiles that a thread gives them. */
    const double turns = (double)pt_ceil_div(s->sweep.tasks, s->threads);
    const double weights = (double)(reach[PT_GROUP] * reach[PT_CHANNEL]) *
                           (double)problem->in_channels * (double)work->kernel;
    const int64_t tiles = count_sharers(problem, &s->sweep);
    cost += weights * (1 / (b->keeps_weights ? fmin(turns, (double)tiles) : 1) +
                       COST.weight_fetched * spill(weights + live, cache));

    return s->threads > 1 && s->sweep.tasks > 1 ? cost * (turns + COST.last_task) + COST.threads
                                                : cost * turns;
}

static void consider(search *s) {
    for (int unfold = 0; unfold < 2; unfold++) {
        lay_out_pixels(s->work, s->sweep.reach, unfold, &s->blocking);
        lay_out_channels(s->work, &s->sweep, &s->blocking);
        const double cost = cost_of_sweep(s);
        if (cost < s->least) {
            s->least = cost;
            s->work->blocking = s->blocking;
            for (int i = 0; i < PT_DIMS; i++) pt_set_tile(s->work->sweeps, i, s->sweep.pitch[i]);
        }
        if (s->blocking.packing[2].halo == 0) break;
    }
}

/* A dimension's tile is a multiple of `unit`, and no more than `most` unless one unit is. */
typedef struct limits {
    int64_t unit, most;
} limits;

static limits limits_of(const search *s, int dim, int64_t pixels) {
    const pt_work *work = s->work;
    const int64_t lanes = work->kernels->lanes, room = MAX_PIXELS / pixels;
    if (dim == PT_GROUP && s->blocking.groups_last)
        return (limits){lanes, pt_lesser(room, 4 * MAX_CHANNELS)};
    if (dim == PT_GROUP)
        return (limits){1, s->sweep.tiles[PT_CHANNEL] > 1 ? 1 : pt_lesser(room, MAX_CHANNELS)};
    if (dim == PT_CHANNEL) return (limits){s->blocking.rows, MAX_CHANNELS};
    if (dim == PT_SAMPLE) {
        const bool short_rows = s->sweep.tiles[PT_WIDTH] == 1 && pixels <= 256;
        return (limits){1, short_rows && work->problem->weight.sample == 0 ? room : 1};
    }
    const int64_t out_stride = work->taps[dim - PT_DEPTH].out_stride;
    const int64_t unit = pt_tile_unit(&s->sweep, dim - PT_DEPTH, out_stride);
    const bool in_vectors =
        dim == PT_WIDTH && !s->blocking.groups_last && unit * lanes <= MAX_PIXELS;
    return (limits){in_vectors ? unit * lanes / pt_gcd(lanes, unit / out_stride) : unit,
                    room * out_stride};
}

/* Tries growing tile sizes for dimension `dim`, each adjusted to divide the tensor evenly, and for
 * each recurses to the next outer dimension. The inner ones already have `pixels` in a tile. */
static void try_sizes(search *s, int dim, int64_t pixels) {
    if (dim < 0) {
        consider(s);
        return;
    }
    const limits limit = limits_of(s, dim, pixels);
    const int64_t units = pt_ceil_div(s->sweep.size[dim], limit.unit);
    for (int64_t count = 1, tried = 0; tried < units;
         count += pt_ceil_div(count, dim >= PT_HEIGHT ? 2 : 1)) {
        if (tried > 0 && pt_lesser(count, units) * limit.unit > limit.most) break;
        const int64_t even = pt_ceil_div(units, pt_ceil_div(units, count));
        if (even == tried) continue;
        tried = even;
        pt_set_tile(&s->sweep, dim, even * limit.unit);
        const int64_t out_stride = dim >= PT_DEPTH ? s->work->taps[dim - PT_DEPTH].out_stride : 1;
        try_sizes(s, dim - 1,
                  dim < PT_SAMPLE ? pixels : pixels * pt_ceil_div(s->sweep.reach[dim], out_stride));
    }
}

/* Vectors run across groups in a depthwise layer that is channels-last, or whose channels have too
 * few pixels to fill one. */
static bool suits_groups_last(const pt_work *work) {
    const pt_problem *p = work->problem;
    if (p->in_channels != 1 || p->out_channels != 1 || p->before.count > 0) return false;
    const int64_t pixels = pt_volume(work->sweeps[0].size + PT_DEPTH) / work->phases;
    return p->groups >= work->kernels->lanes && (p->input.group == 1 || pixels <= 64);
}

/* If one product has all the output channels of a matmul, each input is read once, and packing it
 * would take as long as multiplying it. Products read whole vectors, so the row must end on one. */
static bool suits_unpacked(const pt_work *work) {
    const pt_problem *p = work->problem;
    const pt_blocking *b = &work->blocking;
    const pt_sweep *sweep = work->sweeps;
    for (int a = 0; a < 3; a++)
        if (!pt_axis_is_plain(&p->axes[a])) return false;
    const bool one_row =
        sweep->reach[PT_SAMPLE] * sweep->size[PT_DEPTH] * sweep->size[PT_HEIGHT] == 1;
    return p->dtype == POLYTAP_FLOAT32 && p->before.count == 0 && one_row && p->in_channels > 0 &&
           p->out_channels <= b->rows && !b->groups_last && !sweep->pool && p->input.axis[2] == 1 &&
           p->axes[2].in_size % work->kernels->lanes == 0 &&
           p->input.channel <= INT32_MAX / b->chunk;
}

void pt_plan_blocking(pt_work *work) {
    const pt_problem *problem = work->problem;
    search s = {
        work, work->threads, work->sweeps[0], {.groups_last = suits_groups_last(work)}, INFINITY};
    if (s.sweep.measures) s.threads = THREADS_FOR_STATISTICS;

    const int64_t taps =
        pt_greater(work->taps[0].most * work->taps[1].most * work->taps[2].most, 1);
    const int64_t longest = pt_greater(pt_lesser(CHUNK_TERMS / taps, CHUNK_CHANNELS), 1);
    const int64_t channels = pt_greater(problem->in_channels, 1);
    s.blocking.chunk = pt_ceil_div(channels, pt_ceil_div(channels, longest));

    /* Very many phases or taps leave room for fewer rows. */
    const int64_t row = pt_greater(work->phases * PT_LINE, work->kernel * s.blocking.chunk);
    const int64_t rows = pt_lesser(work->kernels->rows, pt_greater(MAX_BAND / row, 1));
    s.blocking.rows = pt_ceil_div(problem->out_channels, pt_ceil_div(problem->out_channels, rows));
    try_sizes(&s, PT_WIDTH, 1);

    if (!suits_unpacked(work)) return;
    work->blocking.unpacked = true;
    work->blocking.input[PT_GROUP] = problem->input.group;
    work->blocking.input[PT_CHANNEL] = problem->input.channel;
}
