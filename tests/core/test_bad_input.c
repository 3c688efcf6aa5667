/* Bad input through the C API: each error names the value, and leaves the output as it was. */
#include "elements.h"
#include "expect.h"

#include <stdlib.h>

/* A valid layer, for each test to spoil in one way. */
typedef struct call {
    polytap_layer layer;
    polytap_options options;
    polytap_step steps[2];
    polytap_tensor operand;
    polytap_args args;
} call;

static _Alignas(16) float input[1024], weight[1024], operand[1024], output[1024], scratch[1 << 20];
static call c;

#define TENSOR(data, ...)                                                                          \
    polytap_dense_tensor(data, POLYTAP_FLOAT32,                                                    \
                         sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t),                       \
                         (int64_t[]){__VA_ARGS__})

static void reset(void) {
    c = (call){POLYTAP_LAYER_INIT,
               POLYTAP_OPTIONS_INIT,
               {{0}},
               TENSOR(operand, 6, 1, 1),
               POLYTAP_ARGS_INIT};
    c.options.threads = 1;
    c.layer.rank = 2;
    c.layer.then = c.steps;
    c.layer.then_count = 2;
    c.steps[0] = (polytap_step){POLYTAP_STEP_GROUP_NORM, .values = {1e-5}, .groups = 3};
    c.steps[1] = (polytap_step){POLYTAP_STEP_ADD, .operand_count = 1};
    c.args.input = TENSOR(input, 2, 4, 7, 5);
    c.args.weight = TENSOR(weight, 6, 4, 3, 3);
    c.args.output = TENSOR(output, 2, 6, 5, 3);
    c.args.operands = &c.operand;
    c.args.operand_count = 1;
    c.args.workspace = scratch;
    memset(output, NAN_BYTE, sizeof output);
}

static polytap_status prepare(polytap_job **job) {
    polytap_plan *plan = NULL;
    polytap_status status = polytap_plan_create(&c.layer, &c.options, &plan);
    if (status == POLYTAP_OK) status = polytap_prepare(plan, &c.args, job);
    polytap_plan_destroy(plan);
    return status;
}

static void finish(int line, polytap_job *job, polytap_status status, polytap_status wanted,
                   const char *words) {
    if (status == POLYTAP_OK) status = polytap_run(job, &c.args, NULL);
    expect_status_at(line, status, wanted, words);
    size_t untouched = 0;
    while (untouched < sizeof output && ((unsigned char *)output)[untouched] == NAN_BYTE)
        untouched++;
    expect_at(line, (untouched == sizeof output) == (wanted != POLYTAP_OK),
              "the output to be written on success alone", "");
    polytap_job_destroy(job);
}

/* Makes the changes before the plan is made, or after the job is prepared. */
#define ATTEMPT(early, late, wanted, words)                                                        \
    do {                                                                                           \
        polytap_job *job = NULL;                                                                   \
        reset();                                                                                   \
        (void)(early);                                                                             \
        const polytap_status status = prepare(&job);                                               \
        (void)(late);                                                                              \
        finish(__LINE__, job, status, wanted, words);                                              \
    } while (0)
#define INVALID(change, words) ATTEMPT(change, 0, POLYTAP_INVALID, words)
#define INVALID_RUN(change, words) ATTEMPT(0, change, POLYTAP_INVALID, words)
#define UNSUPPORTED(change, words) ATTEMPT(change, 0, POLYTAP_UNSUPPORTED, words)

static void test_layers(void) {
    INVALID(c.layer.stride[1] = 0, "stride is 1x0");
    INVALID(c.layer.dilation[0] = -2, "dilation is -2x1");
    INVALID(c.layer.groups = 0, "groups is 0");
    INVALID(c.layer.rank = 4, "rank is 4");
    INVALID(c.layer.operation = 9, "operation 9");
    INVALID(c.layer.math = 9, "math mode 9");
    INVALID(c.layer.padding_mode = 9, "padding_mode 9");
    INVALID(c.layer.output_padding[0] = 1, "output_padding is 1x0");
    INVALID((c.layer.operation = POLYTAP_CONV_TRANSPOSE, c.layer.output_padding[1] = 1),
            "output_padding is 0x1");
    INVALID(c.layer.struct_size = 12, "12");
    INVALID(c.options.threads = -3, "threads is -3");
    UNSUPPORTED(c.layer.stride[0] = INT64_MAX, "stride is 9223372036854775807x1");
    UNSUPPORTED(c.layer.padding_end[0] = INT64_MAX, "padding_end is 9223372036854775807x0");
}

static void test_steps(void) {
    INVALID(c.steps[1].kind = 63, "unknown kind 63");
    INVALID(c.steps[1].reserved[7] = 5, "5 in reserved[7]");
    INVALID(c.steps[1].operand_count = 2, "operand_count 2");
    INVALID(c.steps[1].operands[0] = 3, "operand 3");
    INVALID(c.steps[0].groups = 4, "4 groups do not divide 6 channels");
    INVALID(c.steps[0].values[0] = -1, "epsilon is -1");
    INVALID((c.layer.before = c.steps, c.layer.before_count = 1), "before[0] is group_norm");
    INVALID(c.layer.then = NULL, "`then` is null");
    INVALID(c.operand = TENSOR(operand, 6), "is 6, which does not broadcast to 2x6x5x3");
    INVALID((c.steps[1] = (polytap_step){POLYTAP_STEP_MAX_POOL, .window = {2, 4}}),
            "window is 2x4");
    UNSUPPORTED(c.steps[1] = c.steps[0], "at most one GroupNorm");
    UNSUPPORTED(c.layer.then_count = 33, "33");
}

static void make_matmul(void) {
    c.layer.operation = POLYTAP_MATMUL;
    c.layer.then_count = 0;
}

