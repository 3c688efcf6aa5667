/* The graph is built node by node. Capturing a stream would be shorter, but while any capture
 * lasts, another thread's cudaDeviceSynchronize() fails. */
#include "graph.h"

#include "core/error.h"
#include "program.h"

#include <stdlib.h>

typedef struct recording {
    const pt_gpu *gpu;
    void *graph, *executable; /* the second is made by the first replay */
    void **nodes;
    int node_count, node_capacity;
    int first_node[]; /* of each call, and of the one after the last */
} recording;

/* A graph's kernels belong to one context, so in any but the primary they are launched one by one.
 */
static bool may_replay(int index, void *stream) {
    const pt_gpu *gpu;
    void *context = NULL;
    int capturing = 1;
    if (pt_gpu_open(index, &gpu) != POLYTAP_OK || pt_gpu_enter(gpu, stream) != POLYTAP_OK)
        return false;
    const bool may = pt_driver.stream_context(stream, &context) == 0 && context == gpu->context &&
                     pt_driver.is_capturing(stream, &capturing) == 0 && !capturing;
    pt_gpu_leave();
    return may;
}

/* A few branches then keep their inputs and outputs in L2 together. */
static size_t small_bytes(int index) {
    const pt_gpu *gpu;
    return pt_gpu_open(index, &gpu) == POLYTAP_OK ? (size_t)gpu->l2_bytes / (2 * PT_BRANCHES) : 0;
}

static void release(void *opaque) {
    recording *r = opaque;
    if (r->executable) pt_driver.destroy_executable(r->executable); /* once its launches end */
    if (r->graph) pt_driver.destroy_graph(r->graph);
    free((void *)r->nodes);
    free(r);
}

static polytap_status create(int index, int calls, void **opaque) {
    const pt_gpu *gpu;
    PT_TRY(pt_gpu_open(index, &gpu));
    recording *r = *opaque = calloc(1, sizeof *r + ((size_t)calls + 1) * sizeof(int));
    if (!r) return pt_out_of_memory("a CUDA graph");
    r->gpu = gpu;
    return pt_driver_status(pt_driver.create_graph(&r->graph, 0), "create a CUDA graph");
}

/* A launch may overlap the end of its parent, if it has only one. */
static polytap_status add_node(recording *r, const pt_kernel_node *kernel, void **parents,
                               int count) {
    static const unsigned char programmatic[8] = {1, 0, 1}; /* a CUgraphEdgeData's port and type */
    if (r->node_count == r->node_capacity) {
        const int capacity = 2 * r->node_capacity + 64;
        void **nodes = (void **)realloc((void *)r->nodes, (size_t)capacity * sizeof *nodes);
        if (!nodes) return pt_out_of_memory("a CUDA graph");
        r->nodes = nodes;
        r->node_capacity = capacity;
    }
    void **node = &r->nodes[r->node_count++];
    const bool overlaps = count == 1 && r->gpu->overlaps_launches;
    int result =
        pt_driver.add_kernel_node(node, r->graph, parents, overlaps ? 0 : (size_t)count, kernel);
    if (result == 0 && overlaps)
        result = pt_driver.add_edges(r->graph, parents, node, programmatic, 1);
    return pt_driver_status(result, "add a kernel to a CUDA graph");
}

static polytap_status record_launches(recording *r, int call, const pt_parents *after,
                                      const pt_program *work, const pt_buffers *buffers) {
    void *parents[PT_BRANCHES];
    int count = after->count, node = r->first_node[call];
    for (int i = 0; i < count; i++) parents[i] = r->nodes[r->first_node[after->calls[i] + 1] - 1];
    for (const pt_launch *l = pt_first_launch(work, buffers); l; l = l->next, node++) {
        _Alignas(16) char args[PT_MAX_ARGUMENT_BYTES];
        pt_fill_arguments(l, buffers, args);
        void *parameters[] = {args};
        const pt_kernel_node kernel = {.blocks = {(unsigned)l->blocks, 1, 1},
                                       .threads = {(unsigned)l->threads, 1, 1},
                                       .shared_bytes = (unsigned)l->shared_bytes,
                                       .parameters = parameters,
                                       .kernel = l->function,
                                       .context = r->gpu->context};
        if (!r->executable) PT_TRY(add_node(r, &kernel, parents, count));
        else
            PT_TRY(pt_driver_status(pt_driver.change_node(r->executable, r->nodes[node], &kernel),
                                    "change a kernel in a CUDA graph"));
        parents[0] = r->nodes[node];
        count = 1;
    }
    r->first_node[call + 1] = node;
    return POLYTAP_OK;
}

static polytap_status record(void *opaque, int call, const pt_parents *after, const void *work,
                             const pt_buffers *buffers) {
    recording *r = opaque;
    PT_TRY(pt_gpu_enter(r->gpu, NULL));
    const polytap_status status = record_launches(r, call, after, work, buffers);
    pt_gpu_leave();
    return status;
}

static polytap_status replay(void *opaque, void *stream) {
    recording *r = opaque;
    PT_TRY(pt_gpu_enter(r->gpu, stream));
    int result = r->executable ? 0 : pt_driver.instantiate(&r->executable, r->graph, 0);
    if (result == 0) result = pt_driver.launch_graph(r->executable, stream);
    pt_gpu_leave();
    return pt_driver_status(result, "launch a CUDA graph");
}

const pt_recorder pt_graph_recorder = {may_replay, create, small_bytes, record, replay, release};
