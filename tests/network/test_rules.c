/* Each rule saves the kernels that it is there to save, and leaves the values right. */
#include "building.h"
#include "expect.h"

static const polytap_dtype f32 = POLYTAP_FLOAT32, bf16 = POLYTAP_BFLOAT16;

static polytap_value residual_unit(test_graph *g) {
    const polytap_value x = input(g, f32, SHAPE(2, 8, 37));
    const polytap_value h = conv(g, step(g, POLYTAP_STEP_LEAKY_RELU, x, 0.1), 6, 1);
    return binary(g, POLYTAP_STEP_SUBTRACT, x, conv(g, step(g, POLYTAP_STEP_ELU, h, 1), 8, 1));
}

/* The slope joins the convolution, and the cast the gradient. */
static polytap_value backward_pass(test_graph *g) {
    const polytap_value x = input(g, bf16, SHAPE(2, 16, 37));
    const polytap_value sloped =
        ADD_NODE(g, step_node(POLYTAP_STEP_LEAKY_RELU_GRADIENT, 0, 0.1), conv(g, x, 16, 1), x);
    g->values[sloped].broadcasts = false;
    polytap_node gradient = node_of_kind(POLYTAP_NODE_CONV_WEIGHT_GRADIENT);
    gradient.window[0] = 5;
    gradient.padding[0] = 4;
    return cast(g, ADD_NODE(g, gradient, x, sloped), f32);
}

static polytap_value added_product(test_graph *g) {
    const polytap_value x = input(g, bf16, SHAPE(2, 5, 37));
    const polytap_value chain = step(g, POLYTAP_STEP_TANH, x, 0);
    const polytap_value product =
        binary(g, POLYTAP_STEP_MULTIPLY, x, per_channel(g, POLYTAP_PARAMETER, x));
    return binary(g, POLYTAP_STEP_ADD, chain, product);
}

/* The permutation is not its own inverse, and the gain has fewer axes. */
static polytap_value permuted_residual(test_graph *g) {
    const polytap_value x = input(g, f32, SHAPE(2, 6, 5, 7));
    polytap_node last = node_of_kind(POLYTAP_NODE_PERMUTE), first = last;
    last.axis_count = first.axis_count = 4;
    for (int a = 1; a < 4; a++) last.axes[a] = a % 3 + 1, first.axes[a % 3 + 1] = a;
    const polytap_value rows = ADD_NODE(g, last, x);
    const polytap_value weight = add_tensor(g, POLYTAP_CONSTANT, f32, SHAPE(6, 6), 0, 0.3);
    const polytap_value product = ADD_NODE(g, node_of_kind(POLYTAP_NODE_MATMUL), rows, weight);
    const polytap_value y = ADD_NODE(g, first, product);
    const polytap_value gain = per_channel(g, POLYTAP_PARAMETER, x);
    return binary(g, POLYTAP_STEP_SUBTRACT, x, binary(g, POLYTAP_STEP_MULTIPLY, y, gain));
}

static polytap_value mean_of_branches(test_graph *g) {
    const polytap_value x = input(g, bf16, SHAPE(1, 16, 50));
    polytap_value sum = conv(g, x, 16, 1);
    for (int i = 0; i < 2; i++) sum = binary(g, POLYTAP_STEP_ADD, sum, conv(g, x, 16, 1));
    return step(g, POLYTAP_STEP_DIVIDE, sum, 3);
}

static polytap_value spelled_snake(test_graph *g, polytap_role role) {
    const polytap_value x = conv(g, input(g, f32, SHAPE(1, 4, 30)), 8, 0);
    const polytap_value alpha = step(g, POLYTAP_STEP_EXP, per_channel(g, role, x), 0);
    const polytap_value beta = step(g, POLYTAP_STEP_EXP, per_channel(g, role, x), 0);
    const polytap_value sine =
        step(g, POLYTAP_STEP_SIN, binary(g, POLYTAP_STEP_MULTIPLY, alpha, x), 0);
    const polytap_value square = binary(g, POLYTAP_STEP_MULTIPLY, sine, sine);
    return binary(g, POLYTAP_STEP_ADD, x, binary(g, POLYTAP_STEP_DIVIDE, square, beta));
}

