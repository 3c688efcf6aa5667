/* Preparing a job: the caller's tensors are checked, and the stages in network.h follow in turn. */
#include "branches.h"
#include "core/arithmetic.h"
#include "core/error.h"
#include "core/tagged.h"
#include "core/tensor.h"
#include "job.h"
#include "lifetimes.h"
#include "replay.h"
#include "views.h"

#include <stdlib.h>

/* ---- Sizes ---- */

static polytap_status take_input(const polytap_tensor *declared, const polytap_tensor *given,
                                 polytap_tensor *tensor) {
    PT_TRY(pt_check_tensor("the tensor", given));
    bool fits = given->dtype == declared->dtype && given->rank == declared->rank;
    for (int a = 0; fits && a < given->rank; a++)
        fits = declared->sizes[a] == POLYTAP_ANY_SIZE || declared->sizes[a] == given->sizes[a];
    PT_REQUIRE(fits, "the tensor is %s %s, but the network takes %s %s",
               pt_dtype_name(given->dtype), PT_SHAPE(given), pt_dtype_name(declared->dtype),
               pt_shape_text(declared).text);
    *tensor = *given;
    return POLYTAP_OK;
}

/* `tensor` has the type and sizes that the network gives. */
static polytap_status take_output(const polytap_network_args *args, const polytap_tensor *given,
                                  polytap_tensor *tensor) {
    if (given->rank == 0 || given->rank == POLYTAP_ANY_LAYOUT) {
        *tensor = polytap_dense_tensor(given->data, tensor->dtype, tensor->rank, tensor->sizes);
        if (args->input_count > 0 && args->inputs->rank == tensor->rank &&
            pt_looks_channels_last(args->inputs))
            pt_make_channels_last(tensor);
        return POLYTAP_OK;
    }
    PT_TRY(pt_check_tensor("the tensor", given));
    PT_REQUIRE(given->dtype == tensor->dtype && pt_same_sizes(given, tensor),
               "the tensor is %s %s, but the network gives %s %s", pt_dtype_name(given->dtype),
               PT_SHAPE(given), pt_dtype_name(tensor->dtype), PT_SHAPE(tensor));
    PT_REQUIRE(pt_elements_are_distinct(given), "the tensor, %s with strides %s, overlaps itself",
               PT_SHAPE(given), PT_STRIDES(given));
    *tensor = *given;
    return POLYTAP_OK;
}

static polytap_status find_size(polytap_network_job *job, const polytap_network_args *args,
                                polytap_value value) {
    const pt_graph *graph = &job->schedule->graph;
    const pt_node *node = &graph->nodes[value];
    polytap_tensor *tensor = &job->tensors[value];
    if (pt_kind(node) == PT_NODE_CONSTANT) {
        *tensor = node->shape;
        return POLYTAP_OK;
    }
    if (pt_kind(node) == PT_NODE_INPUT) {
        job->given[node->index] = value;
        return take_input(&node->shape, &args->inputs[node->index], tensor);
    }
    PT_TRY(pt_infer_shape(&(pt_sizing){graph, job->tensors, args->symbols}, node, tensor));
    if (pt_kind(node) != PT_NODE_OUTPUT) return POLYTAP_OK;
    job->given[graph->inputs + node->index] = value;
    return take_output(args, &args->outputs[node->index], tensor);
}

/* ---- Memory ---- */

static bool has_no_gaps(const polytap_tensor *tensor) {
    int64_t bytes = pt_dtype_bytes(tensor->dtype);
    for (int a = 0; a < tensor->rank; a++) bytes *= tensor->sizes[a];
    return (size_t)bytes == polytap_tensor_bytes(tensor);
}

/* The caller holds the outputs from the start, so the largest serves as workspace until it is
 * written. A chain of layers then needs no more memory than it would one call at a time. */
static polytap_status plan_memory(polytap_network_job *job) {
    pt_block spare = {0};
    for (int b = job->schedule->graph.inputs; b < job->given_count; b++) {
        const polytap_tensor *output = &job->tensors[job->given[b]];
        if (job->blocks[b].bytes <= spare.bytes || output->data || !has_no_gaps(output)) continue;
        spare = job->blocks[b];
        job->spare = b;
    }
    return pt_plan_memory(job->blocks + job->given_count, job->block_count - job->given_count,
                          spare, &job->workspace_size);
}

