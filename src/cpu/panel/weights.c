/* Packing weights into panels. Columns past the last output channel are zero. */
#include "panels.h"

#include <string.h>

void pt_pack_panel(const pt_panels *panels, const pt_buffers *tensors, int64_t group, int64_t panel,
                   float *to) {
    const pt_problem *problem = panels->problem;
    const pt_axis *axes = problem->axes;
    const int64_t first = panel * panels->width;
    const int64_t columns = pt_lesser(panels->width, problem->out_channels - first);
    if (columns < panels->width) memset(to, 0, (size_t)panels->size * sizeof *to);

    /* The weight is viewed as a tensor whose samples are the input channels, and whose pixels are
     * the taps. */
    pt_view weight = pt_view_of(tensors->weight, problem->dtype, &problem->weight);
    weight.stride[PT_SAMPLE] = problem->weight_in_channel;
    const int64_t tap = problem->in_channels * panels->width, row = tap * axes[2].kernel;
    const pt_view target = {
        to, POLYTAP_FLOAT32, {0, 1, panels->width, row * axes[1].kernel, row, tap}};
    const int64_t size[PT_DIMS] = {
        1, columns, problem->in_channels, axes[0].kernel, axes[1].kernel, axes[2].kernel};
    pt_copy_view(panels->kernels, target, pt_view_from(&weight, (int64_t[PT_DIMS]){group, first}),
                 size);
}

typedef struct packer {
    const pt_panels *panels;
    const pt_buffers *tensors;
} packer;

static void pack_some(const void *context, pt_tasks *tasks) {
    const packer *p = context;
    const pt_panels *panels = p->panels;
    for (int64_t task; (task = pt_next_task(tasks)) >= 0;)
        pt_pack_panel(panels, p->tensors, task / panels->count, task % panels->count,
                      (float *)p->tensors->packed_weight + task * panels->size);
}

void pt_pack_panels(const pt_panels *panels, const pt_buffers *tensors) {
    /* There is no workspace here, so the queues are on the stack, and few. */
    pt_queue queues[64];
    const int threads = panels->threads <= PT_COUNT(queues) ? panels->threads : PT_COUNT(queues);
    pt_share_tasks(threads, panels->problem->groups * panels->count, queues, pack_some,
                   &(packer){panels, tensors});
}

/* One weight may be seen in several ways: as a convolution's and as a transposed one's, or with its
 * taps folded into channels. The layout is a hash (FNV-1a) of all that packing reads. */
pt_packed_form pt_packed_panels(const pt_panels *panels) {
    const pt_problem *p = panels->problem;
    const int64_t facts[] = {panels->width,        p->groups,         p->weight.group,
                             p->out_channels,      p->weight.channel, p->in_channels,
                             p->weight_in_channel, p->axes[0].kernel, p->weight.axis[0],
                             p->axes[1].kernel,    p->weight.axis[1], p->axes[2].kernel,
                             p->weight.axis[2]};
    uint64_t layout = UINT64_C(14695981039346656037);
    for (size_t i = 0; i < sizeof facts; i++)
        layout = (layout ^ ((const unsigned char *)facts)[i]) * UINT64_C(1099511628211);
    return (pt_packed_form){layout,
                            (size_t)(p->groups * panels->count * panels->size) * sizeof(float)};
}

void pt_load_bias(const pt_panel_worker *worker, int64_t group, int64_t channel,
                  float to[PT_BAND]) {
    const pt_problem *problem = worker->panels->problem;
    memset(to, 0, PT_BAND * sizeof *to);
    if (!problem->has_bias) return;
    const pt_view bias = pt_view_of(worker->tensors->bias, problem->dtype, &problem->bias);
    const int64_t size[PT_DIMS] = {1, pt_lesser(PT_BAND, problem->out_channels - channel), 1, 1, 1,
                                   1};
    pt_copy_view(worker->panels->kernels, (pt_view){to, POLYTAP_FLOAT32, {0, 1}},
                 pt_view_from(&bias, (int64_t[PT_DIMS]){group, channel}), size);
}
