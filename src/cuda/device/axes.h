/* A layer's axes and its padding, as constants: AXES and PADDING_MODE. */
#ifndef PT_AXES_H
#define PT_AXES_H

#include "cuda/device/common.h"

/* Their sizes and counts are 0 here, since those are arguments. */
TABLE pt_axis axes[3] = {AXES};

/* pt_padded_index(), folded away for zero padding. */
DEVICE index_t padded(index_t i, int64_t size) {
    return PADDING_MODE == PT_PAD_ZEROS ? i : (index_t)pt_padded_index(PADDING_MODE, i, size);
}

#endif
