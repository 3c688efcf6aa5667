/* A layer with fewer multiplications: tiles of the input and the kernel's taps are transformed to
 * points, each point is a GEMM over the input channels, and the products are transformed back.
 *
 * Transformed weights would be 2 to 9 times the size of the packed ones, and differ between
 * lengths. So they are not kept: making them takes as long as multiplying them by a dozen tiles. */
#include "transformed.h"

/* What the threads are working on together. */
typedef struct stage {
    const pt_panel_worker *first;
    int64_t group, piece, pieces; /* the round */
} stage;

static pt_band band_at(const pt_panels *panels, int64_t group, int64_t index) {
    const pt_transformed *t = &panels->transformed;
    const int64_t phase = index / t->bands, panel = index % t->bands * t->band;
    return (pt_band){group, phase, panel, pt_lesser(t->band, panels->count - panel),
                     pt_phases_at(panels, phase)};
}

static int64_t channels_in(const pt_panels *panels, int64_t chunk) {
    const pt_transformed *t = &panels->transformed;
    return pt_lesser(t->chunk, panels->problem->in_channels - chunk % t->chunks * t->chunk);
}

/* ---- Weights ---- */

/* Where in a panel a chunk's weights lie, for each tap that is transformed. Chunks count on through
 * the slices. */
static void find_taps(const pt_panels *panels, const pt_band *band, int64_t chunk, int32_t *taps) {
    const pt_transformed *t = &panels->transformed;
    const pt_axis *axes = panels->problem->axes;
    const int64_t first = chunk / t->chunks * t->mixed_taps, channel = chunk % t->chunks * t->chunk;
    int64_t tap[3] = {first / t->taps[2] / t->taps[1], first / t->taps[2] % t->taps[1], 0};
    for (int64_t i = 0; i < t->mixed_taps; i++) {
        int64_t index = 0;
        for (int a = 0; a < 3; a++)
            index =
                index * axes[a].kernel + band->phases.at[a].first_tap + tap[a] * axes[a].tap_stride;
        taps[i] = (int32_t)((index * panels->problem->in_channels + channel) * panels->width);
        for (int a = 2; a >= 0 && ++tap[a] == t->taps[a]; a--) tap[a] = 0;
    }
}

/* Transforms one chunk of the band's i'th panel, for the group of points from `point` on. */
static void mix(const pt_panel_worker *worker, const pt_band *band, int64_t i, int64_t point,
                const int32_t *taps, int64_t channels, float *to) {
    const pt_panels *panels = worker->panels;
    const pt_transformed *t = &panels->transformed;
    panels->kernels->panel->mix_taps[t->transform->kind](
        &(pt_tap_mix){to, pt_packed_panel(worker, band->group, band->panel + i),
                      worker->workspace + t->factors + point * t->mixed_taps, taps, t->mixed_taps,
                      channels * panels->width});
}

/* The same into the thread's own buffer. The products that follow prefetch what is mixed next. */
static void mix_own(pt_panel_worker *worker, const pt_band *band, int64_t i, int64_t point,
                    int64_t chunk) {
    const pt_panels *panels = worker->panels;
    const pt_transformed *t = &panels->transformed;
    int32_t taps[PT_MOST_TRANSFORMED_TAPS];
    find_taps(panels, band, chunk, taps);
    mix(worker, band, i, point, taps, channels_in(panels, chunk),
        worker->buffers[PT_PANEL_WEIGHTS]);

    if (++i == band->panels) {
        i = 0;
        chunk = (chunk + 1) % (t->slices * t->chunks);
        find_taps(panels, band, chunk, taps);
    }
    const float *next = pt_packed_panel(worker, band->group, band->panel + i);
    const int64_t size = channels_in(panels, chunk) * panels->width;
    pt_prefetch *prefetch = &worker->prefetch;
    prefetch->next = 0;
    for (prefetch->count = 0; prefetch->count < t->mixed_taps; prefetch->count++)
        prefetch->queue[prefetch->count] = pt_range_at(next, taps[prefetch->count], size);
}

/* Shared weights lie in the order in which they are used:
 * [phase][band][group of points][chunk][panel][point][channel][panel's width]. */
static float *shared_weights(const pt_panel_worker *worker, const pt_band *band, int64_t point) {
    const pt_panels *panels = worker->panels;
    const pt_transformed *t = &panels->transformed;
    const int64_t points = pt_round_up(t->transform->points, t->transform->group);
    const int64_t before =
        (band->phase * panels->count + band->panel) * points + point * band->panels;
    return worker->workspace + t->shared +
           before * t->slices * panels->problem->in_channels * panels->width;
}

