#include "shapes.h"

#include "core/arithmetic.h"
#include "core/bounds.h"
#include "core/error.h"
#include "core/problem.h"
#include "core/shapes.h"
#include "core/tensor.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define ANY POLYTAP_ANY_SIZE
#define SHAPE(tensor) pt_shape_text(tensor).text

pt_sizes_text pt_shape_text(const polytap_tensor *shape) {
    pt_sizes_text result;
    pt_text text = pt_text_over(result.text, sizeof result.text);
    for (int a = 0; a < shape->rank; a++)
        if (shape->sizes[a] == ANY) pt_append(&text, "%s?", a ? "x" : "");
        else pt_append(&text, "%s%" PRId64, a ? "x" : "", shape->sizes[a]);
    return result;
}

static const polytap_tensor *input_of(const pt_sizing *s, const pt_node *node, int i) {
    return s->tensors ? &s->tensors[node->op.inputs[i]] : &pt_input(s->graph, node, i)->shape;
}

bool pt_resolve(const pt_sizing *s, const pt_node *node, int64_t attribute, int64_t *number) {
    if (pt_is_number(attribute)) {
        *number = attribute;
        return true;
    }
    if (attribute < POLYTAP_SYMBOL(0)) {
        *number = input_of(s, node, 0)->sizes[attribute - POLYTAP_SIZE_OF_AXIS(0)];
        return *number != ANY;
    }
    *number = s->tensors ? s->symbols[attribute - POLYTAP_SYMBOL(0)] : ANY;
    return s->tensors != NULL;
}

/* For an attribute that counts cells. *size may become ANY. */
static polytap_status resolve_size(const pt_sizing *s, const pt_node *node, const char *name,
                                   int64_t attribute, int64_t *size) {
    if (!pt_resolve(s, node, attribute, size)) return POLYTAP_OK;
    PT_REQUIRE(*size >= 0 && *size <= PT_MAX_AXIS, "%s is %" PRId64 ", outside 0 to 2^40", name,
               *size);
    return POLYTAP_OK;
}

/* Makes *size one that is also `other`. False if they are known to differ. */
static bool unify(int64_t *size, int64_t other) {
    if (*size == ANY) *size = other;
    return other == ANY || *size == other;
}

static polytap_status check_one_type(const pt_sizing *s, const pt_node *node) {
    const polytap_dtype first = input_of(s, node, 0)->dtype;
    for (int i = 1; i < (int)node->op.input_count; i++)
        PT_REQUIRE(input_of(s, node, i)->dtype == first, "its input %d is %s, but its first is %s",
                   i, pt_dtype_name(input_of(s, node, i)->dtype), pt_dtype_name(first));
    return POLYTAP_OK;
}

/* ---- Broadcasting ----
 *
 * Only an axis that was declared to be 1 repeats. So fusion knows, before any size does, whether a
 * step makes its value larger. */

bool pt_same_extent(const polytap_tensor *a, const polytap_tensor *b) {
    if (a->rank != b->rank) return false;
    for (int i = 0; i < a->rank; i++)
        if ((a->sizes[i] == 1) != (b->sizes[i] == 1)) return false;
    return true;
}

/* Sets the rank, and the sizes of all but the last `spared` axes. */
static polytap_status broadcast(const pt_sizing *s, const pt_node *node, int spared,
                                polytap_tensor *y) {
    const int count = (int)node->op.input_count;
    for (int i = 0; i < count; i++) y->rank = (int)pt_greater(y->rank, input_of(s, node, i)->rank);
    for (int a = 0; a < y->rank - spared; a++) {
        const polytap_tensor *setter = NULL;
        y->sizes[a] = 1;
        for (int i = 0; i < count; i++) {
            const polytap_tensor *x = input_of(s, node, i);
            const int own = a - (y->rank - x->rank);
            if (own < 0 || pt_input(s->graph, node, i)->shape.sizes[own] == 1) continue;
            if (!setter) setter = x, y->sizes[a] = ANY;
            const bool dynamic_one = x->sizes[own] == 1 || y->sizes[a] == 1;
            PT_REQUIRE(unify(&y->sizes[a], x->sizes[own]), "%s and %s do not broadcast%s",
                       SHAPE(setter), SHAPE(x),
                       dynamic_one ? ": an axis of any size never does" : "");
        }
    }
    return POLYTAP_OK;
}

