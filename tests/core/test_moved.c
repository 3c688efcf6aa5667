/* A job prepared for aligned tensors is run on ones that start two floats later. A CPU computes
 * the layer; a GPU refuses, and writes nothing. The argument is "cpu" or "cuda". */
#include "expect.h"
#include "harness.h"
#include "reference.h"

enum { CHANNELS = 8, LENGTH = 64, TAPS = 3, ROOM = 1024, MOVE = 2 };
enum { INPUT, WEIGHT, OUTPUT, TENSORS };

static float host[TENSORS][ROOM];

static polytap_args args_at(float *const data[TENSORS]) {
    polytap_args args = POLYTAP_ARGS_INIT;
    const int64_t signal[] = {1, CHANNELS, LENGTH}, filters[] = {CHANNELS, CHANNELS, TAPS};
    args.input = polytap_dense_tensor(data[INPUT], POLYTAP_FLOAT32, 3, signal);
    args.weight = polytap_dense_tensor(data[WEIGHT], POLYTAP_FLOAT32, 3, filters);
    args.output = polytap_dense_tensor(data[OUTPUT], POLYTAP_FLOAT32, 3, signal);
    return args;
}

/* The data are small integers, so every sum is exact. */
static int count_right(const polytap_layer *layer, int moved) {
    float *data[TENSORS] = {host[INPUT], host[WEIGHT], host[OUTPUT]};
    data[moved] += MOVE;
    const polytap_args args = args_at(data);
    reference ref = {.layer = layer, .args = &args};
    int right = 0;
    for (int i = 0; i < CHANNELS * LENGTH; i++)
        right += data[OUTPUT][i] ==
                 reference_output(&ref, (position){{0, i / LENGTH, i % LENGTH}}).value;
    return right;
}

static void test_moved(const polytap_plan *plan, const polytap_layer *layer, polytap_device device,
                       int moved) {
    void *memory = NULL;
    memset(host[OUTPUT], NAN_BYTE, sizeof host[OUTPUT]);
    EXPECT_OK(polytap_alloc(device, sizeof host, &memory));
    EXPECT_OK(polytap_copy(device, memory, host, sizeof host));
    float(*rows)[ROOM] = memory;
    polytap_args args = args_at((float *[]){rows[INPUT], rows[WEIGHT], rows[OUTPUT]});
    polytap_job *job = NULL;
    EXPECT_OK(polytap_prepare(plan, &args, &job));
    EXPECT_OK(polytap_alloc(device, args.workspace_size, &args.workspace));

    polytap_tensor *tensors[] = {&args.input, &args.weight, &args.output};
    tensors[moved]->data = rows[moved] + MOVE;
    const bool on_cpu = device.kind == POLYTAP_CPU;
    if (on_cpu) EXPECT_OK(polytap_run(job, &args, NULL));
    else EXPECT_FAILURE(polytap_run(job, &args, NULL), POLYTAP_INVALID, "aligned to 16 bytes");
    EXPECT_OK(polytap_copy(device, host, memory, sizeof host));
    if (on_cpu) EXPECT(count_right(layer, moved) == CHANNELS * LENGTH);
    else EXPECT(isnan(host[OUTPUT][MOVE]));

    polytap_free(device, args.workspace);
    polytap_free(device, memory);
    polytap_job_destroy(job);
}

int main(int argc, char **argv) {
    generator random = {1};
    for (int i = 0; i < ROOM; i++) {
        host[INPUT][i] = (float)random_between(&random, -8, 8);
        host[WEIGHT][i] = (float)random_between(&random, -8, 8);
    }
    polytap_layer layer = POLYTAP_LAYER_INIT;
    layer.rank = 1;
    layer.padding[0] = layer.padding_end[0] = TAPS / 2;
    polytap_options options = POLYTAP_OPTIONS_INIT;
    if (argc > 1 && strcmp(argv[1], "cuda") == 0) options.device.kind = POLYTAP_CUDA;
    polytap_plan *plan = NULL;
    EXPECT_OK(polytap_plan_create(&layer, &options, &plan));
    for (int moved = 0; moved < TENSORS; moved++) test_moved(plan, &layer, options.device, moved);
    polytap_plan_destroy(plan);
    return expectations_result();
}
