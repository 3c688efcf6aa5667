#include "lower.h"

#include "arithmetic.h"
#include "error.h"
#include "steps.h"
#include "tensor.h"

#include <string.h>

_Static_assert((int)PT_PAD_REFLECT == POLYTAP_PAD_REFLECT &&
                   (int)PT_PAD_REPLICATE == POLYTAP_PAD_REPLICATE &&
                   (int)PT_PAD_CIRCULAR == POLYTAP_PAD_CIRCULAR,
               "axis.h repeats the padding modes");

/* ---- Axes ---- */

static pt_axis conv_axis(int64_t in_size, int64_t out_size, int64_t kernel, int64_t stride,
                         int64_t dilation, int64_t padding) {
    return (pt_axis){.in_size = in_size,
                     .out_size = out_size,
                     .count = out_size,
                     .kernel = kernel,
                     .out_stride = 1,
                     .in_stride = stride,
                     .tap_stride = 1,
                     .shift_stride = dilation,
                     .padding = padding,
                     .dilation = dilation,
                     .spacing = 1};
}

pt_axis pt_plain_axis(int64_t size) { return conv_axis(size, size, 1, 1, 1, 0); }

bool pt_axis_is_plain(const pt_axis *axis) {
    return axis->kernel == 1 && axis->out_stride == 1 && axis->in_stride == 1 &&
           axis->padding == 0 && axis->in_size == axis->out_size;
}

pt_axis pt_transposed_axis(int64_t in_size, int64_t out_size, int64_t kernel, int64_t stride,
                           int64_t dilation, int64_t padding) {
    pt_axis axis = conv_axis(in_size, out_size, kernel, 1, dilation, padding);
    if (stride == 1 && kernel == 1) { /* a convolution that crops where this pads */
        axis.padding = -padding;
        return axis;
    }
    /* Starting the phases at -padding gives them the fewest distinct shifts. */
    axis.origin = -pt_floor_mod(padding, stride);
    axis.out_stride = stride;
    axis.count = pt_ceil_div(out_size - axis.origin, stride);
    axis.spacing = pt_gcd(stride, dilation);
    axis.shift_stride = dilation / axis.spacing;
    const int64_t period = stride / axis.spacing;
    axis.tap_stride = -period;
    while ((axis.inverse * axis.shift_stride - 1) % period != 0) axis.inverse++;
    return axis;
}

int64_t pt_axis_live_phases(const pt_axis *axis) {
    return pt_lesser(axis->out_stride / axis->spacing, axis->kernel);
}

/* ---- Tensors ---- */

typedef struct lowering {
    const polytap_layer *layer;
    const polytap_args *args;
    pt_problem *problem;
    int split;   /* a matmul's batch axes before this one are the samples, the rest the groups */
    bool merged; /* so far, each of those two runs has had a single stride */
} lowering;

/* The stride of `tensor` along axis i of the shape that it is broadcast to. */
static int64_t stride_along(const polytap_tensor *tensor, const polytap_tensor *shape, int i) {
    i -= shape->rank - tensor->rank;
    return i >= 0 && tensor->sizes[i] > 1 ? tensor->strides[i] : 0;
}

static int64_t merged_stride(lowering *l, const polytap_tensor *tensor, const polytap_tensor *shape,
                             int from, int to) {
    int64_t stride = 0, size = 1;
    for (int i = to - 1; i >= from; i--) {
        const int64_t next = stride_along(tensor, shape, i);
        if (size == 1) stride = next;
        else if (shape->sizes[i] > 1) l->merged &= next % size == 0 && next / size == stride;
        size *= shape->sizes[i];
    }
    return stride;
}

