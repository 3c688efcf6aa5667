/* A layer as an implicit GEMM: each row is a pixel, and finds its inputs through an offset. */
#include "panels.h"

#include <string.h>

typedef void multiplier(const pt_panel_product *product);

static multiplier *choose_multiplier(const pt_panels *panels, int64_t columns) {
    const pt_panel_kernels *kernels = panels->kernels->panel;
    if (panels->depthwise) return kernels->multiply_depthwise;
    if (panels->pairs) return kernels->multiply_pairs;
    /* With an even depth all stretches are even, however a box joins its taps. */
    const bool half = 2 * columns <= panels->width && panels->depth % 2 == 0;
    return half && kernels->multiply_half ? kernels->multiply_half : kernels->multiply;
}

void pt_sum_panel(const pt_panels *panels, pt_panel_product product, const float *next_weight) {
    multiplier *multiply = choose_multiplier(panels, product.columns);
    const pt_stretch *end = product.stretches + product.stretch_count;
    do {
        const pt_stretch *next = product.stretches;
        for (int64_t depth = 0; next < end && depth < panels->chunk; next++) depth += next->depth;
        product.stretch_count = next - product.stretches;
        const float *coming = next < end ? product.weight + next->weight : next_weight;
        product.prefetch->urgent[0] = pt_range_at(
            coming, 0, coming && !panels->depthwise ? panels->chunk * panels->width : 0);
        multiply(&product);
        product.stretches = next;
        product.addend = product.sums;
        product.addend_pitch = product.pitch;
    } while (product.stretches < end);
}

/* Some boxes of some groups. Unless the plan has rounds, that is all of them. */
typedef struct round_of_boxes {
    const pt_panel_worker *first;
    int64_t group, box, boxes;
} round_of_boxes;

typedef struct task {
    int64_t group, first, end; /* its panels */
    pt_box box;
    bool packs; /* the weight has not been packed, and this thread does not hold these panels yet */

    /* The input under the box, and the floats between the pixels of it that are read. If it is
     * narrow, it holds single bfloat16s, and the strides count those. */
    const void *input;
    int64_t strides[PT_DIMS];
    bool narrow;
    bool padded;    /* it is the tensor itself, although the box reads padding too */
    int64_t origin; /* of the box's first tap, from `input`: negative if that is padding */
} task;

/* Whether the next tap along a depthwise layer's row reads what the next pixel does. */
static bool can_slide(const pt_panels *panels, const pt_box *box) {
    const pt_axis *row = &panels->problem->axes[2];
    return panels->depthwise && row->shift_stride == row->in_stride &&
           box->size[PT_WIDTH] >= PT_SHORTEST_LINE && panels->kernel <= panels->chunk;
}

/* Whether products can load and store the layer's bfloat16s themselves. */
static bool narrows(const pt_panels *panels) {
    return panels->kernels->narrows && panels->problem->dtype == POLYTAP_BFLOAT16;
}

/* With one phase, sliding products take all of a box. Only they can widen their inputs, or supply
 * the padding's zeros. */
static bool only_slides(const pt_panels *panels, const pt_box *box) {
    return panels->phases == 1 && !panels->fills_holes && can_slide(panels, box);
}

static bool can_read_narrow(const pt_panels *panels, const pt_box *box) {
    return narrows(panels) && only_slides(panels, box);
}

static bool reads_padding(const pt_panels *panels, const pt_lattice *inputs) {
    for (int a = 0, dim = PT_DEPTH; a < 3; a++, dim++) {
        const int64_t last = inputs->start[dim] + (inputs->size[dim] - 1) * inputs->stride[dim];
        if (inputs->start[dim] < 0 || last >= panels->problem->axes[a].in_size) return true;
    }
    return false;
}

