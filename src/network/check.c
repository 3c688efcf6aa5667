#include "check.h"

#include "core/bounds.h"
#include "core/error.h"
#include "core/layer.h"
#include "core/problem.h"
#include "core/steps.h"
#include "shapes.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

polytap_status pt_check_value(const pt_graph *graph, const char *name, polytap_value value) {
    PT_REQUIRE(value >= 0 && value < graph->count &&
                   pt_kind(&graph->nodes[value]) != PT_NODE_OUTPUT,
               "%s is %d, which is not a value of this network so far", name, value);
    return POLYTAP_OK;
}

static polytap_status check_inputs(const pt_graph *graph, const polytap_node *op) {
    size_t least = 1, most = 1;
    switch (op->kind) {
    case POLYTAP_NODE_CONV:
    case POLYTAP_NODE_CONV_TRANSPOSE: least = 2, most = 3; break;
    case POLYTAP_NODE_CONV_WEIGHT_GRADIENT:
    case POLYTAP_NODE_MATMUL: least = most = 2; break;
    case POLYTAP_NODE_ATTENTION: least = most = 3; break;
    case POLYTAP_NODE_CONCATENATE: most = POLYTAP_MAX_NODES; break;
    case POLYTAP_NODE_POINTWISE:
        PT_REQUIRE(pt_pointwise_by_kind(op->step), "step %d is not a pointwise step",
                   (int)op->step);
        most += (size_t)pt_pointwise_by_kind(op->step)->parameters;
        break;
    default: break;
    }
    PT_REQUIRE(op->input_count >= least && op->input_count <= most,
               "it has %zu inputs, but takes at %s %zu", op->input_count,
               op->input_count < least ? "least" : "most", op->input_count < least ? least : most);
    PT_REQUIRE(op->inputs, "`inputs` is null, but input_count is %zu", op->input_count);
    for (size_t i = 0; i < op->input_count; i++)
        PT_TRY(pt_check_value(graph, "an input", op->inputs[i]));
    return POLYTAP_OK;
}

static polytap_status check_axis(int axis, int rank) {
    PT_REQUIRE(axis >= 0 && axis < rank, "axis %d is not one of the input's, 0 to %d", axis,
               rank - 1);
    return POLYTAP_OK;
}

static polytap_status check_axes(const polytap_node *op, int rank) {
    PT_REQUIRE(op->axis_count >= 1 && op->axis_count <= rank,
               "axis_count is %d, but the input has %d axes", op->axis_count, rank);
    unsigned seen = 0;
    for (int i = 0; i < op->axis_count; i++) {
        PT_TRY(check_axis(op->axes[i], rank));
        PT_REQUIRE(!(seen >> op->axes[i] & 1), "axis %d is named twice", op->axes[i]);
        seen |= 1U << op->axes[i];
    }
    return POLYTAP_OK;
}

/* A number from `least` on, or something that stands for one. */
static polytap_status check_size(const char *name, int64_t size, int64_t least, int rank) {
    if (pt_is_number(size)) return pt_check_range(name, &size, 1, least, PT_MAX_AXIS);
    PT_REQUIRE(size > INT64_MIN, "%s is %" PRId64, name, size);
    return size < POLYTAP_SYMBOL(0) ? check_axis((int)(size - POLYTAP_SIZE_OF_AXIS(0)), rank)
                                    : POLYTAP_OK;
}

static polytap_status check_sizes(const polytap_node *op, int rank) {
    PT_REQUIRE(op->axis_count >= 1 && op->axis_count <= POLYTAP_MAX_RANK,
               "axis_count is %d, outside 1 to %d", op->axis_count, POLYTAP_MAX_RANK);
    int inferred = 0;
    for (int i = 0; i < op->axis_count; i++) {
        PT_TRY(check_size("a size", op->sizes[i], op->kind == POLYTAP_NODE_RESHAPE ? -1 : 0, rank));
        inferred += op->sizes[i] == -1;
    }
    PT_REQUIRE(inferred <= 1, "%d of the sizes are -1, but only one may be", inferred);
    return POLYTAP_OK;
}

static polytap_status check_pool(const polytap_node *op, int rank) {
    const int axes = rank - 2;
    PT_REQUIRE(axes >= 1 && axes <= 3, "the input has rank %d, not 3, 4 or 5", rank);
    PT_TRY(pt_check_range("the window", op->window, axes, 1, PT_MAX_WINDOW));
    PT_TRY(pt_check_range("stride", op->stride, axes, 1, PT_MAX_WINDOW));
    PT_TRY(pt_check_range("dilation", op->dilation, axes, 1, PT_MAX_WINDOW));
    PT_TRY(pt_check_range("padding", op->padding, axes, 0, PT_MAX_WINDOW));
    PT_TRY(pt_check_range("padding_end", op->padding_end, axes, 0, PT_MAX_WINDOW));
    for (int a = 0; a < axes; a++)
        PT_REQUIRE(op->padding[a] < op->window[a] && op->padding_end[a] < op->window[a],
                   "the padding, %s and %s, must be less than the window, %s",
                   pt_sizes(op->padding, axes).text, pt_sizes(op->padding_end, axes).text,
                   pt_sizes(op->window, axes).text);
    return POLYTAP_OK;
}

static polytap_status check_upsample(const polytap_node *op, int rank) {
    PT_REQUIRE((unsigned)op->interpolation <= POLYTAP_LINEAR_ALIGN_CORNERS,
               "unknown interpolation %d", (int)op->interpolation);
    PT_REQUIRE(op->values[0] >= 0 && op->values[0] <= PT_MAX_WINDOW,
               "the factor is %g, outside 0 to 2^20", op->values[0]);
    PT_REQUIRE(op->size != 0 || op->values[0] > 0, "the size and the factor are both 0");
    return check_size("the size", op->size, 0, rank);
}

