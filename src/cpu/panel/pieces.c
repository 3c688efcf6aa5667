/* The two ends of a transformed layer: from the input to points, and from products to the output.
 */
#include "transformed.h"

#include <string.h>

/* The box of q's that a box of tiles covers. */
static pt_box box_under(const pt_transformed *t, const pt_box *tiles, int64_t group) {
    pt_box box = *tiles;
    box.start[PT_GROUP] = group;
    for (int a = 0; a < 3; a++) {
        box.start[PT_DEPTH + a] *= t->outputs[a];
        box.size[PT_DEPTH + a] *= t->outputs[a];
    }
    return box;
}

/* Walks the tiles of a piece, with the first q of each, counted from the piece's. A dilated axis
 * has `spacing` tiles that start side by side, and then the next such period. */
typedef struct walk {
    int64_t tile[PT_DIMS], q[PT_DIMS], turn[PT_DIMS];
} walk;

static bool next_tile(const pt_transformed *t, const pt_box *tiles, walk *w) {
    for (int i = PT_WIDTH; i >= PT_SAMPLE; i--) {
        if (++w->tile[i] < tiles->size[i]) {
            w->q[i]++;
            if (i >= PT_DEPTH && ++w->turn[i] == t->spacing[i - PT_DEPTH]) {
                w->q[i] += (t->outputs[i - PT_DEPTH] - 1) * w->turn[i];
                w->turn[i] = 0;
            }
            return true;
        }
        w->tile[i] = w->q[i] = w->turn[i] = 0;
    }
    return false;
}

static int64_t offset_of(const walk *w, const int64_t pitch[PT_DIMS]) {
    int64_t offset = 0;
    for (int i = PT_SAMPLE; i < PT_DIMS; i++) offset += w->q[i] * pitch[i];
    return offset;
}

void pt_transform_piece(const pt_panel_worker *worker, int64_t group, int64_t piece, int64_t load,
                        float *points) {
    const pt_panels *panels = worker->panels;
    const pt_transformed *t = &panels->transformed;
    const pt_box tiles = pt_grid_box(&t->pieces, piece);
    const int64_t most = t->load_chunks * t->chunk;
    const int64_t channels = pt_lesser(most, panels->problem->in_channels - load * most);
    pt_box box = box_under(t, &tiles, group);
    box.start[PT_CHANNEL] = load * most;
    box.size[PT_CHANNEL] = channels;
    const pt_lattice inputs = pt_inputs_of(panels, &box);
    const pt_view loaded = pt_float_view(worker->buffers[PT_PANEL_INPUT], t->input);

    /* Spare lanes are transformed too, and stale subnormals there would be slow. */
    if (channels % panels->kernels->lanes != 0)
        memset(loaded.data, 0,
               (size_t)(inputs.size[PT_SAMPLE] * t->input[PT_SAMPLE]) * sizeof(float));
    pt_load_pixels(worker, &inputs, &loaded);

    int64_t q_pitch[PT_DIMS] = {[PT_SAMPLE] = t->input[PT_SAMPLE]}, tap_pitch[3];
    for (int a = 0, dim = PT_DEPTH; a < 3; a++, dim++) {
        const pt_axis *axis = &panels->problem->axes[a];
        q_pitch[dim] = axis->in_stride / panels->sparsity[a] * t->input[dim];
        tap_pitch[a] = axis->shift_stride / panels->sparsity[a] * t->input[dim];
    }
    void (*forward)(const pt_tile *) = panels->kernels->panel->forward[t->transform->kind];
    pt_tile tile = {.pixel_pitch = {tap_pitch[1], tap_pitch[2]}, .point_pitch = t->point_pitch};
    const int64_t heights = t->slices / t->taps[0];
    for (int64_t slice = 0; slice < t->slices; slice++) {
        float *from =
            (float *)loaded.data + slice / heights * tap_pitch[0] + slice % heights * tap_pitch[1];
        for (int64_t c = 0, chunk = load * t->load_chunks; c < channels; c += t->chunk, chunk++) {
            tile.channels = pt_lesser(t->chunk, channels - c);
            tile.points = points + (slice * t->chunks + chunk) * t->chunk_pitch;
            walk w = {.tile = {0}};
            do {
                tile.pixels = from + offset_of(&w, q_pitch) + c;
                forward(&tile);
                tile.points += t->chunk;
            } while (next_tile(t, &tiles, &w));
        }
    }
}

/* A transform spreads an infinity or a NaN over its whole tile, and may overflow where the plain
 * sum does not. So a tile with a non-finite output is summed again, directly. */
