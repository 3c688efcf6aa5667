/* A network's constants: their memory, and computing all that depends on them alone. That part of
 * the graph is copied out, and runs once as a network of its own. */
#include "core/error.h"
#include "job.h"
#include "views.h"

#include <stdlib.h>

polytap_status pt_allocate_constant(polytap_network *network, pt_node *node) {
    if (network->allocation_count == network->allocation_capacity) {
        const int capacity = 2 * network->allocation_capacity + 64;
        void **more =
            (void **)realloc((void *)network->allocations, (size_t)capacity * sizeof *more);
        if (!more) return pt_out_of_memory("a constant");
        network->allocations = more;
        network->allocation_capacity = capacity;
    }
    PT_TRY(polytap_alloc(network->options.device, polytap_tensor_bytes(&node->shape),
                         &node->shape.data));
    node->op.kind = (polytap_node_kind)PT_NODE_CONSTANT;
    node->op.input_count = 0;
    node->index = network->allocation_count++;
    network->allocations[node->index] = node->shape.data;
    return POLYTAP_OK;
}

polytap_status pt_free_unused_constants(polytap_network *network) {
    const pt_graph *graph = &network->schedule.graph;
    bool *used = calloc((size_t)network->allocation_count + 1, sizeof *used);
    if (!used) return pt_out_of_memory("a network's constants");
    for (const pt_node *node = graph->nodes; node < graph->nodes + graph->count; node++)
        if (pt_kind(node) == PT_NODE_CONSTANT && node->index >= 0) used[node->index] = true;
    for (int i = 0; i < network->allocation_count; i++) {
        if (used[i]) continue;
        polytap_free(network->options.device, network->allocations[i]);
        network->allocations[i] = NULL;
    }
    free(used);
    return POLYTAP_OK;
}

/* ---- Folding ---- */

/* Marks the computed constants that the rest of the graph reads. An expansion stays a view of its
 * input, which is far smaller. */
static int mark_results(const pt_graph *graph, bool *marked) {
    int count = 0;
    for (polytap_value v = graph->count - 1; v >= 0; v--) {
        const pt_node *node = &graph->nodes[v];
        const bool stays = node->origin != PT_FROM_CONSTANTS ||
                           (marked[v] && pt_kind(node) == POLYTAP_NODE_EXPAND);
        marked[v] &= !stays && pt_kind(node) != PT_NODE_CONSTANT;
        count += marked[v];
        for (size_t i = 0; stays && i < node->op.input_count; i++)
            marked[node->op.inputs[i]] = true;
    }
    return count;
}

/* Copies the graph with the marked values as its outputs, and turns them into constants that those
 * outputs will fill. */
static polytap_status split_off(polytap_network *network, const bool *marked, pt_graph *part,
                                polytap_tensor *outputs) {
    pt_graph *graph = &network->schedule.graph;
    for (polytap_value v = 0, same; v < graph->count; v++) {
        /* Any other node keeps its place, as one that pruning will drop. */
        const pt_node unused = {.op.kind = (polytap_node_kind)PT_NODE_CONSTANT};
        const bool constant = graph->nodes[v].origin == PT_FROM_CONSTANTS;
        PT_TRY(pt_append_node(part, constant ? &graph->nodes[v] : &unused, &same));
    }
    for (polytap_value v = 0; v < graph->count; v++) {
        if (!marked[v]) continue;
        pt_node *node = &graph->nodes[v];
        pt_lay_out(&node->shape, pt_row_major(node->shape.rank), 1);
        PT_TRY(pt_allocate_constant(network, node));
        outputs[part->outputs] = node->shape;
        PT_TRY(pt_append_output(part, v));
    }
    PT_TRY(pt_prune(part));
    return pt_prune(graph);
}

static polytap_status run_once(polytap_network *network, const pt_schedule *part,
                               polytap_tensor *outputs) {
    const polytap_device device = network->options.device;
    polytap_network_args args = {.outputs = outputs, .output_count = (size_t)part->graph.outputs};
    polytap_network_job *job;
    PT_TRY(pt_prepare_job(network, part, &args, &job));
    polytap_status status = polytap_alloc(device, job->workspace_size, &args.workspace);
    if (status == POLYTAP_OK) status = pt_launch_calls(job, &args, NULL);
    if (status == POLYTAP_OK && network->backend->wait)
        status = network->backend->wait(device.index);
    polytap_free(device, args.workspace);
    polytap_network_job_destroy(job);
    return status;
}

static polytap_status fold(polytap_network *network, const bool *marked, int count) {
    polytap_tensor *outputs = calloc((size_t)count, sizeof *outputs);
    if (!outputs) return pt_out_of_memory("a network's constants");
    pt_schedule part = {0};
    polytap_status status = split_off(network, marked, &part.graph, outputs);
    if (status == POLYTAP_OK) status = pt_make_tasks(&part, &network->backend->fusion);
    if (status == POLYTAP_OK) status = run_once(network, &part, outputs);
    pt_free_schedule(&part);
    free(outputs);
    return status;
}

polytap_status pt_fold_constants(polytap_network *network) {
    const pt_graph *graph = &network->schedule.graph;
    bool *marked = calloc((size_t)graph->count, sizeof *marked);
    if (!marked) return pt_out_of_memory("a network's constants");
    const int count = mark_results(graph, marked);
    const polytap_status status = count > 0 ? fold(network, marked, count) : POLYTAP_OK;
    free(marked);
    return status;
}