static pt_strides lower_strides(lowering *l, const polytap_tensor *tensor,
                                const polytap_tensor *shape) {
    const int rank = shape->rank;
    pt_strides s = {0};
    if (l->layer->operation == POLYTAP_MATMUL) {
        s.sample = merged_stride(l, tensor, shape, 0, l->split);
        s.group = merged_stride(l, tensor, shape, l->split, rank - 2);
        s.channel = stride_along(tensor, shape, rank - 2);
        s.axis[2] = stride_along(tensor, shape, rank - 1);
        return s;
    }
    const int64_t groups = l->layer->groups;
    s.sample = stride_along(tensor, shape, 0);
    s.channel = stride_along(tensor, shape, 1);
    s.group = groups > 1 ? s.channel * (shape->sizes[1] / groups) : 0;
    for (int i = 2; i < rank; i++) s.axis[3 - rank + i] = stride_along(tensor, shape, i);
    return s;
}

/* ---- Steps ---- */

static void lower_steps(lowering *l, const polytap_step *steps, size_t count,
                        const polytap_tensor *shape, const polytap_tensor *pooled, pt_steps *to) {
    to->count = (int)count;
    for (int i = 0; i < to->count; i++) {
        const polytap_step *from = &steps[i];
        pt_step *step = &to->at[i];
        *step = (pt_step){from->kind, {{0}}, from->groups, {1, 1, 1}, {1, 1, 1}};
        for (int j = 0; j < PT_STEP_PARAMETERS; j++) {
            pt_parameter *parameter = &step->parameters[j];
            *parameter = (pt_parameter){.operand = -1, .constant = (float)from->values[j]};
            if (j >= from->operand_count) continue;
            const polytap_tensor *operand = &l->args->operands[from->operands[j]];
            *parameter = (pt_parameter){.operand = from->operands[j],
                                        .dtype = operand->dtype,
                                        .strides = lower_strides(l, operand, shape)};
        }
        if (from->kind == POLYTAP_STEP_GROUP_NORM) l->problem->norm_at = i;
        if (!pt_is_pool(from->kind)) continue;
        l->problem->pool_at = i;
        for (int axis = 0, unused = 3 - l->layer->rank; axis < l->layer->rank; axis++) {
            step->window[unused + axis] = from->window[axis];
            step->stride[unused + axis] = pt_pool_stride(from, axis);
        }
        shape = pooled;
    }
}

static bool uses_operand(const polytap_step *step, int index) {
    for (int i = 0; i < step->operand_count; i++)
        if (step->operands[i] == index) return true;
    return false;
}

bool pt_operand_may_be_output(const polytap_layer *layer, const polytap_args *args, int index) {
    for (size_t i = 0; i < layer->before_count; i++)
        if (uses_operand(&layer->before[i], index)) return false;
    bool added = false;
    for (size_t i = 0; i < layer->then_count; i++) {
        const polytap_step *step = &layer->then[i];
        if (added && pt_is_pool(step->kind)) return false; /* a window would read its neighbours */
        if (!uses_operand(step, index)) continue;
        if (step->kind != POLYTAP_STEP_ADD) return false;
        added = true;
    }
    return added && pt_same_layout(&args->operands[index], &args->output);
}

static void copy_steps(pt_steps *to, const pt_steps *from) {
    to->count = from->count;
    memcpy(to->at, from->at, (size_t)from->count * sizeof *from->at);
}

void pt_copy_problem(pt_problem *to, const pt_problem *from) {
    memcpy(to, from, offsetof(pt_problem, before));
    copy_steps(&to->before, &from->before);
    copy_steps(&to->then, &from->then);
}

/* ---- Operations ---- */

