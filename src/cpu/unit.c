#include "unit.h"

#include "pages.h"

/* ---- Spans ---- */

typedef struct interval {
    int64_t start, end;
} interval;

/* The inputs under some outputs, with the padding. */
static interval under(const pt_axis *axis, interval outputs) {
    return (interval){outputs.start * axis->in_stride - axis->padding,
                      (outputs.end - 1) * axis->in_stride - axis->padding +
                          (axis->kernel - 1) * axis->dilation + 1};
}

static interval clipped(interval i, int64_t size) {
    return (interval){pt_greater(i.start, 0), pt_lesser(i.end, size)};
}

/* A span's part of the input, of the middle value and of the output. */
static void locate_span(const pt_cpu_unit *u, int64_t span, interval parts[3]) {
    const int64_t size = u->problems[1]->axes[u->axis].out_size;
    parts[2] = clipped((interval){span * u->span, (span + 1) * u->span}, size);
    for (int i = 1; i >= 0; i--) {
        const pt_axis *axis = &u->problems[i]->axes[u->axis];
        parts[i] = clipped(under(axis, parts[i + 1]), axis->in_size);
    }
}

static int kind_of(const pt_cpu_unit *u, int64_t span) {
    return span == 0 ? PT_FIRST_SPAN : span == u->spans - 1 ? PT_LAST_SPAN : PT_INNER_SPAN;
}

/* ---- Planning ---- */

static bool may_be_cut(const pt_problem *p) {
    return p->groups == 1 && p->weight.sample == 0 && p->padding_mode != PT_PAD_CIRCULAR &&
           p->axes[0].tap_stride > 0 && p->axes[1].tap_stride > 0 && p->axes[2].tap_stride > 0;
}

static bool follows(const pt_problem *first, const pt_problem *second) {
    bool same = first->samples == second->samples && first->out_channels == second->in_channels;
    for (int a = 0; a < 3; a++) same &= first->axes[a].out_size == second->axes[a].in_size;
    return same && first->output.channel == 1;
}

/* The spans decide the result's bits, so they cannot depend on the number of threads. Their count
 * is a multiple of one that most teams divide. */
static bool cut_spans(pt_cpu_unit *u) {
    enum { SPANS = 96, SMALLEST = 16 << 10, MOST_HALO = 16 }; /* floats; a part in so many */
    const pt_problem *first = u->problems[0];
    for (u->axis = 0; u->axis < 2 && first->axes[u->axis].out_size == 1;) u->axis++;
    const int64_t floats = first->samples * first->out_channels * pt_volume(first->final_size);
    if (floats < (int64_t)SPANS * SMALLEST) return false;

    const pt_axis *axis = &u->problems[1]->axes[u->axis];
    const int64_t all = pt_round_up(pt_ceil_div(floats, u->cache / 4), SPANS);
    u->span = pt_ceil_div(axis->out_size, pt_ceil_div(all, first->samples));
    u->spans = pt_ceil_div(axis->out_size, u->span);
    return u->spans == 1 || (axis->kernel - 1) * axis->dilation * MOST_HALO <= u->span;
}

/* False unless the span has padding only at the ends of the signal, and is longer than that. */
static bool narrow(const pt_cpu_unit *u, int64_t span, interval inputs, interval outputs,
                   pt_problem *p) {
    pt_axis *axis = &p->axes[u->axis];
    const interval padded = under(axis, outputs);
    const int64_t before = inputs.start - padded.start, after = padded.end - inputs.end;
    p->samples = 1;
    axis->padding = before;
    axis->in_size = inputs.end - inputs.start;
    axis->out_size = axis->count = p->final_size[u->axis] = outputs.end - outputs.start;
    return (before == 0 || span == 0) && (after == 0 || span == u->spans - 1) &&
           pt_greater(before, after) < axis->in_size;
}

static bool plan_span(pt_cpu_unit *u, int64_t span, int64_t *middle) {
    pt_span_layer *layers = u->layers[kind_of(u, span)];
    pt_problem *first = &layers[0].problem, *second = &layers[1].problem;
    interval parts[3];
    locate_span(u, span, parts);
    for (int i = 0; i < 2; i++) {
        layers[i].problem = *u->problems[i];
        if (!narrow(u, span, parts[i], parts[i + 1], &layers[i].problem)) return false;
    }
    int64_t size = first->out_channels;
    for (int a = 2; a >= 0; size *= first->final_size[a--]) first->output.axis[a] = size;
    second->input = first->output;
    *middle = pt_greater(*middle, size);

    for (int i = 0; i < 2; i++) {
        pt_panels *panels = &layers[i].panels;
        *panels = (pt_panels){&layers[i].problem, u->kernels,     1,
                              u->cache,           .packed = true, .runs_again = true};
        pt_plan_panels(panels);
        if (!panels->way ||
            pt_packed_panels(panels).layout != pt_packed_panels(&u->layers[0][i].panels).layout)
            return false;
        u->own[i] = pt_greater(u->own[i], pt_ceil_div((int64_t)panels->workspace_size, 4));
    }
    return true;
}

static void lay_out_workspace(pt_cpu_unit *u, int64_t middle) {
    const pt_packed_form first = pt_packed_panels(&u->layers[0][0].panels);
    const pt_packed_form second = pt_packed_panels(&u->layers[0][1].panels);
    u->packing =
        (pt_packed_form){3 * first.layout + second.layout, .bytes = first.bytes + second.bytes};
    u->thread_size = 0;
    u->middle = pt_reserve(&u->thread_size, middle);
    for (int i = 0; i < 2; i++) u->own[i] = pt_reserve(&u->thread_size, u->own[i]);
    int64_t used = 0;
    u->weights = pt_reserve(&used, (int64_t)(u->packing.bytes / sizeof(float)));
    u->queues = pt_reserve(&used, u->threads * (int64_t)(sizeof(pt_queue) / sizeof(float)));
    u->scratch = pt_reserve(&used, u->threads * u->thread_size);
    u->workspace_size = pt_workspace_bytes(used);
}

