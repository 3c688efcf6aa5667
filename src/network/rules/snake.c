/* x + b * sin(a * x)^2, spelled out, is the Snake step. Either factor may be a tensor or a number,
 * or be left out, and b may be a divisor. */
#include "rewrite.h"

typedef struct factor {
    polytap_value tensor; /* or PT_NO_VALUE */
    double number;
    bool divides;
} factor;

static const factor one = {PT_NO_VALUE, 1, false};

/* Splits a product or a quotient into its input `side` and the other factor. */
static bool split(const pt_node *node, size_t side, polytap_value *rest, factor *f) {
    const bool divides = pt_is_step(node, POLYTAP_STEP_DIVIDE);
    if (divides ? side > 0 : !pt_is_step(node, POLYTAP_STEP_MULTIPLY)) return false;
    if (side >= node->op.input_count) return false;
    *rest = node->op.inputs[side];
    *f = (factor){node->op.input_count > 1 ? node->op.inputs[1 - side] : PT_NO_VALUE,
                  node->op.values[0], divides};
    return true;
}

/* Whether `value` is sin(a * x)^2. */
static bool is_squared_sine(const pt_graph *graph, polytap_value value, polytap_value x,
                            factor *a) {
    const pt_node *square = &graph->nodes[value];
    if (!pt_is_step(square, POLYTAP_STEP_SQUARE)) return false;
    const pt_node *sine = pt_input(graph, square, 0);
    if (!pt_is_step(sine, POLYTAP_STEP_SIN)) return false;
    *a = one;
    polytap_value rest = sine->op.inputs[0];
    for (size_t side = 0; side < 2 && rest != x; side++)
        split(pt_input(graph, sine, 0), side, &rest, a);
    return rest == x;
}

static bool is_snake_term(const pt_graph *graph, polytap_value term, polytap_value x, factor *a,
                          factor *b) {
    *b = one;
    if (is_squared_sine(graph, term, x, a)) return true;
    polytap_value rest;
    for (size_t side = 0; side < 2; side++)
        if (split(&graph->nodes[term], side, &rest, b) && is_squared_sine(graph, rest, x, a))
            return true;
    return false;
}

static factor as_multiplier(pt_rewrite *r, factor f) {
    if (!f.divides) return f;
    if (f.tensor == PT_NO_VALUE) return (factor){PT_NO_VALUE, 1 / f.number, false};
    const polytap_value wide = pt_emit_cast(r, f.tensor, POLYTAP_FLOAT32);
    return (factor){pt_emit_scalar_step(r, POLYTAP_STEP_DIVIDE_INTO, wide, 1), 0, false};
}

polytap_value pt_find_snake(pt_rewrite *r) {
    if (!pt_is_binary(&r->node, POLYTAP_STEP_ADD)) return PT_NO_VALUE;
    for (int side = 0; side < 2; side++) {
        const polytap_value x = r->node.op.inputs[side], term = r->node.op.inputs[1 - side];
        factor a, b;
        if (!is_snake_term(r->to, term, x, &a, &b)) continue;
        if (a.tensor == PT_NO_VALUE && b.tensor != PT_NO_VALUE) continue; /* tensors come first */
        a = as_multiplier(r, a);
        b = as_multiplier(r, b);
        polytap_node snake = {.kind = POLYTAP_NODE_POINTWISE,
                              PT_INPUTS(x, a.tensor, b.tensor),
                              .step = POLYTAP_STEP_SNAKE,
                              .values = {a.number, b.number}};
        snake.input_count = 1 + (a.tensor != PT_NO_VALUE) + (b.tensor != PT_NO_VALUE);
        return pt_emit_cast(r, pt_emit(r, snake), r->node.shape.dtype);
    }
    return PT_NO_VALUE;
}
