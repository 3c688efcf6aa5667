/* Each node in float64, one element at a time, straight from PyTorch's definitions. */
#include "reference.h"
#include "test_graph.h"

#include <stdlib.h>

static const shape *extent_of(const test_graph *graph, const test_value *value, int input) {
    return &graph->values[value->inputs[input]].extent;
}

static int64_t number(const test_graph *graph, const test_value *value, int64_t attribute) {
    if (attribute >= POLYTAP_SYMBOL(MOST_SYMBOLS)) return attribute;
    if (attribute >= POLYTAP_SYMBOL(0)) return graph->symbols[attribute - POLYTAP_SYMBOL(0)];
    return extent_of(graph, value, 0)->sizes[attribute - POLYTAP_SIZE_OF_AXIS(0)];
}

static int64_t within(int64_t value, int64_t low, int64_t high) {
    return value < low ? low : value > high ? high : value;
}

static int64_t slice_bound(int64_t bound, int64_t size) {
    return within(bound < 0 ? bound + size : bound, 0, size);
}

/* ---- Extents ---- */

static bool can_pad(polytap_padding_mode mode, int64_t start, int64_t end, int64_t size) {
    const int64_t most = mode == POLYTAP_PAD_REFLECT    ? size - 1
                         : mode == POLYTAP_PAD_CIRCULAR ? size
                                                        : INT64_MAX;
    return start <= most && end <= most;
}

static bool conv_extent(const polytap_node *node, const shape *x, const shape *w, shape *y) {
    const bool transposed = node->kind == POLYTAP_NODE_CONV_TRANSPOSE;
    y->sizes[1] = transposed ? w->sizes[1] * node->groups : w->sizes[0];
    for (int a = 2; a < x->rank; a++) {
        const int64_t reach = (w->sizes[a] - 1) * node->dilation[a - 2] + 1;
        const int64_t start = node->padding[a - 2], end = node->padding_end[a - 2];
        const int64_t stride = node->stride[a - 2], padded = x->sizes[a] + start + end;
        if (!can_pad(node->padding_mode, start, end, x->sizes[a])) return false;
        if (transposed)
            y->sizes[a] =
                (x->sizes[a] - 1) * stride + reach + node->output_padding[a - 2] - start - end;
        else y->sizes[a] = padded < reach ? 0 : (padded - reach) / stride + 1;
    }
    return x->sizes[1] == (transposed ? w->sizes[0] : w->sizes[1] * node->groups);
}

static bool gradient_extent(const polytap_node *node, const shape *x, const shape *given,
                            shape *w) {
    shape y = *x;
    *w = (shape){x->rank, {given->sizes[1], x->sizes[1] / node->groups}};
    for (int a = 2; a < x->rank; a++) w->sizes[a] = node->window[a - 2];
    return conv_extent(node, x, w, &y) && !memcmp(y.sizes, given->sizes, y.rank * sizeof(int64_t));
}

static bool broadcast(shape *y, const shape *x, int spared, bool may_repeat) {
    const shape old = *y;
    y->rank = x->rank > old.rank ? x->rank : old.rank;
    for (int place = 1; place <= y->rank; place++) {
        const int64_t left = place <= old.rank ? old.sizes[old.rank - place] : 1;
        const int64_t right = place <= x->rank ? x->sizes[x->rank - place] : 1;
        if (place > spared && left != right && !(may_repeat && (left == 1 || right == 1)))
            return false;
        y->sizes[y->rank - place] = left == 1 ? right : left;
    }
    return true;
}

static void pool_extent(const polytap_node *node, shape *y) {
    for (int a = 0; a < y->rank - 2; a++) {
        const int64_t size = y->sizes[2 + a], stride = node->stride[a];
        const double room = (double)(size + node->padding[a] + node->padding_end[a] -
                                     (node->window[a] - 1) * node->dilation[a] - 1);
        int64_t out = (int64_t)(node->ceil_mode ? ceil : floor)(room / (double)stride) + 1;
        if (node->ceil_mode && (out - 1) * stride >= size + node->padding[a]) out--;
        y->sizes[2 + a] = out;
    }
}

static bool resized_extent(const test_graph *graph, const test_value *value, shape *y) {
    const shape *x = extent_of(graph, value, 0);
    y->rank = value->node.axis_count;
    for (int a = 0; a < y->rank; a++) y->sizes[a] = number(graph, value, value->node.sizes[a]);
    if (value->node.kind == POLYTAP_NODE_EXPAND) {
        shape both = *y;
        return broadcast(&both, x, 0, true) && shape_volume(both) == shape_volume(*y);
    }
    for (int a = 0; a < y->rank; a++)
        if (y->sizes[a] == -1) y->sizes[a] = shape_volume(*x) / -shape_volume(*y);
    return shape_volume(*x) == shape_volume(*y);
}

