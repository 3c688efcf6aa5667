/* Each value gets the least delay at which all that its cells read has arrived.
 *
 * Take a centred kernel of 7 taps on an input that is on time. Output j reads inputs j - 3 to
 * j + 3, so it is 3 cells late, and a chunk's first output looks 6 cells back. A residual that is
 * added to it must wait 3 cells too. */
#include "core/arithmetic.h"
#include "core/bounds.h"
#include "timing.h"

#include <math.h>

/* ---- Histories ---- */

static bool keeps_zeros(const pt_timing *t, const pt_node *node) {
    if (pt_kind(node) != POLYTAP_NODE_POINTWISE) return false;
    if (node->op.input_count > 1 && node->op.step != POLYTAP_STEP_SNAKE &&
        node->op.step != POLYTAP_STEP_LEAKY_RELU)
        return false;
    for (int i = 1; i < (int)node->op.input_count; i++)
        if (pt_input(t->graph, node, i)->origin != PT_FROM_CONSTANTS) return false;
    switch (node->op.step) {
    case POLYTAP_STEP_RELU:
    case POLYTAP_STEP_LEAKY_RELU:
    case POLYTAP_STEP_ELU:
    case POLYTAP_STEP_TANH:
    case POLYTAP_STEP_SILU:
    case POLYTAP_STEP_GELU:
    case POLYTAP_STEP_GELU_TANH:
    case POLYTAP_STEP_MISH:
    case POLYTAP_STEP_HARDSWISH:
    case POLYTAP_STEP_SNAKE: return node->shape.rank == pt_input(t->graph, node, 0)->shape.rank;
    default: return false;
    }
}

/* An activation of a value with other users cannot join that value's producer. If it leaves zeros
 * as they are, the history goes above it: it then joins the window's loader, and a residual shares
 * the history. */
static polytap_value hoisted(const pt_timing *t, polytap_value v) {
    const pt_node *node = &t->graph->nodes[v];
    if (node->users > 1 || !keeps_zeros(t, node)) return v;
    return pt_input(t->graph, node, 0)->users > 1 ? node->op.inputs[0] : v;
}

static polytap_status keep(const pt_timing *t, pt_window *w) {
    pt_track *x = &t->tracks[w->source];
    w->kept = pt_greater(w->kept, pt_greater(w->back, 0));
    if (x->batch_axis == PT_NO_AXIS || x->batch_axis == x->time_axis)
        return pt_cannot_stream("it must remember a value that has no axis for the batch alone");
    if (w->kept > PT_MAX_PADDING) return pt_cannot_stream("it must remember over 2^30 cells");
    if (!pt_shares_history(w)) return POLYTAP_OK;
    x->shared_kept = pt_greater(x->shared_kept, w->kept);
    x->sharers++;
    return POLYTAP_OK;
}

static polytap_status remember(const pt_timing *t, pt_window *w) {
    w->source = pt_shares_history(w) ? hoisted(t, w->input) : w->input;
    return keep(t, w);
}

/* A plain delay, for a node that needs `input` later than it comes. */
static polytap_status hold_back(const pt_timing *t, polytap_value input, int64_t delay) {
    const int64_t cells = delay - t->tracks[input].delay;
    if (cells == 0 || t->tracks[input].time_axis == PT_NO_AXIS) return POLYTAP_OK;
    return keep(t, &(pt_window){.source = input, .back = cells});
}

/* ---- Windows ---- */

/* Output j reads `reach` cells from stride * j - padding on. */
typedef struct taps {
    int64_t reach, stride, padding;
} taps;

/* If a value is cropped at its end, its latest cells turn out to be padding when the signal stops.
 * A window that reads such padding must wait until they are certain. */
static int64_t certain_delay(const pt_track *x, bool pads_end) {
    return pads_end ? pt_greater(x->delay, -x->extra) : x->delay;
}

static int64_t end_padding(const pt_track *x, const pt_track *y, taps k) {
    return (y->extra - 1) * k.stride + k.reach - k.padding - x->extra;
}

