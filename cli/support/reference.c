#include "reference.h"

#include <stdlib.h>

static bool is_pool(const polytap_step *step) {
    return step->kind == POLYTAP_STEP_MAX_POOL || step->kind == POLYTAP_STEP_AVG_POOL;
}

static int64_t pool_stride(const polytap_step *pool, int axis) {
    return pool->stride[axis] ? pool->stride[axis] : pool->window[axis];
}

static int64_t count_windows(int64_t size, int64_t window, int64_t stride) {
    return size < window ? 0 : (size - window) / stride + 1;
}

/* ---- Shapes ---- */

static shape matmul_shape(const polytap_tensor *a, const polytap_tensor *b) {
    shape result = shape_of(a->rank > b->rank ? a : b);
    for (int back = 3; back <= a->rank && back <= b->rank; back++) {
        const int64_t of_a = a->sizes[a->rank - back], of_b = b->sizes[b->rank - back];
        result.sizes[result.rank - back] = of_a == 1 ? of_b : of_a;
    }
    result.sizes[result.rank - 2] = a->sizes[a->rank - 2];
    result.sizes[result.rank - 1] = b->sizes[b->rank - 1];
    return result;
}

static shape conv_shape(const polytap_layer *layer, const polytap_args *args) {
    const bool transposed = forward_operation(layer) == POLYTAP_CONV_TRANSPOSE;
    shape result = shape_of(&args->input);
    result.sizes[1] = transposed ? args->weight.sizes[1] * layer->groups : args->weight.sizes[0];
    for (int i = 0; i < layer->rank; i++) {
        const int64_t size = args->input.sizes[2 + i], stride = layer->stride[i];
        const int64_t reach = layer->dilation[i] * (args->weight.sizes[2 + i] - 1) + 1;
        const int64_t padding = layer->padding[i] + layer->padding_end[i];
        result.sizes[2 + i] = transposed
                                  ? (size - 1) * stride + reach + layer->output_padding[i] - padding
                                  : count_windows(size + padding, reach, stride);
    }
    return result;
}

shape reference_shape(const polytap_layer *layer, const polytap_args *args, size_t steps) {
    if (forward_operation(layer) == POLYTAP_MATMUL)
        return matmul_shape(&args->weight, &args->input);
    shape result = conv_shape(layer, args);
    for (size_t s = 0; s < steps; s++) {
        const polytap_step *step = &layer->then[s];
        for (int i = 0; is_pool(step) && i < layer->rank; i++)
            result.sizes[2 + i] =
                count_windows(result.sizes[2 + i], step->window[i], pool_stride(step, i));
    }
    return result;
}

/* ---- Pointwise steps ---- */

static double greater(double a, double b) { return isnan(a) || a > b ? a : b; }
static double lesser(double a, double b) { return isnan(a) || a < b ? a : b; }
static double sigmoid(double x) { return 1 / (1 + exp(-x)); }

static double element(const polytap_tensor *tensor, int rank, const position *where) {
    return load_element(tensor->data, tensor->dtype, offset_of(tensor, rank, where));
}

/* A slope may be a difference of terms near 1, so it never makes the scale smaller. */
static estimate times(estimate in, double slope) {
    return (estimate){in.value * slope, in.scale * greater(1, fabs(slope))};
}

