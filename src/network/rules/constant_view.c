/* A view of a constant is a constant in the same memory: a transposed or repeated weight is not
 * copied, and can be packed ahead like any other. */
#include "network/views.h"
#include "rewrite.h"

polytap_value pt_view_constant(pt_rewrite *r) {
    if (!pt_is_view(&r->node) || r->node.origin != PT_FROM_CONSTANTS) return PT_NO_VALUE;
    pt_node constant = *pt_input(r->to, &r->node, 0);
    const pt_sizing sizing = {.graph = r->to};
    polytap_tensor view = r->node.shape;
    size_t offset;
    if (pt_kind(&constant) != PT_NODE_CONSTANT ||
        !pt_view(&sizing, &r->node, &constant.shape, &view, &offset))
        return PT_NO_VALUE;
    view.data = offset ? (char *)constant.shape.data + offset : constant.shape.data;
    constant.shape = view;
    polytap_value value = 0;
    r->status = pt_append_node(r->to, &constant, &value);
    return value;
}