/* The window's input, mode and fill are set. */
static polytap_status slide(pt_timing *t, pt_track *y, taps k) {
    pt_window *w = &y->window;
    const pt_track *x = &t->tracks[w->input];
    const int64_t end = end_padding(x, y, k), certain = certain_delay(x, end > 0);
    const bool pads = k.padding > 0 || end > 0;
    if (!pads) w->mode = POLYTAP_PAD_ZEROS, w->fill = 0;
    if (w->mode == POLYTAP_PAD_CIRCULAR)
        return pt_cannot_stream("circular padding starts a signal with its end");
    const bool copies = w->mode != POLYTAP_PAD_ZEROS, reflects = w->mode == POLYTAP_PAD_REFLECT;
    if (copies) w->fill = 0;
    y->delay = pt_ceil_div(pt_greater(certain + k.reach - k.stride - k.padding, 0), k.stride);

    /* The first output waits for the cell that its padding copies. A causal model would lose its
     * delay of 0 by that, so its first chunk must hold the cell instead. */
    if (copies && k.padding > 0) {
        const int64_t frames = pt_ceil_div((reflects ? k.padding : 0) + 1 + certain, x->rate);
        if (y->delay == 0 && certain == 0 && end <= 0) {
            t->first_chunk = pt_greater(t->first_chunk, frames);
            w->fill = NAN;
        } else y->delay = pt_greater(y->delay, (frames - 1) * y->rate);
    }
    w->back = y->delay * k.stride + k.padding - x->delay;
    w->unread = w->back - (k.reach - k.stride);
    if (copies && end > 0) w->kept = (reflects ? end : 0) + 1 - x->extra - x->delay;
    return pads || w->back > 0 ? remember(t, w) : POLYTAP_OK;
}

/* Input i meets tap k at output stride * i + k - padding. */
static polytap_status scatter(const pt_timing *t, pt_track *y, taps k) {
    const pt_track *x = &t->tracks[y->window.input];
    const bool pads_end = y->extra + k.padding > x->extra * k.stride;
    y->delay = pt_greater(certain_delay(x, pads_end) * k.stride + k.padding, 0);
    y->window.back = (y->delay - k.padding + k.reach - 1) / k.stride - x->delay;
    return pads_end || k.padding < 0 || y->window.back > 0 ? remember(t, &y->window) : POLYTAP_OK;
}

static polytap_status take_padding(const pt_timing *t, const pt_node *pad, pt_window *w, taps *k) {
    w->input = pad->op.inputs[0];
    w->mode = pad->op.padding_mode;
    w->fill = pad->op.values[0];
    return pt_steady_number(t, pad, pad->op.start, &k->padding);
}

static polytap_status convolve(pt_timing *t, const pt_node *node, pt_track *y) {
    const polytap_node *op = &node->op;
    const int a = y->time_axis - 2;
    const int64_t kernel = t->tensors[0][op->inputs[1]].sizes[2 + a];
    taps k = {(kernel - 1) * op->dilation[a] + 1, op->stride[a], op->padding[a]};
    if (op->kind == POLYTAP_NODE_CONV_TRANSPOSE) return scatter(t, y, k);
    y->window.mode = op->padding_mode;

    /* A pad that the convolution could not take, for its mode or its fill, still costs no delay. */
    const pt_node *pad = pt_input(t->graph, node, 0);
    if (pt_kind(pad) == POLYTAP_NODE_PAD && pad->op.axis == y->time_axis && k.padding == 0 &&
        op->padding_end[a] == 0)
        PT_TRY(take_padding(t, pad, &y->window, &k));
    return slide(t, y, k);
}

static polytap_status pool(pt_timing *t, const polytap_node *op, pt_track *y) {
    const int a = y->time_axis - 2;
    const taps k = {(op->window[a] - 1) * op->dilation[a] + 1, op->stride[a], op->padding[a]};
    const int64_t end = end_padding(&t->tracks[op->inputs[0]], y, k);
    if (op->kind == POLYTAP_NODE_MAX_POOL) y->window.fill = -INFINITY;
    else if (op->padding_counts ? end > op->padding_end[a] : k.padding > 0 || end > 0)
        return pt_cannot_stream("it divides by fewer cells at the signal's ends");
    return slide(t, y, k);
}

/* Linear interpolation reads one neighbour on each side, and repeats the cells at the ends. */
static polytap_status upsample(const pt_timing *t, const polytap_node *op, pt_track *y) {
    const pt_track *x = &t->tracks[op->inputs[0]];
    const int64_t factor = y->rate / x->rate;
    if (y->rate != factor * x->rate || y->extra != factor * x->extra ||
        (op->values[0] != 0 && op->values[0] != (double)factor) ||
        op->interpolation == POLYTAP_LINEAR_ALIGN_CORNERS)
        return pt_cannot_stream("it needs a whole factor, and corners that are not aligned");
    y->delay = x->delay * factor;
    if (op->interpolation != POLYTAP_LINEAR) return POLYTAP_OK;
    const int64_t certain = certain_delay(x, true);
    y->delay = (certain + 1) * factor;
    y->window.mode = POLYTAP_PAD_REPLICATE;
    y->window.back = certain + 2 - x->delay;
    y->window.unread = y->window.back - 2;
    return remember(t, &y->window);
}