static bool find_extent(const test_graph *graph, test_value *value) {
    const polytap_node *node = &value->node;
    const shape *x = extent_of(graph, value, 0), *other = extent_of(graph, value, 1);
    shape *y = &value->extent;
    int64_t *size = &y->sizes[node->axis];
    const int64_t start = number(graph, value, node->start), end = number(graph, value, node->end);
    bool fits = true;
    switch (node->kind) {
    case POLYTAP_NODE_CONV:
    case POLYTAP_NODE_CONV_TRANSPOSE: return conv_extent(node, x, other, y);
    case POLYTAP_NODE_CONV_WEIGHT_GRADIENT: return gradient_extent(node, x, other, y);
    case POLYTAP_NODE_MATMUL:
        fits = broadcast(y, other, 2, true);
        y->sizes[y->rank - 2] = x->sizes[x->rank - 2];
        y->sizes[y->rank - 1] = other->sizes[other->rank - 1];
        return fits && x->sizes[x->rank - 1] == other->sizes[other->rank - 2];
    case POLYTAP_NODE_POINTWISE:
        for (int i = 1; i < (int)node->input_count; i++) {
            fits &= broadcast(y, extent_of(graph, value, i), 0, value->broadcasts);
            if (graph->values[value->inputs[i]].dtype != value->dtype)
                value->dtype = POLYTAP_FLOAT32;
        }
        return fits;
    case POLYTAP_NODE_CAST: value->dtype = node->dtype; return true;
    case POLYTAP_NODE_PAD:
        *size += start + end;
        return can_pad(node->padding_mode, start, end, x->sizes[node->axis]);
    case POLYTAP_NODE_SLICE:
        *size = (slice_bound(end, *size) - slice_bound(start, *size) + node->stride[0] - 1) /
                node->stride[0];
        return true;
    case POLYTAP_NODE_CONCATENATE:
        for (int i = 1; i < (int)node->input_count; i++) {
            const shape *part = extent_of(graph, value, i);
            fits &= part->rank == x->rank && graph->values[value->inputs[i]].dtype == value->dtype;
            for (int a = 0; a < x->rank; a++)
                fits &= a == node->axis || part->sizes[a] == x->sizes[a];
            *size += part->sizes[node->axis];
        }
        return fits;
    case POLYTAP_NODE_UPSAMPLE:
        *size = node->size ? number(graph, value, node->size)
                           : (int64_t)((double)*size * node->values[0]);
        return true;
    case POLYTAP_NODE_PERMUTE:
        for (int a = 0; a < x->rank; a++) y->sizes[a] = x->sizes[node->axes[a]];
        return true;
    case POLYTAP_NODE_RESHAPE:
    case POLYTAP_NODE_EXPAND: return resized_extent(graph, value, y);
    case POLYTAP_NODE_MAX_POOL:
    case POLYTAP_NODE_AVG_POOL: pool_extent(node, y); return true;
    case POLYTAP_NODE_SUM:
    case POLYTAP_NODE_MEAN:
        for (int i = 0; i < node->axis_count; i++) y->sizes[node->axes[i]] = 1;
        return true;
    default: return node->kind != POLYTAP_NODE_GROUP_NORM || x->sizes[1] % node->groups == 0;
    }
}

bool reference_extent(const test_graph *graph, test_value *value) {
    value->dtype = graph->values[value->inputs[0]].dtype;
    value->extent = *extent_of(graph, value, 0);
    if (!find_extent(graph, value)) return false;
    for (int a = 0; a < value->extent.rank; a++)
        if (value->extent.sizes[a] < 1) return false;
    return true;
}

/* ---- Elements ---- */

/* Of a box of a node's input. */
typedef struct totals {
    estimate sum;
    double squares;
    bool known;
} totals;

typedef struct evaluation {
    const test_graph *graph;
    const test_value *value;
    const polytap_node *node;
    const shape *x;
    double *const *elements;
    totals *of_boxes; /* so that a norm adds each box once */
} evaluation;

