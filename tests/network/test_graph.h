/* A graph as a test describes it: for polytap, and for a float64 reference that shares nothing with
 * polytap. */
#ifndef TEST_GRAPH_H
#define TEST_GRAPH_H

#include "harness.h"

enum { MOST_VALUES = 160, MOST_INPUTS = 4, MOST_OUTPUTS = 4, MOST_SYMBOLS = 8 };

typedef struct test_value {
    bool is_tensor;
    polytap_dtype dtype;
    shape extent; /* for the inputs as they are now */

    polytap_role role;
    unsigned open_axes;    /* a bit for each axis of an input that may have any size */
    double centre, spread; /* of a tensor's random elements */

    polytap_node node; /* its `inputs` is not used, so a graph can be copied */
    polytap_value inputs[MOST_INPUTS];
    bool broadcasts; /* else all the inputs of a pointwise node have one shape */
} test_value;

typedef struct test_graph {
    uint64_t seed;
    test_value values[MOST_VALUES];
    polytap_value outputs[MOST_OUTPUTS];
    int64_t symbols[MOST_SYMBOLS];
    int count, output_count, symbol_count;
} test_graph;

/* ---- test_graph.c ---- */

/* These return the new value. A node that makes no sense gives -1, and so does any that uses -1. */
polytap_value add_tensor(test_graph *graph, polytap_role role, polytap_dtype dtype, shape extent,
                         double centre, double spread);
polytap_value add_node(test_graph *graph, polytap_node node, int count,
                       const polytap_value *inputs);

#define ADD_NODE(graph, node, ...)                                                                 \
    add_node(graph, node, sizeof((polytap_value[]){__VA_ARGS__}) / sizeof(polytap_value),          \
             (polytap_value[]){__VA_ARGS__})

polytap_node node_of_kind(polytap_node_kind kind);
polytap_node step_node(polytap_step_kind step, double a, double b);
void print_graph(FILE *file, const test_graph *graph);

/* ---- graph_reference.c ---- */

/* Sets a node's type and extent from its inputs'. False if it makes no sense for them. */
bool reference_extent(const test_graph *graph, test_value *value);

/* The elements of each value, in row-major order. */
typedef struct graph_elements {
    double *of[MOST_VALUES];
} graph_elements;

/* With `noise`, each node's result is disturbed by about one rounding in its type. */
void reference_graph(const test_graph *graph, generator *noise, graph_elements *elements);
void free_elements(const test_graph *graph, graph_elements *elements);

/* ---- random_graph.c ---- */

void random_graph(uint64_t seed, int operations, test_graph *graph);

/* ---- check_graph.c ---- */

typedef struct graph_result {
    char why[1200];          /* it failed */
    char explanation[16384]; /* of the first job */
    int jobs;
} graph_result;

/* Runs the graph at its own sizes, and at `other_sizes` more wherever they make sense. Passes if
 * the outputs are right, nothing else was written, and further runs give the same bits. */
bool check_graph(const test_graph *graph, polytap_device device, int other_sizes,
                 graph_result *result);

#endif
