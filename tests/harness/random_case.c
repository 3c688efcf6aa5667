/* Seeded random layers, of two sorts. A *plain* one is what a model holds: dense, aligned, and
 * large enough for several tiles of a tensor-core kernel. The others are small and odd.
 *
 * No expression draws twice, since the order would be the compiler's to choose. */
#include "harness.h"
#include "reference.h"

static const double most_products = 1e7, most_outputs = 3e5;

typedef struct draft {
    generator random;
    test_case test;
    polytap_dtype dtype;
    bool plain, repeats; /* some input or weight axis has stride 0 */
} draft;

static int64_t between(draft *d, int64_t low, int64_t high) {
    return random_between(&d->random, low, high);
}

static bool chance(draft *d, int percent) { return between(d, 0, 99) < percent; }

/* `usual`, or `percent` times in a hundred a value in the range. */
static int64_t mostly(draft *d, int64_t usual, int percent, int64_t low, int64_t high) {
    return chance(d, percent) ? between(d, low, high) : usual;
}

/* ---- Tensors ---- */

/* Permutes the axes, leaves gaps, repeats values, and gives axes of size 1 any stride. */
static void scramble_strides(draft *d, polytap_tensor *tensor, bool may_repeat) {
    int order[POLYTAP_MAX_RANK] = {0};
    const bool permute = chance(d, 50);
    for (int i = 0; i < tensor->rank; i++) {
        const int other = permute ? (int)between(d, 0, i) : i;
        order[i] = order[other];
        order[other] = i;
    }
    int64_t stride = mostly(d, 1, 25, 2, 3);
    for (int i = tensor->rank - 1; i >= 0; i--) {
        const int64_t size = tensor->sizes[order[i]];
        const bool repeat = may_repeat && chance(d, 10);
        d->repeats |= repeat && tensor <= &d->test.tensors[SLOT_WEIGHT];
        tensor->strides[order[i]] = repeat ? 0 : size == 1 ? between(d, 0, 99) : stride;
        if (!repeat && size > 1) stride = stride * size + mostly(d, 0, 30, 1, 5);
    }
}

static void draw_tensor(draft *d, int slot, shape extent, polytap_dtype dtype) {
    polytap_tensor *tensor = &d->test.tensors[slot];
    *tensor = polytap_dense_tensor(NULL, dtype, extent.rank, extent.sizes);
    if (!chance(d, d->plain ? 4 : 50)) return;
    if (extent.rank >= 3 && chance(d, 35)) make_channels_last(tensor);
    else if (chance(d, 75)) scramble_strides(d, tensor, slot != SLOT_OUTPUT);
    d->test.offsets[slot] = mostly(d, 0, 60, 1, 9);
}

static shape value_shape(const draft *d) {
    const polytap_layer layer = case_layer(&d->test);
    const polytap_args args = case_args(&d->test);
    return reference_shape(&layer, &args, layer.then_count);
}

/* ---- Operations ---- */

static int64_t draw_channels(draft *d) {
    if (!d->plain) return chance(d, 85) ? between(d, 1, 9) : between(d, 10, 40);
    return chance(d, 50) ? 8 * between(d, 1, 12) : between(d, 8, 100);
}

static void draw_axis(draft *d, int i, int64_t *size, int64_t *kernel) {
    static const int64_t plain_sizes[3][2] = {{100, 2000}, {7, 50}, {3, 14}};
    static const int64_t odd_sizes[3] = {150, 24, 9};
    polytap_layer *layer = &d->test.layer;
    const int rank = layer->rank;
    const bool transposed = layer->operation == POLYTAP_CONV_TRANSPOSE;
    *size = d->plain ? between(d, plain_sizes[rank - 1][0], plain_sizes[rank - 1][1])
                     : between(d, 1, chance(d, 25) ? 3 : odd_sizes[rank - 1]);
    if (d->plain && i == rank - 1 && chance(d, 50)) *size += -*size & 3; /* aligned rows */
    *kernel = chance(d, rank == 1 ? 15 : 4) ? between(d, 6, 16) : between(d, 1, rank < 3 ? 5 : 3);
    layer->stride[i] = mostly(d, 1, transposed ? 75 : 35, 2, rank == 1 ? 8 : 3);
    layer->dilation[i] = mostly(d, 1, 30, 2, rank == 1 ? 9 : 3);

    const int64_t reach = layer->dilation[i] * (*kernel - 1);
    layer->padding[i] = layer->padding_end[i] = mostly(d, reach / 2, 60, 0, (reach + 1) / 2);
    if (chance(d, d->plain ? 10 : 35)) {
        layer->padding[i] = between(d, -3, reach + 2);
        layer->padding_end[i] = between(d, -3, reach + 2);
    }
    const int64_t limit =
        layer->stride[i] > layer->dilation[i] ? layer->stride[i] : layer->dilation[i];
    if (transposed) layer->output_padding[i] = mostly(d, 0, 40, 0, limit - 1);
}

