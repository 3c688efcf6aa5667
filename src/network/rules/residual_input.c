/* A network that starts with a normalised residual block reads its input three times: for the
 * norm's statistic, to apply the norm, and as the residual of a convolution whose output is
 * channels-last. From a row-major image, the last two each transpose it. One copy at the start is
 * cheaper. */
#include "rewrite.h"
#include "tiles.h"

static bool is_tiled_residual(const pt_rewrite *r) {
    const pt_node *sum = &r->from->nodes[r->original->last_user];
    return pt_is_binary(sum, POLYTAP_STEP_ADD) &&
           (pt_loads_tiles(r->from, pt_input(r->from, sum, 0), r->limits) ||
            pt_loads_tiles(r->from, pt_input(r->from, sum, 1), r->limits));
}

polytap_value pt_copy_residual_input(pt_rewrite *r) {
    const pt_node *x = r->original;
    if (pt_kind(x) != PT_NODE_INPUT || x->origin != PT_FROM_INPUTS || x->shape.rank < 4 ||
        x->users < 3 || !is_tiled_residual(r))
        return PT_NO_VALUE;
    return pt_emit_in_layout(r, PT_CHANNELS_LAST);
}
