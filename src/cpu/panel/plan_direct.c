/* The boxes of a direct layer, and how its panels are shared out. Sizes are in floats. */
#include "panels.h"

#include <string.h>

enum {
    MOST_ROWS = 384,
    GOOD_ROWS = 96,  /* enough to hide fetching a panel from memory */
    LEAST_ROWS = 24, /* that a box is cut down to for the sake of more threads */
    MOST_INPUT = 384 << 10,
    TASKS_A_THREAD = 4
};

/* Cuts the grid, and returns the size of the input under a box. */
static int64_t cut(pt_panels *panels, int64_t rows) {
    const pt_problem *problem = panels->problem;
    pt_direct *direct = &panels->direct;

    /* A box with taps along its height is kept squarish, so that less of its input is halo. */
    const bool tall = panels->span[1] >= problem->axes[1].in_step;
    const bool deep = panels->span[0] >= problem->axes[0].in_step;
    const bool one_line = direct->grid.size[PT_HEIGHT] * direct->grid.size[PT_DEPTH] == 1;
    const int64_t height = panels->kernels->panel->rows;
    const int64_t unit[PT_DIMS] = {1, 1, 1, 1, 1, one_line && rows >= height ? height : 1};
    const int64_t longest[PT_DIMS] = {[PT_HEIGHT] = deep ? 6 : 0, deep ? 16 : tall ? 32 : 0};
    pt_cut_grid(&direct->grid, rows, unit, longest);

    pt_box box = {.size = {0}};
    memcpy(box.size, direct->grid.box, sizeof box.size);
    const pt_lattice inputs = pt_inputs_of(panels, &box);
    const int64_t apart = problem->axes[2].in_step / panels->sparsity[2];
    const int64_t pitch =
        problem->in_channels + (pt_rows_collide(problem->in_channels * apart) ? PT_LINE : 0);
    double size = (double)pitch;
    for (int i = PT_SAMPLE; i < PT_DIMS; i++) size *= (double)inputs.size[i];
    return size > MOST_INPUT ? INT32_MAX : pt_lay_out_pixels(inputs.size, pitch, direct->input);
}

static int64_t count_tasks(const pt_panels *panels) {
    const pt_direct *direct = &panels->direct;
    return panels->problem->groups * direct->grid.count * pt_ceil_div(panels->count, direct->share);
}

bool pt_plan_direct(pt_panels *panels, int64_t sizes[PT_PANEL_BUFFERS]) {
    pt_direct *direct = &panels->direct;
    const pt_problem *problem = panels->problem;
    direct->grid.size[PT_SAMPLE] = problem->samples;
    for (int a = 0; a < 3; a++) direct->grid.size[PT_DEPTH + a] = problem->axes[a].count;

    int64_t rows = MOST_ROWS, input = cut(panels, rows);
    while (rows > 1 && input > (rows > GOOD_ROWS ? panels->cache / 2 : MOST_INPUT))
        input = cut(panels, rows /= 2);
    if (input > MOST_INPUT) return false;

    /* Threads first take boxes of their own, then panels, and then smaller boxes. */
    const int64_t wanted = panels->threads > 1 ? panels->threads * TASKS_A_THREAD : 1;
    direct->share = pt_even_out(panels->count, PT_MOST_OWN_PANELS / panels->size);
    while (count_tasks(panels) < wanted && rows > GOOD_ROWS) input = cut(panels, rows /= 2);
    while (count_tasks(panels) < wanted && direct->share > 1)
        direct->share = pt_even_out(panels->count, direct->share / 2);
    while (count_tasks(panels) < panels->threads && rows > LEAST_ROWS)
        input = cut(panels, rows /= 2);
    direct->shares = pt_ceil_div(panels->count, direct->share);

    /* Dilation may leave most of a box's input unread. */
    if (input > 2 * direct->grid.cells * panels->kernel * (problem->in_channels + PT_LINE))
        return false;

    sizes[PT_PANEL_INPUT] = input;
    sizes[PT_PANEL_WEIGHTS] = panels->needs_packed_weight ? 0 : direct->share * panels->size;
    sizes[PT_PANEL_SUMS] = direct->grid.cells * PT_BAND;
    sizes[PT_PANEL_ROWS] = direct->grid.cells;
    return true;
}
