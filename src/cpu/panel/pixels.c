/* Moving pixels between the tensors and a thread's buffers. Padding, layouts, types and pointwise
 * steps all end here. */
#include "core/steps.h"
#include "cpu/padding.h"
#include "panels.h"

static pt_view parameter_of(const pt_panel_worker *worker, const pt_parameter *parameter) {
    return pt_regroup(worker->panels, pt_view_of_parameter(worker->tensors, parameter));
}

/* ---- Strips: some channels of some pixels of one line ---- */

typedef struct strip {
    const pt_panel_worker *worker;
    int64_t channels, pixels;
} strip;

/* Whether the step kernels can work on the memory as it is. */
static bool is_plain(const pt_view *view) {
    return view->dtype == POLYTAP_FLOAT32 && view->stride[PT_CHANNEL] == 1;
}

static pt_view spare_strip(const strip *s, int which) {
    return (pt_view){s->worker->buffers[PT_PANEL_STRIPS] + which * PT_STRIP,
                     POLYTAP_FLOAT32,
                     {[PT_CHANNEL] = 1, [PT_WIDTH] = s->channels}};
}

static void copy_strip(const strip *s, const pt_view *to, const pt_view *from, int64_t pixels) {
    pt_copy_view(s->worker->panels->kernels, *to, *from,
                 (int64_t[PT_DIMS]){1, s->channels, 1, 1, 1, pixels});
}

/* The strip itself, or a plain copy in a spare one. */
static pt_view make_plain(const strip *s, const pt_view *view, int spare) {
    if (is_plain(view)) return *view;
    pt_view copy = spare_strip(s, spare);
    const bool repeats = view->stride[PT_WIDTH] == 0;
    copy_strip(s, &copy, view, repeats ? 1 : s->pixels);
    if (repeats) copy.stride[PT_WIDTH] = 0;
    return copy;
}

static void apply_step(const strip *s, const pt_step *step, const pt_lattice *where,
                       const pt_view *to, const pt_view *from) {
    const pt_parameter *parameters = step->parameters;
    pt_arguments arguments = {{parameters[0].constant, parameters[1].constant}, {NULL}};
    pt_rows rows = {to->data,    from->data,           s->pixels,
                    s->channels, to->stride[PT_WIDTH], from->stride[PT_WIDTH],
                    {0}};
    bool dense = rows.to_pitch == rows.width && rows.from_pitch == rows.width;

    /* Parameters that are tensors come first. */
    const int count = parameters[0].operand < 0 ? 0 : pt_pointwise_by_kind(step->kind)->parameters;
    for (int i = 0; i < count; i++) {
        const pt_view all = parameter_of(s->worker, &parameters[i]);
        const pt_view part = pt_view_on(&all, where), plain = make_plain(s, &part, 1 + i);
        arguments.each[i] = arguments.each[1] = plain.data;
        rows.each_pitch[i] = rows.each_pitch[1] = plain.stride[PT_WIDTH];
        dense &= plain.stride[PT_WIDTH] == rows.width;
    }
    if (dense) {
        rows.width *= rows.count;
        rows.count = 1;
    }
    s->worker->panels->kernels->step_rows(step->kind, &arguments, &rows);
}

/* The first step reads the source itself, and the last writes the target, if they are plain. So an
 * operand that is also the output is read before it is written. */
static void move_strip(const strip *s, const pt_steps *steps, const pt_lattice *where,
                       const pt_view *to, const pt_view *from) {
    const pt_view spare = spare_strip(s, 0);
    pt_view values = *from;
    if (!is_plain(from)) {
        copy_strip(s, &spare, from, s->pixels);
        values = spare;
    }
    for (int i = 0; i < steps->count; i++) {
        const pt_view *next = i == steps->count - 1 && is_plain(to) ? to : &spare;
        apply_step(s, &steps->at[i], where, next, &values);
        values = *next;
    }
    if (values.data != to->data) copy_strip(s, to, &values, s->pixels);
}

/* ---- Lattices ---- */

