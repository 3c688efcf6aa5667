/* Tap GEMM as route.c sees it. */
#include "core/arithmetic.h"
#include "tiling.h"

typedef struct tap_gemm_plan {
    pt_buffer input; /* the sum's, or a realigned copy */
    bool from_first_output;
    pt_tiling tiling;
} tap_gemm_plan;
_Static_assert(sizeof(tap_gemm_plan) <= PT_MAX_PLAN_BYTES, "the plan is too large");

/* Phases along the row start at minus the padding, where they share the most shifts. Starting them
 * at the first output instead lets a thread store whole vectors, which pays where the output cannot
 * go in async_store stores. */
static void start_phases_at_first_output(const pt_problem *problem, pt_problem *moved) {
    pt_copy_problem(moved, problem);
    pt_axis *row = &moved->axes[2];
    row->origin = 0;
    row->count = pt_ceil_div(row->out_size, row->out_stride);
}

/* A corrected TF32 product is about ten times less exact than an FMA. Over many outputs that stays
 * within the bound of `fp32`, but a handful may all be sums that cancel. If those are short too,
 * tensor cores have no time to save. */
static bool is_better_with_fmas(const pt_problem *p) {
    enum { FEW_OUTPUTS = 16, SHORT_SUM = 128 };
    double outputs = (double)p->samples * (double)p->groups * (double)p->out_channels;
    for (const pt_axis *axis = p->axes; axis < p->axes + 3; axis++)
        outputs *= (double)axis->out_size;
    return p->dtype == POLYTAP_FLOAT32 && p->math == POLYTAP_MATH_FP32 && outputs <= FEW_OUTPUTS &&
           pt_sum_terms(p) <= SHORT_SUM;
}

static bool applies(const pt_gpu *gpu, const pt_problem *p, const pt_sum *given, void *made) {
    if (is_better_with_fmas(p)) return false;
    tap_gemm_plan *plan = made;
    pt_sum sum = *given;
    if (!sum.twice) pt_plan_realignment(gpu, p, &sum.input);
    plan->input = sum.input;
    plan->from_first_output = false;
    if (!pt_choose_tiling(gpu, p, &sum, &plan->tiling)) return false;
    if (sum.twice) return plan->tiling.choice.resident;
    if (p->axes[2].origin == 0 || plan->tiling.row.contiguous) return true;

    pt_problem moved;
    pt_tiling other;
    start_phases_at_first_output(p, &moved);
    plan->from_first_output =
        pt_choose_tiling(gpu, &moved, &sum, &other) && other.rating < plan->tiling.rating;
    if (plan->from_first_output) plan->tiling = other;
    return true;
}

static polytap_status emit(pt_builder *builder, const pt_sum *given, const void *made) {
    const tap_gemm_plan *plan = made;
    pt_sum sum = *given;
    sum.input = plan->input;
    pt_reserve_buffer(builder, &sum.input);
    if (!plan->from_first_output) return pt_add_tap_gemm(builder, &sum, &plan->tiling);

    /* Such a layer has several phases, so it gathers no moments for `builder` to hear of. */
    pt_problem moved;
    start_phases_at_first_output(builder->problem, &moved);
    return pt_add_tap_gemm(&(pt_builder){builder->program, .problem = &moved}, &sum, &plan->tiling);
}

const pt_family pt_tap_gemm_family = {applies, emit};
