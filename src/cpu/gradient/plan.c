/* Boxes, blocks and parts. They decide the result's bits, so none depends on the number of threads.
 * Sizes are in floats. */
#include "core/error.h"
#include "gradient.h"

enum {
    PANEL_FLOATS = 4096, /* the output's box, which stays in the L1 cache while the rows pass */
    THIN_CELLS = 2048,
    BLOCK_ROWS = 512, /* repay transposing a box of the output */
    BLOCK_COLUMNS = 128,
    MOST_LOADED = 64 << 10,
    MOST_TAPS = 1 << 22,
    ENOUGH_TASKS = 64,
    SHORTEST_PART = 2048 /* pixels that repay adding one more part */
};

static void cut_pixels(pt_cpu_gradient *g, int64_t cells) {
    const pt_problem *p = g->problem;
    const bool tall = p->axes[1].kernel > 1, deep = p->axes[0].kernel > 1;
    g->grid.size[PT_SAMPLE] = pt_greater(p->samples, 1);
    for (int a = 0; a < 3; a++) g->grid.size[PT_DEPTH + a] = p->axes[a].out_size;

    /* A box with several lines shares their halo. */
    const int64_t longest[PT_DIMS] = {
        [PT_HEIGHT] = deep ? 4 : 0, [PT_WIDTH] = tall ? cells / 4 : 0};
    pt_cut_grid(&g->grid, cells, (int64_t[PT_DIMS]){1, 1, 1, 1, 1, 1}, longest);
    if (p->samples == 0) g->grid.count = 0;

    int64_t size[PT_DIMS] = {[PT_SAMPLE] = g->grid.box[PT_SAMPLE]};
    for (int a = 0; a < 3; a++) {
        g->strands[a] = pt_strands_of(&p->axes[a], p->axes[a].kernel, g->grid.box[PT_DEPTH + a]);
        size[PT_DEPTH + a] = g->strands[a].length;
    }
    int64_t plane = pt_lay_out_pixels(size, 1, g->pitch);
    for (int a = 2; a >= 0; a--) {
        g->strand_pitch[a] = plane;
        plane *= g->strands[a].count;
    }
    g->pitch[PT_CHANNEL] = pt_odd_lines(plane);
}

static void cut_channels(pt_cpu_gradient *g) {
    const pt_problem *p = g->problem;
    const int64_t width = g->kernels->panel->width, room = MOST_LOADED / g->pitch[PT_CHANNEL];
    g->size[PT_GROUPS] = p->groups;
    g->size[PT_INS] = p->in_channels;
    g->size[PT_OUTS] = p->out_channels;
    g->block[PT_INS] =
        pt_even_out(p->in_channels, pt_lesser(pt_ceil_div(BLOCK_ROWS, g->taps), room));
    g->block[PT_OUTS] =
        g->thin ? p->out_channels : pt_round_up(pt_even_out(p->out_channels, BLOCK_COLUMNS), width);

    /* Groups that share cache lines are loaded together. */
    const bool interleaved = g->thin && p->input.group < p->input.axis[2];
    g->block[PT_GROUPS] =
        interleaved ? pt_lesser(p->groups, pt_ceil_div(PT_LINE, p->in_channels)) : 1;
    g->pitch[PT_GROUP] = g->block[PT_INS] * g->pitch[PT_CHANNEL];
    for (int i = 0; i < PT_CHANNEL_DIMS; i++) g->blocks[i] = pt_ceil_div(g->size[i], g->block[i]);
}

