/* The graph for one chunk has the network's nodes, but each window reads a history and pads nothing
 * along time, and every value is exactly rate * frames cells long. */
#include "core/history.h"
#include "core/steps.h"
#include "network/rules/rewrite.h"
#include "timing.h"

#include <stdlib.h>

typedef struct unroller {
    const pt_timing *timing;
    pt_rewrite r;
    polytap_value rows;
    polytap_value *renamed, *histories; /* of each value; the second is 0 until it is needed */
    pt_chunk_size *sizes;
    int size_count;
} unroller;

/* ---- Histories ---- */

static polytap_value emit_history(unroller *u, const pt_window *w, int64_t kept, int64_t length) {
    const pt_track *x = &u->timing->tracks[w->source];
    pt_node state = {.op.kind = (polytap_node_kind)PT_NODE_CONSTANT,
                     .shape = u->timing->tensors[0][w->source],
                     .index = -1};
    polytap_value slots = 0;
    if (u->r.status == POLYTAP_OK) u->r.status = pt_append_node(u->r.to, &state, &slots);
    return pt_emit(&u->r, (polytap_node){.kind = (polytap_node_kind)PT_NODE_HISTORY,
                                         PT_INPUTS(u->renamed[w->source], slots, u->rows),
                                         .axis = x->time_axis,
                                         .axes = {x->batch_axis},
                                         .start = kept,
                                         .size = length,
                                         .padding_mode = w->mode,
                                         .values = {w->fill},
                                         .stride = {x->rate},
                                         .padding = {x->delay},
                                         .output_padding = {x->extra}});
}

/* A chunk's layer has few blocks, and each would apply the step to all that it loads. So a costly
 * step is better off in a pass before the history, unless a residual shares that history. */
static bool applies_step_first(const pt_timing *t, const pt_window *w) {
    enum { COSTLY = 12 }; /* instructions */
    return w->source != w->input && t->tracks[w->source].sharers == 1 &&
           pt_pointwise_by_kind(t->graph->nodes[w->input].op.step)->instructions >= COSTLY;
}

/* The window's input, with *kept cells before the chunk. */
static polytap_value extend(unroller *u, const pt_window *w, int64_t *kept) {
    *kept = w->kept;
    if (w->source == PT_NO_VALUE) return u->renamed[w->input];
    if (!pt_shares_history(w)) return emit_history(u, w, *kept, 0);
    if (applies_step_first(u->timing, w))
        return emit_history(u, &(pt_window){.source = w->input}, *kept, 0);
    *kept = u->timing->tracks[w->source].shared_kept;
    polytap_value *history = &u->histories[w->source];
    if (!*history) *history = emit_history(u, w, *kept, 0);
    if (w->source == w->input) return *history;

    polytap_node step = u->timing->graph->nodes[w->input].op;
    polytap_value inputs[1 + PT_STEP_PARAMETERS] = {*history};
    for (size_t i = 1; i < step.input_count; i++) inputs[i] = u->renamed[step.inputs[i]];
    step.inputs = inputs;
    return pt_emit(&u->r, step);
}

static polytap_value crop(unroller *u, polytap_value v, int axis, int64_t start, int64_t end,
                          int64_t stride) {
    if (start == 0 && end == 0 && stride == 1) return v;
    return pt_emit(&u->r, (polytap_node){.kind = POLYTAP_NODE_SLICE,
                                         PT_INPUTS(v),
                                         .axis = axis,
                                         .start = start,
                                         .end = end > 0 ? -end : INT64_MAX,
                                         .stride = {stride}});
}

/* Just the cells that the window reads. */
static polytap_value view(unroller *u, const pt_window *w, int64_t stride) {
    int64_t kept;
    const polytap_value v = extend(u, w, &kept);
    return crop(u, v, u->timing->tracks[w->input].time_axis, kept - w->back, w->unread, stride);
}

static polytap_value delayed(unroller *u, polytap_value v, int64_t delay) {
    const pt_track *x = &u->timing->tracks[v];
    if (x->time_axis == PT_NO_AXIS || x->delay == delay) return u->renamed[v];
    const int64_t cells = delay - x->delay;
    return view(u, &(pt_window){.input = v, .source = v, .back = cells, .unread = cells}, 1);
}

/* ---- Attributes ---- */

static int64_t chunk_size(unroller *u, polytap_value v, int axis) {
    const pt_track *y = &u->timing->tracks[v];
    const bool time = axis == y->time_axis, batch = axis == y->batch_axis;
    if (!time && !batch) return u->timing->tensors[0][v].sizes[axis];
    u->sizes[u->size_count] = (pt_chunk_size){time ? y->rate : 1, time, batch};
    return POLYTAP_SYMBOL(u->size_count++);
}

/* The network's symbols are for the whole signal, so none can stay. */
static polytap_status settle_attributes(unroller *u, polytap_value v, polytap_node *op) {
    const pt_timing *t = u->timing;
    const pt_node *node = &t->graph->nodes[v];
    const pt_track *y = &t->tracks[v];
    if (op->kind == POLYTAP_NODE_RESHAPE || op->kind == POLYTAP_NODE_EXPAND)
        for (int a = 0; a < op->axis_count; a++) op->sizes[a] = chunk_size(u, v, a);
    for (int a = 0; a < 3; a++)
        if (a + 2 != y->time_axis)
            PT_TRY(pt_steady_number(t, node, op->padding_end[a], &op->padding_end[a]));
    if (op->kind == POLYTAP_NODE_SLICE && op->axis == y->batch_axis) op->end = INT64_MAX;
    if (op->axis == y->time_axis && y->window.input != PT_NO_VALUE) return POLYTAP_OK;
    PT_TRY(pt_steady_number(t, node, op->start, &op->start));
    PT_TRY(pt_steady_number(t, node, op->end, &op->end));
    return pt_steady_number(t, node, op->size, &op->size);
}

