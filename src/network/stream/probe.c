/* The network's own rules for shapes are run at a few batches and lengths. An axis that grows with
 * the length is time, and a node is refused if it does to time what no chunk could. */
#include "core/arithmetic.h"
#include "core/bounds.h"
#include "network/shapes.h"
#include "timing.h"

#include <stdlib.h>

/* The second has another length than the first, the third another batch, and the last both. */
static const struct {
    int64_t rows, frames;
} probes[PT_PROBES] = {{2, 1024}, {2, 1025}, {3, 1024}, {5, 4099}};

void pt_free_timing(pt_timing *t) {
    free(t->tracks);
    for (int p = 0; p < PT_PROBES; p++) free(t->tensors[p]), free(t->symbols[p]);
}

polytap_status pt_steady_number(const pt_timing *t, const pt_node *node, int64_t attribute,
                                int64_t *number) {
    for (int p = 0; p < PT_PROBES; p++) {
        int64_t found;
        pt_resolve(&(pt_sizing){t->graph, t->tensors[p], t->symbols[p]}, node, attribute, &found);
        if (p > 0 && found != *number)
            return pt_cannot_stream("one of its bounds depends on the length or the batch");
        *number = found;
    }
    return POLYTAP_OK;
}

static bool is_pool(const pt_node *node) {
    return pt_kind(node) == POLYTAP_NODE_MAX_POOL || pt_kind(node) == POLYTAP_NODE_AVG_POOL;
}

bool pt_slides_in_time(const pt_timing *t, const pt_node *node) {
    return (pt_is_convolution(node) || is_pool(node)) &&
           t->tracks[node->op.inputs[0]].time_axis >= 2;
}

/* ---- Axes ---- */

static polytap_status find_axes(const pt_timing *t, polytap_value v, pt_track *y) {
    const int64_t *first = t->tensors[0][v].sizes, *longer = t->tensors[1][v].sizes;
    *y = (pt_track){.batch_axis = PT_NO_AXIS,
                    .time_axis = PT_NO_AXIS,
                    .window = {.input = PT_NO_VALUE, .source = PT_NO_VALUE}};
    for (int a = 0; a < t->tensors[0][v].rank; a++) {
        const bool time = longer[a] != first[a], batch = t->tensors[2][v].sizes[a] != first[a];
        if (time && y->time_axis != PT_NO_AXIS)
            return pt_cannot_stream("it relates every moment to every other");
        if (batch && y->batch_axis != PT_NO_AXIS)
            return pt_cannot_stream("it mixes the rows of the batch");
        const int64_t rows = batch ? probes[0].rows : 1;
        if (batch) y->batch_axis = a;
        if (time) {
            y->time_axis = a;
            y->rate = (longer[a] - first[a]) / rows;
            y->extra = first[a] / rows - y->rate * probes[0].frames;
        }
        for (int p = 0; p < PT_PROBES; p++) {
            const int64_t cells = time ? y->rate * probes[p].frames + y->extra : 1;
            const int64_t size = time || batch ? cells * (batch ? probes[p].rows : 1) : first[a];
            if (t->tensors[p][v].sizes[a] != size || (time && y->rate <= 0))
                return pt_cannot_stream("its axis %d does not grow in step with the %s", a,
                                        batch && !time ? "batch" : "length");
        }
    }
    return POLYTAP_OK;
}

/* The product of the sizes before `axis`, with the batch if that shares the axis. */
static int64_t volume_before(const pt_timing *t, polytap_value v, int axis, bool of_time) {
    int64_t volume = of_time && t->tracks[v].batch_axis == axis ? probes[0].rows : 1;
    for (int a = 0; a < axis; a++) volume *= t->tensors[0][v].sizes[a];
    return volume;
}

/* In row-major order, each row and each moment must stay where it was. */
static bool reshape_keeps_axes(const pt_timing *t, polytap_value from, polytap_value to) {
    const pt_track *x = &t->tracks[from], *y = &t->tracks[to];
    return volume_before(t, from, x->batch_axis, false) ==
               volume_before(t, to, y->batch_axis, false) &&
           volume_before(t, from, x->time_axis, true) == volume_before(t, to, y->time_axis, true);
}

