/* A malformed graph or call gets an error that names the node, and changes nothing. */
#include "building.h"
#include "expect.h"

#define INVALID(call, words) EXPECT_FAILURE(call, POLYTAP_INVALID, words)

static polytap_network *net;
static polytap_value made;

static polytap_value tensor(polytap_role role, polytap_dtype dtype, shape extent) {
    static float zeros[256];
    const polytap_tensor t = polytap_dense_tensor(zeros, dtype, extent.rank, extent.sizes);
    EXPECT_OK(polytap_network_add_tensor(net, role, "x", &t, &made));
    return made;
}

static polytap_status try_node(polytap_node node, size_t count, const polytap_value *inputs) {
    node.name = "here";
    node.inputs = inputs;
    node.input_count = count;
    return polytap_network_add_node(net, &node, &made);
}

#define TRY_NODE(node, ...)                                                                        \
    try_node(node, sizeof((polytap_value[]){__VA_ARGS__}) / sizeof(polytap_value),                 \
             (polytap_value[]){__VA_ARGS__})

/* A node of some kind, with some of its fields set: NODE(PAD, n.axis = 2). */
static polytap_node n;
#define NODE(kind, ...) (n = node_of_kind(POLYTAP_NODE_##kind), __VA_ARGS__, n)

static void bad_tensors(void) {
    polytap_tensor t =
        polytap_dense_tensor(NULL, POLYTAP_FLOAT32, 2, (int64_t[]){POLYTAP_ANY_SIZE, 3});
    INVALID(polytap_network_add_tensor(net, POLYTAP_PARAMETER, "w", &t, &made),
            "input 1 (\"w\"): the tensor has a negative size, -1");
    INVALID(polytap_network_add_tensor(net, (polytap_role)9, "w", &t, &made), "unknown role 9");
    t.sizes[0] = 2;
    INVALID(polytap_network_add_tensor(net, POLYTAP_CONSTANT, "w", &t, &made),
            "(constant \"w\"): the tensor has a null data pointer");
    t.rank = 40;
    INVALID(polytap_network_add_tensor(net, POLYTAP_INPUT, NULL, &t, &made), "rank 40");
}

