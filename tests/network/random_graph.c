/* Seeded graphs that look like models: chains with branches, shared values, weights computed from
 * others, and activations spelled out. Each is well conditioned, so a small fault shows. */
#include "building.h"

typedef struct drawing {
    test_graph *graph;
    generator random;
    polytap_dtype dtype;
    polytap_value data[MOST_VALUES]; /* the values that depend on an input */
    int data_count;
} drawing;

static int64_t between(drawing *d, int64_t low, int64_t high) {
    return random_between(&d->random, low, high);
}

static bool one_in(drawing *d, int odds) { return between(d, 1, odds) == 1; }

static const test_value *at(const drawing *d, polytap_value v) { return &d->graph->values[v]; }

static int any_axis(drawing *d, polytap_value x) {
    const int rank = at(d, x)->extent.rank;
    return one_in(d, 2) ? rank - 1 : (int)between(d, 0, rank - 1);
}

static int64_t any_divisor(drawing *d, int64_t n) {
    int64_t divisor = between(d, 1, n);
    while (n % divisor != 0) divisor--;
    return divisor;
}

static int64_t maybe_symbol(drawing *d, int64_t number) {
    test_graph *g = d->graph;
    if (g->symbol_count == MOST_SYMBOLS || !one_in(d, 4)) return number;
    g->symbols[g->symbol_count] = number;
    return POLYTAP_SYMBOL(g->symbol_count++);
}

static polytap_value permute(drawing *d, polytap_value x) {
    polytap_node node = node_of_kind(POLYTAP_NODE_PERMUTE);
    node.axis_count = at(d, x)->extent.rank;
    for (int a = 0; a < node.axis_count; a++) {
        const int other = (int)between(d, 0, a);
        node.axes[a] = node.axes[other];
        node.axes[other] = a;
    }
    return ADD_NODE(d->graph, node, x);
}

/* ---- Weights ---- */

static polytap_value weights(drawing *d, polytap_dtype dtype, shape extent, double centre,
                             double spread) {
    const polytap_role role = (polytap_role)between(d, POLYTAP_PARAMETER, POLYTAP_BORROWED);
    const bool wide = one_in(d, 5);
    polytap_value w =
        add_tensor(d->graph, role, wide ? POLYTAP_FLOAT32 : dtype, extent, centre, spread);
    if (centre == 0 && one_in(d, 6)) { /* weight norm, more or less */
        polytap_node mean = node_of_kind(POLYTAP_NODE_MEAN);
        mean.axis_count = 1;
        mean.axes[0] = extent.rank - 1;
        const polytap_value power =
            ADD_NODE(d->graph, mean, binary(d->graph, POLYTAP_STEP_MULTIPLY, w, w));
        w = binary(
            d->graph, POLYTAP_STEP_DIVIDE, w,
            step(d->graph, POLYTAP_STEP_SQRT, step(d->graph, POLYTAP_STEP_ADD, power, 1), 0));
    }
    return wide ? cast(d->graph, w, dtype) : w;
}

/* For each channel, or each position along the last axis. It lies between 0.5 and 1.5. */
static polytap_value gain(drawing *d, polytap_value x) {
    shape extent = at(d, x)->extent;
    const int kept = extent.rank > 1 && !one_in(d, 5) ? 1 : extent.rank - 1;
    shape own = {extent.rank - kept, {extent.sizes[kept], 1, 1, 1, 1, 1, 1, 1}};
    return weights(d, one_in(d, 4) ? POLYTAP_FLOAT32 : at(d, x)->dtype, own, 1, 0.5);
}

/* ---- Operations ---- */