static polytap_value snake_of_constants(test_graph *g) {
    return spelled_snake(g, POLYTAP_CONSTANT);
}
static polytap_value snake_of_parameters(test_graph *g) {
    return spelled_snake(g, POLYTAP_PARAMETER);
}

static polytap_value gate(test_graph *g) {
    const polytap_value x = conv(g, input(g, f32, SHAPE(2, 4, 21)), 12, 1);
    const polytap_value a = ADD_NODE(g, along(POLYTAP_NODE_SLICE, 1, 0, 6), x);
    const polytap_value b = ADD_NODE(g, along(POLYTAP_NODE_SLICE, 1, 6, 12), x);
    const polytap_value gated = binary(g, POLYTAP_STEP_MULTIPLY, step(g, POLYTAP_STEP_TANH, a, 0),
                                       step(g, POLYTAP_STEP_SIGMOID, b, 0));
    return gated;
}

static polytap_value padded_and_cropped(test_graph *g) {
    g->symbols[g->symbol_count++] = 2;
    polytap_node pad = along(POLYTAP_NODE_PAD, 2, 4, POLYTAP_SYMBOL(0));
    pad.padding_mode = POLYTAP_PAD_REFLECT;
    const polytap_value x = step(g, POLYTAP_STEP_RELU, input(g, f32, SHAPE(1, 5, 19)), 0);
    const polytap_value y = step(g, POLYTAP_STEP_TANH, conv(g, ADD_NODE(g, pad, x), 7, 0), 0);
    return conv(g, ADD_NODE(g, along(POLYTAP_NODE_SLICE, 2, 1, -3), y), 3, 1);
}

static polytap_value concatenated_in_place(test_graph *g) {
    const polytap_value skip = conv(g, input(g, f32, SHAPE(2, 3, 7, 6)), 16, 1);
    const polytap_value deep = step(g, POLYTAP_STEP_RELU, conv(g, skip, 8, 1), 0);
    return conv(g, ADD_NODE(g, along(POLYTAP_NODE_CONCATENATE, 1, 0, 0), deep, skip), 4, 1);
}

static polytap_value transposed_output(test_graph *g) {
    polytap_node permute = node_of_kind(POLYTAP_NODE_PERMUTE);
    permute.axis_count = 3;
    permute.axes[1] = 2, permute.axes[2] = 1;
    return ADD_NODE(g, permute, conv(g, input(g, f32, SHAPE(2, 3, 11)), 5, 1));
}

static polytap_value norm_and_pool(test_graph *g) {
    polytap_node norm = node_of_kind(POLYTAP_NODE_GROUP_NORM),
                 pool = node_of_kind(POLYTAP_NODE_MAX_POOL);
    norm.groups = 2;
    norm.values[0] = 1e-3;
    pool.window[0] = pool.window[1] = pool.stride[0] = pool.stride[1] = 2;
    const polytap_value y = ADD_NODE(g, norm, conv(g, input(g, f32, SHAPE(2, 3, 10, 12)), 8, 0));
    return ADD_NODE(g, pool,
                    binary(g, POLYTAP_STEP_MULTIPLY, y, per_channel(g, POLYTAP_BORROWED, y)));
}

static polytap_value padded_on_two_axes(test_graph *g) {
    const polytap_value x = step(g, POLYTAP_STEP_ABS, input(g, f32, SHAPE(1, 2, 5, 6)), 0);
    const polytap_value y = ADD_NODE(g, along(POLYTAP_NODE_PAD, 2, 1, 2), x);
    return step(g, POLYTAP_STEP_EXP, ADD_NODE(g, along(POLYTAP_NODE_PAD, 3, 3, 0), y), 0);
}

