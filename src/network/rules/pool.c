/* A pool without padding joins the convolution before it. A layer keeps what it has yet to pool in
 * float32, so a 16-bit one takes only a max-pool whose windows tile, which it does in registers. */
#include "fusion.h"

static bool has_pool(const pt_chain *chain) {
    return pt_chain_has(chain, POLYTAP_STEP_MAX_POOL) || pt_chain_has(chain, POLYTAP_STEP_AVG_POOL);
}

bool pt_fuse_pool(const pt_fusion *f, pt_task *fused) {
    const pt_task *layer = f->producer, *pass = f->consumer;
    if (layer->kind != PT_TASK_LAYER || !pt_is_convolution(pt_node_of(f, layer->operation)) ||
        has_pool(&layer->then) || pass->kind != PT_TASK_PASS || pass->operation == PT_NO_VALUE)
        return false;
    const pt_node *node = pt_node_of(f, pass->operation);
    const polytap_node *pool = &node->op;
    const bool maximum = pool->kind == POLYTAP_NODE_MAX_POOL;
    if ((!maximum && pool->kind != POLYTAP_NODE_AVG_POOL) || pool->ceil_mode) return false;
    if (node->shape.sizes[1] > f->limits->norm_pool_channels) return false;
    bool tiles = true;
    for (int a = 0; a < node->shape.rank - 2; a++) {
        if (pool->padding[a] != 0 || pool->padding_end[a] != 0 || pool->dilation[a] != 1)
            return false;
        tiles &= pool->window[a] == pool->stride[a];
    }
    if (node->shape.dtype != POLYTAP_FLOAT32 && !(maximum && tiles) &&
        !pt_chain_has(&layer->then, POLYTAP_STEP_GROUP_NORM))
        return false;

    const pt_chain step = {1,
                           {{.node = pass->operation,
                             .kind = maximum ? POLYTAP_STEP_MAX_POOL : POLYTAP_STEP_AVG_POOL}}};
    *fused = *layer;
    fused->result = pass->result;
    return pt_extend_chain(&fused->then, &pass->before) && pt_extend_chain(&fused->then, &step) &&
           pt_extend_chain(&fused->then, &pass->then) && pt_layer_types_agree(f, fused);
}
