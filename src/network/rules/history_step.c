/* A short chunk is bound by its launches, so a stream's history applies the activation before it.
 */
#include "fusion.h"

bool pt_fuse_history_step(const pt_fusion *f, pt_task *fused) {
    const pt_task *step = f->producer;
    if (!f->limits->histories_take_a_step || f->consumer->kind != PT_TASK_HISTORY ||
        f->consumer->before.count > 0 || !pt_is_pointwise(step) || step->then.count != 1 ||
        step->then.links->operand_count > 0 || step->then.links->kind == POLYTAP_STEP_GROUP_NORM ||
        pt_node_of(f, step->input)->shape.dtype != pt_node_of(f, step->result)->shape.dtype)
        return false;
    *fused = *f->consumer;
    fused->input = step->input;
    fused->before = step->then;
    return true;
}
