/* A 16-bit channels-last input whose pixels are not whole vectors is loaded an element at a time,
 * and again for each tap of the outer axes. In 3-D, one copy into rows is cheaper. */
#include "rewrite.h"

polytap_value pt_copy_thin_input(pt_rewrite *r) {
    enum { VECTOR = 8, FEWEST_READINGS = 9 };
    const pt_node *x = r->original, *conv = &r->from->nodes[x->last_user];
    if (r->limits->tiled_channels == 0 || pt_kind(x) != PT_NODE_INPUT || x->users != 1 ||
        x->shape.rank != 5 || x->shape.dtype == POLYTAP_FLOAT32 || x->shape.sizes[1] < 2 ||
        x->shape.sizes[1] >= VECTOR || pt_kind(conv) != POLYTAP_NODE_CONV ||
        pt_input(r->from, conv, 0) != x)
        return PT_NO_VALUE;
    const int64_t *kernel = pt_input(r->from, conv, 1)->shape.sizes + 2, *stride = conv->op.stride;
    if (kernel[0] * kernel[1] < FEWEST_READINGS * stride[0] * stride[1]) return PT_NO_VALUE;
    return pt_emit_in_layout(r, PT_CHANNELS_FIRST);
}
