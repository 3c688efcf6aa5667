/* Vectors run along the pixels. A matrix product with very few of those and many output channels is
 * computed transposed: the weight is packed as an input, and the input as a weight. */
#include "work.h"

static bool is_plain(const pt_axis *axis) {
    return axis->kernel == 1 && axis->step == 1 && axis->in_step == 1 &&
           axis->in_size == axis->out_size && pt_axis_phase(axis, 0).first_shift == 0;
}

static void swap_channels_with_row(pt_strides *strides) {
    const int64_t channel = strides->channel;
    strides->channel = strides->axis[2];
    strides->axis[2] = channel;
}

bool pt_swap_roles(const pt_problem *p, int64_t lanes, pt_problem *swapped) {
    const int64_t width = p->axes[2].out_size, sharers = p->weight.sample != 0 ? 1 : p->samples;
    if (p->has_bias || p->before.count > 0 || p->norm_at >= 0 || p->pool_at >= 0 ||
        !is_plain(&p->axes[0]) || !is_plain(&p->axes[1]) || !is_plain(&p->axes[2]) ||
        pt_volume(p->final_size) != width || width * sharers > lanes / 2 ||
        p->out_channels < 4 * lanes)
        return false;

    *swapped = *p;
    pt_axis *row = &swapped->axes[2];
    row->in_size = row->out_size = row->count = swapped->final_size[2] = p->out_channels;
    swapped->out_channels = width;
    swapped->input = (pt_strides){
        p->weight.sample, p->weight.group, p->weight_in_channel, {0, 0, p->weight.channel}};
    swapped->weight = (pt_strides){p->input.sample, p->input.group, p->input.axis[2], {0}};
    swapped->weight_in_channel = p->input.channel;
    swap_channels_with_row(&swapped->output);
    for (int i = 0; i < p->then.count; i++)
        for (int j = 0; j < PT_STEP_PARAMETERS; j++)
            swap_channels_with_row(&swapped->then.at[i].parameters[j].strides);
    return true;
}