/* Products read a tensor in place, if they would find it as they would its copy. */
static bool can_read_in_place(const pt_panels *panels, const pt_view *input, const pt_box *box,
                              const pt_lattice *inputs) {
    const pt_problem *p = panels->problem;
    const int64_t in_a_float = panels->pairs ? 2 : 1;
    if (p->before.count > 0 || input->stride[PT_CHANNEL] != 1) return false;
    if (p->dtype != POLYTAP_FLOAT32 && !can_read_narrow(panels, box) &&
        !(panels->pairs && (uintptr_t)input->data % sizeof(float) == 0))
        return false;
    if (panels->depthwise && inputs->size[PT_CHANNEL] % (panels->width / 2) != 0) return false;
    if (reads_padding(panels, inputs) && !(only_slides(panels, box) && pt_can_skip_padding(panels)))
        return false;
    int64_t reach = 0;
    for (int i = 0; i < PT_DIMS; i++) {
        if (i != PT_CHANNEL && input->stride[i] % in_a_float != 0) return false;
        reach += (inputs->size[i] - 1) * inputs->stride[i] * input->stride[i];
    }
    return reach <= INT32_MAX &&
           !pt_pixels_collide(panels, input->stride[PT_WIDTH] * p->axes[2].in_stride *
                                          pt_dtype_bytes(p->dtype) / 4);
}

static pt_lattice inputs_of(const pt_panels *panels, const task *t, pt_box box) {
    box.start[PT_GROUP] = t->group;
    box.size[PT_CHANNEL] = panels->problem->in_channels;
    if (panels->depthwise) {
        box.start[PT_CHANNEL] = t->first * panels->width;
        box.size[PT_CHANNEL] =
            pt_lesser(t->end * panels->width, panels->outputs) - box.start[PT_CHANNEL];
    }
    return pt_inputs_of(panels, &box);
}

static void load_copy(const pt_panel_worker *worker, const pt_lattice *inputs, void *to) {
    const pt_panels *panels = worker->panels;
    pt_view copy = {to, panels->pairs ? POLYTAP_BFLOAT16 : POLYTAP_FLOAT32, {0, 1}};
    for (int i = PT_SAMPLE; i < PT_DIMS; i++)
        copy.stride[i] = panels->direct.input[i] * (panels->pairs ? 2 : 1);
    pt_load_pixels(worker, inputs, &copy);
}

static void use_copy(const pt_panels *panels, task *t, const float *copy) {
    t->input = copy;
    memcpy(t->strides, panels->direct.input, sizeof t->strides);
}

static float *shared_copy(const round_of_boxes *round, int64_t index) {
    const pt_direct *direct = &round->first->panels->direct;
    return round->first->workspace + direct->shared + (index - round->box) * direct->box_pitch;
}

static void find_input(const pt_panel_worker *worker, task *t) {
    const pt_panels *panels = worker->panels;
    const int64_t in_a_float = panels->pairs ? 2 : 1;
    const pt_lattice inputs = inputs_of(panels, t, t->box);
    const pt_view input = pt_tensor_view(panels, worker->tensors->input, &panels->problem->input);
    const bool in_place = can_read_in_place(panels, &input, &t->box, &inputs);
    t->narrow = in_place && can_read_narrow(panels, &t->box);
    t->padded = in_place && reads_padding(panels, &inputs);
    t->origin = 0;
    if (in_place) {
        pt_lattice inside = inputs;
        for (int dim = PT_DEPTH; dim < PT_DIMS; dim++) {
            inside.start[dim] = pt_greater(inputs.start[dim], 0);
            t->origin += (inputs.start[dim] - inside.start[dim]) * input.stride[dim];
        }
        t->input = pt_view_from(&input, inside.start).data;
        for (int i = 0; i < PT_DIMS; i++)
            t->strides[i] = input.stride[i] * inputs.stride[i] / in_a_float;
        return;
    }
    load_copy(worker, &inputs, worker->buffers[PT_PANEL_INPUT]);
    use_copy(panels, t, worker->buffers[PT_PANEL_INPUT]);
}