estimate reference_step(polytap_step_kind kind, estimate in, double a, double b) {
    const double v = in.value;
    switch (kind) {
    case POLYTAP_STEP_ADD: return (estimate){v + a, greater(in.scale, fabs(a))};
    case POLYTAP_STEP_MULTIPLY: return (estimate){v * a, in.scale * fabs(a)};
    case POLYTAP_STEP_CLAMP: return (estimate){lesser(greater(v, a), b), in.scale};
    case POLYTAP_STEP_RELU: return (estimate){greater(v, 0), in.scale};
    case POLYTAP_STEP_LEAKY_RELU:
        return (estimate){v > 0 ? v : a * v, in.scale * greater(1, fabs(a))};
    case POLYTAP_STEP_ELU:
        return (estimate){v > 0 ? v : a * expm1(v), in.scale * greater(1, fabs(a))};
    case POLYTAP_STEP_SIGMOID: return (estimate){sigmoid(v), in.scale / 4};
    case POLYTAP_STEP_TANH: return (estimate){tanh(v), in.scale};
    case POLYTAP_STEP_SILU: return (estimate){v * sigmoid(v), in.scale};
    case POLYTAP_STEP_GELU: return (estimate){v * erfc(-v / sqrt(2)) / 2, in.scale};
    case POLYTAP_STEP_GELU_TANH: /* (1 + tanh(x)) / 2 is sigmoid(2 x), which does not cancel */
        return (estimate){v * sigmoid(sqrt(8 / M_PI) * (v + 0.044715 * v * v * v)), in.scale};
    case POLYTAP_STEP_MISH: return (estimate){v * tanh(log1p(exp(v))), in.scale};
    case POLYTAP_STEP_HARDSWISH: return (estimate){v * lesser(greater(v + 3, 0), 6) / 6, in.scale};
    case POLYTAP_STEP_SNAKE:
        return (estimate){v + b * pow(sin(a * v), 2), in.scale * (1 + fabs(a * b))};
    case POLYTAP_STEP_SUBTRACT: return (estimate){v - a, greater(in.scale, fabs(a))};
    case POLYTAP_STEP_SUBTRACT_FROM: return (estimate){a - v, greater(in.scale, fabs(a))};
    case POLYTAP_STEP_DIVIDE: return (estimate){v / a, in.scale / fabs(a)};
    case POLYTAP_STEP_DIVIDE_INTO: return (estimate){a / v, in.scale * fabs(a / v / v)};
    case POLYTAP_STEP_GLU: return (estimate){v * sigmoid(a), in.scale * sigmoid(a)};
    case POLYTAP_STEP_ABS: return (estimate){fabs(v), in.scale};
    case POLYTAP_STEP_SQUARE: return (estimate){v * v, in.scale * 2 * fabs(v)};
    case POLYTAP_STEP_SQRT: return (estimate){sqrt(v), v > 0 ? in.scale / sqrt(v) : in.scale};
    case POLYTAP_STEP_EXP: return (estimate){exp(v), greater(in.scale, 1) * exp(v)};
    case POLYTAP_STEP_SIN: return (estimate){sin(v), in.scale};
    case POLYTAP_STEP_ADD_PRODUCT: return (estimate){v + a * b, greater(in.scale, fabs(a * b))};
    case POLYTAP_STEP_RELU_GRADIENT: return (estimate){a <= 0 ? 0 : v, in.scale};
    case POLYTAP_STEP_LEAKY_RELU_GRADIENT: return times(in, a > 0 ? 1 : b);
    case POLYTAP_STEP_ELU_GRADIENT: return times(in, a > 0 ? 1 : b * exp(a));
    case POLYTAP_STEP_SIGMOID_GRADIENT: return times(in, a * (1 - a));
    case POLYTAP_STEP_TANH_GRADIENT: return times(in, 1 - a * a);
    case POLYTAP_STEP_SILU_GRADIENT: return times(in, sigmoid(a) * (1 + a * sigmoid(-a)));
    case POLYTAP_STEP_GELU_GRADIENT:
        return times(in, erfc(-a / sqrt(2)) / 2 + a * exp(-a * a / 2) / sqrt(2 * M_PI));
    default: abort(); /* a new step needs its definition here */
    }
}

static estimate pointwise(const reference *ref, const polytap_step *step, int rank,
                          const position *where, estimate in) {
    double parameters[2] = {step->values[0], step->values[1]};
    for (int i = 0; i < 2 && i < step->operand_count; i++)
        parameters[i] = element(&ref->args->operands[step->operands[i]], rank, where);
    return reference_step(step->kind, in, parameters[0], parameters[1]);
}

