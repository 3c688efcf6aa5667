/* From a checked layer and its tensors to the sum over taps. */
#ifndef PT_LOWER_H
#define PT_LOWER_H

#include "problem.h"
#include "shapes.h"

/* The output must not be empty. */
polytap_status pt_lower(const polytap_layer *layer, const polytap_args *args,
                        const pt_shapes *shapes, pt_problem *problem);

/* Rewrites the problem as an equal one with longer rows, where it can. */
void pt_simplify(pt_problem *problem);

/* The part of that which only drops and merges axes, and so holds for a gradient too. */
void pt_lengthen_rows(pt_problem *problem);

/* Turns a matmul of one row, without `before` steps, into its transpose. Whoever runs that must
 * give it the weight as its input, and the input as its weight. */
void pt_swap_sides(pt_problem *problem);

/* An axis that maps each of `size` inputs to one output, through one tap. */
pt_axis pt_plain_axis(int64_t size);

pt_axis pt_transposed_axis(int64_t in_size, int64_t out_size, int64_t kernel, int64_t stride,
                           int64_t dilation, int64_t padding);

/* Whether operand `index` may be the output: it is laid out alike, and only `then` steps add it. */
bool pt_operand_may_be_output(const polytap_layer *layer, const polytap_args *args, int index);

#endif
