/* Arithmetic and activations. */
#include "operators.h"

#include <float.h>

static polytap_node step_node(polytap_step_kind step, double a, double b) {
    polytap_node node = ep_node_of_kind(POLYTAP_NODE_POINTWISE);
    node.step = step;
    node.values[0] = a;
    node.values[1] = b;
    return node;
}

void ep_step(ep_translation *t, ep_tensor *x, polytap_step_kind step, double a, double b) {
    const int rank = x->rank;
    ep_apply(t, x, step_node(step, a, b));
    x->rank = rank; /* a scalar stays one */
}

void ep_combine(ep_translation *t, ep_tensor *x, polytap_step_kind step, ep_tensor a) {
    const int rank = x->rank > a.rank ? x->rank : a.rank;
    ep_allow_broadcast(t, x, a.rank, a.sizes);
    ep_allow_broadcast(t, &a, x->rank, x->sizes);
    const polytap_value inputs[] = {x->value, a.value};
    polytap_node node = step_node(step, 0, 0);
    node.inputs = inputs;
    node.input_count = 2;
    ep_apply(t, x, node);
    x->rank = rank;
}

static void finish_with(ep_translation *t, ep_tensor x, polytap_step_kind step, double a,
                        double b) {
    ep_step(t, &x, step, a, b);
    ep_set_output(t, 0, x);
}

/* Whether input i is one constant number that adds no axes to x. */
static bool is_number(const ep_translation *t, int i, const ep_tensor *x) {
    const ep_value *value = ep_input_value(t->node, i);
    return value && value->number_count == 1 && value->rank <= x->rank;
}

/* A step whose parameter is input i. */
static void finish_with_input(ep_translation *t, ep_tensor x, polytap_step_kind step, int i) {
    if (is_number(t, i, &x)) ep_step(t, &x, step, t->node->inputs[i]->numbers[0], 0);
    else ep_combine(t, &x, step, ep_input(t, i));
    ep_set_output(t, 0, x);
}

/* ONNX Runtime fills in the default of alpha. */
void ep_unary(ep_translation *t) {
    finish_with(t, ep_input(t, 0), t->node->op->step, ep_number(t->node, "alpha", 0), 0);
}

void ep_binary(ep_translation *t) {
    const polytap_step_kind step = t->node->op->step;
    const polytap_step_kind mirrored = step == POLYTAP_STEP_SUBTRACT ? POLYTAP_STEP_SUBTRACT_FROM
                                       : step == POLYTAP_STEP_DIVIDE ? POLYTAP_STEP_DIVIDE_INTO
                                                                     : step;
    if (t->node->inputs[0]->number_count == 1) finish_with_input(t, ep_input(t, 1), mirrored, 0);
    else finish_with_input(t, ep_input(t, 0), step, 1);
}

bool ep_accepts_pow(const ep_node *node) {
    const ep_value *exponent = node->inputs[1];
    return exponent->number_count == 1 && exponent->numbers[0] == 2 &&
           exponent->rank <= node->inputs[0]->rank;
}

void ep_negate(ep_translation *t) { finish_with(t, ep_input(t, 0), POLYTAP_STEP_MULTIPLY, -1, 0); }

void ep_reciprocal(ep_translation *t) {
    finish_with(t, ep_input(t, 0), POLYTAP_STEP_DIVIDE_INTO, 1, 0);
}

void ep_prelu(ep_translation *t) {
    finish_with_input(t, ep_input(t, 0), POLYTAP_STEP_LEAKY_RELU, 1);
}

bool ep_accepts_gelu(const ep_node *node) {
    return ep_text_is(node, "approximate", "none") || ep_text_is(node, "approximate", "tanh");
}

void ep_gelu(ep_translation *t) {
    const bool exact = ep_text_is(t->node, "approximate", "none");
    finish_with(t, ep_input(t, 0), exact ? POLYTAP_STEP_GELU : POLYTAP_STEP_GELU_TANH, 0, 0);
}

void ep_hard_sigmoid(ep_translation *t) {
    ep_tensor x = ep_input(t, 0);
    ep_step(t, &x, POLYTAP_STEP_MULTIPLY, ep_number(t->node, "alpha", 0.2F), 0);
    ep_step(t, &x, POLYTAP_STEP_ADD, ep_number(t->node, "beta", 0.5F), 0);
    finish_with(t, x, POLYTAP_STEP_CLAMP, 0, 1);
}

/* The bounds are scalars. A step takes tensors before numbers, so if either is one, both are. */
void ep_clip(ep_translation *t) {
    ep_tensor x = ep_input(t, 0);
    const int rank = x.rank;
    polytap_node clamp = step_node(POLYTAP_STEP_CLAMP, -FLT_MAX, FLT_MAX);
    polytap_value inputs[3] = {x.value};
    bool numbers = true;
    for (int i = 1; i <= 2; i++) {
        if (is_number(t, i, &x)) clamp.values[i - 1] = t->node->inputs[i]->numbers[0];
        else if (ep_input_value(t->node, i)) numbers = false;
    }
    for (int i = 1; i <= 2 && !numbers; i++) {
        ep_tensor bound =
            ep_input_value(t->node, i) ? ep_input(t, i) : ep_scalar(t, (float)clamp.values[i - 1]);
        ep_drop_axes(t, &bound, (1U << bound.rank) - 1);
        inputs[i] = bound.value;
    }
    clamp.inputs = inputs;
    clamp.input_count = numbers ? 1 : 3;
    ep_apply(t, &x, clamp);
    x.rank = rank;
    ep_set_output(t, 0, x);
}
