/* A GPU normalises short rows in one pass, wherever nothing else needs their statistic. */
#include "gpu_cases.h"

static const polytap_dtype f32 = POLYTAP_FLOAT32, f16 = POLYTAP_FLOAT16, bf16 = POLYTAP_BFLOAT16;

/* A layer's result lies in the workspace, and so is aligned. */
static polytap_value rows(test_graph *g, polytap_dtype dtype, int64_t length, double mean) {
    const polytap_value x = input(g, dtype, SHAPE(3, 7, length));
    g->values[x].open_axes = 1;
    const polytap_value weight =
        add_tensor(g, POLYTAP_CONSTANT, dtype, SHAPE(length, length), 0, 0.2);
    return step(g, POLYTAP_STEP_ADD, ADD_NODE(g, node_of_kind(POLYTAP_NODE_MATMUL), x, weight),
                mean);
}

static polytap_value over_rows(test_graph *g, polytap_node_kind kind, polytap_value x) {
    polytap_node node = node_of_kind(kind);
    node.axis_count = 1;
    node.axes[0] = 2;
    node.values[0] = 1e-3;
    return ADD_NODE(g, node, x);
}

static polytap_value scaled(test_graph *g, polytap_value x) {
    const test_value *value = &g->values[x];
    const polytap_value gain =
        add_tensor(g, POLYTAP_CONSTANT, value->dtype, SHAPE(value->extent.sizes[2]), 1, 0.5);
    return step(g, POLYTAP_STEP_SILU, binary(g, POLYTAP_STEP_MULTIPLY, x, gain), 0);
}

static polytap_value layer_norm(test_graph *g, polytap_dtype dtype, int64_t length, double mean) {
    return scaled(g, over_rows(g, POLYTAP_NODE_LAYER_NORM, rows(g, dtype, length, mean)));
}

static polytap_value one_vector(test_graph *g) { return layer_norm(g, bf16, 8, 1); }
static polytap_value idle_threads(test_graph *g) { return layer_norm(g, f16, 136, 1); }
static polytap_value large_mean(test_graph *g) { return layer_norm(g, f32, 96, 1e3); }
static polytap_value long_rows(test_graph *g) { return layer_norm(g, f32, 644, 1); }
static polytap_value half_a_vector(test_graph *g) { return layer_norm(g, bf16, 20, 1); }

/* The squares are beyond float16, and the steps read an operand of full size. */
static polytap_value rms_norm(test_graph *g) {
    const polytap_value x = rows(g, f16, 96, 300);
    return binary(g, POLYTAP_STEP_ADD, scaled(g, over_rows(g, POLYTAP_NODE_RMS_NORM, x)), x);
}

static polytap_value centred(test_graph *g, bool shares_the_mean) {
    const polytap_value x = rows(g, f32, 40, 1), mean = over_rows(g, POLYTAP_NODE_MEAN, x);
    polytap_node expand = node_of_kind(POLYTAP_NODE_EXPAND);
    expand.axis_count = 3;
    expand.sizes[0] = POLYTAP_SIZE_OF_AXIS(0), expand.sizes[1] = 7, expand.sizes[2] = 40;
    const polytap_value y = binary(g, POLYTAP_STEP_SUBTRACT, x, ADD_NODE(g, expand, mean));
    if (shares_the_mean) g->outputs[g->output_count++] = mean;
    return y;
}

static polytap_value spelled_mean(test_graph *g) { return centred(g, false); }
static polytap_value shared_mean(test_graph *g) { return centred(g, true); }

/* Any argument adds runs at other sizes. */
int main(int argc, char **argv) {
    (void)argv;
    const graph_case cases[] = {{"one_vector", one_vector, "one pass, teams of 1\n", 1},
                                {"idle_threads", idle_threads, "one pass, teams of 8\n", 1},
                                {"large_mean", large_mean, "one pass, teams of 8\n", 1},
                                {"long_rows", long_rows, "one pass, teams of 32\n", 1},
                                {"rms_norm", rms_norm, "one pass, teams of 4\n", 1},
                                {"spelled_mean", spelled_mean, "one pass", 1},
                                {"half_a_vector", half_a_vector, "one pass", 0},
                                {"shared_mean", shared_mean, "one pass", 0}};
    return check_cases(cases, sizeof cases / sizeof *cases, argc > 1 ? 1 : 0);
}
