/* test_slots DEVICE: good and bad lists of slots, and networks that cannot stream. With a further
 * argument it only compiles a stream's kernels. */
#include "building.h"
#include "expect.h"
#include "streaming.h"

enum { CHANNELS = 16, MANY_SLOTS = 300 }; /* more than one launch of a GPU's clocks serves */

static polytap_device device;
static test_graph graph;
static double x[MANY_SLOTS * CHANNELS * 3], y[MANY_SLOTS * CHANNELS * 3];

static polytap_value start_graph(void) {
    graph = (test_graph){.output_count = 1};
    return input(&graph, POLYTAP_FLOAT32, SHAPE(2, CHANNELS, 8, 1));
}

static polytap_status finish_graph(polytap_value output, polytap_stream **stream) {
    graph_elements elements;
    graph.outputs[0] = output;
    reference_graph(&graph, NULL, &elements);
    const polytap_status status = make_stream(&graph, &elements, device, MANY_SLOTS, stream);
    free_elements(&graph, &elements);
    return status;
}

/* Its output is its input, two cells later. */
static polytap_stream *make_echo(polytap_padding_mode mode) {
    polytap_node pad = along(POLYTAP_NODE_PAD, 2, 2, 0);
    pad.padding_mode = mode;
    const polytap_value in = start_graph();
    polytap_stream *stream = NULL;
    if (!EXPECT_OK(finish_graph(ADD_NODE(&graph, pad, in), &stream))) exit(1);
    return stream;
}

/* Row r has the cells first + r, first + r + 1000 and so on, in every channel. */
static polytap_status send(polytap_stream *stream, polytap_slots slots, int64_t cells, int first) {
    polytap_tensor chunk = polytap_dense_tensor(NULL, POLYTAP_FLOAT32, 4,
                                                (int64_t[]){slots.count, CHANNELS, cells, 1});
    make_channels_last(&chunk);
    for (int64_t i = 0; i < slots.count * CHANNELS * cells; i++) {
        const int64_t row = i / cells / CHANNELS;
        x[i] = (double)(first + row + 1000 * (i % cells));
    }
    return feed(stream, device, chunk, x, slots, y);
}

static double heard(int64_t row, int64_t cell, int64_t cells) {
    return y[((row + 1) * CHANNELS - 1) * cells + cell];
}

#define LIST(on_device, ...)                                                                       \
    ((polytap_slots){(int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__}) / 8, on_device})

static void test_bad_lists_change_nothing(void) {
    polytap_stream *stream = make_echo(POLYTAP_PAD_ZEROS);
    const polytap_slots all = {NULL, MANY_SLOTS, 0};
    EXPECT_OK(send(stream, all, 2, 1));
    EXPECT(heard(0, 0, 2) == 0 && heard(MANY_SLOTS - 1, 1, 2) == 0);

    EXPECT_FAILURE(send(stream, LIST(0, 0, 7, 7), 2, 5), POLYTAP_INVALID, "slot 7 is listed twice");
    EXPECT_FAILURE(send(stream, LIST(0, 0, 300), 2, 5), POLYTAP_INVALID, "300 is outside 0 to 299");
    EXPECT_FAILURE(polytap_stream_reset(stream, LIST(0, 1, -1), NULL), POLYTAP_INVALID, "slot -1");
    const polytap_tensor thin =
        polytap_dense_tensor(NULL, POLYTAP_FLOAT32, 4, (int64_t[]){1, 3, 2, 1});
    EXPECT_FAILURE(feed(stream, device, thin, x, LIST(0, 0), y), POLYTAP_INVALID,
                   "the chunk is float32 1x3x2x1, but the stream takes float32 ?x16x?x1");
    EXPECT_FAILURE(send(stream, LIST(0, 0), 0, 5), POLYTAP_INVALID, "length is 0");

    const bool on_gpu = device.kind != POLYTAP_CPU;
    const polytap_status status = send(stream, LIST(1, 7, 300, 9, 7, -1), 2, 8);
    if (!on_gpu) EXPECT_FAILURE(status, POLYTAP_INVALID, "slot 300");
    else if (EXPECT_OK(status))
        for (int row = 0; row < 5; row++)
            EXPECT(row == 2 ? heard(row, 0, 2) == 10 : isnan(heard(row, 0, 2)));

    EXPECT_OK(send(stream, all, 2, 0)); /* slot 9 was sent the same again */
    int right = 0;
    for (int row = 0; row < MANY_SLOTS; row++)
        right += heard(row, 0, 2) == 1 + row && heard(row, 1, 2) == 1001 + row;
    EXPECT(right == MANY_SLOTS);

    EXPECT_OK(polytap_stream_reset(stream, LIST(0, 4), NULL));
    EXPECT_OK(feed(stream, device, (polytap_tensor){0}, NULL, LIST(1, 4, 299), y));
    EXPECT(heard(0, 1, 2) == 0 && heard(1, 1, 2) == 1299);
    EXPECT_OK(send(stream, LIST(0, 299, 298), 2, 0));
    EXPECT(heard(0, 0, 2) == 0 && heard(1, 0, 2) == 298);
    polytap_stream_destroy(stream);
}

