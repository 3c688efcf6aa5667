/* Choosing a layer's transform, and then its pieces, blocks and rounds. The transform and the
 * chunks decide the result's bits, so they never depend on the number of threads. Sizes are in
 * floats. */
#include "panels.h"

enum {
    CHUNK = 128, /* input channels summed in registers, with a transform along one axis */

    SMALL_WEIGHTS = 800 << 10, /* transformed; the threads share so many */
    LEAST_BLOCK = 36,          /* tiles that hide fetching shared weights from the L3 cache */
    MOST_BLOCK = 192,
    LONG_BLOCK = 144,         /* tiles that pay for transforming a task's own weights */
    LEAST_ROUND = 2560 << 10, /* transformed inputs, however few the threads */
    PIECE = 32 << 10,         /* of the input, without its halo */
    MOST_INTERLEAVED = 32,    /* tiles, by dilation; times slices */
    MOST_DEPTH = 16 << 10,    /* of a GEMM */
    ROUND_A_THREAD = 256 << 10,
    MOST_PRODUCTS = 448 << 10,
    MEMORY_COST = 3 /* of a transformed vector's way out to the L2 or L3 cache and back, in FMAs */
};

/* Whether all the phases of an axis have taps at the same shifts, and so share transformed inputs.
 */
static bool phases_agree(const pt_axis *axis) {
    return axis->out_stride == 1 || (axis->dilation == 1 && axis->kernel % axis->out_stride == 0);
}

/* An output with only padding under its taps is exactly the bias, unless it shares a tile's error.
 */
static bool all_outputs_see_input(const pt_panels *panels, int a) {
    const pt_axis *axis = &panels->problem->axes[a];
    const int64_t first = panels->first_shift[a];
    return first + panels->span[a] >= 0 && first + axis->count <= axis->in_size &&
           axis->shift_stride <= axis->in_size;
}

/* Sets the tiles' geometry, if the transform can do the layer. */
static bool fit(const pt_panels *panels, const pt_transform *transform, pt_transformed *t) {
    const pt_problem *problem = panels->problem;
    *t = (pt_transformed){transform, .slices = 1, .mixed_taps = 1};
    t->pieces.size[PT_SAMPLE] = problem->samples;
    for (int a = 2; a >= 0; a--) {
        const pt_axis *axis = &problem->axes[a];
        const int64_t taps = t->taps[a] = axis->kernel / axis->out_stride;
        if (!phases_agree(axis)) return false;
        if (a < 3 - transform->axes) {
            /* A piece loads all the lines from its first tap's to its last one's. */
            if (pt_greater(panels->span[a], axis->in_stride) / panels->sparsity[a] > 2 * taps)
                return false;
            t->inputs[a] = taps;
            t->outputs[a] = t->spacing[a] = 1;
            t->slices *= taps;
        } else {
            if (axis->in_stride > 1 || taps != t->taps[2] || taps < transform->least_taps ||
                taps > transform->most_taps || !all_outputs_see_input(panels, a))
                return false;
            t->inputs[a] = transform->inputs;
            t->outputs[a] = transform->inputs - taps + 1;
            t->spacing[a] = axis->shift_stride;
            t->mixed_taps *= taps;
        }
        t->pieces.size[PT_DEPTH + a] =
            pt_ceil_div(axis->count, t->outputs[a] * t->spacing[a]) * t->spacing[a];
    }
    return pt_volume(t->spacing) * t->slices <= MOST_INTERLEAVED &&
           t->slices * problem->in_channels <= MOST_DEPTH;
}

static int64_t size_of_weights(const pt_panels *panels, const pt_transformed *t) {
    return pt_round_up(t->transform->points, t->transform->group) * t->slices *
           panels->problem->in_channels * panels->phases * panels->count * panels->width;
}

/* In FMAs of one lane. */
static double cost_of(const pt_panels *panels, const pt_transformed *t) {
    const double tiles = (double)pt_cells(t->pieces.size), points = (double)t->transform->points;
    const double depth = (double)(t->slices * panels->problem->in_channels);
    const double columns = (double)(panels->phases * panels->outputs);
    const bool small = size_of_weights(panels, t) <= SMALL_WEIGHTS;
    const double mixes = small ? !panels->runs_again : ceil(tiles / LONG_BLOCK);
    return points * depth * columns * (tiles + mixes * (double)(t->mixed_taps + MEMORY_COST)) +
           tiles * (depth + columns) * ((double)t->transform->cost + points * MEMORY_COST);
}