/* The element of an input at a position among `rank` axes, against which it broadcasts. */
static double read(const evaluation *e, int input, int rank, const position *where) {
    const shape *extent = extent_of(e->graph, e->value, input);
    int64_t ordinal = 0;
    for (int a = 0; a < extent->rank; a++)
        ordinal = ordinal * extent->sizes[a] +
                  (extent->sizes[a] > 1 ? where->at[rank - extent->rank + a] : 0);
    return e->elements[e->value->inputs[input]][ordinal];
}

static double read_input(const evaluation *e, const position *where) {
    return read(e, 0, e->x->rank, where);
}

/* -1 for a cell that is filled with a constant. */
static int64_t padded(polytap_padding_mode mode, int64_t i, int64_t size) {
    if (i >= 0 && i < size) return i;
    if (mode == POLYTAP_PAD_REFLECT) return i < 0 ? -i : 2 * (size - 1) - i;
    if (mode == POLYTAP_PAD_CIRCULAR) return (i + size) % size;
    return mode == POLYTAP_PAD_REPLICATE ? within(i, 0, size - 1) : -1;
}

static void add_term(estimate *sum, double term) {
    sum->value += term;
    sum->scale += fabs(term);
}

static estimate convolve(const evaluation *e, position y) {
    const polytap_node *node = e->node;
    const bool transposed = node->kind == POLYTAP_NODE_CONV_TRANSPOSE;
    const int64_t ins = e->x->sizes[1] / node->groups,
                  outs = e->value->extent.sizes[1] / node->groups;
    shape taps = *extent_of(e->graph, e->value, 1);
    taps.sizes[0] = taps.sizes[1] = 1;
    estimate sum = {0, 0};
    if (node->input_count > 2) add_term(&sum, read(e, 2, 2, &y));
    for (int64_t t = 0; t < shape_volume(taps); t++) {
        position w = position_of(taps, t), x = y;
        bool inside = true;
        for (int a = 2; a < taps.rank; a++) {
            const int64_t shift = w.at[a] * node->dilation[a - 2] - node->padding[a - 2];
            const int64_t stride = node->stride[a - 2];
            inside &= !transposed || (y.at[a] - shift) % stride == 0;
            x.at[a] = padded(node->padding_mode,
                             transposed ? (y.at[a] - shift) / stride : y.at[a] * stride + shift,
                             e->x->sizes[a]);
            inside &= x.at[a] >= 0;
        }
        for (int64_t c = 0; inside && c < ins; c++) {
            x.at[1] = y.at[1] / outs * ins + c;
            w.at[0] = transposed ? x.at[1] : y.at[1];
            w.at[1] = transposed ? y.at[1] % outs : c;
            add_term(&sum, read_input(e, &x) * read(e, 1, taps.rank, &w));
        }
    }
    return sum;
}

static estimate weight_gradient(const evaluation *e, position w) {
    const polytap_node *node = e->node;
    shape pixels = *extent_of(e->graph, e->value, 1);
    const int64_t group = w.at[0] / (pixels.sizes[1] / node->groups);
    pixels.sizes[1] = 1;
    estimate sum = {0, 0};
    for (int64_t i = 0; i < shape_volume(pixels); i++) {
        position y = position_of(pixels, i), x = y;
        y.at[1] = w.at[0];
        x.at[1] = group * e->value->extent.sizes[1] + w.at[1];
        bool inside = true;
        for (int a = 2; a < pixels.rank; a++) {
            const int64_t shift = w.at[a] * node->dilation[a - 2] - node->padding[a - 2];
            x.at[a] =
                padded(node->padding_mode, y.at[a] * node->stride[a - 2] + shift, e->x->sizes[a]);
            inside &= x.at[a] >= 0;
        }
        if (inside) add_term(&sum, read_input(e, &x) * read(e, 1, pixels.rank, &y));
    }
    return sum;
}

static estimate multiply(const evaluation *e, position y) {
    const int rank = e->value->extent.rank;
    estimate sum = {0, 0};
    for (int64_t k = 0; k < e->x->sizes[e->x->rank - 1]; k++) {
        position a = y, b = y;
        a.at[rank - 1] = b.at[rank - 2] = k;
        add_term(&sum, read(e, 0, rank, &a) * read(e, 1, rank, &b));
    }
    return sum;
}

static double score(const evaluation *e, position query, int64_t key) {
    double sum = 0;
    for (query.at[3] = 0; query.at[3] < e->x->sizes[3]; query.at[3]++) {
        position k = query;
        k.at[2] = key;
        sum += read(e, 0, 4, &query) * read(e, 1, 4, &k);
    }
    return sum * e->node->values[0];
}

