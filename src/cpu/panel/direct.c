/* A layer as an implicit GEMM: each row is a pixel, and finds its inputs through an offset. */
#include "panels.h"

void pt_sum_panel(const pt_panels *panels, pt_panel_product product, const float *next_weight) {
    const pt_stretch *end = product.stretches + product.stretch_count;
    do {
        const pt_stretch *next = product.stretches;
        for (int64_t depth = 0; next < end && depth < panels->chunk; next++) depth += next->depth;
        product.stretch_count = next - product.stretches;
        const float *coming = next < end ? product.weight + next->weight : next_weight;
        product.prefetch->urgent[0] =
            pt_range_at(coming, 0, coming ? panels->chunk * panels->width : 0);
        panels->kernels->panel->multiply(&product);
        product.stretches = next;
        product.addend = product.sums;
        product.addend_pitch = product.pitch;
    } while (product.stretches < end);
}

typedef struct task {
    int64_t group, first, end; /* its panels */
    pt_box box;
    bool packs; /* the weight has not been packed, and this thread does not hold these panels yet */

    /* Where the input under the box is. Strides are for a step of 1 along the tensor's axes, times
     * the axis's sparsity. */
    const float *input;
    int64_t strides[PT_DIMS];
} task;

/* Products read a float32 tensor in place, if they would find it as they would its copy. */
static bool can_read_in_place(const pt_panels *panels, const pt_lattice *inputs) {
    const pt_problem *p = panels->problem;
    if (p->dtype != POLYTAP_FLOAT32 || p->before.count > 0 || p->input.channel != 1) return false;
    int64_t reach = p->in_channels + (inputs->size[PT_SAMPLE] - 1) * p->input.sample;
    for (int a = 0, dim = PT_DEPTH; a < 3; a++, dim++) {
        const int64_t length = (inputs->size[dim] - 1) * inputs->step[dim];
        if (inputs->start[dim] < 0 || inputs->start[dim] + length >= p->axes[a].in_size)
            return false;
        reach += length * p->input.axis[a];
    }
    return reach <= INT32_MAX && !pt_rows_collide(p->input.axis[2] * p->axes[2].in_step);
}

static pt_lattice inputs_of(const pt_panels *panels, int64_t group, pt_box box) {
    box.start[PT_GROUP] = group;
    box.size[PT_CHANNEL] = panels->problem->in_channels;
    return pt_inputs_of(panels, &box);
}

static void find_input(const pt_panel_worker *worker, task *t) {
    const pt_panels *panels = worker->panels;
    const pt_lattice inputs = inputs_of(panels, t->group, t->box);
    pt_view view = pt_float_view(worker->buffers[PT_PANEL_INPUT], panels->direct.input);
    if (can_read_in_place(panels, &inputs)) {
        view = pt_view_of(worker->tensors->input, POLYTAP_FLOAT32, &panels->problem->input);
        view = pt_view_from(&view, inputs.start);
        for (int i = 0; i < PT_DIMS; i++) view.stride[i] *= inputs.step[i];
    } else pt_load_pixels(worker, &inputs, &view);
    t->input = view.data;
    for (int i = 0; i < PT_DIMS; i++) t->strides[i] = view.stride[i];
}

/* Lists the rows and the stretches of one phase, whose q's are the part `box` of the task's. */
static pt_panel_product start_product(pt_panel_worker *worker, const task *t,
                                      const pt_phases *phases, const pt_box *box) {
    const pt_panels *panels = worker->panels;
    int64_t first = 0, pitch[3], tap_pitch[3];
    for (int a = 0, dim = PT_DEPTH; a < 3; a++, dim++) {
        const pt_axis *axis = &panels->problem->axes[a];
        pitch[a] = axis->in_step / panels->sparsity[a] * t->strides[dim];
        tap_pitch[a] = axis->shift_step / panels->sparsity[a] * t->strides[dim];
        first += (box->start[dim] - t->box.start[dim]) * pitch[a];
        if (phases->at[a].taps > 0)
            first += (phases->at[a].first_shift - panels->first_shift[a]) * t->strides[dim];
    }
    int32_t *rows = (int32_t *)worker->buffers[PT_PANEL_ROWS], *row = rows;
    for (int64_t n = 0; n < box->size[PT_SAMPLE]; n++)
        for (int64_t d = 0; d < box->size[PT_DEPTH]; d++)
            for (int64_t h = 0; h < box->size[PT_HEIGHT]; h++) {
                const int64_t line =
                    first + n * t->strides[PT_SAMPLE] + d * pitch[0] + h * pitch[1];
                for (int64_t w = 0; w < box->size[PT_WIDTH]; w++)
                    *row++ = (int32_t)(line + w * pitch[2]);
            }
    pt_stretch *stretches = (pt_stretch *)worker->buffers[PT_PANEL_STRETCHES];
    return (pt_panel_product){.input = t->input,
                              .rows = rows,
                              .row_count = row - rows,
                              .stretches = stretches,
                              .stretch_count =
                                  pt_list_stretches(panels, phases, tap_pitch, stretches),
                              .prefetch = &worker->prefetch};
}

