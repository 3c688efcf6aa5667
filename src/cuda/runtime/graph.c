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
    int first_node[]; /* of each call */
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
    recording *r = *opaque = calloc(1, sizeof *r + (size_t)calls * sizeof(int));
    if (!r) return pt_out_of_memory("a CUDA graph");
    r->gpu = gpu;
    return pt_driver_status(pt_driver.create_graph(&r->graph, 0), "create a CUDA graph");
}

static polytap_status add_node(recording *r, const pt_kernel_node *kernel, bool overlaps) {
    static const unsigned char programmatic[8] = {1, 0, 1}; /* a CUgraphEdgeData's port and type */
    if (r->node_count == r->node_capacity) {
        const int capacity = 2 * r->node_capacity + 64;
        void **nodes = (void **)realloc((void *)r->nodes, (size_t)capacity * sizeof *nodes);
        if (!nodes) return pt_out_of_memory("a CUDA graph");
        r->nodes = nodes;
        r->node_capacity = capacity;
    }
    void **node = &r->nodes[r->node_count], **previous = r->node_count++ > 0 ? node - 1 : NULL;
    int result = pt_driver.add_kernel_node(node, r->graph, previous, previous && !overlaps, kernel);
    if (result == 0 && previous && overlaps)
        result = pt_driver.add_edges(r->graph, previous, node, programmatic, 1);
    return pt_driver_status(result, "add a kernel to a CUDA graph");
}

static polytap_status record_launches(recording *r, int call, const pt_program *work,
                                      const pt_buffers *buffers) {
    if (!r->executable) r->first_node[call] = r->node_count;
    int node = r->first_node[call];
    for (const pt_launch *l = pt_first_launch(work, buffers); l; l = l->next) {
        _Alignas(16) char args[PT_MAX_ARGUMENT_BYTES];
        pt_fill_arguments(l, buffers, args);
        void *parameters[] = {args};
        const pt_kernel_node kernel = {.blocks = {(unsigned)l->blocks, 1, 1},
                                       .threads = {(unsigned)l->threads, 1, 1},
                                       .shared_bytes = (unsigned)l->shared_bytes,
                                       .parameters = parameters,
                                       .kernel = l->function,
                                       .context = r->gpu->context};
        if (!r->executable) PT_TRY(add_node(r, &kernel, r->gpu->overlaps_launches));
        else
            PT_TRY(pt_driver_status(pt_driver.change_node(r->executable, r->nodes[node++], &kernel),
                                    "change a kernel in a CUDA graph"));
    }
    return POLYTAP_OK;
}

static polytap_status record(void *opaque, int call, const void *work, const pt_buffers *buffers) {
    recording *r = opaque;
    PT_TRY(pt_gpu_enter(r->gpu, NULL));
    const polytap_status status = record_launches(r, call, work, buffers);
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

const pt_recorder pt_graph_recorder = {may_replay, create, record, replay, release};
