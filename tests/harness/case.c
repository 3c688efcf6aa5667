/* Test cases from layer text, and in words. */
#include "harness.h"
#include "reference.h"

#include <inttypes.h>
#include <stdlib.h>

const char *const data_names[] = {"integers", "signed", "positive", "non-finite", NULL};

polytap_layer case_layer(const test_case *test) {
    polytap_layer layer = test->layer;
    layer.before = test->before;
    layer.then = test->then;
    return layer;
}

polytap_args case_args(const test_case *test) {
    polytap_args args = POLYTAP_ARGS_INIT;
    args.input = test->tensors[SLOT_INPUT];
    args.weight = test->tensors[SLOT_WEIGHT];
    args.bias = test->tensors[SLOT_BIAS];
    args.output = test->tensors[SLOT_OUTPUT];
    args.operands = test->tensors + SLOT_OPERANDS;
    args.operand_count = (size_t)test->operand_count;
    return args;
}

test_case workload_case(const polytap_workload *workload, polytap_math math, data_kind data) {
    test_case test = {.layer = POLYTAP_LAYER_INIT, .data = data};
    polytap_args args = POLYTAP_ARGS_INIT;
    if (polytap_workload_describe(workload, &test.layer, &args) != POLYTAP_OK) abort();
    test.layer.math = math;
    memcpy(test.before, test.layer.before, test.layer.before_count * sizeof *test.before);
    memcpy(test.then, test.layer.then, test.layer.then_count * sizeof *test.then);
    test.tensors[SLOT_INPUT] = args.input;
    test.tensors[SLOT_WEIGHT] = args.weight;
    test.tensors[SLOT_BIAS] = args.bias;
    memcpy(test.tensors + SLOT_OPERANDS, args.operands, args.operand_count * sizeof *args.operands);
    test.operand_count = (int)args.operand_count;
    return test;
}

test_case text_case(const char *text, polytap_dtype dtype, data_kind data) {
    polytap_workload *workload = NULL;
    if (polytap_workload_parse(text, dtype, &workload) != POLYTAP_OK) {
        printf("%s: %s\n", text, polytap_error_message());
        exit(EXIT_FAILURE);
    }
    const test_case test = workload_case(workload, POLYTAP_MATH_FP32, data);
    polytap_workload_destroy(workload);
    return test;
}

/* A result cannot repeat its elements, and a matmul's batch axes must merge. */
test_case gradient_case(test_case test) {
    polytap_tensor *tensors = test.tensors;
    for (size_t i = 0; i < test.layer.then_count; i++) /* the output's sizes may be a pool's */
        if (test.then[i].kind >= POLYTAP_STEP_MAX_POOL) tensors[SLOT_OUTPUT].rank = 0;
    const polytap_args args = case_args(&test);
    const shape output = reference_shape(&test.layer, &args, 0);
    const bool batched = test.layer.operation == POLYTAP_MATMUL && output.rank > 3;
    if (batched) {
        shape input = output;
        input.sizes[input.rank - 2] = args.weight.sizes[args.weight.rank - 1];
        tensors[SLOT_INPUT] = polytap_dense_tensor(NULL, args.input.dtype, input.rank, input.sizes);
    }
    for (int slot = SLOT_WEIGHT; slot <= SLOT_OUTPUT; slot++) {
        bool repeats = false;
        for (int i = 0; i < tensors[slot].rank; i++) repeats |= tensors[slot].strides[i] == 0;
        if (tensors[slot].rank > 0 && (repeats || batched))
            tensors[slot] = polytap_dense_tensor(NULL, tensors[slot].dtype, tensors[slot].rank,
                                                 tensors[slot].sizes);
    }
    memset(tensors + SLOT_OPERANDS, 0, (SLOTS - SLOT_OPERANDS) * sizeof *tensors);
    test.layer.before_count = test.layer.then_count = 0;
    test.operand_count = test.in_place = 0;
    test.layer.operation += POLYTAP_CONV_WEIGHT_GRADIENT;

    /* A NaN may reach all the taps of its channel, which the reference does not predict. */
    if (test.data == DATA_NON_FINITE) test.data = DATA_SIGNED;
    return test;
}

polytap_status prepare_case(const test_case *test, polytap_options options, prepared *result) {
    const polytap_layer layer = case_layer(test);
    polytap_args args = case_args(test);
    polytap_plan *plan = NULL;
    polytap_job *job = NULL;
    polytap_status status = polytap_plan_create(&layer, &options, &plan);
    if (status == POLYTAP_OK) status = polytap_prepare(plan, &args, &job);
    if (status == POLYTAP_OK)
        status = polytap_job_explain(job, result->explanation, sizeof result->explanation);
    result->workspace_size = args.workspace_size;
    polytap_job_destroy(job);
    polytap_plan_destroy(plan);
    return status;
}

int step_parameters(polytap_step_kind kind) {
    switch (kind) {
    case POLYTAP_STEP_CLAMP:
    case POLYTAP_STEP_ADD_PRODUCT:
    case POLYTAP_STEP_LEAKY_RELU_GRADIENT:
    case POLYTAP_STEP_ELU_GRADIENT:
    case POLYTAP_STEP_SNAKE: return 2;
    case POLYTAP_STEP_RELU_GRADIENT:
    case POLYTAP_STEP_SIGMOID_GRADIENT:
    case POLYTAP_STEP_TANH_GRADIENT:
    case POLYTAP_STEP_SILU_GRADIENT:
    case POLYTAP_STEP_GELU_GRADIENT:
    case POLYTAP_STEP_ADD:
    case POLYTAP_STEP_MULTIPLY:
    case POLYTAP_STEP_LEAKY_RELU:
    case POLYTAP_STEP_ELU:
    case POLYTAP_STEP_SUBTRACT:
    case POLYTAP_STEP_SUBTRACT_FROM:
    case POLYTAP_STEP_DIVIDE:
    case POLYTAP_STEP_DIVIDE_INTO:
    case POLYTAP_STEP_GLU:
    case POLYTAP_STEP_GROUP_NORM: return 1;
    default: return 0;
    }
}