/* A panel that no other product will use is packed over the last one, which is still in cache. */
static const float *find_panel(const pt_panel_worker *worker, const task *t, int64_t panel) {
    const pt_panels *panels = worker->panels;
    if (worker->tensors->packed_weight) return pt_packed_panel(worker, t->group, panel);
    const bool reused = panels->direct.grid.count > 1 || panels->phases > 1;
    float *own = worker->buffers[PT_PANEL_WEIGHTS] + (reused ? panel - t->first : 0) * panels->size;
    if (t->packs) pt_pack_panel(panels, worker->tensors, t->group, panel, own);
    return own;
}

static void run_phase(pt_panel_worker *worker, task *t, int64_t phase) {
    const pt_panels *panels = worker->panels;
    const int64_t width = panels->width;
    const int64_t end = pt_lesser(t->end * width, panels->problem->out_channels);
    const pt_phases phases = pt_phases_at(panels, phase);
    pt_box box = t->box;
    pt_lattice outputs = pt_outputs_of(panels, &phases, &box);
    if (pt_cells(box.size) == 0) return;
    pt_panel_product product = start_product(worker, t, &phases, &box);

    outputs.start[PT_GROUP] = t->group;
    for (int64_t band = t->first * width; band < end; band += PT_BAND) {
        outputs.start[PT_CHANNEL] = band;
        outputs.size[PT_CHANNEL] = pt_lesser(PT_BAND, end - band);
        float bias[PT_BAND];
        pt_load_bias(worker, t->group, band, bias);
        pt_view sums = {worker->buffers[PT_PANEL_SUMS], POLYTAP_FLOAT32, {0}};
        product.pitch = pt_round_up(outputs.size[PT_CHANNEL], width);
        pt_lay_out_pixels(box.size, product.pitch, sums.stride);
        for (int64_t c = 0; c < outputs.size[PT_CHANNEL]; c += width) {
            product.weight = find_panel(worker, t, (band + c) / width);
            product.columns = pt_lesser(width, end - band - c);
            product.addend = bias + c;
            product.sums = (float *)sums.data + c;
            const bool has_next = band + c + width < end && !t->packs && product.stretch_count > 0;
            pt_sum_panel(panels, product,
                         has_next ? product.weight + panels->size + product.stretches->weight
                                  : NULL);
        }
        pt_store_pixels(worker, &outputs, &sums);
    }
    t->packs = false;
}

/* While a box is multiplied, its outputs and the next box's inputs are prefetched. */
static void look_ahead(pt_panel_worker *worker, const task *t, int64_t index) {
    const pt_panels *panels = worker->panels;
    worker->prefetch.next = worker->prefetch.count = 0;
    if (panels->phases == 1) {
        const pt_phases phases = pt_phases_at(panels, 0);
        pt_box box = t->box;
        box.start[PT_GROUP] = t->group;
        box.start[PT_CHANNEL] = t->first * panels->width;
        box.size[PT_CHANNEL] = pt_lesser(t->end * panels->width, panels->problem->out_channels) -
                               box.start[PT_CHANNEL];
        const pt_lattice outputs = pt_outputs_of(panels, &phases, &box);
        if (pt_cells(box.size) * box.size[PT_CHANNEL] <= panels->cache / 2)
            pt_prefetch_output(worker, &outputs);
    }
    if (index + 1 == panels->direct.grid.count) return;
    const pt_lattice next =
        inputs_of(panels, t->group, pt_grid_box(&panels->direct.grid, index + 1));
    pt_prefetch_input(worker, &next);
}

/* Tasks that follow each other have the same panels, or, if there is only one box, the same input.
 */
static void run_tasks(const void *first, pt_tasks *tasks) {
    pt_panel_worker worker = pt_worker_for(first, tasks);
    const pt_panels *panels = worker.panels;
    const pt_direct *direct = &panels->direct;
    task t = {.group = -1};
    for (int64_t number, last_index = -1; (number = pt_next_task(tasks)) >= 0;) {
        const int64_t index = number % direct->grid.count, share = number / direct->grid.count;
        const int64_t group = share / direct->shares,
                      panel = share % direct->shares * direct->share;
        const bool same_input = group == t.group && index == last_index;
        t.packs |= !worker.tensors->packed_weight && (group != t.group || panel != t.first);
        t.group = group;
        t.first = panel;
        t.end = pt_lesser(panel + direct->share, panels->count);
        t.box = pt_grid_box(&direct->grid, last_index = index);
        if (!same_input) find_input(&worker, &t);
        look_ahead(&worker, &t, index);
        for (int64_t phase = 0; phase < panels->phases; phase++) run_phase(&worker, &t, phase);
    }
}

void pt_run_direct(const pt_panel_worker *first) {
    const pt_panels *panels = first->panels;
    const int64_t tasks =
        panels->problem->groups * panels->direct.shares * panels->direct.grid.count;
    pt_share_panel_tasks(first, tasks, run_tasks, first);
}