/* Lists the rows and the stretches of one phase, whose q's are the part `box` of the task's. */
static pt_panel_product start_product(pt_panel_worker *worker, const task *t,
                                      const pt_phases *phases, const pt_box *box) {
    const pt_panels *panels = worker->panels;
    int64_t first = t->origin, pitch[3], tap_pitch[3];
    for (int a = 0, dim = PT_DEPTH; a < 3; a++, dim++) {
        const pt_axis *axis = &panels->problem->axes[a];
        pitch[a] = axis->in_stride / panels->sparsity[a] * t->strides[dim];
        tap_pitch[a] = axis->shift_stride / panels->sparsity[a] * t->strides[dim];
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
    return (pt_panel_product){.rows = rows,
                              .row_count = row - rows,
                              .stretches = stretches,
                              .stretch_count =
                                  pt_list_stretches(panels, phases, tap_pitch, stretches),
                              .prefetch = &worker->prefetch};
}

/* A panel that no other product will use is packed over the last one, which is still in cache. */
static const float *find_panel(const pt_panel_worker *worker, const task *t, int64_t panel) {
    const pt_panels *panels = worker->panels;
    if (panels->packed) return pt_packed_panel(worker, t->group, panel);
    const bool reused = panels->direct.grid.count > 1 || panels->phases > 1 || panels->depthwise;
    float *own = worker->buffers[PT_PANEL_WEIGHTS] + (reused ? panel - t->first : 0) * panels->size;
    if (t->packs)
        pt_pack_panel(panels, worker->tensors, t->box.start[PT_SAMPLE], t->group, panel, own);
    return own;
}

/* Products write the output itself, if it needs nothing more done and they can reach it with one
 * pitch, from the dimension `finest` outwards. A sum of several chunks would read it back. */
static bool can_write_in_place(const pt_panels *panels, const pt_view *output,
                               const int64_t size[PT_DIMS], int finest) {
    if (panels->problem->then.count > 0 || (output->dtype != POLYTAP_FLOAT32 && !narrows(panels)) ||
        output->stride[PT_CHANNEL] != 1 || size[PT_CHANNEL] % (panels->width / 2) != 0 ||
        panels->kernel * panels->depth > panels->chunk)
        return false;
    int64_t next = output->stride[finest];
    for (int i = finest; i >= PT_SAMPLE; next *= size[i--])
        if (size[i] > 1 && output->stride[i] != next) return false;
    return true;
}

static void run_phase(pt_panel_worker *worker, task *t, int64_t phase) {
    const pt_panels *panels = worker->panels;
    const int64_t width = panels->width;
    const int64_t end = pt_lesser(t->end * width, panels->outputs);
    const pt_phases phases = pt_phases_at(panels, phase);
    pt_box box = t->box;
    pt_lattice outputs = pt_outputs_of(panels, &phases, &box);
    if (pt_cells(box.size) == 0) return;
    pt_panel_product product = start_product(worker, t, &phases, &box);
    const bool slides = can_slide(panels, &box);
    pt_edges edges;
    if (t->padded) pt_find_edges(panels, &box, &edges);
    const pt_view output =
        pt_tensor_view(panels, worker->tensors->output, &panels->problem->output);

    outputs.start[PT_GROUP] = t->group;
    for (int64_t band = t->first * width; band < end; band += PT_BAND) {
        outputs.start[PT_CHANNEL] = band;
        outputs.size[PT_CHANNEL] = pt_lesser(PT_BAND, end - band);
        float bias[PT_BAND];
        pt_load_bias(worker, t->group, band, bias);
        pt_view sums = {worker->buffers[PT_PANEL_SUMS], POLYTAP_FLOAT32, {0}};
        pt_lay_out_pixels(box.size, pt_round_up(outputs.size[PT_CHANNEL], width), sums.stride);
        const pt_view target = pt_view_on(&output, &outputs);
        const bool in_place =
            can_write_in_place(panels, &target, outputs.size, slides ? PT_HEIGHT : PT_WIDTH);
        if (in_place) sums = target;
        const bool narrow = sums.dtype == POLYTAP_BFLOAT16;
        product.pitch = sums.stride[PT_WIDTH];
        for (int64_t c = 0; c < outputs.size[PT_CHANNEL]; c += width) {
            product.weight = find_panel(worker, t, (band + c) / width);
            product.columns = pt_lesser(width, end - band - c);
            product.addend = slides || panels->problem->has_bias ? bias + c : NULL;
            const int64_t column = panels->depthwise ? band + c - t->first * width : 0;
            product.input = t->narrow ? NULL : (const float *)t->input + column;
            product.sums = narrow ? NULL : (float *)sums.data + c;
            product.narrow_sums = narrow ? (uint16_t *)sums.data + c : NULL;
            const bool has_next = band + c + width < end && !t->packs && product.stretch_count > 0;
            if (slides)
                panels->kernels->panel->slide_lines(
                    &product, &(pt_lines){box.size[PT_WIDTH], phases.at[2].taps,
                                          product.rows[1] - product.rows[0], sums.stride[PT_HEIGHT],
                                          t->narrow ? (const uint16_t *)t->input + column : NULL,
                                          t->padded ? &edges : NULL});
            else
                pt_sum_panel(panels, product,
                             has_next ? product.weight + panels->size + product.stretches->weight
                                      : NULL);
        }
        if (!in_place) pt_store_pixels(worker, &outputs, &sums);
    }
    t->packs = false;
}

/* Gives all of a box's outputs the value of a hole. */
static void fill_holes(const pt_panel_worker *worker, const task *t) {
    const pt_panels *panels = worker->panels;
    pt_lattice outputs = {
        {t->group, 0, t->box.start[PT_SAMPLE]}, {1, 1, 1, 1, 1, 1}, {1, 0, t->box.size[PT_SAMPLE]}};
    for (int a = 0, dim = PT_DEPTH; a < 3; a++, dim++) {
        const pt_axis *axis = &panels->problem->axes[a];
        const int64_t start = axis->origin + t->box.start[dim] * axis->out_stride;
        outputs.start[dim] = pt_greater(start, 0);
        outputs.size[dim] = pt_lesser(start + t->box.size[dim] * axis->out_stride, axis->out_size) -
                            outputs.start[dim];
    }
    const int64_t end = pt_lesser(t->end * panels->width, panels->outputs);
    for (int64_t band = t->first * panels->width; band < end; band += PT_BAND) {
        float bias[PT_BAND];
        pt_load_bias(worker, t->group, band, bias);
        outputs.start[PT_CHANNEL] = band;
        outputs.size[PT_CHANNEL] = pt_lesser(PT_BAND, end - band);
        pt_store_pixels(worker, &outputs, &(pt_view){bias, POLYTAP_FLOAT32, {0, 1}});
    }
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
        box.size[PT_CHANNEL] =
            pt_lesser(t->end * panels->width, panels->outputs) - box.start[PT_CHANNEL];
        const pt_lattice outputs = pt_outputs_of(panels, &phases, &box);
        if (pt_cells(box.size) * box.size[PT_CHANNEL] <= panels->cache / 2)
            pt_prefetch_output(worker, &outputs);
    }
    if (index + 1 == panels->direct.grid.count || panels->direct.round > 0) return;
    const pt_lattice next = inputs_of(panels, t, pt_grid_box(&panels->direct.grid, index + 1));
    pt_prefetch_input(worker, &next);
}