/* ---- Nodes ---- */

/* A convolution crops as it reads, so that its input keeps its alignment. */
static polytap_value convolve(unroller *u, const pt_track *y, polytap_node op,
                              polytap_value *inputs) {
    const pt_timing *t = u->timing;
    const int a = y->time_axis - 2;
    int64_t kept;
    inputs[0] = extend(u, &y->window, &kept);
    if (op.kind == POLYTAP_NODE_CONV) {
        op.padding[a] = y->window.back - kept;
        op.padding_end[a] = -y->window.unread;
        if (u->r.node.shape.rank == 3) op.padding_mode = POLYTAP_PAD_ZEROS;
        return pt_emit(&u->r, op);
    }
    const int64_t kernel = t->tensors[0][u->r.node.op.inputs[1]].sizes[2 + a];
    const int64_t reach = (kernel - 1) * op.dilation[a] + 1;
    op.padding[a] += (t->tracks[y->window.input].delay + kept) * op.stride[a] - y->delay;
    op.padding_end[a] = (kept - 1) * op.stride[a] + reach - op.padding[a];
    op.output_padding[a] = 0;
    return pt_emit(&u->r, op);
}

static polytap_value upsample(unroller *u, const pt_track *y, polytap_node op) {
    const int64_t factor = y->rate / u->timing->tracks[y->window.input].rate;
    const int64_t halo = op.interpolation == POLYTAP_LINEAR ? factor : 0;
    op.size = 0;
    op.values[0] = (double)factor;
    return crop(u, pt_emit(&u->r, op), y->time_axis, halo, halo, 1);
}

/* A last history gives silence until the signal starts, and cuts a flush to its length. */
static polytap_value output(unroller *u, const pt_window *w) {
    const polytap_value v = w->source == PT_NO_VALUE
                                ? u->renamed[w->input]
                                : emit_history(u, w, w->kept, POLYTAP_SYMBOL(0));
    if (u->r.status == POLYTAP_OK) u->r.status = pt_append_output(u->r.to, v);
    return v;
}

static polytap_value emit_node(unroller *u, const pt_track *y, polytap_node op,
                               polytap_value *inputs) {
    const pt_window *w = &y->window;
    for (size_t i = 0; i < op.input_count; i++)
        inputs[i] =
            w->input == PT_NO_VALUE ? delayed(u, op.inputs[i], y->delay) : u->renamed[op.inputs[i]];
    op.inputs = inputs;
    if (w->input == PT_NO_VALUE) return pt_emit(&u->r, op);
    if (pt_kind(&u->r.node) == PT_NODE_OUTPUT) return output(u, w);
    if (pt_is_convolution(&u->r.node)) return convolve(u, y, op, inputs);
    inputs[0] = view(u, w, op.kind == POLYTAP_NODE_SLICE ? op.stride[0] : 1);
    if (op.kind == POLYTAP_NODE_PAD || op.kind == POLYTAP_NODE_SLICE) return inputs[0];
    if (op.kind == POLYTAP_NODE_UPSAMPLE) return upsample(u, y, op);
    if (op.kind != POLYTAP_NODE_RESHAPE)
        op.padding[y->time_axis - 2] = op.padding_end[y->time_axis - 2] = 0;
    return pt_emit(&u->r, op);
}

static polytap_status unroll_node(unroller *u, polytap_value v) {
    const pt_track *y = &u->timing->tracks[v];
    pt_node node = u->r.node = u->timing->graph->nodes[v];
    if (pt_kind(&node) == PT_NODE_INPUT) {
        node.shape = u->timing->tensors[0][v];
        node.shape.sizes[y->batch_axis] = node.shape.sizes[y->time_axis] = POLYTAP_ANY_SIZE;
    }
    if (node.op.input_count == 0) return pt_append_node(u->r.to, &node, &u->renamed[v]);
    PT_TRY(settle_attributes(u, v, &node.op));
    polytap_value *inputs = calloc(node.op.input_count, sizeof *inputs);
    if (!inputs) return pt_out_of_memory("a node");
    u->renamed[v] = emit_node(u, y, node.op, inputs);
    free(inputs);
    return u->r.status;
}

polytap_status pt_unroll(const pt_timing *timing, pt_graph *chunk, pt_chunk_size *sizes) {
    const pt_graph *graph = timing->graph;
    polytap_value *values = calloc(2 * (size_t)graph->count, sizeof *values);
    if (!values) return pt_out_of_memory("a stream");
    unroller u = {timing, {.to = chunk}, 0, values, values + graph->count, sizes, 1};
    const pt_node rows = {
        .op = {.kind = (polytap_node_kind)PT_NODE_INPUT, .name = "slots"},
        .shape = {.rank = 2, .sizes = {POLYTAP_ANY_SIZE, sizeof(pt_turn) / sizeof(float)}},
        .origin = PT_FROM_INPUTS,
        .index = 1};
    chunk->inputs = 2;
    polytap_status status = pt_append_node(chunk, &rows, &u.rows);
    for (polytap_value v = 0; v < graph->count && status == POLYTAP_OK; v++)
        status = pt_blame(&graph->nodes[v], unroll_node(&u, v));
    free(values);
    chunk->symbols = u.size_count;
    return status == POLYTAP_OK ? pt_prune(chunk) : status;
}
