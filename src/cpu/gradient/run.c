#include "cpu/padding.h"
#include "gradient.h"

#include <string.h>

typedef struct task {
    const pt_cpu_gradient *gradient;
    const pt_buffers *tensors;
    float *buffers[PT_GRADIENT_BUFFERS];
    int64_t first[PT_CHANNEL_DIMS], size[PT_CHANNEL_DIMS], rows;
    pt_view sums; /* of the block; its samples are the input channels, and its pixels the taps */
} task;

static void list_rows(const pt_cpu_gradient *g, int32_t *rows) {
    for (int64_t row = 0; row < g->block[PT_INS] * g->taps; row++) {
        int64_t rest = row, offset = 0;
        for (int a = 2; a >= 0; a--) {
            const pt_strands *strands = &g->strands[a];
            const int64_t tap = rest % g->problem->axes[a].kernel;
            rest /= g->problem->axes[a].kernel;
            offset += tap % strands->count * g->strand_pitch[a] +
                      tap / strands->count * strands->hop * g->pitch[PT_DEPTH + a];
        }
        rows[row] = (int32_t)(offset + rest * g->pitch[PT_CHANNEL]);
    }
}

/* ---- Loading ---- */

static void copy_input(const void *context, const pt_lattice *lattice, const pt_view *to) {
    const task *t = context;
    const pt_problem *p = t->gradient->problem;
    const pt_view input = pt_view_of(t->tensors->input, p->dtype, &p->input);
    pt_copy_view(t->gradient->kernels, *to, pt_view_on(&input, lattice), lattice->size);
}

/* Whole strands, even under a box at the edge: dot products read the gaps between its lines. */
static void load_input(const task *t, const pt_box *box) {
    const pt_cpu_gradient *g = t->gradient;
    const pt_problem *p = g->problem;
    pt_lattice lattice = {{t->first[PT_GROUPS], t->first[PT_INS], box->start[PT_SAMPLE]},
                          {1, 1, 1},
                          {t->size[PT_GROUPS], t->size[PT_INS], box->size[PT_SAMPLE]}};
    const int64_t count = g->strands[0].count * g->strands[1].count * g->strands[2].count;
    for (int64_t strand = 0; strand < count; strand++) {
        for (int64_t a = 2, rest = strand; a >= 0; rest /= g->strands[a--].count) {
            const pt_axis *axis = &p->axes[a];
            lattice.start[PT_DEPTH + a] = box->start[PT_DEPTH + a] * axis->in_stride +
                                          rest % g->strands[a].count * axis->dilation -
                                          axis->padding;
            lattice.stride[PT_DEPTH + a] = axis->in_stride;
            lattice.size[PT_DEPTH + a] = g->strands[a].length;
        }
        const pt_view to =
            pt_float_view(t->buffers[PT_GRADIENT_INPUT] + strand * g->strand_pitch[2], g->pitch);
        pt_load_padded(&(pt_loader){g->kernels, p, copy_input, t}, &lattice, &to);
    }
}

/* `count` of the block's output channels, from `channel` on. */
static void load_output(const task *t, pt_box box, int64_t channel, int64_t count,
                        const int64_t pitch[PT_DIMS]) {
    const pt_problem *p = t->gradient->problem;
    const pt_view output = pt_view_of(t->tensors->output, p->dtype, &p->output);
    box.start[PT_GROUP] = t->first[PT_GROUPS], box.size[PT_GROUP] = t->size[PT_GROUPS];
    box.start[PT_CHANNEL] = t->first[PT_OUTS] + channel, box.size[PT_CHANNEL] = count;
    pt_copy_view(t->gradient->kernels, pt_float_view(t->buffers[PT_GRADIENT_OUTPUT], pitch),
                 pt_view_from(&output, box.start), box.size);
}

/* ---- Vectors along the output channels ---- */

/* A stretch for each line of the box, or for each run of lines that have no halo between them. */
static int64_t list_stretches(const pt_cpu_gradient *g, const pt_box *box, pt_stretch *to) {
    const int64_t depth = box->size[PT_WIDTH];
    int64_t count = 0;
    for (int64_t line = 0; line * depth < pt_cells(box->size); line++) {
        int64_t rest = line, input = 0;
        for (int i = PT_HEIGHT; i >= PT_SAMPLE; rest /= box->size[i--])
            input += rest % box->size[i] * g->pitch[i];
        if (count == 0 || to[count - 1].input + to[count - 1].depth != input)
            to[count++] =
                (pt_stretch){(int32_t)input, (int32_t)(line * depth * g->kernels->panel->width), 0};
        to[count - 1].depth += (int32_t)depth;
    }
    return count;
}

static void multiply_panels(const task *t, const pt_box *box) {
    const pt_cpu_gradient *g = t->gradient;
    const int64_t width = g->kernels->panel->width;
    pt_stretch *stretches = (pt_stretch *)t->buffers[PT_GRADIENT_STRETCHES];
    pt_prefetch nothing = {.count = 0};
    pt_panel_product product = {.input = t->buffers[PT_GRADIENT_INPUT],
                                .weight = t->buffers[PT_GRADIENT_OUTPUT],
                                .rows = (const int32_t *)t->buffers[PT_GRADIENT_ROWS],
                                .stretches = stretches,
                                .row_count = t->rows,
                                .stretch_count = list_stretches(g, box, stretches),
                                .pitch = t->sums.stride[PT_WIDTH],
                                .addend_pitch = t->sums.stride[PT_WIDTH],
                                .prefetch = &nothing};
    int64_t pitch[PT_DIMS];
    const size_t bytes = (size_t)pt_lay_out_pixels(box->size, width, pitch) * sizeof(float);
    for (int64_t channel = 0; channel < t->size[PT_OUTS]; channel += width) {
        product.columns = pt_lesser(width, t->size[PT_OUTS] - channel);
        if (product.columns < width) memset(t->buffers[PT_GRADIENT_OUTPUT], 0, bytes);
        load_output(t, *box, channel, product.columns, pitch);
        product.addend = product.sums = (float *)t->sums.data + channel;
        g->kernels->panel->multiply(&product);
    }
}

