/* Pointwise steps join the start of the layer or pass after them. That saves writing and reading
 * their result, but they run again each time that an input is read. */
#include "core/arithmetic.h"
#include "core/steps.h"
#include "fusion.h"
#include "network/shapes.h"
#include "tiles.h"

/* A block of a layer reads its input once for each tap of the outer axes, or else a halo around its
 * tile. It takes at most this many columns of output channels and phases. */
static double layer_readings(const pt_fusion *f, const pt_task *layer, bool tiled) {
    enum { COLUMNS = 256 };
    const pt_node *conv = pt_node_of(f, layer->operation);
    const polytap_tensor *weight = &pt_node_of(f, layer->weight)->shape;
    if (!pt_is_convolution(conv))
        return (double)pt_ceil_div(pt_greater(weight->sizes[weight->rank - 2 + layer->linear], 1),
                                   COLUMNS);
    const int row = weight->rank - 3;
    const bool transposed = pt_kind(conv) == POLYTAP_NODE_CONV_TRANSPOSE;
    const int64_t columns =
        transposed ? weight->sizes[1] * conv->op.stride[row] : weight->sizes[0] / conv->op.groups;
    double readings = (double)pt_ceil_div(pt_greater(columns, 1), COLUMNS);
    for (int a = 0; a < row; a++) {
        const int64_t taps =
            pt_ceil_div(pt_greater(weight->sizes[2 + a], 1), transposed ? 1 : conv->op.stride[a]);
        readings *= tiled ? 1 + (double)(taps - 1) / 4 : (double)taps;
    }
    return readings;
}

/* A tile goes through its steps in shared memory, with their operands in registers, and with the
 * GPU's own exponential and sine. */
static int tile_instructions(const pt_chain *chain, int axes) {
    enum { THERE_AND_BACK = 2 };
    int instructions = THERE_AND_BACK + axes;
    for (int i = 0; i < chain->count; i++)
        instructions += pt_rough_instructions(chain->links[i].kind);
    return instructions;
}

/* Whether a step has a value for each row of a linear layer, as a LayerNorm's do. */
static bool normalises_rows(const pt_fusion *f, const pt_task *layer) {
    for (const pt_link *link = layer->before.links;
         link < layer->before.links + layer->before.count; link++) {
        if (link->operand_count == 0) continue;
        const pt_node *operand = pt_node_of(f, link->operands[0]);
        if (operand->origin == PT_FROM_INPUTS && operand->shape.sizes[operand->shape.rank - 1] == 1)
            return layer->linear;
    }
    return false;
}

static bool layer_gains(const pt_fusion *f, const pt_task *layer) {
    /* The norm's reduction reads the rows anyway, so in its pass the steps cost only a write. */
    if (f->limits->norms_take_one_pass && normalises_rows(f, layer)) return false;
    const pt_node *operation = pt_node_of(f, layer->operation);
    const bool tiled = pt_loads_tiles(f->graph, operation, f->limits);
    const int each = tiled ? tile_instructions(&layer->before, operation->shape.rank - 2)
                           : pt_chain_instructions(&layer->before);
    return each * layer_readings(f, layer, tiled) <=
           f->limits->loader_instructions * (double)pt_dtype_bytes(operation->shape.dtype);
}

static bool pass_gains(const pt_fusion *f, const pt_task *pass) {
    enum { NEARLY_FREE = 4 }; /* instructions */
    if (pt_chain_instructions(&pass->before) <= NEARLY_FREE) return true;
    for (int a = 0; a < POLYTAP_MAX_RANK; a++)
        if (pass->maps[a] != PT_NO_VALUE &&
            pt_kind(pt_node_of(f, pass->maps[a])) == POLYTAP_NODE_UPSAMPLE)
            return false;
    if (pass->operation == PT_NO_VALUE) return true;
    const pt_node *operation = pt_node_of(f, pass->operation);
    const bool pools =
        pt_kind(operation) == POLYTAP_NODE_MAX_POOL || pt_kind(operation) == POLYTAP_NODE_AVG_POOL;
    for (int a = 0; pools && a < operation->shape.rank - 2; a++)
        if (operation->op.window[a] > operation->op.stride[a]) return false;
    return true;
}

bool pt_fuse_prologue(const pt_fusion *f, pt_task *fused) {
    const pt_task *steps = f->producer, *consumer = f->consumer;
    if (consumer->kind != PT_TASK_LAYER && consumer->kind != PT_TASK_PASS) return false;
    if (!pt_is_pointwise(steps) || pt_is_pointwise(consumer)) return false;
    if (!pt_same_extent(&pt_node_of(f, steps->input)->shape, &pt_node_of(f, steps->result)->shape))
        return false;
    *fused = *consumer;
    fused->input = steps->input;
    fused->before = steps->then;
    if (!pt_extend_chain(&fused->before, &consumer->before)) return false;
    if (fused->kind == PT_TASK_PASS) return pass_gains(f, fused);
    return pt_layer_types_agree(f, fused) && layer_gains(f, fused);
}
