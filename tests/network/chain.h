/* A network of any depth whose result is known: each of its units adds twice a parameter to every
 * element. */
#ifndef CHAIN_H
#define CHAIN_H

#include "building.h"

enum { CHAIN_CHANNELS = 4 };

#define CHAIN_TRY(call)                                                                            \
    do {                                                                                           \
        const polytap_status status = (call);                                                      \
        if (status != POLYTAP_OK) return status;                                                   \
    } while (0)

static inline polytap_status chain_node(polytap_network *net, polytap_node node, polytap_value a,
                                        polytap_value b, polytap_value *result) {
    node.inputs = (polytap_value[]){a, b};
    node.input_count = b < 0 ? 1 : 2;
    return polytap_network_add_node(net, &node, result);
}

/* x = x - conv(x, identity) + x + 2 * parameter, `units` times. The identity is computed from a
 * constant, and the doubling from the parameter, so both kinds of early work are there. */
static inline polytap_status describe_chain(polytap_network *net, int units) {
    float halves[CHAIN_CHANNELS][CHAIN_CHANNELS] = {{0}};
    for (int c = 0; c < CHAIN_CHANNELS; c++) halves[c][c] = 0.5F;
    const int64_t any = POLYTAP_ANY_SIZE, channels = CHAIN_CHANNELS;
    const polytap_tensor tensors[] = {
        polytap_dense_tensor(NULL, POLYTAP_FLOAT32, 3, (int64_t[]){any, channels, any}),
        polytap_dense_tensor(NULL, POLYTAP_FLOAT32, 1, (int64_t[]){1}),
        polytap_dense_tensor(halves, POLYTAP_FLOAT32, 3, (int64_t[]){channels, channels, 1})};
    polytap_value given[3];
    for (int i = 0; i < 3; i++)
        CHAIN_TRY(polytap_network_add_tensor(net, (polytap_role)i, NULL, &tensors[i], &given[i]));
    const polytap_node twice = step_node(POLYTAP_STEP_MULTIPLY, 2, 0);
    polytap_node conv = node_of_kind(POLYTAP_NODE_CONV);
    conv.math = POLYTAP_MATH_FMA;
    polytap_value x = given[0], identity, term, y;
    CHAIN_TRY(chain_node(net, twice, given[2], -1, &identity));
    for (int i = 0; i < units; i++) {
        CHAIN_TRY(chain_node(net, twice, given[1], -1, &term));
        CHAIN_TRY(chain_node(net, conv, x, identity, &y));
        CHAIN_TRY(chain_node(net, step_node(POLYTAP_STEP_SUBTRACT, 0, 0), x, y, &y));
        CHAIN_TRY(chain_node(net, step_node(POLYTAP_STEP_ADD, 0, 0), y, x, &y));
        CHAIN_TRY(chain_node(net, step_node(POLYTAP_STEP_ADD, 0, 0), y, term, &x));
    }
    CHAIN_TRY(polytap_network_add_output(net, x));
    return polytap_network_finish(net);
}

/* The tensors of one job; `args` points into it. */
typedef struct chain_call {
    polytap_tensor inputs[2], output;
    polytap_network_args args;
} chain_call;

static inline void describe_call(chain_call *call, int64_t batch, int64_t length) {
    *call = (chain_call){
        {polytap_dense_tensor(NULL, POLYTAP_FLOAT32, 3, (int64_t[]){batch, CHAIN_CHANNELS, length}),
         polytap_dense_tensor(NULL, POLYTAP_FLOAT32, 1, (int64_t[]){1})},
        POLYTAP_NO_TENSOR,
        {sizeof call->args, call->inputs, 2, &call->output, 1, NULL, 0, NULL, 0}};
}

#endif
