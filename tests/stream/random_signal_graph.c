#include "random_signal_graph.h"

#include "building.h"

typedef struct maker {
    test_graph *graph;
    generator random;
    int64_t strides_left; /* the product of all the strides must divide the input's length */
    bool causal;
} maker;

static int64_t between(maker *m, int64_t low, int64_t high) {
    return random_between(&m->random, low, high);
}

static int64_t any_stride(maker *m) {
    const int64_t stride = between(m, 1, 5);
    if (m->strides_left % stride != 0) return 1;
    m->strides_left /= stride;
    return stride;
}

static polytap_padding_mode any_mode(maker *m) {
    return between(m, 0, 1) ? POLYTAP_PAD_ZEROS : (polytap_padding_mode)between(m, 1, 2);
}

/* Any other spatial axis keeps its size. */
static polytap_value layer(maker *m, polytap_value x, polytap_node node, int64_t out,
                           int64_t kernel) {
    const test_value value = m->graph->values[x];
    const int64_t in = value.extent.sizes[1];
    const bool transposed = node.kind == POLYTAP_NODE_CONV_TRANSPOSE;
    const shape extent = {value.extent.rank,
                          {transposed ? in : out, transposed ? out : in, kernel, 3}};
    node.padding[1] = node.padding_end[1] = 1;
    const polytap_value weight =
        add_tensor(m->graph, POLYTAP_CONSTANT, value.dtype, extent, 0, 1 / sqrt((double)in));
    const polytap_value bias =
        add_tensor(m->graph, POLYTAP_CONSTANT, value.dtype, SHAPE(out), 0, 1);
    return ADD_NODE(m->graph, node, x, weight, bias);
}

static int64_t any_channels(maker *m) { return between(m, 0, 2) ? between(m, 2, 5) : 16; }

static polytap_value convolution(maker *m, polytap_value x, bool keeps_shape) {
    polytap_node node = node_of_kind(POLYTAP_NODE_CONV);
    const int64_t kernel = between(m, 1, 5),
                  span = (kernel - 1) * (node.dilation[0] = between(m, 1, 2));
    node.padding_mode = any_mode(m);
    node.padding[0] = m->causal ? span : between(m, 0, span);
    node.padding_end[0] = span - node.padding[0];
    if (keeps_shape) return layer(m, x, node, m->graph->values[x].extent.sizes[1], kernel);
    node.stride[0] = any_stride(m);
    if (!m->causal) node.padding[0] = between(m, -1, 4), node.padding_end[0] = between(m, -1, 4);
    return layer(m, x, node, any_channels(m), kernel);
}

static polytap_value transposed(maker *m, polytap_value x) {
    polytap_node node = node_of_kind(POLYTAP_NODE_CONV_TRANSPOSE);
    const int64_t kernel = between(m, 1, 6);
    node.stride[0] = between(m, 1, 3);
    node.dilation[0] = between(m, 1, 2);
    node.padding[0] = m->causal ? 0 : between(m, -1, 3);
    node.padding_end[0] =
        m->causal ? (kernel - 1) * node.dilation[0] + 1 - node.stride[0] : between(m, 0, 3);
    node.output_padding[0] = between(m, 0, node.stride[0] - 1);
    return layer(m, x, node, any_channels(m), kernel);
}

static polytap_value activation(maker *m, polytap_value x) {
    static const polytap_step_kind steps[] = {POLYTAP_STEP_LEAKY_RELU, POLYTAP_STEP_ELU,
                                              POLYTAP_STEP_SIGMOID, POLYTAP_STEP_TANH};
    return step(m->graph, steps[between(m, 0, 3)], x, 0.3);
}

static polytap_value branches(maker *m, polytap_value x) {
    const polytap_value left = convolution(m, activation(m, x), true);
    const polytap_value right = between(m, 0, 1) ? x : convolution(m, activation(m, x), true);
    if (between(m, 0, 3)) return binary(m->graph, POLYTAP_STEP_ADD, left, right);
    return ADD_NODE(m->graph, along(POLYTAP_NODE_CONCATENATE, 1, 0, 0), left, right);
}

