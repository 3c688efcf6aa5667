/* Making a stream from a network. */
#include "stream.h"

#include "core/arithmetic.h"
#include "core/bounds.h"
#include "core/tagged.h"
#include "core/tensor.h"
#include "history.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MOST_SLOTS = 1 << 16, ALIGNMENT = 256 };

static const pt_node *find_node(const pt_graph *graph, int kind) {
    const pt_node *node = graph->nodes;
    while (pt_kind(node) != kind) node++;
    return node;
}

/* ---- Options ---- */

static polytap_status check_options(const pt_graph *graph, const polytap_stream_options *options) {
    if (graph->inputs != 1 || graph->outputs != 1)
        return pt_fail(POLYTAP_UNSUPPORTED,
                       "a stream has one input and one output, but the network has %d and %d",
                       graph->inputs, graph->outputs);
    PT_REQUIRE(options->slots >= 1 && options->slots <= MOST_SLOTS,
               "slots is %" PRId64 ", outside 1 to %d", options->slots, MOST_SLOTS);
    PT_REQUIRE(options->frame >= 1 && options->frame <= PT_MAX_WINDOW,
               "frame is %" PRId64 ", outside 1 to 2^20", options->frame);
    PT_REQUIRE(options->symbols || graph->symbols == 0,
               "the network uses %d symbols, but no function gives them", graph->symbols);
    return POLYTAP_OK;
}

/* Fixes every size of the input but the batch and the length. */
static polytap_status describe_input(const pt_graph *graph, polytap_stream_options *options,
                                     polytap_tensor *x) {
    const polytap_tensor *declared = &find_node(graph, PT_NODE_INPUT)->shape;
    const int time = options->time_axis + (options->time_axis < 0 ? declared->rank : 0);
    PT_REQUIRE(time >= 1 && time < declared->rank,
               "the time axis is %d, but the input is %s, with the batch first", options->time_axis,
               pt_shape_text(declared).text);
    options->time_axis = time;
    *x = *declared;
    for (int a = 0; a < x->rank; a++) {
        const bool open = declared->sizes[a] == POLYTAP_ANY_SIZE, varies = a == 0 || a == time;
        PT_REQUIRE(open || !varies, "the input is %s, but its axis %d must have any size",
                   pt_shape_text(declared).text, a);
        if (!open || varies) continue;
        x->sizes[a] = options->sizes[a];
        PT_REQUIRE(x->sizes[a] >= 1 && x->sizes[a] <= PT_MAX_AXIS,
                   "the input is %s, so sizes[%d] must fix that axis, but it is %" PRId64,
                   pt_shape_text(declared).text, a, x->sizes[a]);
    }
    return POLYTAP_OK;
}

/* ---- State ---- */

/* A history's state has two copies for each slot in place of the batch, and its kept cells in place
 * of time. */
static polytap_status lay_out_state(const polytap_stream *s, const pt_node *history) {
    polytap_tensor *state = &s->schedule.graph.nodes[history->op.inputs[1]].shape;
    const pt_order order = pt_history_order(s->network->backend, history, state, state);
    *state = polytap_dense_tensor(NULL, state->dtype, state->rank, state->sizes);
    state->sizes[history->op.axes[0]] = 2 * s->slots;
    state->sizes[history->op.axis] = pt_greater(history->op.start, 1);
    PT_TRY(pt_check_volume("its history", state->sizes, state->rank));
    pt_lay_out(state, order, 1);
    return POLYTAP_OK;
}

/* Returns the bytes in all. Sets the pointers too, once there is memory. */
static size_t place_states(polytap_stream *s, size_t offset) {
    const pt_graph *graph = &s->schedule.graph;
    for (const pt_node *node = graph->nodes; node < graph->nodes + graph->count; node++) {
        if (pt_kind(node) != PT_NODE_HISTORY) continue;
        polytap_tensor *state = &graph->nodes[node->op.inputs[1]].shape;
        if (s->state) state->data = s->state + offset;
        offset += (size_t)pt_round_up((int64_t)polytap_tensor_bytes(state), ALIGNMENT);
    }
    return offset;
}

