/* A unit of two 1-D depthwise layers, of which the first upsamples and the second downsamples by
 * the same factor. With an activation between them, that is an anti-aliased activation. */
#ifndef PT_DEPTHWISE_UNIT_H
#define PT_DEPTHWISE_UNIT_H

#include "cuda/runtime/program.h"

bool pt_is_depthwise_unit(const pt_problem *up, const pt_problem *down);

/* Appends the launch, which takes each layer's pt_buffers. */
polytap_status pt_add_depthwise_unit(pt_program *program, const pt_problem *up,
                                     const pt_problem *down);

#endif