static void choose_transform(pt_panels *panels) {
    const pt_problem *p = panels->problem;
    const double worth_it = 0.85; /* of the direct sums' time */
    const double pixels =
        (double)p->samples * (double)(p->axes[0].count * p->axes[1].count * p->axes[2].count);
    double least = worth_it * (pt_can_pair(panels) ? 0.5 : 1) * pixels * (double)panels->kernel *
                   (double)p->in_channels * (double)panels->outputs;
    for (int i = 0; i < PT_TRANSFORMS && p->in_channels >= PT_LINE; i++) {
        pt_transformed t;
        if (!fit(panels, &pt_transforms[i], &t) || cost_of(panels, &t) >= least) continue;
        least = cost_of(panels, &t);
        panels->transformed = t;
    }
}

/* Returns the size of a piece's input. */
static int64_t cut_pieces(const pt_panels *panels, pt_transformed *t, int64_t most_tiles) {
    const int64_t channels = panels->problem->in_channels;
    t->chunk = pt_round_up(pt_even_out(channels, t->transform->axes > 1 ? PT_POINT_DEPTH : CHUNK),
                           PT_LINE);
    t->chunks = pt_ceil_div(channels, t->chunk);
    t->load_chunks = pt_even_out(t->chunks, 2 * CHUNK / t->chunk);

    /* Pixels that are a multiple of 256 bytes apart would crowd a tile into a few cache sets. */
    const int64_t loaded = t->load_chunks * t->chunk;
    const int64_t pitch = loaded % PT_BAND == 0 ? pt_odd_lines(loaded) : loaded;
    const int64_t tiles =
        pt_lesser(PIECE / (pitch * pt_volume(t->outputs) * t->slices), most_tiles);
    const int64_t unit[PT_DIMS] = {1, 1, 1, 1, t->spacing[1], t->spacing[2]};
    const bool tall = t->taps[1] > 1 && t->pieces.size[PT_HEIGHT] > 1;
    const int64_t longest[PT_DIMS] = {[PT_WIDTH] = tall ? pt_greater(tiles / 2, 2) : 0};
    pt_cut_grid(&t->pieces, pt_greater(tiles, 1), unit, longest);

    pt_box box = {.size = {[PT_SAMPLE] = t->pieces.box[PT_SAMPLE]}};
    for (int a = 0; a < 3; a++)
        box.size[PT_DEPTH + a] = t->pieces.box[PT_DEPTH + a] * t->outputs[a];
    return pt_lay_out_pixels(pt_inputs_of(panels, &box).size, pitch, t->input);
}

/* Each task keeps its inputs and products in the L2 cache if it can, and reads all the weights. */
static void share_weights(const pt_panels *panels, pt_transformed *t, int64_t tiles) {
    const int64_t pieces = pt_greater((tiles + t->pieces.cells / 2) / t->pieces.cells, 1);
    const int64_t blocks = pt_round_up(pt_ceil_div(t->pieces.count, pieces), panels->threads);
    t->block = pt_ceil_div(t->pieces.count, blocks);
    t->round = t->pieces.count;
}

/* Each task transforms its weights anew, so blocks are long; and a round is as many of them as it
 * takes to give every thread work. */
static void share_inputs(const pt_panels *panels, pt_transformed *t, int64_t tile_size) {
    const int64_t threads = panels->threads, cells = t->pieces.cells, widest = t->band;
    const int64_t room = pt_greater(LEAST_ROUND, threads * ROUND_A_THREAD);
    const int64_t most = pt_greater(room / tile_size / cells, 1);
    const int64_t products = t->transform->points * widest * panels->width;
    const int64_t longest = pt_greater(pt_lesser(LONG_BLOCK, MOST_PRODUCTS / products) / cells, 1);
    const int64_t bands = panels->phases * pt_ceil_div(panels->count, widest);
    const int64_t blocks = threads > 1 ? pt_ceil_div(2 * threads, bands) : 1;
    t->round = pt_even_out(t->pieces.count, pt_lesser(most, longest * blocks));

    /* Narrower bands and shorter blocks are slower, but may keep more threads busy. */
    const double narrow_band = 1.05;
    double least = INFINITY;
    for (int64_t band = widest; band > 0; band /= 2) {
        for (int64_t block = pt_lesser(longest, t->round); block > 0; block--) {
            block = pt_even_out(t->round, block);
            const int64_t tasks =
                pt_ceil_div(t->round, block) * panels->phases * pt_ceil_div(panels->count, band);
            const int64_t task = band * (block * cells + t->mixed_taps + MEMORY_COST);
            const double cost =
                (double)(pt_ceil_div(tasks, threads) * task) * (band < widest ? narrow_band : 1);
            if (cost >= least) continue;
            least = cost;
            t->band = band;
            t->block = block;
        }
    }
}

