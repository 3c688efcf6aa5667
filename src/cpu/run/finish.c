/* The epilogue: takes a box of sums through a sweep's operations, and stores it. */
#include "cpu/work.h"

/* Values are dense, except that each channel starts a cache line. */
pt_view pt_values_view(float *values, const pt_box *box) {
    pt_view view = {values, POLYTAP_FLOAT32, {0}};
    int64_t stride = 1;
    for (int i = PT_DIMS - 1; i >= 0; i--) {
        view.stride[i] = stride = i == PT_CHANNEL ? pt_round_up(stride, PT_LINE) : stride;
        stride *= box->size[i];
    }
    return view;
}

static void fetch_box(const pt_worker *worker, const pt_view *tensor, const pt_box *box,
                      float *to) {
    pt_copy_view(worker->work->kernels, pt_values_view(to, box), pt_view_from(tensor, box->start),
                 box->size);
}

/* One channel of one sample. */
typedef struct volume {
    int64_t group, channel, sample;
    int64_t place[PT_DIMS]; /* in the box */
} volume;

static int64_t count_volumes(const pt_box *box) {
    return box->size[PT_GROUP] * box->size[PT_CHANNEL] * box->size[PT_SAMPLE];
}

static volume volume_at(const pt_box *box, int64_t i) {
    const int64_t n = i % box->size[PT_SAMPLE], rest = i / box->size[PT_SAMPLE];
    const int64_t c = rest % box->size[PT_CHANNEL], g = rest / box->size[PT_CHANNEL];
    return (volume){
        box->start[PT_GROUP] + g, box->start[PT_CHANNEL] + c, box->start[PT_SAMPLE] + n, {g, c, n}};
}

/* The volume's index among the channels of all groups and samples. */
static int64_t number_of(const pt_problem *problem, const volume *v) {
    return (v->sample * problem->groups + v->group) * problem->out_channels + v->channel;
}

static int64_t channels_per_norm(const pt_problem *problem) {
    return problem->groups * problem->out_channels / problem->then.at[problem->norm_at].groups;
}

/* Records the moments of the pixels that this tile owns; the next tile counts any overlap. */
static void measure(const pt_worker *worker, const pt_box *tile, const pt_box *box,
                    const pt_view *values) {
    const pt_sweep *sweep = worker->sweep;
    pt_box own = {.size = {1, 1, 1}};
    int64_t index = 0;
    for (int i = PT_DEPTH; i < PT_DIMS; i++) {
        own.size[i] = pt_lesser(box->size[i], sweep->pitch[i]);
        index = index * sweep->tiles[i] + tile->start[i] / sweep->pitch[i];
    }
    const int64_t pixels = pt_volume(own.size + PT_DEPTH),
                  tiles = pt_volume(sweep->tiles + PT_DEPTH);
    for (int64_t i = 0; i < count_volumes(box); i++) {
        const volume v = volume_at(box, i);
        pt_view from = pt_view_from(values, v.place);
        if (pixels < pt_volume(box->size + PT_DEPTH)) {
            fetch_box(worker, &from, &own, worker->buffers[PT_SPARE_A]);
            from.data = worker->buffers[PT_SPARE_A];
        }
        worker->moments[number_of(worker->work->problem, &v) * tiles + index] =
            worker->work->kernels->measure(from.data, pixels);
    }
}

void pt_merge_norm(const pt_worker *worker, int64_t norm) {
    const int64_t parts =
        channels_per_norm(worker->work->problem) * pt_volume(worker->sweep->tiles + PT_DEPTH);
    pt_moments total = {0, 0, 0};
    for (int64_t i = 0; i < parts; i++)
        total = pt_merge_moments(total, worker->moments[norm * parts + i]);
    worker->norms[norm] = total;
}

static void normalise(const pt_worker *worker, const pt_step *step, const pt_box *box,
                      const pt_view *values) {
    const pt_problem *problem = worker->work->problem;
    for (int64_t i = 0; i < count_volumes(box); i++) {
        const volume v = volume_at(box, i);
        const pt_moments *norm =
            &worker->norms[number_of(problem, &v) / channels_per_norm(problem)];
        const double scale = 1 / sqrt(norm->squares / norm->count + step->parameters[0].constant);
        worker->work->kernels->normalise(norm->mean, (float)scale,
                                         pt_view_from(values, v.place).data,
                                         pt_volume(box->size + PT_DEPTH));
    }
}