static polytap_status check_epsilon(const polytap_node *op) {
    PT_REQUIRE(op->values[0] >= 0, "epsilon is %g, but must be at least 0", op->values[0]);
    return POLYTAP_OK;
}

static polytap_status check_group_norm(const polytap_node *op, const polytap_tensor *x) {
    PT_REQUIRE(x->rank >= 2 && x->rank < POLYTAP_MAX_RANK, "the input has rank %d, outside 2 to %d",
               x->rank, POLYTAP_MAX_RANK - 1);
    PT_TRY(pt_check_range("groups", &op->groups, 1, 1, PT_MAX_CHANNELS));
    PT_REQUIRE(x->sizes[1] != POLYTAP_ANY_SIZE && x->sizes[1] % op->groups == 0,
               "%" PRId64 " groups do not divide the channels of %s", op->groups,
               pt_shape_text(x).text);
    return check_epsilon(op);
}

static polytap_status check_fields(const polytap_node *op, const polytap_tensor *x) {
    const int rank = x->rank;
    switch (op->kind) {
    case POLYTAP_NODE_CONV:
    case POLYTAP_NODE_CONV_TRANSPOSE:
    case POLYTAP_NODE_CONV_WEIGHT_GRADIENT:
    case POLYTAP_NODE_MATMUL: {
        const polytap_layer layer = pt_layer_of(op, rank);
        PT_TRY(pt_check_layer(&layer));
        if (op->kind != POLYTAP_NODE_CONV_WEIGHT_GRADIENT) return POLYTAP_OK;
        return pt_check_range("the window", op->window, layer.rank, 1, PT_MAX_WINDOW);
    }
    case POLYTAP_NODE_CAST:
        PT_REQUIRE(pt_dtype_name(op->dtype), "unknown dtype %d", (int)op->dtype);
        return POLYTAP_OK;
    case POLYTAP_NODE_PAD:
        PT_REQUIRE((unsigned)op->padding_mode <= POLYTAP_PAD_CIRCULAR, "unknown padding_mode %d",
                   (int)op->padding_mode);
        PT_TRY(check_size("start", op->start, 0, rank));
        PT_TRY(check_size("end", op->end, 0, rank));
        return check_axis(op->axis, rank);
    case POLYTAP_NODE_SLICE:
        PT_TRY(pt_check_range("stride", op->stride, 1, 1, PT_MAX_AXIS));
        if (!pt_is_number(op->start)) PT_TRY(check_size("start", op->start, 0, rank));
        if (!pt_is_number(op->end)) PT_TRY(check_size("end", op->end, 0, rank));
        return check_axis(op->axis, rank);
    case POLYTAP_NODE_UPSAMPLE: PT_TRY(check_upsample(op, rank)); return check_axis(op->axis, rank);
    case POLYTAP_NODE_CONCATENATE: return check_axis(op->axis, rank);
    case POLYTAP_NODE_PERMUTE:
        PT_REQUIRE(op->axis_count == rank, "axis_count is %d, but the input has %d axes",
                   op->axis_count, rank);
        return check_axes(op, rank);
    case POLYTAP_NODE_RESHAPE:
    case POLYTAP_NODE_EXPAND: return check_sizes(op, rank);
    case POLYTAP_NODE_MAX_POOL:
    case POLYTAP_NODE_AVG_POOL: return check_pool(op, rank);
    case POLYTAP_NODE_SUM:
    case POLYTAP_NODE_MEAN: return check_axes(op, rank);
    case POLYTAP_NODE_GROUP_NORM: return check_group_norm(op, x);
    case POLYTAP_NODE_LAYER_NORM:
    case POLYTAP_NODE_RMS_NORM: PT_TRY(check_epsilon(op)); return check_axes(op, rank);
    case POLYTAP_NODE_ATTENTION:
        PT_REQUIRE(isfinite((float)op->values[0]), "the scale is %g", op->values[0]);
        return POLYTAP_OK;
    default: return POLYTAP_OK;
    }
}

/* Only these fields are read without a look at the kind: for symbols, and by both pools. */
static void reset_unread_fields(polytap_node *op, int rank) {
    const polytap_node_kind kind = op->kind;
    const bool windowed = kind == POLYTAP_NODE_CONV || kind == POLYTAP_NODE_CONV_TRANSPOSE ||
                          kind == POLYTAP_NODE_CONV_WEIGHT_GRADIENT ||
                          kind == POLYTAP_NODE_MAX_POOL || kind == POLYTAP_NODE_AVG_POOL;
    const bool sized = kind == POLYTAP_NODE_RESHAPE || kind == POLYTAP_NODE_EXPAND;
    if (kind != POLYTAP_NODE_PAD && kind != POLYTAP_NODE_SLICE) op->start = op->end = 0;
    if (kind != POLYTAP_NODE_UPSAMPLE) op->size = 0;
    for (int a = 0; a < POLYTAP_MAX_RANK; a++)
        if (!sized || a >= op->axis_count) op->sizes[a] = 0;
    for (int a = 0; a < 3; a++) {
        if (!windowed || a >= rank - 2) op->padding_end[a] = 0;
        if (kind == POLYTAP_NODE_AVG_POOL) op->dilation[a] = 1;
    }
}

polytap_status pt_check_node(const pt_graph *graph, polytap_node *op) {
    PT_REQUIRE(op->kind >= POLYTAP_NODE_CONV && op->kind <= POLYTAP_NODE_ATTENTION,
               "unknown kind %d", (int)op->kind);
    PT_TRY(check_inputs(graph, op));
    const polytap_tensor *x = &graph->nodes[op->inputs[0]].shape;
    reset_unread_fields(op, x->rank);
    return check_fields(op, x);
}