/* ---- The operation ---- */

typedef struct sum {
    double total, squares;
} sum;

/* Adds `count` products, walking the input along `axis` from `from`, and the weight in step. */
static void add_products(const reference *ref, sum *to, position from, int axis, int64_t count,
                         int64_t weight_offset, int64_t weight_stride) {
    const polytap_tensor *input = &ref->args->input, *weight = &ref->args->weight;
    const int rank = input->rank > weight->rank ? input->rank : weight->rank;
    const int64_t input_offset = offset_of(input, rank, &from);
    const int64_t input_stride = input->strides[axis - (rank - input->rank)];
    sum result = *to;
    for (int64_t i = 0; i < count; i++, from.at[axis]++) {
        estimate x = {load_element(input->data, input->dtype, input_offset + i * input_stride), 0};
        for (size_t s = 0; s < ref->layer->before_count; s++)
            x = pointwise(ref, &ref->layer->before[s], rank, &from, x);
        const double term =
            x.value * load_element(weight->data, weight->dtype, weight_offset + i * weight_stride);
        result.total += term;
        result.squares += term * term;
    }
    *to = result;
}

static sum matmul_sum(const reference *ref, int rank, position where) {
    const polytap_tensor *weight = &ref->args->weight;
    position row = where, column = where;
    row.at[rank - 1] = column.at[rank - 2] = 0;
    sum result = {0, 0};
    add_products(ref, &result, column, rank - 2, weight->sizes[weight->rank - 1],
                 offset_of(weight, rank, &row), weight->strides[weight->rank - 1]);
    return result;
}

/* The input that a tap joins to an output on one axis, or -1. */
static int64_t source_of(const reference *ref, int axis, int64_t output, int64_t tap) {
    const polytap_layer *layer = ref->layer;
    if (axis >= layer->rank) return 0;
    const int64_t size = ref->args->input.sizes[2 + axis], stride = layer->stride[axis];
    const int64_t shift = tap * layer->dilation[axis] - layer->padding[axis];
    if (forward_operation(layer) == POLYTAP_CONV_TRANSPOSE) {
        const int64_t i = output - shift;
        return i >= 0 && i < size * stride && i % stride == 0 ? i / stride : -1;
    }
    const int64_t i = output * stride + shift;
    if (i >= 0 && i < size) return i;
    switch (layer->padding_mode) {
    case POLYTAP_PAD_REFLECT: return i < 0 ? -i : 2 * (size - 1) - i;
    case POLYTAP_PAD_REPLICATE: return i < 0 ? 0 : size - 1;
    case POLYTAP_PAD_CIRCULAR: return (i + size) % size;
    default: return -1;
    }
}

static sum conv_sum(const reference *ref, position where) {
    const polytap_layer *layer = ref->layer;
    const polytap_tensor *weight = &ref->args->weight, *bias = &ref->args->bias;
    const bool transposed = forward_operation(layer) == POLYTAP_CONV_TRANSPOSE;
    const int64_t ins = ref->args->input.sizes[1] / layer->groups;
    const int64_t outs = transposed ? weight->sizes[1] : weight->sizes[0] / layer->groups;
    const int64_t out = where.at[1], first_in = out / outs * ins;
    int64_t kernel[3] = {1, 1, 1};
    for (int i = 0; i < layer->rank; i++) kernel[i] = weight->sizes[2 + i];

    const double start = bias->rank ? element(bias, 2, &where) : 0;
    sum result = {start, start * start};
    position from = {{where.at[0], first_in}};
    position tap = {{transposed ? first_in : out, transposed ? out % outs : 0}};
    for (tap.at[2] = 0; tap.at[2] < kernel[0]; tap.at[2]++) {
        if ((from.at[2] = source_of(ref, 0, where.at[2], tap.at[2])) < 0) continue;
        for (tap.at[3] = 0; tap.at[3] < kernel[1]; tap.at[3]++) {
            if ((from.at[3] = source_of(ref, 1, where.at[3], tap.at[3])) < 0) continue;
            for (tap.at[4] = 0; tap.at[4] < kernel[2]; tap.at[4]++) {
                if ((from.at[4] = source_of(ref, 2, where.at[4], tap.at[4])) < 0) continue;
                add_products(ref, &result, from, 1, ins, offset_of(weight, weight->rank, &tap),
                             weight->strides[transposed ? 0 : 1]);
            }
        }
    }
    return result;
}

