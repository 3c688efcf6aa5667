/* A layer without steps on oneDNN 3, reading and writing tensors as polytap has them. */
#ifndef PEER_H
#define PEER_H

#include "polytap.h"

#include <oneapi/dnnl/dnnl.h>
#include <stdbool.h>

typedef struct peer_tensor {
    dnnl_memory_t callers, own; /* `own` and the reorder are null if the layouts are the same */
    dnnl_primitive_t reorder;
} peer_tensor;

typedef struct peer {
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    dnnl_primitive_t primitive;
    peer_tensor input, weight, bias, output;
} peer;

/* With `any_layout`, oneDNN chooses its layouts and reorders to them. Without, this fails unless it
 * has more than reference code for the caller's. Free the peer either way. */
bool peer_create(peer *p, const polytap_layer *layer, const polytap_args *args, bool any_layout);
void peer_free(peer *p);

void peer_reorder_weight(const peer *p);
void peer_run(const peer *p);

#endif