static polytap_value convolution(drawing *d, polytap_value x) {
    const shape in = at(d, x)->extent;
    if (in.rank < 3 || in.rank > 5) return -1;
    const bool transposed = one_in(d, 4), same = !transposed && one_in(d, 2);
    polytap_node node = node_of_kind(transposed ? POLYTAP_NODE_CONV_TRANSPOSE : POLYTAP_NODE_CONV);
    if (one_in(d, 4)) node.groups = any_divisor(d, in.sizes[1]);
    if (!transposed && one_in(d, 4)) node.padding_mode = (polytap_padding_mode)between(d, 1, 3);
    const int64_t ins = in.sizes[1] / node.groups;
    const int64_t outs = same ? ins : one_in(d, 3) && node.groups == 1 ? 16 : between(d, 1, 6);
    shape w = {in.rank, {(transposed ? ins : outs) * node.groups, transposed ? outs : ins}};
    double terms = (double)ins;
    for (int a = 0; a < in.rank - 2; a++) {
        w.sizes[2 + a] = between(d, 1, in.rank == 3 ? 5 : 3);
        terms *= (double)w.sizes[2 + a];
        node.dilation[a] = one_in(d, 4) ? 2 : 1;
        const int64_t lost = (w.sizes[2 + a] - 1) * node.dilation[a];
        node.stride[a] = same ? 1 : between(d, 1, 2);
        node.padding[a] = same ? lost / 2 : between(d, 0, 1);
        node.padding_end[a] = same ? lost - lost / 2 : between(d, 0, 1);
        node.output_padding[a] = transposed ? between(d, 0, node.stride[a] - 1) : 0;
    }
    const polytap_dtype dtype = at(d, x)->dtype;
    const polytap_value weight = weights(d, dtype, w, 0, 2 / sqrt(terms));
    if (one_in(d, 3)) return ADD_NODE(d->graph, node, x, weight);
    const polytap_value bias = weights(d, dtype, (shape){1, {outs * node.groups}}, 0, 1);
    return ADD_NODE(d->graph, node, x, weight, bias);
}

static polytap_value matmul(drawing *d, polytap_value x) {
    const shape in = at(d, x)->extent;
    if (in.rank < 2 || in.rank > 4) return -1;
    const bool on_left = one_in(d, 2);
    const int64_t k = in.sizes[in.rank - 1 - on_left], n = between(d, 1, 20);
    const polytap_value w = weights(
        d, at(d, x)->dtype, (shape){2, {on_left ? n : k, on_left ? k : n}}, 0, 2 / sqrt((double)k));
    return ADD_NODE(d->graph, node_of_kind(POLYTAP_NODE_MATMUL), on_left ? w : x, on_left ? x : w);
}

static polytap_value activation(drawing *d, polytap_value x) {
    polytap_step_kind kind = (polytap_step_kind)between(d, POLYTAP_STEP_ADD, POLYTAP_STEP_SIN);
    if (kind == POLYTAP_STEP_SQRT || kind == POLYTAP_STEP_DIVIDE_INTO)
        x = step(d->graph, POLYTAP_STEP_ADD, step(d->graph, POLYTAP_STEP_ABS, x, 0), 0.5);
    if (kind == POLYTAP_STEP_EXP || kind == POLYTAP_STEP_SQUARE)
        x = step(d->graph, POLYTAP_STEP_TANH, x, 0);
    const double a = one_in(d, 8) ? 1 : 0.75 + 0.25 * random_signed(&d->random);
    return ADD_NODE(d->graph, step_node(kind, kind == POLYTAP_STEP_CLAMP ? -a : a, 1.25), x);
}

static polytap_value scaling(drawing *d, polytap_value x) {
    static const polytap_step_kind kinds[] = {POLYTAP_STEP_ADD, POLYTAP_STEP_MULTIPLY,
                                              POLYTAP_STEP_SUBTRACT, POLYTAP_STEP_DIVIDE,
                                              POLYTAP_STEP_LEAKY_RELU};
    const int64_t which = between(d, 0, 4);
    const polytap_value g = gain(d, x);
    const polytap_value y = which < 3 && one_in(d, 2) ? binary(d->graph, kinds[which], g, x)
                                                      : binary(d->graph, kinds[which], x, g);
    return one_in(d, 4) ? y : cast(d->graph, y, at(d, x)->dtype);
}

