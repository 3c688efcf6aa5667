/* Dividing the `then` steps into sweeps, and a sweep into tiles. */
#include "cpu/work.h"

/* The pixels in a tile of a later sweep. A pool joins the first sweep only if tiles this large hold
 * its windows. */
enum { TILE_PIXELS = 4096 };

void pt_set_tile(pt_sweep *sweep, int dim, int64_t pitch) {
    const int axis = dim - PT_DEPTH;
    const int64_t overlap =
        sweep->pool && axis >= 0 ? sweep->pool->window[axis] - sweep->pool->stride[axis] : 0;
    sweep->pitch[dim] = pitch;
    sweep->reach[dim] = pt_lesser(pitch + pt_greater(overlap, 0), sweep->size[dim]);
    sweep->tiles[dim] = pt_ceil_div(sweep->size[dim], pitch);
    sweep->tasks = 1;
    for (int i = 0; i < PT_DIMS; i++) sweep->tasks *= sweep->tiles[i];
}

/* Tiles start at multiples of this, so that each begins with phase 0 and with a pool's window. */
int64_t pt_tile_unit(const pt_sweep *sweep, int axis, int64_t out_stride) {
    const int64_t stride = sweep->pool ? sweep->pool->stride[axis] : 1;
    return out_stride / pt_gcd(out_stride, stride) * stride;
}

/* Tasks that follow each other share their weights, and lie next to each other in memory. */
pt_box pt_task_box(const pt_sweep *sweep, int64_t task) {
    pt_box box;
    for (int i = PT_DIMS - 1; i >= 0; i--) {
        box.start[i] = 0;
        if (sweep->tiles[i] > 1) {
            box.start[i] = task % sweep->tiles[i] * sweep->pitch[i];
            task /= sweep->tiles[i];
        }
        box.size[i] = pt_lesser(sweep->reach[i], sweep->size[i] - box.start[i]);
    }
    return box;
}

static pt_sweep *start_sweep(pt_work *work) {
    const pt_problem *problem = work->problem;
    pt_sweep *sweep = &work->sweeps[work->sweep_count++];
    *sweep = (pt_sweep){.size = {problem->groups, problem->out_channels, problem->samples}};
    for (int a = 0; a < 3; a++)
        sweep->size[PT_DEPTH + a] = sweep->out_size[a] =
            sweep == work->sweeps ? problem->axes[a].out_size : sweep[-1].out_size[a];
    for (int i = 0; i < PT_DIMS; i++) pt_set_tile(sweep, i, 1);
    return sweep;
}

static void add(const pt_problem *problem, pt_sweep *sweep, pt_action action, const pt_step *step) {
    sweep->operations[sweep->count++] = (pt_operation){action, step};
    if (action == PT_MEASURE) sweep->measures = true;
    if (action != PT_POOL && action != PT_POOL_EARLY) return;
    sweep->pool = step;
    for (int a = 0; a < 3; a++) sweep->out_size[a] = problem->final_size[a];
}

/* Whether tiles of the sums can hold whole windows, without recomputing most of themselves. */
static bool pool_fits_tiles(const pt_work *work, const pt_step *pool) {
    const pt_sweep sweep = {.pool = pool};
    double pixels = 1;
    for (int a = 0; a < 3; a++) {
        const int64_t overlap = pt_greater(pool->window[a] - pool->stride[a], 0);
        const int64_t least = pt_tile_unit(&sweep, a, work->taps[a].out_stride) + 4 * overlap;
        pixels *= (double)pt_lesser(least, work->problem->axes[a].out_size);
    }
    return pixels <= TILE_PIXELS;
}

/* Whole rows first, then whatever is next in memory. */
static void tile_later_sweep(const pt_problem *problem, pt_sweep *sweep) {
    const bool channels_last = problem->output.axis[2] > 1;
    int64_t room = channels_last ? TILE_PIXELS / 4 : TILE_PIXELS;
    for (int dim = PT_WIDTH; dim >= PT_DEPTH; dim--) {
        const int a = dim - PT_DEPTH;
        const int64_t least = sweep->pool ? sweep->pool->window[a] : 1;
        const int64_t pitch = pt_lesser(pt_greater(room, least), sweep->size[dim]);
        pt_set_tile(sweep, dim, sweep->pool ? pt_round_up(pitch, sweep->pool->stride[a]) : pitch);
        room /= sweep->reach[dim];
    }
    if (channels_last) room *= PT_LINE;
    for (int dim = PT_CHANNEL; dim >= PT_GROUP; dim--) {
        pt_set_tile(sweep, dim, pt_lesser(pt_greater(room, 1), sweep->size[dim]));
        room /= sweep->reach[dim];
    }
}

void pt_plan_sweeps(pt_work *work) {
    const pt_problem *problem = work->problem;
    const pt_step *pool = problem->pool_at >= 0 ? &problem->then.at[problem->pool_at] : NULL;
    const bool fits = pool && pool_fits_tiles(work, pool);
    const bool early = fits && problem->norm_at >= 0 && problem->norm_at < problem->pool_at &&
                       pt_can_pool_first(problem);

    pt_sweep *sweep = start_sweep(work);
    for (int i = 0; i < problem->then.count; i++) {
        const pt_step *step = &problem->then.at[i];
        if (i == problem->norm_at) {
            add(problem, sweep, PT_MEASURE, step);
            if (early) add(problem, sweep, PT_POOL_EARLY, pool);
            sweep = start_sweep(work);
            add(problem, sweep, PT_NORMALISE, step);
        } else if (i != problem->pool_at) {
            add(problem, sweep, PT_POINTWISE, step);
        } else if (!early) {
            if (!fits && sweep == work->sweeps) sweep = start_sweep(work);
            add(problem, sweep, PT_POOL, step);
        }
    }
    for (int p = 1; p < work->sweep_count; p++) tile_later_sweep(problem, &work->sweeps[p]);
}
