#include "test_graph.h"

polytap_value add_tensor(test_graph *graph, polytap_role role, polytap_dtype dtype, shape extent,
                         double centre, double spread) {
    if (graph->count == MOST_VALUES) return -1;
    graph->values[graph->count] = (test_value){.is_tensor = true,
                                               .dtype = dtype,
                                               .extent = extent,
                                               .role = role,
                                               .centre = centre,
                                               .spread = spread};
    return graph->count++;
}

polytap_value add_node(test_graph *graph, polytap_node node, int count,
                       const polytap_value *inputs) {
    test_value value = {.node = node, .broadcasts = true};
    value.node.input_count = (size_t)count;
    for (int i = 0; i < count; i++) {
        if (inputs[i] < 0) return -1;
        value.inputs[i] = inputs[i];
    }
    if (graph->count == MOST_VALUES || !reference_extent(graph, &value)) return -1;
    graph->values[graph->count] = value;
    return graph->count++;
}

polytap_node node_of_kind(polytap_node_kind kind) {
    polytap_node node = POLYTAP_NODE_INIT;
    node.kind = kind;
    return node;
}

polytap_node step_node(polytap_step_kind step, double a, double b) {
    polytap_node node = node_of_kind(POLYTAP_NODE_POINTWISE);
    node.step = step;
    node.values[0] = a;
    node.values[1] = b;
    return node;
}

void print_graph(FILE *file, const test_graph *graph) {
    for (int v = 0; v < graph->count; v++) {
        const test_value *value = &graph->values[v];
        const polytap_node *node = &value->node;
        fprintf(file, "%d: %s %s = ", v, dtype_names[value->dtype],
                format_sizes(value->extent.sizes, value->extent.rank).text);
        if (value->is_tensor) fprintf(file, "tensor of role %d", (int)value->role);
        else
            fprintf(file, "node of kind %d, step %d, axis %d, of", node->kind, node->step,
                    node->axis);
        for (size_t i = 0; i < node->input_count; i++) fprintf(file, " %d", value->inputs[i]);
        fprintf(file, "\n");
    }
    for (int i = 0; i < graph->output_count; i++) fprintf(file, "output: %d\n", graph->outputs[i]);
}
