/* The boxes of a direct layer, and how its panels are shared out. Sizes are in floats. */
#include "panels.h"

#include <string.h>

enum {
    GOOD_ROWS = 96,  /* enough to hide fetching a panel from memory */
    LEAST_ROWS = 24, /* that a box is cut down to for the sake of more threads */
    MOST_INPUT = 384 << 10,
    TASKS_A_THREAD = 4,
    FEW_SHARES = 2, /* whose loads cost no more than a round's way through the L3 cache */
    ROOM_A_THREAD = 896 << 10, /* for its panels and its part of a round */
    MOST_ROUND = 2560 << 10,
    DEPTHWISE_SHARE = 256, /* channels */

    /* On row-major tensors, plane kernels have nothing to transpose. But they waste lanes on few
     * pixels, and spend time on the weight unless it serves many. */
    FEW_PIXELS = 256,
    FEW_PIXELS_IF_PACKED = 2048
};

/* Cuts the grid, and returns the size of the input under a box. */
static int64_t cut(pt_panels *panels, int64_t rows) {
    const pt_problem *problem = panels->problem;
    pt_direct *direct = &panels->direct;

    /* A box with taps along its height is kept squarish, so that less of its input is halo. */
    const bool tall = panels->span[1] >= problem->axes[1].in_stride;
    const bool deep = panels->span[0] >= problem->axes[0].in_stride;
    const bool one_line = direct->grid.size[PT_HEIGHT] * direct->grid.size[PT_DEPTH] == 1;
    const int64_t height = panels->kernels->panel->rows;
    const int64_t unit[PT_DIMS] = {1, 1, 1, 1, 1, one_line && rows >= height ? height : 1};
    int64_t longest[PT_DIMS] = {[PT_SAMPLE] = problem->weight.sample != 0};
    if (deep) longest[PT_HEIGHT] = 6;
    if (deep || tall) longest[PT_WIDTH] = deep ? 16 : 32;
    pt_cut_grid(&direct->grid, rows, unit, longest);

    pt_box box = {.size = {0}};
    memcpy(box.size, direct->grid.box, sizeof box.size);
    const pt_lattice inputs = pt_inputs_of(panels, &box);
    const int64_t apart = problem->axes[2].in_stride / panels->sparsity[2];
    const int64_t floats = panels->depthwise ? direct->share * panels->width : panels->depth;
    const int64_t pitch = floats + (pt_pixels_collide(panels, floats * apart) ? PT_LINE : 0);
    double size = (double)pitch;
    for (int i = PT_SAMPLE; i < PT_DIMS; i++) size *= (double)inputs.size[i];
    return size > MOST_INPUT ? INT32_MAX : pt_lay_out_pixels(inputs.size, pitch, direct->input);
}

static int64_t count_tasks(const pt_panels *panels) {
    const pt_direct *direct = &panels->direct;
    return panels->groups * direct->grid.count * pt_ceil_div(panels->count, direct->share);
}

static bool suits(const pt_panels *panels, int64_t pixels) {
    const pt_problem *p = panels->problem;
    if (panels->packed ? panels->depthwise : panels->size > PT_MOST_OWN_PANELS) return false;
    if (panels->depthwise || panels->fills_holes) return true;
    const bool channels_last =
        p->output.channel == 1 || (p->input.channel == 1 && p->in_channels >= PT_LINE);
    const bool long_sums = panels->kernel * p->in_channels >= 4 * PT_LINE * panels->phases;
    const bool few = pixels <= (panels->packed ? FEW_PIXELS_IF_PACKED : FEW_PIXELS);
    return pt_is_wide(panels) && (channels_last || panels->pairs || (long_sums && few));
}

/* Threads first take boxes of their own, then panels, and then smaller boxes. Returns the rows. */
static int64_t share_out(pt_panels *panels, int64_t rows) {
    pt_direct *direct = &panels->direct;
    const int64_t wanted = panels->threads > 1 ? panels->threads * TASKS_A_THREAD : 1;
    const int64_t good = panels->fills_holes ? LEAST_ROWS : GOOD_ROWS;
    while (count_tasks(panels) < wanted && rows > good) cut(panels, rows /= 2);
    while (count_tasks(panels) < wanted && direct->share > 1)
        direct->share = pt_even_out(panels->count, direct->share / 2);
    while (count_tasks(panels) < panels->threads && rows > LEAST_ROWS) cut(panels, rows /= 2);
    return rows;
}

/* Returns the boxes in a round, or 0 if it is cheaper for each share to load them again. That needs
 * a weight that is large, and a copy that does more than move whole pixels. */