static polytap_value snake(drawing *d, polytap_value x) {
    const polytap_value a = gain(d, x), b = gain(d, x);
    const polytap_value inner = one_in(d, 4) ? step(d->graph, POLYTAP_STEP_MULTIPLY, x, 1.5)
                                             : binary(d->graph, POLYTAP_STEP_MULTIPLY, a, x);
    const polytap_value sine = step(d->graph, POLYTAP_STEP_SIN, inner, 0);
    const polytap_value square = binary(d->graph, POLYTAP_STEP_MULTIPLY, sine, sine);
    return binary(
        d->graph, POLYTAP_STEP_ADD, x,
        binary(d->graph, one_in(d, 2) ? POLYTAP_STEP_DIVIDE : POLYTAP_STEP_MULTIPLY, square, b));
}

/* A residual, or a gate, with an earlier value of the same shape. */
static polytap_value merge(drawing *d, polytap_value x) {
    const shape extent = at(d, x)->extent;
    polytap_value other = x;
    for (int i = 0; i < d->data_count; i++) {
        const shape *candidate = &at(d, d->data[i])->extent;
        const bool same = candidate->rank == extent.rank &&
                          !memcmp(candidate->sizes, extent.sizes, extent.rank * sizeof(int64_t));
        if (same && d->data[i] != x && (other == x || one_in(d, 2))) other = d->data[i];
    }
    const bool gated = one_in(d, 4);
    if (gated) other = step(d->graph, POLYTAP_STEP_SIGMOID, other, 0);
    const polytap_step_kind kind = gated          ? POLYTAP_STEP_MULTIPLY
                                   : one_in(d, 3) ? POLYTAP_STEP_SUBTRACT
                                                  : POLYTAP_STEP_ADD;
    const polytap_value y =
        one_in(d, 2) ? binary(d->graph, kind, x, other) : binary(d->graph, kind, other, x);
    if (y >= 0) d->graph->values[y].broadcasts = false;
    return y;
}

/* As in a backward pass: a convolution's result, through an activation's slope, stands for the
 * gradient of its output. */
static polytap_value weight_gradient(drawing *d, polytap_value x) {
    const polytap_value y = convolution(d, x);
    if (y < 0 || at(d, y)->node.kind != POLYTAP_NODE_CONV) return -1;
    polytap_node node = at(d, y)->node;
    node.kind = POLYTAP_NODE_CONV_WEIGHT_GRADIENT;
    memcpy(node.window, at(d, at(d, y)->inputs[1])->extent.sizes + 2, sizeof node.window);
    const polytap_step_kind kind =
        (polytap_step_kind)between(d, POLYTAP_STEP_ADD_PRODUCT, POLYTAP_STEP_GELU_GRADIENT);
    const polytap_value argument =
        weights(d, at(d, y)->dtype,
                (shape){at(d, y)->extent.rank - 1, {at(d, y)->extent.sizes[1], 1, 1, 1}}, 0, 1);
    const polytap_value sloped = ADD_NODE(d->graph, step_node(kind, 0, 0.3), y, argument);
    const polytap_value gradient = ADD_NODE(d->graph, node, x, sloped);
    const polytap_value wide = one_in(d, 2) ? cast(d->graph, gradient, POLYTAP_FLOAT32) : gradient;
    return step(d->graph, POLYTAP_STEP_MULTIPLY, wide, 0.0625);
}

static polytap_value casting(drawing *d, polytap_value x) {
    return cast(d->graph, x, one_in(d, 2) ? POLYTAP_FLOAT32 : d->dtype);
}

static polytap_value pad(drawing *d, polytap_value x) {
    polytap_node node = node_of_kind(POLYTAP_NODE_PAD);
    node.axis = any_axis(d, x);
    node.padding_mode = one_in(d, 2) ? POLYTAP_PAD_ZEROS : (polytap_padding_mode)between(d, 1, 3);
    node.values[0] = one_in(d, 4) ? -0.5 : 0;
    node.start = between(d, 0, 3);
    node.end = maybe_symbol(d, between(d, 0, 3));
    const polytap_value y = ADD_NODE(d->graph, node, x);
    return y >= 0 && one_in(d, 2) ? convolution(d, y) : y;
}