/* The buffer that the other tests write holds the weight's gradient here. */
static void make_gradient(void) {
    c.layer.operation = POLYTAP_CONV_WEIGHT_GRADIENT;
    c.layer.then_count = c.args.operand_count = 0;
    c.args.weight.data = output;
    c.args.output.data = weight;
    c.args.bias = TENSOR(operand, 6);
}

static void test_gradients(void) {
    ATTEMPT(make_gradient(), 0, POLYTAP_OK, "");
    ATTEMPT((make_gradient(), c.args.output.strides[1] = 0), 0, POLYTAP_OK, "");
    INVALID((make_gradient(), c.layer.then_count = 2), "takes no steps, but has 0 `before` and 2");
    INVALID((make_gradient(), c.args.output.sizes[3] = 4), "gradient is float32 2x6x5x4");
    INVALID((make_gradient(), c.args.weight.strides[1] = 0), "the weight's gradient, 6x4x3x3");
    INVALID((make_gradient(), c.args.bias.strides[0] = 0), "the bias's gradient, 6");
    ATTEMPT(make_gradient(), c.args.input.data = output, POLYTAP_INVALID, "overlaps the input");
    ATTEMPT(make_gradient(), c.args.bias.data = output, POLYTAP_INVALID, "overlaps the bias");
    ATTEMPT(make_gradient(), c.args.bias.data = weight, POLYTAP_INVALID, "overlaps the output");
    ATTEMPT(make_gradient(), c.args.weight.data = NULL, POLYTAP_INVALID, "null data pointer");
}

static void test_tensors(void) {
    INVALID(c.args.input = TENSOR(input, 2, 5, 7, 5), "has 5 channels");
    INVALID(c.args.input = TENSOR(input, 4, 7, 5), "4x7x5");
    INVALID(c.args.input = TENSOR(input, 2, 4, 7, 2), "the output would be empty");
    INVALID(c.args.input.sizes[2] = -7, "-7");
    INVALID(c.args.input.strides[2] = -5, "-5");
    INVALID(c.args.input.rank = 9, "rank 9");
    INVALID(c.args.weight.dtype = POLYTAP_FLOAT16, "the weight is float16");
    INVALID(c.args.bias = TENSOR(operand, 7), "the bias is 7");
    INVALID(c.args.output = TENSOR(output, 2, 6, 5, 4), "2x6x5x4, but the layer gives 2x6x5x3");
    INVALID(c.args.output.strides[1] = 0, "overlaps itself");
    INVALID(c.layer.groups = 4, "groups=4");
    INVALID((c.layer.padding_mode = POLYTAP_PAD_REFLECT, c.layer.padding[1] = 5), "padding of 5");
    INVALID(make_matmul(), "3 columns against 7 rows");
    INVALID((make_matmul(), c.args.weight = TENSOR(weight, 3, 2, 7)), "batches of 3 and 4");
    UNSUPPORTED(c.args.input.sizes[0] = INT64_MAX, "9223372036854775807");
    UNSUPPORTED(c.args.input.strides[0] = INT64_MAX, "9223372036854775807");
}

static void test_runs(void) {
    ATTEMPT(0, 0, POLYTAP_OK, "success");
    INVALID_RUN(c.args.input.data = NULL, "the input has a null data pointer");
    INVALID_RUN(c.args.output.data = (char *)output + 2, "aligned to 4 bytes");
    INVALID_RUN(c.args.input = TENSOR(input, 1, 4, 7, 5), "prepared for float32 2x4x7x5");
    INVALID_RUN(c.args.bias = TENSOR(operand, 6), "the bias is given");
    INVALID_RUN(c.args.operand_count = 0, "0 operands were given");
    INVALID_RUN(c.args.input.data = output + 176, "overlaps the input");
    INVALID_RUN(c.args.weight.data = output, "overlaps the weight");
    INVALID_RUN(c.operand.data = output, "overlaps operand 0");
    INVALID((c.operand = c.args.output, c.steps[1].kind = POLYTAP_STEP_MULTIPLY),
            "overlaps operand 0");
    ATTEMPT(c.operand = c.args.output, memset(output, 0, sizeof output), POLYTAP_OK, "success");
    INVALID_RUN(c.args.workspace_size = 1, "the workspace has 1 bytes");
    INVALID_RUN(c.args.workspace = NULL, "the workspace has a null data pointer");
    INVALID_RUN(c.args.workspace = output, "overlaps the output");
}

static void test_devices_and_nulls(void) {
    ATTEMPT(c.options.device.kind = POLYTAP_CUDA, 0, POLYTAP_NO_DEVICE, "no-such-driver.so");
    ATTEMPT(c.options.device.index = 3, 0, POLYTAP_NO_DEVICE, "3");
    INVALID(c.options.device.kind = 5, "device kind 5");

    polytap_plan *plan = NULL;
    polytap_job *job = NULL;
    void *data = input;
    EXPECT_FAILURE(polytap_plan_create(NULL, NULL, &plan), POLYTAP_INVALID, "null");
    EXPECT_FAILURE(polytap_prepare(NULL, &c.args, &job), POLYTAP_INVALID, "the plan is null");
    EXPECT_FAILURE(polytap_run(NULL, &c.args, NULL), POLYTAP_INVALID, "the job is null");
    EXPECT_FAILURE(polytap_alloc((polytap_device){POLYTAP_CUDA, 0}, 16, &data), POLYTAP_NO_DEVICE,
                   "no-such-driver.so");
    EXPECT(!plan && !job && !data);
}

int main(void) {
    setenv("POLYTAP_LIBCUDA", "./no-such-driver.so", 1);
    test_layers();
    test_steps();
    test_tensors();
    test_runs();
    test_gradients();
    test_devices_and_nulls();
    return expectations_result();
}
