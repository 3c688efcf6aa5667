/* Describing and finishing a network. */
#include "network.h"

#include "check.h"
#include "core/arithmetic.h"
#include "core/error.h"
#include "core/job.h"
#include "core/tagged.h"
#include "core/tensor.h"
#include "rules/rewrite.h"
#include "shapes.h"

#include <inttypes.h>
#include <stdlib.h>

polytap_status polytap_network_create(const polytap_options *options, polytap_network **network) {
    PT_REQUIRE(network, "the place for the network is null");
    *network = NULL;
    polytap_options chosen;
    const pt_backend *backend;
    PT_TRY(pt_read_options(options, &chosen, &backend));
    polytap_network *made = *network = calloc(1, sizeof *made);
    if (!made) return pt_out_of_memory("a network");
    atomic_init(&made->references, 1);
    made->options = chosen;
    made->backend = backend;
    return POLYTAP_OK;
}

void polytap_network_destroy(polytap_network *network) {
    if (!network || atomic_fetch_sub(&network->references, 1) > 1) return;
    pt_free_schedule(&network->schedule);
    for (int i = 0; i < network->allocation_count; i++)
        polytap_free(network->options.device, network->allocations[i]);
    free((void *)network->allocations);
    free(network);
}

/* ---- Describing ---- */

static polytap_status check_describing(const polytap_network *network) {
    PT_REQUIRE(network, "the network is null");
    PT_REQUIRE(network->state == PT_DESCRIBING,
               "polytap_network_finish() has ended the network's description");
    return POLYTAP_OK;
}

static polytap_status check_room(const polytap_network *network) {
    PT_TRY(check_describing(network));
    if (network->schedule.graph.count < POLYTAP_MAX_NODES) return POLYTAP_OK;
    return pt_fail(POLYTAP_UNSUPPORTED, "the network has reached the limit of %d nodes",
                   POLYTAP_MAX_NODES);
}

static polytap_status describe_input(polytap_role role, const polytap_tensor *tensor,
                                     pt_node *node) {
    polytap_tensor smallest = {.dtype = tensor->dtype, .rank = tensor->rank};
    node->shape = smallest;
    for (int a = 0; a < tensor->rank && a < POLYTAP_MAX_RANK; a++) {
        const bool open = tensor->sizes[a] == POLYTAP_ANY_SIZE && role == POLYTAP_INPUT;
        node->shape.sizes[a] = tensor->sizes[a];
        smallest.sizes[a] = open ? 0 : tensor->sizes[a];
    }
    node->origin = role == POLYTAP_INPUT ? PT_FROM_INPUTS : PT_FROM_PARAMETERS;
    return pt_check_tensor("the tensor", &smallest);
}

static polytap_status describe_constant(polytap_network *network, polytap_role role,
                                        const polytap_tensor *tensor, pt_node *node) {
    const polytap_device device = network->options.device;
    PT_TRY(pt_check_tensor("the tensor", tensor));
    node->shape = *tensor;
    const size_t bytes = polytap_tensor_bytes(tensor);
    if (bytes == 0) return POLYTAP_OK;
    PT_REQUIRE(tensor->data, "the tensor has a null data pointer");
    if (role == POLYTAP_BORROWED || device.kind == POLYTAP_CPU)
        PT_TRY(
            pt_check_memory(device, NULL, "the tensor", tensor->data,
                            role == POLYTAP_BORROWED ? (size_t)pt_dtype_bytes(tensor->dtype) : 1));
    if (role == POLYTAP_BORROWED) return POLYTAP_OK;
    PT_TRY(pt_allocate_constant(network, node));
    return polytap_copy(device, node->shape.data, tensor->data, bytes);
}

