/* A graph is a list of nodes, each after its inputs. A node has one result, so its place in the
 * list also names that value. */
#ifndef PT_GRAPH_H
#define PT_GRAPH_H

#include "core/text.h"
#include "polytap.h"

/* Kinds of node beside those of polytap_node_kind. */
enum {
    PT_NODE_INPUT = 64,
    PT_NODE_CONSTANT,
    PT_NODE_OUTPUT,

    /* The float32 mean and 1 / sqrt(variance + values[0]) over `axes`. They lie side by side along
     * the first of those axes, which is left with size 2. */
    PT_NODE_MOMENTS,

    /* In a stream: (x, the slots' state, the table of rows). Puts `start` cells from each row's
     * slot before x along `axis`, and cuts that to `size` unless it is 0. axes[0] is the batch. The
     * fields of pt_history are in stride[0] (rate), padding[0] (delay), output_padding[0] (extra),
     * padding_mode and values[0] (fill). */
    PT_NODE_HISTORY
};

enum { PT_NO_VALUE = -1 };

/* The most changeable thing that a value is computed from. */
typedef enum pt_origin { PT_FROM_CONSTANTS, PT_FROM_PARAMETERS, PT_FROM_INPUTS } pt_origin;

typedef enum pt_layout { PT_EITHER_LAYOUT, PT_CHANNELS_FIRST, PT_CHANNELS_LAST } pt_layout;

typedef struct pt_node {
    polytap_node op;      /* owns its name and its inputs */
    polytap_tensor shape; /* sizes may be POLYTAP_ANY_SIZE; only a constant has data and strides */
    pt_origin origin;
    int number; /* the value that the caller knows, which messages give */
    int index;  /* among the inputs, the outputs or the network's allocations; else -1 */
    int users, last_user;
    pt_layout layout; /* of a reshape, which is a copy if its input has the other */
} pt_node;

typedef struct pt_graph {
    pt_node *nodes;
    int count, capacity;
    int inputs, outputs, symbols; /* how many of each a job is given */
} pt_graph;

void pt_free_graph(pt_graph *graph);

/* Appends a copy of the node, whose shape and origin are set. Pointers to nodes do not last past
 * this. */
polytap_status pt_append_node(pt_graph *graph, const pt_node *node, polytap_value *value);

/* The same, after working out the shape and the origin from the inputs'. */
polytap_status pt_derive_node(pt_graph *graph, const pt_node *node, polytap_value *value);

/* Makes a value the next output. */
polytap_status pt_append_output(pt_graph *graph, polytap_value value);

/* Drops the nodes that no output needs, except inputs, and counts the users of the rest. */
polytap_status pt_prune(pt_graph *graph);

static inline int pt_kind(const pt_node *node) { return (int)node->op.kind; }

static inline const pt_node *pt_input(const pt_graph *graph, const pt_node *node, int i) {
    return &graph->nodes[node->op.inputs[i]];
}

static inline bool pt_is_step(const pt_node *node, polytap_step_kind step) {
    return pt_kind(node) == POLYTAP_NODE_POINTWISE && node->op.step == step;
}

static inline bool pt_is_convolution(const pt_node *node) {
    return pt_kind(node) == POLYTAP_NODE_CONV || pt_kind(node) == POLYTAP_NODE_CONV_TRANSPOSE;
}

/* False for POLYTAP_SIZE_OF_AXIS() and POLYTAP_SYMBOL(). */
static inline bool pt_is_number(int64_t attribute) {
    return attribute >= POLYTAP_SYMBOL(POLYTAP_MAX_NODES);
}

/* "conv", "leaky_relu" and so on; null for an unknown kind. */
const char *pt_node_kind_name(const polytap_node *op);

/* Puts `node 12 (conv "up.0"): ` before the thread's message, unless the status is POLYTAP_OK. */
polytap_status pt_blame(const pt_node *node, polytap_status status);

#endif
