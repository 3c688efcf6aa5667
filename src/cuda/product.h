/* For a family that reduces its problem to a matrix product, which another family then computes. */
#ifndef PT_PRODUCT_H
#define PT_PRODUCT_H

#include "family.h"

/* Makes `p` a 1 x 1 layer of one sample and one group, without steps, in the type and mode of
 * another problem. The caller then gives the input's and weight's strides, and may add groups. */
void pt_start_product(pt_problem *p, const pt_problem *original, int64_t in_channels,
                      int64_t out_channels, int64_t pixels);

/* Appends the layer's launches, which read their input and weight where `places` says; see
 * pt_redirect(). The result is dense float32 in the workspace, whose strides go to p->output. */
polytap_status pt_add_product(pt_program *program, pt_problem *p,
                              const pt_address places[PT_MEMORIES], pt_address *result);

#endif
