/* Launches kernels/map.cu and kernels/transpose.cu. */
#include "core/arithmetic.h"
#include "core/steps.h"
#include "pass.h"

enum {
    LEAST_LOOPS = 4,
    MOST_STAGED = 2,     /* tensors, so that several blocks fit a multiprocessor */
    MOST_UNROLLED = 2500 /* instructions in the loop over taps */
};

static bool is_mapped(const pt_nest *nest) {
    for (int l = 0; l < nest->rank; l++)
        if (nest->loops[l].kind != PT_MAP_SAME) return true;
    return false;
}

static int64_t count_taps(const pt_nest *nest) {
    int64_t taps = 1;
    for (int l = 0; l < nest->rank; l++) taps *= nest->loops[l].map.taps;
    return taps;
}

static unsigned before_tensors(const pt_nest *nest) { return 1U << PT_INPUT | nest->before.reads; }

/* As pt_access_along(), for what the taps read. Only a padded row keeps its cells together. */
static void access_taps_along(pt_pass_launch *pass, int loop) {
    pt_access_along(pass, loop, before_tensors(pass->nest));
    for (int t = 0; t < pass->nest->tensor_count; t++)
        if (before_tensors(pass->nest) >> t & 1 && pass->access[loop][t] == PT_ADJACENT &&
            pass->loops[loop]->kind > PT_MAP_CIRCULAR)
            pass->access[loop][t] = PT_SCATTERED;
}

/* For stretch() in kernels/map.h. On a longer row, float32 positions are too coarse for its bound;
 * and it would blend a fill. */
static bool stretches(const pt_nest *nest) {
    const pt_loop *row = nest->loops;
    return row->kind == PT_MAP_LINEAR && row->map.scale <= 0.5F && row->size <= 1 << 22 &&
           !pt_loops_of_kind(nest, PT_MAP_FILL);
}

static void define_maps(pt_pass_launch *pass, int vector, unsigned staged) {
    enum { TAP = 4 }; /* instructions for a cell, without its steps */
    const pt_nest *nest = pass->nest;
    int64_t instructions = TAP;
    for (int s = 0; s < nest->before.count; s++)
        instructions += pt_pointwise_by_kind(nest->before.at[s].kind)->instructions;
    const bool stretched = !staged && stretches(nest);
    const int64_t all_taps = pass->args.taps = count_taps(nest) / (stretched ? 2 : 1);
    const bool unrolled = all_taps == 1 || all_taps <= MOST_UNROLLED / (instructions * 8);
    int maps[PT_PASS_LOOPS], taps[PT_PASS_LOOPS];
    for (int l = 0; l < pass->rank; l++) {
        maps[l] = (int)pass->loops[l]->kind;
        taps[l] = unrolled || maps[l] != PT_MAP_WINDOW ? pass->loops[l]->map.taps : 0;
    }
    if (stretched) taps[0] = 1;
    pass->args.fill = nest->fill;

    pt_prelude *prelude = &pass->prelude;
    pt_define_nest(pass, vector);
    pt_define_list(prelude, "MAPS", maps, pass->rank);
    pt_define_list(prelude, "TAPS", taps, pass->rank);
    pt_define(prelude, "ALL_TAPS", unrolled ? all_taps : 0);
    pt_define(prelude, "MAPPED", is_mapped(nest));
    pt_define(prelude, "MAX_POOL", nest->kind == PT_PASS_MAX_POOL);
    pt_define(prelude, "AVERAGE_POOL", nest->kind == PT_PASS_AVG_POOL);
    pt_define(prelude, "STRETCHES", stretched);
    pt_define(prelude, "STAGED", staged);
}

static bool is_aligned(const pt_nest *nest, int tensor, int vector) {
    return nest->aligned[tensor] && pt_rows_are_aligned(nest, tensor, vector);
}

/* ---- Tensors that lie in one order ---- */

/* A test of each tap's alignment would keep the next tap's load from starting. So where there are
 * several, the host decides. Vectors then lie along channels, if they can be aligned at all. */
static void settle_access(pt_pass_launch *pass, int vector) {
    const pt_nest *nest = pass->nest;
    const bool whole = nest->loops->kind == PT_MAP_SAME && nest->loops->size % vector == 0;
    for (int t = 0; t < nest->tensor_count; t++)
        if (before_tensors(nest) >> t & 1 && pass->access[0][t] == PT_ADJACENT)
            pass->access[0][t] = whole && is_aligned(nest, t, vector) ? PT_ALIGNED : PT_SCATTERED;
}