/* ---- Jobs ---- */

static polytap_status allocate(polytap_network_job *job) {
    const pt_graph *graph = &job->schedule->graph;
    const size_t values = (size_t)graph->count, pieces = (size_t)job->schedule->most_pieces;
    job->given_count = job->block_count = graph->inputs + graph->outputs;
    job->tensors = malloc(values * sizeof *job->tensors);
    job->places = malloc(values * sizeof *job->places);
    job->given = calloc((size_t)job->given_count, sizeof *job->given);
    job->pieces = malloc(pieces * sizeof *job->pieces);
    job->blocks = calloc((size_t)job->given_count + (size_t)job->schedule->count + pieces,
                         sizeof *job->blocks);
    const bool all = job->tensors && job->places && job->given && job->pieces && job->blocks;
    return all ? POLYTAP_OK : pt_out_of_memory("a job");
}

static polytap_status prepare(polytap_network_job *job, const polytap_network_args *args) {
    const pt_graph *graph = &job->schedule->graph;
    PT_TRY(allocate(job));
    for (polytap_value v = 0; v < graph->count; v++)
        PT_TRY(pt_blame(&graph->nodes[v], find_size(job, args, v)));
    for (int b = 0; b < job->given_count; b++)
        job->blocks[b].bytes = polytap_tensor_bytes(&job->tensors[job->given[b]]);
    PT_TRY(pt_place_values(job, args));
    PT_TRY(pt_prepare_calls(job, args->symbols));
    PT_TRY(pt_find_branches(job));
    pt_find_lifetimes(job);
    PT_TRY(plan_memory(job));
    return pt_create_replays(job);
}

polytap_status pt_prepare_job(polytap_network *network, const pt_schedule *schedule,
                              const polytap_network_args *args, polytap_network_job **job) {
    polytap_network_job *made = calloc(1, sizeof *made);
    if (!made) return pt_out_of_memory("a job");
    atomic_fetch_add(&network->references, 1);
    made->network = network;
    made->schedule = schedule;
    const polytap_status status = prepare(made, args);
    if (status == POLYTAP_OK) *job = made;
    else polytap_network_job_destroy(made);
    return status;
}

polytap_status polytap_network_prepare(const polytap_network *network, polytap_network_args *args,
                                       polytap_network_job **job) {
    PT_REQUIRE(job, "the place for the job is null");
    *job = NULL;
    PT_REQUIRE(network, "the network is null");
    PT_REQUIRE(network->state == PT_FINISHED, "polytap_network_finish() has not %s",
               network->state == PT_BROKEN ? "succeeded" : "been called");
    const pt_graph *graph = &network->schedule.graph;
    polytap_network_args ours;
    PT_TRY(pt_read_network_args(graph, args, &ours));
    const size_t symbols = ours.symbols ? ours.symbol_count : 0;
    PT_REQUIRE(symbols >= (size_t)graph->symbols, "%zu symbols were given, but the network uses %d",
               symbols, graph->symbols);
    /* A job changes only the network's count of references and its packed weights. */
    PT_TRY(pt_prepare_job((polytap_network *)network, &network->schedule, &ours, job));
    for (int i = 0; i < graph->outputs; i++) {
        void *data = ours.outputs[i].data;
        ours.outputs[i] = (*job)->tensors[(*job)->given[graph->inputs + i]];
        ours.outputs[i].data = data;
    }
    args->workspace_size = (*job)->workspace_size;
    return POLYTAP_OK;
}

void polytap_network_job_destroy(polytap_network_job *job) {
    if (!job) return;
    pt_destroy_replays(job);
    for (int c = 0; c < job->call_count; c++) {
        if (job->calls[c].layer) polytap_job_destroy(job->calls[c].layer);
        else if (job->calls[c].work) job->network->backend->release(job->calls[c].work);
        polytap_job_destroy(job->calls[c].second_layer);
    }
    free(job->tensors);
    free(job->places);
    free(job->given);
    free(job->blocks);
    free(job->pieces);
    free(job->calls);
    polytap_network_destroy(job->network);
    free(job);
}