static void bad_nodes(polytap_value x, polytap_value w) {
    const polytap_value half = tensor(POLYTAP_CONSTANT, POLYTAP_FLOAT16, SHAPE(4, 6, 3));
    const polytap_value five = tensor(POLYTAP_CONSTANT, POLYTAP_FLOAT32, SHAPE(5, 1));
    INVALID(TRY_NODE(NODE(CONV, n.kind = 77), x), "node 4 (unknown \"here\"): unknown kind 77");
    INVALID(TRY_NODE(NODE(CONV, n.groups = 1), x), "(conv \"here\"): it has 1 inputs");
    INVALID(TRY_NODE(NODE(CONV, n.groups = 1), x, 4), "an input is 4, which is not a value");
    INVALID(TRY_NODE(NODE(CONV, n.groups = 1), x, half), "its input 1 is float16");
    INVALID(TRY_NODE(NODE(CONV, n.groups = 2), x, w), "has 6 channels, but the weight (4x6x3)");
    INVALID(TRY_NODE(NODE(CONV, n.stride[0] = 0), x, w), "stride is 0");
    INVALID(TRY_NODE(NODE(CONV, n.struct_size = 8), x, w), "struct_size 8");
    INVALID(TRY_NODE(NODE(CONV_WEIGHT_GRADIENT, n.window[0] = 0), x, x), "the window is 0");
    INVALID(TRY_NODE(NODE(CONV_WEIGHT_GRADIENT, n.groups = 4), x, x), "4 groups do not divide");
    INVALID(TRY_NODE(NODE(CONV_WEIGHT_GRADIENT, n.groups = 1), x, five), "their ranks differ");
    INVALID(TRY_NODE(NODE(MATMUL, n.groups = 1), w, five), "cannot multiply 4x6x3 by 5x1");
    INVALID(TRY_NODE(NODE(ATTENTION, n.values[0] = 1), w, w, five), "and values of 5x1 do not fit");
    INVALID(TRY_NODE(NODE(ATTENTION, n.values[0] = 1e40), w, w, w), "the scale is 1e+40");
    INVALID(TRY_NODE(step_node(POLYTAP_STEP_ADD, 0, 0), x, five),
            "(add \"here\"): ?x6x? and 5x1 do not broadcast");
    INVALID(TRY_NODE(step_node(POLYTAP_STEP_RELU, 0, 0), x, x), "takes at most 1");
    INVALID(TRY_NODE(step_node(POLYTAP_STEP_MAX_POOL, 0, 0), x), "not a pointwise step");
    INVALID(TRY_NODE(NODE(CAST, n.dtype = 5), x), "unknown dtype 5");
    INVALID(TRY_NODE(NODE(PAD, n.axis = 3), x), "axis 3 is not one of the input's");
    INVALID(TRY_NODE(NODE(PAD, n.start = -2), x), "start is -2");
    INVALID(TRY_NODE(NODE(PAD, n.axis = 1, n.end = 6, n.padding_mode = POLYTAP_PAD_REFLECT), x),
            "reflect padding of 6");
    INVALID(TRY_NODE(NODE(SLICE, n.stride[0] = 0), x), "stride is 0");
    INVALID(TRY_NODE(NODE(SLICE, n.end = POLYTAP_SIZE_OF_AXIS(5)), x), "axis 5");
    INVALID(TRY_NODE(NODE(CONCATENATE, n.axis = 2), x, five), "may differ only on axis 2");
    INVALID(TRY_NODE(NODE(UPSAMPLE, n.values[0] = NAN), x), "the factor is nan");
    INVALID(TRY_NODE(NODE(PERMUTE, n.axis_count = 3, n.axes[2] = 1), x), "axis 0 is named twice");
    INVALID(TRY_NODE(NODE(RESHAPE, n.axis_count = 2, n.sizes[0] = 5, n.sizes[1] = -1), w),
            "4x6x3 cannot be reshaped");
    INVALID(TRY_NODE(NODE(EXPAND, n.axis_count = 1, n.sizes[0] = 5), five), "does not broadcast");
    INVALID(TRY_NODE(NODE(MAX_POOL, n.padding[0] = 1), x), "less than the window");
    INVALID(TRY_NODE(NODE(MEAN, n.axis_count = 0), x), "axis_count is 0");
    INVALID(TRY_NODE(NODE(GROUP_NORM, n.groups = 4), x), "4 groups do not divide");
    INVALID(TRY_NODE(NODE(RMS_NORM, n.axis_count = 1, n.values[0] = -1), x), "epsilon is -1");
}

static void bad_runs(const polytap_network_job *job, polytap_network_args args) {
    _Alignas(16) static float x[2 * 6 * 9], y[2 * 4 * 6], workspace[1 << 16];
    memset(y, NAN_BYTE, sizeof y);
    polytap_tensor in = *args.inputs, *out = args.outputs;
    args.inputs = &in;
    in.data = x, out->data = y, args.workspace = workspace;
    EXPECT(args.workspace_size <= sizeof workspace);

#define REFUSED(change, undo, words)                                                               \
    (change, INVALID(polytap_network_run(job, &args, NULL), words), undo)
    REFUSED(args.input_count++, args.input_count--, "2 inputs were given, but the network has 1");
    REFUSED(in.sizes[2]--, in.sizes[2]++, "input 0 (\"x\"): the tensor is float32 2x6x8");
    REFUSED(in.data = NULL, in.data = x, "input 0 (\"x\"): the tensor has a null data pointer");
    REFUSED(out->data = x + 4, out->data = y, "output 0 (\"here\"): the tensor (at");
    REFUSED(args.workspace = y, args.workspace = workspace, "the workspace (at");
    REFUSED(args.workspace = NULL, args.workspace = workspace, "the workspace has a null");
    REFUSED(args.workspace_size--, args.workspace_size++, "but the job needs");
    for (size_t i = 0; i < sizeof y / sizeof *y; i++) EXPECT(isnan(y[i]));
    EXPECT_OK(polytap_network_run(job, &args, NULL));
    for (size_t i = 0; i < sizeof y / sizeof *y; i++) EXPECT(y[i] == 0);
}

