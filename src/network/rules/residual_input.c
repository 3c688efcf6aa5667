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

/* Layouts are not known yet. So this adds a view, which becomes a copy where one is needed. */
polytap_value pt_copy_residual_input(pt_rewrite *r) {
    const pt_node *x = r->original;
    if (pt_kind(x) != PT_NODE_INPUT || x->origin != PT_FROM_INPUTS || x->shape.rank < 4 ||
        x->users < 3 || !is_tiled_residual(r))
        return PT_NO_VALUE;
    polytap_value input = 0;
    r->status = pt_append_node(r->to, &r->node, &input);
    polytap_node same = {
        .kind = POLYTAP_NODE_RESHAPE, PT_INPUTS(input), .axis_count = x->shape.rank};
    for (int a = 0; a < x->shape.rank; a++) same.sizes[a] = POLYTAP_SIZE_OF_AXIS(a);
    const polytap_value view = pt_emit(r, same);
    if (r->status == POLYTAP_OK) r->to->nodes[view].channels_last = true;
    return view;
}