/* -1 if the steps between GroupNorm and an early pool reverse the order of this channel's values.
 */
static float sign_of_gain(const pt_worker *worker, const volume *v) {
    const pt_problem *problem = worker->work->problem;
    float sign = 1;
    for (int i = problem->norm_at + 1; i < problem->pool_at; i++) {
        const pt_step *step = &problem->then.at[i];
        if (step->kind == POLYTAP_STEP_MULTIPLY &&
            pt_channel_parameter(worker, step->parameters, v->group, v->channel) < 0)
            sign = -sign;
    }
    return sign;
}

/* Replaces the box and its values by those of the windows that start in the tile. */
static void pool(const pt_worker *worker, bool early, pt_box *box, pt_view *values) {
    const pt_sweep *sweep = worker->sweep;
    pt_pool pool = {.average = sweep->pool->kind == POLYTAP_STEP_AVG_POOL, .sign = 1};
    for (int a = 0, dim = PT_DEPTH; a < 3; a++, dim++) {
        pool.window[a] = sweep->pool->window[a];
        pool.stride[a] = sweep->pool->stride[a];
        pool.in_size[a] = box->size[dim];
        box->start[dim] = pt_lesser(box->start[dim] / pool.stride[a], sweep->out_size[a]);
        box->size[dim] = pool.out_size[a] =
            pt_lesser(sweep->pitch[dim] / pool.stride[a], sweep->out_size[a] - box->start[dim]);
    }
    const pt_view pooled = pt_values_view(worker->buffers[PT_POOLED], box);
    for (int64_t i = 0; i < count_volumes(box) && pt_volume(pool.out_size) > 0; i++) {
        const volume v = volume_at(box, i);
        if (early) pool.sign = sign_of_gain(worker, &v);
        worker->work->kernels->pool(&pool, pt_view_from(values, v.place).data,
                                    worker->buffers[PT_SPARE_A],
                                    pt_view_from(&pooled, v.place).data);
    }
    *values = pooled;
}

void pt_fetch_for_finish(const pt_worker *worker, pt_ahead *ahead, const pt_box *tile) {
    const pt_sweep *sweep = worker->sweep;
    if (sweep->pool) return;
    pt_fetch_ahead(ahead, &worker->target, tile);
    for (const pt_operation *o = sweep->operations; o < sweep->operations + sweep->count; o++) {
        const pt_parameter *parameter = o->step->parameters;
        if (o->action != PT_POINTWISE || parameter->operand < 0 ||
            pt_parameter_is_per_channel(parameter))
            continue;
        const pt_view operand = pt_view_of_parameter(worker->tensors, parameter);
        pt_fetch_ahead(ahead, &operand, tile);
    }
}

void pt_finish(const pt_worker *worker, const pt_box *tile) {
    const pt_sweep *sweep = worker->sweep;
    pt_box box = *tile;
    pt_view values = pt_values_view(worker->buffers[PT_VALUES], &box);
    for (const pt_operation *o = sweep->operations; o < sweep->operations + sweep->count; o++) {
        switch (o->action) {
        case PT_POINTWISE:
            pt_apply_step(worker, o->step, &box, values.data, values.stride[PT_CHANNEL], fetch_box);
            break;
        case PT_MEASURE: measure(worker, tile, &box, &values); break;
        case PT_NORMALISE: normalise(worker, o->step, &box, &values); break;
        case PT_POOL:
        case PT_POOL_EARLY: pool(worker, o->action == PT_POOL_EARLY, &box, &values); break;
        }
    }
    pt_copy_view(worker->work->kernels, pt_view_from(&worker->target, box.start), values, box.size);
}

void pt_continue(const pt_worker *worker, int64_t task) {
    const pt_box box = pt_task_box(worker->sweep, task);
    fetch_box(worker, &worker->source, &box, worker->buffers[PT_VALUES]);
    pt_finish(worker, &box);
}
