/* A layer with very few pixels, as dot products. Each weight is used once or twice, so rearranging
 * it would take longer than the sums. Instead the input under each pixel is copied into the order
 * of a row of the weight: those copies are the *columns*.
 *
 * A matrix times a few vectors arrives with its sides swapped. Then the rows are the pixels of the
 * input, and the columns are the output channels of the weight. */
#include "panels.h"

#include <string.h>

enum {
    MOST_COLUMNS = 6,
    LEAST_DEPTH = 32,
    MOST_DEPTH = 64 << 10,
    MOST_ROWS = 8 * PT_BAND /* in a task */
};

/* Whether the terms of a sum lie in the weight without gaps, in any order. */
static bool rows_are_dense(const pt_problem *p) {
    const int64_t size[4] = {p->in_channels, p->axes[0].kernel, p->axes[1].kernel,
                             p->axes[2].kernel};
    const int64_t stride[4] = {p->weight_in_channel, p->weight.axis[0], p->weight.axis[1],
                               p->weight.axis[2]};
    int64_t run = 1;
    for (int turn = 0; turn < 4; turn++)
        for (int i = 0; i < 4; i++)
            if (stride[i] == run) run *= size[i];
    return run == size[0] * pt_volume(size + 1);
}

/* The samples that share a weight are columns of the same products. */
static int64_t count_sets(const pt_problem *p) {
    return p->sides_swapped || p->weight.sample != 0 ? p->samples : 1;
}

static int64_t count_rows(const pt_problem *p) {
    return p->sides_swapped ? p->axes[2].out_size : p->out_channels;
}

static int64_t count_columns(const pt_problem *p) {
    return p->sides_swapped ? p->out_channels
                            : p->samples / count_sets(p) * pt_volume(p->final_size);
}

static int64_t column_pitch(const pt_panels *panels) {
    return pt_odd_lines(panels->kernel * panels->problem->in_channels);
}

static bool plan(pt_panels *panels, pt_needs *needs) {
    const pt_problem *p = panels->problem;
    const int64_t depth = panels->kernel * p->in_channels, columns = count_columns(p);
    for (int a = 0; a < 3; a++)
        if (p->axes[a].tap_stride < 0) return false;
    if (columns > MOST_COLUMNS || depth < LEAST_DEPTH || depth > MOST_DEPTH || panels->depthwise ||
        !(p->sides_swapped ? p->input.channel == 1 : rows_are_dense(p)))
        return false;
    pt_stay_alone_if_small(panels);
    const int64_t shares = pt_ceil_div(panels->threads, count_sets(p) * p->groups);
    panels->batch = pt_round_up(pt_lesser(pt_ceil_div(count_rows(p), shares), MOST_ROWS), PT_LINE);
    needs->own[PT_PANEL_INPUT] = columns * column_pitch(panels);
    needs->own[PT_PANEL_SUMS] = columns * (panels->batch + PT_BAND);
    return true;
}

/* `outputs` has the group, the samples and the pixels. */
static void load_columns(const pt_panel_worker *worker, const pt_lattice *outputs) {
    const pt_panels *panels = worker->panels;
    const pt_problem *p = panels->problem;
    float *to = worker->buffers[PT_PANEL_INPUT];
    if (p->sides_swapped) {
        pt_view weight = pt_tensor_view(panels, worker->tensors->weight, &p->weight);
        weight = pt_view_from(
            &weight, (int64_t[PT_DIMS]){outputs->start[PT_GROUP], 0, outputs->start[PT_SAMPLE]});
        weight.stride[PT_WIDTH] = p->weight_in_channel;
        const pt_view columns = {to, POLYTAP_FLOAT32, {0, column_pitch(panels), [PT_WIDTH] = 1}};
        pt_copy_view(panels->kernels, columns, weight,
                     (int64_t[PT_DIMS]){1, p->out_channels, 1, 1, 1, p->in_channels});
        return;
    }
    for (int64_t column = 0; column < count_columns(p); column++, to += column_pitch(panels)) {
        pt_lattice taps = {{outputs->start[PT_GROUP]}, {1, 1, 1}, {1, p->in_channels, 1}};
        pt_view view = {to, POLYTAP_FLOAT32, {0, p->weight_in_channel}};
        int64_t rest = column;
        for (int a = 2, dim = PT_WIDTH; a >= 0; a--, dim--) {
            const pt_axis *axis = &p->axes[a];
            taps.start[dim] = rest % axis->out_size * axis->in_stride - axis->padding;
            taps.stride[dim] = axis->dilation;
            taps.size[dim] = axis->kernel;
            view.stride[dim] = p->weight.axis[a];
            rest /= axis->out_size;
        }
        taps.start[PT_SAMPLE] = outputs->start[PT_SAMPLE] + rest;
        pt_load_pixels(worker, &taps, &view);
    }
}