/* `to` and `from` start at the lattice's first element, and have its steps. */
static void move_pixels(const pt_panel_worker *worker, const pt_steps *steps,
                        const pt_lattice *lattice, const pt_view *to, const pt_view *from) {
    const int64_t *size = lattice->size;
    if (steps->count == 0) {
        pt_copy_view(worker->panels->kernels, *to, *from, size);
        return;
    }
    /* A strip is long in the direction in which the tensor is contiguous. */
    const bool channels_last = to->stride[PT_CHANNEL] == 1 && from->stride[PT_CHANNEL] == 1;
    const int64_t channels = pt_lesser(size[PT_CHANNEL], (channels_last ? 16 : 1) * PT_LINE);
    const int64_t tile[PT_DIMS] = {1, channels, 1, 1, 1, PT_STRIP / channels};
    static const int order[] = {PT_CHANNEL, PT_WIDTH, PT_HEIGHT, PT_DEPTH, PT_SAMPLE};
    int64_t at[PT_DIMS] = {0};
    for (int i = 0; i < PT_COUNT(order);) {
        const strip s = {worker, pt_lesser(channels, size[PT_CHANNEL] - at[PT_CHANNEL]),
                         pt_lesser(tile[PT_WIDTH], size[PT_WIDTH] - at[PT_WIDTH])};
        pt_lattice where = *lattice;
        for (int d = 0; d < PT_DIMS; d++) where.start[d] += at[d] * where.stride[d];
        const pt_view target = pt_view_from(to, at), source = pt_view_from(from, at);
        move_strip(&s, steps, &where, &target, &source);
        for (i = 0; i < PT_COUNT(order) && (at[order[i]] += tile[order[i]]) >= size[order[i]]; i++)
            at[order[i]] = 0;
    }
}

static pt_view input_of(const pt_panel_worker *worker) {
    return pt_tensor_view(worker->panels, worker->tensors->input, &worker->panels->problem->input);
}

static pt_view output_of(const pt_panel_worker *worker) {
    return pt_tensor_view(worker->panels, worker->tensors->output,
                          &worker->panels->problem->output);
}

static void move_input(const void *worker, const pt_lattice *lattice, const pt_view *to) {
    const pt_view input = input_of(worker), from = pt_view_on(&input, lattice);
    move_pixels(worker, &((const pt_panel_worker *)worker)->panels->problem->before, lattice, to,
                &from);
}

void pt_load_pixels(const pt_panel_worker *worker, const pt_lattice *lattice, const pt_view *to) {
    const pt_panels *panels = worker->panels;
    pt_load_padded(&(pt_loader){panels->kernels, panels->problem, move_input, worker}, lattice, to);
}

void pt_store_pixels(const pt_panel_worker *worker, const pt_lattice *lattice,
                     const pt_view *values) {
    if (pt_cells(lattice->size) == 0) return;
    const pt_view output = output_of(worker), to = pt_view_on(&output, lattice);
    move_pixels(worker, &worker->panels->problem->then, lattice, &to, values);
}

/* ---- Prefetching ---- */

/* Queues a lattice's runs of adjacent elements, if they are long enough for a product to follow. */
static void queue_runs(pt_prefetch *prefetch, const pt_view *tensor, const pt_lattice *lattice) {
    enum { SHORTEST_RUN = 1024 }; /* bytes */
    const pt_view view = pt_view_on(tensor, lattice);
    int64_t size[PT_DIMS], at[PT_DIMS] = {0};
    for (int i = 0; i < PT_DIMS; i++)
        if ((size[i] = lattice->size[i]) <= 0) return;
    const int64_t bytes = pt_take_run(&view, size) * pt_dtype_bytes(view.dtype);
    for (int i = 0; i >= 0 && bytes >= SHORTEST_RUN && prefetch->count < PT_QUEUED_RANGES;) {
        const uintptr_t start = (uintptr_t)pt_view_from(&view, at).data;
        prefetch->queue[prefetch->count++] = (pt_range){start, start + (uintptr_t)bytes};
        for (i = PT_DIMS - 1; i >= 0 && ++at[i] == size[i]; i--) at[i] = 0;
    }
}

void pt_prefetch_input(pt_panel_worker *worker, const pt_lattice *lattice) {
    pt_lattice inside = *lattice;
    for (int a = 0, dim = PT_DEPTH; a < 3; a++, dim++) {
        const int64_t stride = inside.stride[dim], size = worker->panels->problem->axes[a].in_size;
        const int64_t skipped = pt_ceil_div(pt_greater(-inside.start[dim], 0), stride);
        inside.start[dim] += skipped * stride;
        inside.size[dim] = pt_lesser(inside.size[dim] - skipped,
                                     pt_ceil_div(pt_greater(size - inside.start[dim], 0), stride));
    }
    const pt_view input = input_of(worker);
    queue_runs(&worker->prefetch, &input, &inside);
}

void pt_prefetch_output(pt_panel_worker *worker, const pt_lattice *lattice) {
    const pt_steps *then = &worker->panels->problem->then;
    for (const pt_step *step = then->at; step < then->at + then->count; step++) {
        if (step->parameters->operand < 0 || step->parameters->strides.axis[2] == 0) continue;
        const pt_view operand = parameter_of(worker, step->parameters);
        queue_runs(&worker->prefetch, &operand, lattice);
    }
    const pt_view output = output_of(worker);
    queue_runs(&worker->prefetch, &output, lattice);
}
