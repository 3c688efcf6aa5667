/* Patch embeddings, in any layout, as matrix products. */
#ifndef PT_PATCHES_H
#define PT_PATCHES_H

#include "core/problem.h"

/* Where a layer's windows do not overlap, and a window's taps and channels are contiguous in the
 * input, they are just more input channels. If that pays, writes the equal problem to `folded`.
 *
 * pt_simplify() has done this already if both tensors are [channel][tap] and the window is the
 * whole input. Here the weight may be in either order, since packing it can reorder it for free. */
bool pt_fold_patches(const pt_problem *problem, pt_problem *folded);

#endif