polytap_status polytap_network_add_tensor(polytap_network *network, polytap_role role,
                                          const char *name, const polytap_tensor *tensor,
                                          polytap_value *value) {
    PT_TRY(check_room(network));
    PT_REQUIRE(tensor && value, "the %s is null", tensor ? "place for the value" : "tensor");
    PT_REQUIRE((unsigned)role <= POLYTAP_BORROWED, "unknown role %d", (int)role);
    pt_graph *graph = &network->schedule.graph;
    const bool given = role == POLYTAP_INPUT || role == POLYTAP_PARAMETER;
    pt_node node = {
        .op = {.kind = (polytap_node_kind)(given ? PT_NODE_INPUT : PT_NODE_CONSTANT), .name = name},
        .number = graph->count,
        .index = given ? graph->inputs : -1};
    PT_TRY(pt_blame(&node, given ? describe_input(role, tensor, &node)
                                 : describe_constant(network, role, tensor, &node)));
    PT_TRY(pt_append_node(graph, &node, value));
    graph->inputs += given;
    return POLYTAP_OK;
}

polytap_status polytap_network_add_node(polytap_network *network, const polytap_node *node,
                                        polytap_value *value) {
    PT_TRY(check_room(network));
    PT_REQUIRE(value, "the place for the value is null");
    pt_graph *graph = &network->schedule.graph;
    pt_node ours = {.number = graph->count, .index = -1};
    PT_TRY(pt_read_tagged("node", node, PT_FIRST_NODE_SIZE, &ours.op, sizeof ours.op));
    PT_TRY(pt_blame(&ours, pt_check_node(graph, &ours.op)));
    return pt_blame(&ours, pt_derive_node(graph, &ours, value));
}

polytap_status polytap_network_add_output(polytap_network *network, polytap_value value) {
    PT_TRY(check_room(network));
    PT_TRY(pt_check_value(&network->schedule.graph, "the output", value));
    return pt_append_output(&network->schedule.graph, value);
}

polytap_status polytap_network_describe(const polytap_network *network, polytap_value value,
                                        polytap_tensor *shape) {
    PT_TRY(check_describing(network));
    PT_REQUIRE(shape, "the place for the shape is null");
    PT_TRY(pt_check_value(&network->schedule.graph, "the value to describe", value));
    const polytap_tensor *ours = &network->schedule.graph.nodes[value].shape;
    *shape = (polytap_tensor){.dtype = ours->dtype, .rank = ours->rank};
    for (int a = 0; a < ours->rank; a++) shape->sizes[a] = ours->sizes[a];
    return POLYTAP_OK;
}

/* ---- Finishing ---- */

static polytap_status finish(polytap_network *network) {
    static pt_rewrite_rule *const flatten[] = {pt_drop_unit_axis};
    static pt_rewrite_rule *const simplify[] = {
        pt_drop_identity, pt_drop_round_trip, pt_view_constant, pt_fold_padding,
        pt_find_square,   pt_find_gate,       pt_find_snake,    pt_find_norm};
    static pt_rewrite_rule *const widen[] = {pt_widen_in_each_user, pt_find_added_product,
                                             pt_step_before_permuting};
    static pt_rewrite_rule *const lower[] = {pt_fold_upsampling, pt_split_norm, pt_merge_affine};
    static pt_rewrite_rule *const tidy[] = {pt_view_constant, /* of what folding leaves */
                                            pt_copy_residual_input, pt_copy_thin_input};
    const pt_fusion_limits *limits = &network->backend->fusion;
    pt_graph *graph = &network->schedule.graph;
    PT_TRY(pt_prune(graph));
    PT_TRY(pt_rewrite_graph(graph, flatten, PT_COUNT(flatten), limits));
    PT_TRY(pt_rewrite_graph(graph, simplify, PT_COUNT(simplify), limits));
    PT_TRY(pt_rewrite_graph(graph, lower, PT_COUNT(lower), limits));
    PT_TRY(pt_rewrite_graph(graph, widen, PT_COUNT(widen), limits));
    PT_TRY(pt_fold_constants(network));
    PT_TRY(pt_rewrite_graph(graph, tidy, PT_COUNT(tidy), limits));
    PT_TRY(pt_free_unused_constants(network));
    return pt_make_tasks(&network->schedule, limits);
}

polytap_status polytap_network_finish(polytap_network *network) {
    PT_TRY(check_describing(network));
    PT_REQUIRE(network->schedule.graph.outputs > 0, "the network has no outputs");
    const polytap_status status = finish(network);
    network->state = status == POLYTAP_OK ? PT_FINISHED : PT_BROKEN;
    return status;
}
