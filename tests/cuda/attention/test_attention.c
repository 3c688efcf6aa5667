/* Attention is right for any strides, and for tiles and chunks that overhang. */
#include "expect.h"
#include "network/building.h"

typedef struct attention_case {
    const char *name;
    polytap_dtype dtype;
    int64_t samples, heads, queries, keys, channels;
    double scale, centre; /* the second of the queries and the keys */
} attention_case;

static test_graph graph;
static graph_result result;

static polytap_value tokens(const attention_case *c, int64_t count, double centre) {
    const shape extent = SHAPE(c->samples, c->heads, count, c->channels);
    const polytap_value x = add_tensor(&graph, POLYTAP_INPUT, c->dtype, extent, centre, 1);
    graph.values[x].open_axes = 1U << 0 | 1U << 2;
    return x;
}

static bool is_right(const attention_case *c, polytap_device_kind kind) {
    memset(&graph, 0, sizeof graph);
    graph.seed = (uint64_t)c->keys;
    polytap_node node = node_of_kind(POLYTAP_NODE_ATTENTION);
    node.values[0] = c->scale;
    const polytap_value q = tokens(c, c->queries, c->centre), k = tokens(c, c->keys, c->centre);
    graph.outputs[graph.output_count++] = ADD_NODE(&graph, node, q, k, tokens(c, c->keys, 0));
    return check_graph(&graph, (polytap_device){kind, 0}, 0, &result);
}

static void expect_refusal(attention_case c, polytap_device_kind kind, const char *words) {
    expect_at(__LINE__, !is_right(&c, kind) && strstr(result.why, words), c.name, result.why);
}

int main(void) {
    const attention_case cases[] = {
        {"round the ring", POLYTAP_BFLOAT16, 1, 1, 9, 150, 512, 0.3, 0},
        {"heads and tiles", POLYTAP_FLOAT16, 2, 2, 70, 65, 21, -0.9, 0},
        {"scores that exp() overflows on", POLYTAP_FLOAT16, 1, 1, 5, 131, 264, 0.2, 2},
        {"or that it underflows on", POLYTAP_FLOAT16, 1, 1, 5, 67, 264, -0.2, 2},
        {"one key", POLYTAP_FLOAT16, 1, 3, 2, 1, 21, 1, 0}};
    expect_refusal(cases[4], POLYTAP_CPU, "attention runs only on a GPU");
    char name[128];
    if (polytap_device_name((polytap_device){POLYTAP_CUDA, 0}, name, sizeof name) != POLYTAP_OK ||
        (!is_right(&cases[4], POLYTAP_CUDA) && strstr(result.why, "runs without it"))) {
        printf("skipped: %s\n", polytap_error_message());
        return EXIT_SKIPPED;
    }
    for (const attention_case *c = cases; c < cases + sizeof cases / sizeof *cases; c++)
        expect_at(__LINE__, is_right(c, POLYTAP_CUDA), c->name, result.why);
    expect_refusal((attention_case){"too wide", POLYTAP_FLOAT16, 1, 1, 2, 2, 513, 1, 0},
                   POLYTAP_CUDA, "are float16 1x1x2x513");
    expect_refusal((attention_case){"float32", POLYTAP_FLOAT32, 1, 1, 2, 2, 8, 1, 0}, POLYTAP_CUDA,
                   "are float32 1x1x2x8");
    return expectations_result();
}