static void run_phases(pt_panel_worker *worker, task *t) {
    for (int64_t phase = 0; phase < worker->panels->phases; phase++) run_phase(worker, t, phase);
}

/* The q's of a box that read no padding. */
static pt_box interior_of(const pt_panels *panels, pt_box box) {
    for (int a = 0, dim = PT_DEPTH; a < 3; a++, dim++) {
        const pt_axis *axis = &panels->problem->axes[a];
        const int64_t first = pt_ceil_div(pt_greater(-panels->first_shift[a], 0), axis->in_stride);
        const int64_t room = axis->in_size - panels->first_shift[a] - panels->span[a];
        const int64_t end = pt_lesser(pt_ceil_div(pt_greater(room, 0), axis->in_stride),
                                      box.start[dim] + box.size[dim]);
        box.start[dim] = pt_greater(box.start[dim], first);
        box.size[dim] = pt_greater(end - box.start[dim], 0);
    }
    return box;
}

static void run_part(pt_panel_worker *worker, task *t, const pt_box *part) {
    if (pt_cells(part->size) == 0) return;
    t->box = *part;
    find_input(worker, t);
    run_phases(worker, t);
}

/* Copying a depthwise layer's input takes as long as multiplying it. So if a box cannot be read
 * in place because of its padding, only the borders that read that are copied. */