static estimate attend(const evaluation *e, position y) {
    const int64_t keys = extent_of(e->graph, e->value, 1)->sizes[2];
    static double weights[1024], total; /* of the query, whose channels come one after another */
    if (keys > 1024) abort();
    if (y.at[3] == 0) {
        total = 0;
        for (int64_t key = 0; key < keys; key++) total += weights[key] = exp(score(e, y, key));
    }
    estimate sum = {0, 0};
    for (y.at[2] = 0; y.at[2] < keys; y.at[2]++)
        add_term(&sum, weights[y.at[2]] / total * read(e, 2, 4, &y));
    return sum;
}

static estimate pointwise(const evaluation *e, position y) {
    double given[3] = {0, e->node->values[0], e->node->values[1]};
    for (int i = 0; i < (int)e->node->input_count; i++)
        given[i] = read(e, i, e->value->extent.rank, &y);
    return reference_step(e->node->step, (estimate){given[0], fabs(given[0])}, given[1], given[2]);
}

/* PyTorch finds the nearest cell in float32. */
static estimate upsample(const evaluation *e, position y) {
    const polytap_interpolation how = e->node->interpolation;
    const int axis = e->node->axis;
    const int64_t in = e->x->sizes[axis], out = e->value->extent.sizes[axis];
    const double scale = e->node->values[0] > 0 ? 1 / e->node->values[0] : (double)in / (double)out;
    const double o = (double)y.at[axis];
    double at = in == out ? o : fmax((o + 0.5) * scale - 0.5, 0);
    if (how == POLYTAP_LINEAR_ALIGN_CORNERS)
        at = out > 1 ? o * (double)(in - 1) / (double)(out - 1) : 0;
    if (how == POLYTAP_NEAREST || how == POLYTAP_NEAREST_EXACT)
        at = floorf((float)(how == POLYTAP_NEAREST ? o : o + 0.5) * (float)scale);
    estimate sum = {0, 0};
    for (int tap = 0; tap < 2; tap++) {
        y.at[axis] = within((int64_t)at + tap, 0, in - 1);
        const double cell = read_input(e, &y), beyond = at - floor(at);
        sum.value += cell * (tap ? beyond : 1 - beyond);
        sum.scale += fabs(cell) * (1 + at); /* the position is rounded too */
    }
    return sum;
}

static estimate pool(const evaluation *e, position y) {
    const polytap_node *node = e->node;
    shape window = {e->x->rank - 2, {node->window[0], node->window[1], node->window[2]}};
    estimate sum = {0, 0};
    double greatest = -INFINITY, cells = 0;
    for (int64_t t = 0; t < shape_volume(window); t++) {
        const position tap = position_of(window, t);
        position x = y;
        bool inside = true, counted = true;
        for (int a = 0; a < window.rank; a++) {
            const int64_t size = e->x->sizes[2 + a];
            const int64_t i =
                y.at[2 + a] * node->stride[a] + tap.at[a] * node->dilation[a] - node->padding[a];
            inside &= i >= 0 && i < size;
            counted &= i < size + node->padding_end[a];
            x.at[2 + a] = i;
        }
        cells += node->padding_counts ? counted : inside;
        if (!inside) continue;
        add_term(&sum, read_input(e, &x));
        greatest = fmax(greatest, read_input(e, &x));
    }
    if (node->kind == POLYTAP_NODE_MAX_POOL) return (estimate){greatest, 0};
    return (estimate){sum.value / cells, sum.scale / cells};
}

/* The sums, the means and the norms, which all look at a box of the input. */
static estimate reduce(const evaluation *e, position y) {
    const polytap_node *node = e->node;
    const bool grouped = node->kind == POLYTAP_NODE_GROUP_NORM;
    shape box = *e->x;
    position corner = y;
    int64_t number = 0;
    for (int a = 0; a < box.rank; a++) {
        bool reduced = grouped && a > 0;
        for (int i = 0; !grouped && i < node->axis_count; i++) reduced |= node->axes[i] == a;
        box.sizes[a] = !reduced ? 1 : box.sizes[a] / (grouped && a == 1 ? node->groups : 1);
        corner.at[a] -= corner.at[a] % box.sizes[a];
        number = number * (e->x->sizes[a] / box.sizes[a]) + corner.at[a] / box.sizes[a];
    }
    const double cells = (double)shape_volume(box);
    totals *all = &e->of_boxes[number];
    for (int64_t i = 0; !all->known && i < shape_volume(box); i++) {
        position x = position_of(box, i);
        for (int a = 0; a < box.rank; a++) x.at[a] += corner.at[a];
        add_term(&all->sum, read_input(e, &x));
        all->squares += read_input(e, &x) * read_input(e, &x);
    }
    all->known = true;
    const estimate sum = all->sum;
    if (node->kind == POLYTAP_NODE_SUM) return sum;
    if (node->kind == POLYTAP_NODE_MEAN) return (estimate){sum.value / cells, sum.scale / cells};
    const double mean = node->kind == POLYTAP_NODE_RMS_NORM ? 0 : sum.value / cells;
    const double deviation = sqrt(fmax(all->squares / cells - mean * mean, 0) + node->values[0]);
    return (estimate){(read_input(e, &y) - mean) / deviation,
                      (fabs(read_input(e, &y)) + sum.scale / cells) / deviation};
}