/* Returns the products in one output, on average; negative if the layer is not valid. */
static double draw_conv(draft *d) {
    polytap_layer *layer = &d->test.layer;
    const bool transposed = layer->operation == POLYTAP_CONV_TRANSPOSE;
    if (!transposed) layer->padding_mode = mostly(d, POLYTAP_PAD_ZEROS, d->plain ? 10 : 35, 1, 3);
    layer->groups = mostly(d, 1, 25, 2, 4);
    int64_t ins = draw_channels(d), outs = draw_channels(d);
    if (chance(d, d->plain ? 6 : 15)) { /* depthwise */
        layer->groups = ins;
        ins = 1;
        outs = mostly(d, 1, 25, 2, 3);
    }
    shape input = {layer->rank + 2, {between(d, 1, 3), layer->groups * ins}};
    shape weight = {input.rank,
                    {layer->groups * (transposed ? ins : outs), transposed ? outs : ins}};
    double products = (double)ins;
    for (int i = 0; i < layer->rank; i++) {
        draw_axis(d, i, &input.sizes[2 + i], &weight.sizes[2 + i]);
        products *= (double)weight.sizes[2 + i] / (double)(transposed ? layer->stride[i] : 1);
        const int64_t room = input.sizes[2 + i] - (layer->padding_mode == POLYTAP_PAD_REFLECT);
        const bool limited = layer->padding_mode == POLYTAP_PAD_REFLECT ||
                             layer->padding_mode == POLYTAP_PAD_CIRCULAR;
        if (limited && (layer->padding[i] > room || layer->padding_end[i] > room)) return -1;
    }
    draw_tensor(d, SLOT_INPUT, input, d->dtype);
    draw_tensor(d, SLOT_WEIGHT, weight, d->dtype);
    if (chance(d, 60)) draw_tensor(d, SLOT_BIAS, (shape){1, {layer->groups * outs}}, d->dtype);
    const shape output = value_shape(d);
    for (int i = 2; i < output.rank; i++)
        if (output.sizes[i] < 1) return -1;
    return products;
}

/* Some of the batch's last axes, with some of those 1, and then a matrix. */
static shape draw_matrices(draft *d, shape batch, int64_t rows, int64_t columns) {
    shape result = {0};
    for (int i = (int)mostly(d, 0, 25, 0, batch.rank); i < batch.rank; i++)
        result.sizes[result.rank++] = chance(d, 20) ? 1 : batch.sizes[i];
    result.sizes[result.rank++] = rows;
    result.sizes[result.rank++] = columns;
    return result;
}

static double draw_matmul(draft *d) {
    shape batch = {.rank = (int)between(d, 0, 2)};
    for (int i = 0; i < batch.rank; i++) batch.sizes[i] = between(d, 1, 4);
    const int64_t m = chance(d, 30) ? between(d, 1, 400) : draw_channels(d);
    const int64_t k = !d->plain && chance(d, 3) ? 0 : draw_channels(d);
    int64_t n = d->plain ? between(d, 200, 3000) : between(d, 1, chance(d, 25) ? 3 : 150);
    if (chance(d, 40)) n += -n & 3;
    draw_tensor(d, SLOT_WEIGHT, draw_matrices(d, batch, m, k), d->dtype);
    draw_tensor(d, SLOT_INPUT, draw_matrices(d, batch, k, n), d->dtype);
    return (double)k;
}