/* Only the clocks are cleared: no history is read before it has been written. */
static polytap_status allocate_state(polytap_stream *s) {
    const polytap_device device = s->network->options.device;
    const pt_graph *graph = &s->schedule.graph;
    for (const pt_node *node = graph->nodes; node < graph->nodes + graph->count; node++)
        if (pt_kind(node) == PT_NODE_HISTORY) PT_TRY(pt_blame(node, lay_out_state(s, node)));
    const size_t head =
        ALIGNMENT + (size_t)pt_round_up(s->slots * (int64_t)sizeof *s->clocks, ALIGNMENT);
    s->info.state_bytes = place_states(s, head);
    PT_TRY(polytap_alloc(device, s->info.state_bytes, (void **)&s->state));
    place_states(s, head);
    s->clocks = (int64_t *)(s->state + ALIGNMENT);

    void *zeros = calloc(head, 1);
    s->known = calloc((size_t)s->slots, sizeof *s->known);
    for (int64_t slot = 0; s->known && slot < s->slots; slot++) s->known[slot].fresh = true;
    const polytap_status status = zeros && s->known ? polytap_copy(device, s->state, zeros, head)
                                                    : pt_out_of_memory("a stream's slots");
    free(zeros);
    return status;
}

/* ---- Streams ---- */

static polytap_status build(polytap_stream *s, pt_timing *timing, polytap_stream_options *options) {
    const pt_graph *graph = timing->graph;
    const pt_backend *backend = s->network->backend;
    PT_TRY(check_options(graph, options));
    PT_TRY(describe_input(graph, options, &s->input));
    PT_TRY(pt_probe(timing, options, &s->input));
    PT_TRY(pt_find_delays(timing));
    s->sizes = calloc(2 * (size_t)graph->count + 1, sizeof *s->sizes);
    if (!s->sizes) return pt_out_of_memory("a stream");
    PT_TRY(pt_unroll(timing, &s->schedule.graph, s->sizes));

    const ptrdiff_t output = find_node(graph, PT_NODE_OUTPUT) - graph->nodes;
    const pt_track *y = &timing->tracks[output];
    s->output = timing->tensors[0][output];
    s->time_axis = options->time_axis;
    s->slots = options->slots;
    s->info = (polytap_stream_info){.frame = timing->frame,
                                    .ratio = y->rate,
                                    .delay = y->delay,
                                    .tail = y->delay + y->extra,
                                    .first_chunk = timing->first_chunk,
                                    .batch_axis = y->batch_axis,
                                    .time_axis = y->time_axis};
    PT_TRY(allocate_state(s));
    s->schedule.is_chunk = true;
    PT_TRY(pt_make_tasks(&s->schedule, &backend->fusion));
    return backend->prepare_tick ? backend->prepare_tick(&s->network->options, &s->tick)
                                 : POLYTAP_OK;
}

polytap_status polytap_stream_create(const polytap_network *network,
                                     const polytap_stream_options *options,
                                     polytap_stream **stream) {
    PT_REQUIRE(stream, "the place for the stream is null");
    *stream = NULL;
    PT_REQUIRE(network, "the network is null");
    PT_REQUIRE(network->state == PT_FINISHED, "the network is not finished");
    polytap_stream_options ours = POLYTAP_STREAM_OPTIONS_INIT;
    if (options)
        PT_TRY(
            pt_read_tagged("options", options, PT_FIRST_STREAM_OPTIONS_SIZE, &ours, sizeof ours));
    polytap_stream *made = calloc(1, sizeof *made);
    if (!made) return pt_out_of_memory("a stream");
    atomic_init(&made->references, 1);
    pthread_mutex_init(&made->lock, NULL);
    made->network = (polytap_network *)network; /* only its count of references changes */
    atomic_fetch_add(&made->network->references, 1);

    pt_timing timing = {.graph = &network->schedule.graph};
    const polytap_status status = build(made, &timing, &ours);
    pt_free_timing(&timing);
    if (status == POLYTAP_OK) *stream = made;
    else polytap_stream_destroy(made);
    return status;
}

void polytap_stream_destroy(polytap_stream *stream) {
    if (!stream || atomic_fetch_sub(&stream->references, 1) > 1) return;
    if (stream->tick) stream->network->backend->release(stream->tick);
    pt_free_schedule(&stream->schedule);
    polytap_free(stream->network->options.device, stream->state);
    polytap_network_destroy(stream->network);
    pthread_mutex_destroy(&stream->lock);
    free(stream->sizes);
    free(stream->known);
    free(stream);
}

polytap_status polytap_stream_query(const polytap_stream *stream, polytap_stream_info *info) {
    PT_REQUIRE(stream, "the stream is null");
    return pt_write_tagged("info", info, PT_FIRST_STREAM_INFO_SIZE, &stream->info, sizeof *info);
}
