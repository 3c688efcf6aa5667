#include "shapes.h"

#include "bounds.h"
#include "error.h"
#include "problem.h"
#include "steps.h"
#include "tensor.h"

#include <inttypes.h>

const char *const pt_operand_names[PT_MAX_OPERANDS] = {
    "operand 0",  "operand 1",  "operand 2",  "operand 3", "operand 4",  "operand 5",
    "operand 6",  "operand 7",  "operand 8",  "operand 9", "operand 10", "operand 11",
    "operand 12", "operand 13", "operand 14", "operand 15"};

static polytap_status check_like_input(const char *name, const polytap_tensor *tensor,
                                       const polytap_tensor *input) {
    PT_TRY(pt_check_tensor(name, tensor));
    PT_REQUIRE(tensor->dtype == input->dtype, "%s is %s, but the input is %s", name,
               pt_dtype_name(tensor->dtype), pt_dtype_name(input->dtype));
    return POLYTAP_OK;
}

static polytap_status check_channel_limit(int64_t in, int64_t out) {
    if (in <= PT_MAX_CHANNELS && out <= PT_MAX_CHANNELS) return POLYTAP_OK;
    return pt_fail(POLYTAP_UNSUPPORTED,
                   "%" PRId64 " channels in and %" PRId64 " out: the limit is %" PRId64, in, out,
                   PT_MAX_CHANNELS);
}

polytap_status pt_conv_channels(const polytap_layer *layer, const polytap_args *args,
                                int64_t *out) {
    const polytap_tensor *w = &args->weight, *bias = &args->bias;
    const bool transposed = layer->operation == POLYTAP_CONV_TRANSPOSE;
    PT_TRY(check_channel_limit(w->sizes[1], w->sizes[0]));
    const int64_t groups = layer->groups, in = transposed ? w->sizes[0] : w->sizes[1] * groups;
    *out = transposed ? w->sizes[1] * groups : w->sizes[0];
    PT_TRY(check_channel_limit(in, *out));
    PT_REQUIRE(w->sizes[0] % groups == 0,
               "the weight is %s, and groups=%" PRId64 " does not divide its %" PRId64 " channels",
               PT_SHAPE(w), groups, w->sizes[0]);
    PT_REQUIRE(args->input.sizes[1] == in,
               "the input (%s) has %" PRId64 " channels, but the weight (%s) with groups=%" PRId64
               " expects %" PRId64,
               PT_SHAPE(&args->input), args->input.sizes[1], PT_SHAPE(w), groups, in);
    PT_REQUIRE(*out > 0 && (in > 0 || !transposed), "the weight is %s: it has no filters",
               PT_SHAPE(w));
    PT_REQUIRE(bias->rank == 0 || (bias->rank == 1 && bias->sizes[0] == *out),
               "the bias is %s, but the layer has %" PRId64 " output channels", PT_SHAPE(bias),
               *out);
    if (in == 0) *out = 0; /* as PyTorch has it */
    return POLYTAP_OK;
}

polytap_status pt_check_padding(polytap_padding_mode mode, int64_t wider, int64_t size) {
    PT_REQUIRE(mode != POLYTAP_PAD_REFLECT || wider < size,
               "reflect padding of %" PRId64 " needs a longer axis than %" PRId64, wider, size);
    PT_REQUIRE(mode != POLYTAP_PAD_CIRCULAR || wider <= size,
               "circular padding of %" PRId64 " would wrap an axis of %" PRId64 " more than once",
               wider, size);
    return POLYTAP_OK;
}