bool pt_plan_cpu_unit(pt_cpu_unit *u) {
    const pt_problem *first = u->problems[0], *second = u->problems[1];
    if (!may_be_cut(first) || !may_be_cut(second) || !follows(first, second) || !cut_spans(u))
        return false;

    /* If the second and the last but one need no padding, none between them does. */
    const int64_t spans[] = {0, pt_lesser(1, u->spans - 1), pt_greater(u->spans - 2, 0),
                             u->spans - 1};
    int64_t middle = u->own[0] = u->own[1] = 0;
    for (int i = 0; i < PT_COUNT(spans); i++)
        if (!plan_span(u, spans[i], &middle)) return false;

    /* Each span reads both weights. Larger ones would push it out of the cache, and their layers
     * are bound by arithmetic anyway. */
    const pt_span_layer *usual = u->layers[kind_of(u, spans[1])];
    if (pt_weights_read(&usual[0].panels) + pt_weights_read(&usual[1].panels) > u->cache)
        return false;
    lay_out_workspace(u, middle);
    return true;
}

void pt_explain_cpu_unit(const pt_cpu_unit *u, pt_text *lines) {
    pt_append(lines, "kernel: %s, a unit in spans of %lld\n", u->kernels->name, (long long)u->span);
    for (int i = 0; i < 2; i++) {
        const pt_panels *panels = &u->layers[PT_FIRST_SPAN][i].panels;
        pt_append(lines, "kernel: ");
        panels->way->explain(panels, lines);
    }
}

/* ---- Running ---- */

static void *second_weight(const pt_cpu_unit *u, void *packed) {
    return (char *)packed + pt_packed_panels(&u->layers[0][0].panels).bytes;
}

static void pack_into(const pt_cpu_unit *u, const pt_buffers buffers[2], void *packed) {
    for (int i = 0; i < 2; i++)
        pt_pack_panels(&u->layers[0][i].panels,
                       &(pt_buffers){.weight = buffers[i].weight,
                                     .packed_weight = i ? second_weight(u, packed) : packed});
}

void pt_pack_cpu_unit(const pt_cpu_unit *u, const pt_buffers buffers[2]) {
    pack_into(u, buffers, buffers->packed_weight);
}

typedef struct run {
    const pt_cpu_unit *unit;
    pt_buffers buffers[2];
    float *workspace;
} run;

/* Where a span starts in a tensor. */
typedef struct origin {
    int64_t sample, pixel;
    int axis;
} origin;

static void *moved(const void *data, polytap_dtype dtype, const pt_strides *s, origin at) {
    return (char *)data +
           (at.sample * s->sample + at.pixel * s->axis[at.axis]) * pt_dtype_bytes(dtype);
}

/* In a network, each parameter has an operand of its own. */
static void move_operands(const pt_steps *steps, origin at, pt_buffers *buffers) {
    for (const pt_step *step = steps->at; step < steps->at + steps->count; step++)
        for (const pt_parameter *p = step->parameters; p < step->parameters + PT_STEP_PARAMETERS;
             p++)
            if (p->operand >= 0)
                buffers->operands[p->operand] =
                    moved(buffers->operands[p->operand], p->dtype, &p->strides, at);
}

static void run_spans(const void *context, pt_tasks *tasks) {
    const run *r = context;
    const pt_cpu_unit *u = r->unit;
    float *own = r->workspace + u->scratch + tasks->thread * u->thread_size;
    int last_kind = -1;
    for (int64_t task; (task = pt_next_task(tasks)) >= 0;) {
        const int kind = kind_of(u, task % u->spans);
        interval parts[3];
        locate_span(u, task % u->spans, parts);
        for (int i = 0; i < 2; i++) {
            const pt_problem *p = u->problems[i];
            const origin from = {task / u->spans, parts[i].start, u->axis};
            const origin to = {task / u->spans, parts[i + 1].start, u->axis};
            pt_buffers b = r->buffers[i];
            b.input = i == 1 ? own + u->middle : moved(b.input, p->dtype, &p->input, from);
            b.output = i == 0 ? own + u->middle : moved(b.output, p->dtype, &p->output, to);
            b.workspace = own + u->own[i];
            move_operands(&p->before, from, &b);
            move_operands(&p->then, to, &b);
            (kind == last_kind ? pt_rerun_panels : pt_run_panels)(&u->layers[kind][i].panels, &b);
        }
        last_kind = kind;
    }
}

void pt_run_cpu_unit(const pt_cpu_unit *u, const pt_buffers buffers[2]) {
    run r = {u, {buffers[0], buffers[1]}, pt_aligned_workspace(buffers)};
    if (!buffers->packed_weight) {
        r.buffers[0].packed_weight = r.workspace + u->weights;
        pack_into(u, buffers, r.buffers[0].packed_weight);
    }
    r.buffers[1].packed_weight = second_weight(u, r.buffers[0].packed_weight);

    const pt_problem *p = u->problems[1];
    const pt_view output = pt_view_of(buffers[1].output, p->dtype, &p->output);
    const int64_t size[PT_DIMS] = {
        1, p->out_channels, p->samples, p->final_size[0], p->final_size[1], p->final_size[2]};
    pt_queue *queues = (pt_queue *)(r.workspace + u->queues);
    pt_ready_pages(&output, size, u->threads, queues);
    pt_share_tasks(u->threads, p->samples * u->spans, queues, run_spans, &r);
}
