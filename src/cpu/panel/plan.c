/* Which layers panel kernels take, in which way, and their workspace. Nothing is searched for, so
 * that a new length is planned in microseconds. */
#include "panels.h"

enum {
    MOST_TAPS = 4096,     /* and phases */
    MOST_HOLES = 1 << 22, /* as for plane kernels */
    MOST_PANEL = 1 << 28, /* floats, so that offsets fit 32 bits */
    CHUNK_FLOATS = 4096,  /* of a panel, which stay in the L1 cache while the rows pass */
    CHUNK_TERMS = 256     /* short enough for a float32 sum */
};

/* Whether at least three quarters of the lanes have an output channel. */
bool pt_is_wide(const pt_panels *panels) {
    const int64_t channels = panels->outputs;
    return channels >= 12 && 4 * channels >= 3 * pt_round_up(channels, panels->width / 2);
}

/* Waking other threads takes microseconds, and so does one thread's pass over this many elements.
 */
void pt_stay_alone_if_small(pt_panels *panels) {
    enum { FEW_ELEMENTS = 64 << 10 };
    const pt_problem *p = panels->problem;
    const double samples = (double)p->samples, pixels = (double)pt_volume(p->final_size);
    const double terms = (double)(panels->kernel * p->in_channels), rows = (double)p->out_channels;
    const double weights = (p->weight.sample != 0 ? samples : 1) * rows * terms;
    const double others = samples * pixels * (terms + rows + rows * terms / (double)panels->width);
    if ((double)p->groups * (weights + others) <= FEW_ELEMENTS) panels->threads = 1;
}

bool pt_has_short_sums(const pt_panels *panels) {
    return panels->kernel * panels->problem->in_channels < 2 * PT_LINE * panels->phases;
}

/* Few channels or short sums would not repay the transposes of row-major tensors. */
bool pt_can_pair(const pt_panels *panels) {
    const pt_problem *p = panels->problem;
    if (!panels->kernels->pairs || p->dtype != POLYTAP_BFLOAT16 || p->in_channels % 2 != 0 ||
        panels->kernel > PT_MOST_PAIRED_TAPS)
        return false;
    const bool channels_last = p->input.channel == 1 && p->output.channel == 1;
    return channels_last || (p->in_channels >= PT_LINE && !pt_has_short_sums(panels));
}

void pt_shape_panels(pt_panels *panels, bool pairs) {
    panels->pairs = pairs;
    panels->depth = panels->problem->in_channels / (pairs ? 2 : 1);
    panels->size = panels->kernel * panels->depth * panels->width;
    panels->chunk = pt_lesser(CHUNK_FLOATS / panels->width, CHUNK_TERMS / (pairs ? 2 : 1));
}

/* False if the layer is past a limit. */
static bool count_phases(pt_panels *panels) {
    const pt_problem *p = panels->problem;
    double kernel = 1, all = 1, live = 1;
    for (const pt_axis *axis = p->axes; axis < p->axes + 3; axis++) {
        kernel *= (double)axis->kernel;
        all *= (double)axis->out_stride;
        live *= (double)pt_axis_live_phases(axis);
    }
    /* Filling would overwrite an operand that is also the output. */
    panels->fills_holes = all >= 32 && all >= 8 * live && !p->may_run_in_place;
    if (kernel > MOST_TAPS || all > (panels->fills_holes ? MOST_HOLES : MOST_TAPS) ||
        kernel * (double)p->in_channels * PT_BAND > MOST_PANEL)
        return false;
    for (int a = 0; a < 3; a++)
        panels->axis_phases[a] =
            panels->fills_holes ? pt_axis_live_phases(&p->axes[a]) : p->axes[a].out_stride;
    panels->phases = pt_volume(panels->axis_phases);
    panels->kernel = (int64_t)kernel;
    return true;
}

static void measure_axes(pt_panels *panels) {
    for (int a = 0; a < 3; a++) {
        const pt_axis *axis = &panels->problem->axes[a];
        int64_t first = INT64_MAX, last = INT64_MIN;
        for (int64_t i = 0; i < panels->axis_phases[a]; i++) {
            const pt_phase phase = pt_axis_phase(axis, pt_phase_index(panels, a, i));
            if (phase.taps == 0) continue;
            first = pt_lesser(first, phase.first_shift);
            last = pt_greater(last, phase.first_shift + (phase.taps - 1) * axis->shift_stride);
        }
        panels->first_shift[a] = first;
        panels->span[a] = last - first;
        panels->sparsity[a] =
            axis->kernel == 1 ? axis->in_stride : pt_gcd(axis->in_stride, axis->shift_stride);
    }
}

static void lay_out_workspace(pt_panels *panels, pt_needs *needs) {
    const int64_t stretches = panels->kernel + panels->size / panels->width / panels->chunk + 1;
    needs->own[PT_PANEL_STRETCHES] = stretches * (int64_t)(sizeof(pt_stretch) / sizeof(float));
    needs->own[PT_PANEL_STRIPS] = 3 * PT_STRIP;
    int64_t own = 0, used = needs->shared;
    for (int i = 0; i < PT_PANEL_BUFFERS; i++) panels->buffers[i] = pt_reserve(&own, needs->own[i]);
    panels->buffers[PT_PANEL_BUFFERS] = own;
    panels->queues =
        pt_reserve(&used, panels->threads * (int64_t)(sizeof(pt_queue) / sizeof(float)));
    panels->scratch = pt_reserve(&used, panels->threads * own);
    panels->workspace_size = pt_workspace_bytes(used);
}

void pt_plan_panels(pt_panels *panels) {
    const pt_problem *p = panels->problem;
    if (p->norm_at >= 0 || p->pool_at >= 0 || p->in_channels == 0 || !count_phases(panels)) return;
    if (panels->packed && (p->sides_swapped || p->weight.sample != 0)) return;
    measure_axes(panels);
    panels->depthwise = p->in_channels == 1 && p->out_channels == 1 && p->groups >= PT_LINE &&
                        p->input.group == 1 && p->output.group == 1;
    panels->groups = panels->depthwise ? 1 : p->groups;
    panels->outputs = panels->depthwise ? p->groups : p->out_channels;
    panels->width = panels->kernels->panel->width;
    panels->count = pt_ceil_div(panels->outputs, panels->width);
    pt_shape_panels(panels, false);

    static const pt_way *const ways[] = {&pt_dots_way,        &pt_tiny_way,   &pt_batched_way,
                                         &pt_transformed_way, &pt_direct_way, NULL};
    for (int i = 0; ways[i]; i++) {
        pt_needs needs = {{0}, 0};
        if (!ways[i]->plan(panels, &needs)) continue;
        if (panels->packed && ways[i] == &pt_dots_way) return; /* it reads the weight itself */
        panels->way = ways[i];
        lay_out_workspace(panels, &needs);
        return;
    }
}

int64_t pt_weights_read(const pt_panels *panels) {
    const pt_transformed *t = &panels->transformed;
    const int64_t packed = panels->count * panels->size;
    return panels->way == &pt_transformed_way ? packed / t->mixed_taps * t->transform->points
                                              : packed;
}

void pt_explain_panels(const pt_panels *panels, pt_text *lines) {
    pt_append(lines, "%s: %s, ", panels->packed ? "with a packed weight" : "kernel",
              panels->kernels->name);
    panels->way->explain(panels, lines);
}