static void transform_weights(const void *context, pt_tasks *tasks) {
    const stage *s = context;
    const pt_panels *panels = s->first->panels;
    const pt_transformed *t = &panels->transformed;
    const int64_t groups = pt_ceil_div(t->transform->points, t->transform->group);
    for (int64_t task; (task = pt_next_task(tasks)) >= 0;) {
        const pt_band band = band_at(panels, s->group, task / groups);
        const int64_t point = task % groups * t->transform->group;
        float *to = shared_weights(s->first, &band, point);
        for (int64_t chunk = 0; chunk < t->slices * t->chunks; chunk++) {
            const int64_t channels = channels_in(panels, chunk);
            int32_t taps[PT_MOST_TRANSFORMED_TAPS];
            find_taps(panels, &band, chunk, taps);
            for (int64_t i = 0; i < band.panels;
                 i++, to += t->transform->group * channels * panels->width)
                mix(s->first, &band, i, point, taps, channels, to);
        }
    }
}

/* ---- Products ---- */

/* Multiplies a block's tiles by a band, at the group of points from `point` on. */
static void multiply_points(pt_panel_worker *worker, const pt_band *band, int64_t point,
                            const float *inputs, int64_t tiles) {
    const pt_panels *panels = worker->panels;
    const pt_transformed *t = &panels->transformed;
    const pt_panel_kernels *kernels = panels->kernels->panel;
    const int64_t width = panels->width, chunks = t->slices * t->chunks;
    const int64_t points = pt_lesser(t->transform->group, t->transform->points - point);
    float *weights =
        t->shares_weights ? shared_weights(worker, band, point) : worker->buffers[PT_PANEL_WEIGHTS];
    pt_range *urgent = worker->prefetch.urgent;
    pt_stretch stretch = {0};
    pt_panel_product product = {.rows = (const int32_t *)worker->buffers[PT_PANEL_ROWS],
                                .stretches = &stretch,
                                .row_count = tiles,
                                .stretch_count = 1,
                                .pitch = t->tile_pitch,
                                .addend_pitch = t->tile_pitch,
                                .prefetch = &worker->prefetch};
    for (int64_t chunk = 0; chunk < chunks; chunk++) {
        stretch.depth = (int32_t)channels_in(panels, chunk);
        const int64_t size = stretch.depth * width;

        /* Each panel prefetches its part of the inputs that come after this chunk's. */
        const int64_t part = t->far_inputs ? tiles * t->chunk / band->panels : 0;
        const int64_t onward = chunk + 1 < chunks
                                   ? t->chunk_pitch
                                   : t->transform->group * t->point_pitch - chunk * t->chunk_pitch;
        for (int64_t i = 0; i < band->panels; i++) {
            if (!t->shares_weights) mix_own(worker, band, i, point, chunk);
            product.columns = pt_lesser(width, panels->outputs - (band->panel + i) * width);
            const bool whole = product.columns == width && t->chunk == PT_POINT_DEPTH &&
                               stretch.depth == PT_POINT_DEPTH;
            for (int64_t p = point; p < point + points; p++) {
                product.input = inputs + p * t->point_pitch + chunk * t->chunk_pitch;
                product.weight = weights + (p - point) * size;
                product.sums =
                    worker->buffers[PT_PANEL_PRODUCTS] + p * t->product_pitch + i * width;
                product.addend = chunk > 0 ? product.sums : NULL;
                urgent[0] = pt_range_at(product.weight, size, t->far_weights ? size : 0);
                urgent[1] = pt_range_at(product.input, onward + i * part, part);
                (whole ? kernels->multiply_point : kernels->multiply)(&product);
            }
            if (t->shares_weights) weights += t->transform->group * size;
        }
    }
}

/* `inputs` are those of the block's first tile. */
static void run_band(pt_panel_worker *worker, const pt_band *band, int64_t first, int64_t end,
                     const float *inputs) {
    const pt_transformed *t = &worker->panels->transformed;
    const int64_t before = pt_cells_before(&t->pieces, first);
    const int64_t tiles = pt_cells_before(&t->pieces, end) - before;
    int32_t *rows = (int32_t *)worker->buffers[PT_PANEL_ROWS];
    for (int64_t i = 0; i < tiles; i++) rows[i] = (int32_t)(i * t->chunk);
    for (int64_t point = 0; point < t->transform->points; point += t->transform->group)
        multiply_points(worker, band, point, inputs, tiles);

    float bias[PT_BAND];
    pt_load_bias(worker, band->group, band->panel * worker->panels->width, bias);
    for (int64_t piece = first; piece < end; piece++)
        pt_finish_piece(worker, band, piece, bias,
                        worker->buffers[PT_PANEL_PRODUCTS] +
                            (pt_cells_before(&t->pieces, piece) - before) * t->tile_pitch);
}

