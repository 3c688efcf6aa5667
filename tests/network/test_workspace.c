/* What a job does to keep its workspace small, on the stand-in GPU. Jobs are prepared but not run,
 * so they may be large. */
#include "building.h"
#include "expect.h"
#include "stream/streaming.h"

enum { KB = 1 << 10, MB = 1 << 20 };

static const polytap_device gpu = {POLYTAP_CUDA, 0};
static const graph_elements no_elements;
static test_graph graph;
static char explanation[4096];

static polytap_tensor input_of_length(int64_t length) {
    const test_value *x = graph.values;
    return polytap_dense_tensor(NULL, x->dtype, 3, (int64_t[]){1, x->extent.sizes[1], length});
}

/* Sets the explanation, and returns the size of the workspace. */
static size_t prepare_network(int64_t length) {
    polytap_tensor x = input_of_length(length), y = POLYTAP_NO_TENSOR;
    polytap_network_args args = {sizeof args, &x, 1, &y, 1, NULL, 0, NULL, 0};
    polytap_network *network = NULL;
    polytap_network_job *job = NULL;
    EXPECT_OK(make_network(&graph, &no_elements, gpu, &network));
    EXPECT_OK(polytap_network_prepare(network, &args, &job));
    EXPECT_OK(polytap_network_explain(job, explanation, sizeof explanation, NULL));
    polytap_network_job_destroy(job);
    polytap_network_destroy(network);
    return args.workspace_size;
}

static void prepare_chunk(int64_t length) {
    polytap_stream_args args = POLYTAP_STREAM_ARGS_INIT;
    args.input = input_of_length(length);
    polytap_stream *stream = NULL;
    polytap_stream_job *job = NULL;
    EXPECT_OK(make_stream(&graph, &no_elements, gpu, 1, &stream));
    EXPECT_OK(polytap_stream_prepare(stream, &args, &job));
    EXPECT_OK(polytap_stream_explain(job, explanation, sizeof explanation, NULL));
    polytap_stream_job_destroy(job);
    polytap_stream_destroy(stream);
}

/* Two branches of four channels, and then a layer that may be wider. */
static void only_small_branches_run_side_by_side(void) {
    enum { CHANNELS = 4, PIXEL_BYTES = CHANNELS * sizeof(float), EIGHTH_OF_L2 = 50 * MB / 8 };
    static const struct {
        int bytes, last_channels;
        bool streams, side_by_side;
    } cases[] = {{256 * KB, CHANNELS, false, true},
                 {257 * KB, CHANNELS, false, false},
                 {MB, 2 * CHANNELS, false, true},
                 {MB, 2 * CHANNELS - 1, false, false},
                 {EIGHTH_OF_L2, 2 * CHANNELS, false, true},
                 {EIGHTH_OF_L2 + KB, 2 * CHANNELS, false, false},
                 {MB, CHANNELS, true, true},
                 {EIGHTH_OF_L2 + KB, CHANNELS, true, false}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        memset(&graph, 0, sizeof graph);
        const polytap_value x = input(&graph, POLYTAP_FLOAT32, SHAPE(1, CHANNELS, 20));
        const polytap_value a = conv(&graph, conv(&graph, x, CHANNELS, 1), CHANNELS, 1);
        const polytap_value b = conv(&graph, conv(&graph, x, CHANNELS, 1), CHANNELS, 1);
        graph.outputs[graph.output_count++] =
            conv(&graph, binary(&graph, POLYTAP_STEP_ADD, a, b), cases[i].last_channels, 1);
        if (cases[i].streams) prepare_chunk(cases[i].bytes / PIXEL_BYTES);
        else prepare_network(cases[i].bytes / PIXEL_BYTES);
        expect_at(__LINE__, !strstr(explanation, "side by side") == !cases[i].side_by_side,
                  cases[i].side_by_side ? "several branches" : "one branch", explanation);
    }
}

/* A lone layer's workspace is all scratch. Its weight is too large to stay in shared memory. */
static size_t scratch_of_layer(int64_t channels, int64_t length) {
    memset(&graph, 0, sizeof graph);
    const polytap_value x = input(&graph, POLYTAP_BFLOAT16, SHAPE(1, channels, 20));
    graph.outputs[graph.output_count++] = conv(&graph, x, 64, 1);
    const size_t bytes = prepare_network(length);
    expect_at(__LINE__, strstr(explanation, "weight packed ahead"), "packing", explanation);
    return bytes;
}

static void a_packed_weight_needs_no_scratch(void) {
    EXPECT(scratch_of_layer(1024, 4096) == 0);

    /* Split-K's partial sums still do. */
    EXPECT(scratch_of_layer(8192, 8) > 0);
    expect_at(__LINE__, strstr(explanation, "split-K"), "split-K", explanation);
}

int main(void) {
    only_small_branches_run_side_by_side();
    a_packed_weight_needs_no_scratch();
    return expectations_result();
}
