/* A norm is a reduction and then pointwise steps, which fuse with their neighbours as any others
 * do. A GroupNorm stays whole only where the convolution before it does better. */
#include "core/arithmetic.h"
#include "rewrite.h"
#include "tiles.h"

/* The node that the value leads to, through pointwise steps that nothing else reads. */
static const pt_node *consumer_of(const pt_graph *graph, const pt_node *node) {
    enum { FARTHEST = 8 };
    for (int i = 0; i < FARTHEST && node->users == 1; i++) {
        node = &graph->nodes[node->last_user];
        if (pt_kind(node) != POLYTAP_NODE_POINTWISE) break;
    }
    return node;
}

/* A layer keeps the values for its GroupNorm in float32, and goes over them again. That costs a
 * 16-bit one more traffic than a pass for the moments does, and between two convolutions of tiles
 * a norm needs no pass at all. But a layer can pool first, or repeat a short sum and keep nothing.
 */
static bool is_better_in_layer(const pt_rewrite *r) {
    enum { SHORT_SUM = 96 };
    const pt_graph *graph = r->from;
    const pt_node *norm = r->original;
    const pt_node *conv = pt_input(graph, norm, 0), *consumer = consumer_of(graph, norm);
    if (!pt_is_convolution(conv) || conv->users != 1 ||
        norm->shape.sizes[1] > r->limits->norm_pool_channels)
        return false;
    const polytap_tensor *weight = &pt_input(graph, conv, 1)->shape;
    double terms = 1;
    for (int a = 1; a < weight->rank; a++) terms *= (double)weight->sizes[a];
    const bool between_tiles =
        pt_loads_tiles(graph, conv, r->limits) && pt_loads_tiles(graph, consumer, r->limits);
    return (norm->shape.dtype == POLYTAP_FLOAT32 && !between_tiles) ||
           pt_kind(consumer) == POLYTAP_NODE_MAX_POOL ||
           (pt_kind(conv) == POLYTAP_NODE_CONV && terms <= SHORT_SUM);
}

/* The mean, or the reciprocal of the deviation, from a PT_NODE_MOMENTS. */
static polytap_value moment(pt_rewrite *r, polytap_value moments, int axis, int which) {
    return pt_emit(r, (polytap_node){.kind = POLYTAP_NODE_SLICE,
                                     PT_INPUTS(moments),
                                     .axis = axis,
                                     .start = which,
                                     .end = which + 1,
                                     .stride = {1}});
}

static polytap_value normalise(pt_rewrite *r, polytap_value x, const polytap_value moments[2]) {
    const polytap_value centred = pt_emit_step(r, POLYTAP_STEP_SUBTRACT, x, moments[0]);
    return pt_emit_step(r, POLYTAP_STEP_MULTIPLY, centred, moments[1]);
}

static polytap_value layer_norm(pt_rewrite *r, polytap_value x) {
    polytap_node op = r->node.op;
    op.kind = (polytap_node_kind)PT_NODE_MOMENTS;
    const polytap_value both = pt_emit(r, op), mean = moment(r, both, op.axes[0], 0);
    return normalise(r, x, (polytap_value[]){mean, moment(r, both, op.axes[0], 1)});
}

static polytap_value rms_norm(pt_rewrite *r, polytap_value x) {
    polytap_value v = pt_emit_cast(r, x, POLYTAP_FLOAT32);
    v = pt_emit_scalar_step(r, POLYTAP_STEP_SQUARE, v, 0);
    polytap_node mean = r->node.op;
    mean.kind = POLYTAP_NODE_MEAN;
    mean.inputs = &v;
    v = pt_emit_scalar_step(r, POLYTAP_STEP_ADD, pt_emit(r, mean), r->node.op.values[0]);
    v = pt_emit_scalar_step(r, POLYTAP_STEP_SQRT, v, 0);
    v = pt_emit_scalar_step(r, POLYTAP_STEP_DIVIDE_INTO, v, 1);
    return pt_emit_step(r, POLYTAP_STEP_MULTIPLY, x, v);
}

/* A reshape or an expansion to N x sizes[0] x sizes[1] x ... */
static polytap_value resize(pt_rewrite *r, polytap_node_kind kind, polytap_value v, int rank,
                            const int64_t *sizes) {
    polytap_node op = {
        .kind = kind, PT_INPUTS(v), .axis_count = rank, .sizes = {POLYTAP_SIZE_OF_AXIS(0)}};
    for (int a = 1; a < rank; a++) op.sizes[a] = sizes[a - 1];
    return pt_emit(r, op);
}

/* Of x's groups of `width` channels, as N x groups x 1 x 2. */
static polytap_value moments_of_groups(pt_rewrite *r, polytap_value x, int64_t width) {
    const int rank = r->node.shape.rank;
    const int64_t groups = width ? r->to->nodes[x].shape.sizes[1] / width : r->node.op.groups;
    int64_t sizes[POLYTAP_MAX_RANK] = {groups, width};
    for (int a = 2; a < rank; a++) sizes[a] = POLYTAP_SIZE_OF_AXIS(a);
    polytap_value v = resize(r, POLYTAP_NODE_RESHAPE, x, rank + 1, sizes);
    v = pt_emit(r, (polytap_node){.kind = (polytap_node_kind)PT_NODE_MOMENTS,
                                  PT_INPUTS(v),
                                  .values = {r->node.op.values[0]},
                                  .axis_count = rank - 1,
                                  .axes = {2, 3, 4, 5, 6, 7}});
    return resize(r, POLYTAP_NODE_RESHAPE, v, 4, (int64_t[]){groups, 1, 2});
}

