/* Both back ends are fastest along long rows of few taps. These rewrite a problem towards that. */
#include "arithmetic.h"
#include "bounds.h"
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

static void list_views(pt_problem *p, views *list) {
    list->count = 2;
    list->at[0] = &p->input, list->at[1] = &p->output;
    add_operands(list, &p->before);
    add_operands(list, &p->then);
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
    if (!pt_axis_is_plain(&p->axes[1]) || !pt_axis_is_plain(&p->axes[2])) return false;
    for (int i = 0; i < list->count && p->axes[1].in_size > 1; i++)
        if (list->at[i]->axis[1] != list->at[i]->axis[2] * p->axes[2].in_size) return false;
    return true;
}

/* A kernel that covers its whole input, as a patch embedding's does, is just more
 * input channels. */
static void fold_taps_into_channels(pt_problem *p) {
    int64_t taps = 1;
    for (int a = 2; a >= 0; a--) {
        const pt_axis *axis = &p->axes[a];
        if (axis->tap_stride < 0 || axis->out_size != 1 || axis->kernel != axis->in_size ||
            axis->padding != 0)
            return;
        if (axis->kernel > 1 &&
            (axis->dilation != 1 || p->input.axis[a] != taps || p->weight.axis[a] != taps))
            return;
        taps *= axis->kernel;
    }
    if (p->before.count > 0 || taps > PT_MAX_CHANNELS / pt_greater(p->in_channels, 1)) return;
    if (p->in_channels > 1 && (p->input.channel != taps || p->weight_in_channel != taps)) return;
    p->in_channels *= taps;
    p->input.channel = p->weight_in_channel = 1;
    for (int a = 0; a < 3; a++) {
        p->axes[a] = pt_plain_axis(1);
        p->input.axis[a] = p->weight.axis[a] = 0;
    }
}

/* With one pixel to a sample, the samples can be the row. */
static void make_samples_the_row(pt_problem *p, const views *list) {
    for (int a = 0; a < 3; a++)
        if (!pt_axis_is_plain(&p->axes[a]) || p->axes[a].in_size > 1) return;
    if (p->weight.sample != 0 || p->norm_at >= 0) return;
    p->axes[2] = pt_plain_axis(p->samples);
    p->samples = 1;
    for (int i = 0; i < list->count; i++) {
        list->at[i]->axis[2] = list->at[i]->sample;
        list->at[i]->sample = 0;
    }
}

/* Makes each output channel a group, all on the same input, whose channels are `count` outputs
 * along the row. If every tensor allows it, the groups merge again. */
static void split_channels(pt_problem *p, int64_t count) {
    views outputs = {3, {&p->output, &p->weight, &p->bias}};
    add_operands(&outputs, &p->then);
    bool merge = true;
    for (int i = 0; i < outputs.count; i++)
        merge &= outputs.at[i]->channel == count * outputs.at[i]->axis[2];
    p->groups = merge ? 1 : p->out_channels;
    p->out_channels = merge ? p->out_channels * count : count;
    for (int i = 0; i < outputs.count; i++) {
        pt_strides *s = outputs.at[i];
        s->group = p->groups > 1 ? s->channel : 0;
        s->channel = s->axis[2];
        s->axis[2] *= count;
    }
}

/* An upsampler with very many phases, such as an inverse STFT, is an ordinary layer whose channels
 * are those phases. */
static void make_phases_the_channels(pt_problem *p) {
    enum { MANY_PHASES = 17 };
    pt_axis *row = &p->axes[2];
    const int64_t out_stride = row->out_stride;
    if (out_stride < MANY_PHASES || row->dilation != 1 || p->groups > 1 || p->norm_at >= 0) return;
    if (row->kernel % out_stride != 0 || row->padding % out_stride != 0 ||
        row->out_size % out_stride != 0)
        return;
    *row = pt_transposed_axis(row->in_size, row->out_size / out_stride, row->kernel / out_stride, 1,
                              1, row->padding / out_stride);
    split_channels(p, out_stride);
}

/* A transposed layer on one pixel, as a generator's first is, has one tap for each output. */
static void make_taps_the_channels(pt_problem *p) {
    views outputs = {2, {&p->output, &p->weight}};
    add_operands(&outputs, &p->then);
    int64_t taps = 1;
    for (int a = 2; a >= 0; a--) {
        const pt_axis *axis = &p->axes[a];
        if (axis->in_size > 1 || axis->out_size != axis->kernel || axis->padding != 0) return;
        if (axis->kernel > 1 && (axis->tap_stride > 0 || axis->dilation != 1)) return;
        for (int i = 0; i < outputs.count && axis->kernel > 1; i++)
            if (outputs.at[i]->axis[a] != taps * outputs.at[i]->axis[2]) return;
        taps *= axis->kernel;
    }
    if (taps == 1 || p->groups > 1 || p->norm_at >= 0 || taps > PT_MAX_CHANNELS / p->out_channels)
        return;
    for (int a = 0; a < 3; a++) p->axes[a] = pt_plain_axis(1);
    split_channels(p, taps);
}

void pt_swap_sides(pt_problem *p) {
    const int64_t pixels = p->axes[2].in_size;
    const pt_strides input = p->input, weight = p->weight;
    p->input =
        (pt_strides){weight.sample, weight.group, p->weight_in_channel, {0, 0, weight.channel}};
    p->weight = (pt_strides){input.sample, input.group, input.axis[2], {0}};
    p->weight_in_channel = input.channel;
    p->axes[2] = pt_plain_axis(p->out_channels);
    p->final_size[2] = p->out_channels;
    p->out_channels = pixels;
    views list;
    list_views(p, &list);
    for (int i = 1; i < list.count; i++) pt_swap(&list.at[i]->channel, &list.at[i]->axis[2]);
    const bool input_aligned = p->input_aligned;
    p->input_aligned = p->weight_aligned;
    p->weight_aligned = input_aligned;
    p->sides_swapped = true;
}

/* A product with many rows and few columns is computed as its transpose. */
static bool is_tall_and_thin(const pt_problem *p) {
    enum { SHORT_ROW = 32 };
    return p->rank == 0 && p->before.count == 0 && p->axes[2].in_size < SHORT_ROW &&
           p->out_channels > 4 * SHORT_ROW;
}

void pt_lengthen_rows(pt_problem *p) {
    views list;
    list_views(p, &list);
    fold_taps_into_channels(p);
    make_samples_the_row(p, &list);
    for (int outer_axes = 2; outer_axes > 0; outer_axes--) {
        if (pt_axis_is_plain(&p->axes[2]) && p->axes[2].in_size == 1) drop_axis(p, &list, 2);
        else if (rows_adjoin(p, &list)) {
            p->axes[2] = pt_plain_axis(p->axes[1].in_size * p->axes[2].in_size);
            drop_axis(p, &list, 1);
        }
    }
    for (int i = 0; i < 3; i++) p->final_size[i] = p->axes[i].out_size;
}

void pt_simplify(pt_problem *p) {
    if (p->pool_at >= 0) return;
    make_taps_the_channels(p);
    make_phases_the_channels(p);
    if (is_tall_and_thin(p)) pt_swap_sides(p);
    pt_lengthen_rows(p);
}