/* Sums and stores the rows of `outputs`, which run along its dimension `dim`. */
static void run_rows(const pt_panel_worker *worker, const pt_lattice *outputs, int dim) {
    const pt_panels *panels = worker->panels;
    const pt_problem *p = panels->problem;
    const pt_view operand = p->sides_swapped
                                ? pt_tensor_view(panels, worker->tensors->input, &p->input)
                                : pt_tensor_view(panels, worker->tensors->weight, &p->weight);
    const pt_dots dots = {.rows = pt_view_from(&operand, outputs->start).data,
                          .dtype = p->dtype,
                          .columns = worker->buffers[PT_PANEL_INPUT],
                          .sums = worker->buffers[PT_PANEL_SUMS],
                          .row_count = outputs->size[dim],
                          .row_pitch = operand.stride[dim],
                          .column_count = count_columns(p),
                          .column_pitch = column_pitch(panels),
                          .sum_pitch = pt_round_up(outputs->size[dim], PT_BAND),
                          .depth = panels->kernel * p->in_channels};
    for (int64_t row = 0; row < dots.row_count; row += PT_BAND) /* swapped sides have no bias */
        pt_load_bias(worker, outputs->start[PT_GROUP], outputs->start[dim] + row, dots.sums + row);
    for (int64_t c = 1; c < dots.column_count; c++)
        memcpy(dots.sums + c * dots.sum_pitch, dots.sums, (size_t)dots.sum_pitch * sizeof(float));
    panels->kernels->panel->dots(&dots);

    pt_view sums = {dots.sums, POLYTAP_FLOAT32, {0, dots.sum_pitch, [PT_WIDTH] = 1}};
    if (!p->sides_swapped) pt_lay_out_pixels(outputs->size, dots.sum_pitch, sums.stride);
    pt_store_pixels(worker, outputs, &sums);
}

static void run_tasks(const void *first, pt_tasks *tasks) {
    const pt_panel_worker worker = pt_worker_for(first, tasks);
    const pt_panels *panels = worker.panels;
    const pt_problem *p = panels->problem;
    const int64_t shares = pt_ceil_div(count_rows(p), panels->batch);
    const int dim = p->sides_swapped ? PT_WIDTH : PT_CHANNEL;
    for (int64_t task, loaded = -1; (task = pt_next_task(tasks)) >= 0;) {
        const int64_t set = task / shares;
        pt_lattice outputs = {{set % p->groups, 0, set / p->groups},
                              {1, 1, 1, 1, 1, 1},
                              {1, p->out_channels, p->samples / count_sets(p), p->final_size[0],
                               p->final_size[1], p->final_size[2]}};
        if (set != loaded) load_columns(&worker, &outputs);
        loaded = set;
        outputs.start[dim] = task % shares * panels->batch;
        outputs.size[dim] = pt_lesser(panels->batch, count_rows(p) - outputs.start[dim]);
        run_rows(&worker, &outputs, dim);
    }
}

static void run(const pt_panel_worker *first) {
    const pt_problem *p = first->panels->problem;
    const int64_t shares = pt_ceil_div(count_rows(p), first->panels->batch);
    pt_share_panel_tasks(first, count_sets(p) * p->groups * shares, run_tasks, first);
}

static void explain(const pt_panels *panels, pt_text *lines) {
    const int64_t columns = count_columns(panels->problem);
    pt_append(lines, "dot products with %d column%s\n", (int)columns, columns == 1 ? "" : "s");
}

const pt_way pt_dots_way = {plan, run, explain};