static bool plan(pt_panels *panels, pt_needs *needs) {
    if (!panels->packed || panels->problem->math == POLYTAP_MATH_FMA || panels->depthwise ||
        !pt_is_wide(panels))
        return false;
    pt_shape_panels(panels, false);
    choose_transform(panels);
    pt_transformed *t = &panels->transformed;
    if (!t->transform) return false;
    const int64_t points = t->transform->points, channels = panels->problem->in_channels;
    const int64_t tiles = pt_cells(t->pieces.size), depth = t->slices * channels;
    t->band = pt_lesser(pt_greater(2, 2 * PT_LINE / panels->width), panels->count);
    /* Inputs that pass from core to core cost more than blocks of half the usual length do. */
    const int64_t enough = pt_greater((int64_t)panels->threads * LEAST_BLOCK / 2, LONG_BLOCK);
    t->shares_weights =
        size_of_weights(panels, t) <= SMALL_WEIGHTS && (panels->runs_again || tiles >= enough);

    const int64_t cached = panels->cache / (points * (depth + t->band * panels->width));
    const int64_t block = pt_lesser(pt_greater(cached, LEAST_BLOCK), MOST_BLOCK);
    const int64_t most_tiles = pt_ceil_div(tiles, 2 * panels->threads);
    const int64_t input =
        cut_pieces(panels, t, pt_lesser(most_tiles, t->shares_weights ? block : 16));
    if (t->shares_weights) share_weights(panels, t, block);
    else share_inputs(panels, t, points * t->slices * t->chunks * t->chunk);
    t->bands = pt_ceil_div(panels->count, t->band);

    const int64_t rows = t->block * t->pieces.cells;
    t->chunk_pitch = (t->shares_weights ? t->block : t->round) * t->pieces.cells * t->chunk;
    t->point_pitch = pt_odd_lines(t->slices * t->chunks * t->chunk_pitch);
    t->product_pitch = t->band * panels->width;
    t->tile_pitch = pt_odd_lines(points * t->product_pitch);

    t->far_inputs = !t->shares_weights ||
                    points * t->point_pitch + rows * t->tile_pitch > panels->cache * 3 / 2;
    t->far_weights = t->shares_weights && size_of_weights(panels, t) > panels->cache / 2;

    const int64_t tile_outputs = pt_volume(t->outputs);
    *needs =
        (pt_needs){.own = {[PT_PANEL_INPUT] = pt_greater(input, pt_volume(t->inputs) * channels),
                           [PT_PANEL_WEIGHTS] = t->transform->group * t->chunk * panels->width,
                           [PT_PANEL_SUMS] = t->pieces.cells * tile_outputs * t->product_pitch,
                           [PT_PANEL_ROWS] = rows,
                           [PT_PANEL_POINTS] = t->shares_weights ? points * t->point_pitch : 0,
                           [PT_PANEL_PRODUCTS] = rows * t->tile_pitch}};

    t->factors =
        pt_reserve(&needs->shared, pt_round_up(points, t->transform->group) * t->mixed_taps);
    t->shared = pt_reserve(&needs->shared, t->shares_weights ? size_of_weights(panels, t)
                                                             : points * t->point_pitch);
    return true;
}

static void explain(const pt_panels *panels, pt_text *lines) {
    const pt_transformed *t = &panels->transformed;
    pt_append(lines, "%s, %d points for %d outputs\n", t->transform->name,
              (int)t->transform->points, (int)pt_volume(t->outputs));
    pt_append(lines, "transformed tiles: %lld, multiplied %lld at a time; threads share the %s\n",
              (long long)pt_cells(t->pieces.size), (long long)t->block * t->pieces.cells,
              t->shares_weights ? "weights" : "inputs");
}

const pt_way pt_transformed_way = {plan, pt_run_transformed, explain};
