/* Memory on the wrong device is refused by name, and nothing is written. Kernels run in the
 * caller's context. Runs on the stand-in. */
#include "expect.h"
#include "standin/contexts.h"

static const polytap_device cpu = {POLYTAP_CPU, 0}, gpu = {POLYTAP_CUDA, 0};

static polytap_status square_on(void *stream, polytap_device device, void *a, void *b,
                                void *product) {
    const int64_t sizes[] = {2, 2};
    polytap_layer layer = POLYTAP_LAYER_INIT;
    layer.operation = POLYTAP_MATMUL;
    polytap_options options = POLYTAP_OPTIONS_INIT;
    options.device = device;
    polytap_args args = POLYTAP_ARGS_INIT;
    args.weight = polytap_dense_tensor(a, POLYTAP_FLOAT32, 2, sizes);
    args.input = polytap_dense_tensor(b, POLYTAP_FLOAT32, 2, sizes);
    args.output.data = product;
    polytap_plan *plan = NULL;
    polytap_job *job = NULL;
    polytap_status status = polytap_plan_create(&layer, &options, &plan);
    if (status == POLYTAP_OK) status = polytap_prepare(plan, &args, &job);
    if (status == POLYTAP_OK && args.workspace_size > 0)
        status = polytap_alloc(device, args.workspace_size, &args.workspace);
    if (status == POLYTAP_OK) status = polytap_run(job, &args, stream);
    polytap_free(device, args.workspace);
    polytap_job_destroy(job);
    polytap_plan_destroy(plan);
    return status;
}

static polytap_status square(polytap_device device, void *a, void *b, void *product) {
    return square_on(NULL, device, a, b, product);
}

/* With that current context and stream, the job's kernel runs in `wanted`, or is refused if that is
 * null. The caller's stack of contexts stays as it was. */
static void expect_context(standin_context *current, void *stream, standin_context *wanted, void *x,
                           void *y) {
    void *popped = NULL;
    standin_primary.launches = standin_green.launches = standin_other_gpu.launches = 0;
    if (current) cuCtxPushCurrent_v2(current);
    if (wanted) {
        EXPECT_OK(square_on(stream, gpu, x, x, y));
        EXPECT(wanted->launches == 1);
    } else {
        EXPECT_FAILURE(square_on(stream, gpu, x, x, y), POLYTAP_INVALID,
                       "belongs to another GPU, but the plan is for cuda:0");
    }
    EXPECT(standin_other_gpu.launches == 0);
    if (current) cuCtxPopCurrent_v2(&popped);
    EXPECT(popped == current && cuCtxPopCurrent_v2(&popped) != 0);
}

static bool holds(const float *y, float a, float b, float c, float d) {
    return y[0] == a && y[1] == b && y[2] == c && y[3] == d;
}

int main(void) {
    float x[4] = {1, -2, 3, 4}, y[4] = {7, 7, 7, 7};
    void *gpu_x = NULL, *gpu_y = NULL, *too_much = NULL;
    EXPECT_OK(polytap_alloc(gpu, sizeof x, &gpu_x));
    EXPECT_OK(polytap_alloc(gpu, sizeof y, &gpu_y));
    EXPECT_OK(polytap_copy(gpu, gpu_x, x, sizeof x));
    EXPECT_OK(polytap_copy(gpu, gpu_y, y, sizeof y));

    EXPECT_FAILURE(square(gpu, x, gpu_x, gpu_y), POLYTAP_INVALID, "the weight (at");
    EXPECT_FAILURE(square(gpu, gpu_x, gpu_x, y), POLYTAP_INVALID,
                   "is on the cpu, but the plan is for cuda:0");
    EXPECT_FAILURE(square(cpu, x, gpu_x, y), POLYTAP_INVALID,
                   "is on cuda:0, but the plan is for the cpu");
    EXPECT_FAILURE(square((polytap_device){POLYTAP_CUDA, 5}, gpu_x, gpu_x, gpu_y),
                   POLYTAP_NO_DEVICE, "no GPU cuda:5: this machine has 1");
    EXPECT_FAILURE(polytap_alloc(gpu, (size_t)1 << 40, &too_much), POLYTAP_OUT_OF_MEMORY,
                   "1099511627776 bytes");
    EXPECT(holds(y, 7, 7, 7, 7));
    EXPECT_OK(polytap_copy(gpu, y, gpu_y, sizeof y));
    EXPECT(holds(y, 7, 7, 7, 7));

    EXPECT_OK(square(gpu, gpu_x, gpu_x, gpu_y));
    EXPECT_OK(polytap_copy(gpu, y, gpu_y, sizeof y));
    EXPECT(holds(y, -5, -10, 15, 10));

    expect_context(NULL, NULL, &standin_primary, gpu_x, gpu_y);
    expect_context(&standin_primary, NULL, &standin_primary, gpu_x, gpu_y);
    expect_context(&standin_green, NULL, &standin_green, gpu_x, gpu_y);
    expect_context(&standin_other_gpu, NULL, &standin_primary, gpu_x, gpu_y);
    expect_context(NULL, &standin_green.stream, &standin_green, gpu_x, gpu_y);
    expect_context(&standin_green, &standin_primary.stream, &standin_primary, gpu_x, gpu_y);
    expect_context(&standin_primary, &standin_other_gpu.stream, NULL, gpu_x, gpu_y);
    EXPECT(standin_calls_without_context == 0); /* compute-sanitizer would report each */
    polytap_free(gpu, gpu_x);
    polytap_free(gpu, gpu_y);
    return expectations_result();
}
