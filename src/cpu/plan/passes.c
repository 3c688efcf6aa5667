/* Dividing the `then` steps into passes, and a pass into tiles. */
#include "cpu/work.h"

/* The pixels in a tile of a later pass; and in the least tile that a pool may force on
 * the first. */
enum { TILE_PIXELS = 4096 };

void pt_set_tile(pt_pass *pass, int dim, int64_t pitch) {
    const int axis = dim - PT_DEPTH;
    const int64_t overlap =
        pass->pool && axis >= 0 ? pass->pool->window[axis] - pass->pool->stride[axis] : 0;
    pass->pitch[dim] = pitch;
    pass->reach[dim] = pt_lesser(pitch + pt_greater(overlap, 0), pass->size[dim]);
    pass->tiles[dim] = pt_ceil_div(pass->size[dim], pitch);
    pass->tasks = 1;
    for (int i = 0; i < PT_DIMS; i++) pass->tasks *= pass->tiles[i];
}

/* Tiles start at multiples of this: on phase 0, and on a pool's window. */
int64_t pt_tile_unit(const pt_pass *pass, int axis, int64_t step) {
    const int64_t stride = pass->pool ? pass->pool->stride[axis] : 1;
    return step / pt_gcd(step, stride) * stride;
}

/* Tasks that follow each other share their weights, and lie next to each other in memory. */
pt_box pt_task_box(const pt_pass *pass, int64_t task) {
    pt_box box;
    for (int i = PT_DIMS - 1; i >= 0; i--) {
        box.start[i] = 0;
        if (pass->tiles[i] > 1) {
            box.start[i] = task % pass->tiles[i] * pass->pitch[i];
            task /= pass->tiles[i];
        }
        box.size[i] = pt_lesser(pass->reach[i], pass->size[i] - box.start[i]);
    }
    return box;
}

static pt_pass *start_pass(pt_work *work) {
    const pt_problem *problem = work->problem;
    pt_pass *pass = &work->passes[work->pass_count++];
    *pass = (pt_pass){.size = {problem->groups, problem->out_channels, problem->samples}};
    for (int a = 0; a < 3; a++)
        pass->size[PT_DEPTH + a] = pass->out_size[a] =
            pass == work->passes ? problem->axes[a].out_size : pass[-1].out_size[a];
    for (int i = 0; i < PT_DIMS; i++) pt_set_tile(pass, i, 1);
    return pass;
}

static void add(const pt_problem *problem, pt_pass *pass, pt_action action, const pt_step *step) {
    pass->operations[pass->count++] = (pt_operation){action, step};
    if (action == PT_MEASURE) pass->measures = true;
    if (action != PT_POOL && action != PT_POOL_EARLY) return;
    pass->pool = step;
    for (int a = 0; a < 3; a++) pass->out_size[a] = problem->final_size[a];
}

/* Whether tiles of the sums can hold whole windows, without recomputing most of themselves. */
static bool pool_fits_tiles(const pt_work *work, const pt_step *pool) {
    const pt_pass pass = {.pool = pool};
    double pixels = 1;
    for (int a = 0; a < 3; a++) {
        const int64_t overlap = pt_greater(pool->window[a] - pool->stride[a], 0);
        const int64_t least = pt_tile_unit(&pass, a, work->taps[a].step) + 4 * overlap;
        pixels *= (double)pt_lesser(least, work->problem->axes[a].out_size);
    }
    return pixels <= TILE_PIXELS;
}

/* Whole rows first, then whatever is next in memory. */
static void tile_later_pass(const pt_problem *problem, pt_pass *pass) {
    const bool channels_last = problem->output.axis[2] > 1;
    int64_t room = channels_last ? TILE_PIXELS / 4 : TILE_PIXELS;
    for (int dim = PT_WIDTH; dim >= PT_DEPTH; dim--) {
        const int a = dim - PT_DEPTH;
        const int64_t least = pass->pool ? pass->pool->window[a] : 1;
        const int64_t pitch = pt_lesser(pt_greater(room, least), pass->size[dim]);
        pt_set_tile(pass, dim, pass->pool ? pt_round_up(pitch, pass->pool->stride[a]) : pitch);
        room /= pass->reach[dim];
    }
    if (channels_last) room *= PT_LINE;
    for (int dim = PT_CHANNEL; dim >= PT_GROUP; dim--) {
        pt_set_tile(pass, dim, pt_lesser(pt_greater(room, 1), pass->size[dim]));
        room /= pass->reach[dim];
    }
}

void pt_plan_passes(pt_work *work) {
    const pt_problem *problem = work->problem;
    const pt_step *pool = problem->pool_at >= 0 ? &problem->then.at[problem->pool_at] : NULL;
    const bool fits = pool && pool_fits_tiles(work, pool);
    const bool early = fits && problem->norm_at >= 0 && problem->norm_at < problem->pool_at &&
                       pt_can_pool_first(problem);

    pt_pass *pass = start_pass(work);
    for (int i = 0; i < problem->then.count; i++) {
        const pt_step *step = &problem->then.at[i];
        if (i == problem->norm_at) {
            add(problem, pass, PT_MEASURE, step);
            if (early) add(problem, pass, PT_POOL_EARLY, pool);
            pass = start_pass(work);
            add(problem, pass, PT_NORMALISE, step);
        } else if (i != problem->pool_at) {
            add(problem, pass, PT_POINTWISE, step);
        } else if (!early) {
            if (!fits && pass == work->passes) pass = start_pass(work);
            add(problem, pass, PT_POOL, step);
        }
    }
    for (int p = 1; p < work->pass_count; p++) tile_later_pass(problem, &work->passes[p]);
}