static polytap_status pointwise(const pt_sizing *s, const pt_node *node, polytap_tensor *y) {
    for (int i = 1; i < (int)node->op.input_count; i++)
        if (input_of(s, node, i)->dtype != y->dtype) y->dtype = POLYTAP_FLOAT32;
    return broadcast(s, node, 0, y);
}

static polytap_status expand(const pt_sizing *s, const pt_node *node, polytap_tensor *y) {
    const polytap_tensor *x = input_of(s, node, 0), *declared = &pt_input(s->graph, node, 0)->shape;
    y->rank = node->op.axis_count;
    for (int a = 0; a < y->rank; a++)
        PT_TRY(resolve_size(s, node, "a size", node->op.sizes[a], &y->sizes[a]));
    bool fits = x->rank <= y->rank;
    for (int a = 0; fits && a < x->rank; a++)
        fits = declared->sizes[a] == 1 || unify(&y->sizes[y->rank - x->rank + a], x->sizes[a]);
    PT_REQUIRE(fits, "%s does not broadcast to %s", SHAPE(x), SHAPE(y));
    return POLYTAP_OK;
}

/* ---- Layers ---- */

polytap_layer pt_layer_of(const polytap_node *op, int rank) {
    polytap_layer layer = POLYTAP_LAYER_INIT;
    layer.math = op->math;
    layer.operation = op->kind == POLYTAP_NODE_MATMUL           ? POLYTAP_MATMUL
                      : op->kind == POLYTAP_NODE_CONV           ? POLYTAP_CONV
                      : op->kind == POLYTAP_NODE_CONV_TRANSPOSE ? POLYTAP_CONV_TRANSPOSE
                                                                : POLYTAP_CONV_WEIGHT_GRADIENT;
    if (op->kind == POLYTAP_NODE_MATMUL) return layer;
    layer.rank = rank - 2;
    layer.padding_mode = op->padding_mode;
    layer.groups = op->groups;
    memcpy(layer.stride, op->stride, sizeof layer.stride);
    memcpy(layer.dilation, op->dilation, sizeof layer.dilation);
    memcpy(layer.padding, op->padding, sizeof layer.padding);
    memcpy(layer.padding_end, op->padding_end, sizeof layer.padding_end);
    memcpy(layer.output_padding, op->output_padding, sizeof layer.output_padding);
    return layer;
}

static bool is_known(const polytap_tensor *shape) {
    for (int a = 0; a < shape->rank; a++)
        if (shape->sizes[a] == ANY) return false;
    return true;
}

static polytap_status convolution(const pt_sizing *s, const pt_node *node, polytap_tensor *y) {
    polytap_layer layer = pt_layer_of(&node->op, y->rank);
    polytap_args args = {.input = *input_of(s, node, 0), .weight = *input_of(s, node, 1)};
    if (node->op.input_count > 2) args.bias = *input_of(s, node, 2);
    PT_TRY(check_one_type(s, node));
    PT_REQUIRE(args.weight.rank == y->rank, "the input is %s and the weight %s: their ranks differ",
               SHAPE(&args.input), SHAPE(&args.weight));

    for (int a = 1; a < y->rank; a++) y->sizes[a] = ANY;
    if (!is_known(&args.weight) || !is_known(&args.bias)) return POLYTAP_OK;
    const int64_t *w = args.weight.sizes;
    if (args.input.sizes[1] == ANY) /* each job checks it */
        args.input.sizes[1] = layer.operation == POLYTAP_CONV
                                  ? pt_lesser(w[1], PT_MAX_CHANNELS) * layer.groups
                                  : w[0];
    PT_TRY(pt_conv_channels(&layer, &args, &y->sizes[1]));
    for (int a = 0; a < layer.rank; a++) {
        if (!pt_is_number(layer.padding_end[a])) { /* see rules/padding.c */
            PT_TRY(
                resolve_size(s, node, "the padding", layer.padding_end[a], &layer.padding_end[a]));
            if (layer.padding_end[a] == ANY) continue;
        }
        if (args.input.sizes[2 + a] != ANY)
            PT_TRY(pt_conv_axis(&layer, &args, a, &y->sizes[2 + a]));
    }
    return POLYTAP_OK;
}

