#include "graph.h"

#include "operators/operators.h"

#include <search.h>
#include <stdio.h>

/* ---- Values ---- */

static int by_name(const void *a, const void *b) {
    return strcmp(((const ep_value *)a)->name, ((const ep_value *)b)->name);
}

static OrtStatus *read_type(const OrtValueInfo *info, ep_value *value) {
    const OrtTypeInfo *type = NULL;
    const OrtTensorTypeAndShapeInfo *tensor = NULL;
    ort->ReleaseStatus(ort->GetValueInfoTypeInfo(info, &type)); /* it may have none */
    if (type) EP_TRY(ort->CastTypeInfoToTensorInfo(type, &tensor));
    if (!tensor) return NULL;
    size_t rank;
    EP_TRY(ort->GetDimensionsCount(tensor, &rank));
    if (rank > POLYTAP_MAX_RANK) return NULL; /* without a type, no node that uses it is claimed */
    value->rank = (int)rank;
    EP_TRY(ort->GetDimensions(tensor, value->sizes, rank));
    return ort->GetTensorElementType(tensor, &value->type);
}

static OrtStatus *read_numbers(const OrtValueInfo *info, ep_value *value) {
    double count = 1;
    for (int a = 0; a < value->rank; a++) count *= (double)value->sizes[a];
    if (!value->is_constant || value->type != ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT || count < 1 ||
        count > EP_COUNT(value->numbers))
        return NULL;
    const OrtValue *tensor;
    EP_TRY(ort->ValueInfo_GetInitializerValue(info, &tensor));
    size_t bytes = 0;
    if (tensor) EP_TRY(ort->GetTensorSizeInBytes(tensor, &bytes));
    if (bytes != (size_t)count * sizeof(float)) return NULL;
    const void *data;
    EP_TRY(ort->GetTensorData(tensor, &data));
    memcpy(value->numbers, data, bytes);
    value->number_count = (int)count;
    return NULL;
}

static OrtStatus *find_or_add_value(ep_graph *graph, const OrtValueInfo *info, ep_value **found) {
    if (!info) return NULL;
    const char *name;
    EP_TRY(ort->GetValueInfoName(info, &name));
    ep_value **known =
        (ep_value **)tfind(&(ep_value){.name = (char *)name}, &graph->by_name, by_name);
    if (known) {
        *found = *known;
        return NULL;
    }
    ep_value *value = *found = &graph->values[graph->value_count];
    *value = (ep_value){.name = strdup(name), .producer = EP_NONE};
    if (!value->name) return ep_out_of_memory();
    graph->value_count++;
    if (!tsearch(value, &graph->by_name, by_name)) return ep_out_of_memory();
    EP_TRY(ort->ValueInfo_IsConstantInitializer(info, &value->is_constant));
    EP_TRY(ort->ValueInfo_IsGraphOutput(info, &value->is_graph_output));
    EP_TRY(read_type(info, value));
    return read_numbers(info, value);
}

/* What a node's subgraphs read counts among its inputs. */
typedef struct edge_counts {
    size_t inputs, implicit, outputs, all;
} edge_counts;

static OrtStatus *count_edges(const OrtNode *source, edge_counts *n) {
    EP_TRY(ort->Node_GetNumInputs(source, &n->inputs));
    EP_TRY(ort->Node_GetNumImplicitInputs(source, &n->implicit));
    EP_TRY(ort->Node_GetNumOutputs(source, &n->outputs));
    n->all = n->inputs + n->implicit + n->outputs;
    return NULL;
}

static OrtStatus *list_edges(ep_graph *graph, const OrtNode *source, edge_counts n,
                             const OrtValueInfo **infos, ep_value **values) {
    EP_TRY(ort->Node_GetInputs(source, infos, n.inputs));
    EP_TRY(ort->Node_GetImplicitInputs(source, infos + n.inputs, n.implicit));
    EP_TRY(ort->Node_GetOutputs(source, infos + n.inputs + n.implicit, n.outputs));
    for (size_t i = 0; i < n.all; i++) EP_TRY(find_or_add_value(graph, infos[i], &values[i]));
    return NULL;
}