static polytap_value mean_of_pieces(pt_rewrite *r, polytap_value v) {
    return pt_emit(
        r, (polytap_node){.kind = POLYTAP_NODE_MEAN, PT_INPUTS(v), .axis_count = 1, .axes = {2}});
}

/* From N x groups x pieces x 2, where the pieces are of one size. A group's variance is the mean of
 * its pieces', plus the variance of their means; epsilon passes through. */
static polytap_value merge_pieces(pt_rewrite *r, polytap_value pieces) {
    const polytap_value means = moment(r, pieces, 3, 0), mean = mean_of_pieces(r, means);
    polytap_value gaps = pt_emit_step(r, POLYTAP_STEP_SUBTRACT, means, mean);
    gaps = pt_emit_scalar_step(r, POLYTAP_STEP_SQUARE, gaps, 0);
    polytap_value v = pt_emit_scalar_step(r, POLYTAP_STEP_DIVIDE_INTO, moment(r, pieces, 3, 1), 1);
    v = pt_emit_scalar_step(r, POLYTAP_STEP_SQUARE, v, 0);
    v = mean_of_pieces(r, pt_emit_step(r, POLYTAP_STEP_ADD, v, gaps));
    v = pt_emit_scalar_step(r, POLYTAP_STEP_SQRT, v, 0);
    v = pt_emit_scalar_step(r, POLYTAP_STEP_DIVIDE_INTO, v, 1);
    return pt_emit(r,
                   (polytap_node){.kind = POLYTAP_NODE_CONCATENATE, PT_INPUTS(mean, v), .axis = 3});
}

enum { MOST_PARTS = 4 };

static bool joins_channels(const pt_rewrite *r, const pt_node *x) {
    bool joins = r->limits->tiled_channels > 0 && pt_kind(x) == POLYTAP_NODE_CONCATENATE &&
                 x->op.axis == 1 && x->op.input_count <= MOST_PARTS && x->shape.rank > 2;
    for (int i = 0; joins && i < (int)x->op.input_count; i++)
        joins = pt_input(r->to, x, i)->shape.sizes[1] > 0;
    return joins;
}

/* Each part of a concatenation has moments of its own, so that its producer can gather them. A
 * group may lie across two parts, and then they are found for pieces of the groups. */
static polytap_value moments_of_parts(pt_rewrite *r, polytap_value x, int64_t width) {
    const pt_node join = r->to->nodes[x]; /* emitting moves the nodes */
    const size_t count = join.op.input_count;
    polytap_value parts[MOST_PARTS];
    int64_t piece = width;
    for (size_t i = 0; i < count; i++) {
        parts[i] = join.op.inputs[i];
        piece = pt_gcd(piece, r->to->nodes[parts[i]].shape.sizes[1]);
    }
    for (size_t i = 0; i < count; i++) parts[i] = moments_of_groups(r, parts[i], piece);
    const polytap_value all = pt_emit(
        r, (polytap_node){
               .kind = POLYTAP_NODE_CONCATENATE, .inputs = parts, .input_count = count, .axis = 1});
    const int64_t sizes[] = {r->node.op.groups, width / piece, 2};
    return piece == width ? all : merge_pieces(r, resize(r, POLYTAP_NODE_RESHAPE, all, 4, sizes));
}

/* The moments are found for N x groups, and then repeated for each of a group's channels. */
static polytap_value group_norm(pt_rewrite *r, polytap_value x) {
    const int rank = r->node.shape.rank;
    const int64_t groups = r->node.op.groups, channels = r->node.shape.sizes[1];
    const int64_t width = channels / groups;
    polytap_value v = joins_channels(r, &r->to->nodes[x]) ? moments_of_parts(r, x, width)
                                                          : moments_of_groups(r, x, width);
    v = resize(r, POLYTAP_NODE_EXPAND, v, 4, (int64_t[]){groups, width, 2});
    v = resize(r, POLYTAP_NODE_RESHAPE, v, 3, (int64_t[]){channels, 2});
    polytap_value moments[2];
    for (int i = 0; i < 2; i++)
        moments[i] = resize(r, POLYTAP_NODE_RESHAPE, moment(r, v, 2, i), rank,
                            (int64_t[]){channels, 1, 1, 1, 1, 1});
    return normalise(r, x, moments);
}

polytap_value pt_split_norm(pt_rewrite *r) {
    polytap_value (*split)(pt_rewrite *, polytap_value) = NULL;
    if (pt_kind(&r->node) == POLYTAP_NODE_LAYER_NORM) split = layer_norm;
    if (pt_kind(&r->node) == POLYTAP_NODE_RMS_NORM) split = rms_norm;
    if (pt_kind(&r->node) == POLYTAP_NODE_GROUP_NORM && !is_better_in_layer(r)) split = group_norm;
    return split ? pt_emit_cast(r, split(r, r->node.op.inputs[0]), r->node.shape.dtype)
                 : PT_NO_VALUE;
}
