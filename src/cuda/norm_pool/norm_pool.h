/* GroupNorm and pools, in kernels that follow a layer's sum. */
#ifndef PT_NORM_POOL_H
#define PT_NORM_POOL_H

#include "cuda/family.h"

/* Applies `then` steps [from, to) to float32 values. A GroupNorm can only be the first of them.
 * With no steps at all, it only finds that GroupNorm's normalisers. */
typedef struct pt_finish {
    pt_buffer input, output;
    int from, to;
    bool pooled;       /* the input has been through the pool already */
    bool bias_pending; /* and not through the bias */
} pt_finish;

polytap_status pt_add_finish(pt_builder *builder, const pt_finish *finish);

#endif