/* The nodes that only move elements. */
static double moved_element(const evaluation *e, position y, int64_t ordinal) {
    const polytap_node *node = e->node;
    const int64_t start = number(e->graph, e->value, node->start), size = e->x->sizes[node->axis];
    position x = y;
    int64_t *at = &x.at[node->axis];
    int part = 0;
    switch (node->kind) {
    case POLYTAP_NODE_PAD:
        *at = padded(node->padding_mode, *at - start, size);
        if (*at < 0) return node->values[0];
        break;
    case POLYTAP_NODE_SLICE: *at = slice_bound(start, size) + *at * node->stride[0]; break;
    case POLYTAP_NODE_CONCATENATE:
        while (*at >= extent_of(e->graph, e->value, part)->sizes[node->axis])
            *at -= extent_of(e->graph, e->value, part++)->sizes[node->axis];
        break;
    case POLYTAP_NODE_PERMUTE:
        for (int a = 0; a < e->x->rank; a++) x.at[node->axes[a]] = y.at[a];
        break;
    case POLYTAP_NODE_RESHAPE: return e->elements[e->value->inputs[0]][ordinal];
    default: break;
    }
    return read(e, part, e->value->extent.rank, &x);
}

static estimate node_element(const evaluation *e, int64_t ordinal) {
    const position y = position_of(e->value->extent, ordinal);
    switch (e->node->kind) {
    case POLYTAP_NODE_CONV:
    case POLYTAP_NODE_CONV_TRANSPOSE: return convolve(e, y);
    case POLYTAP_NODE_CONV_WEIGHT_GRADIENT: return weight_gradient(e, y);
    case POLYTAP_NODE_MATMUL: return multiply(e, y);
    case POLYTAP_NODE_ATTENTION: return attend(e, y);
    case POLYTAP_NODE_POINTWISE: return pointwise(e, y);
    case POLYTAP_NODE_UPSAMPLE: return upsample(e, y);
    case POLYTAP_NODE_MAX_POOL:
    case POLYTAP_NODE_AVG_POOL: return pool(e, y);
    default:
        return e->node->kind >= POLYTAP_NODE_SUM ? reduce(e, y)
                                                 : (estimate){moved_element(e, y, ordinal), 0};
    }
}

/* Between a half and the whole of one step of the type, either way. */
static double disturb(generator *noise, polytap_dtype dtype, estimate exact) {
    const double size = spacing_at(dtype, exact.value) + 0x1p-22 * exact.scale;
    const double draw = random_signed(noise);
    return exact.value + size * (draw + copysign(1, draw)) / 2;
}

void reference_graph(const test_graph *graph, generator *noise, graph_elements *elements) {
    for (int v = 0; v < graph->count; v++) {
        const test_value *value = &graph->values[v];
        const int64_t volume = shape_volume(value->extent);
        const evaluation e = {graph,        value,
                              &value->node, extent_of(graph, value, 0),
                              elements->of, calloc((size_t)volume, sizeof(totals))};
        generator random = {graph->seed * MOST_VALUES + (uint64_t)v};
        double *result = elements->of[v] = calloc((size_t)volume, sizeof(double));
        if (!result || !e.of_boxes) abort();
        for (int64_t i = 0; i < volume; i++) {
            if (value->is_tensor)
                result[i] =
                    round_to(value->dtype, value->centre + value->spread * random_signed(&random));
            else if (noise) result[i] = disturb(noise, value->dtype, node_element(&e, i));
            else result[i] = node_element(&e, i).value;
        }
        free(e.of_boxes);
    }
}

void free_elements(const test_graph *graph, graph_elements *elements) {
    for (int v = 0; v < graph->count; v++) free(elements->of[v]);
}
