/* What a polytap_network holds. It goes through these stages:
 *
 *     describe    network.c      nodes are checked and appended to a graph
 *     finish      rules/         the graph is rewritten, and its nodes are fused into tasks
 *                 constants.c    what depends only on constants is computed
 *     prepare     placement.c    each value gets sizes, strides and a block of memory
 *                 calls.c        each task gets its kernels
 *                 lifetimes.c    each block gets the calls between which it is alive
 *                 memory.c       blocks that are never alive together share the workspace
 *     run         run.c          the kernels are launched, or replay.c replays them
 *
 * stream/ derives a second graph, for one chunk, from a finished one. */
#ifndef PT_NETWORK_H
#define PT_NETWORK_H

#include "core/backend.h"
#include "task.h"

#include <stdatomic.h>

struct polytap_network {
    atomic_int references; /* the caller's, and one for each job */
    enum { PT_DESCRIBING, PT_FINISHED, PT_BROKEN } state;
    polytap_options options;
    const pt_backend *backend;
    pt_schedule schedule;

    /* The device memory of the constants that it owns. A constant's `index` says which. */
    void **allocations;
    int allocation_count, allocation_capacity;
};

/* Turns `node` into a constant with new memory for its shape, which has its strides already. */
polytap_status pt_allocate_constant(polytap_network *network, pt_node *node);

/* Replaces each value that depends only on constants by a constant. */
polytap_status pt_fold_constants(polytap_network *network);

/* Frees the memory of the constants that the graph no longer has. */
polytap_status pt_free_unused_constants(polytap_network *network);

#endif
