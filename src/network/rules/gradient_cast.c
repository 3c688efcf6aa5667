/* Under autocast a weight's gradient is cast to the weight's own type. Its parts are float32, so
 * they can be added straight into that type. */
#include "fusion.h"

bool pt_fuse_gradient_cast(const pt_fusion *f, pt_task *fused) {
    const pt_task *cast = f->consumer;
    if (f->producer->kind != PT_TASK_GRADIENT || !pt_is_pointwise(cast) || cast->then.count > 0)
        return false;
    *fused = *f->producer;
    fused->result = cast->result;
    return true;
}
