/* Where the blocked kernel is the fastest that we have. */
#include "choose.h"

#include "blocked.h"
#include "core/arithmetic.h"
#include "core/lower.h"
#include "launch.h"

enum { FEWEST_CHANNELS = 16 };
static const pt_blocked_statistic none = {PT_NO_STATISTIC, 0};

/* Tap GEMM runs `before` steps again for each tap of the outer axes, in the warps that should be
 * loading. When they are costly, that outweighs all else. */
static bool wins_by_steps(const pt_problem *p, const pt_blocked_tiling *t) {
    if (!pt_has_costly_loader(p)) return false;
    if (t->gathers ? !t->stores_runs : !t->stores_runs && pt_blocked_taps(t->convs) <= 3)
        return false;
    return pt_blocked_useful_share(t) > 0.5;
}

/* Tap GEMM is as good or better at wide strided layers and at wide transposed ones in TF32, which
 * it takes in tiles of 256 columns, and at small ones, where it splits the sum. */
static bool wins_by_tiles(const pt_problem *p, const pt_blocked_tiling *t) {
    const pt_blocked_conv *conv = t->convs;
    if (t->gathers || !t->stores_runs || !t->plenty || pt_blocked_useful_share(t) < 0.8)
        return false;
    if (conv->chunks > 1 && conv->chunk_planes < 4) return false;
    if (t->columns * conv->column_tiles <= 64) return true;
    /* With one tap, each short chunk is a barrier for only two products. */
    if (pt_blocked_taps(conv) == 1 && conv->chunks > 16 && conv->chunk_planes < 8) return false;
    for (const pt_blocked_axis *a = conv->axes; a < conv->axes + 3; a++)
        if (a->stride > 1 || (a->phases > 1 && p->dtype == POLYTAP_FLOAT32)) return false;
    return true;
}

static bool applies(const pt_gpu *gpu, const pt_problem *p, const pt_sum *sum, void *plan) {
    _Static_assert(sizeof(pt_blocked_tiling) <= PT_MAX_PLAN_BYTES, "the plan is too large");
    if (sum->input.where != PT_THE_INPUT || sum->output.where != PT_THE_OUTPUT) return false;
    if (p->rank == 0 || p->in_channels < FEWEST_CHANNELS || !pt_sum_is_plain(sum)) return false;
    if (p->input.channel != 1 && p->output.channel != 1) return false;
    return pt_tile_blocked(gpu, p, NULL, none, plan) &&
           (wins_by_steps(p, plan) || wins_by_tiles(p, plan));
}

static polytap_status emit(pt_builder *builder, const pt_sum *sum, const void *plan) {
    (void)sum;
    return pt_add_blocked(builder->program, plan, NULL);
}

const pt_family pt_blocked_family = {applies, emit};

/* ---- Statistics ---- */

bool pt_gathering_pays(const pt_gpu *gpu, const pt_problem *p, pt_blocked_statistic statistic,
                       pt_blocked_tiling *t) {
    if (p->in_channels < FEWEST_CHANNELS || !pt_tile_blocked(gpu, p, NULL, statistic, t))
        return false;
    return t->stores_runs &&
           (wins_by_steps(p, t) || (!t->gathers && t->plenty && pt_blocked_useful_share(t) > 0.7));
}

/* ---- Units ---- */

static void split_strides(pt_strides *strides, const pt_problem *p) {
    for (int a = 1; a >= 0; a--) strides->axis[a] = strides->axis[a + 1] * p->axes[a + 1].in_size;
}

/* pt_simplify() has made one row of a pointwise layer's pixels. After another layer it needs that
 * one's axes again, and then `split` is returned. */
static const pt_problem *match_axes(const pt_problem *first, const pt_problem *second,
                                    pt_problem *split) {
    if (pt_first_axis(first) == 2 || pt_first_axis(second) < 2 ||
        !pt_axis_is_plain(&second->axes[2]) ||
        second->axes[2].in_size != pt_volume(first->final_size))
        return second;
    pt_copy_problem(split, second);
    for (int a = 0; a < 3; a++) split->axes[a] = pt_plain_axis(first->final_size[a]);
    split_strides(&split->input, split);
    split_strides(&split->output, split);
    pt_steps *lists[] = {&split->before, &split->then};
    for (int i = 0; i < 2; i++)
        for (pt_step *step = lists[i]->at; step < lists[i]->at + lists[i]->count; step++)
            for (int j = 0; j < PT_STEP_PARAMETERS; j++)
                split_strides(&step->parameters[j].strides, split);
    return split;
}

bool pt_unit_pays(const pt_gpu *gpu, const pt_problem *first, const pt_problem *second) {
    pt_problem split;
    pt_blocked_tiling t;
    if (first->input.channel != 1 || first->in_channels < FEWEST_CHANNELS ||
        !pt_tile_blocked(gpu, first, match_axes(first, second, &split), none, &t))
        return false;

    if (t.gathers || !t.stores_runs || 2 * t.work < gpu->multiprocessors) return false;

    /* The second's halo is computed twice, and the middle may crowd out the chunks. */
    const double kept = (double)t.tile_strides[0] * t.tile_strides[1] * t.tile_strides[2] /
                        (t.tile_size[0] * t.tile_size[1] * t.tile_size[2]);
    const pt_blocked_conv *conv = t.convs;
    const bool crowded = conv->chunk_planes < pt_gcd(conv->chunks * conv->chunk_planes, 8);
    if (kept < (crowded ? 0.97 : 0.84) || pt_blocked_useful_share(&t) < 0.6 ||
        (conv->chunks > 1 && conv->chunk_planes < 4))
        return false;

    /* mma.sync needs two patches to share each fragment of the weights. With wgmma, a lone block
     * has nothing to hide its steps behind. That is worth it only for a middle too wide for two
     * blocks, and if almost no product is lost. */
    if (!gpu->wgmma) return t.columns <= 128 && (t.patches > 1 || !t.plenty);
    if (t.columns <= 128) return t.blocks_per_sm > 1;
    return kept > 0.97 && pt_blocked_useful_share(&t) > 0.9 && t.convs[1].column_tiles == 1;
}

polytap_status pt_add_unit(pt_program *program, const pt_problem *first, const pt_problem *second) {
    pt_problem split;
    pt_blocked_tiling t;
    pt_tile_blocked(program->gpu, first, match_axes(first, second, &split), none, &t);
    return pt_add_blocked(program, &t, NULL);
}