/* ---- The steps after it: each asks for the values it needs from those before it ---- */

/* NOLINTBEGIN(misc-no-recursion): as deep as the layer has steps */
static estimate value_after(reference *ref, size_t steps, position where);

static void measure_group(reference *ref, size_t step, shape extent, int64_t sample,
                          int64_t group) {
    extent.sizes[0] = 1;
    extent.sizes[1] /= ref->layer->then[step].groups;
    const int64_t count = shape_volume(extent);
    double mean = 0, deviations = 0, scales = 0;
    for (int64_t i = 0; i < count; i++) {
        position where = position_of(extent, i);
        where.at[0] = sample;
        where.at[1] += group * extent.sizes[1];
        const estimate x = value_after(ref, step, where);
        const double change = x.value - mean; /* Welford's update */
        mean += change / (double)(i + 1);
        deviations += change * (x.value - mean);
        scales += x.scale * x.scale;
    }
    ref->moments.known = true;
    ref->moments.sample = sample;
    ref->moments.group = group;
    ref->moments.mean = mean;
    ref->moments.variance = deviations / (double)count;
    ref->moments.scale = sqrt(scales / (double)count);
}

static estimate group_norm(reference *ref, size_t step, position where) {
    const polytap_step *norm = &ref->layer->then[step];
    const shape extent = reference_shape(ref->layer, ref->args, step);
    const int64_t sample = where.at[0], group = where.at[1] / (extent.sizes[1] / norm->groups);
    if (!ref->moments.known || ref->moments.sample != sample || ref->moments.group != group)
        measure_group(ref, step, extent, sample, group);
    const estimate x = value_after(ref, step, where);
    const double deviation = sqrt(ref->moments.variance + norm->values[0]);
    return (estimate){(x.value - ref->moments.mean) / deviation,
                      greater(x.scale, ref->moments.scale) / deviation};
}

static estimate pool(reference *ref, size_t step, position where) {
    const polytap_step *pooling = &ref->layer->then[step];
    shape window = {.rank = ref->layer->rank};
    memcpy(window.sizes, pooling->window, sizeof pooling->window);
    const int64_t count = shape_volume(window);
    double highest = -INFINITY, total = 0, scale = 0;
    for (int64_t i = 0; i < count; i++) {
        const position within = position_of(window, i);
        position from = where;
        for (int axis = 0; axis < window.rank; axis++)
            from.at[2 + axis] = where.at[2 + axis] * pool_stride(pooling, axis) + within.at[axis];
        const estimate x = value_after(ref, step, from);
        highest = greater(highest, x.value);
        total += x.value;
        scale += x.scale * x.scale;
    }
    return (estimate){pooling->kind == POLYTAP_STEP_MAX_POOL ? highest : total / (double)count,
                      sqrt(scale / (double)count)};
}

static estimate value_after(reference *ref, size_t steps, position where) {
    const polytap_args *args = ref->args;
    const int rank = args->input.rank > args->weight.rank ? args->input.rank : args->weight.rank;
    estimate result;
    if (steps == 0) {
        const bool matmul = forward_operation(ref->layer) == POLYTAP_MATMUL;
        const sum terms = matmul ? matmul_sum(ref, rank, where) : conv_sum(ref, where);
        result = (estimate){terms.total, sqrt(terms.squares)};
    } else {
        const polytap_step *last = &ref->layer->then[steps - 1];
        if (last->kind == POLYTAP_STEP_GROUP_NORM) result = group_norm(ref, steps - 1, where);
        else if (is_pool(last)) result = pool(ref, steps - 1, where);
        else result = pointwise(ref, last, rank, &where, value_after(ref, steps - 1, where));
    }
    result.scale = greater(result.scale, fabs(result.value));
    return result;
}
/* NOLINTEND(misc-no-recursion) */