static polytap_status check_node(const pt_timing *t, polytap_value v) {
    const pt_node *node = &t->graph->nodes[v];
    const pt_track *x = &t->tracks[node->op.inputs[0]], *y = &t->tracks[v];
    bool timed = false, batched = false;
    for (size_t i = 0; i < node->op.input_count; i++) {
        const pt_track *input = &t->tracks[node->op.inputs[i]];
        timed |= input->time_axis != PT_NO_AXIS, batched |= input->batch_axis != PT_NO_AXIS;
        if (i > 0 && pt_is_convolution(node) &&
            (input->time_axis != PT_NO_AXIS || input->batch_axis != PT_NO_AXIS))
            return pt_cannot_stream("its weights are not constants");
    }
    if (pt_kind(node) == POLYTAP_NODE_ATTENTION && (timed || batched))
        return pt_cannot_stream("a stream has no attention");
    const bool norms_time = pt_kind(node) == POLYTAP_NODE_GROUP_NORM && x->time_axis > 0;
    if ((timed && y->time_axis == PT_NO_AXIS) || norms_time)
        return pt_cannot_stream("its result depends on the whole signal, or on one part alone");
    const bool needs_batch_first =
        pt_is_convolution(node) || is_pool(node) || pt_kind(node) == POLYTAP_NODE_GROUP_NORM;
    if ((batched && y->batch_axis == PT_NO_AXIS) || (needs_batch_first && x->batch_axis > 0))
        return pt_cannot_stream("it mixes the rows of the batch");
    if (pt_kind(node) != POLYTAP_NODE_EXPAND &&
        ((!timed && y->time_axis != PT_NO_AXIS) || (!batched && y->batch_axis != PT_NO_AXIS)))
        return pt_cannot_stream("its result depends on the place in the signal or in the batch");
    if (pt_kind(node) == POLYTAP_NODE_RESHAPE && !reshape_keeps_axes(t, node->op.inputs[0], v))
        return pt_cannot_stream("it folds time or the batch into another axis");
    return POLYTAP_OK;
}

/* ---- Probing ---- */

/* By how much the frame must grow for the node to give a whole number of cells for each. */
static int64_t growth_needed(const pt_timing *t, const pt_node *node) {
    const pt_track *x = &t->tracks[node->op.inputs[0]];
    int64_t stride = 1;
    if (pt_slides_in_time(t, node) && pt_kind(node) != POLYTAP_NODE_CONV_TRANSPOSE)
        stride = node->op.stride[x->time_axis - 2];
    if (pt_kind(node) == POLYTAP_NODE_SLICE && node->op.axis == x->time_axis)
        stride = node->op.stride[0];
    return stride / pt_gcd(x->rate, stride);
}

static polytap_status probe_node(const pt_timing *t, polytap_value v,
                                 const polytap_stream_options *options,
                                 const polytap_tensor *example) {
    const pt_node *node = &t->graph->nodes[v];
    for (int p = 0; p < PT_PROBES; p++) {
        polytap_tensor *y = &t->tensors[p][v];
        *y = pt_kind(node) == PT_NODE_INPUT ? *example : node->shape;
        if (pt_kind(node) == PT_NODE_INPUT)
            y->sizes[0] = probes[p].rows,
            y->sizes[options->time_axis] = probes[p].frames * t->frame;
        const pt_sizing sizing = {t->graph, t->tensors[p], t->symbols[p]};
        if (node->op.input_count > 0 && pt_infer_shape(&sizing, node, y) != POLYTAP_OK)
            return pt_cannot_stream("it fails at some lengths: %s", polytap_error_message());
    }
    PT_TRY(find_axes(t, v, &t->tracks[v]));
    return node->op.input_count > 0 ? check_node(t, v) : POLYTAP_OK;
}

/* Stops at the first node for which the frame is too small. */
static polytap_status probe_frame(const pt_timing *t, const polytap_stream_options *options,
                                  const polytap_tensor *example, int64_t *growth) {
    for (int p = 0; p < PT_PROBES && t->graph->symbols > 0; p++)
        PT_REQUIRE(options->symbols(options->context, probes[p].rows, probes[p].frames * t->frame,
                                    t->symbols[p], (size_t)t->graph->symbols) == 0,
                   "the function that gives the symbols failed");
    for (polytap_value v = 0; v < t->graph->count; v++) {
        const pt_node *node = &t->graph->nodes[v];
        *growth = node->op.input_count > 0 ? growth_needed(t, node) : 1;
        if (*growth > PT_MAX_WINDOW / t->frame)
            return pt_blame(node, pt_cannot_stream("a frame would need over 2^20 cells"));
        if (*growth > 1) break;
        PT_TRY(pt_blame(node, probe_node(t, v, options, example)));
    }
    return POLYTAP_OK;
}

polytap_status pt_probe(pt_timing *t, const polytap_stream_options *options,
                        const polytap_tensor *example) {
    const size_t values = (size_t)t->graph->count;
    t->tracks = calloc(values, sizeof *t->tracks);
    for (int p = 0; p < PT_PROBES; p++) {
        t->tensors[p] = calloc(values, sizeof **t->tensors);
        t->symbols[p] = calloc((size_t)t->graph->symbols + 1, sizeof **t->symbols);
        if (!t->tracks || !t->tensors[p] || !t->symbols[p]) return pt_out_of_memory("a stream");
    }
    t->frame = options->frame;
    for (int64_t growth = 1;; t->frame *= growth) {
        PT_TRY(probe_frame(t, options, example, &growth));
        if (growth == 1) return POLYTAP_OK;
    }
}
