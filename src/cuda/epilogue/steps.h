/* Writes pointwise steps into a kernel's prelude, for kernels/steps.h. Their parameters go into the
 * kernel's arguments, constants too, so that a new value needs no new kernel. */
#ifndef PT_CUDA_STEPS_H
#define PT_CUDA_STEPS_H

#include "cuda/device/arguments.h"
#include "cuda/runtime/program.h"

typedef struct pt_step_writer {
    pt_prelude *prelude;
    pt_launch *launch;
    pt_kernel_parameter *parameters; /* the last field of the launch's arguments */
    int count;                       /* of those, so far */
} pt_step_writer;

/* Defines the macro `name` as these steps, leaving out a pool.
 *
 * The kernel's unrolled code applies them in about `uses` places. Where that would be too much to
 * compile, they become a function that it calls. */
void pt_define_steps(pt_step_writer *writer, const char *name, const pt_step *steps, int count,
                     int64_t uses);
bool pt_steps_are_inlined(const pt_step *steps, int count, int64_t uses);

enum { PT_USES_IN_UNROLL_SOME = 5 }; /* a loop unrolled four times, and its remainder */

/* PREFETCH_STEPS and HAS_FULL_OPERANDS, for the operands that vary from pixel to pixel. The same
 * steps must be the next to be defined. */
void pt_define_prefetches(pt_step_writer *writer, const pt_step *steps, int count);

/* SIGN_STEPS, which finds the sign of the product of these steps' factors. */
void pt_define_signs(pt_step_writer *writer, const pt_step *steps, int count);

/* Defines PARAMETERS, and ends the launch's arguments after the last parameter. */
void pt_end_steps(pt_step_writer *writer);

#endif
