#include "translation.h"

#include "operators/operators.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

enum { KEY_OF_INPUT = -1, KEY_OF_CONSTANT = -2 }; /* a node's key starts with its kind */

bool ep_require(ep_translation *t, bool condition, const char *format, ...) {
    if (t->status || condition) return !t->status;
    char message[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    t->status = ep_error(ORT_INVALID_ARGUMENT, "%s node \"%.200s\": %s", t->node->op->type,
                         t->node->name, message);
    return false;
}

static bool succeeds(ep_translation *t, polytap_status status) {
    if (!t->status) t->status = ep_check(status);
    return !t->status;
}

/* ---- Tensors ---- */

polytap_tensor ep_dense(const void *data, int rank, const int64_t *sizes) {
    return polytap_dense_tensor((void *)data, POLYTAP_FLOAT32, rank > 0 ? rank : 1,
                                rank > 0 ? sizes : (int64_t[]){1});
}

static ep_tensor describe(ep_translation *t, polytap_value value) {
    polytap_tensor exact, general;
    ep_tensor tensor = {.value = value};
    if (!succeeds(t, polytap_network_describe(t->exact, value, &exact)) ||
        !succeeds(t, polytap_network_describe(t->general, value, &general)))
        return tensor;
    tensor.rank = exact.rank;
    for (int a = 0; a < exact.rank; a++) {
        tensor.sizes[a] = exact.sizes[a];
        tensor.open[a] = general.sizes[a] == POLYTAP_ANY_SIZE;
    }
    return tensor;
}

static ep_tensor add_tensor(ep_translation *t, const ep_value *value, const ep_argument *given) {
    const polytap_tensor exact = ep_dense(given->data, given->rank, given->sizes);
    polytap_tensor general = exact;
    for (int a = 0; !value->is_constant && a < given->rank; a++)
        if (value->rank != given->rank || value->sizes[a] != given->sizes[a])
            general.sizes[a] = POLYTAP_ANY_SIZE;
    const polytap_role role = value->is_constant ? POLYTAP_BORROWED : POLYTAP_INPUT;
    polytap_value v = 0;
    if (t->status ||
        !succeeds(t,
                  polytap_network_add_tensor(t->exact, POLYTAP_INPUT, value->name, &exact, &v)) ||
        !succeeds(t, polytap_network_add_tensor(t->general, role, value->name, &general, &v)))
        return (ep_tensor){0};
    ep_append(&t->key, value->is_constant ? KEY_OF_CONSTANT : KEY_OF_INPUT);
    ep_append(&t->key, value->is_constant ? (int64_t)(intptr_t)given->data : 0);
    ep_append(&t->key, general.rank);
    ep_extend(&t->key, general.sizes, (size_t)general.rank);
    ep_tensor tensor = describe(t, v);
    tensor.rank = given->rank;
    return tensor;
}

ep_tensor ep_input(ep_translation *t, int i) {
    const ep_value *value = ep_input_value(t->node, i);
    if (!ep_require(t, value, "input %d is missing", i)) return (ep_tensor){0};
    const ptrdiff_t v = value - t->graph->values;
    if (t->tensors[v].value == EP_NONE) t->tensors[v] = add_tensor(t, value, &t->arguments[v]);
    return t->tensors[v];
}

void ep_set_output(ep_translation *t, int i, ep_tensor tensor) {
    if (t->node->outputs[i]) t->tensors[t->node->outputs[i] - t->graph->values] = tensor;
}

ep_tensor ep_scalar(ep_translation *t, float number) {
    ep_tensor x = add_tensor(t, &(ep_value){.is_constant = true}, &(ep_argument){.data = t->one});
    ep_step(t, &x, POLYTAP_STEP_MULTIPLY, number, 0);
    return x;
}

/* ---- Integers ---- */

static ep_list given_integers(ep_translation *t, const ep_value *value) {
    const ep_argument *given = &t->arguments[value - t->graph->values];
    ep_list list = {0};
    if (!ep_require(t, given->elements <= EP_MAX_LIST, "\"%.100s\" has %" PRId64 " elements",
                    value->name, given->elements))
        return list;
    for (; list.count < given->elements; list.count++) {
        list.at[list.count] = ep_integer_at(value, given, list.count);
        list.open[list.count] = !value->is_constant;
    }
    return list;
}

ep_list ep_integers(ep_translation *t, int i, const char *attribute) {
    const ep_value *value = ep_input_value(t->node, i);
    if (value && value->producer == EP_NONE) return given_integers(t, value);
    ep_list list = {0};
    const ep_attribute *set = attribute ? ep_find_attribute(t->node, attribute) : NULL;
    if (value) {
        const ep_tensor *shaped = &t->tensors[value - t->graph->values];
        list.count = shaped->rank;
        memcpy(list.at, shaped->sizes, sizeof shaped->sizes);
        memcpy(list.open, shaped->open, sizeof shaped->open);
    } else if (set) {
        list.count = set->count;
        memcpy(list.at, set->integers, sizeof list.at);
    }
    return list;
}

int ep_axis(ep_translation *t, int64_t axis, int rank) {
    if (!ep_require(t, axis >= -rank && axis < rank, "axis %" PRId64 " is outside a rank of %d",
                    axis, rank))
        return 0;
    return (int)(axis < 0 ? axis + rank : axis);
}

int64_t ep_attribute_for(ep_translation *t, int64_t number, bool open) {
    /* Lower numbers would be taken for symbols. As bounds of a slice they all mean the same. */
    if (number < POLYTAP_SYMBOL(POLYTAP_MAX_NODES)) number = POLYTAP_SYMBOL(POLYTAP_MAX_NODES);
    if (!open) return number;
    ep_append(&t->symbols, number);
    if (t->symbols.out_of_memory) return number;
    return POLYTAP_SYMBOL((int64_t)t->symbols.count - 1);
}

/* ---- Nodes ---- */

polytap_node ep_node_of_kind(polytap_node_kind kind) {
    polytap_node node = POLYTAP_NODE_INIT;
    node.kind = kind;
    return node;
}

static void resolve(const ep_translation *t, int64_t *attribute) {
    if (*attribute >= POLYTAP_SYMBOL(0) && *attribute < POLYTAP_SYMBOL((int64_t)t->symbols.count))
        *attribute = t->symbols.at[*attribute - POLYTAP_SYMBOL(0)];
}

/* Field by field, since a struct's padding may hold anything. */
static void add_to_key(ep_key *key, const polytap_node *n) {
    int64_t fields[] = {n->kind,
                        (int64_t)n->input_count,
                        n->step,
                        n->padding_mode,
                        n->groups,
                        n->padding_counts,
                        n->axis,
                        n->start,
                        n->end,
                        n->size,
                        n->interpolation,
                        n->axis_count,
                        0,
                        0};
    memcpy(fields + EP_COUNT(fields) - 2, n->values, sizeof n->values);
    ep_extend(key, fields, EP_COUNT(fields));
    for (size_t i = 0; i < n->input_count; i++) ep_append(key, n->inputs[i]);
    for (int a = 0; a < n->axis_count; a++) ep_extend(key, (int64_t[]){n->axes[a], n->sizes[a]}, 2);
    if (n->kind == POLYTAP_NODE_POINTWISE) return; /* most are, and they have no window */
    const int64_t *by_axis[] = {n->window, n->stride, n->dilation, n->padding, n->padding_end};
    for (int i = 0; i < EP_COUNT(by_axis); i++) ep_extend(key, by_axis[i], 3);
}

void ep_apply(ep_translation *t, ep_tensor *x, polytap_node node) {
    if (t->status) return;
    if (!node.inputs) node.inputs = &x->value, node.input_count = 1;
    node.name = t->node->name;
    node.math = t->math;
    polytap_node exact = node;
    resolve(t, &exact.start);
    resolve(t, &exact.end);
    for (int a = 0; a < exact.axis_count; a++) resolve(t, &exact.sizes[a]);
    polytap_value value;
    if (!succeeds(t, polytap_network_add_node(t->exact, &exact, &value)) ||
        !succeeds(t, polytap_network_add_node(t->general, &node, &value)))
        return;
    add_to_key(&t->key, &node);
    *x = describe(t, value);
}

/* ---- Regions ---- */

OrtStatus *ep_translate(ep_translation *t, const ep_node *fused) {
    const ep_graph *graph = t->graph;
    EP_TRY(ep_check(polytap_network_create(NULL, &t->exact)));
    EP_TRY(ep_check(polytap_network_create(&t->options, &t->general)));
    t->tensors = calloc((size_t)graph->value_count, sizeof *t->tensors);
    if (!t->tensors) return ep_out_of_memory();
    for (int v = 0; v < graph->value_count; v++) t->tensors[v].value = EP_NONE;

    t->node = fused;
    for (int i = 0; i < fused->input_count; i++)
        if (ep_is_network_input(fused->inputs[i])) ep_input(t, i);
    for (int n = 0; n < graph->node_count && !t->status; n++) {
        t->node = &graph->nodes[n];
        t->node->op->translate(t);
    }
    for (int i = 0; i < fused->output_count && !t->status; i++) {
        const polytap_value output = t->tensors[fused->outputs[i] - graph->values].value;
        ep_append(&t->key, output);
        succeeds(t, polytap_network_add_output(t->general, output));
    }
    EP_TRY(t->status);
    return t->key.out_of_memory || t->symbols.out_of_memory ? ep_out_of_memory() : NULL;
}

void ep_free_translation(ep_translation *t) {
    polytap_network_destroy(t->exact);
    polytap_network_destroy(t->general);
    free(t->tensors);
    free(t->key.at);
    free(t->symbols.at);
}