/* Each job's layer checks that the output's gradient has the convolution's sizes. */
static polytap_status weight_gradient(const pt_sizing *s, const pt_node *node, polytap_tensor *y) {
    const polytap_tensor *x = input_of(s, node, 0), *gradient = input_of(s, node, 1);
    const int64_t groups = node->op.groups, channels = x->sizes[1];
    PT_TRY(check_one_type(s, node));
    PT_REQUIRE(gradient->rank == x->rank,
               "the input is %s and the output's gradient %s: their ranks differ", SHAPE(x),
               SHAPE(gradient));
    PT_REQUIRE(channels == ANY || channels % groups == 0,
               "%" PRId64 " groups do not divide the channels of %s", groups, SHAPE(x));
    if (pt_tensor_is_empty(x) || pt_tensor_is_empty(gradient))
        return pt_fail(POLYTAP_UNSUPPORTED, "it sums over an empty axis of %s or %s", SHAPE(x),
                       SHAPE(gradient));
    y->sizes[0] = gradient->sizes[1];
    y->sizes[1] = channels == ANY ? ANY : channels / groups;
    for (int a = 2; a < y->rank; a++) y->sizes[a] = node->op.window[a - 2];
    return POLYTAP_OK;
}

static polytap_status matmul(const pt_sizing *s, const pt_node *node, polytap_tensor *y) {
    const polytap_tensor *a = input_of(s, node, 0), *b = input_of(s, node, 1);
    PT_TRY(check_one_type(s, node));
    PT_REQUIRE(a->rank >= 2 && b->rank >= 2, "cannot multiply %s by %s: both need two axes",
               SHAPE(a), SHAPE(b));
    if (a->rank > 4 || b->rank > 4)
        return pt_fail(POLYTAP_UNSUPPORTED, "cannot multiply %s by %s: the limit is two batch axes",
                       SHAPE(a), SHAPE(b));
    int64_t inner = a->sizes[a->rank - 1];
    PT_REQUIRE(unify(&inner, b->sizes[b->rank - 2]), "cannot multiply %s by %s", SHAPE(a),
               SHAPE(b));
    PT_TRY(broadcast(s, node, 2, y));
    y->sizes[y->rank - 2] = a->sizes[a->rank - 2];
    y->sizes[y->rank - 1] = b->sizes[b->rank - 1];
    return POLYTAP_OK;
}

static polytap_status attention(const pt_sizing *s, const pt_node *node, polytap_tensor *y) {
    const polytap_tensor *q = input_of(s, node, 0), *k = input_of(s, node, 1),
                         *v = input_of(s, node, 2);
    PT_TRY(check_one_type(s, node));
    int64_t keys = k->sizes[2];
    bool fit = q->rank == 4 && k->rank == 4 && v->rank == 4 && unify(&keys, v->sizes[2]);
    for (int a = 0; fit && a < 4; a++)
        fit = a == 2 || (unify(&y->sizes[a], k->sizes[a]) && unify(&y->sizes[a], v->sizes[a]));
    PT_REQUIRE(fit && keys != 0,
               "queries of %s, keys of %s and values of %s do not fit: each has four axes, only "
               "the queries' third may differ, and there is at least one key",
               SHAPE(q), SHAPE(k), SHAPE(v));
    return POLYTAP_OK;
}

/* ---- One axis at a time ---- */

static polytap_status pad(const pt_sizing *s, const pt_node *node, int64_t *size) {
    int64_t start, end;
    PT_TRY(resolve_size(s, node, "start", node->op.start, &start));
    PT_TRY(resolve_size(s, node, "end", node->op.end, &end));
    if (*size == ANY || start == ANY || end == ANY) {
        *size = ANY;
        return POLYTAP_OK;
    }
    if (*size == 0)
        return pt_fail(POLYTAP_UNSUPPORTED, "it pads axis %d, which is empty", node->op.axis);
    PT_TRY(pt_check_padding(node->op.padding_mode, pt_greater(start, end), *size));
    *size += start + end;
    return POLYTAP_OK;
}

