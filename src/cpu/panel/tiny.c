/* A batch of matrix products so small that one would leave most of a vector empty. Each lane takes
 * a sample instead: both operands are transposed, and multiplied as a depthwise layer's are. */
#include "panels.h"

#include <string.h>

enum {
    MOST_ELEMENTS = 96, /* in one sample's three matrices; transposing more costs what it saves */
    MOST_PIXELS = 7,    /* more fill enough of a vector by themselves */
    TASK_FLOATS = 4096
};

static bool plan(pt_panels *panels, pt_needs *needs) {
    const pt_problem *p = panels->problem;
    const int64_t m = p->out_channels, k = p->in_channels, n = p->axes[2].in_size;
    if (p->weight.sample == 0 || panels->depthwise || p->samples < panels->width ||
        n > MOST_PIXELS || pt_greater(m, k) > MOST_ELEMENTS)
        return false;
    const int64_t elements = m * k + k * n + m * n;
    if (elements > MOST_ELEMENTS) return false;

    pt_stay_alone_if_small(panels);
    const int64_t most =
        pt_lesser(TASK_FLOATS / elements, pt_ceil_div(p->samples, panels->threads));
    panels->batch = pt_round_up(most, panels->width);
    needs->own[PT_PANEL_INPUT] = k * n * panels->batch;
    needs->own[PT_PANEL_WEIGHTS] = m * k * panels->batch;
    needs->own[PT_PANEL_SUMS] = m * n * panels->batch;
    return true;
}

/* A buffer for a task's matrices, with their samples adjacent. It keeps the order of the tensor's
 * other two dimensions, so that one transpose moves them both. */
static pt_view across_samples(const pt_panel_worker *worker, int buffer, const pt_view *tensor,
                              int64_t channels, int64_t width) {
    const int64_t batch = worker->panels->batch;
    const bool by_rows = tensor->stride[PT_CHANNEL] > tensor->stride[PT_WIDTH];
    return (pt_view){worker->buffers[buffer],
                     POLYTAP_FLOAT32,
                     {[PT_CHANNEL] = by_rows ? width * batch : batch,
                      [PT_SAMPLE] = 1,
                      [PT_WIDTH] = by_rows ? batch : channels * batch}};
}

/* One pixel of one panel of samples at a time, with the output channels as the rows. */
static void multiply(pt_panel_worker *worker, const pt_view *weights, const pt_view *inputs,
                     const pt_view *sums, const pt_lattice *outputs) {
    const pt_panels *panels = worker->panels;
    const int64_t samples = outputs->size[PT_SAMPLE];
    int32_t rows[MOST_ELEMENTS];
    pt_stretch terms[MOST_ELEMENTS];
    pt_panel_product product = {.rows = rows,
                                .stretches = terms,
                                .row_count = outputs->size[PT_CHANNEL],
                                .stretch_count = panels->problem->in_channels,
                                .pitch = sums->stride[PT_CHANNEL],
                                .prefetch = &worker->prefetch};
    for (int64_t r = 0; r < product.row_count; r++)
        rows[r] = (int32_t)(r * weights->stride[PT_CHANNEL]);
    for (int64_t i = 0; i < product.stretch_count; i++)
        terms[i] = (pt_stretch){(int32_t)(i * weights->stride[PT_WIDTH]),
                                (int32_t)(i * inputs->stride[PT_CHANNEL]), 1};
    for (int64_t s = 0; s < samples; s += panels->width)
        for (int64_t pixel = 0; pixel < outputs->size[PT_WIDTH]; pixel++) {
            product.input = (const float *)weights->data + s;
            product.weight = (const float *)inputs->data + pixel * inputs->stride[PT_WIDTH] + s;
            product.sums = (float *)sums->data + pixel * sums->stride[PT_WIDTH] + s;
            product.columns = pt_lesser(panels->width, samples - s);
            panels->kernels->panel->multiply_depthwise(&product);
        }
}

static void run_samples(pt_panel_worker *worker, const pt_lattice *outputs) {
    const pt_panels *panels = worker->panels;
    const pt_problem *p = panels->problem;
    const int64_t m = p->out_channels, k = p->in_channels, n = p->axes[2].in_size;
    pt_view weight = pt_tensor_view(panels, worker->tensors->weight, &p->weight);
    weight = pt_view_from(&weight, outputs->start);
    weight.stride[PT_WIDTH] = p->weight_in_channel;
    const pt_view input = pt_tensor_view(panels, worker->tensors->input, &p->input),
                  output = pt_tensor_view(panels, worker->tensors->output, &p->output);
    const pt_view weights = across_samples(worker, PT_PANEL_WEIGHTS, &weight, m, k),
                  inputs = across_samples(worker, PT_PANEL_INPUT, &input, k, n),
                  sums = across_samples(worker, PT_PANEL_SUMS, &output, m, n);

    pt_copy_view(panels->kernels, weights, weight,
                 (int64_t[PT_DIMS]){1, m, outputs->size[PT_SAMPLE], 1, 1, k});
    pt_lattice read = *outputs;
    read.size[PT_CHANNEL] = k;
    pt_load_pixels(worker, &read, &inputs);
    multiply(worker, &weights, &inputs, &sums, outputs);
    pt_store_pixels(worker, outputs, &sums);
}

static void run_tasks(const void *first, pt_tasks *tasks) {
    pt_panel_worker worker = pt_worker_for(first, tasks);
    const pt_panels *panels = worker.panels;
    const pt_problem *p = panels->problem;

    /* Spare lanes multiply whatever the buffers hold, and subnormals would be slow. */
    memset(worker.buffers[PT_PANEL_INPUT], 0,
           (size_t)panels->buffers[PT_PANEL_WEIGHTS + 1] * sizeof(float));
    for (int64_t task; (task = pt_next_task(tasks)) >= 0;) {
        const int64_t sample = task / p->groups * panels->batch;
        const int64_t samples = pt_lesser(panels->batch, p->samples - sample);
        run_samples(&worker,
                    &(pt_lattice){{task % p->groups, 0, sample},
                                  {1, 1, 1, 1, 1, 1},
                                  {1, p->out_channels, samples, 1, 1, p->axes[2].in_size}});
    }
}

static void run(const pt_panel_worker *first) {
    const pt_problem *p = first->panels->problem;
    pt_share_panel_tasks(first, pt_ceil_div(p->samples, first->panels->batch) * p->groups,
                         run_tasks, first);
}

static void explain(const pt_panels *panels, pt_text *lines) {
    pt_append(lines, "tiny products, one in each lane\nsamples: %lld in a task\n",
              (long long)panels->batch);
}

const pt_way pt_tiny_way = {plan, run, explain};
