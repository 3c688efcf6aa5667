/* The gradients of a layer's weight and bias.
 *
 * A back end sees only a convolution's, as a pt_problem without steps. It reads the problem's input
 * and output, and computes
 *
 *     gradient[co, ci, tap] = sum over samples and pixels of
 *                             output[co, pixel] * pad(input)[ci, the pixel's input under the tap]
 *
 * The sum is long and the results are few, so it cuts the samples and pixels into parts, and leaves
 * each part's sums in the workspace. A pass then adds the parts in a fixed order. No atomics are
 * needed, so every run gives the same bits. */
#ifndef PT_GRADIENT_H
#define PT_GRADIENT_H

#include "pass.h"

/* float32 sums at the start of the workspace. */
typedef struct pt_partial_sums {
    int64_t parts;
    pt_strides strides; /* as a weight's; `sample` steps from one part to the next */
    int64_t in_channel;
} pt_partial_sums;

/* The pass that adds the parts, from the workspace to the gradient. */
pt_pass pt_add_parts(const pt_problem *problem, const pt_partial_sums *sums, polytap_dtype dtype);

/* The most float32 additions in a row: in registers, and again into a part's sums. Their error
 * grows as the root of their number, so this keeps the `fp32` bound however many pixels there are.
 */
enum { PT_LONGEST_SUM = 512 };

static inline bool pt_is_gradient(polytap_operation operation) {
    return operation >= POLYTAP_CONV_WEIGHT_GRADIENT;
}

/* The operation that a gradient is of; any other stays as it is. */
static inline polytap_operation pt_forward_operation(polytap_operation operation) {
    return (polytap_operation)(operation % POLYTAP_CONV_WEIGHT_GRADIENT);
}

/* A gradient's counterparts of the stages of a job; see job.h. */
polytap_status pt_describe_gradient(const polytap_layer *layer, polytap_job *job);
polytap_status pt_prepare_gradient(const polytap_options *options, polytap_job *job);
polytap_status pt_run_gradient(const polytap_job *job, const polytap_args *args, void *stream);

#endif
