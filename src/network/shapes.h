/* A node's type and sizes, from those of its inputs. The same rules run twice: as the graph is
 * described, when some sizes are POLYTAP_ANY_SIZE, and for each job, when all are known. */
#ifndef PT_NETWORK_SHAPES_H
#define PT_NETWORK_SHAPES_H

#include "graph.h"

typedef struct pt_sizing {
    const pt_graph *graph;

    /* A job's, or null while the graph is described. */
    const polytap_tensor *tensors; /* of each value */
    const int64_t *symbols;
} pt_sizing;

/* Leaves the strides zero. */
polytap_status pt_infer_shape(const pt_sizing *sizing, const pt_node *node, polytap_tensor *shape);

/* The number that one of the node's attributes stands for. False if that is not known yet. */
bool pt_resolve(const pt_sizing *sizing, const pt_node *node, int64_t attribute, int64_t *number);

/* Where a slice's start or end falls on an axis, by Python's rule. */
int64_t pt_slice_bound(int64_t bound, int64_t size);

/* Whether two declared shapes will have the same sizes in every job, given that one broadcasts to
 * the other. */
bool pt_same_extent(const polytap_tensor *a, const polytap_tensor *b);

/* A convolution or matmul node as a layer without steps. `rank` is that of its first input. */
polytap_layer pt_layer_of(const polytap_node *op, int rank);

/* "?x80x?" */
pt_sizes_text pt_shape_text(const polytap_tensor *shape);

#endif