static void bad_jobs(void) {
    polytap_tensor in = polytap_dense_tensor(NULL, POLYTAP_FLOAT32, 3, (int64_t[]){2, 6, 9});
    polytap_tensor out = POLYTAP_NO_TENSOR;
    int64_t end = 6;
    polytap_network_args args = {sizeof args, &in, 1, &out, 1, &end, 1, NULL, 0};
    polytap_network_job *job;
    INVALID(polytap_network_prepare(net, &args, &job), "has not been called");
    EXPECT_OK(polytap_network_finish(net));
    INVALID(TRY_NODE(step_node(POLYTAP_STEP_RELU, 0, 0), 0), "has ended the network's description");

#define UNPREPARED(change, undo, words)                                                            \
    (change, INVALID(polytap_network_prepare(net, &args, &job), words), undo)
    UNPREPARED(in.sizes[1] = 5, in.sizes[1] = 6,
               "is float32 2x5x9, but the network takes float32 ?x6x?");
    UNPREPARED(in.sizes[2] = 2, in.sizes[2] = 9,
               "node 4 (conv \"here\"): the output would be empty");
    UNPREPARED(args.symbols = NULL, args.symbols = &end,
               "0 symbols were given, but the network uses 1");
    UNPREPARED(out = in, out.rank = 0, "is float32 2x6x9, but the network gives float32 2x4x6");
    EXPECT(!job && args.workspace_size == 0);

    /* Inside a network, a signal's rows start on 16 bytes. */
    out.rank = POLYTAP_ANY_LAYOUT;
    EXPECT_OK(polytap_network_prepare(net, &args, &job));
    EXPECT(out.rank == 3 && out.sizes[2] == 6 && out.strides[2] == 1 && out.strides[1] == 8);
    polytap_network_job_destroy(job);
    out.rank = 0;
    EXPECT_OK(polytap_network_prepare(net, &args, &job));
    bad_runs(job, args);
    polytap_network_job_destroy(job);
}

static void too_many_nodes(void) {
    EXPECT_OK(polytap_network_create(NULL, &net));
    tensor(POLYTAP_INPUT, POLYTAP_FLOAT32, SHAPE(4));
    while (TRY_NODE(step_node(POLYTAP_STEP_RELU, 0, 0), made) == POLYTAP_OK) continue;
    EXPECT(made == POLYTAP_MAX_NODES - 1);
    EXPECT_FAILURE(polytap_network_add_output(net, made), POLYTAP_UNSUPPORTED,
                   "limit of 262144 nodes");
    polytap_network_destroy(net);
}

int main(void) {
    EXPECT_OK(polytap_network_create(NULL, &net));
    const polytap_value x =
        tensor(POLYTAP_INPUT, POLYTAP_FLOAT32, SHAPE(POLYTAP_ANY_SIZE, 6, POLYTAP_ANY_SIZE));
    const polytap_value w = tensor(POLYTAP_CONSTANT, POLYTAP_FLOAT32, SHAPE(4, 6, 3));
    bad_tensors();
    bad_nodes(x, w);
    INVALID(polytap_network_finish(net), "the network has no outputs");
    INVALID(polytap_network_add_output(net, -1), "the output is -1");

    /* All that was refused has left no trace. */
    EXPECT_OK(TRY_NODE(NODE(CONV, n.groups = 1), x, w));
    EXPECT_OK(TRY_NODE(along(POLYTAP_NODE_SLICE, 2, 0, POLYTAP_SYMBOL(0)), made));
    EXPECT_OK(polytap_network_add_output(net, made));
    bad_jobs();
    polytap_network_destroy(net);
    too_many_nodes();
    return expectations_result();
}