OrtStatus *ep_read_edges(ep_graph *graph, const OrtNode *source, ep_node *node) {
    edge_counts n;
    EP_TRY(count_edges(source, &n));
    node->inputs = (ep_value **)calloc(n.all + 1, sizeof(ep_value *));
    if (!node->inputs) return ep_out_of_memory();
    node->input_count = (int)(n.inputs + n.implicit);
    node->outputs = node->inputs + node->input_count;
    node->output_count = (int)n.outputs;
    const OrtValueInfo **infos = (const OrtValueInfo **)calloc(n.all + 1, sizeof(OrtValueInfo *));
    OrtStatus *status =
        infos ? list_edges(graph, source, n, infos, node->inputs) : ep_out_of_memory();
    free((void *)infos);
    return status;
}

/* ---- Attributes ---- */

static OrtStatus *read_one_float(const OrtValue *tensor, float *number) {
    OrtTensorTypeAndShapeInfo *info;
    ONNXTensorElementDataType type;
    size_t bytes;
    EP_TRY(ort->GetTensorTypeAndShape(tensor, &info));
    OrtStatus *status = ort->GetTensorElementType(info, &type);
    ort->ReleaseTensorTypeAndShapeInfo(info);
    EP_TRY(status);
    EP_TRY(ort->GetTensorSizeInBytes(tensor, &bytes));
    if (type != ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT || bytes != sizeof *number)
        return ep_error(ORT_NOT_IMPLEMENTED, "the attribute is not one float");
    const void *data;
    EP_TRY(ort->GetTensorData(tensor, &data));
    memcpy(number, data, sizeof *number);
    return NULL;
}

static OrtStatus *read_attribute(const OrtOpAttr *source, ep_attribute *attribute) {
    const char *name;
    OrtOpAttrType type;
    size_t bytes = 0;
    EP_TRY(ort->OpAttr_GetName(source, &name));
    EP_TRY(ort->OpAttr_GetType(source, &type));
    snprintf(attribute->name, sizeof attribute->name, "%s", name);
    switch (type) {
    case ORT_OP_ATTR_INT:
    case ORT_OP_ATTR_INTS:
        EP_TRY(
            ort->ReadOpAttr(source, type, attribute->integers, sizeof attribute->integers, &bytes));
        attribute->count = (int)(bytes / sizeof(int64_t));
        return NULL;
    case ORT_OP_ATTR_FLOAT:
        return ort->ReadOpAttr(source, type, &attribute->number, sizeof attribute->number, &bytes);
    case ORT_OP_ATTR_STRING:
        return ort->ReadOpAttr(source, type, attribute->text, sizeof attribute->text - 1, &bytes);
    case ORT_OP_ATTR_TENSOR: {
        OrtValue *tensor;
        EP_TRY(ort->OpAttr_GetTensorAttributeAsOrtValue(source, &tensor));
        OrtStatus *status = read_one_float(tensor, &attribute->number);
        ort->ReleaseValue(tensor);
        return status;
    }
    default: return ep_error(ORT_NOT_IMPLEMENTED, "the attribute has type %d", (int)type);
    }
}

/* An attribute that cannot be read, or that the operator does not list, makes the node unknown. */
static OrtStatus *read_attributes(ep_node *node) {
    enum { MOST_ATTRIBUTES = 16 };
    const OrtOpAttr *sources[MOST_ATTRIBUTES];
    size_t count;
    EP_TRY(ort->Node_GetNumAttributes(node->source, &count));
    if (count > MOST_ATTRIBUTES) node->op = NULL;
    if (count == 0 || !node->op) return NULL;
    EP_TRY(ort->Node_GetAttributes(node->source, sources, count));
    if (!(node->attributes = calloc(count, sizeof *node->attributes))) return ep_out_of_memory();
    node->attribute_count = (int)count;
    for (size_t i = 0; i < count && node->op; i++) {
        OrtStatus *status = read_attribute(sources[i], &node->attributes[i]);
        if (status || !ep_knows_attribute(node->op, node->attributes[i].name)) node->op = NULL;
        ort->ReleaseStatus(status);
    }
    return NULL;
}

