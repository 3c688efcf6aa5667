/* Which kernels run a problem, and where they leave their values for each other. */
#include "core/arithmetic.h"
#include "core/error.h"
#include "cuda/tap_gemm/tiling.h"
#include "family.h"

static pt_buffer the_output(const pt_problem *p) {
    const int64_t *size = p->final_size;
    return (pt_buffer){PT_THE_OUTPUT, 0, p->dtype, p->output, {size[0], size[1], size[2]}};
}

/* A place for float32 values on their way to the output, which is the output itself if it can be.
 * Otherwise it needs reserve() before it is used. */
static pt_buffer intermediate(const pt_problem *p, bool pooled) {
    if ((pooled || p->pool_at < 0) && p->dtype == POLYTAP_FLOAT32 && !p->may_run_in_place)
        return the_output(p);
    pt_buffer buffer = {.where = PT_IN_WORKSPACE, .dtype = POLYTAP_FLOAT32};
    int64_t stride = 1;
    for (int a = 2; a >= 0; a--) {
        buffer.size[a] = pooled ? p->final_size[a] : p->axes[a].out_size;
        buffer.strides.axis[a] = stride;
        stride *= buffer.size[a];
    }
    buffer.strides.channel = stride;
    buffer.strides.group = stride * p->out_channels;
    buffer.strides.sample = stride * p->out_channels * p->groups;
    return buffer;
}

static void reserve(pt_program *program, pt_buffer *buffer) {
    if (buffer->where == PT_IN_WORKSPACE)
        buffer->offset = pt_reserve(program, buffer->strides.sample * program->problem->samples *
                                                 pt_dtype_bytes(buffer->dtype));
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

/* Phases along the row start at minus the padding, where they share the most shifts. Starting them
 * at the first output instead lets a thread store whole vectors, which pays if there can be no
 * stream. Leaves the problem as the tiling wants it. */
static bool choose_origin_and_tiling(const pt_gpu *gpu, pt_problem *p, const pt_sum *sum,
                                     pt_tiling *tiling) {
    if (!pt_choose_tiling(gpu, p, sum, tiling)) return false;
    pt_axis *row = &p->axes[2];
    if (row->origin == 0 || tiling->row.contiguous) return true;
    const pt_axis usual = *row;
    pt_tiling other;
    row->origin = 0;
    row->count = pt_ceil_div(row->out_size, row->step);
    if (pt_choose_tiling(gpu, p, sum, &other) && other.rating < tiling->rating) *tiling = other;
    else *row = usual;
    return true;
}

/* Tries tap GEMM with as much fused as it will take, and then the kernels on FMAs. */
static polytap_status add_sum(pt_program *program, pt_sum *sum) {
    pt_problem *p = program->problem;
    const bool moments = p->norm_at == 0, pool = p->norm_at <= 0 && pt_can_pool_first(p);
    const struct {
        bool worth_trying, moments, pool;
    } fusions[] = {{pool, moments, true}, {moments, true, false}, {true, false, false}};
    for (int i = 0; i < PT_COUNT(fusions); i++) {
        pt_tiling tiling;
        *sum = describe_sum(p, fusions[i].moments, fusions[i].pool);
        pt_plan_realignment(program->gpu, p, &sum->input);
        if (!fusions[i].worth_trying || !choose_origin_and_tiling(program->gpu, p, sum, &tiling))
            continue;
        reserve(program, &sum->input);
        reserve(program, &sum->output);
        return pt_add_tap_gemm(program, sum, &tiling);
    }
    *sum = describe_sum(p, false, false);
    reserve(program, &sum->output);
    pt_bands bands;
    if (pt_choose_bands(program->gpu, p, sum, &bands))
        return pt_add_depthwise(program, sum, &bands);
    return pt_add_direct(program, sum);
}

/* A short sum that makes many channels of few costs less than storing it and reading it back. So
 * before a GroupNorm it runs twice: for the moments alone, and then with all the steps. */
static bool choose_two_sums(const pt_gpu *gpu, const pt_problem *p, pt_sum sums[2],
                            pt_tiling tilings[2]) {
    enum { MOST_TERMS = 96 };
    double terms = (double)p->in_channels, inputs = terms;
    for (const pt_axis *axis = p->axes; axis < p->axes + 3; axis++) {
        terms *= (double)axis->kernel;
        inputs *= (double)axis->in_step;
    }
    if (p->norm_at != 0 || p->pool_at >= 0 || terms > MOST_TERMS ||
        2 * inputs > (double)p->out_channels)
        return false;
    sums[0] = describe_sum(p, true, false);
    sums[0].output.where = PT_NOWHERE;
    sums[1] = (pt_sum){.input = sums[0].input, .output = the_output(p), .steps = p->then.count};
    /* A job has one packed form of its weights at most. */
    for (int i = 0; i < 2; i++)
        if (!pt_choose_tiling(gpu, p, &sums[i], &tilings[i]) || !tilings[i].choice.resident)
            return false;
    return true;
}

static polytap_status add_two_sums(pt_program *program, const pt_sum sums[2],
                                   const pt_tiling tilings[2]) {
    const pt_finish normalisers = {.input = sums[0].output,
                                   .output = sums[0].output,
                                   .bias_pending = program->problem->has_bias};
    PT_TRY(pt_add_tap_gemm(program, &sums[0], &tilings[0]));
    PT_TRY(pt_add_finish(program, &normalisers));
    return pt_add_tap_gemm(program, &sums[1], &tilings[1]);
}

polytap_status pt_build_program(pt_program *program) {
    const pt_problem *p = program->problem;
    pt_sum sums[2], sum;
    pt_tiling tilings[2];
    if (choose_two_sums(program->gpu, p, sums, tilings))
        return add_two_sums(program, sums, tilings);

    PT_TRY(add_sum(program, &sum));
    if (sum.steps == p->then.count) return POLYTAP_OK;

    pt_finish finish = {.input = sum.output, .from = sum.steps, .pooled = sum.pool};
    if (p->pool_at >= 0 && p->pool_at < p->norm_at) { /* GroupNorm must see all that is pooled */
        finish.to = p->norm_at;
        finish.output = intermediate(p, true);
        reserve(program, &finish.output);
        PT_TRY(pt_add_finish(program, &finish));
        finish.input = finish.output;
        finish.from = finish.to;
    }
    finish.to = p->then.count;
    finish.output = the_output(p);
    finish.bias_pending = p->has_bias && !sum.bias;
    return pt_add_finish(program, &finish);
}
