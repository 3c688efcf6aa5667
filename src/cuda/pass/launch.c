/* The arguments and the prelude of a pass that has a kernel of its own; see kernels/nest.h. */
#include "core/arithmetic.h"
#include "core/steps.h"
#include "cuda/family.h"
#include "pass.h"

_Static_assert(PT_PASS_STEPS == 2 * PT_MAX_PASS_STEPS && TENSORS == PT_MAX_TENSORS,
               "the arguments have room for all steps and tensors");

/* ---- Tensors ---- */

pt_address pt_tensor_address(int tensor, int set) {
    const pt_memory memory = tensor == PT_INPUT    ? PT_THE_INPUT
                             : tensor == PT_OUTPUT ? PT_THE_OUTPUT
                                                   : PT_FIRST_OPERAND + tensor - PT_OPERANDS;
    return (pt_address){.memory = memory, .set = set};
}

/* A tensor's cells along a loop: the input's or the output's, as its steps are. */
static int64_t cells_along(const pt_nest *nest, const pt_loop *loop, int tensor) {
    if (loop->strides[tensor] == 0) return 1;
    return tensor == PT_INPUT || nest->before.reads >> tensor & 1 ? loop->map.in_size : loop->size;
}

/* The elements from a tensor's first to its last. */
static int64_t span_of(const pt_nest *nest, int tensor) {
    int64_t span = 1;
    for (const pt_loop *loop = nest->loops; loop < nest->loops + nest->rank; loop++)
        span += (cells_along(nest, loop, tensor) - 1) * loop->strides[tensor];
    return span;
}

int64_t pt_dense_size(const pt_nest *nest, int tensor) {
    int64_t cells = 1;
    for (int l = 0; l < nest->rank; l++) cells *= cells_along(nest, &nest->loops[l], tensor);
    return cells == span_of(nest, tensor) ? cells : 0;
}

bool pt_rows_are_aligned(const pt_nest *nest, int tensor, int vector) {
    for (int l = 1; l < nest->rank; l++)
        if (nest->loops[l].strides[tensor] % vector != 0) return false;
    return true;
}

bool pt_nest_is_wide(const pt_nest *nest) {
    double cells = 1, taps = 1;
    int64_t reach = 0;
    for (const pt_loop *loop = nest->loops; loop < nest->loops + nest->rank; loop++) {
        const pt_map *map = &loop->map;
        cells *= (double)loop->size;
        taps *= map->taps;
        reach =
            pt_greater(reach, map->in_size + pt_greater(map->padding, -map->padding) +
                                  loop->size * map->stride + (int64_t)map->taps * map->dilation);
    }
    for (int t = 0; t < nest->tensor_count; t++)
        reach = pt_greater(reach, span_of(nest, t) + nest->second_output);
    return reach >= PT_NARROW_LIMIT || fmax(cells, taps) >= (double)PT_NARROW_LIMIT;
}

void pt_start_pass(pt_pass_launch *pass, const pt_gpu *gpu, const pt_nest *nest, int set) {
    const size_t bytes =
        offsetof(pt_pass_args, tensors) + (size_t)nest->tensor_count * sizeof(pt_pass_tensor);
    pass->nest = nest;
    pass->rank = 0;
    pass->launch = pt_start_launch(&pass->open, &pass->args, bytes);
    pass->launch->threads = PT_PASS_THREADS;
    pt_begin_prelude(&pass->prelude, gpu, PT_PASS_THREADS);
    for (int t = 0; t < nest->tensor_count; t++) {
        pass->access[0][t] = pass->access[1][t] = PT_BROADCAST;
        pt_point(pass->launch, &pass->args.tensors[t].data, pt_tensor_address(t, set));
    }
}

void pt_access_along(pt_pass_launch *pass, int loop, unsigned tensors) {
    for (int t = 0; t < pass->nest->tensor_count; t++) {
        const int64_t stride = pass->loops[loop]->strides[t];
        if (tensors >> t & 1 && (stride != 0 || t == PT_OUTPUT))
            pass->access[loop][t] = stride == 1 ? PT_ADJACENT : PT_SCATTERED;
    }
}