static polytap_status add_direct(pt_program *program, pt_pass_launch *pass, int vector) {
    const pt_nest *nest = pass->nest;
    const bool several_taps = count_taps(nest) > 1;
    /* With longer vectors, a warp's windows would be so far apart that L1 held it up. */
    if (nest->loops->kind == PT_MAP_WINDOW) vector = 2;
    pt_take_loops(pass, ~0U, LEAST_LOOPS);
    pt_access_along(pass, 0, 1U << PT_OUTPUT | nest->then.reads);
    access_taps_along(pass, 0);
    if (several_taps) settle_access(pass, vector);

    const bool skewed = pass->access[0][PT_OUTPUT] == PT_ADJACENT &&
                        !is_aligned(nest, PT_OUTPUT, vector) &&
                        !(several_taps && nest->loops->kind == PT_MAP_SAME);
    pt_cut_into_vectors(pass, vector, skewed);
    pass->args.pieces = pt_count_pieces(pass, 0, pass->rank);
    pass->launch->blocks = pt_ceil_div(pass->args.pieces, PT_PASS_THREADS);

    define_maps(pass, vector, 0);
    pt_end_prelude(&pass->prelude, "cuda/pass/kernels/map.cu");
    pt_write(&program->explanation, "kernel: pass, %d cells a thread\n", vector);
    return pt_add_launch(program, pass->launch, &pass->prelude, "pt_pass_map");
}

/* ---- Tensors that lie in two orders ---- */

/* Returns the tensors to stage, and the loop that they lie along. */
static unsigned choose_staged(const pt_nest *nest, int *along) {
    const unsigned candidates =
        nest->then.reads | (is_mapped(nest) ? 1U << PT_INPUT : before_tensors(nest));
    unsigned staged = 0;
    for (int t = 0, count = 0; t < nest->tensor_count && count < MOST_STAGED; t++) {
        const int finest = pt_finest_loop(nest, t);
        if (!(candidates >> t & 1) || finest <= 0 || nest->loops->strides[t] == 0) continue;
        if (count > 0 && finest != *along) continue;
        *along = finest;
        staged |= 1U << t;
        count++;
    }
    return staged;
}

/* The tile that leaves the fewest threads idle, unless its runs would be too short for DRAM. */
static int choose_tile_shift(int64_t width, int64_t height) {
    enum { LEAST = 3, SQUARE = PT_TILE_SHIFT / 2 };
    int best = SQUARE;
    double least_cost = INFINITY;
    for (int shift = LEAST; shift <= PT_TILE_SHIFT - LEAST; shift++) {
        const int64_t across = pt_ceil_div(width, 1 << shift);
        const int64_t down = pt_ceil_div(height, PT_TILE_CELLS >> shift);
        const double cost = (double)(across * down) * (1 + 0.1 * pow(shift - SQUARE, 2));
        if (cost < least_cost) best = shift;
        least_cost = fmin(least_cost, cost);
    }
    return best;
}

static polytap_status add_transposed(pt_program *program, pt_pass_launch *pass, int vector,
                                     unsigned staged, int along) {
    const pt_nest *nest = pass->nest;
    const unsigned tile_loops = 1U | 1U << along;
    pt_take_loops(pass, tile_loops, 0);
    pt_take_loops(pass, ~tile_loops, LEAST_LOOPS - 2);
    pt_access_along(pass, 0, (1U << PT_OUTPUT | nest->then.reads) & ~staged);
    pt_access_along(pass, 1, staged);
    access_taps_along(pass, is_mapped(nest) && staged >> PT_INPUT & 1);

    const int shift = choose_tile_shift(pass->loops[0]->size, pass->loops[1]->size);
    const int width = 1 << shift, height = PT_TILE_CELLS >> shift;
    pass->args.tile_shift = shift;
    /* Cell by cell, a warp must write neighbouring cells at once. */
    pass->args.spacing = is_aligned(nest, PT_OUTPUT, vector) ? 1 : width / vector;
    pt_cut_loop(pass, 0, pt_ceil_div(pass->loops[0]->size, width));
    pt_cut_loop(pass, 1, pt_ceil_div(pass->loops[1]->size, height));
    pass->launch->blocks = pt_count_pieces(pass, 0, pass->rank);
    pass->launch->shared_bytes = __builtin_popcount(staged) * PT_TILE_FLOATS * (int)sizeof(float);

    define_maps(pass, vector, staged);
    pt_end_prelude(&pass->prelude, "cuda/pass/kernels/transpose.cu");
    pt_write(&program->explanation, "kernel: pass, transposing tiles of %d x %d\n", width, height);
    return pt_add_launch(program, pass->launch, &pass->prelude, "pt_pass_transpose");
}

polytap_status pt_add_map(pt_program *program, const pt_nest *nest, int set) {
    const int vector = 16 / (int)pt_dtype_bytes(nest->dtypes[PT_OUTPUT]);
    int along = 0;
    const unsigned staged = choose_staged(nest, &along);
    pt_pass_launch pass;
    pt_start_pass(&pass, program->gpu, nest, set);
    return staged ? add_transposed(program, &pass, vector, staged, along)
                  : add_direct(program, &pass, vector);
}
