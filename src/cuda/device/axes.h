/* A layer's axes and its padding, as constants: AXES and PADDING_MODE. WEIGHT_RUN and
 * WEIGHT_RUN_STRIDE are the fields of pt_problem with those names. */
#ifndef PT_AXES_H
#define PT_AXES_H

#include "cuda/device/common.h"

/* Their sizes and counts are 0 here, since those are arguments. */
TABLE pt_axis axes[3] = {AXES};

/* pt_padded_index(), folded away for zero padding. */
DEVICE index_t padded(index_t i, int64_t size) {
    return PADDING_MODE == PT_PAD_ZEROS ? i : (index_t)pt_padded_index(PADDING_MODE, i, size);
}

DEVICE int64_t weight_offset_of_channel(const pt_layer_args *layer, int in_channel) {
#if WEIGHT_RUN
    return in_channel % WEIGHT_RUN * layer->weight_in_channel +
           in_channel / WEIGHT_RUN * (int64_t)WEIGHT_RUN_STRIDE;
#else
    return in_channel * layer->weight_in_channel;
#endif
}

#endif