/* ---- Loops ---- */

static void take_loop(pt_pass_launch *pass, const pt_loop *loop) {
    const int l = pass->rank++;
    pass->loops[l] = loop;
    pass->args.loops[l] = (pt_pass_loop){pt_divisor_of(loop->size), loop->size, loop->map};
    for (int t = 0; t < pass->nest->tensor_count; t++)
        pass->args.tensors[t].strides[l] = loop->strides[t];
}

void pt_take_loops(pt_pass_launch *pass, unsigned loops, int least) {
    static const pt_loop one_cell = {PT_MAP_SAME, 1, {.in_size = 1, .taps = 1}, {0}};
    const int end = pass->rank + least;
    for (int l = 0; l < pass->nest->rank; l++)
        if (loops >> l & 1) take_loop(pass, &pass->nest->loops[l]);
    while (pass->rank < end) take_loop(pass, &one_cell);
}

void pt_cut_loop(pt_pass_launch *pass, int loop, int64_t pieces) {
    pass->args.loops[loop].pieces = pt_divisor_of(pieces);
}

void pt_cut_into_vectors(pt_pass_launch *pass, int vector, bool skewed) {
    const int64_t size = pass->args.loops[0].size;
    pass->args.skew = skewed && size >= INT64_C(3) * vector ? vector - 1 : 0;
    pt_cut_loop(pass, 0, pt_ceil_div(size + pass->args.skew, vector));
}

int64_t pt_count_pieces(const pt_pass_launch *pass, int first_loop, int end_loop) {
    int64_t pieces = 1;
    for (int l = first_loop; l < end_loop; l++) pieces *= pass->args.loops[l].pieces.value;
    return pieces;
}

/* ---- The prelude ---- */

void pt_define_pass_steps(pt_pass_launch *pass, const char *name, const pt_nest_steps *steps,
                          int first_number) {
    pt_write(&pass->prelude.text, "#define %s", name);
    for (int s = 0; s < steps->count; s++) {
        const pt_nest_step *step = &steps->at[s];
        for (int i = 0; i < PT_STEP_PARAMETERS; i++)
            pass->args.constants[first_number + s][i] = step->constants[i];
        pt_write(&pass->prelude.text, " STEP(%s, %d, %d, %d)", pt_step_name(step->kind),
                 first_number + s, (int)pt_greater(step->tensors[0], 0),
                 (int)pt_greater(step->tensors[1], 0));
    }
    pt_write(&pass->prelude.text, "\n");
}

void pt_define_nest(pt_pass_launch *pass, int vector) {
    const pt_nest *nest = pass->nest;
    pt_prelude *prelude = &pass->prelude;
    int types[PT_MAX_TENSORS];
    for (int t = 0; t < nest->tensor_count; t++) types[t] = (int)nest->dtypes[t];
    pt_define(prelude, "VECTOR", vector);
    pt_define(prelude, "WIDE", pt_nest_is_wide(nest));
    pt_define(prelude, "PT_ROUGH", nest->dtypes[PT_OUTPUT] != POLYTAP_FLOAT32);
    pt_define(prelude, "RANK", pass->rank);
    pt_define(prelude, "TENSORS", nest->tensor_count);
    pt_define_list(prelude, "TYPES", types, nest->tensor_count);
    pt_define_list(prelude, "ACCESS_0", pass->access[0], nest->tensor_count);
    pt_define_list(prelude, "ACCESS_1", pass->access[1], nest->tensor_count);
    pt_define(prelude, "BEFORE_READS", nest->before.reads);
    pt_define(prelude, "THEN_READS", nest->then.reads);
    pt_define_pass_steps(pass, "BEFORE_STEPS", &nest->before, 0);
    pt_define_pass_steps(pass, "THEN_STEPS", &nest->then, nest->before.count);
}