int64_t pt_slice_bound(int64_t bound, int64_t size) {
    return bound < 0 ? pt_greater(bound + size, 0) : pt_lesser(bound, size);
}

static int64_t slice(const pt_sizing *s, const pt_node *node, int64_t size) {
    int64_t start, end;
    if (size == ANY || !pt_resolve(s, node, node->op.start, &start) ||
        !pt_resolve(s, node, node->op.end, &end))
        return ANY;
    const int64_t span = pt_slice_bound(end, size) - pt_slice_bound(start, size);
    return pt_ceil_div(pt_greater(span, 0), node->op.stride[0]);
}

static polytap_status upsample(const pt_sizing *s, const pt_node *node, int64_t *size) {
    const int64_t from = *size;
    if (node->op.size != 0) PT_TRY(resolve_size(s, node, "the size", node->op.size, size));
    else if (from != ANY) *size = (int64_t)floor((double)from * node->op.values[0]);
    PT_REQUIRE(from != 0 && *size != 0, "axis %d would be empty before or after", node->op.axis);
    return POLYTAP_OK;
}

static polytap_status history(const pt_sizing *s, const pt_node *node, int64_t *size) {
    if (node->op.size != 0) return resolve_size(s, node, "the size", node->op.size, size);
    if (*size != ANY) *size += node->op.start;
    return POLYTAP_OK;
}

static polytap_status concatenate(const pt_sizing *s, const pt_node *node, polytap_tensor *y) {
    const int axis = node->op.axis;
    PT_TRY(check_one_type(s, node));
    for (int i = 1; i < (int)node->op.input_count; i++) {
        const polytap_tensor *x = input_of(s, node, i);
        bool fits = x->rank == y->rank;
        for (int a = 0; fits && a < y->rank; a++)
            fits = a == axis || unify(&y->sizes[a], x->sizes[a]);
        PT_REQUIRE(fits, "its input %d is %s and its first %s, which may differ only on axis %d", i,
                   SHAPE(x), SHAPE(input_of(s, node, 0)), axis);
        const bool known = y->sizes[axis] != ANY && x->sizes[axis] != ANY;
        y->sizes[axis] = known ? y->sizes[axis] + x->sizes[axis] : ANY;
    }
    return POLYTAP_OK;
}

/* ---- Several axes ---- */

/* An axis that is passed on by POLYTAP_SIZE_OF_AXIS() is left out of both volumes. So -1 is known
 * wherever the other sizes decide it, even in an empty batch. */
static polytap_status reshape(const pt_sizing *s, const pt_node *node, polytap_tensor *y) {
    const polytap_tensor *x = input_of(s, node, 0);
    bool passed_on[POLYTAP_MAX_RANK] = {false}, known = true;
    double before = 1, after = 1; /* exact up to the limit on elements, and cannot overflow */
    int inferred = -1;
    y->rank = node->op.axis_count;
    for (int a = 0; a < y->rank; a++) {
        const int64_t size = node->op.sizes[a];
        y->sizes[a] = ANY;
        if (size == -1) {
            inferred = a;
            continue;
        }
        PT_TRY(resolve_size(s, node, "a size", size, &y->sizes[a]));
        if (size < POLYTAP_SYMBOL(0) && !passed_on[size - POLYTAP_SIZE_OF_AXIS(0)])
            passed_on[size - POLYTAP_SIZE_OF_AXIS(0)] = true;
        else if (y->sizes[a] == ANY) known = false;
        else after *= (double)y->sizes[a];
    }
    for (int a = 0; a < x->rank; a++)
        if (!passed_on[a]) known &= x->sizes[a] != ANY, before *= (double)x->sizes[a];
    if (!known) return POLYTAP_OK;
    PT_REQUIRE(inferred < 0 ? before == after : after > 0 && fmod(before, after) == 0,
               "%s cannot be reshaped to %s", SHAPE(x), SHAPE(y));
    if (inferred >= 0) y->sizes[inferred] = (int64_t)(before / after);
    return POLYTAP_OK;
}

