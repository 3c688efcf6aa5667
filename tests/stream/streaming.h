/* A test's graph as a stream, and calls of it on float64 rows. Time is axis 2 of every tensor. */
#ifndef STREAMING_H
#define STREAMING_H

#include "test_graph.h"

#include <stdlib.h>

#define STREAM_TRY(call)                                                                           \
    do {                                                                                           \
        const polytap_status status_ = (call);                                                     \
        if (status_ != POLYTAP_OK) return status_;                                                 \
    } while (0)

static inline void *must_have(void *memory) {
    if (!memory) abort();
    return memory;
}

/* Gives the tensor device memory with these row-major elements, or with NaN. */
static inline void upload(polytap_device device, polytap_tensor *tensor, const double *elements) {
    const size_t bytes = polytap_tensor_bytes(tensor);
    void *image = memset(must_have(malloc(bytes + 1)), NAN_BYTE, bytes);
    for (int64_t i = 0; elements && i < shape_volume(shape_of(tensor)); i++) {
        const position where = position_of(shape_of(tensor), i);
        store_element(image, tensor->dtype, offset_of(tensor, tensor->rank, &where), elements[i]);
    }
    if (polytap_alloc(device, bytes, &tensor->data) ||
        polytap_copy(device, tensor->data, image, bytes))
        abort();
    free(image);
}

static inline void download(polytap_device device, const polytap_tensor *tensor, double *elements) {
    void *image = must_have(malloc(polytap_tensor_bytes(tensor) + 1));
    if (polytap_copy(device, image, tensor->data, polytap_tensor_bytes(tensor))) abort();
    for (int64_t i = 0; i < shape_volume(shape_of(tensor)); i++) {
        const position where = position_of(shape_of(tensor), i);
        elements[i] = load_element(image, tensor->dtype, offset_of(tensor, tensor->rank, &where));
    }
    free(image);
}

static inline polytap_status describe_value(polytap_network *network, const test_value *value,
                                            polytap_device device, const double *elements) {
    polytap_value made;
    polytap_node node = value->node;
    node.inputs = value->inputs;
    if (!value->is_tensor) return polytap_network_add_node(network, &node, &made);
    polytap_tensor tensor =
        polytap_dense_tensor(NULL, value->dtype, value->extent.rank, value->extent.sizes);
    upload(device, &tensor, elements);
    for (int a = 0; a < tensor.rank; a++)
        if (value->open_axes >> a & 1) tensor.sizes[a] = POLYTAP_ANY_SIZE;
    const polytap_status status =
        polytap_network_add_tensor(network, value->role, NULL, &tensor, &made);
    polytap_free(device, tensor.data);
    return status;
}

/* The caller destroys the network, even after a failure. */
static inline polytap_status make_network(const test_graph *graph, const graph_elements *elements,
                                          polytap_device device, polytap_network **network) {
    const polytap_options on = options_for(device.kind, 1);
    STREAM_TRY(polytap_network_create(&on, network));
    for (int v = 0; v < graph->count; v++)
        STREAM_TRY(describe_value(*network, &graph->values[v], device, elements->of[v]));
    STREAM_TRY(polytap_network_add_output(*network, graph->outputs[0]));
    return polytap_network_finish(*network);
}

static inline polytap_status make_stream(const test_graph *graph, const graph_elements *elements,
                                         polytap_device device, int64_t slots,
                                         polytap_stream **stream) {
    polytap_stream_options options = POLYTAP_STREAM_OPTIONS_INIT;
    options.slots = slots;
    options.time_axis = 2;
    options.sizes[3] = graph->values[0].extent.sizes[3];
    *stream = NULL;
    polytap_network *network = NULL;
    polytap_status status = make_network(graph, elements, device, &network);
    if (!status) status = polytap_stream_create(network, &options, stream);
    polytap_network_destroy(network);
    return status;
}

/* Prepares and runs one call, whose output and workspace start as NaN. An absent input flushes. */
static inline polytap_status feed(polytap_stream *stream, polytap_device device,
                                  polytap_tensor input, const double *x, polytap_slots slots,
                                  double *y) {
    polytap_stream_args args = POLYTAP_STREAM_ARGS_INIT;
    polytap_stream_job *job;
    args.input = input;
    args.slots = slots;
    STREAM_TRY(polytap_stream_prepare(stream, &args, &job));
    polytap_tensor workspace = polytap_dense_tensor(
        NULL, POLYTAP_FLOAT16, 1, (int64_t[]){(int64_t)args.workspace_size / 2 + 1});
    upload(device, &workspace, NULL);
    upload(device, &args.output, NULL);
    if (input.rank > 0) upload(device, &args.input, x);
    args.workspace = workspace.data;
    void *list = NULL;
    const size_t list_bytes = (size_t)slots.count * sizeof *slots.numbers;
    if (slots.on_device) {
        if (polytap_alloc(device, list_bytes, &list) ||
            polytap_copy(device, list, slots.numbers, list_bytes))
            abort();
        args.slots.numbers = list;
    }
    const polytap_status status = polytap_stream_run(job, &args, NULL);
    if (status == POLYTAP_OK) download(device, &args.output, y);
    void *memory[] = {list, args.input.data, args.output.data, args.workspace};
    for (int i = 0; i < 4; i++) polytap_free(device, memory[i]);
    polytap_stream_job_destroy(job);
    return status;
}

/* False if the test must be skipped. */
static inline bool find_device(const char *name, polytap_device *device) {
    *device = (polytap_device){(polytap_device_kind)find_name(device_names, name), 0};
    if (polytap_device_name(*device, NULL, 0) == POLYTAP_OK) return true;
    printf("skipped: %s\n", polytap_error_message());
    return false;
}

#endif
