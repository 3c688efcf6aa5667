/* Which kernels run a problem, and where they leave their values for each other. */
#include "core/arithmetic.h"
#include "core/error.h"
#include "family.h"
#include "norm_pool/norm_pool.h"
#include "patches.h"

/* The first that applies takes the sum. The last takes any plain one. */
static const pt_family *const families[] = {
    &pt_split_k_family,   &pt_overlap_add_family,    &pt_blocked_family, &pt_tap_gemm_family,
    &pt_depthwise_family, &pt_long_depthwise_family, &pt_direct_family};

/* A sum, and how it is to run. */
typedef struct route {
    pt_sum sum;
    const pt_family *family;
    _Alignas(16) char plan[PT_MAX_PLAN_BYTES];
} route;

static bool find_family(const pt_builder *builder, route *r) {
    for (int i = 0; i < PT_COUNT(families); i++) { // NOLINT(bugprone-sizeof-expression)
        r->family = families[i];
        if (r->family->applies(builder->program->gpu, builder->problem, &r->sum, r->plan))
            return true;
    }
    return false;
}

static polytap_status emit(pt_builder *builder, route *r) {
    pt_reserve_buffer(builder, &r->sum.output);
    return r->family->emit(builder, &r->sum, r->plan);
}

polytap_status pt_add_plain_sum(pt_builder *builder, pt_sum *sum) {
    route r = {.sum = *sum};
    find_family(builder, &r);
    PT_TRY(emit(builder, &r));
    *sum = r.sum;
    return POLYTAP_OK;
}

/* ---- Sums ---- */

static pt_buffer the_output(const pt_problem *p) {
    const int64_t *size = p->final_size;
    return (pt_buffer){PT_THE_OUTPUT, 0, p->dtype, p->output, {size[0], size[1], size[2]}};
}

/* A place for float32 values on their way to the output, which is the output itself if it can be.
 * Otherwise it is dense, in the output's order, and needs pt_reserve_buffer() before it is used. */
static pt_buffer intermediate(const pt_problem *p, bool pooled) {
    const pt_buffer output = the_output(p);
    if ((pooled || p->pool_at < 0) && p->dtype == POLYTAP_FLOAT32 && !p->may_run_in_place)
        return output;
    const bool channels_last = pt_is_channels_last(p, &output);
    const int64_t channels = p->groups * p->out_channels;
    pt_buffer buffer = {.where = PT_IN_WORKSPACE, .dtype = POLYTAP_FLOAT32};
    int64_t stride = channels_last ? channels : 1;
    for (int a = 2; a >= 0; a--) {
        buffer.size[a] = pooled ? p->final_size[a] : p->axes[a].out_size;
        buffer.strides.axis[a] = stride;
        stride *= buffer.size[a];
    }
    buffer.strides.channel = channels_last ? 1 : stride;
    buffer.strides.group = buffer.strides.channel * p->out_channels;
    buffer.strides.sample = pt_volume(buffer.size) * channels;
    return buffer;
}

/* The summing kernel does the steps up to the first that needs other pixels. If it pools, that can
 * only be GroupNorm, at the very start. */
static pt_sum describe_sum(const pt_problem *p, bool moments, bool pool) {
    int steps = p->then.count;
    if (p->pool_at >= 0 && !pool) steps = p->pool_at;
    if (p->norm_at >= 0 && p->norm_at < steps) steps = p->norm_at;
    const pt_axis *axes = p->axes;
    return (pt_sum){.input = {PT_THE_INPUT,
                              0,
                              p->dtype,
                              p->input,
                              {axes[0].in_size, axes[1].in_size, axes[2].in_size}},
                    .output = steps == p->then.count ? the_output(p) : intermediate(p, pool),
                    .bias = p->has_bias && p->norm_at != 0,
                    .steps = steps,
                    .moments = moments,
                    .pool = pool};
}

/* Fuses as much into the epilogue as some family will take. */
static void route_sum(const pt_builder *builder, route *r) {
    const pt_problem *p = builder->problem;
    const bool moments = p->norm_at == 0, pool = p->norm_at <= 0 && pt_can_pool_first(p);
    const struct {
        bool worth_trying, moments, pool;
    } fusions[] = {{pool, moments, true}, {moments, true, false}, {true, false, false}};
    for (int i = 0; i < PT_COUNT(fusions); i++) {
        if (!fusions[i].worth_trying) continue;
        r->sum = describe_sum(p, fusions[i].moments, fusions[i].pool);
        if (find_family(builder, r)) return;
    }
}

/* A short sum that makes many channels of few costs less than storing it and reading it back. So
 * before a GroupNorm it runs twice: for the moments alone, and then with all the steps. */
static bool route_sum_twice(const pt_builder *builder, route routes[2]) {
    const pt_problem *p = builder->problem;
    enum { MOST_TERMS = 96 };
    double inputs = (double)p->in_channels;
    for (const pt_axis *axis = p->axes; axis < p->axes + 3; axis++)
        inputs *= (double)axis->in_stride;
    if (p->norm_at != 0 || p->pool_at >= 0 || pt_sum_terms(p) > MOST_TERMS ||
        2 * inputs > (double)p->out_channels)
        return false;
    pt_sum *first = &routes[0].sum;
    *first = describe_sum(p, true, false);
    first->output.where = PT_NOWHERE;
    first->twice = true;
    routes[1].sum = (pt_sum){
        .input = first->input, .output = the_output(p), .steps = p->then.count, .twice = true};
    return find_family(builder, &routes[0]) && find_family(builder, &routes[1]);
}

static polytap_status emit_sum_twice(pt_builder *builder, route routes[2]) {
    const pt_finish normalisers = {.input = routes[0].sum.output,
                                   .output = routes[0].sum.output,
                                   .bias_pending = builder->problem->has_bias};
    PT_TRY(emit(builder, &routes[0]));
    PT_TRY(pt_add_finish(builder, &normalisers));
    return emit(builder, &routes[1]);
}

/* ---- Layers ---- */

/* The steps that the sum's epilogue has left. */
static polytap_status add_other_steps(pt_builder *builder, const pt_sum *sum) {
    const pt_problem *p = builder->problem;
    pt_finish finish = {.input = sum->output, .from = sum->steps, .pooled = sum->pool};
    if (p->pool_at >= 0 && p->pool_at < p->norm_at) { /* GroupNorm must see all that is pooled */
        finish.to = p->norm_at;
        finish.output = intermediate(p, true);
        pt_reserve_buffer(builder, &finish.output);
        PT_TRY(pt_add_finish(builder, &finish));
        finish.input = finish.output;
        finish.from = finish.to;
    }
    finish.to = p->then.count;
    finish.output = the_output(p);
    finish.bias_pending = p->has_bias && !sum->bias;
    return pt_add_finish(builder, &finish);
}

polytap_status pt_add_layer(pt_program *program, const pt_problem *problem) {
    pt_problem folded;
    if (pt_fold_patches(problem, &folded)) {
        pt_write(&program->explanation, "patches: their taps are input channels\n");
        problem = &folded;
    }
    pt_builder builder = {.program = program, .problem = problem};
    route routes[2];
    if (route_sum_twice(&builder, routes)) return emit_sum_twice(&builder, routes);
    route_sum(&builder, routes);
    PT_TRY(emit(&builder, routes));
    if (routes->sum.steps == problem->then.count) return POLYTAP_OK;
    return add_other_steps(&builder, &routes->sum);
}
