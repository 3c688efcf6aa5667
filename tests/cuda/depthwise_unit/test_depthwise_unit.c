/* An upsampler, steps and a downsampler run as one kernel, and are right at every edge. */
#include "../../network/building.h"
#include "expect.h"

typedef struct unit {
    polytap_dtype dtype;
    int64_t length, factor, taps, dilation, cropped;
    int64_t padding, padding_end; /* the downsampler's */
    polytap_padding_mode padding_mode;
    bool has_bias, fuses;
    polytap_padding_mode input_padding; /* a pad before the upsampler, unless it is zeros */
} unit;

enum { CHANNELS = 3 };

static polytap_value filter(test_graph *g, const unit *u, polytap_node node, polytap_value x) {
    node.groups = CHANNELS;
    node.stride[0] = u->factor;
    node.dilation[0] = u->dilation;
    const polytap_value weight =
        add_tensor(g, POLYTAP_CONSTANT, u->dtype, SHAPE(CHANNELS, 1, u->taps), 0, 0.3);
    if (!u->has_bias) return ADD_NODE(g, node, x, weight);
    const polytap_value bias = add_tensor(g, POLYTAP_CONSTANT, u->dtype, SHAPE(CHANNELS), 0, 1);
    return ADD_NODE(g, node, x, weight, bias);
}

static polytap_value build(test_graph *g, const unit *u) {
    polytap_node up = node_of_kind(POLYTAP_NODE_CONV_TRANSPOSE);
    up.padding[0] = up.padding_end[0] = u->cropped;
    polytap_node down = node_of_kind(POLYTAP_NODE_CONV);
    down.padding[0] = u->padding;
    down.padding_end[0] = u->padding_end;
    down.padding_mode = u->padding_mode;

    polytap_value v = input(g, u->dtype, SHAPE(2, CHANNELS, u->length));
    polytap_node pad = along(POLYTAP_NODE_PAD, 2, 5, 3);
    pad.padding_mode = u->input_padding;
    if (u->input_padding != POLYTAP_PAD_ZEROS) v = ADD_NODE(g, pad, v);
    v = filter(g, u, up, v);
    v = binary(g, POLYTAP_STEP_MULTIPLY, v, per_channel(g, POLYTAP_CONSTANT, v));
    return filter(g, u, down, step(g, POLYTAP_STEP_ELU, v, 1));
}

static const unit units[] = {
    {POLYTAP_BFLOAT16, 1791, 2, 12, 1, 15, 5, 6, POLYTAP_PAD_REPLICATE, false, true,
     POLYTAP_PAD_REPLICATE},
    {POLYTAP_FLOAT32, 1000, 3, 7, 2, 1, 20, 16, POLYTAP_PAD_ZEROS, true, true, POLYTAP_PAD_ZEROS},
    {POLYTAP_FLOAT32, 893, 4, 5, 3, 2, 12, 12, POLYTAP_PAD_REPLICATE, true, true,
     POLYTAP_PAD_REFLECT},
    {POLYTAP_FLOAT32, 30, 2, 4, 1, 0, 3, 3, POLYTAP_PAD_CIRCULAR, false, false,
     POLYTAP_PAD_REPLICATE},
};

int main(void) {
    const polytap_device gpu = {POLYTAP_CUDA, 0};
    if (polytap_device_name(gpu, NULL, 0) != POLYTAP_OK) {
        printf("skipped: %s\n", polytap_error_message());
        return EXIT_SKIPPED;
    }
    static test_graph graph;
    static graph_result result;
    for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
        memset(&graph, 0, sizeof graph);
        graph.seed = i;
        graph.outputs[graph.output_count++] = build(&graph, &units[i]);
        if (!EXPECT(check_graph(&graph, gpu, 2, &result))) printf("%zu: %s\n", i, result.why);
        const bool fused = strstr(result.explanation, "kernel: depthwise unit") &&
                           strstr(result.explanation, "layers: 1\nother passes: 0");
        if (!EXPECT(fused == units[i].fuses)) printf("%zu:\n%s", i, result.explanation);
    }
    return expectations_result();
}