static polytap_value pool(maker *m, polytap_value x) {
    const bool maximum = between(m, 0, 1);
    polytap_node node = node_of_kind(maximum ? POLYTAP_NODE_MAX_POOL : POLYTAP_NODE_AVG_POOL);
    node.window[0] = between(m, 2, 4);
    node.stride[0] = any_stride(m);
    node.padding[0] = between(m, 0, node.window[0] - 1);
    node.padding_end[0] = between(m, 0, node.window[0] - 1);
    node.ceil_mode = maximum && between(m, 0, 1);
    node.padding_counts = 1;
    return ADD_NODE(m->graph, node, x);
}

/* A linear layer and a norm over the channels, on rows that are the batch and time together. */
static polytap_value over_channels(maker *m, polytap_value x) {
    test_graph *g = m->graph;
    const test_value value = g->values[x];
    const int64_t channels = value.extent.sizes[1];
    polytap_node turn = node_of_kind(POLYTAP_NODE_PERMUTE),
                 norm = node_of_kind(POLYTAP_NODE_RMS_NORM);
    turn.axis_count = value.extent.rank;
    memcpy(turn.axes, (int32_t[]){0, 2, 1, 3}, 4 * sizeof *turn.axes);
    norm.axis_count = 1, norm.axes[0] = 2, norm.values[0] = 0.5;
    x = ADD_NODE(g, norm, ADD_NODE(g, turn, x));
    if (value.extent.rank == 3)
        x = ADD_NODE(
            g, node_of_kind(POLYTAP_NODE_MATMUL), x,
            add_tensor(g, POLYTAP_CONSTANT, value.dtype, SHAPE(channels, channels), 0, 0.5));
    return ADD_NODE(g, turn, x);
}

static polytap_value operation(maker *m, polytap_value x) {
    const bool is_short = m->graph->values[x].extent.sizes[2] < 100;
    polytap_node node;
    switch (between(m, 0, m->causal ? 6 : 10)) {
    case 0: return convolution(m, x, false);
    case 1: return is_short ? transposed(m, x) : x;
    case 2:
    case 3: return m->graph->values[x].extent.sizes[1] <= 16 ? branches(m, x) : x;
    case 4: return activation(m, x);
    case 5: return over_channels(m, x);
    case 6:
        node = along(POLYTAP_NODE_UPSAMPLE, 2, 0, 0);
        node.values[0] = (double)between(m, 2, 3);
        node.interpolation = (polytap_interpolation)between(m, 0, m->causal ? 1 : 2);
        return is_short ? ADD_NODE(m->graph, node, x) : x;
    case 7: return pool(m, x);
    case 8:
        node = along(POLYTAP_NODE_SLICE, 2, 0, between(m, 0, 1) ? INT64_MAX : -2);
        node.start = between(m, 0, 3);
        node.stride[0] = any_stride(m);
        return ADD_NODE(m->graph, node, x);
    default:
        node = along(POLYTAP_NODE_PAD, 2, between(m, 0, 4), 0);
        node.end = between(m, 0, 4);
        node.padding_mode = any_mode(m);
        node.values[0] = 0.5 * (double)between(m, 0, 1);
        return ADD_NODE(m->graph, node, x);
    }
}

void random_signal_graph(uint64_t seed, int operations, test_graph *graph) {
    maker m = {graph, {seed}, 6, seed % 3 == 0};
    *graph = (test_graph){.seed = seed, .output_count = 1};
    const polytap_dtype dtype =
        between(&m, 0, 2) ? POLYTAP_FLOAT32 : (polytap_dtype)between(&m, 1, 2);
    shape extent = {between(&m, 0, 3) ? 3 : 4, {SIGNALS, 0, 0, 3}};
    extent.sizes[1] = any_channels(&m);
    extent.sizes[2] = 6 * between(&m, 2, 5);
    polytap_value x = input(graph, dtype, extent);
    for (int i = 0; i < operations; i++) {
        const int before = graph->count;
        const polytap_value y = operation(&m, x);
        if (y >= 0 && graph->values[y].extent.sizes[2] > 1) x = y;
        else graph->count = before;
    }
    graph->outputs[0] = x;
}