static polytap_status pool(const polytap_node *op, const polytap_tensor *x, polytap_tensor *y) {
    for (int a = 0; a < x->rank - 2; a++) {
        const int64_t size = x->sizes[2 + a], stride = op->stride[a];
        if (size == ANY) continue;
        const int64_t room = size + op->padding[a] + op->padding_end[a] -
                             (op->window[a] - 1) * op->dilation[a] - 1 +
                             (op->ceil_mode ? stride - 1 : 0);
        PT_REQUIRE(size > 0 && room >= 0,
                   "the output would be empty: the pool's window is %s, but its input only %s",
                   pt_sizes(op->window, x->rank - 2).text, SHAPE(x));
        y->sizes[2 + a] = room / stride + 1;
        if (op->ceil_mode && room / stride * stride >= size + op->padding[a])
            y->sizes[2 + a]--; /* no window starts in the padding at the end */
    }
    return POLYTAP_OK;
}

static polytap_status reduction(const pt_node *node, const polytap_tensor *x, polytap_tensor *y) {
    const polytap_node *op = &node->op;
    for (int i = 0; i < op->axis_count; i++) y->sizes[op->axes[i]] = 1;
    if (pt_tensor_is_empty(x) && !pt_tensor_is_empty(y))
        return pt_fail(POLYTAP_UNSUPPORTED, "it reduces an empty axis of %s", SHAPE(x));
    if (pt_kind(node) != PT_NODE_MOMENTS) return POLYTAP_OK;
    y->sizes[op->axes[0]] = 2;
    y->dtype = POLYTAP_FLOAT32;
    return POLYTAP_OK;
}

static polytap_status infer(const pt_sizing *s, const pt_node *node, polytap_tensor *y) {
    const polytap_node *op = &node->op;
    const polytap_tensor *x = input_of(s, node, 0);
    switch (pt_kind(node)) {
    case POLYTAP_NODE_CONV:
    case POLYTAP_NODE_CONV_TRANSPOSE: return convolution(s, node, y);
    case POLYTAP_NODE_CONV_WEIGHT_GRADIENT: return weight_gradient(s, node, y);
    case POLYTAP_NODE_MATMUL: return matmul(s, node, y);
    case POLYTAP_NODE_ATTENTION: return attention(s, node, y);
    case POLYTAP_NODE_POINTWISE: return pointwise(s, node, y);
    case POLYTAP_NODE_CAST: y->dtype = op->dtype; return POLYTAP_OK;
    case POLYTAP_NODE_PAD: return pad(s, node, &y->sizes[op->axis]);
    case POLYTAP_NODE_SLICE:
        y->sizes[op->axis] = slice(s, node, x->sizes[op->axis]);
        return POLYTAP_OK;
    case POLYTAP_NODE_CONCATENATE: return concatenate(s, node, y);
    case POLYTAP_NODE_UPSAMPLE: return upsample(s, node, &y->sizes[op->axis]);
    case PT_NODE_HISTORY: return history(s, node, &y->sizes[op->axis]);
    case POLYTAP_NODE_PERMUTE:
        for (int a = 0; a < x->rank; a++) y->sizes[a] = x->sizes[op->axes[a]];
        return POLYTAP_OK;
    case POLYTAP_NODE_RESHAPE: return reshape(s, node, y);
    case POLYTAP_NODE_EXPAND: return expand(s, node, y);
    case POLYTAP_NODE_MAX_POOL:
    case POLYTAP_NODE_AVG_POOL: return pool(op, x, y);
    case POLYTAP_NODE_SUM:
    case POLYTAP_NODE_MEAN:
    case PT_NODE_MOMENTS: return reduction(node, x, y);
    default: return POLYTAP_OK; /* the norms and the outputs keep their input's shape */
    }
}

polytap_status pt_infer_shape(const pt_sizing *s, const pt_node *node, polytap_tensor *shape) {
    const polytap_tensor *x = input_of(s, node, 0);
    *shape = (polytap_tensor){.dtype = x->dtype, .rank = x->rank};
    memcpy(shape->sizes, x->sizes, sizeof shape->sizes);
    PT_TRY(infer(s, node, shape));
    return pt_check_volume("the result", shape->sizes, shape->rank);
}
