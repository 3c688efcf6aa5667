/* The input is a layer and its tensors. Zero bytes give a valid one, so that mutations
 * stay near. */
#include "prepare.h"

typedef struct reader {
    const uint8_t *next, *end;
} reader;

static unsigned byte(reader *r) { return r->next < r->end ? *r->next++ : 0; }

/* Mostly `usual` or a little more; sometimes a number at or near a power of two, of either sign. */
static int64_t number(reader *r, int64_t usual) {
    const unsigned kind = byte(r);
    if (kind < 192) return (int64_t)((uint64_t)usual + kind % 64);
    if (kind < 200) return 196 - (int64_t)kind;
    const uint64_t near = (UINT64_C(1) << byte(r) % 64) + kind % 3 - 1;
    return (int64_t)(kind < 248 ? near : -near);
}

static polytap_tensor tensor(reader *r, polytap_dtype dtype, int rank, const int64_t *usual) {
    int64_t sizes[POLYTAP_MAX_RANK] = {0};
    for (int i = 0; i < rank; i++) sizes[i] = number(r, usual[i]);
    polytap_tensor t = polytap_dense_tensor(NULL, dtype, rank, sizes);
    const unsigned change = byte(r);
    for (int i = 0; i < rank && change % 2; i++) t.strides[i] = number(r, t.strides[i]);
    if (change == 254) t.rank = (int32_t)number(r, 0);
    if (change == 252) t.dtype = (polytap_dtype)number(r, 0);
    return t;
}

static size_t steps(reader *r, polytap_step list[4]) {
    const size_t count = byte(r) % 5;
    for (size_t i = 0; i < count; i++) {
        list[i] = (polytap_step){.kind = (polytap_step_kind)(1 + byte(r))};
        list[i].operand_count = (int32_t)number(r, 0);
        list[i].groups = number(r, 1);
        for (int j = 0; j < 3; j++) {
            list[i].operands[j] = (int32_t)number(r, 0);
            list[i].window[j] = number(r, 1);
            list[i].stride[j] = number(r, 0);
        }
    }
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const int64_t ones[POLYTAP_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
    reader input = {data, data + size}, *r = &input;
    polytap_layer layer = POLYTAP_LAYER_INIT;
    layer.operation = (polytap_operation)number(r, 0);
    layer.math = (polytap_math)number(r, 0);
    layer.padding_mode = (polytap_padding_mode)number(r, 0);
    layer.rank = (int32_t)number(r, 1);
    layer.groups = number(r, 1);
    for (int a = 0; a < 3; a++) {
        layer.stride[a] = number(r, 1);
        layer.dilation[a] = number(r, 1);
        layer.padding[a] = number(r, 0);
        layer.padding_end[a] = number(r, 0);
        layer.output_padding[a] = number(r, 0);
    }

    const polytap_dtype dtype = (polytap_dtype)(byte(r) % 3);
    const int rank = 2 + (int)((unsigned)layer.rank % 7);
    polytap_args args = POLYTAP_ARGS_INIT;
    args.weight = tensor(r, dtype, rank, ones);
    const uint64_t conv_channels = (uint64_t)args.weight.sizes[1] * (uint64_t)layer.groups;
    int64_t usual[POLYTAP_MAX_RANK] = {1, 1, 9, 9, 9, 9, 9, 9};
    usual[1] = layer.operation == POLYTAP_CONV ? (int64_t)conv_channels : args.weight.sizes[0];
    for (int i = 0; i < rank - 1 && layer.operation == POLYTAP_MATMUL; i++)
        usual[i] = args.weight.sizes[i < rank - 2 ? i : rank - 1];
    args.input = tensor(r, dtype, rank, usual);
    args.bias = tensor(r, dtype, (int)(byte(r) % 2), args.weight.sizes);
    args.output = tensor(r, dtype, byte(r) % 2 ? rank : 0, args.input.sizes);

    polytap_step before[4], then[4];
    polytap_tensor operands[2];
    layer.before = before;
    layer.before_count = steps(r, before);
    layer.then = then;
    layer.then_count = steps(r, then);
    args.operands = operands;
    args.operand_count = byte(r) % 3;
    for (size_t i = 0; i < args.operand_count; i++)
        operands[i] = tensor(r, dtype, 1 + (int)(byte(r) % (unsigned)rank), ones);
    try_layer(&layer, &args);
    return 0;
}