static void lower_conv(lowering *l, const pt_shapes *shapes) {
    const polytap_layer *layer = l->layer;
    const polytap_tensor *w = &l->args->weight, *bias = &l->args->bias;
    const bool transposed = layer->operation == POLYTAP_CONV_TRANSPOSE;
    pt_problem *p = l->problem;
    p->rank = layer->rank;
    p->padding_mode = (int)layer->padding_mode;
    p->samples = shapes->input.sizes[0];
    p->groups = layer->groups;
    p->in_channels = shapes->input.sizes[1] / p->groups;
    p->out_channels = shapes->sum.sizes[1] / p->groups;

    p->weight.group = p->groups > 1 ? w->strides[0] * (w->sizes[0] / p->groups) : 0;
    p->weight.channel = stride_along(w, w, transposed);
    p->weight_in_channel = stride_along(w, w, !transposed);
    for (int i = 0; i < layer->rank; i++) {
        const int axis = 3 - layer->rank + i;
        p->axes[axis] = (transposed ? pt_transposed_axis : conv_axis)(
            shapes->input.sizes[2 + i], shapes->sum.sizes[2 + i], w->sizes[2 + i], layer->stride[i],
            layer->dilation[i], layer->padding[i]);
        p->final_size[axis] = shapes->pooled.sizes[2 + i];
        p->weight.axis[axis] = stride_along(w, w, 2 + i);
    }
    p->has_bias = bias->rank != 0;
    if (!p->has_bias) return;
    p->bias.channel = stride_along(bias, bias, 0);
    p->bias.group = p->groups > 1 ? p->bias.channel * p->out_channels : 0;
}

static void lower_matmul(lowering *l, const pt_shapes *shapes) {
    const int64_t *size = shapes->sum.sizes;
    const int rank = shapes->sum.rank;
    pt_problem *p = l->problem;

    p->samples = p->groups = 1;
    for (int i = 0; i < rank - 2; i++) *(i < l->split ? &p->samples : &p->groups) *= size[i];
    p->in_channels = shapes->input.sizes[rank - 2];
    p->out_channels = size[rank - 2];
    p->axes[2] = pt_plain_axis(size[rank - 1]);
    p->final_size[2] = size[rank - 1];
    p->weight = lower_strides(l, &l->args->weight, &shapes->sum);
    p->weight_in_channel = p->weight.axis[2];
    p->weight.axis[2] = 0;
}

static bool lower_with_split(lowering *l, const pt_shapes *shapes) {
    const polytap_layer *layer = l->layer;
    const polytap_args *args = l->args;
    pt_problem *p = l->problem;
    memset(p, 0, offsetof(pt_problem, before));
    p->dtype = args->input.dtype;
    p->math = layer->math;
    for (int a = 0; a < 3; a++) p->axes[a] = pt_plain_axis(1), p->final_size[a] = 1;
    p->input_aligned = (uintptr_t)args->input.data % 16 == 0;
    p->weight_aligned = (uintptr_t)args->weight.data % 16 == 0;
    p->output_aligned = (uintptr_t)args->output.data % 16 == 0;
    p->norm_at = p->pool_at = -1;
    l->merged = true;
    (layer->operation == POLYTAP_MATMUL ? lower_matmul : lower_conv)(l, shapes);
    p->input = lower_strides(l, &args->input, &shapes->input);
    p->output = lower_strides(l, &args->output, &shapes->pooled);
    lower_steps(l, layer->before, layer->before_count, &shapes->input, &shapes->input, &p->before);
    lower_steps(l, layer->then, layer->then_count, &shapes->sum, &shapes->pooled, &p->then);
    for (int i = 0; i < (int)args->operand_count; i++)
        p->may_run_in_place |= pt_operand_may_be_output(layer, args, i);
    return l->merged;
}

polytap_status pt_lower(const polytap_layer *layer, const polytap_args *args,
                        const pt_shapes *shapes, pt_problem *problem) {
    lowering l = {layer, args, problem, shapes->sum.rank - 2, true};
    for (; l.split >= 0; l.split--)
        if (lower_with_split(&l, shapes)) return POLYTAP_OK;
    return pt_fail(POLYTAP_UNSUPPORTED,
                   "the batch axes of %s (strides %s) times %s (strides %s) do not merge into two: "
                   "copy an operand to a dense tensor",
                   PT_SHAPE(&args->weight), PT_STRIDES(&args->weight), PT_SHAPE(&args->input),
                   PT_STRIDES(&args->input));
}
