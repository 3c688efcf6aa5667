/* A job's life: threads, changing parameters, moving tensors, empty batches, and its memory. */
#include "chain.h"
#include "expect.h"

#include <pthread.h>
#include <stdlib.h>

enum { UNITS = 5, LENGTH = 40, ELEMENTS = CHAIN_CHANNELS * LENGTH, THREADS = 6, RUNS = 12 };

static polytap_device device;

typedef struct worker {
    const polytap_network *net;
    const polytap_network_job *shared;
    int number, wrong;
} worker;

/* The input takes turns between two places, and the parameter changes at every run. */
static polytap_status work(worker *w, const polytap_network_job *job, chain_call *call,
                           float *memory) {
    for (int run = 0; run < RUNS; run++) {
        float x[ELEMENTS], y[ELEMENTS];
        const float parameter = (float)(run - w->number);
        for (int i = 0; i < ELEMENTS; i++) x[i] = (float)((i * 7 + run) % 19 - 9), y[i] = NAN;
        call->inputs[0].data = memory + (ptrdiff_t)(run / 3 % 2) * ELEMENTS;
        call->output.data = memory + (ptrdiff_t)2 * ELEMENTS;
        call->inputs[1].data = memory + (ptrdiff_t)3 * ELEMENTS;
        CHAIN_TRY(polytap_copy(device, call->inputs[0].data, x, sizeof x));
        CHAIN_TRY(polytap_copy(device, call->inputs[1].data, &parameter, sizeof parameter));
        CHAIN_TRY(polytap_copy(device, call->output.data, y, sizeof y));
        CHAIN_TRY(polytap_network_run(job, &call->args, NULL));
        CHAIN_TRY(polytap_copy(device, y, call->output.data, sizeof y));
        for (int i = 0; i < ELEMENTS; i++) w->wrong += !(y[i] == x[i] + 2 * UNITS * parameter);
    }
    return POLYTAP_OK;
}

/* Each prepares a job of its own, and half then use the shared one. */
static void *start_worker(void *opaque) {
    worker *w = opaque;
    chain_call call;
    describe_call(&call, 1, LENGTH);
    polytap_network_job *own = NULL;
    void *memory = NULL;
    if (polytap_network_prepare(w->net, &call.args, &own) != POLYTAP_OK ||
        polytap_alloc(device, sizeof(float) * 4 * ELEMENTS, &memory) != POLYTAP_OK ||
        polytap_alloc(device, call.args.workspace_size, &call.args.workspace) != POLYTAP_OK ||
        work(w, w->number % 2 ? own : w->shared, &call, memory) != POLYTAP_OK) {
        printf("%s\n", polytap_error_message());
        w->wrong++;
    }
    polytap_free(device, memory);
    polytap_free(device, call.args.workspace);
    polytap_network_job_destroy(own);
    return NULL;
}

static polytap_network *chain_of(int units) {
    const polytap_options options = options_for(device.kind, 1);
    polytap_network *net;
    EXPECT_OK(polytap_network_create(&options, &net));
    EXPECT_OK(describe_chain(net, units));
    return net;
}

static void threads_share_a_network(void) {
    polytap_network *net = chain_of(UNITS), *gone = chain_of(UNITS);
    chain_call call;
    describe_call(&call, 1, LENGTH);
    polytap_network_job *job;
    EXPECT_OK(polytap_network_prepare(gone, &call.args, &job));
    polytap_network_destroy(gone); /* its job lives on */

    worker workers[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (worker){net, job, i, 0};
        EXPECT(pthread_create(&threads[i], NULL, start_worker, &workers[i]) == 0);
    }
    for (int i = 0; i < THREADS; i++)
        EXPECT(pthread_join(threads[i], NULL) == 0 && !workers[i].wrong);

    char cut[16];
    size_t length = 0;
    EXPECT_OK(polytap_network_explain(job, cut, sizeof cut, &length));
    EXPECT(length > 200 && !strcmp(cut, "0: 5 passes ove"));
    polytap_network_job_destroy(job);
    polytap_network_destroy(net);
}

static void an_empty_batch_runs(void) {
    polytap_network *net = chain_of(2);
    chain_call call;
    describe_call(&call, 0, LENGTH);
    polytap_network_job *job;
    EXPECT_OK(polytap_network_prepare(net, &call.args, &job));
    EXPECT(call.output.rank == 3 && call.output.sizes[0] == 0 && call.output.sizes[2] == LENGTH);
    EXPECT_OK(polytap_alloc(device, sizeof(float), &call.inputs[1].data));
    EXPECT_OK(polytap_copy(device, call.inputs[1].data, &(float){1}, sizeof(float)));
    EXPECT_OK(polytap_alloc(device, call.args.workspace_size, &call.args.workspace));
    EXPECT_OK(polytap_network_run(job, &call.args, NULL));
    polytap_free(device, call.inputs[1].data);
    polytap_free(device, call.args.workspace);
    polytap_network_job_destroy(job);
    polytap_network_destroy(net);
}

/* However deep the chain, its values take turns between the output and one more tensor. */
static void a_chain_needs_one_tensor_of_workspace(void) {
    for (int units = 20; units <= 21; units++) {
        polytap_network *net = chain_of(units);
        chain_call call;
        describe_call(&call, 1, 1 << 22);
        polytap_network_job *job;
        EXPECT_OK(polytap_network_prepare(net, &call.args, &job));
        EXPECT(call.args.workspace_size < polytap_tensor_bytes(&call.output) * 11 / 10);
        polytap_network_job_destroy(job);
        polytap_network_destroy(net);
    }
}

/* x += conv(conv(x)), as in a ResNet. Each sum takes the place of the one before. */
static void residuals_are_overwritten(void) {
    static test_graph graph;
    static graph_result result;
    enum { CHANNELS = 8 };
    /* A CPU's threads also keep tiles there, which are as large as its L2 cache allows. */
    const int64_t pixels = device.kind == POLYTAP_CPU ? 1 << 17 : 1 << 15;
    polytap_value x = input(&graph, POLYTAP_FLOAT32, SHAPE(1, 1, pixels));
    x = conv(&graph, x, CHANNELS, 1);
    for (int i = 0; i < 2; i++)
        x = binary(&graph, POLYTAP_STEP_ADD, conv(&graph, conv(&graph, x, 1, 1), CHANNELS, 1), x);
    graph.outputs[graph.output_count++] = conv(&graph, x, 1, 1);
    expect_at(__LINE__, check_graph(&graph, device, 1, &result), "right", result.why);
    const char *workspace = strstr(result.explanation, "workspace: ");
    EXPECT(workspace && strtod(workspace + strlen("workspace: "), NULL) <
                            1.5 * sizeof(float) * CHANNELS * (double)pixels);
}

int main(int argc, char **argv) {
    device.kind = argc > 1 && !strcmp(argv[1], "cuda") ? POLYTAP_CUDA : POLYTAP_CPU;
    if (polytap_device_name(device, NULL, 0) != POLYTAP_OK) {
        printf("skipped: %s\n", polytap_error_message());
        return EXIT_SKIPPED;
    }
    threads_share_a_network();
    an_empty_batch_runs();
    a_chain_needs_one_tensor_of_workspace();
    residuals_are_overwritten();
    return expectations_result();
}
