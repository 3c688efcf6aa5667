/* A layer and its tensors, lowered to what both back ends run. For each sample n and group g,
 *
 *     sum[co, d, h, w] = bias[co] + sum over ci and the taps of the pixel's phase on each axis of
 *                        weight[co, ci, tap] * pad(before(input))[ci, shifted pixel]
 *
 * and the output is then(sum). There are always three axes, the last being the row; unused ones
 * lead and have size 1. A matmul is a row of one tap whose batch axes are the samples and the
 * groups.
 *
 * Everything here has been validated, and no back end sees an empty output. */
#ifndef PT_PROBLEM_H
#define PT_PROBLEM_H

#include "axis.h"
#include "polytap.h"

enum { PT_STEP_PARAMETERS = 2, PT_MAX_OPERANDS = 16 };

/* A parameter of a pointwise step: a constant, or a tensor seen in the shape of the value. */
typedef struct pt_parameter {
    int operand; /* an index into pt_buffers.operands, or -1 */
    float constant;
    polytap_dtype dtype;
    pt_strides strides;
} pt_parameter;

typedef struct pt_step {
    polytap_step_kind kind;
    pt_parameter parameters[PT_STEP_PARAMETERS]; /* GroupNorm's epsilon is the first's constant */
    int64_t groups;                              /* GroupNorm's, over all the layer's channels */
    int64_t window[3], stride[3];                /* a pool's; 1 on unused axes */
} pt_step;

typedef struct pt_steps {
    int count;
    pt_step at[POLYTAP_MAX_STEPS];
} pt_steps;

typedef struct pt_problem {
    polytap_dtype dtype;
    polytap_math math;
    int padding_mode;
    int64_t samples, groups;
    int64_t in_channels, out_channels; /* of one group; a matmul's in_channels may be 0 */
    pt_axis axes[3];
    int64_t final_size[3]; /* the output's: out_size, unless there is a pool */

    pt_strides input, output;
    pt_strides weight; /* its `sample` stride is 0, except in a batched matmul */
    int64_t weight_in_channel;

    /* 0, unless a back end has folded taps into the input channels in another order than the
     * weight's. Then those lie in runs of this length, which are weight_run_stride apart. */
    int64_t weight_run, weight_run_stride;

    /* 0, unless a unit pads its transposed layer's row as it reads, in padding_mode. Then the row
     * in memory has this size, and starts after so much of in_size. */
    int64_t unpadded_size, unpadded_start;

    bool has_bias;
    pt_strides bias;
    bool input_aligned, weight_aligned, output_aligned; /* their pointers will be multiples of 16 */
    unsigned aligned_operands; /* a bit for each such operand; only a network knows any */

    bool weight_is_packed; /* ahead of every run; only a network knows that */

    int rank;           /* the layer's own; 0 for a matmul */
    bool sides_swapped; /* the caller's input is the weight here, and the weight the input */

    int norm_at, pool_at; /* indices into `then`, or -1 */

    /* An added operand is laid out as the output is, so at run time it may be the output. Then each
     * element must be read before it is written, and the output cannot serve as scratch. */
    bool may_run_in_place;

    /* Nearly all of the struct's 12 KB, of which only the steps that are counted are set. */
    pt_steps before, then;
} pt_problem;

/* Quicker than an assignment, since it leaves out the steps that are not counted. */
void pt_copy_problem(pt_problem *to, const pt_problem *from);

/* The memory of one run. */
typedef struct pt_buffers {
    const void *input, *weight, *bias;
    const void *operands[PT_MAX_OPERANDS];
    void *output, *workspace;
    void *packed_weight; /* null, or as pt_backend.pack leaves it */
} pt_buffers;

static inline int64_t pt_dtype_bytes(polytap_dtype dtype) {
    return dtype == POLYTAP_FLOAT32 ? 4 : 2;
}

/* "float32" and so on. */
const char *pt_dtype_name(polytap_dtype dtype);

/* Whether each output along the axis comes from the input at the same place, through one tap. */
bool pt_axis_is_plain(const pt_axis *axis);

/* How many of an axis's phases have taps. */
int64_t pt_axis_live_phases(const pt_axis *axis);

/* An input channel for each tap. There may be more than an integer holds. */
static inline double pt_sum_terms(const pt_problem *p) {
    double terms = (double)p->in_channels;
    for (int a = 0; a < 3; a++) terms *= (double)p->axes[a].kernel;
    return terms;
}

/* Whether a parameter is the same at every pixel of a channel, in every sample. */
bool pt_parameter_is_per_channel(const pt_parameter *parameter);

/* Whether that holds for all the parameters of the first `count` steps. */
bool pt_steps_are_per_channel(const pt_steps *steps, int count);

/* Roughly what the pointwise ones among these steps take for each value. */
int pt_step_instructions(const pt_step *steps, int count);

/* Whether the layer ends in a max-pool that may be taken on the raw sums: every step before it is
 * GroupNorm or is monotone with per-channel parameters. The pool must take the minimum instead in
 * channels where an odd number of MULTIPLY steps have a negative factor. */
bool pt_can_pool_first(const pt_problem *problem);

#endif