/* ---- Steps ---- */

enum spread { PER_CHANNEL, PER_ELEMENT, ANY_BROADCAST };

static int32_t draw_operand(draft *d, shape value, enum spread spread) {
    const int channel = d->test.layer.operation == POLYTAP_MATMUL ? value.rank - 2 : 1;
    const int first = spread == PER_CHANNEL   ? channel
                      : spread == PER_ELEMENT ? 0
                                              : (int)between(d, 0, value.rank - 1);
    shape extent = {0};
    for (int i = first; i < value.rank; i++) {
        const bool varies = spread == ANY_BROADCAST ? chance(d, 50) : spread == PER_ELEMENT;
        extent.sizes[extent.rank++] =
            varies || (spread == PER_CHANNEL && i == channel) ? value.sizes[i] : 1;
    }
    draw_tensor(d, SLOT_OPERANDS + d->test.operand_count, extent,
                chance(d, 30) ? POLYTAP_FLOAT32 : d->dtype);
    return d->test.operand_count++;
}

/* Constants are a few quarters, which keeps sums of integers exact in every type. */
static polytap_step draw_pointwise(draft *d, shape value) {
    polytap_step step = {.kind = between(d, POLYTAP_STEP_ADD, POLYTAP_STEP_LEAKY_RELU)};
    step.kind = mostly(d, step.kind, 35, POLYTAP_STEP_ELU, POLYTAP_STEP_SNAKE);
    const int parameters = step_parameters(step.kind);
    if (parameters == 0) return step;
    const bool clamp = step.kind == POLYTAP_STEP_CLAMP;
    step.operand_count = (int32_t)mostly(d, 0, clamp ? 25 : 65, 1, parameters);
    for (int i = 0; i < step.operand_count; i++)
        step.operands[i] = draw_operand(d, value, mostly(d, PER_CHANNEL, 50, 1, 2));
    if (step.operand_count < 1) step.values[0] = (double)between(d, -7, clamp ? 1 : 7) / 4;
    if (parameters == 2 && step.operand_count < 2)
        step.values[1] = (double)between(d, -1, clamp ? 40 : 7) / 4;
    return step;
}

static void add_then(draft *d, polytap_step step) {
    d->test.then[d->test.layer.then_count++] = step;
}

static void add_with_operand(draft *d, polytap_step_kind kind, enum spread spread) {
    const int32_t operand = draw_operand(d, value_shape(d), spread);
    add_then(d, (polytap_step){kind, .operand_count = 1, .operands = {operand}});
}

static void add_group_norm(draft *d) {
    const int64_t channels = value_shape(d).sizes[1];
    int64_t groups = between(d, 1, channels);
    while (channels % groups != 0) groups--;
    add_then(d, (polytap_step){POLYTAP_STEP_GROUP_NORM, .values = {chance(d, 70) ? 1e-5 : 0.25},
                               .groups = groups});
}

static void add_pool(draft *d, polytap_step_kind kind) {
    const shape value = value_shape(d);
    polytap_step step = {.kind = kind};
    const bool strided = chance(d, 25);
    for (int i = 0; i < d->test.layer.rank; i++) {
        const int64_t size = value.sizes[2 + i], widest = strided ? 3 : 5;
        step.window[i] = between(d, 1, size < widest ? size : widest);
        if (strided) step.stride[i] = between(d, 1, 4);
    }
    add_then(d, step);
}

static void add_norm_pool_chain(draft *d) {
    add_group_norm(d);
    add_with_operand(d, POLYTAP_STEP_MULTIPLY, PER_CHANNEL);
    add_with_operand(d, POLYTAP_STEP_ADD, PER_CHANNEL);
    if (chance(d, 80)) add_with_operand(d, POLYTAP_STEP_MULTIPLY, PER_CHANNEL);
    add_pool(d, POLYTAP_STEP_MAX_POOL);
    if (chance(d, 70)) add_then(d, (polytap_step){POLYTAP_STEP_CLAMP, .values = {-0.5, 1}});
}

