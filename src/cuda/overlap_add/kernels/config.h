/* The macros that overlap_add.c writes above the kernels.
 *
 * TYPE, OUTPUT_TYPE    of the input, weight and bias; and of what the second kernel stores
 * IN_CHANNELS          the layer's
 *
 * device/axes.h, device/index.h and epilogue/kernels/ explain those that all families have. */
#ifndef PT_OVERLAP_ADD_CONFIG_H
#define PT_OVERLAP_ADD_CONFIG_H

#include "cuda/overlap_add/kernels/arguments.h"

typedef const pt_overlap_add_args *arguments;

STATIC_ASSERT(FIRST_AXIS == 2, "the layer has one axis");

#endif
