#include "fusion.h"

#include "core/steps.h"

bool pt_extend_chain(pt_chain *chain, const pt_chain *more) {
    if (chain->count + more->count > PT_MAX_PASS_STEPS) return false;
    for (int i = 0; i < more->count; i++) chain->links[chain->count++] = more->links[i];
    return true;
}

bool pt_chain_has(const pt_chain *chain, polytap_step_kind kind) {
    for (int i = 0; i < chain->count; i++)
        if (chain->links[i].kind == kind) return true;
    return false;
}

int pt_chain_instructions(const pt_chain *chain) {
    int instructions = 0;
    for (const pt_link *link = chain->links; link < chain->links + chain->count; link++)
        instructions += pt_pointwise_by_kind(link->kind)->instructions + link->operand_count;
    return instructions;
}

bool pt_layer_types_agree(const pt_fusion *f, const pt_task *layer) {
    const polytap_dtype dtype = pt_node_of(f, layer->weight)->shape.dtype;
    polytap_value operands[PT_MAX_TASK_OPERANDS];
    const int count = pt_list_operands(layer, operands);
    for (int i = 0; i < count; i++) {
        const polytap_dtype own = pt_node_of(f, operands[i])->shape.dtype;
        if (own != dtype && own != POLYTAP_FLOAT32) return false;
    }
    return pt_node_of(f, layer->input)->shape.dtype == dtype &&
           pt_node_of(f, layer->result)->shape.dtype == dtype;
}
