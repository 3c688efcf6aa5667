/* Both back ends are fastest along long rows, so axes that the taps do not touch join the row. */
#include "lower.h"

enum { MAX_VIEWS = 2 + 2 * POLYTAP_MAX_STEPS * PT_STEP_PARAMETERS };

/* Everything that is indexed by pixel. */
typedef struct views {
    int count;
    pt_strides *at[MAX_VIEWS];
} views;

static void add_operands(views *list, pt_steps *steps) {
    for (int i = 0; i < steps->count; i++)
        for (int j = 0; j < PT_STEP_PARAMETERS; j++)
            list->at[list->count++] = &steps->at[i].parameters[j].strides;
}

static bool is_plain(const pt_axis *axis) {
    return axis->kernel == 1 && axis->step == 1 && axis->in_step == 1 && axis->padding == 0 &&
           axis->in_size == axis->out_size;
}

static void drop_stride(pt_strides *strides, int axis) {
    for (int i = axis; i > 0; i--) strides->axis[i] = strides->axis[i - 1];
    strides->axis[0] = 0;
}

static void drop_axis(pt_problem *p, const views *list, int axis) {
    for (int i = axis; i > 0; i--) p->axes[i] = p->axes[i - 1];
    p->axes[0] = pt_plain_axis(1);
    drop_stride(&p->weight, axis);
    for (int i = 0; i < list->count; i++) drop_stride(list->at[i], axis);
}

static bool rows_adjoin(const pt_problem *p, const views *list) {
    if (!is_plain(&p->axes[1]) || !is_plain(&p->axes[2])) return false;
    for (int i = 0; i < list->count && p->axes[1].in_size > 1; i++)
        if (list->at[i]->axis[1] != list->at[i]->axis[2] * p->axes[2].in_size) return false;
    return true;
}

void pt_simplify(pt_problem *p) {
    if (p->pool_at >= 0) return;
    views list = {2, {&p->input, &p->output}};
    add_operands(&list, &p->before);
    add_operands(&list, &p->then);
    for (int outer_axes = 2; outer_axes > 0; outer_axes--) {
        if (is_plain(&p->axes[2]) && p->axes[2].in_size == 1) drop_axis(p, &list, 2);
        else if (rows_adjoin(p, &list)) {
            p->axes[2] = pt_plain_axis(p->axes[1].in_size * p->axes[2].in_size);
            drop_axis(p, &list, 1);
        }
    }
    for (int i = 0; i < 3; i++) p->final_size[i] = p->axes[i].out_size;
}
