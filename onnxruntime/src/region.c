#include "region.h"

#include "jobs.h"
#include "threads.h"

typedef struct region {
    OrtNodeComputeInfo base;
    ep_provider *provider;
    ep_graph graph;
    ep_node fused; /* its inputs and outputs, in the order that a run has them */

    pthread_mutex_t lock;   /* for all that follows */
    ep_argument *arguments; /* for each value: the constants, and the latest run's inputs */
    bool has_constants;
    void *uploaded; /* the constants on a GPU */
    ep_jobs jobs;
} region;

static bool is_on_gpu(const region *r) { return r->provider->device.kind != POLYTAP_CPU; }

static size_t aligned(size_t bytes) { return (bytes + 255) / 256 * 256; }

/* ---- Arguments ---- */

static OrtStatus *read_sizes(const OrtTensorTypeAndShapeInfo *info, const char *name,
                             ep_argument *argument) {
    size_t rank, elements;
    EP_TRY(ort->GetDimensionsCount(info, &rank));
    if (rank > POLYTAP_MAX_RANK)
        return ep_error(ORT_NOT_IMPLEMENTED, "\"%.200s\" has rank %zu, over the limit of %d", name,
                        rank, POLYTAP_MAX_RANK);
    EP_TRY(ort->GetTensorShapeElementCount(info, &elements));
    argument->rank = (int)rank;
    argument->elements = (int64_t)elements;
    return ort->GetDimensions(info, argument->sizes, rank);
}

static ep_argument *argument_of(const region *r, int i) {
    return &r->arguments[r->fused.inputs[i] - r->graph.values];
}

static OrtStatus *read_arguments(region *r, OrtKernelContext *context, bool constants) {
    for (int i = 0; i < r->fused.input_count; i++) {
        if (r->fused.inputs[i]->is_constant != constants) continue;
        const OrtValue *tensor;
        OrtTensorTypeAndShapeInfo *info;
        EP_TRY(ort->KernelContext_GetInput(context, (size_t)i, &tensor));
        EP_TRY(ort->GetTensorData(tensor, &argument_of(r, i)->data));
        EP_TRY(ort->GetTensorTypeAndShape(tensor, &info));
        OrtStatus *status = read_sizes(info, r->fused.inputs[i]->name, argument_of(r, i));
        ort->ReleaseTensorTypeAndShapeInfo(info);
        EP_TRY(status);
    }
    return NULL;
}

static size_t weight_bytes(const region *r, int i) {
    const ep_value *value = r->fused.inputs[i];
    const bool is_weight = value->is_constant && value->type == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
    return is_weight ? (size_t)argument_of(r, i)->elements * sizeof(float) : 0;
}

static OrtStatus *upload_weights(region *r) {
    const polytap_device device = r->provider->device;
    size_t total = 0;
    for (int i = 0; i < r->fused.input_count; i++) total += aligned(weight_bytes(r, i));
    if (total == 0) return NULL;
    if (!r->uploaded) EP_TRY(ep_check(polytap_alloc(device, total, &r->uploaded)));
    char *place = r->uploaded;
    for (int i = 0; i < r->fused.input_count; i++) {
        const size_t bytes = weight_bytes(r, i);
        if (bytes == 0) continue;
        EP_TRY(ep_check(polytap_copy(device, place, argument_of(r, i)->data, bytes)));
        argument_of(r, i)->data = place;
        place += aligned(bytes);
    }
    return NULL;
}

/* The session keeps a constant in one place for as long as it lives, so networks borrow it. */
static OrtStatus *find_job(region *r, OrtKernelContext *context, ep_job **job) {
    if (!r->has_constants) {
        EP_TRY(read_arguments(r, context, true));
        if (is_on_gpu(r)) EP_TRY(upload_weights(r));
        r->has_constants = true;
    }
    EP_TRY(read_arguments(r, context, false));
    return ep_find_job(&r->jobs, r->provider, &r->graph, &r->fused, r->arguments, job);
}

/* ---- Running ---- */

/* Gives the job's tensors ONNX Runtime's memory. */
static OrtStatus *bind(const region *r, OrtKernelContext *context, const ep_job *job,
                       polytap_tensor *tensor) {
    for (int i = 0; i < r->fused.input_count; i++) {
        if (!ep_is_network_input(r->fused.inputs[i])) continue;
        const OrtValue *input;
        EP_TRY(ort->KernelContext_GetInput(context, (size_t)i, &input));
        EP_TRY(ort->GetTensorData(input, (const void **)&tensor++->data));
    }
    for (int i = 0; i < r->fused.output_count; i++, tensor++) {
        OrtValue *output;
        EP_TRY(ort->KernelContext_GetOutput(context, (size_t)i, tensor->sizes,
                                            (size_t)job->output_ranks[i], &output));
        EP_TRY(ort->GetTensorMutableData(output, &tensor->data));
    }
    return NULL;
}

