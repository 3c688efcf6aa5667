/* Pairs of convolutions run as one kernel where they should, and are right. */
#include "graphs.h"

/* The middle's bias and steps must not reach its padding, nor the channels that round it up. */
static polytap_value dilated(test_graph *g) {
    const polytap_value x = convolve(g, input(g, POLYTAP_FLOAT16, SHAPE(3 * batches, 8, 235)),
                                     POLYTAP_CONSTANT, 24, 1, 1);
    polytap_value h = step(g, POLYTAP_STEP_LEAKY_RELU, x, 0.1);
    h = step(g, POLYTAP_STEP_SIGMOID, convolve(g, h, POLYTAP_CONSTANT, 24, 3, 5), 0);
    return binary(g, POLYTAP_STEP_ADD, x, convolve(g, h, POLYTAP_CONSTANT, 24, 5, 1));
}

/* The sum overwrites its residual, so the tiles' overlap must be written only once. */
static polytap_value in_place(test_graph *g) {
    const polytap_value x = input(g, POLYTAP_FLOAT16, SHAPE(3 * batches, 8, 535));
    const polytap_value residual = convolve(g, x, POLYTAP_CONSTANT, 24, 1, 1);
    const polytap_value h =
        convolve(g, convolve(g, x, POLYTAP_CONSTANT, 24, 1, 1), POLYTAP_CONSTANT, 24, 3, 5);
    return binary(g, POLYTAP_STEP_ADD, residual, convolve(g, h, POLYTAP_CONSTANT, 24, 5, 1));
}

/* Two tiles of columns after one middle, whose padding is never read. */
static polytap_value bottleneck(test_graph *g) {
    polytap_value h = convolve(g, input(g, POLYTAP_BFLOAT16, SHAPE(4 * batches, 16, 7, 15)),
                               POLYTAP_CONSTANT, 16, 1, 1);
    const polytap_value scale = per_channel(g, POLYTAP_BORROWED, h);
    h = binary(g, POLYTAP_STEP_MULTIPLY, convolve(g, h, POLYTAP_CONSTANT, 16, 3, 1), scale);
    return step(g, POLYTAP_STEP_RELU, convolve(g, h, POLYTAP_BORROWED, 24, 1, 1), 0);
}

/* Two warpgroups share the tile, and the middle has more chunks than the input. */
static polytap_value wide(test_graph *g) {
    const polytap_value x =
        convolve(g, input(g, POLYTAP_FLOAT16, SHAPE(batches, 8, 240)), POLYTAP_CONSTANT, 64, 1, 1);
    const polytap_value h =
        convolve(g, step(g, POLYTAP_STEP_LEAKY_RELU, x, -1.5), POLYTAP_CONSTANT, 160, 3, 2);
    return binary(g, POLYTAP_STEP_ADD, x,
                  convolve(g, step(g, POLYTAP_STEP_RELU, h, 0), POLYTAP_CONSTANT, 64, 1, 1));
}

/* Any argument adds runs at other sizes. */
int main(int argc, char **argv) {
    (void)argv;
    const graph_case cases[] = {{"dilated", dilated, "blocked unit", 1},
                                {"bottleneck", bottleneck, "blocked unit", 1},
                                {"wide", wide, "blocked unit", !getenv("POLYTAP_PORTABLE")},
                                {"in_place", in_place, "blocked unit", 1}};
    return check_cases(cases, sizeof cases / sizeof *cases, argc > 1 ? 2 : 0);
}
