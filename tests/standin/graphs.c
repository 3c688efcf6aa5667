/* The stand-in's CUDA graphs. Of the nodes that are ready the latest runs first, so a missing edge
 * shows. A graph is its own executable, with a second reference. */
#include "cuda/runtime/program.h"

#include <stdlib.h>
#include <string.h>

#pragma GCC visibility push(default)

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, MOST_EDGES = 64 };

typedef struct node {
    struct node *earlier, *after[MOST_EDGES];
    int edges;
    bool done;
    pt_kernel_node kernel;
    _Alignas(16) char args[PT_MAX_ARGUMENT_BYTES];
} node;

typedef struct graph {
    node *latest;
    int references;
} graph;

int cuLaunchKernelEx(const pt_launch_config *c, void *function, void **parameters, void **extra);

int cuGraphCreate(graph **made, unsigned flags) {
    *made = calloc(1, sizeof **made);
    if (*made) (*made)->references = 1;
    return flags ? INVALID_VALUE : *made ? 0 : OUT_OF_MEMORY;
}

int cuGraphDestroy(graph *g) {
    if (--g->references > 0) return 0;
    for (node *n = g->latest, *earlier; n; n = earlier) {
        earlier = n->earlier;
        free(n);
    }
    free(g);
    return 0;
}

int cuGraphInstantiateWithFlags(graph **executable, graph *g, unsigned long long flags) {
    *executable = g;
    g->references++;
    return flags ? INVALID_VALUE : 0;
}

int cuGraphExecDestroy(graph *executable) { return cuGraphDestroy(executable); }

int cuGraphExecKernelNodeSetParams_v2(graph *executable, node *n, const pt_kernel_node *kernel) {
    if (!executable || !kernel->kernel || !kernel->context) return INVALID_VALUE;
    n->kernel = *kernel;
    memcpy(n->args, kernel->parameters[0], sizeof n->args);
    return 0;
}

int cuGraphAddDependencies_v2(graph *g, node *const *from, node *const *to, const void *data,
                              size_t count) {
    (void)data;
    for (size_t i = 0; i < count; i++) {
        if (g->references > 1 || to[i]->edges == MOST_EDGES) return INVALID_VALUE;
        to[i]->after[to[i]->edges++] = from[i];
    }
    return 0;
}

int cuGraphAddKernelNode_v2(node **made, graph *g, node *const *after, size_t count,
                            const pt_kernel_node *kernel) {
    node *n = *made = calloc(1, sizeof *n);
    if (!n) return OUT_OF_MEMORY;
    n->earlier = g->latest;
    g->latest = n;
    int result = cuGraphExecKernelNodeSetParams_v2(g, n, kernel);
    for (size_t i = 0; i < count && result == 0; i++)
        result = cuGraphAddDependencies_v2(g, &after[i], made, NULL, 1);
    return result;
}

static node *latest_ready(const graph *g) {
    for (node *n = g->latest; n; n = n->earlier) {
        bool ready = !n->done;
        for (int i = 0; i < n->edges; i++) ready &= n->after[i]->done;
        if (ready) return n;
    }
    return NULL;
}

int cuGraphLaunch(graph *g, void *stream) {
    int result = 0;
    for (node *n = g->latest; n; n = n->earlier) n->done = false;
    for (node *n; result == 0 && (n = latest_ready(g)); n->done = true) {
        pt_launch_config config = {.shared_bytes = n->kernel.shared_bytes, .stream = stream};
        memcpy(config.blocks, n->kernel.blocks, sizeof config.blocks);
        memcpy(config.threads, n->kernel.threads, sizeof config.threads);
        result = cuLaunchKernelEx(&config, n->kernel.kernel, (void *[]){n->args}, NULL);
    }
    return result;
}
