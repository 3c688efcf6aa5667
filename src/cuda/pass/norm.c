/* Launches kernels/norm.cu. Its nest is that of the norm's steps, with the reduction as loop 0. */
#include "core/arithmetic.h"
#include "pass.h"

enum {
    LEAST_OTHER_LOOPS = 3,
    WARP_SHIFT = 5,
    USUAL_ROUNDS = 3, /* enough loads in flight, and 96 channels leave no thread idle */
    MOST_ROUNDS = 8,
    OF_STEPS = 1 /* their set of buffers */
};

static int vector_of(const pt_nest *nest) {
    return 16 / (int)pt_dtype_bytes(nest->dtypes[PT_INPUT]);
}

static unsigned tensors_of_result(const pt_norm *norm, int which) {
    return norm->results[which] << PT_OPERANDS;
}

static bool is_in_vectors(const pt_nest *nest, int tensor) {
    return nest->loops->strides[tensor] == 1 && nest->aligned[tensor] &&
           pt_rows_are_aligned(nest, tensor, vector_of(nest));
}

bool pt_takes_norm(const pt_norm *norm) {
    pt_nest reduction, nest;
    pt_lower_pass(norm->reduction, &reduction);
    pt_lower_pass(norm->steps, &nest);
    const pt_loop *row = nest.loops;
    const int64_t vector = vector_of(&nest);
    if (row->size != pt_nest_volume(&reduction, true) || row->size % vector != 0 ||
        row->size > vector * MOST_ROUNDS << WARP_SHIFT ||
        reduction.before.count + reduction.then.count + nest.then.count > PT_PASS_STEPS)
        return false;

    /* Loop 0 is a reduced one if the results stand still along it. */
    const unsigned results = tensors_of_result(norm, 0) | tensors_of_result(norm, 1);
    for (int t = 0; t < nest.tensor_count; t++)
        if (row->strides[t] > (results >> t & 1 ? 0 : 1)) return false;
    return is_in_vectors(&nest, PT_INPUT);
}

polytap_status pt_add_norm(pt_program *program, const pt_norm *norm) {
    pt_nest reduction, nest;
    pt_lower_pass(norm->reduction, &reduction);
    pt_lower_pass(norm->steps, &nest);
    nest.before = reduction.before;
    const int vector = vector_of(&nest);
    const int64_t vectors = nest.loops->size / vector;
    const int team = 1 << pt_shift_for(pt_ceil_div(vectors, USUAL_ROUNDS), 0, WARP_SHIFT);

    pt_pass_launch pass;
    pt_start_pass(&pass, program->gpu, &nest, OF_STEPS);
    pt_take_loops(&pass, ~0U, 1 + LEAST_OTHER_LOOPS);
    pt_access_along(&pass, 0, ~0U);
    for (int t = 0; t < nest.tensor_count; t++)
        if (is_in_vectors(&nest, t)) pass.access[0][t] = PT_ALIGNED;
    pass.args.pieces = pt_count_pieces(&pass, 1, pass.rank);
    pass.args.reduction.scale = pt_reduction_scale(&reduction);
    pass.args.reduction.epsilon = reduction.epsilon;
    pass.launch->blocks = pt_ceil_div(pass.args.pieces, PT_PASS_THREADS / team);

    pt_prelude *prelude = &pass.prelude;
    pt_define_nest(&pass, vector);
    pt_define_pass_steps(&pass, "RESULT_STEPS", &reduction.then,
                         nest.before.count + nest.then.count);
    pt_define(prelude, "TEAM", team);
    pt_define(prelude, "ROUNDS", pt_ceil_div(vectors, team));
    pt_define(prelude, "MOMENTS", reduction.kind == PT_PASS_MOMENTS);
    pt_define(prelude, "FIRST_RESULT", tensors_of_result(norm, 0));
    pt_define(prelude, "SECOND_RESULT", tensors_of_result(norm, 1));
    pt_end_prelude(prelude, "cuda/pass/kernels/norm.cu");
    pt_write(&program->explanation, "kernel: norm in one pass, teams of %d\n", team);
    return pt_add_launch(program, pass.launch, prelude, "pt_pass_norm");
}