polytap_status pt_conv_axis(const polytap_layer *layer, const polytap_args *args, int i,
                            int64_t *out) {
    const polytap_tensor *x = &args->input, *w = &args->weight;
    const int64_t size = x->sizes[2 + i], kernel = w->sizes[2 + i];
    PT_REQUIRE(kernel > 0, "the weight is %s: its kernel is empty", PT_SHAPE(w));
    if (kernel > PT_MAX_WINDOW)
        return pt_fail(POLYTAP_UNSUPPORTED,
                       "the kernel's size is %" PRId64 ", past the limit of %" PRId64, kernel,
                       PT_MAX_WINDOW);
    PT_REQUIRE(size > 0 || x->sizes[0] == 0 || x->sizes[1] == 0,
               "the input is %s: a spatial axis is empty", PT_SHAPE(x));

    const int64_t begin = layer->padding[i], end = layer->padding_end[i];
    const int64_t reach = (kernel - 1) * layer->dilation[i] + 1;
    PT_TRY(pt_check_padding(layer->padding_mode, begin > end ? begin : end, size));

    const int64_t padded = size + begin + end;
    if (layer->operation == POLYTAP_CONV_TRANSPOSE)
        *out = (size - 1) * layer->stride[i] + reach + layer->output_padding[i] - begin - end;
    else *out = padded < reach ? 0 : (padded - reach) / layer->stride[i] + 1;
    PT_REQUIRE(*out > 0,
               "the output would be empty: on spatial axis %d the input's size is %" PRId64
               ", the padding %" PRId64 " and %" PRId64 ", and the kernel spans %" PRId64,
               i, size, begin, end, reach);
    return POLYTAP_OK;
}

static polytap_status conv_shapes(const polytap_layer *layer, const polytap_args *args,
                                  pt_shapes *shapes) {
    const int rank = layer->rank + 2;
    PT_REQUIRE(args->input.rank == rank && args->weight.rank == rank,
               "the input is %s and the weight %s, but in a %d-D layer both have rank %d",
               PT_SHAPE(&args->input), PT_SHAPE(&args->weight), layer->rank, rank);
    shapes->input = shapes->sum = args->input;
    PT_TRY(pt_conv_channels(layer, args, &shapes->sum.sizes[1]));
    for (int i = 0; i < layer->rank; i++)
        PT_TRY(pt_conv_axis(layer, args, i, &shapes->sum.sizes[2 + i]));
    return POLYTAP_OK;
}

/* Broadcasting lines tensors up at their last axes. */
static int64_t size_from_end(const polytap_tensor *tensor, int place) {
    return place <= tensor->rank ? tensor->sizes[tensor->rank - place] : 1;
}

static polytap_status matmul_shapes(const polytap_args *args, pt_shapes *shapes) {
    const polytap_tensor *a = &args->weight, *b = &args->input;
    PT_REQUIRE(args->bias.rank == 0, "a matmul takes no bias (given %s): use an ADD step",
               PT_SHAPE(&args->bias));
    PT_REQUIRE(a->rank >= 2 && b->rank >= 2, "cannot multiply %s by %s: both need two axes",
               PT_SHAPE(a), PT_SHAPE(b));
    PT_REQUIRE(size_from_end(a, 1) == size_from_end(b, 2),
               "cannot multiply %s by %s: %" PRId64 " columns against %" PRId64 " rows",
               PT_SHAPE(a), PT_SHAPE(b), size_from_end(a, 1), size_from_end(b, 2));
    PT_TRY(check_channel_limit(size_from_end(a, 1), size_from_end(a, 2)));

    const int rank = shapes->input.rank = a->rank > b->rank ? a->rank : b->rank;
    for (int place = 1; place <= rank; place++) {
        const int64_t left = place > 2 ? size_from_end(a, place) : 1;
        const int64_t right = size_from_end(b, place);
        PT_REQUIRE(left == right || left == 1 || right == 1,
                   "cannot multiply %s by %s: batches of %" PRId64 " and %" PRId64
                   " do not broadcast",
                   PT_SHAPE(a), PT_SHAPE(b), left, right);
        shapes->input.sizes[rank - place] = right == 1 ? left : right;
    }
    shapes->sum = shapes->input;
    shapes->sum.sizes[rank - 2] = size_from_end(a, 2);
    return POLYTAP_OK;
}

static polytap_status check_operand(const polytap_args *args, const char *step, int index,
                                    const polytap_tensor *value) {
    PT_REQUIRE((size_t)index < args->operand_count, "%s uses operand %d, but only %zu were given",
               step, index, args->operand_count);
    const polytap_tensor *operand = &args->operands[index];
    bool fits = operand->rank <= value->rank;
    for (int place = 1; place <= operand->rank; place++) {
        const int64_t size = size_from_end(operand, place);
        fits &= size == 1 || size == size_from_end(value, place);
    }
    PT_REQUIRE(fits, "operand %d of %s is %s, which does not broadcast to %s", index, step,
               PT_SHAPE(operand), PT_SHAPE(value));
    return POLYTAP_OK;
}

