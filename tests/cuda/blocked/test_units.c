/* Pairs of convolutions run as one kernel where they should, and are right. */
#include "expect.h"
#include "network/building.h"

#include <stdlib.h>

/* A unit pays only if its blocks fill the GPU, and a real one is much larger than the stand-in. */
static int64_t batches = 1;

static polytap_value convolve(test_graph *g, polytap_value x, polytap_role role, int64_t out,
                              int64_t taps, int64_t dilation) {
    const test_value *value = &g->values[x];
    const polytap_dtype dtype = value->dtype;
    const shape extent = {value->extent.rank, {out, value->extent.sizes[1], taps, taps, taps}};
    polytap_node node = node_of_kind(POLYTAP_NODE_CONV);
    for (int a = 0; a < 3; a++) {
        node.dilation[a] = dilation;
        node.padding[a] = node.padding_end[a] = taps / 2 * dilation;
    }
    const polytap_value weight = add_tensor(g, role, dtype, extent, 0, 0.2);
    return ADD_NODE(g, node, x, weight, add_tensor(g, role, dtype, SHAPE(out), 0.5, 1));
}

/* The middle's bias and steps must not reach its padding, nor the channels that round it up. */
static polytap_value dilated(test_graph *g) {
    const polytap_value x = convolve(g, input(g, POLYTAP_FLOAT16, SHAPE(3 * batches, 8, 235)),
                                     POLYTAP_CONSTANT, 24, 1, 1);
    polytap_value h = step(g, POLYTAP_STEP_LEAKY_RELU, x, 0.1);
    h = step(g, POLYTAP_STEP_SIGMOID, convolve(g, h, POLYTAP_CONSTANT, 24, 3, 5), 0);
    return binary(g, POLYTAP_STEP_ADD, x, convolve(g, h, POLYTAP_CONSTANT, 24, 5, 1));
}

/* Two tiles of columns after one middle, whose padding is never read. */
static polytap_value bottleneck(test_graph *g) {
    polytap_value h = convolve(g, input(g, POLYTAP_BFLOAT16, SHAPE(4 * batches, 16, 7, 15)),
                               POLYTAP_CONSTANT, 16, 1, 1);
    const polytap_value scale = per_channel(g, POLYTAP_BORROWED, h);
    h = binary(g, POLYTAP_STEP_MULTIPLY, convolve(g, h, POLYTAP_CONSTANT, 16, 3, 1), scale);
    return step(g, POLYTAP_STEP_RELU, convolve(g, h, POLYTAP_BORROWED, 24, 1, 1), 0);
}

/* Any argument adds runs at other sizes. */
int main(int argc, char **argv) {
    (void)argv;
    const polytap_device gpu = {POLYTAP_CUDA, 0};
    char name[128];
    if (polytap_device_name(gpu, name, sizeof name) != POLYTAP_OK) {
        printf("skipped: %s\n", polytap_error_message());
        return EXIT_SKIPPED;
    }
    if (!strstr(name, "Stand-in") || getenv("STANDIN_MULTIPROCESSORS")) batches = 40;
    polytap_value (*const builders[])(test_graph *) = {dilated, bottleneck};
    static test_graph graph;
    static graph_result result;
    for (size_t i = 0; i < sizeof builders / sizeof *builders; i++) {
        memset(&graph, 0, sizeof graph);
        graph.seed = i;
        const polytap_value y = builders[i](&graph); /* an output would not be channels-last */
        graph.outputs[graph.output_count++] =
            ADD_NODE(&graph, along(POLYTAP_NODE_SLICE, 1, 1, INT64_MAX), y);
        expect_at(__LINE__, check_graph(&graph, gpu, argc > 1 ? 3 : 0, &result), "right",
                  result.why);
        expect_at(__LINE__, strstr(result.explanation, "blocked unit"), "fused",
                  result.explanation);
    }
    return expectations_result();
}