static void test_short_first_chunk(void) {
    polytap_stream *stream = make_echo(POLYTAP_PAD_REFLECT);
    EXPECT_FAILURE(send(stream, LIST(0, 3), 2, 1), POLYTAP_INVALID,
                   "slot 3 starts with 2 frames, but reflect padding needs a first chunk of at "
                   "least 3");
    EXPECT_OK(send(stream, LIST(0, 3), 3, 1));
    EXPECT(heard(0, 0, 3) == 2001 && heard(0, 1, 3) == 1001 && heard(0, 2, 3) == 1);
    EXPECT_OK(send(stream, LIST(0, 3), 1, 5));
    EXPECT(heard(0, 0, 1) == 1001);
    if (device.kind != POLYTAP_CPU && EXPECT_OK(send(stream, LIST(1, 4), 2, 1)))
        EXPECT(isnan(heard(0, 0, 2)));
    polytap_stream_destroy(stream);
}

static void expect_refusal(polytap_node node, bool twice, const char *words) {
    polytap_stream *stream;
    const polytap_value in = start_graph();
    node.name = "odd";
    const polytap_value out = twice ? ADD_NODE(&graph, node, in, in) : ADD_NODE(&graph, node, in);
    EXPECT_FAILURE(finish_graph(out, &stream), POLYTAP_UNSUPPORTED, words);
    EXPECT(strstr(polytap_error_message(), "\"odd\"): it cannot stream") && !stream);
}

static void test_refusals(void) {
    polytap_node node = node_of_kind(POLYTAP_NODE_GROUP_NORM);
    expect_refusal(node, false, "the whole signal");
    node = node_of_kind(POLYTAP_NODE_MEAN);
    node.axis_count = 1;
    expect_refusal(node, false, "the rows of the batch");
    expect_refusal(along(POLYTAP_NODE_CONCATENATE, 2, 0, 0), true, "end to end");
    expect_refusal(along(POLYTAP_NODE_SLICE, 2, 0, 100000), false, "only a part");
    expect_refusal(along(POLYTAP_NODE_SLICE, 2, -4, INT64_MAX), false, "one part alone");
    node = along(POLYTAP_NODE_PAD, 2, 1, 1);
    node.padding_mode = POLYTAP_PAD_CIRCULAR;
    expect_refusal(node, false, "circular");
    node = along(POLYTAP_NODE_UPSAMPLE, 2, 0, 0);
    node.values[0] = 2;
    node.interpolation = POLYTAP_LINEAR_ALIGN_CORNERS;
    expect_refusal(node, false, "corners");
    node = node_of_kind(POLYTAP_NODE_RESHAPE);
    node.axis_count = 2;
    node.sizes[0] = POLYTAP_SIZE_OF_AXIS(0), node.sizes[1] = -1;
    expect_refusal(node, false, "folds time");
}

static void test_compiling(void) {
    polytap_stream *stream = make_echo(POLYTAP_PAD_REFLECT);
    polytap_stream_args flush = POLYTAP_STREAM_ARGS_INIT;
    polytap_stream_job *job;
    EXPECT_OK(polytap_stream_prepare(stream, &flush, &job));
    polytap_stream_destroy(stream);
    polytap_stream_job_destroy(job);
}

int main(int argc, char **argv) {
    if (argc < 2 || !find_device(argv[1], &device)) return EXIT_SKIPPED;
    test_compiling();
    if (argc > 2) return expectations_result();
    test_bad_lists_change_nothing();
    test_short_first_chunk();
    if (device.kind == POLYTAP_CPU) test_refusals();
    return expectations_result();
}
