/* What a family of kernels gives route.c, and what the families share. */
#ifndef PT_FAMILY_H
#define PT_FAMILY_H

#include "epilogue/steps.h"

/* A tensor that a kernel reads or writes. */
typedef struct pt_buffer {
    pt_memory where;
    size_t offset; /* into the workspace */
    polytap_dtype dtype;
    pt_strides strides;
    int64_t size[3];
} pt_buffer;

/* The sum over taps, and the epilogue that its kernel must apply. */
typedef struct pt_sum {
    pt_buffer input, output;
    bool bias;
    int steps;    /* this many `then` steps, but for a pool */
    bool moments; /* gather GroupNorm's, of the accumulators */
    bool pool;    /* take the problem's max-pool of the accumulators */

    /* The sum runs twice, first for the moments alone and then with GroupNorm among its steps. That
     * pays only if it needs no launch to prepare its weights or its input. */
    bool twice;
} pt_sum;

/* Whether the epilogue is only the bias and pointwise steps. */
static inline bool pt_sum_is_plain(const pt_sum *sum) {
    return !sum->moments && !sum->pool && !sum->twice;
}

/* One layer's program while it is built. */
typedef struct pt_builder {
    pt_program *program;
    const pt_problem *problem;

    /* Where in the workspace GroupNorm's kernels leave their results for each other. */
    size_t moments, normalisers;
    int64_t moment_parts;
} pt_builder;

enum { PT_MAX_PLAN_BYTES = 8192 };

typedef struct pt_family {
    /* Whether the family takes the sum. If so, `plan` holds its choice of tiles, in a form of its
     * own of up to PT_MAX_PLAN_BYTES. The output has no place in the workspace yet. */
    bool (*applies)(const pt_gpu *gpu, const pt_problem *problem, const pt_sum *sum, void *plan);

    /* Appends the launches. */
    polytap_status (*emit)(pt_builder *builder, const pt_sum *sum, const void *plan);
} pt_family;

extern const pt_family pt_tap_gemm_family, pt_depthwise_family, pt_direct_family;
extern const pt_family pt_split_k_family, pt_long_depthwise_family, pt_blocked_family;
extern const pt_family pt_overlap_add_family;

/* Appends all that the problem needs; see route.c. */
polytap_status pt_add_layer(pt_program *program, const pt_problem *problem);

/* For a family that reduces its problem to another: appends a plain sum, after giving its output a
 * place in the workspace. */
polytap_status pt_add_plain_sum(pt_builder *builder, pt_sum *sum);

/* ---- The workspace ---- */

/* Gives a dense buffer its offset, if it lies in the workspace. */
void pt_reserve_buffer(pt_builder *builder, pt_buffer *buffer);

/* Makes room for so many partial moments of each channel, and for the normalisers. */
void pt_reserve_moments(pt_builder *builder, int64_t parts);

/* ---- Arguments: each `args` is a field of the launch's ---- */

void pt_set_view(pt_launch *launch, pt_view *view, const pt_buffer *buffer);
void pt_set_layer_args(pt_launch *launch, pt_layer_args *args, const pt_problem *problem,
                       const pt_buffer *input, const pt_buffer *output);
void pt_set_norm_args(pt_launch *launch, pt_norm_args *args, const pt_builder *builder);

pt_divisor pt_divisor_of(int64_t value);

/* Indices below this leave room in 32 bits for the sums that kernels make of them. */
#define PT_NARROW_LIMIT (INT64_C(1) << 30)

/* ---- Preludes ---- */

/* TYPE, OUTPUT_TYPE, FIRST_AXIS, NEAR_OPERANDS, PT_ROUGH and IN_PLACE. */
void pt_define_layer(pt_prelude *prelude, const pt_problem *problem, const pt_buffer *output);

/* What device/axes.h needs. */
void pt_define_axes(pt_prelude *prelude, const pt_problem *problem);

/* That, IN_CHANNELS, and the `before` steps, which have about so many `uses`. */
void pt_define_sum(pt_step_writer *writer, const pt_problem *problem, int64_t uses);

/* The first axis that is more than a placeholder. */
int pt_first_axis(const pt_problem *problem);

/* Whether one channel's pixels follow each other in memory. */
bool pt_pixels_adjoin(const pt_buffer *buffer);

/* Whether one pixel's output channels do instead. */
bool pt_is_channels_last(const pt_problem *problem, const pt_buffer *buffer);

#endif
