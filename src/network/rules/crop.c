/* A convolution does not compute the outputs that a slice drops. Those at the start come off its
 * padding; where it ends follows from the size of the slice's result, in each job. */
#include "core/bounds.h"
#include "fusion.h"

/* Whether the steps treat all the positions along an axis alike. */
static bool is_uniform(const pt_fusion *f, const pt_chain *chain, int axis, int rank) {
    for (const pt_link *link = chain->links; link < chain->links + chain->count; link++) {
        if (pt_kind(pt_node_of(f, link->node)) != POLYTAP_NODE_POINTWISE) return false;
        for (int i = 0; i < link->operand_count; i++) {
            const polytap_tensor *operand = &pt_node_of(f, link->operands[i])->shape;
            const int own = axis - (rank - operand->rank);
            if (own >= 0 && operand->sizes[own] != 1) return false;
        }
    }
    return true;
}

bool pt_fuse_crop(const pt_fusion *f, pt_task *fused) {
    const pt_node *node = pt_node_of(f, f->consumer->result);
    const polytap_node *slice = &node->op;
    if (f->consumer->kind != PT_TASK_VIEW || slice->kind != POLYTAP_NODE_SLICE ||
        f->producer->kind != PT_TASK_LAYER)
        return false;
    const pt_node *conv = pt_node_of(f, f->producer->operation);
    if (!pt_is_convolution(conv) || conv->op.padding_mode == POLYTAP_PAD_CIRCULAR ||
        slice->axis < 2 || slice->stride[0] != 1 || slice->start < 0 ||
        !is_uniform(f, &f->producer->then, slice->axis, node->shape.rank))
        return false;
    *fused = *f->producer;
    int64_t *cropped = &fused->cropped[slice->axis - 2];
    if (slice->start > PT_MAX_PADDING / conv->op.stride[slice->axis - 2] - *cropped) return false;
    *cropped += slice->start;
    fused->result = fused->sum = f->consumer->result;
    return true;
}
