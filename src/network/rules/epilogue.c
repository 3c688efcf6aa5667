/* Pointwise steps join the end of the layer or pass before them, while the value is in registers.
 * This is also how steps join each other. */
#include "fusion.h"
#include "network/shapes.h"

bool pt_fuse_epilogue(const pt_fusion *f, pt_task *fused) {
    const pt_task *producer = f->producer, *steps = f->consumer;
    if (producer->kind != PT_TASK_LAYER && producer->kind != PT_TASK_PASS) return false;
    if (!pt_is_pointwise(steps) || pt_kind(pt_node_of(f, producer->result)) == PT_NODE_MOMENTS)
        return false;
    if (!pt_same_extent(&pt_node_of(f, steps->input)->shape, &pt_node_of(f, steps->result)->shape))
        return false;
    *fused = *producer;
    fused->result = steps->result;
    return pt_extend_chain(&fused->then, &steps->then) &&
           (fused->kind == PT_TASK_PASS || pt_layer_types_agree(f, fused));
}