static polytap_value slice(drawing *d, polytap_value x) {
    polytap_node node = node_of_kind(POLYTAP_NODE_SLICE);
    node.axis = any_axis(d, x);
    node.start = maybe_symbol(d, one_in(d, 6) ? between(d, -9, -4) : between(d, 0, 2));
    node.end = one_in(d, 3) ? INT64_MAX : maybe_symbol(d, one_in(d, 3) ? 7 : between(d, -3, -1));
    node.stride[0] = one_in(d, 5) ? 2 : 1;
    return ADD_NODE(d->graph, node, x);
}

static polytap_value concatenate(drawing *d, polytap_value x) {
    polytap_node node = node_of_kind(POLYTAP_NODE_CONCATENATE);
    node.axis = one_in(d, 2) && at(d, x)->extent.rank > 1 ? 1 : any_axis(d, x);
    const polytap_value earlier = d->data[between(d, 0, d->data_count - 1)];
    const polytap_value branch = one_in(d, 2) ? convolution(d, x) : activation(d, x);
    const polytap_value all = ADD_NODE(d->graph, node, earlier, branch, x);
    return all >= 0 ? all : ADD_NODE(d->graph, node, x, branch);
}

static polytap_value upsample(drawing *d, polytap_value x) {
    polytap_node node = node_of_kind(POLYTAP_NODE_UPSAMPLE);
    node.interpolation = one_in(d, 2) ? POLYTAP_NEAREST : (polytap_interpolation)between(d, 1, 3);
    if (one_in(d, 4)) node.size = maybe_symbol(d, between(d, 1, 12));
    else node.values[0] = one_in(d, 4) ? 1.5 : (double)between(d, 2, 3);
    const int rank = at(d, x)->extent.rank;
    for (node.axis = (int)between(d, rank > 2 ? 2 : 0, rank - 1); node.axis < rank; node.axis++)
        x = ADD_NODE(d->graph, node, x);
    return x >= 0 && one_in(d, 2) ? convolution(d, x) : x;
}

/* Splits an axis in two, or merges two. */
static polytap_value reshape(drawing *d, polytap_value x) {
    const shape in = at(d, x)->extent;
    const bool splits = in.rank < 3 || (in.rank < 5 && one_in(d, 2));
    const int axis = (int)between(d, 0, in.rank - (splits ? 1 : 2));
    polytap_node node = node_of_kind(POLYTAP_NODE_RESHAPE);
    for (int a = 0; a < in.rank; a++) {
        if (a == axis && splits) node.sizes[node.axis_count++] = any_divisor(d, in.sizes[a]);
        node.sizes[node.axis_count++] = a == axis ? -1 : POLYTAP_SIZE_OF_AXIS(a);
        a += a == axis && !splits;
    }
    return ADD_NODE(d->graph, node, x);
}

static polytap_value pool(drawing *d, polytap_value x) {
    const int rank = at(d, x)->extent.rank;
    if (rank < 3 || rank > 5) return -1;
    polytap_node node = node_of_kind(one_in(d, 2) ? POLYTAP_NODE_MAX_POOL : POLYTAP_NODE_AVG_POOL);
    const bool plain = one_in(d, 2);
    for (int a = 0; a < rank - 2; a++) {
        node.window[a] = between(d, 1, 3);
        node.stride[a] = plain ? node.window[a] : between(d, 1, 2);
        node.padding[a] = node.padding_end[a] = plain ? 0 : between(d, 0, node.window[a] / 2);
    }
    node.ceil_mode = !plain && one_in(d, 2);
    node.padding_counts = one_in(d, 2);
    return ADD_NODE(d->graph, node, x);
}

static polytap_node over_some_axes(drawing *d, polytap_node_kind kind, polytap_value x) {
    polytap_node node = node_of_kind(kind);
    node.values[0] = 0.05;
    for (int a = at(d, x)->extent.rank - 1; a >= 0; a--)
        if (one_in(d, 2) || (a <= 1 && node.axis_count == 0)) node.axes[node.axis_count++] = a;
    return node;
}

