/* Launches kernels/reduce.cu. The teams and the parts follow from the sizes alone, not from the
 * GPU, and with them the order of every sum. */
#include "core/arithmetic.h"
#include "core/error.h"
#include "cuda/family.h"
#include "pass.h"

#include <inttypes.h>

enum {
    LEAST_KEPT = 3, /* loops */
    LEAST_REDUCED = 2,
    WARP_SHIFT = 5,
    BLOCK_SHIFT = 8,
    LONGEST_CHAIN = 32, /* the terms that a thread adds one after another, in each cell */
    ENOUGH_BLOCKS = 1024,
    WIDEST_FOLD = 64
};
_Static_assert(1 << BLOCK_SHIFT == PT_PASS_THREADS, "a team may be a whole block");

/* A short reduced loop that is finest in memory, such as a group's channels in a channels-last
 * GroupNorm, is read together with the kept loop around it. Its cells count as columns, and fold
 * into one output when the parts are merged. */
static bool folds(const pt_nest *nest) {
    const pt_loop *inner = nest->loops, *outer = inner + 1;
    if (inner->kind != PT_MAP_REDUCED || outer->kind != PT_MAP_SAME || inner->size > WIDEST_FOLD ||
        pt_nest_volume(nest, true) == inner->size)
        return false;
    for (int t = 0; t < nest->tensor_count; t++)
        if ((t == PT_INPUT || nest->before.reads >> t & 1) &&
            outer->strides[t] != inner->strides[t] * inner->size)
            return false;
    return true;
}

/* The kernel's loop 0 is the nest's loop 1. This makes it run over the cells of both. */
static void unfold(pt_pass_launch *pass) {
    const pt_loop *inner = pass->nest->loops;
    pass->loops[0] = inner;
    pass->args.loops[0].size *= inner->size;
    for (int t = 0; t < pass->nest->tensor_count; t++)
        pass->args.tensors[t].strides[0] = inner->strides[t];
}

static int64_t count_blocks(int64_t pieces, int team_shift) {
    return pt_ceil_div(pieces, PT_PASS_THREADS >> team_shift);
}

/* Enough threads to have all of a column in flight at once; but fewer where the columns alone fill
 * the GPU, since each thread costs a merge. */
static int choose_team_along(int64_t columns, int64_t terms) {
    int shift = pt_shift_for(pt_ceil_div(terms, PT_TERMS_IN_FLIGHT), 0, BLOCK_SHIFT);
    while (shift > 0 && terms <= (LONGEST_CHAIN / 2) << (shift - 1) &&
           count_blocks(columns, shift - 1) >= ENOUGH_BLOCKS)
        shift--;
    return shift;
}

/* A warp reads as much of one row as it can, and more rows if there are few terms to share. */
static int choose_team_across(int64_t row_vectors, int64_t terms) {
    const int filling_block = BLOCK_SHIFT - pt_shift_for(row_vectors, 0, WARP_SHIFT);
    return pt_shift_for(pt_ceil_div(terms, PT_TERMS_IN_FLIGHT), BLOCK_SHIFT - WARP_SHIFT,
                        filling_block);
}

/* A second launch takes as long as a few rounds of loads, so a short column stays whole. */
static void choose_parts(pt_pass_reduction *r, bool folded) {
    const int64_t rounds = pt_ceil_div(r->terms, 1 << r->team_shift);
    int64_t chain = LONGEST_CHAIN;
    while ((folded || rounds > LONGEST_CHAIN / 2) && chain > PT_TERMS_IN_FLIGHT &&
           r->part_blocks.value * pt_ceil_div(rounds, chain) < ENOUGH_BLOCKS)
        chain /= 2;
    r->parts = pt_ceil_div(rounds, chain);
    r->part_terms = pt_round_up(pt_ceil_div(rounds, r->parts), PT_TERMS_IN_FLIGHT) << r->team_shift;
    r->parts = pt_ceil_div(r->terms, r->part_terms);
}