estimate reference_output(reference *ref, position where) {
    return value_after(ref, ref->layer->then_count, where);
}

/* ---- Gradients ---- */

static void add_term(sum *to, double term) {
    to->total += term;
    to->squares += term * term;
}

static estimate estimate_of(sum terms) {
    return (estimate){terms.total, greater(sqrt(terms.squares), fabs(terms.total))};
}

/* Row i and column k of a matrix of the weight meet row i of every output that it helps to make. */
static sum matmul_gradient(const reference *ref, position where) {
    const polytap_args *args = ref->args;
    const int rank = args->output.rank, skipped = rank - args->weight.rank;
    shape extent = shape_of(&args->output);
    for (int i = skipped; i < rank - 1; i++)
        if (args->weight.sizes[i - skipped] > 1) extent.sizes[i] = 1;
    sum result = {0, 0};
    for (int64_t n = shape_volume(extent); n-- > 0;) {
        position at = position_of(extent, n);
        for (int i = skipped; i < rank - 1; i++) at.at[i] += where.at[i - skipped];
        const double gradient = element(&args->output, rank, &at);
        at.at[rank - 2] = where.at[args->weight.rank - 1];
        add_term(&result, gradient * element(&args->input, rank, &at));
    }
    return result;
}

static sum conv_gradient(const reference *ref, position where) {
    const polytap_args *args = ref->args;
    const bool transposed = forward_operation(ref->layer) == POLYTAP_CONV_TRANSPOSE;
    const int64_t group = where.at[0] / (args->weight.sizes[0] / ref->layer->groups);
    const int64_t other = group * args->weight.sizes[1] + where.at[1];
    const polytap_tensor *x = &args->input, *y = &args->output;
    const int row = y->rank - 1;
    shape rows = shape_of(y);
    rows.sizes[1] = rows.sizes[row] = 1;
    sum result = {0, 0};
    for (int64_t n = shape_volume(rows); n-- > 0;) {
        position to = position_of(rows, n), from = to;
        to.at[1] = transposed ? other : where.at[0];
        from.at[1] = transposed ? where.at[0] : other;
        bool joined = true;
        for (int i = 2; i < row; i++)
            joined &= (from.at[i] = source_of(ref, i - 2, to.at[i], where.at[i])) >= 0;
        const int64_t x_row = offset_of(x, x->rank, &from), y_row = offset_of(y, y->rank, &to);
        for (int64_t i = 0; joined && i < y->sizes[row]; i++) {
            const int64_t source = source_of(ref, row - 2, i, where.at[row]);
            if (source < 0) continue;
            add_term(&result,
                     load_element(y->data, y->dtype, y_row + i * y->strides[row]) *
                         load_element(x->data, x->dtype, x_row + source * x->strides[row]));
        }
    }
    return result;
}

estimate reference_weight_gradient(reference *ref, position where) {
    const bool matmul = forward_operation(ref->layer) == POLYTAP_MATMUL;
    return estimate_of(matmul ? matmul_gradient(ref, where) : conv_gradient(ref, where));
}

estimate reference_bias_gradient(reference *ref, position where) {
    shape extent = shape_of(&ref->args->output);
    extent.sizes[1] = 1;
    sum result = {0, 0};
    for (int64_t n = shape_volume(extent); n-- > 0;) {
        position at = position_of(extent, n);
        at.at[1] = where.at[0];
        add_term(&result, element(&ref->args->output, extent.rank, &at));
    }
    return estimate_of(result);
}
