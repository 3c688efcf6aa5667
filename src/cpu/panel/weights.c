/* Packing weights into panels. Columns past the last output channel are zero. */
#include "panels.h"

#include <string.h>

void pt_pack_panel(const pt_panels *panels, const pt_buffers *tensors, int64_t sample,
                   int64_t group, int64_t panel, float *to) {
    const pt_problem *problem = panels->problem;
    const pt_axis *axes = problem->axes;
    const int64_t width = panels->width, first = panel * width, channels = problem->in_channels;

    /* The weight is viewed as a tensor whose samples are the input channels, and whose pixels are
     * the taps. */
    pt_view weight = pt_tensor_view(panels, tensors->weight, &problem->weight);
    weight = pt_view_from(&weight, (int64_t[PT_DIMS]){group, first, sample});
    weight.stride[PT_SAMPLE] = problem->weight_in_channel;
    int64_t size[PT_DIMS] = {1,
                             pt_lesser(width, panels->outputs - first),
                             channels,
                             axes[0].kernel,
                             axes[1].kernel,
                             axes[2].kernel};
    const bool partial = size[PT_CHANNEL] < width;

    /* PyTorch's order is [input channel][tap], and a few taps are too short a run to transpose. So
     * several channels' are transposed together, and their rows then put in place. */
    _Alignas(64) float rows[PT_MOST_PAIRED_TAPS * PT_BAND];
    const int64_t most = PT_COUNT(rows) / width / panels->kernel / 2 * 2;
    const bool usual_order = panels->kernel > 1 && problem->weight_in_channel == panels->kernel;
    if (!panels->pairs && (!usual_order || most == 0 || panels->depthwise)) {
        pt_view target = {to, POLYTAP_FLOAT32, {0}};
        pt_lay_out_pixels(size, channels * width, target.stride);
        target.stride[PT_SAMPLE] = width;
        if (partial) memset(to, 0, (size_t)panels->size * sizeof *to);
        pt_copy_view(panels->kernels, target, weight, size);
        return;
    }
    pt_view staged = {rows, POLYTAP_FLOAT32, {0}};
    pt_lay_out_pixels(size, width, staged.stride);
    if (partial) memset(rows, 0, sizeof rows);
    for (int64_t c = 0; c < channels; c += size[PT_SAMPLE]) {
        size[PT_SAMPLE] =
            pt_lesser(most >= PT_LINE ? most / PT_LINE * PT_LINE : most, channels - c);
        pt_copy_view(panels->kernels, staged,
                     pt_view_from(&weight, (int64_t[PT_DIMS]){[PT_SAMPLE] = c}), size);
        panels->kernels->panel->place_rows(&(pt_placement){to + (panels->pairs ? c / 2 : c) * width,
                                                           rows, size[PT_SAMPLE], panels->kernel,
                                                           panels->depth * width, panels->pairs});
    }
}

typedef struct packer {
    const pt_panels *panels;
    const pt_buffers *tensors;
} packer;

static void pack_some(const void *context, pt_tasks *tasks) {
    const packer *p = context;
    const pt_panels *panels = p->panels;
    for (int64_t task; (task = pt_next_task(tasks)) >= 0;)
        pt_pack_panel(panels, p->tensors, 0, task / panels->count, task % panels->count,
                      (float *)p->tensors->packed_weight + task * panels->size);
}

void pt_pack_panels(const pt_panels *panels, const pt_buffers *tensors) {
    /* There is no workspace here, so the queues are on the stack, and few. */
    pt_queue queues[64];
    const int threads = panels->threads <= PT_COUNT(queues) ? panels->threads : PT_COUNT(queues);
    pt_share_tasks(threads, panels->groups * panels->count, queues, pack_some,
                   &(packer){panels, tensors});
}

/* One weight may be seen in several ways: as a convolution's and as a transposed one's, or with its
 * taps folded into channels. The layout is a hash (FNV-1a) of all that packing reads. */
pt_packed_form pt_packed_panels(const pt_panels *panels) {
    const pt_problem *p = panels->problem;
    const int64_t facts[] = {panels->width,     panels->pairs,        panels->groups,
                             p->weight.group,   panels->outputs,      p->weight.channel,
                             p->in_channels,    p->weight_in_channel, p->axes[0].kernel,
                             p->weight.axis[0], p->axes[1].kernel,    p->weight.axis[1],
                             p->axes[2].kernel, p->weight.axis[2]};
    uint64_t layout = UINT64_C(14695981039346656037);
    for (int i = 0; i < PT_COUNT(facts); i++)
        for (int shift = 0; shift < 64; shift += 8)
            layout = (layout ^ (uint8_t)(facts[i] >> shift)) * UINT64_C(1099511628211);
    return (pt_packed_form){
        layout, .bytes = (size_t)(panels->groups * panels->count * panels->size) * sizeof(float)};
}

void pt_load_bias(const pt_panel_worker *worker, int64_t group, int64_t channel,
                  float to[PT_BAND]) {
    const pt_panels *panels = worker->panels;
    const pt_problem *problem = panels->problem;
    memset(to, 0, PT_BAND * sizeof *to);
    if (!problem->has_bias) return;
    const pt_view bias = pt_tensor_view(panels, worker->tensors->bias, &problem->bias);
    const int64_t size[PT_DIMS] = {1, pt_lesser(PT_BAND, panels->outputs - channel), 1, 1, 1, 1};
    pt_copy_view(panels->kernels, (pt_view){to, POLYTAP_FLOAT32, {0, 1}},
                 pt_view_from(&bias, (int64_t[PT_DIMS]){group, channel}), size);
}
