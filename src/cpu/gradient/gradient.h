/* A weight's gradient; see core/gradient.h.
 *
 * It is a GEMM whose depth is the pixels, whose rows are an input channel and a tap, and whose
 * columns are the output channels. A task takes a block of the channels through one part of the
 * pixels, a box at a time. The input under a box is loaded as planes, so that a tap is an offset.
 *
 * The output's box is the panel of a panel product. If it has too few channels to fill the lanes,
 * it is loaded as planes too, and vectors run along the pixels. */
#ifndef PT_CPU_GRADIENT_H
#define PT_CPU_GRADIENT_H

#include "core/strands.h"
#include "cpu/panel/panels.h"
#include "cpu/pass/passes.h"

enum { PT_GROUPS, PT_INS, PT_OUTS, PT_CHANNEL_DIMS };

/* A thread's buffers. */
enum {
    PT_GRADIENT_INPUT,
    PT_GRADIENT_OUTPUT,
    PT_GRADIENT_ROWS, /* where in the loaded input each row starts */
    PT_GRADIENT_STRETCHES,
    PT_GRADIENT_BUFFERS
};

typedef struct pt_cpu_gradient {
    const pt_problem *problem;
    const pt_kernels *kernels;
    int threads;

    bool thin; /* vectors run along the pixels */
    int64_t taps;
    int64_t size[PT_CHANNEL_DIMS], block[PT_CHANNEL_DIMS], blocks[PT_CHANNEL_DIMS];
    pt_grid grid;
    pt_partial_sums sums;
    pt_cpu_passes *adding; /* of the parts; the planner's caller frees it */

    /* The loaded input is [group][channel][strand on each axis][sample][pixel of the strands]. */
    pt_strands strands[3];
    int64_t strand_pitch[3], pitch[PT_DIMS];

    /* The workspace, in floats. The partial sums come first. */
    int64_t queues, scratch, buffers[PT_GRADIENT_BUFFERS + 1];
    size_t workspace_size;
} pt_cpu_gradient;

/* Given the first three fields, sets the others. */
polytap_status pt_plan_cpu_gradient(pt_cpu_gradient *gradient, polytap_dtype dtype);
void pt_explain_cpu_gradient(const pt_cpu_gradient *gradient, pt_text *lines);
void pt_run_cpu_gradient(const pt_cpu_gradient *gradient, const pt_buffers *tensors);

#endif