/* Often as a gate on the value itself, as in squeeze-and-excitation. */
static polytap_value reduction(drawing *d, polytap_value x) {
    const polytap_node_kind kind = one_in(d, 3) ? POLYTAP_NODE_SUM : POLYTAP_NODE_MEAN;
    polytap_value y = ADD_NODE(d->graph, over_some_axes(d, kind, x), x);
    if (one_in(d, 4)) return y;
    y = step(d->graph, POLYTAP_STEP_SIGMOID, y, 0);
    polytap_node expand = node_of_kind(POLYTAP_NODE_EXPAND);
    expand.axis_count = at(d, x)->extent.rank;
    memcpy(expand.sizes, at(d, x)->extent.sizes, sizeof expand.sizes);
    const bool expands = one_in(d, 3);
    y = binary(d->graph, POLYTAP_STEP_MULTIPLY, expands ? ADD_NODE(d->graph, expand, y) : y, x);
    if (y >= 0) d->graph->values[y].broadcasts = !expands;
    return y;
}

static polytap_value norm(drawing *d, polytap_value x) {
    const shape in = at(d, x)->extent;
    if (in.rank < 2 || one_in(d, 2))
        return ADD_NODE(
            d->graph,
            over_some_axes(d, one_in(d, 2) ? POLYTAP_NODE_LAYER_NORM : POLYTAP_NODE_RMS_NORM, x),
            x);
    x = convolution(d, x); /* which has a known number of channels */
    if (x >= 0 && one_in(d, 2)) x = activation(d, x);
    if (x < 0) return -1;
    polytap_node node = node_of_kind(POLYTAP_NODE_GROUP_NORM);
    node.values[0] = 0.05;
    node.groups = any_divisor(d, at(d, x)->extent.sizes[1]);
    x = ADD_NODE(d->graph, node, x);
    while (x >= 0 && !one_in(d, 3)) x = scaling(d, x);
    return x;
}

/* ---- Graphs ---- */

static void draw_input(drawing *d) {
    const int rank = one_in(d, 2) ? 3 : (int)between(d, 3, 5);
    shape extent = {rank, {between(d, 1, 2), one_in(d, 4) ? 16 : between(d, 1, 6)}};
    for (int a = 2; a < rank; a++) extent.sizes[a] = between(d, 2, rank == 3 ? 40 : 24 / rank);
    const polytap_value x = add_tensor(d->graph, POLYTAP_INPUT, d->dtype, extent, 0, 1);
    if (!one_in(d, 4)) d->graph->values[x].open_axes = ~2U;
    d->data[d->data_count++] = x;
}

void random_graph(uint64_t seed, int operations, test_graph *graph) {
    static polytap_value (*const draw[])(drawing *, polytap_value) = {
        convolution, convolution, convolution,    convolution, activation,
        activation,  activation,  scaling,        scaling,     merge,
        merge,       merge,       snake,          matmul,      casting,
        pad,         pad,         slice,          slice,       concatenate,
        upsample,    permute,     reshape,        pool,        reduction,
        norm,        norm,        weight_gradient};
    enum { KINDS = sizeof draw / sizeof *draw, LARGEST = 2500 };
    memset(graph, 0, sizeof *graph);
    graph->seed = seed;
    drawing d = {.graph = graph, .random = {seed}};
    d.dtype = one_in(&d, 3) ? (polytap_dtype)between(&d, 1, 2) : POLYTAP_FLOAT32;
    draw_input(&d);
    if (one_in(&d, 4)) draw_input(&d);

    const int wanted = d.data_count + (int)between(&d, 1, operations);
    for (int tries = 0; d.data_count < wanted && tries < 10 * operations; tries++) {
        const int count = graph->count, last = d.data_count - 1;
        const polytap_value x = d.data[one_in(&d, 6) ? between(&d, 0, last) : last];
        const polytap_value y = draw[between(&d, 0, KINDS - 1)](&d, x);
        if (y >= 0 && shape_volume(at(&d, y)->extent) <= LARGEST) d.data[d.data_count++] = y;
        else graph->count = count;
    }
    graph->outputs[graph->output_count++] = d.data[d.data_count - 1];
    while (graph->output_count < MOST_OUTPUTS && one_in(&d, 2))
        graph->outputs[graph->output_count++] =
            one_in(&d, 3) ? (polytap_value)between(&d, 0, graph->count - 1)
                          : d.data[between(&d, 0, d.data_count - 1)];
}