static void add_any_steps(draft *d) {
    const bool conv = d->test.layer.operation != POLYTAP_MATMUL;
    const int64_t count = between(d, 1, 4);
    const int64_t norm_at = conv ? mostly(d, -1, 25, 0, count - 1) : -1;
    const int64_t pool_at = conv ? mostly(d, -1, 35, 0, count - 1) : -1;
    for (int64_t i = 0; i < count; i++) {
        if (i == norm_at) add_group_norm(d);
        if (i == pool_at) add_pool(d, between(d, POLYTAP_STEP_MAX_POOL, POLYTAP_STEP_AVG_POOL));
        if (i != norm_at && i != pool_at) add_then(d, draw_pointwise(d, value_shape(d)));
    }
}

static void add_in_place_residual(draft *d) {
    test_case *test = &d->test;
    draw_tensor(d, SLOT_OUTPUT, value_shape(d), d->dtype);
    add_then(d, (polytap_step){POLYTAP_STEP_ADD, 1, .operands = {test->operand_count}});
    test->in_place = SLOT_OPERANDS + test->operand_count++;
    test->tensors[test->in_place] = test->tensors[SLOT_OUTPUT];
    test->offsets[test->in_place] = test->offsets[SLOT_OUTPUT];
    if (chance(d, 30)) add_then(d, draw_pointwise(d, value_shape(d)));
}

static void draw_steps_and_output(draft *d) {
    test_case *test = &d->test;
    for (int64_t i = mostly(d, 0, d->plain ? 12 : 25, 1, 2); i > 0; i--)
        test->before[test->layer.before_count++] =
            draw_pointwise(d, shape_of(&test->tensors[SLOT_INPUT]));
    if (test->layer.operation != POLYTAP_MATMUL && chance(d, 18)) add_norm_pool_chain(d);
    else if (chance(d, d->plain ? 30 : 50)) add_any_steps(d);
    if (chance(d, 8)) add_in_place_residual(d);
    else if (chance(d, 60)) draw_tensor(d, SLOT_OUTPUT, value_shape(d), d->dtype);
}

/* ---- Cases ---- */

static bool draw_operation(draft *d) {
    const bool matmul = d->test.layer.operation == POLYTAP_MATMUL;
    const double products = matmul ? draw_matmul(d) : draw_conv(d);
    if (products < 0) return false;
    const shape output = value_shape(d);
    const double outputs = (double)shape_volume(output);
    const double pixels = outputs / (double)output.sizes[matmul ? output.rank - 2 : 1];
    return outputs <= most_outputs && products * outputs <= most_products &&
           (!d->plain || pixels >= 200);
}

test_case random_case(uint64_t seed, case_choices choices) {
    draft d = {.random = {seed}};
    d.plain = chance(&d, 50);
    d.dtype = mostly(&d, POLYTAP_FLOAT32, d.plain ? 15 : 45, POLYTAP_FLOAT16, POLYTAP_BFLOAT16);
    if (choices.dtype != ANY) d.dtype = choices.dtype;

    polytap_layer layer = POLYTAP_LAYER_INIT;
    layer.operation = chance(&d, 15) ? POLYTAP_MATMUL : between(&d, 0, 1);
    layer.rank = layer.operation == POLYTAP_MATMUL ? 0 : (int32_t)between(&d, 1, 3);
    layer.math = chance(&d, 15)   ? POLYTAP_MATH_FMA
                 : chance(&d, 55) ? POLYTAP_MATH_FP32
                                  : POLYTAP_MATH_TF32;
    if (choices.math != ANY) layer.math = choices.math;
    do {
        d.test = (test_case){.layer = layer, .seed = seed};
        d.repeats = false;
    } while (!draw_operation(&d));
    draw_steps_and_output(&d);

    const data_kind usual = chance(&d, 55) ? DATA_INTEGERS : DATA_SIGNED;
    d.test.data = mostly(&d, usual, 20, DATA_POSITIVE, DATA_NON_FINITE);
    if (choices.data != ANY) d.test.data = choices.data;
    /* Repeated values round alike, and the error bounds count on rounding errors that differ. */
    if (d.repeats) d.test.data = DATA_INTEGERS;
    return d.test;
}
