/* Graphs that must be right on a GPU, and must take the kernels that they name. */
#ifndef GPU_CASES_H
#define GPU_CASES_H

#include "building.h"
#include "expect.h"

#include <stdlib.h>

/* Some kernels are chosen only if their blocks fill the GPU, and a real one is much larger than the
 * stand-in. */
static int64_t batches = 1;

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