const ep_attribute *ep_find_attribute(const ep_node *node, const char *name) {
    for (int i = 0; i < node->attribute_count; i++)
        if (strcmp(node->attributes[i].name, name) == 0) return &node->attributes[i];
    return NULL;
}

int64_t ep_integer(const ep_node *node, const char *name, int i, int64_t fallback) {
    const ep_attribute *attribute = ep_find_attribute(node, name);
    return attribute && i < attribute->count ? attribute->integers[i] : fallback;
}

float ep_number(const ep_node *node, const char *name, float fallback) {
    const ep_attribute *attribute = ep_find_attribute(node, name);
    return attribute ? attribute->number : fallback;
}

bool ep_text_is(const ep_node *node, const char *name, const char *text) {
    const ep_attribute *attribute = ep_find_attribute(node, name);
    return attribute && strcmp(attribute->text, text) == 0;
}

/* ---- Nodes ---- */

static OrtStatus *read_node(ep_graph *graph, const OrtNode *source) {
    ep_node *node = &graph->nodes[graph->node_count++];
    const char *name, *type, *domain;
    int version;
    node->source = source;
    EP_TRY(ort->Node_GetName(source, &name));
    EP_TRY(ort->Node_GetOperatorType(source, &type));
    EP_TRY(ort->Node_GetDomain(source, &domain));
    EP_TRY(ort->Node_GetSinceVersion(source, &version));
    if (!(node->name = strdup(name))) return ep_out_of_memory();
    EP_TRY(ep_read_edges(graph, source, node));
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i]) node->outputs[i]->producer = graph->node_count - 1;
    if (!*domain || strcmp(domain, "ai.onnx") == 0) node->op = ep_find_operator(type, version);
    return read_attributes(node);
}

static OrtStatus *read_nodes(const OrtGraph *source, const OrtNode **nodes, size_t count,
                             ep_graph *graph) {
    EP_TRY(ort->Graph_GetNodes(source, nodes, count));
    size_t edges = 0;
    for (size_t i = 0; i < count; i++) {
        edge_counts n;
        EP_TRY(count_edges(nodes[i], &n));
        edges += n.all;
    }
    graph->nodes = calloc(count + 1, sizeof *graph->nodes);
    graph->values = calloc(edges + 1, sizeof *graph->values);
    if (!graph->nodes || !graph->values) return ep_out_of_memory();
    for (size_t i = 0; i < count; i++) EP_TRY(read_node(graph, nodes[i]));
    return NULL;
}

OrtStatus *ep_read_graph(const OrtGraph *source, ep_graph *graph) {
    *graph = (ep_graph){0};
    size_t count;
    EP_TRY(ort->Graph_GetNumNodes(source, &count));
    const OrtNode **nodes = (const OrtNode **)calloc(count + 1, sizeof(OrtNode *));
    OrtStatus *status = nodes ? read_nodes(source, nodes, count, graph) : ep_out_of_memory();
    free((void *)nodes);
    return status;
}

void ep_free_node(ep_node *node) {
    free(node->name);
    free((void *)node->inputs);
    free(node->attributes);
}

void ep_free_graph(ep_graph *graph) {
    for (int i = 0; i < graph->node_count; i++) ep_free_node(&graph->nodes[i]);
    for (int i = 0; i < graph->value_count; i++) {
        tdelete(&graph->values[i], &graph->by_name, by_name);
        free(graph->values[i].name);
    }
    free(graph->nodes);
    free(graph->values);
}
