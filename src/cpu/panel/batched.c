/* A batch of small matrix products. Each takes less time than starting a task, so a task has many
 * samples, and moves them all in one copy. The roles are the reverse of a convolution's: the
 * input's few pixels are a panel's columns, and the weight's output channels are the rows. */
#include "panels.h"

#include <string.h>

enum {
    MOST_SIDE = 256,
    MOST_FMAS = 32 << 10, /* of vectors, in one product */
    TASK_FLOATS = 16 << 10
};

static bool plan(pt_panels *panels, pt_needs *needs) {
    const pt_problem *p = panels->problem;
    const int64_t m = p->out_channels, k = p->in_channels, n = p->axes[2].in_size;
    if (p->weight.sample == 0 || panels->depthwise || m > MOST_SIDE || k > MOST_SIDE ||
        n > PT_BAND || m * k * pt_ceil_div(n, panels->kernels->lanes) > MOST_FMAS)
        return false;

    pt_stay_alone_if_small(panels);
    const int64_t most = pt_lesser(TASK_FLOATS / (m * k + (m + k) * panels->width),
                                   pt_ceil_div(p->samples, panels->threads));
    panels->batch = pt_greater(most, 1);
    needs->own[PT_PANEL_INPUT] = panels->batch * k * panels->width;
    needs->own[PT_PANEL_WEIGHTS] = panels->batch * m * k;
    needs->own[PT_PANEL_SUMS] = panels->batch * m * panels->width;
    needs->own[PT_PANEL_ROWS] = m;
    return true;
}

/* Returns the samples' weights as float32, with the input channels adjacent. */
static pt_view find_weights(const pt_panel_worker *worker, const pt_lattice *outputs) {
    const pt_panels *panels = worker->panels;
    const pt_problem *p = panels->problem;
    pt_view weight = pt_tensor_view(panels, worker->tensors->weight, &p->weight);
    weight = pt_view_from(&weight, outputs->start);
    if (p->dtype == POLYTAP_FLOAT32 && p->weight_in_channel == 1 &&
        p->weight.channel < INT32_MAX / MOST_SIDE)
        return weight;
    const int64_t m = p->out_channels, k = p->in_channels;
    const pt_view copy = {
        worker->buffers[PT_PANEL_WEIGHTS], POLYTAP_FLOAT32, {0, k, m * k, [PT_WIDTH] = 1}};
    weight.stride[PT_WIDTH] = p->weight_in_channel;
    pt_copy_view(panels->kernels, copy, weight,
                 (int64_t[PT_DIMS]){1, m, outputs->size[PT_SAMPLE], 1, 1, k});
    return copy;
}

static void run_samples(pt_panel_worker *worker, pt_lattice outputs) {
    const pt_panels *panels = worker->panels;
    const pt_problem *p = panels->problem;
    const int64_t m = p->out_channels, k = p->in_channels, n = p->axes[2].in_size,
                  width = panels->width;
    const pt_view weights = find_weights(worker, &outputs);
    int32_t *rows = (int32_t *)worker->buffers[PT_PANEL_ROWS];
    for (int64_t r = 0; r < m; r++) rows[r] = (int32_t)(r * weights.stride[PT_CHANNEL]);

    const pt_view loaded = {
        worker->buffers[PT_PANEL_INPUT], POLYTAP_FLOAT32, {0, width, k * width, [PT_WIDTH] = 1}};
    const pt_view sums = {
        worker->buffers[PT_PANEL_SUMS], POLYTAP_FLOAT32, {0, width, m * width, [PT_WIDTH] = 1}};
    pt_panel_product product = {.rows = rows,
                                .stretches = &(pt_stretch){.depth = (int32_t)k},
                                .row_count = m,
                                .stretch_count = 1,
                                .pitch = width,
                                .prefetch = &worker->prefetch};
    for (int64_t first = 0; first < n; first += width) {
        outputs.start[PT_WIDTH] = first;
        outputs.size[PT_WIDTH] = product.columns = pt_lesser(width, n - first);
        pt_lattice inputs = outputs;
        inputs.size[PT_CHANNEL] = k;
        pt_load_pixels(worker, &inputs, &loaded);
        for (int64_t s = 0; s < outputs.size[PT_SAMPLE]; s++) {
            product.input = (const float *)weights.data + s * weights.stride[PT_SAMPLE];
            product.weight = (const float *)loaded.data + s * loaded.stride[PT_SAMPLE];
            product.sums = (float *)sums.data + s * sums.stride[PT_SAMPLE];
            panels->kernels->panel->multiply(&product);
        }
        pt_store_pixels(worker, &outputs, &sums);
    }
}

static void run_tasks(const void *first, pt_tasks *tasks) {
    pt_panel_worker worker = pt_worker_for(first, tasks);
    const pt_panels *panels = worker.panels;
    const pt_problem *p = panels->problem;

    /* Spare lanes multiply whatever the buffer holds, and subnormals would be slow. */
    memset(worker.buffers[PT_PANEL_INPUT], 0,
           (size_t)panels->buffers[PT_PANEL_INPUT + 1] * sizeof(float));
    for (int64_t task; (task = pt_next_task(tasks)) >= 0;) {
        const int64_t sample = task / p->groups * panels->batch;
        run_samples(&worker,
                    (pt_lattice){{task % p->groups, 0, sample},
                                 {1, 1, 1, 1, 1, 1},
                                 {1, p->out_channels, pt_lesser(panels->batch, p->samples - sample),
                                  1, 1, 1}});
    }
}

static void run(const pt_panel_worker *first) {
    const pt_problem *p = first->panels->problem;
    pt_share_panel_tasks(first, pt_ceil_div(p->samples, first->panels->batch) * p->groups,
                         run_tasks, first);
}

static void explain(const pt_panels *panels, pt_text *lines) {
    pt_append(lines, "small products, each with its input as the panel\nsamples: %lld in a task\n",
              (long long)panels->batch);
}

const pt_way pt_batched_way = {plan, run, explain};
