/* A replayed job runs small independent calls side by side, and is right in whatever order they
 * end. The stand-in always runs the latest call that may, so a missing wait or shared memory shows.
 */
#include "building.h"
#include "expect.h"

enum { CHANNELS = 4 };

static polytap_value residual_chain(test_graph *g, polytap_value x, int units) {
    for (int i = 0; i < units; i++)
        x = binary(g, POLYTAP_STEP_ADD, x, conv(g, step(g, POLYTAP_STEP_TANH, x, 0), CHANNELS, 1));
    return x;
}

/* Two stages of a vocoder. */
static polytap_value sums_of_branches(test_graph *g, int branches) {
    polytap_value x = input(g, POLYTAP_FLOAT32, SHAPE(2, CHANNELS, 33));
    for (int stage = 0; stage < 2; stage++) {
        const polytap_value fork = conv(g, x, CHANNELS, 1);
        x = residual_chain(g, fork, 3);
        for (int b = 1; b < branches; b++)
            x = binary(g, POLYTAP_STEP_ADD, residual_chain(g, fork, 2 + b % 2), x);
    }
    return x;
}

/* An Inception block, whose branches write one tensor. */
static polytap_value joined_branches(test_graph *g, int branches) {
    (void)branches;
    const polytap_value x = input(g, POLYTAP_FLOAT32, SHAPE(1, CHANNELS, 20));
    const polytap_value a = residual_chain(g, x, 3), b = residual_chain(g, x, 1);
    return conv(g, ADD_NODE(g, along(POLYTAP_NODE_CONCATENATE, 1, 0, 0), a, b), CHANNELS, 1);
}

int main(void) {
    const polytap_device gpu = {POLYTAP_CUDA, 0};
    if (polytap_device_name(gpu, NULL, 0) != POLYTAP_OK) {
        printf("skipped: %s\n", polytap_error_message());
        return EXIT_SKIPPED;
    }
    static const struct {
        polytap_value (*build)(test_graph *, int);
        int branches;
        const char *wanted;
    } cases[] = {{sums_of_branches, 3, "side by side: 3\nruns replayed from a CUDA graph: 3"},
                 {sums_of_branches, 6, "side by side: 4"},
                 {joined_branches, 2, "side by side: 2"},
                 {sums_of_branches, 1, NULL}};
    static test_graph graph;
    static graph_result result;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        memset(&graph, 0, sizeof graph);
        graph.seed = i;
        graph.outputs[graph.output_count++] = cases[i].build(&graph, cases[i].branches);
        expect_at(__LINE__, check_graph(&graph, gpu, 0, &result), "right", result.why);
        const char *found = strstr(result.explanation, "side by side");
        expect_at(__LINE__, cases[i].wanted ? found && strstr(found, cases[i].wanted) : !found,
                  cases[i].wanted ? cases[i].wanted : "one branch", result.explanation);
    }
    return expectations_result();
}