/* The second launch differs from the first only in how the loops and the threads are shared out. */
static polytap_status add_merge(pt_program *program, pt_pass_launch *pass, bool across,
                                int64_t fold) {
    const pt_nest *nest = pass->nest;
    pt_pass_reduction *r = &pass->args.reduction;
    if (across) {
        pt_cut_loop(pass, 0, pass->args.loops[0].size /= fold);
        for (int t = 0; t < nest->tensor_count; t++)
            pass->args.tensors[t].strides[0] = nest->loops[fold > 1].strides[t];
    }
    pass->args.pieces = pt_nest_volume(nest, false);
    r->terms = r->parts * fold;
    r->team_shift = pt_shift_for(pt_ceil_div(r->terms, PT_TERMS_IN_FLIGHT), 0, BLOCK_SHIFT);
    pass->launch->blocks = count_blocks(pass->args.pieces, r->team_shift);
    return pt_add_launch(program, pass->launch, &pass->prelude, "pt_pass_merge");
}

polytap_status pt_add_reduction(pt_program *program, const pt_nest *nest, int set) {
    const int vector = 16 / (int)pt_dtype_bytes(nest->dtypes[PT_INPUT]);
    const int64_t fold = folds(nest) ? nest->loops->size : 1;
    const bool across = fold > 1 || nest->loops->kind == PT_MAP_SAME;
    const unsigned kept = pt_loops_of_kind(nest, PT_MAP_SAME), reduced = ~(kept | (fold > 1));

    pt_pass_launch pass;
    pt_start_pass(&pass, program->gpu, nest, set);
    pt_take_loops(&pass, across ? kept : reduced, across ? LEAST_KEPT : LEAST_REDUCED);
    const int leading = pass.rank;
    pt_take_loops(&pass, across ? reduced : kept, across ? LEAST_REDUCED : LEAST_KEPT);
    if (fold > 1) unfold(&pass);
    pt_access_along(&pass, 0, 1U << PT_INPUT | nest->before.reads);
    pt_cut_into_vectors(&pass, vector,
                        !across && pass.access[0][PT_INPUT] == PT_ADJACENT &&
                            !pt_rows_are_aligned(nest, PT_INPUT, vector));

    pt_pass_reduction *r = &pass.args.reduction;
    const int64_t inner = pt_count_pieces(&pass, 0, leading);
    const int64_t outer = pt_count_pieces(&pass, leading, pass.rank);
    pass.args.pieces = across ? inner : outer;
    *r = (pt_pass_reduction){.terms = across ? outer : inner,
                             .dense_size = pt_dense_size(nest, PT_INPUT),
                             .second_output = nest->second_output,
                             .scale = pt_reduction_scale(nest),
                             .epsilon = nest->epsilon};
    r->team_shift = across ? choose_team_across(pass.args.loops->pieces.value, r->terms)
                           : choose_team_along(pass.args.pieces, r->terms);
    r->part_blocks = pt_divisor_of(count_blocks(pass.args.pieces, r->team_shift));
    choose_parts(r, fold > 1);
    const bool merges = r->parts * fold > 1;
    if (merges) {
        const int64_t partials = pt_nest_volume(nest, false) * fold * r->parts;
        const size_t offset = pt_reserve(program, partials * (int64_t)sizeof(pt_tally));
        pt_point(pass.launch, &r->partials, (pt_address){PT_IN_WORKSPACE, offset, set});
    }
    const int tallies = PT_PASS_THREADS / 32 + (across ? vector * (PT_PASS_THREADS + 1) : 0);
    pass.launch->shared_bytes = tallies * (int)sizeof(pt_tally);
    pass.launch->blocks = r->part_blocks.value * r->parts;

    pt_define_nest(&pass, vector);
    pt_define(&pass.prelude, "ACROSS", across);
    pt_define(&pass.prelude, "LEADING_LOOPS", leading);
    pt_define(&pass.prelude, "MOMENTS", nest->kind == PT_PASS_MOMENTS);
    pt_end_prelude(&pass.prelude, "cuda/pass/kernels/reduce.cu");
    pt_write(&program->explanation, "kernel: reduction %s, teams of %d, %" PRId64 " %s\n",
             across ? "across rows" : "along rows", 1 << r->team_shift, r->parts * fold,
             merges ? "parts merged in a later kernel" : "part");
    PT_TRY(pt_add_launch(program, pass.launch, &pass.prelude, "pt_pass_reduce"));
    return merges ? add_merge(program, &pass, across, fold) : POLYTAP_OK;
}
