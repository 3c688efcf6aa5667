/* Translating a region for the inputs of one run.
 *
 * ONNX often declares neither sizes nor ranks, and lets an axis broadcast whenever it turns out to
 * be 1. So a region is translated anew for each size of its inputs, into two networks at once:
 *
 *     exact      has every size. It only tells the operators their inputs' sizes, and never runs.
 *     general    leaves open the sizes that the model does, and has a symbol for each number that
 *                follows from one.
 *
 * The general network is nearly always one that the region has seen, as its key shows. Then that
 * one runs, with the weights that it has packed already. */
#ifndef EP_TRANSLATION_H
#define EP_TRANSLATION_H

#include "graph.h"
#include "key.h"

/* What a run gives for one of a region's inputs. */
typedef struct ep_argument {
    int rank;
    int64_t sizes[POLYTAP_MAX_RANK], elements;
    const void *data; /* on the host, but a float32 constant's is on the device */
} ep_argument;

/* A value of both networks. They hold a scalar, of rank 0, as one element of rank 1. */
typedef struct ep_tensor {
    polytap_value value;
    int rank;
    int64_t sizes[POLYTAP_MAX_RANK];
    bool open[POLYTAP_MAX_RANK]; /* in the general network */
} ep_tensor;

typedef struct ep_list {
    int count;
    int64_t at[EP_MAX_LIST];
    bool open[EP_MAX_LIST]; /* it may differ in another run */
} ep_list;

typedef struct ep_translation {
    const ep_graph *graph;
    const ep_argument *arguments; /* for each of the graph's values; only the inputs' are set */
    polytap_options options;
    polytap_math math;
    void *one; /* 1.0f, on the device */

    polytap_network *exact, *general;
    ep_tensor *tensors; /* for each value. That of a Shape node is the node's input. */
    ep_key key, symbols;
    const ep_node *node; /* the one being translated */
    OrtStatus *status;
} ep_translation;

/* Describes the networks, whose inputs and outputs are those of the region's fused node, less the
 * constants and the integers. The translation must be freed after a failure too. */
OrtStatus *ep_translate(ep_translation *t, const ep_node *fused);
void ep_free_translation(ep_translation *t);

static inline bool ep_is_network_input(const ep_value *value) {
    return !value->is_constant && value->type == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
}

static inline int64_t ep_integer_at(const ep_value *value, const ep_argument *given, int64_t i) {
    return value->type == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32 ? ((const int32_t *)given->data)[i]
                                                              : ((const int64_t *)given->data)[i];
}

/* Row-major and float32. */
polytap_tensor ep_dense(const void *data, int rank, const int64_t *sizes);

/* ---- For the operators ----
 *
 * After a failure, which they leave in `status`, these change nothing. So an operator need not
 * check each call. */

/* Fails, naming the node, unless the condition holds. Returns whether all is still well. */
__attribute__((format(printf, 3, 4))) bool ep_require(ep_translation *t, bool condition,
                                                      const char *format, ...);

ep_tensor ep_input(ep_translation *t, int i);
void ep_set_output(ep_translation *t, int i, ep_tensor tensor);

/* The integers of input i, or else of the attribute that held them in earlier opsets, or none. */
ep_list ep_integers(ep_translation *t, int i, const char *attribute);

/* An axis counted from 0. One outside the rank fails, and gives 0. */
int ep_axis(ep_translation *t, int64_t axis, int rank);

/* The number itself, or if it is open a symbol that stands for it. */
int64_t ep_attribute_for(ep_translation *t, int64_t number, bool open);

/* A scalar constant. */
ep_tensor ep_scalar(ep_translation *t, float number);

polytap_node ep_node_of_kind(polytap_node_kind kind);

/* Adds a node on x, or on the node's own inputs if it has them, and makes x the result. */
void ep_apply(ep_translation *t, ep_tensor *x, polytap_node node);

#endif