static void print_step(FILE *file, const polytap_step *step, int rank) {
    static const char *const names[] = {
        [POLYTAP_STEP_ADD] = "add",
        [POLYTAP_STEP_MULTIPLY] = "multiply",
        [POLYTAP_STEP_CLAMP] = "clamp",
        [POLYTAP_STEP_RELU] = "relu",
        [POLYTAP_STEP_LEAKY_RELU] = "leaky_relu",
        [POLYTAP_STEP_ELU] = "elu",
        [POLYTAP_STEP_SIGMOID] = "sigmoid",
        [POLYTAP_STEP_TANH] = "tanh",
        [POLYTAP_STEP_SILU] = "silu",
        [POLYTAP_STEP_GELU] = "gelu",
        [POLYTAP_STEP_GELU_TANH] = "gelu_tanh",
        [POLYTAP_STEP_MISH] = "mish",
        [POLYTAP_STEP_HARDSWISH] = "hardswish",
        [POLYTAP_STEP_SNAKE] = "snake",
        [POLYTAP_STEP_SUBTRACT] = "subtract",
        [POLYTAP_STEP_SUBTRACT_FROM] = "subtract_from",
        [POLYTAP_STEP_DIVIDE] = "divide",
        [POLYTAP_STEP_DIVIDE_INTO] = "divide_into",
        [POLYTAP_STEP_GLU] = "glu",
        [POLYTAP_STEP_ABS] = "abs",
        [POLYTAP_STEP_SQUARE] = "square",
        [POLYTAP_STEP_SQRT] = "sqrt",
        [POLYTAP_STEP_EXP] = "exp",
        [POLYTAP_STEP_SIN] = "sin",
        [POLYTAP_STEP_ADD_PRODUCT] = "add_product",
        [POLYTAP_STEP_RELU_GRADIENT] = "relu_gradient",
        [POLYTAP_STEP_LEAKY_RELU_GRADIENT] = "leaky_relu_gradient",
        [POLYTAP_STEP_ELU_GRADIENT] = "elu_gradient",
        [POLYTAP_STEP_SIGMOID_GRADIENT] = "sigmoid_gradient",
        [POLYTAP_STEP_TANH_GRADIENT] = "tanh_gradient",
        [POLYTAP_STEP_SILU_GRADIENT] = "silu_gradient",
        [POLYTAP_STEP_GELU_GRADIENT] = "gelu_gradient",
        [POLYTAP_STEP_GROUP_NORM] = "group_norm",
        [POLYTAP_STEP_MAX_POOL] = "max_pool",
        [POLYTAP_STEP_AVG_POOL] = "avg_pool",
    };
    fprintf(file, " %s(", names[step->kind]);
    if (step->groups) fprintf(file, "%" PRId64 ",", step->groups);
    if (step->window[0])
        fprintf(file, "%s,%s", format_sizes(step->window, rank).text,
                format_sizes(step->stride, rank).text);
    for (int i = 0; i < step_parameters(step->kind); i++) {
        if (i > 0) fprintf(file, ",");
        if (i < step->operand_count) fprintf(file, "operand %d", step->operands[i]);
        else fprintf(file, "%g", step->values[i]);
    }
    fprintf(file, ")");
}

static void print_steps(FILE *file, const char *name, const polytap_step *steps, size_t count,
                        int rank) {
    if (count == 0) return;
    fprintf(file, "  %s:", name);
    for (size_t i = 0; i < count; i++) print_step(file, &steps[i], rank);
    fprintf(file, "\n");
}

void print_case(FILE *file, const test_case *test) {
    static const char *const operations[] = {"conv", "conv_transpose", "matmul"};
    static const char *const modes[] = {"zeros", "reflect", "replicate", "circular"};
    static const char *const slots[] = {"input", "weight", "bias", "output"};
    const polytap_layer *layer = &test->layer;
    const int rank = layer->rank;
    fprintf(file, "  %s%s", operations[forward_operation(layer)],
            is_gradient(layer) ? "_weight_gradient" : "");
    if (forward_operation(layer) != POLYTAP_MATMUL)
        fprintf(file,
                " groups=%" PRId64 " stride=%s dilation=%s padding=%s padding_end=%s"
                " padding_mode=%s output_padding=%s",
                layer->groups, format_sizes(layer->stride, rank).text,
                format_sizes(layer->dilation, rank).text, format_sizes(layer->padding, rank).text,
                format_sizes(layer->padding_end, rank).text, modes[layer->padding_mode],
                format_sizes(layer->output_padding, rank).text);
    fprintf(file, "; math %s, data %s\n", math_names[layer->math], data_names[test->data]);
    print_steps(file, "before", test->before, layer->before_count, rank);
    print_steps(file, "then", test->then, layer->then_count, rank);
    for (int slot = 0; slot < SLOTS; slot++) {
        const polytap_tensor *tensor = &test->tensors[slot];
        if (tensor->rank == 0) continue;
        if (slot < SLOT_OPERANDS) fprintf(file, "  %s", slots[slot]);
        else fprintf(file, "  operand %d", slot - SLOT_OPERANDS);
        fprintf(file, ": %s %s, strides %s, offset %" PRId64 "%s\n", dtype_names[tensor->dtype],
                format_sizes(tensor->sizes, tensor->rank).text,
                format_sizes(tensor->strides, tensor->rank).text, test->offsets[slot],
                slot && slot == test->in_place ? ", in place" : "");
    }
}
