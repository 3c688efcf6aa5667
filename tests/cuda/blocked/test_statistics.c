/* Convolutions gather the statistics of the norms after them, and those are right. */
#include "graphs.h"

/* Channels-last, and wide enough for the blocked kernel to read. */
static polytap_value widened(test_graph *g, polytap_dtype dtype, shape extent) {
    return convolve(g, input(g, dtype, extent), POLYTAP_CONSTANT, 16, 1, 1);
}

static polytap_value group_norm(test_graph *g, polytap_value x, int64_t groups) {
    polytap_node norm = node_of_kind(POLYTAP_NODE_GROUP_NORM);
    norm.groups = groups;
    norm.values[0] = 1e-3;
    return binary(g, POLYTAP_STEP_MULTIPLY, ADD_NODE(g, norm, x),
                  per_channel(g, POLYTAP_CONSTANT, x));
}

/* The moments are of the sum with the residual, which has another user. Tiles overhang. */
static polytap_value residual_block(test_graph *g) {
    const polytap_value x = widened(g, POLYTAP_FLOAT16, SHAPE(2 * batches, 8, 30, 15));
    const polytap_value y =
        binary(g, POLYTAP_STEP_ADD, convolve(g, x, POLYTAP_CONSTANT, 16, 3, 1), x);
    const polytap_value h = step(g, POLYTAP_STEP_SILU, group_norm(g, y, 4), 0);
    return binary(g, POLYTAP_STEP_ADD, convolve(g, h, POLYTAP_CONSTANT, 16, 3, 1), y);
}

/* A mean of a thousand deviations leaves nothing of E[x^2] - E[x]^2. A block takes several tiles.
 */
static polytap_value large_mean(test_graph *g) {
    const polytap_value x = widened(g, POLYTAP_FLOAT32, SHAPE(1, 8, 1100 * batches));
    const polytap_value y =
        step(g, POLYTAP_STEP_ADD, convolve(g, x, POLYTAP_CONSTANT, 48, 3, 1), 1e3);
    return group_norm(g, y, 48);
}

/* Each phase has its own columns, and the first pixels are cropped. */
static polytap_value upsampled(test_graph *g) {
    const polytap_value x = widened(g, POLYTAP_FLOAT16, SHAPE(2 * batches, 8, 250));
    polytap_node up = node_of_kind(POLYTAP_NODE_CONV_TRANSPOSE);
    up.stride[0] = 4, up.padding[0] = 3, up.padding_end[0] = 2;
    const polytap_value weight =
        add_tensor(g, POLYTAP_CONSTANT, POLYTAP_FLOAT16, SHAPE(16, 40, 8), 0.1, 0.2);
    return group_norm(g, ADD_NODE(g, up, x, weight), 2);
}

/* The second group of 24 channels lies across both parts. */
static polytap_value concatenated(test_graph *g) {
    const polytap_value x = widened(g, POLYTAP_FLOAT16, SHAPE(2 * batches, 8, 16, 16));
    const polytap_value skip = convolve(g, x, POLYTAP_CONSTANT, 32, 1, 1);
    const polytap_value up =
        step(g, POLYTAP_STEP_ADD, convolve(g, skip, POLYTAP_CONSTANT, 16, 1, 1), 2);
    return group_norm(g, ADD_NODE(g, along(POLYTAP_NODE_CONCATENATE, 1, 0, 0), skip, up), 2);
}

/* The next loader takes the steps. In a pass they would find the squares for themselves. */
static polytap_value rms_norm(test_graph *g, int64_t channels, int64_t pixels) {
    const polytap_value x = widened(g, POLYTAP_FLOAT16, SHAPE(2 * batches, 8, pixels));
    polytap_node norm = node_of_kind(POLYTAP_NODE_RMS_NORM);
    norm.axis_count = norm.axes[0] = 1;
    norm.values[0] = 1e-3;
    const polytap_value y = ADD_NODE(g, norm, convolve(g, x, POLYTAP_CONSTANT, channels, 3, 1));
    return convolve(g, y, POLYTAP_CONSTANT, 16, 1, 1);
}

static polytap_value narrow_rms_norm(test_graph *g) { return rms_norm(g, 24, 240); }
static polytap_value wide_rms_norm(test_graph *g) { return rms_norm(g, 136, 100); }

/* The input has three users, and is not channels-last. */
static polytap_value normalised_input(test_graph *g) {
    const polytap_value x = input(g, POLYTAP_FLOAT16, SHAPE(2 * batches, 16, 30, 15));
    const polytap_value h = step(g, POLYTAP_STEP_SILU, group_norm(g, x, 4), 0);
    return binary(g, POLYTAP_STEP_ADD, convolve(g, h, POLYTAP_CONSTANT, 16, 3, 1), x);
}

/* Any argument adds runs at other sizes. */
int main(int argc, char **argv) {
    (void)argv;
    const graph_case cases[] = {{"residual_block", residual_block, "gathers moments", 1},
                                {"large_mean", large_mean, "gathers moments", 1},
                                {"upsampled", upsampled, "gathers moments", 1},
                                {"concatenated", concatenated, "gathers moments", 2},
                                {"narrow_rms_norm", narrow_rms_norm, "sums squares", 1},
                                {"wide_rms_norm", wide_rms_norm, "sums squares", 1},
                                {"normalised_input", normalised_input, "0: copy for reshape", 1}};
    return check_cases(cases, sizeof cases / sizeof *cases, argc > 1 ? 1 : 0);
}
