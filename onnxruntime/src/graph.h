/* A copy of an ONNX graph, which ONNX Runtime only lends for the length of a call. It holds no
 * weights. */
#ifndef EP_GRAPH_H
#define EP_GRAPH_H

#include "api.h"

enum { EP_NONE = -1, EP_MAX_LIST = 2 * POLYTAP_MAX_RANK };

typedef struct ep_value {
    char *name;
    ONNXTensorElementDataType type;
    int rank;                        /* 0 also if it is unknown */
    int64_t sizes[POLYTAP_MAX_RANK]; /* as declared or inferred; negative if unknown */
    int producer;                    /* a node, or EP_NONE */
    bool is_constant, is_graph_output;
    int number_count; /* of a small float32 constant; else 0 */
    float numbers[POLYTAP_MAX_RANK];
} ep_value;

typedef struct ep_attribute {
    char name[40], text[32];
    float number; /* also of a tensor of one float32 */
    int count;
    int64_t integers[EP_MAX_LIST];
} ep_attribute;

typedef struct ep_node {
    const OrtNode *source;        /* only while it is lent */
    const struct ep_operator *op; /* null unless its type, version and attributes are all known */
    char *name;
    int input_count, output_count, attribute_count;
    ep_value **inputs, **outputs; /* null where an optional one is left out */
    ep_attribute *attributes;
} ep_node;

typedef struct ep_graph {
    ep_node *nodes; /* each after those that it reads */
    ep_value *values;
    int node_count, value_count;
    void *by_name; /* a tsearch() tree of the values */
} ep_graph;

/* The graph must be freed after a failure too. */
OrtStatus *ep_read_graph(const OrtGraph *source, ep_graph *graph);
void ep_free_graph(ep_graph *graph);

/* Lists the graph's values that a node, which need not be one of its own, reads and writes. */
OrtStatus *ep_read_edges(ep_graph *graph, const OrtNode *source, ep_node *node);
void ep_free_node(ep_node *node);

static inline const ep_value *ep_input_value(const ep_node *node, int i) {
    return i >= 0 && i < node->input_count ? node->inputs[i] : NULL;
}

/* Null if it is not set. */
const ep_attribute *ep_find_attribute(const ep_node *node, const char *name);

/* Element i of a list, or with i = 0 a single integer. */
int64_t ep_integer(const ep_node *node, const char *name, int i, int64_t fallback);
float ep_number(const ep_node *node, const char *name, float fallback);

/* ONNX Runtime fills in the default of a text attribute. */
bool ep_text_is(const ep_node *node, const char *name, const char *text);

#endif