/* Products add straight into the partial sums, so those lie as the kernels write them. */
static void lay_out_sums(pt_cpu_gradient *g) {
    const pt_problem *p = g->problem;
    const int64_t boxes = g->grid.count, rows = p->in_channels * g->taps;
    const int64_t for_threads = pt_lesser(pt_ceil_div(ENOUGH_TASKS, pt_volume(g->blocks)),
                                          boxes * g->grid.cells / SHORTEST_PART);
    pt_partial_sums *sums = &g->sums;
    sums->parts = pt_greater(pt_greater(pt_lesser(for_threads, boxes), 1),
                             pt_ceil_div(boxes, PT_LONGEST_SUM));

    const int64_t columns = pt_round_up(p->out_channels, g->kernels->panel->width / 2);
    int64_t pitch = g->thin ? 1 : columns > 4 * PT_LINE ? pt_odd_lines(columns) : columns;
    sums->strides.channel = g->thin ? rows : 1;
    sums->strides.group = rows * (g->thin ? p->out_channels : pitch);
    sums->strides.sample = p->groups * sums->strides.group;
    for (int a = 2; a >= 0; a--) {
        sums->strides.axis[a] = pitch;
        pitch *= p->axes[a].kernel;
    }
    sums->in_channel = pitch;
}

static void lay_out_workspace(pt_cpu_gradient *g) {
    const int64_t outputs = g->block[PT_GROUPS] * g->block[PT_OUTS];
    const int64_t needs[PT_GRADIENT_BUFFERS] = {
        [PT_GRADIENT_INPUT] = g->block[PT_GROUPS] * g->pitch[PT_GROUP],
        [PT_GRADIENT_OUTPUT] = outputs * (g->thin ? g->pitch[PT_CHANNEL] : g->grid.cells),
        [PT_GRADIENT_ROWS] = g->block[PT_INS] * g->taps,
        [PT_GRADIENT_STRETCHES] = g->grid.cells * (int64_t)(sizeof(pt_stretch) / sizeof(float))};
    int64_t own = 0, used = pt_round_up(g->sums.parts * g->sums.strides.sample, PT_LINE);
    for (int i = 0; i < PT_GRADIENT_BUFFERS; i++) g->buffers[i] = pt_reserve(&own, needs[i]);
    g->buffers[PT_GRADIENT_BUFFERS] = own;
    g->queues = pt_reserve(&used, g->threads * (int64_t)(sizeof(pt_queue) / sizeof(float)));
    g->scratch = pt_reserve(&used, g->threads * own);
    g->workspace_size = pt_workspace_bytes(used);
}

polytap_status pt_plan_cpu_gradient(pt_cpu_gradient *g, polytap_dtype dtype) {
    const pt_problem *p = g->problem;
    const int64_t width = g->kernels->panel->width;
    g->taps = p->axes[0].kernel * p->axes[1].kernel * p->axes[2].kernel;
    if (g->taps > MOST_TAPS)
        return pt_fail(POLYTAP_UNSUPPORTED, "the kernel has %lld taps; a CPU takes %d",
                       (long long)g->taps, MOST_TAPS);
    g->thin = 4 * p->out_channels <= width;
    /* Equal terms, as over a flat region, all round one way, so sums in registers are short. */
    int64_t cells = g->thin ? THIN_CELLS : pt_lesser(PANEL_FLOATS / width, PT_LONGEST_SUM / 4);
    do cut_pixels(g, cells);
    while (g->pitch[PT_CHANNEL] > MOST_LOADED && (cells /= 2) > 0);
    cut_channels(g);
    lay_out_sums(g);
    lay_out_workspace(g);

    /* By the time that the parts are added, all that lies after them is free again. */
    const pt_pass adding = pt_add_parts(p, &g->sums, dtype);
    size_t scratch;
    PT_TRY(pt_cpu_plan_passes(g->kernels, g->threads, &adding, 1, &g->adding, &scratch));
    g->workspace_size =
        (size_t)pt_greater((int64_t)g->workspace_size, 4 * g->queues + (int64_t)scratch);
    return POLYTAP_OK;
}

void pt_explain_cpu_gradient(const pt_cpu_gradient *g, pt_text *lines) {
    pt_append(lines, "kernel: %s, weight gradient, vectors along the %s\n", g->kernels->name,
              g->thin ? "pixels" : "output channels");
    pt_append(lines, "tasks: %lld blocks of channels in %lld parts; boxes of %s\n",
              (long long)pt_volume(g->blocks), (long long)g->sums.parts,
              pt_sizes(g->grid.box + PT_SAMPLE, 4).text);
}
