/* A weight's gradient; see core/gradient.h.
 *
 *   gemm.c            a GEMM whose depth is the pixels, on tensor cores or with FMAs
 *   channels_last.c   the same for wide 16-bit layers on Hopper, with no pass through registers
 *   unfolded.c        copies as matrices, and a plain product; for the widest layers
 *   direct.c          a thread sums all the taps of one pair of channels; for depthwise layers, and
 *                     for whatever does not fit a GEMM's tiles */
#ifndef PT_WEIGHT_GRADIENT_H
#define PT_WEIGHT_GRADIENT_H

#include "core/arithmetic.h"
#include "cuda/family.h"
#include "kernels/arguments.h"

polytap_status pt_add_gradient(pt_program *program, const pt_problem *problem, polytap_dtype dtype);

/* A launch of any of them. It points into itself, so it cannot be copied. */
typedef struct pt_gradient_launch {
    pt_program *program;
    const pt_problem *problem;
    pt_gradient_args args;
    pt_launch *launch;
    pt_open_launch open;
    pt_prelude prelude;
} pt_gradient_launch;

/* Finishes the launch, and returns its kernel's name; or null, if it would take too many blocks. */
const char *pt_describe_direct_gradient(pt_gradient_launch *g);

/* What every prelude starts with. */
void pt_begin_gradient_prelude(pt_gradient_launch *g, int threads, bool wide);

/* Cuts the samples and the pixels into boxes of that size. Returns how many there are. */
int64_t pt_cut_into_boxes(pt_gradient_launch *g, const int box[4]);

/* The samples, and then the output's three axes. */
static inline int64_t pt_summed_size(const pt_problem *p, int dim) {
    return dim == 0 ? p->samples : p->axes[dim - 1].out_size;
}

static inline int64_t pt_all_taps(const pt_problem *p) {
    return p->axes[0].kernel * p->axes[1].kernel * p->axes[2].kernel;
}

#endif