static void run_depthwise(pt_panel_worker *worker, task *t) {
    enum { SHORTEST_INTERIOR = 16 }; /* pixels along the row, which repay starting each border */
    const pt_panels *panels = worker->panels;
    const pt_view input = pt_tensor_view(panels, worker->tensors->input, &panels->problem->input);
    const pt_box interior = interior_of(panels, t->box);
    const pt_lattice inputs = inputs_of(panels, t, interior);
    pt_box rest = t->box;
    const pt_lattice all = inputs_of(panels, t, t->box);
    const bool splits = !can_read_in_place(panels, &input, &t->box, &all) &&
                        pt_cells(interior.size) > 0 &&
                        interior.size[PT_WIDTH] >= SHORTEST_INTERIOR &&
                        can_read_in_place(panels, &input, &interior, &inputs);
    for (int dim = PT_DEPTH; splits && dim < PT_DIMS; dim++) {
        pt_box before = rest, after = rest;
        before.size[dim] = interior.start[dim] - rest.start[dim];
        after.start[dim] = interior.start[dim] + interior.size[dim];
        after.size[dim] -= before.size[dim] + interior.size[dim];
        run_part(worker, t, &before);
        run_part(worker, t, &after);
        rest.start[dim] = interior.start[dim];
        rest.size[dim] = interior.size[dim];
    }
    run_part(worker, t, &rest);
}

/* Consecutive tasks have the same panels or, if there is only one box, the same input. */
static void run_tasks(const void *context, pt_tasks *tasks) {
    const round_of_boxes *round = context;
    pt_panel_worker worker = pt_worker_for(round->first, tasks);
    const pt_panels *panels = worker.panels;
    const pt_direct *direct = &panels->direct;

    /* Spare lanes multiply whatever the buffer holds, and subnormals would be slow. */
    if (panels->depthwise && panels->outputs % panels->width != 0)
        memset(worker.buffers[PT_PANEL_INPUT], 0,
               (size_t)panels->buffers[PT_PANEL_INPUT + 1] * sizeof(float));

    task t = {.group = -1};
    for (int64_t number, last_index = -1; (number = pt_next_task(tasks)) >= 0;) {
        const int64_t index = round->box + number % round->boxes, share = number / round->boxes;
        const int64_t group = round->group + share / direct->shares;
        const int64_t panel = share % direct->shares * direct->share;
        const pt_box box = pt_grid_box(&direct->grid, index);
        const bool same_input = group == t.group && index == last_index;
        const bool same_weights =
            group == t.group && panel == t.first &&
            (panels->problem->weight.sample == 0 || box.start[PT_SAMPLE] == t.box.start[PT_SAMPLE]);
        t.packs |= !panels->packed && !same_weights;
        t.group = group;
        t.first = panel;
        t.end = pt_lesser(panel + direct->share, panels->count);
        t.box = box;
        last_index = index;
        if (direct->round > 0) use_copy(panels, &t, shared_copy(round, index));
        else if (!same_input && !panels->depthwise) find_input(&worker, &t);
        look_ahead(&worker, &t, index);
        if (panels->fills_holes) fill_holes(&worker, &t);
        if (panels->depthwise) run_depthwise(&worker, &t);
        else run_phases(&worker, &t);
    }
}

static void load_round(const void *context, pt_tasks *tasks) {
    const round_of_boxes *round = context;
    const pt_panel_worker worker = pt_worker_for(round->first, tasks);
    const pt_panels *panels = worker.panels;
    for (int64_t number; (number = pt_next_task(tasks)) >= 0;) {
        const pt_box box = pt_grid_box(&panels->direct.grid, round->box + number);
        const pt_lattice inputs = inputs_of(panels, &(task){.group = round->group}, box);
        load_copy(&worker, &inputs, shared_copy(round, round->box + number));
    }
}

void pt_run_direct(const pt_panel_worker *first) {
    const pt_panels *panels = first->panels;
    const pt_direct *direct = &panels->direct;
    round_of_boxes round = {first, .boxes = direct->grid.count};
    if (direct->round == 0) {
        pt_share_panel_tasks(first, panels->groups * direct->shares * round.boxes, run_tasks,
                             &round);
        return;
    }
    for (; round.group < panels->groups; round.group++) {
        for (round.box = 0; round.box < direct->grid.count; round.box += direct->round) {
            round.boxes = pt_lesser(direct->round, direct->grid.count - round.box);
            pt_share_panel_tasks(first, round.boxes, load_round, &round);
            pt_share_panel_tasks(first, direct->shares * round.boxes, run_tasks, &round);
        }
    }
}
