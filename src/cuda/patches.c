#include "patches.h"

#include "core/bounds.h"
#include "core/lower.h"

/* The taps of axes [first_axis, 3), which have one stride in the input and one in the weight. */
typedef struct patch {
    int first_axis;
    int64_t taps, weight_stride;
} patch;

static bool has_disjoint_windows(const pt_axis *axis) {
    return axis->tap_stride > 0 && axis->padding == 0 &&
           (axis->kernel == 1 || axis->dilation == 1) &&
           (axis->kernel <= axis->in_stride || axis->out_size == 1) &&
           (axis->out_size - 1) * axis->in_stride + axis->kernel <= axis->in_size;
}

static patch find_patch(const pt_problem *p, int64_t input_stride) {
    patch found = {3, 1, 0};
    for (int a = 2; a >= 0 && has_disjoint_windows(&p->axes[a]); found.first_axis = a--) {
        if (p->axes[a].kernel == 1) continue;
        if (found.taps == 1) found.weight_stride = p->weight.axis[a];
        if (p->input.axis[a] != found.taps * input_stride ||
            p->weight.axis[a] != found.taps * found.weight_stride)
            break;
        found.taps *= p->axes[a].kernel;
    }
    return found;
}

/* The new channels are `outer` runs of `inner`, which have these strides in the weight. */
static void set_channels(pt_problem *p, int64_t inner, int64_t inner_stride, int64_t outer,
                         int64_t outer_stride) {
    p->in_channels = inner * outer;
    p->input.channel = 1;
    p->weight_in_channel = inner_stride;
    p->weight_run = outer_stride == inner * inner_stride ? 0 : inner;
    p->weight_run_stride = p->weight_run ? outer_stride : 0;
}

static bool has_pixels_of_whole_vectors(const pt_problem *p) {
    const pt_strides *s = &p->input;
    const int64_t starts =
        p->in_channels | s->sample | s->group | s->axis[0] | s->axis[1] | s->axis[2];
    return p->input_aligned && starts * pt_dtype_bytes(p->dtype) % 16 == 0;
}

bool pt_fold_patches(const pt_problem *p, pt_problem *folded) {
    const int64_t channels = p->in_channels;
    if (channels < 2 || p->before.count > 0) return false;
    const bool channels_last = p->input.channel == 1;
    const patch found = find_patch(p, channels_last ? channels : 1);
    if (found.taps == 1 || found.taps > PT_MAX_CHANNELS / channels) return false;
    if (!channels_last && p->input.channel != found.taps) return false;

    *folded = *p;
    if (channels_last)
        set_channels(folded, channels, p->weight_in_channel, found.taps, found.weight_stride);
    else set_channels(folded, found.taps, found.weight_stride, channels, p->weight_in_channel);
    bool one_patch = found.first_axis == 0;
    for (int a = found.first_axis; a < 3; a++) {
        const pt_axis *axis = &p->axes[a];
        folded->axes[a] = pt_plain_axis(axis->out_size);
        folded->input.axis[a] *= axis->out_size > 1 ? axis->in_stride : 0;
        folded->weight.axis[a] = 0;
        one_patch &= axis->out_size == 1;
    }
    pt_simplify(folded);

    /* In a larger input, wide pixels load well as they are. Thin ones are 4 to 5 times faster as
     * patches. */
    enum { FEWEST_TAPS = 4 };
    return one_patch || (found.taps >= FEWEST_TAPS && !has_pixels_of_whole_vectors(p));
}