/* The rounding is the point of such a pair of casts. */
static polytap_value rounded(test_graph *g) {
    return cast(g, cast(g, input(g, f32, SHAPE(1, 2, 9)), bf16), f32);
}

static polytap_value upsampled(test_graph *g) {
    polytap_value x = cast(g, input(g, bf16, SHAPE(2, 5, 3, 4, 5)), f32);
    for (int axis = 3; axis < 5; axis++) {
        polytap_node up = along(POLYTAP_NODE_UPSAMPLE, axis, 0, 0);
        up.values[0] = 2 * (axis - 2);
        x = ADD_NODE(g, up, x);
    }
    return conv(g, cast(g, x, bf16), 3, 1);
}

/* With `second_axis` 1 the two means differ, and this is no norm. */
static polytap_value spelled_norm(test_graph *g, int second_axis) {
    polytap_node mean = node_of_kind(POLYTAP_NODE_MEAN);
    mean.axis_count = 1;
    mean.axes[0] = 2;
    const polytap_value x = add_tensor(g, POLYTAP_INPUT, f32, SHAPE(2, 6, 40), 3, 1);
    const polytap_value centred = binary(g, POLYTAP_STEP_SUBTRACT, x, ADD_NODE(g, mean, x));
    mean.axes[0] = second_axis;
    polytap_value v = ADD_NODE(g, mean, binary(g, POLYTAP_STEP_MULTIPLY, centred, centred));
    v = step(g, POLYTAP_STEP_SQRT, step(g, POLYTAP_STEP_ADD, v, 0.05), 0);
    return conv(g, binary(g, POLYTAP_STEP_DIVIDE, centred, v), 4, 1);
}

static polytap_value spelled_instance_norm(test_graph *g) { return spelled_norm(g, 2); }
static polytap_value nearly_a_norm(test_graph *g) { return spelled_norm(g, 1); }

static polytap_value written_as_2d(test_graph *g) {
    polytap_node add = node_of_kind(POLYTAP_NODE_RESHAPE), drop = add;
    polytap_node layer = node_of_kind(POLYTAP_NODE_CONV);
    add.axis_count = 4, drop.axis_count = 3;
    for (int a = 0; a < 2; a++) add.sizes[a] = drop.sizes[a] = POLYTAP_SIZE_OF_AXIS(a);
    add.sizes[2] = 1, add.sizes[3] = -1, drop.sizes[2] = POLYTAP_SIZE_OF_AXIS(3);
    layer.stride[1] = 2, layer.dilation[1] = 3, layer.padding[1] = 1;
    polytap_value x = step(g, POLYTAP_STEP_RELU, input(g, f32, SHAPE(2, 5, 23)), 0);
    x = ADD_NODE(g, add, ADD_NODE(g, along(POLYTAP_NODE_PAD, 2, 2, 1), x));
    x = ADD_NODE(g, layer, x, add_tensor(g, POLYTAP_CONSTANT, f32, SHAPE(7, 5, 1, 3), 0, 0.3));
    return step(g, POLYTAP_STEP_TANH, ADD_NODE(g, drop, x), 0);
}

/* The passes are the moments, the gain, the shift and the tensor itself. */
static polytap_value adaptive_norm(test_graph *g) {
    polytap_node norm = node_of_kind(POLYTAP_NODE_GROUP_NORM);
    norm.groups = 6;
    norm.values[0] = 1e-3;
    const polytap_value x = add_tensor(g, POLYTAP_INPUT, bf16, SHAPE(2, 6, 40), 20, 1);
    polytap_value y = ADD_NODE(g, norm, x);
    for (int i = 0; i < 5; i++) { /* without the rule, these are too many for one pass */
        y = binary(g, POLYTAP_STEP_MULTIPLY, per_channel(g, POLYTAP_CONSTANT, y), y);
        if (i == 4) y = binary(g, POLYTAP_STEP_ADD, y, per_channel(g, POLYTAP_CONSTANT, y));
    }
    return step(g, POLYTAP_STEP_SILU, y, 0);
}

