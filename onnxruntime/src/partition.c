/* A region runs as one node, so no path may leave it and come back. Each node gets a stage: the
 * most times that a path to it goes from a claimed node to another kind. Such a detour always ends
 * in a later stage, so the claimed nodes of one stage that touch each other make a region.
 *
 * Giving a region back may let its neighbours join, so this repeats until all the regions stand. */
#include "partition.h"

#include "operators/operators.h"

typedef struct place {
    bool claimed, convolves; /* the latter for the whole region, in its leader */
    int stage;
    int leader; /* a node of the same region; a chain of them ends at the region's first node */
} place;

static int region_of(place *places, int n) {
    while (places[n].leader != n) n = places[n].leader = places[places[n].leader].leader;
    return n;
}

static int producer_of(const ep_node *node, int i) {
    return node->inputs[i] ? node->inputs[i]->producer : EP_NONE;
}

static void join(place *places, int a, int b) {
    a = region_of(places, a), b = region_of(places, b);
    const int first = a < b ? a : b;
    places[first].convolves = places[a].convolves || places[b].convolves;
    places[a].leader = places[b].leader = first;
}

static void find_regions(const ep_graph *graph, place *places) {
    for (int n = 0; n < graph->node_count; n++) {
        const ep_node *node = &graph->nodes[n];
        place *own = &places[n];
        *own = (place){own->claimed, own->claimed && ep_is_convolution(node), 0, n};
        for (int i = 0, p; i < node->input_count; i++) {
            if ((p = producer_of(node, i)) == EP_NONE) continue;
            const int stage = places[p].stage + (places[p].claimed && !own->claimed);
            if (stage > own->stage) own->stage = stage;
        }
        for (int i = 0, p; own->claimed && i < node->input_count; i++)
            if ((p = producer_of(node, i)) != EP_NONE && places[p].claimed &&
                places[p].stage == own->stage)
                join(places, p, n);
    }
}

/* A network has no integers, so a region can use a shape but not hand one out. */
static bool give_back_shapes(const ep_graph *graph, place *places) {
    bool changed = false;
    for (int n = 0; n < graph->node_count; n++) {
        const ep_node *node = &graph->nodes[n];
        for (int i = 0, p; i < node->input_count; i++) {
            if ((p = producer_of(node, i)) == EP_NONE || !places[p].claimed ||
                node->inputs[i]->type == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT ||
                region_of(places, p) == region_of(places, n))
                continue;
            places[p].claimed = false;
            changed = true;
        }
    }
    return changed;
}

static bool give_back_regions_without_convolution(const ep_graph *graph, place *places) {
    bool changed = false;
    for (int n = 0; n < graph->node_count; n++) {
        if (!places[n].claimed || places[region_of(places, n)].convolves) continue;
        places[n].claimed = false;
        changed = true;
    }
    return changed;
}

static OrtStatus *choose(const ep_graph *graph, bool everything, place *places) {
    for (int n = 0; n < graph->node_count; n++) {
        const char *owner;
        EP_TRY(ort->Node_GetEpName(graph->nodes[n].source, &owner));
        places[n].claimed = (!owner || !*owner) && ep_can_translate(&graph->nodes[n]);
    }
    do find_regions(graph, places);
    while (give_back_shapes(graph, places) ||
           (!everything && give_back_regions_without_convolution(graph, places)));
    return NULL;
}

static OrtStatus *claim(const ep_graph *graph, place *places, const OrtNode **members,
                        const OrtLogger *logger, OrtEpGraphSupportInfo *claims) {
    /* ONNX Runtime keeps the weights and lends them to each run, so they are never copied. */
    const OrtNodeFusionOptions options = {EP_API_VERSION, .drop_constant_initializers = false};
    int regions = 0, nodes = 0, convolutions = 0;
    for (int first = 0; first < graph->node_count; first++) {
        if (!places[first].claimed || places[first].leader != first) continue;
        size_t count = 0;
        for (int n = first; n < graph->node_count; n++) {
            if (region_of(places, n) != first) continue;
            members[count++] = graph->nodes[n].source;
            convolutions += ep_is_convolution(&graph->nodes[n]);
        }
        EP_TRY(
            ort->GetEpApi()->EpGraphSupportInfo_AddNodesToFuse(claims, members, count, &options));
        regions++;
        nodes += (int)count;
    }
    ep_log(logger, ORT_LOGGING_LEVEL_INFO,
           "takes %d of %d nodes, with %d convolutions, in %d regions", nodes, graph->node_count,
           convolutions, regions);
    return NULL;
}

static OrtStatus *partition(const ep_graph *graph, bool everything, const OrtLogger *logger,
                            OrtEpGraphSupportInfo *claims) {
    const size_t count = (size_t)graph->node_count + 1;
    place *places = calloc(count, sizeof *places);
    const OrtNode **members = (const OrtNode **)calloc(count, sizeof(OrtNode *));
    OrtStatus *status = NULL;
    if (!places || !members) status = ep_out_of_memory();
    else if (!(status = choose(graph, everything, places)))
        status = claim(graph, places, members, logger, claims);
    free(places);
    free((void *)members);
    return status;
}

OrtStatus *ep_claim_regions(const OrtGraph *graph, bool everything, const OrtLogger *logger,
                            OrtEpGraphSupportInfo *claims) {
    ep_graph copy;
    OrtStatus *status = ep_read_graph(graph, &copy);
    if (!status) status = partition(&copy, everything, logger, claims);
    ep_free_graph(&copy);
    return status;
}