/* Checks each step against the value that reaches it, and leaves the last one's shape. */
static polytap_status follow_steps(const polytap_step *steps, size_t count,
                                   const polytap_args *args, polytap_tensor *value) {
    for (size_t i = 0; i < count; i++) {
        const polytap_step *step = &steps[i];
        for (int j = 0; j < step->operand_count; j++)
            PT_TRY(check_operand(args, pt_step_name(step->kind), step->operands[j], value));
        PT_REQUIRE(step->kind != POLYTAP_STEP_GROUP_NORM || value->sizes[1] % step->groups == 0,
                   "group_norm's %" PRId64 " groups do not divide %" PRId64 " channels",
                   step->groups, value->sizes[1]);
        if (!pt_is_pool(step->kind)) continue;
        const int rank = value->rank - 2;
        int64_t *size = value->sizes + 2;
        for (int axis = 0; axis < rank; axis++)
            PT_REQUIRE(step->window[axis] <= size[axis],
                       "the output would be empty: the pool's window is %s, but its input only %s",
                       pt_sizes(step->window, rank).text, pt_sizes(size, rank).text);
        for (int axis = 0; axis < rank; axis++)
            size[axis] = (size[axis] - step->window[axis]) / pt_pool_stride(step, axis) + 1;
    }
    return POLYTAP_OK;
}

static polytap_status check_inputs(const polytap_args *args) {
    PT_TRY(pt_check_tensor("the input", &args->input));
    PT_TRY(check_like_input("the weight", &args->weight, &args->input));
    if (args->bias.rank != 0) PT_TRY(check_like_input("the bias", &args->bias, &args->input));
    if (args->operand_count > PT_MAX_OPERANDS)
        return pt_fail(POLYTAP_UNSUPPORTED, "%zu operands were given, past the limit of %d",
                       args->operand_count, PT_MAX_OPERANDS);
    PT_REQUIRE(args->operands || args->operand_count == 0,
               "`operands` is null, but operand_count is %zu", args->operand_count);
    for (size_t i = 0; i < args->operand_count; i++) {
        const polytap_tensor *operand = &args->operands[i];
        const char *name = pt_operand_names[i];
        PT_TRY(operand->dtype == POLYTAP_FLOAT32 ? pt_check_tensor(name, operand)
                                                 : check_like_input(name, operand, &args->input));
    }
    return POLYTAP_OK;
}

static polytap_status settle_output(const polytap_layer *layer, polytap_args *args,
                                    const polytap_tensor *shape) {
    polytap_tensor *y = &args->output;
    if (y->rank == 0) {
        *y = polytap_dense_tensor(y->data, args->input.dtype, shape->rank, shape->sizes);
        if (layer->operation != POLYTAP_MATMUL &&
            (pt_looks_channels_last(&args->input) || pt_looks_channels_last(&args->weight)))
            pt_make_channels_last(y);
        return POLYTAP_OK;
    }
    PT_TRY(check_like_input("the output", y, &args->input));
    PT_REQUIRE(pt_same_sizes(y, shape), "the output is %s, but the layer gives %s", PT_SHAPE(y),
               PT_SHAPE(shape));
    PT_REQUIRE(pt_elements_are_distinct(y), "the output, %s with strides %s, overlaps itself",
               PT_SHAPE(y), PT_STRIDES(y));
    return POLYTAP_OK;
}

polytap_status pt_find_shapes(const polytap_layer *layer, polytap_args *args, pt_shapes *shapes) {
    *shapes = (pt_shapes){0};
    PT_TRY(check_inputs(args));
    PT_TRY(layer->operation == POLYTAP_MATMUL ? matmul_shapes(args, shapes)
                                              : conv_shapes(layer, args, shapes));
    PT_TRY(pt_check_volume("the output", shapes->sum.sizes, shapes->sum.rank));
    shapes->pooled = shapes->sum;
    PT_TRY(follow_steps(layer->before, layer->before_count, args, &shapes->input));
    PT_TRY(follow_steps(layer->then, layer->then_count, args, &shapes->pooled));
    return settle_output(layer, args, &shapes->pooled);
}