static polytap_value norm_in_float32(test_graph *g) {
    const polytap_value x = cast(g, input(g, bf16, SHAPE(2, 6, 5, 7)), f32);
    polytap_node sum = node_of_kind(POLYTAP_NODE_SUM);
    sum.axis_count = sum.axes[0] = 1;
    const polytap_value power = ADD_NODE(g, sum, binary(g, POLYTAP_STEP_MULTIPLY, x, x));
    return cast(g, binary(g, POLYTAP_STEP_DIVIDE, x, step(g, POLYTAP_STEP_SQRT, power, 0)), bf16);
}

static polytap_value linear_layer(test_graph *g) {
    const polytap_value x = input(g, f32, SHAPE(2, 3, 5, 20));
    g->values[x].open_axes = 7;
    const polytap_value w = add_tensor(g, POLYTAP_CONSTANT, f32, SHAPE(20, 20), 0, 0.3);
    const polytap_value bias = add_tensor(g, POLYTAP_CONSTANT, f32, SHAPE(20), 0, 1);
    const polytap_value y =
        ADD_NODE(g, node_of_kind(POLYTAP_NODE_MATMUL), step(g, POLYTAP_STEP_RELU, x, 0), w);
    return binary(g, POLYTAP_STEP_ADD, binary(g, POLYTAP_STEP_ADD, y, bias), x);
}

static const struct {
    const char *name;
    polytap_value (*build)(test_graph *graph);
    int layers, cpu_passes, gpu_passes;
} cases[] = {
#define CASE(build, layers, passes)                                                                \
    { #build, build, layers, passes, passes }
    CASE(residual_unit, 2, 0),
    CASE(mean_of_branches, 3, 0),
    CASE(snake_of_constants, 1, 0),
    CASE(snake_of_parameters, 1, 1),
    CASE(gate, 1, 1),
    CASE(padded_and_cropped, 2, 0),
    CASE(concatenated_in_place, 3, 0),
    CASE(transposed_output, 1, 0),
    CASE(norm_and_pool, 1, 0),
    CASE(padded_on_two_axes, 0, 1),
    CASE(rounded, 0, 2),
    CASE(norm_in_float32, 0, 2),
    CASE(linear_layer, 1, 0),
    CASE(upsampled, 1, 0),
    CASE(spelled_instance_norm, 1, 1),
    {"nearly_a_norm", nearly_a_norm, 1, 3, 2}, /* a GPU centres the rows in one pass */
    CASE(written_as_2d, 1, 0),
    CASE(adaptive_norm, 0, 4),
    CASE(backward_pass, 2, 0),
    CASE(added_product, 0, 1),
    CASE(permuted_residual, 1, 0),
};

int main(int argc, char **argv) {
    const polytap_device device = {
        argc > 1 && !strcmp(argv[1], "cuda") ? POLYTAP_CUDA : POLYTAP_CPU, 0};
    if (polytap_device_name(device, NULL, 0) != POLYTAP_OK) {
        printf("skipped: %s\n", polytap_error_message());
        return EXIT_SKIPPED;
    }
    static test_graph graph;
    static graph_result result;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        memset(&graph, 0, sizeof graph);
        graph.seed = i;
        graph.outputs[graph.output_count++] = cases[i].build(&graph);
        char totals[64];
        snprintf(totals, sizeof totals, "layers: %d\nother passes: %d\n", cases[i].layers,
                 device.kind == POLYTAP_CPU ? cases[i].cpu_passes : cases[i].gpu_passes);
        expect_at(__LINE__, check_graph(&graph, device, 1, &result), cases[i].name, result.why);
        expect_at(__LINE__, strstr(result.explanation, totals), cases[i].name, result.explanation);
    }
    return expectations_result();
}
