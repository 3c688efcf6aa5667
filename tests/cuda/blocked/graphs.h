/* What the tests of the blocked kernel in networks share. */
#ifndef GRAPHS_H
#define GRAPHS_H

#include "expect.h"
#include "network/building.h"

#include <stdlib.h>

/* The kernel is chosen only if its blocks fill the GPU, and a real one is much larger than the
 * stand-in. */
static int64_t batches = 1;

static inline polytap_value convolve(test_graph *g, polytap_value x, polytap_role role, int64_t out,
                                     int64_t taps, int64_t dilation) {
    const test_value *value = &g->values[x];
    const polytap_dtype dtype = value->dtype;
    const shape extent = {value->extent.rank, {out, value->extent.sizes[1], taps, taps, taps}};
    polytap_node node = node_of_kind(POLYTAP_NODE_CONV);
    node.math = POLYTAP_MATH_TF32;
    for (int a = 0; a < 3; a++) {
        node.dilation[a] = dilation;
        node.padding[a] = node.padding_end[a] = taps / 2 * dilation;
    }
    const polytap_value weight = add_tensor(g, role, dtype, extent, 0, 0.2);
    return ADD_NODE(g, node, x, weight, add_tensor(g, role, dtype, SHAPE(out), 0.5, 1));
}

typedef struct graph_case {
    const char *name;
    polytap_value (*build)(test_graph *graph);
    const char *words; /* that its explanation must have */
    int times;
} graph_case;

static inline int occurrences(const char *text, const char *words) {
    int count = 0;
    for (; (text = strstr(text, words)); text++) count++;
    return count;
}

/* Each also runs at so many other sizes. */
static inline int check_cases(const graph_case *cases, size_t count, int other_sizes) {
    const polytap_device gpu = {POLYTAP_CUDA, 0};
    char name[128];
    if (polytap_device_name(gpu, name, sizeof name) != POLYTAP_OK) {
        printf("skipped: %s\n", polytap_error_message());
        return EXIT_SKIPPED;
    }
    if (!strstr(name, "Stand-in") || getenv("STANDIN_MULTIPROCESSORS")) batches = 50;
    static test_graph graph;
    static graph_result result;
    for (const graph_case *c = cases; c < cases + count; c++) {
        memset(&graph, 0, sizeof graph);
        graph.seed = (uint64_t)(c - cases);
        const polytap_value y = c->build(&graph); /* an output would not be channels-last */
        graph.outputs[graph.output_count++] =
            ADD_NODE(&graph, along(POLYTAP_NODE_SLICE, 1, 1, INT64_MAX), y);
        expect_at(__LINE__, check_graph(&graph, gpu, other_sizes, &result), c->name, result.why);
        expect_at(__LINE__, occurrences(result.explanation, c->words) == c->times, c->name,
                  result.explanation);
    }
    return expectations_result();
}

#endif