/* ---- Tasks ---- */

static int64_t count_loads(const pt_transformed *t) {
    return pt_ceil_div(t->chunks, t->load_chunks);
}

/* Where a piece's first tile goes, among transformed inputs that start with piece `first`. */
static int64_t place_of(const pt_transformed *t, int64_t first, int64_t piece) {
    return (pt_cells_before(&t->pieces, piece) - pt_cells_before(&t->pieces, first)) * t->chunk;
}

/* With shared weights, a task takes a block from the input to the output. */
static void run_blocks(const void *context, pt_tasks *tasks) {
    const stage *s = context;
    pt_panel_worker worker = pt_worker_for(s->first, tasks);
    const pt_panels *panels = worker.panels;
    const pt_transformed *t = &panels->transformed;
    float *inputs = worker.buffers[PT_PANEL_POINTS];
    for (int64_t task; (task = pt_next_task(tasks)) >= 0;) {
        const int64_t first = task * t->block, end = pt_lesser(first + t->block, s->pieces);
        for (int64_t piece = first; piece < end; piece++)
            for (int64_t load = 0; load < count_loads(t); load++)
                pt_transform_piece(&worker, s->group, piece, load,
                                   inputs + place_of(t, first, piece));

        worker.prefetch.next = worker.prefetch.count = 0;
        for (int64_t piece = first; piece < end && panels->phases == 1; piece++)
            pt_prefetch_piece(&worker, s->group, piece, true);
        for (int64_t piece = end; piece < pt_lesser(end + t->block, s->pieces); piece++)
            pt_prefetch_piece(&worker, s->group, piece, false);
        for (int64_t index = 0; index < panels->phases * t->bands; index++) {
            const pt_band band = band_at(panels, s->group, index);
            run_band(&worker, &band, first, end, inputs);
        }
    }
}

static void transform_inputs(const void *context, pt_tasks *tasks) {
    const stage *s = context;
    const pt_panel_worker worker = pt_worker_for(s->first, tasks);
    const pt_transformed *t = &worker.panels->transformed;
    for (int64_t task; (task = pt_next_task(tasks)) >= 0;) {
        const int64_t piece = s->piece + task / count_loads(t);
        pt_transform_piece(&worker, s->group, piece, task % count_loads(t),
                           worker.workspace + t->shared + place_of(t, s->piece, piece));
    }
}

/* With shared inputs, a task is one band of one block. */
static void run_bands(const void *context, pt_tasks *tasks) {
    const stage *s = context;
    pt_panel_worker worker = pt_worker_for(s->first, tasks);
    const pt_transformed *t = &worker.panels->transformed;
    const int64_t bands = worker.panels->phases * t->bands;
    for (int64_t task; (task = pt_next_task(tasks)) >= 0;) {
        const pt_band band = band_at(worker.panels, s->group, task % bands);
        const int64_t first = s->piece + task / bands * t->block;
        run_band(&worker, &band, first, pt_lesser(first + t->block, s->piece + s->pieces),
                 worker.workspace + t->shared + place_of(t, s->piece, first));
    }
}

void pt_run_transformed(const pt_panel_worker *first) {
    const pt_panels *panels = first->panels;
    const pt_transformed *t = &panels->transformed;
    const int64_t bands = panels->phases * t->bands;
    if (!first->again) pt_list_factors(t, first->workspace + t->factors);
    for (stage s = {.first = first}; s.group < panels->groups; s.group++) {
        for (s.piece = 0; s.piece < t->pieces.count; s.piece += t->round) {
            s.pieces = pt_lesser(t->round, t->pieces.count - s.piece);
            const int64_t blocks = pt_ceil_div(s.pieces, t->block);
            if (t->shares_weights) {
                const int64_t groups = pt_ceil_div(t->transform->points, t->transform->group);
                if (!first->again || panels->groups > 1)
                    pt_share_panel_tasks(first, bands * groups, transform_weights, &s);
                pt_share_panel_tasks(first, blocks, run_blocks, &s);
            } else {
                pt_share_panel_tasks(first, s.pieces * count_loads(t), transform_inputs, &s);
                pt_share_panel_tasks(first, blocks * bands, run_bands, &s);
            }
        }
    }
}
