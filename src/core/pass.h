/* A pass is the work of a network that is not a sum over taps. It is bound by memory, and like a
 * layer it has steps on both sides:
 *
 *     output = then(operation(before(input)))
 *
 * The input and the output have the same rank. Each tensor has a type and strides of its own, and
 * the arithmetic is float32. The network has checked everything, and no tensor is empty. */
#ifndef PT_PASS_H
#define PT_PASS_H

#include "problem.h"

typedef enum pt_pass_kind {
    /* Each output comes from the input by its axes' maps. */
    PT_PASS_MAP,

    /* Over the axes from 2 on, with each axis's window. */
    PT_PASS_MAX_POOL,
    PT_PASS_AVG_POOL,

    /* Over the axes on which the output has size 1, in an order that the sizes alone decide. */
    PT_PASS_SUM,
    PT_PASS_MEAN,

    /* The same, but it writes the mean at the output, and 1 / sqrt(variance + epsilon) at
     * `second_output` elements further. It has no `then` steps. */
    PT_PASS_MOMENTS
} pt_pass_kind;

/* How an axis of the output comes from the same axis of the input. */
typedef struct pt_pass_axis {
    enum { PT_AXIS_SAME, PT_AXIS_PADDED, PT_AXIS_UPSAMPLED } map;

    int64_t padding, padding_end;      /* of a padded axis or a pool */
    polytap_padding_mode padding_mode; /* of a padded axis */

    /* As in PyTorch, `scale` is input cells to an output cell. With the corners aligned it is
     * (input's size - 1) / (output's size - 1), or 0 for one output. */
    polytap_interpolation interpolation;
    float scale;

    /* A pool's. With ceil_mode its last window may reach past the padding; those cells never
     * count. */
    int64_t window, stride, dilation;
} pt_pass_axis;

typedef struct pt_pass {
    pt_pass_kind kind;

    /* No pointer is real: one is a multiple of 16 if the run's will be. A stride may be 0 except
     * in the output, which overlaps nothing. */
    polytap_tensor input, output;
    const polytap_tensor *operands;
    int operand_count;

    /* Pointwise steps, as in a layer. Their operands broadcast against the input and the output. */
    const polytap_step *before, *then;
    int before_count, then_count;

    pt_pass_axis axes[POLYTAP_MAX_RANK];
    float fill;          /* where an axis is padded with POLYTAP_PAD_ZEROS */
    bool padding_counts; /* in an average pool's divisor */
    float epsilon;
    int64_t second_output;
} pt_pass;

/* A sum, a mean or moments with no operands, and then pointwise steps over the same input, which
 * alone read the reduction's results. */
typedef struct pt_norm {
    const pt_pass *reduction, *steps;
    unsigned results[2]; /* the steps' operands that are each result, with a bit for each */
} pt_norm;

enum { PT_MAX_PASS_STEPS = 8 }; /* in each of the two lists */

#endif
