/* A 1-D convolution and a ReLU, on the GPU if there is one, and else on the CPU. */
#include <polytap.h>

#include <stdio.h>
#include <stdlib.h>

static void check(polytap_status status) {
    if (status == POLYTAP_OK) return;
    fprintf(stderr, "%s\n", polytap_error_message());
    exit(EXIT_FAILURE);
}

static void *upload(polytap_device device, const void *values, size_t bytes) {
    void *data = NULL;
    check(polytap_alloc(device, bytes, &data));
    check(polytap_copy(device, data, values, bytes));
    return data;
}

int main(void) {
    const float signal[6] = {1, 4, 9, 7, 2, 5}, difference[2] = {-1, 1};
    float rises[5];

    polytap_options options = POLYTAP_OPTIONS_INIT;
    const polytap_device gpu = {POLYTAP_CUDA, 0};
    if (polytap_device_name(gpu, NULL, 0) == POLYTAP_OK) options.device = gpu;
    const polytap_device device = options.device;

    /* Once for a layer. */
    const polytap_step relu = {.kind = POLYTAP_STEP_RELU};
    polytap_layer layer = POLYTAP_LAYER_INIT;
    layer.rank = 1;
    layer.then = &relu;
    layer.then_count = 1;
    polytap_plan *plan = NULL;
    check(polytap_plan_create(&layer, &options, &plan));

    /* Once for a shape: this sets the output's sizes and strides, and the workspace's size. */
    polytap_args args = POLYTAP_ARGS_INIT;
    args.input = polytap_dense_tensor(NULL, POLYTAP_FLOAT32, 3, (int64_t[]){1, 1, 6});
    args.weight = polytap_dense_tensor(NULL, POLYTAP_FLOAT32, 3, (int64_t[]){1, 1, 2});
    polytap_job *job = NULL;
    check(polytap_prepare(plan, &args, &job));
    check(polytap_alloc(device, polytap_tensor_bytes(&args.output), &args.output.data));
    check(polytap_alloc(device, args.workspace_size, &args.workspace));

    /* As often as you like. */
    args.input.data = upload(device, signal, sizeof signal);
    args.weight.data = upload(device, difference, sizeof difference);
    check(polytap_run(job, &args, NULL));
    check(polytap_copy(device, rises, args.output.data, sizeof rises));
    printf("%g %g %g %g %g\n", rises[0], rises[1], rises[2], rises[3], rises[4]); /* 3 5 0 0 3 */

    polytap_free(device, args.input.data);
    polytap_free(device, args.weight.data);
    polytap_free(device, args.output.data);
    polytap_free(device, args.workspace);
    polytap_job_destroy(job);
    polytap_plan_destroy(plan);
    return EXIT_SUCCESS;
}
