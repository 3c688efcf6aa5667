/* Pads and upsamplings of different axes commute, so one pass does them all. */
#include "fusion.h"

static bool is_map(const pt_task *task) {
    return task->kind == PT_TASK_PASS && task->operation == PT_NO_VALUE && !pt_is_pointwise(task);
}

bool pt_fuse_maps(const pt_fusion *f, pt_task *fused) {
    const pt_task *first = f->producer, *second = f->consumer;
    if (!is_map(first) || !is_map(second) || first->then.count > 0 || second->before.count > 0)
        return false;
    *fused = *second;
    fused->input = first->input;
    fused->before = first->before;
    const double *fill = NULL; /* a pass has one, and two would disagree about the corners */
    for (int a = 0; a < POLYTAP_MAX_RANK; a++) {
        if (first->maps[a] != PT_NO_VALUE && second->maps[a] != PT_NO_VALUE) return false;
        if (first->maps[a] != PT_NO_VALUE) fused->maps[a] = first->maps[a];
        if (fused->maps[a] == PT_NO_VALUE) continue;
        const polytap_node *map = &pt_node_of(f, fused->maps[a])->op;
        if (map->kind != POLYTAP_NODE_PAD || map->padding_mode != POLYTAP_PAD_ZEROS) continue;
        if (fill && *fill != map->values[0]) return false;
        fill = map->values;
    }
    return true;
}
