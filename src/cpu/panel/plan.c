/* Which layers panel kernels take, and their workspace. Nothing is searched for, so that a new
 * length is planned in a microsecond or two. */
#include "panels.h"

enum {
    MOST_TAPS = 4096,     /* and phases */
    MOST_PANEL = 1 << 28, /* floats, so that offsets fit 32 bits */
    CHUNK_FLOATS = 4096,  /* of a panel, which stay in the L1 cache while the rows pass */
    CHUNK_TERMS = 256,    /* short enough for a float32 sum */
    FEW_PIXELS = 2048     /* with more, plane kernels spend little of their time on the weight */
};

static bool is_supported(const pt_problem *p) {
    double kernel = 1, phases = 1;
    for (const pt_axis *axis = p->axes; axis < p->axes + 3; axis++) {
        kernel *= (double)axis->kernel;
        phases *= (double)axis->step;
    }
    return p->norm_at < 0 && p->pool_at < 0 && p->weight.sample == 0 && p->in_channels > 0 &&
           kernel <= MOST_TAPS && phases <= MOST_TAPS &&
           kernel * (double)p->in_channels * PT_BAND <= MOST_PANEL;
}

/* Whether at least three quarters of the lanes have an output channel. */
static bool is_wide(const pt_panels *panels) {
    const int64_t channels = panels->problem->out_channels;
    return channels >= 12 && 4 * channels >= 3 * pt_round_up(channels, panels->width / 2);
}

static void measure_axes(pt_panels *panels) {
    panels->kernel = panels->phases = 1;
    for (int a = 0; a < 3; a++) {
        const pt_axis *axis = &panels->problem->axes[a];
        int64_t first = INT64_MAX, last = INT64_MIN;
        for (int64_t r = 0; r < axis->step; r++) {
            const pt_phase phase = pt_axis_phase(axis, r);
            if (phase.taps == 0) continue;
            first = pt_lesser(first, phase.first_shift);
            last = pt_greater(last, phase.first_shift + (phase.taps - 1) * axis->shift_step);
        }
        panels->first_shift[a] = first;
        panels->span[a] = last - first;
        panels->sparsity[a] =
            axis->kernel == 1 ? axis->in_step : pt_gcd(axis->in_step, axis->shift_step);
        panels->kernel *= axis->kernel;
        panels->phases *= axis->step;
    }
}

bool pt_plan_panels(const pt_problem *problem, const pt_kernels *kernels, int threads,
                    int64_t cache, pt_panels *panels) {
    *panels = (pt_panels){problem, kernels, threads, cache, .width = kernels->panel->width};
    if (!is_supported(problem) || !is_wide(panels)) return false;
    measure_axes(panels);
    panels->count = pt_ceil_div(problem->out_channels, panels->width);
    panels->size = panels->kernel * problem->in_channels * panels->width;
    panels->chunk = pt_lesser(CHUNK_FLOATS / panels->width, CHUNK_TERMS);

    const bool channels_last = problem->output.channel == 1 ||
                               (problem->input.channel == 1 && problem->in_channels >= PT_LINE);
    panels->needs_packed_weight = !channels_last || panels->size > PT_MOST_OWN_PANELS;

    int64_t sizes[PT_PANEL_BUFFERS] = {0}, used = 0, own = 0;
    if (!pt_plan_direct(panels, sizes)) return false;
    if (problem->math != POLYTAP_MATH_FMA && !problem->sides_swapped)
        pt_plan_transformed(panels, sizes, &used);
    const bool few_pixels = pt_cells(panels->direct.grid.size) <= FEW_PIXELS &&
                            panels->kernel * problem->in_channels >= 4 * PT_LINE * panels->phases;
    if (panels->needs_packed_weight &&
        (problem->sides_swapped || !(channels_last || few_pixels || panels->transformed.transform)))
        return false;

    const int64_t stretches = panels->kernel + panels->size / panels->width / panels->chunk + 1;
    sizes[PT_PANEL_STRETCHES] = stretches * (int64_t)(sizeof(pt_stretch) / sizeof(float));
    sizes[PT_PANEL_STRIPS] = 3 * PT_STRIP;
    for (int i = 0; i < PT_PANEL_BUFFERS; i++) panels->buffers[i] = pt_reserve(&own, sizes[i]);
    panels->buffers[PT_PANEL_BUFFERS] = own;
    panels->queues = pt_reserve(&used, threads * (int64_t)(sizeof(pt_queue) / sizeof(float)));
    panels->scratch = pt_reserve(&used, threads * own);
    panels->workspace_size = pt_workspace_bytes(used);
    return true;
}

void pt_explain_panels(const pt_panels *panels, pt_text *lines) {
    const pt_direct *direct = &panels->direct;
    const pt_transformed *t = &panels->transformed;
    if (!panels->needs_packed_weight || !t->transform) {
        pt_append(lines, "%s: %s, %d pixels by a panel of %d channels\n",
                  panels->needs_packed_weight ? "with a packed weight" : "kernel",
                  panels->kernels->name, (int)panels->kernels->panel->rows, (int)panels->width);
        pt_append(lines, "boxes: %lld of %s (samples, pixels), each for %lld of %lld panels\n",
                  (long long)direct->grid.count, pt_sizes(direct->grid.box + PT_SAMPLE, 4).text,
                  (long long)direct->share, (long long)panels->count);
    }
    if (!t->transform) return;
    pt_append(lines, "with a packed weight: %s, %d points for %d outputs\n", t->transform->name,
              (int)t->transform->points, (int)pt_volume(t->outputs));
    pt_append(lines, "transformed tiles: %lld, multiplied %lld at a time; threads share the %s\n",
              (long long)pt_cells(t->pieces.size), (long long)(t->block * t->pieces.cells),
              t->shares_weights ? "weights" : "inputs");
}