/* ---- Vectors along the pixels ---- */

/* The output lies as one strand of the input does, with zeros for a halo, so a box is one run. */
static void multiply_planes(const task *t, const pt_box *box) {
    const pt_cpu_gradient *g = t->gradient;
    const int32_t *rows = (const int32_t *)t->buffers[PT_GRADIENT_ROWS];
    pt_dots dots = {.dtype = POLYTAP_FLOAT32,
                    .column_count = t->size[PT_OUTS],
                    .sum_pitch = t->sums.stride[PT_CHANNEL],
                    .depth = 1};
    int64_t pitch[PT_DIMS];
    for (int i = PT_SAMPLE; i < PT_DIMS; i++) {
        pitch[i] = g->pitch[i];
        dots.depth += (box->size[i] - 1) * pitch[i];
    }
    pitch[PT_CHANNEL] = dots.column_pitch = pt_odd_lines(dots.depth);
    pitch[PT_GROUP] = t->size[PT_OUTS] * pitch[PT_CHANNEL];
    if (dots.depth > pt_cells(box->size))
        memset(t->buffers[PT_GRADIENT_OUTPUT], 0,
               (size_t)(t->size[PT_GROUPS] * pitch[PT_GROUP]) * sizeof(float));
    load_output(t, *box, 0, t->size[PT_OUTS], pitch);

    for (int64_t group = 0; group < t->size[PT_GROUPS]; group++) {
        dots.columns = t->buffers[PT_GRADIENT_OUTPUT] + group * pitch[PT_GROUP];
        for (int64_t row = 0, end; row < t->rows; row = end) { /* evenly spaced rows go together */
            dots.row_pitch = row + 1 < t->rows ? rows[row + 1] - rows[row] : 0;
            for (end = row + 1; end < t->rows && rows[end] - rows[end - 1] == dots.row_pitch;)
                end++;
            dots.row_count = end - row;
            dots.rows = t->buffers[PT_GRADIENT_INPUT] + group * g->pitch[PT_GROUP] + rows[row];
            dots.sums = (float *)t->sums.data + group * t->sums.stride[PT_GROUP] + row;
            g->kernels->panel->dots(&dots);
        }
    }
}

/* ---- Tasks ---- */

static void clear_sums(const task *t) {
    const pt_cpu_gradient *g = t->gradient;
    const int64_t lanes = g->thin ? 1 : g->kernels->panel->width / 2;
    const int64_t size[PT_DIMS] = {
        t->size[PT_GROUPS], pt_round_up(t->size[PT_OUTS], lanes), 1, 1, 1, t->rows};
    pt_clear_view(g->kernels, t->sums, size);
}

static void run_task(task *t, int64_t index) {
    const pt_cpu_gradient *g = t->gradient;
    for (int i = PT_OUTS; i >= PT_GROUPS; index /= g->blocks[i--]) {
        t->first[i] = index % g->blocks[i] * g->block[i];
        t->size[i] = pt_lesser(g->block[i], g->size[i] - t->first[i]);
    }
    const int64_t part = index, parts = g->sums.parts, boxes = g->grid.count;
    t->rows = t->size[PT_INS] * g->taps;
    t->sums = pt_view_of((float *)t->tensors->workspace + part * g->sums.strides.sample,
                         POLYTAP_FLOAT32, &g->sums.strides);
    t->sums.stride[PT_SAMPLE] = g->sums.in_channel;
    t->sums = pt_view_from(
        &t->sums, (int64_t[PT_DIMS]){t->first[PT_GROUPS], t->first[PT_OUTS], t->first[PT_INS]});
    clear_sums(t);

    const int64_t each = boxes / parts, longer = boxes % parts;
    const int64_t first = part * each + pt_lesser(part, longer);
    for (int64_t i = first; i < first + each + (part < longer); i++) {
        const pt_box box = pt_grid_box(&g->grid, i);
        load_input(t, &box);
        (g->thin ? multiply_planes : multiply_panels)(t, &box);
    }
}

static void take_tasks(const void *context, pt_tasks *tasks) {
    task t = *(const task *)context;
    const pt_cpu_gradient *g = t.gradient;
    float *own = pt_aligned_workspace(t.tensors) + g->scratch +
                 tasks->thread * g->buffers[PT_GRADIENT_BUFFERS];
    for (int i = 0; i < PT_GRADIENT_BUFFERS; i++) t.buffers[i] = own + g->buffers[i];
    list_rows(g, (int32_t *)t.buffers[PT_GRADIENT_ROWS]);
    for (int64_t index; (index = pt_next_task(tasks)) >= 0;) run_task(&t, index);
}

void pt_run_cpu_gradient(const pt_cpu_gradient *g, const pt_buffers *tensors) {
    pt_share_tasks(g->threads, g->sums.parts * pt_volume(g->blocks),
                   (pt_queue *)(pt_aligned_workspace(tensors) + g->queues), take_tasks,
                   &(task){.gradient = g, .tensors = tensors});
    pt_cpu_run_passes(g->adding,
                      &(pt_buffers){.input = tensors->workspace,
                                    .output = (void *)tensors->weight,
                                    .workspace = (float *)tensors->workspace + g->queues});
}