/* A plain crop costs no work: the cells before its start become junk. */
static polytap_status slice(pt_timing *t, const pt_node *node, pt_track *y) {
    int64_t start = 0;
    PT_TRY(pt_steady_number(t, node, node->op.start, &start));
    if (start < 0 || (node->op.end >= 0 && node->op.end < PT_MAX_AXIS))
        return pt_cannot_stream("it keeps only a part of a long signal");
    return slide(t, y, (taps){1, node->op.stride[0], -start});
}

/* ---- Nodes ---- */

/* A reshape may gather several cells into one, and the delay must be a whole number of those. */
static polytap_status reshape(const pt_timing *t, polytap_value input, pt_track *y) {
    const pt_track *x = &t->tracks[input];
    const int64_t common = pt_gcd(x->rate, y->rate), from = x->rate / common;
    const int64_t delay = pt_round_up(x->delay, from);
    y->delay = delay / from * (y->rate / common);
    y->window.back = y->window.unread = delay - x->delay;
    if (delay > x->delay) y->window.source = input;
    return hold_back(t, input, delay);
}

static polytap_status align_inputs(const pt_timing *t, const polytap_node *op, pt_track *y) {
    y->window.input = PT_NO_VALUE;
    for (size_t i = 0; i < op->input_count; i++)
        y->delay = pt_greater(y->delay, t->tracks[op->inputs[i]].delay);
    for (size_t i = 0; i < op->input_count; i++) PT_TRY(hold_back(t, op->inputs[i], y->delay));
    return POLYTAP_OK;
}

/* Cells that a crop might yet remove are held back. */
static polytap_status output(const pt_timing *t, pt_track *y) {
    const pt_track *x = &t->tracks[y->window.input];
    if (x->batch_axis == PT_NO_AXIS || x->batch_axis == x->time_axis)
        return pt_cannot_stream("it has no axis for the batch alone");
    y->delay = certain_delay(x, true);
    y->window.back = y->window.kept = y->delay - x->delay;
    if (y->delay > 0 || y->extra > 0) y->window.source = y->window.input;
    return POLYTAP_OK;
}

static polytap_status find_delay(pt_timing *t, const pt_node *node, pt_track *y) {
    const polytap_node *op = &node->op;
    y->window.input = op->inputs[0];
    if (pt_slides_in_time(t, node))
        return pt_is_convolution(node) ? convolve(t, node, y) : pool(t, op, y);
    if (pt_kind(node) == PT_NODE_OUTPUT) return output(t, y);
    if (op->kind == POLYTAP_NODE_RESHAPE) return reshape(t, op->inputs[0], y);
    const bool has_axis = op->kind >= POLYTAP_NODE_PAD && op->kind <= POLYTAP_NODE_UPSAMPLE;
    if (!has_axis || op->axis != y->time_axis) return align_inputs(t, op, y);
    if (op->axis == y->batch_axis) return pt_cannot_stream("it mixes the rows of the batch");
    taps k = {1, 1, 0};
    switch (op->kind) {
    case POLYTAP_NODE_PAD: PT_TRY(take_padding(t, node, &y->window, &k)); return slide(t, y, k);
    case POLYTAP_NODE_SLICE: return slice(t, node, y);
    case POLYTAP_NODE_UPSAMPLE: return upsample(t, op, y);
    default: return pt_cannot_stream("it joins signals end to end");
    }
}

polytap_status pt_find_delays(pt_timing *t) {
    t->first_chunk = 1;
    for (polytap_value v = 0; v < t->graph->count; v++) {
        const pt_node *node = &t->graph->nodes[v];
        if (t->tracks[v].time_axis == PT_NO_AXIS && pt_kind(node) == PT_NODE_OUTPUT)
            return pt_blame(node, pt_cannot_stream("it does not depend on the input"));
        if (t->tracks[v].time_axis != PT_NO_AXIS && node->op.input_count > 0)
            PT_TRY(pt_blame(node, find_delay(t, node, &t->tracks[v])));
    }
    return POLYTAP_OK;
}