static int64_t size_round(const pt_panels *panels, int64_t input) {
    const pt_problem *p = panels->problem;
    const pt_direct *direct = &panels->direct;
    const int64_t boxes = direct->grid.count, weights = panels->count * panels->size;
    if (panels->depthwise || boxes == 1 || weights <= PT_MOST_OWN_PANELS ||
        (p->input.channel == 1 && p->before.count == 0))
        return 0;
    const int64_t own = panels->packed ? 0 : direct->share * panels->size;
    const int64_t room = pt_lesser(panels->threads * (ROOM_A_THREAD - own), MOST_ROUND);
    const int64_t round = pt_even_out(boxes, room / input);

    /* Each round packs the weight again, which takes twice as long a float as loading does. */
    const int64_t packed =
        (pt_ceil_div(boxes, round) - 1) * pt_greater(direct->shares, panels->threads) * own;
    return (direct->shares - FEW_SHARES) * boxes * input > 2 * packed ? round : 0;
}

/* A small box's holes are still in cache when its sums are stored. If even they are too many, each
 * fill only evicts the code and the weights, so there should be few. */
static int64_t rows_with_holes(const pt_panels *panels, int64_t channels) {
    const pt_axis *axes = panels->problem->axes;
    const int64_t phases = axes[0].out_stride * axes[1].out_stride * axes[2].out_stride;
    return LEAST_ROWS * phases * channels > 4 * panels->cache ? PT_MOST_ROWS : LEAST_ROWS;
}

static int64_t most_rows(const pt_panels *panels) {
    const int64_t channels = pt_lesser(panels->outputs, panels->direct.share * panels->width);
    if (panels->fills_holes) return rows_with_holes(panels, channels);
    if (!panels->pairs || !pt_has_short_sums(panels)) return PT_MOST_ROWS;
    /* Such quick sums wait for their stores, unless the box is small enough to prefetch. */
    return pt_lesser(pt_greater(panels->cache / 2 / channels, LEAST_ROWS), PT_MOST_ROWS);
}

static bool plan(pt_panels *panels, pt_needs *needs) {
    pt_direct *direct = &panels->direct;
    const pt_problem *problem = panels->problem;
    pt_shape_panels(panels, pt_can_pair(panels));
    direct->grid.size[PT_SAMPLE] = problem->samples;
    for (int a = 0; a < 3; a++) direct->grid.size[PT_DEPTH + a] = problem->axes[a].count;
    if (!suits(panels, pt_cells(direct->grid.size))) return false;

    int64_t most = PT_MOST_OWN_PANELS / panels->size;
    if (panels->depthwise) most = pt_lesser(most, DEPTHWISE_SHARE / panels->width);
    direct->share = pt_even_out(panels->count, most);
    int64_t rows = most_rows(panels), input = cut(panels, rows);
    const int64_t good =
        panels->depthwise ? PT_MOST_ROWS : GOOD_ROWS; /* or borders would dominate */
    while (rows > 1 && input > (rows > good ? panels->cache / 2 : MOST_INPUT))
        input = cut(panels, rows /= 2);

    /* Dilation may leave most of a box's input unread. This is settled before the threads have a
     * say, since other kernels would give other bits. */
    const int64_t read = direct->grid.cells * panels->kernel * direct->input[PT_WIDTH];
    if (input > MOST_INPUT || input > 2 * read) return false;

    input = cut(panels, share_out(panels, rows));
    if (input > MOST_INPUT) input = cut(panels, rows); /* fewer rows may make a more awkward box */
    direct->shares = pt_ceil_div(panels->count, direct->share);

    direct->box_pitch = pt_round_up(input, PT_LINE);
    direct->round = size_round(panels, direct->box_pitch);
    direct->shared = pt_reserve(&needs->shared, direct->round * direct->box_pitch);
    needs->own[PT_PANEL_INPUT] = direct->round > 0 ? 0 : input;
    needs->own[PT_PANEL_WEIGHTS] = panels->packed ? 0 : direct->share * panels->size;
    needs->own[PT_PANEL_SUMS] = direct->grid.cells * PT_BAND;
    needs->own[PT_PANEL_ROWS] = direct->grid.cells;
    return true;
}

static void explain(const pt_panels *panels, pt_text *lines) {
    const pt_direct *direct = &panels->direct;
    pt_append(lines, "pixels by a panel of %d %s%s%s\n", (int)panels->width,
              panels->depthwise ? "groups" : "channels", panels->pairs ? ", in pairs" : "",
              panels->fills_holes ? ", after filling the holes" : "");
    pt_append(lines, "boxes: %lld of %s (samples, pixels), each for %lld of %lld panels\n",
              (long long)direct->grid.count, pt_sizes(direct->grid.box + PT_SAMPLE, 4).text,
              (long long)direct->share, (long long)panels->count);
    if (direct->round > 0)
        pt_append(lines, "inputs: loaded once, %lld boxes at a time\n", (long long)direct->round);
}

const pt_way pt_direct_way = {plan, pt_run_direct, explain};
