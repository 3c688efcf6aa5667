/* A network's passes on the GPU. core/nest.h lowers each to a nest of loops, and then
 *
 *   map.c      launches a map or a pool, through shared memory if its tensors lie in two orders;
 *   reduce.c   launches a sum, a mean or moments;
 *   norm.c     launches a reduction along short rows together with the steps that use it;
 *   batch.c    puts the small passes of a batch into the tables of a few launches.
 *
 * The kernels of the first three are compiled for the pass's steps, types and kinds of loop. Sizes,
 * strides and alignment are arguments, so a new length needs no new kernel. */
#ifndef PT_CUDA_PASS_H
#define PT_CUDA_PASS_H

#include "core/nest.h"
#include "cuda/runtime/program.h"
#include "kernels/arguments.h"

/* Pass i takes the run's i'th pt_buffers. */
polytap_status pt_add_passes(pt_program *program, const pt_pass *passes, int count, bool batch);

/* One pass, which takes that set of buffers but reads its input at `input`. */
polytap_status pt_add_pass_over(pt_program *program, const pt_pass *pass, int set,
                                pt_address input);

/* As in pt_backend. */
bool pt_takes_norm(const pt_norm *norm);
polytap_status pt_add_norm(pt_program *program, const pt_norm *norm);

/* `set` is the pass's number. */
polytap_status pt_add_map(pt_program *program, const pt_nest *nest, int set);
polytap_status pt_add_reduction(pt_program *program, const pt_nest *nest, int set);

/* ---- launch.c: what the three share. `loops` and `tensors` are sets, with a bit for each. ---- */

/* It points into itself, so it cannot be copied. */
typedef struct pt_pass_launch {
    const pt_nest *nest;
    int rank;
    const pt_loop *loops[PT_PASS_LOOPS]; /* in the kernel's order */
    int access[2][PT_MAX_TENSORS];       /* along its first two loops */
    pt_pass_args args;
    pt_launch *launch;
    pt_open_launch open;
    pt_prelude prelude;
} pt_pass_launch;

void pt_start_pass(pt_pass_launch *pass, const pt_gpu *gpu, const pt_nest *nest, int set);

/* Appends these loops to the kernel's, and then loops of one cell until it has `least` more. That
 * way a kernel still serves when a size of 1, or of a whole pitch, makes two loops one. */
void pt_take_loops(pt_pass_launch *pass, unsigned loops, int least);

/* Says that these tensors are read or written along the kernel's loop 0 or 1. */
void pt_access_along(pt_pass_launch *pass, int loop, unsigned tensors);

/* Defines all that kernels/nest.h needs. */
void pt_define_nest(pt_pass_launch *pass, int vector);

/* Defines a list of steps, whose constants are the arguments' from `first_number` on. */
void pt_define_pass_steps(pt_pass_launch *pass, const char *name, const pt_nest_steps *steps,
                          int first_number);

/* Cuts a loop into so many pieces. It starts as one piece a cell. */
void pt_cut_loop(pt_pass_launch *pass, int loop, int64_t pieces);
int64_t pt_count_pieces(const pt_pass_launch *pass, int first_loop, int end_loop);

/* Cuts loop 0 into vectors. They are `skewed` only if its rows are long enough to gain by that. */
void pt_cut_into_vectors(pt_pass_launch *pass, int vector, bool skewed);

/* Whether every row of the tensor along loop 0 starts a multiple of `vector` from the first. */
bool pt_rows_are_aligned(const pt_nest *nest, int tensor, int vector);

/* A tensor's elements if it has no gaps, and otherwise 0. */
int64_t pt_dense_size(const pt_nest *nest, int tensor);

/* Whether an offset or an index may pass PT_NARROW_LIMIT. */
bool pt_nest_is_wide(const pt_nest *nest);

pt_address pt_tensor_address(int tensor, int set);

/* The logarithm of `count`, rounded up and kept between two bounds. */
static inline int pt_shift_for(int64_t count, int least, int most) {
    while (least < most && INT64_C(1) << least < count) least++;
    return least;
}

/* The factor that first_result() and second_result() of kernels/tally.h take. */
static inline float pt_reduction_scale(const pt_nest *nest) {
    return nest->kind == PT_PASS_SUM ? 1 : (float)(1 / (double)pt_nest_volume(nest, true));
}

#endif