static void sum_directly(pt_panel_worker *worker, const pt_band *band, int64_t panel,
                         const pt_box *piece, const walk *w, const pt_tile *tile) {
    const pt_panels *panels = worker->panels;
    const pt_transformed *t = &panels->transformed;
    pt_box first = *piece;
    for (int i = PT_SAMPLE; i < PT_DIMS; i++) first.start[i] += w->q[i];
    pt_lattice inputs = pt_inputs_of(panels, &first);
    inputs.size[PT_CHANNEL] = panels->problem->in_channels;
    inputs.size[PT_SAMPLE] = 1;
    for (int a = 0; a < 3; a++) {
        inputs.stride[PT_DEPTH + a] = panels->problem->axes[a].shift_stride;
        inputs.size[PT_DEPTH + a] = t->inputs[a];
    }
    pt_view loaded = {worker->buffers[PT_PANEL_INPUT], POLYTAP_FLOAT32, {0}};
    pt_lay_out_pixels(inputs.size, inputs.size[PT_CHANNEL], loaded.stride);
    pt_load_pixels(worker, &inputs, &loaded);

    int32_t rows[32];
    for (int i = 0; i < t->outputs[2]; i++) rows[i] = (int32_t)(i * loaded.stride[PT_WIDTH]);
    pt_stretch *stretches = (pt_stretch *)worker->buffers[PT_PANEL_STRETCHES];
    pt_panel_product product = {.weight = pt_packed_panel(worker, band->group, panel),
                                .addend = tile->bias,
                                .rows = rows,
                                .stretches = stretches,
                                .row_count = t->outputs[2],
                                .stretch_count = pt_list_stretches(
                                    panels, &band->phases, loaded.stride + PT_DEPTH, stretches),
                                .columns = tile->channels,
                                .pitch = tile->pixel_pitch[1],
                                .prefetch = &worker->prefetch};
    for (int64_t h = 0; h < t->outputs[1]; h++) {
        product.input = (const float *)loaded.data + h * loaded.stride[PT_HEIGHT];
        product.sums = tile->pixels + h * tile->pixel_pitch[0];
        pt_sum_panel(panels, product, NULL);
    }
}

void pt_finish_piece(pt_panel_worker *worker, const pt_band *band, int64_t piece, const float *bias,
                     float *products) {
    const pt_panels *panels = worker->panels;
    const pt_transformed *t = &panels->transformed;
    const pt_box tiles = pt_grid_box(&t->pieces, piece), whole = box_under(t, &tiles, band->group);
    const int64_t width = panels->width, first = band->panel * width;
    const int64_t channels = pt_lesser(band->panels * width, panels->outputs - first);
    pt_view values = {worker->buffers[PT_PANEL_SUMS], POLYTAP_FLOAT32, {0}};
    pt_lay_out_pixels(whole.size, band->panels * width, values.stride);

    bool (*inverse)(const pt_tile *) = panels->kernels->panel->inverse[t->transform->kind];
    pt_tile tile = {.pixel_pitch = {t->spacing[1] * values.stride[PT_HEIGHT],
                                    t->spacing[2] * values.stride[PT_WIDTH]},
                    .point_pitch = t->product_pitch,
                    .channels = channels,
                    .outputs = t->outputs[2],
                    .bias = bias};
    walk w = {.tile = {0}};
    do {
        tile.pixels = (float *)values.data + offset_of(&w, values.stride);
        tile.points = products;
        products += t->tile_pitch;
        if (inverse(&tile)) continue;

        /* Bands depend on the number of threads, so each panel answers for itself. */
        for (int64_t c = 0; c < channels; c += width) {
            pt_tile part = tile;
            part.pixels += c;
            part.points += c;
            part.bias += c;
            part.channels = pt_lesser(width, channels - c);
            if (!inverse(&part))
                sum_directly(worker, band, band->panel + c / width, &whole, &w, &part);
        }
    } while (next_tile(t, &tiles, &w));

    pt_box box = whole;
    box.start[PT_CHANNEL] = first;
    box.size[PT_CHANNEL] = channels;
    const pt_lattice outputs = pt_outputs_of(panels, &band->phases, &box);
    int64_t skipped[PT_DIMS] = {0};
    for (int i = PT_DEPTH; i < PT_DIMS; i++) skipped[i] = box.start[i] - whole.start[i];
    values = pt_view_from(&values, skipped);
    pt_store_pixels(worker, &outputs, &values);
}

void pt_prefetch_piece(pt_panel_worker *worker, int64_t group, int64_t piece, bool output) {
    const pt_panels *panels = worker->panels;
    const pt_box tiles = pt_grid_box(&panels->transformed.pieces, piece);
    pt_box box = box_under(&panels->transformed, &tiles, group);
    box.size[PT_CHANNEL] = output ? panels->outputs : panels->problem->in_channels;
    if (output) {
        const pt_phases phases = pt_phases_at(panels, 0);
        const pt_lattice outputs = pt_outputs_of(panels, &phases, &box);
        pt_prefetch_output(worker, &outputs);
    } else {
        const pt_lattice inputs = pt_inputs_of(panels, &box);
        pt_prefetch_input(worker, &inputs);
    }
}