/* Copies between the host and a GPU, unless the two are the same tensors. */
static OrtStatus *transfer(const region *r, const polytap_tensor *to, const polytap_tensor *from,
                           size_t count) {
    for (size_t i = 0; i < count && to != from; i++) {
        const size_t bytes = polytap_tensor_bytes(&to[i]);
        if (bytes > 0)
            EP_TRY(ep_check(polytap_copy(r->provider->device, to[i].data, from[i].data, bytes)));
    }
    return NULL;
}

/* On a GPU the inputs and outputs follow the job's own part of the workspace. */
static OrtStatus *launch(const region *r, const ep_job *job, polytap_tensor *host,
                         polytap_tensor *device) {
    polytap_network_args args = job->args;
    const size_t staged = host == device ? 0 : args.input_count + args.output_count;
    size_t bytes = aligned(args.workspace_size);
    for (size_t i = 0; i < staged; i++) bytes += aligned(polytap_tensor_bytes(&device[i]));
    ep_workspace *workspace;
    EP_TRY(ep_take_workspace(&r->provider->workspaces, r->provider->device, bytes, &workspace));
    for (size_t i = 0; i < staged; i++) {
        bytes -= aligned(polytap_tensor_bytes(&device[i]));
        device[i].data = (char *)workspace->data + bytes;
    }
    args.workspace = workspace->data;
    args.inputs = device;
    args.outputs = device + args.input_count;
    OrtStatus *status = transfer(r, device, host, args.input_count);
    if (!status) status = ep_check(polytap_network_run(job->job, &args, NULL));
    if (!status) status = transfer(r, host + args.input_count, args.outputs, args.output_count);
    ep_return_workspace(&r->provider->workspaces, workspace);
    return status;
}

static OrtStatus *run(const region *r, OrtKernelContext *context, const ep_job *job) {
    const size_t count = job->args.input_count + job->args.output_count;
    polytap_tensor *host = malloc(2 * count * sizeof *host);
    if (!host) return ep_out_of_memory();
    polytap_tensor *device = is_on_gpu(r) ? host + count : host;
    for (size_t i = 0; i < count; i++) host[i] = device[i] = job->tensors[i];
    OrtStatus *status = bind(r, context, job, host);
    if (!status) status = launch(r, job, host, device);
    free(host);
    return status;
}

/* ---- What ONNX Runtime calls ---- */

static OrtStatus *compute(OrtNodeComputeInfo *info, void *state, OrtKernelContext *context) {
    region *r = (region *)info;
    (void)state;
    if (r->provider->threads == 0 && !is_on_gpu(r)) {
        int uncounted = 0;
        if (atomic_compare_exchange_strong(&r->provider->threads, &uncounted,
                                           ep_count_threads(context)))
            ep_log(r->provider->logger, ORT_LOGGING_LEVEL_INFO, "counts %d threads",
                   r->provider->threads);
    }
    const polytap_thread_pool pool = ep_session_pool(context);
    polytap_use_thread_pool(&pool);
    ep_job *job = NULL;
    pthread_mutex_lock(&r->lock);
    OrtStatus *status = find_job(r, context, &job);
    pthread_mutex_unlock(&r->lock);
    if (job) status = run(r, context, job);
    ep_release_job(job);
    polytap_use_thread_pool(NULL);
    return status;
}

static OrtStatus *create_state(OrtNodeComputeInfo *info, OrtNodeComputeContext *context,
                               void **state) {
    (void)context;
    *state = info;
    return NULL;
}

static void release_state(OrtNodeComputeInfo *info, void *state) { (void)info, (void)state; }

OrtStatus *ep_create_region(ep_provider *provider, const OrtGraph *graph, const OrtNode *fused,
                            OrtNodeComputeInfo **info) {
    region *r = malloc(sizeof *r);
    *info = (OrtNodeComputeInfo *)r;
    if (!r) return ep_out_of_memory();
    *r = (region){.base = {EP_API_VERSION, create_state, compute, release_state},
                  .provider = provider,
                  .lock = PTHREAD_MUTEX_INITIALIZER};
    EP_TRY(ep_read_graph(graph, &r->graph));
    EP_TRY(ep_read_edges(&r->graph, fused, &r->fused));
    r->arguments = calloc((size_t)r->graph.value_count, sizeof *r->arguments);
    return r->arguments ? NULL : ep_out_of_memory();
}

void ep_destroy_region(OrtNodeComputeInfo *info) {
    region *r = (region *)info;
    if (!r) return;
    ep_free_jobs(&r->jobs);
    if (r->uploaded) polytap_free(r->provider->device, r->uploaded);
    free(r->arguments);
    ep_free_node(&r->fused);
    ep_free_graph(&r->graph);
    free(r);
}
