#include "life.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

enum { MOST_FLOATS = 1 << 15, MOST_TENSORS = 20 };

typedef struct life {
    polytap_device device;
    polytap_workload *workload;
    polytap_plan *plan;
    polytap_job *job;
    polytap_packed_weight *packed;
    void *memory[MOST_TENSORS];
    int allocations;
} life;

#define TRY(call)                                                                                  \
    do {                                                                                           \
        const polytap_status status = (call);                                                      \
        if (status != POLYTAP_OK) return status;                                                   \
    } while (0)

static polytap_status take_memory(life *l, size_t bytes, void **data) {
    TRY(polytap_alloc(l->device, bytes, data));
    l->memory[l->allocations++] = *data;
    return POLYTAP_OK;
}

static polytap_status fill(life *l, polytap_tensor *tensor, bool with_nan, float *scratch) {
    const size_t bytes = polytap_tensor_bytes(tensor);
    if (bytes > MOST_FLOATS * sizeof(float)) return POLYTAP_UNSUPPORTED;
    for (size_t i = 0; i < bytes / sizeof(float); i++)
        scratch[i] = with_nan ? NAN : sinf((float)(i * i % 1009 + bytes));
    TRY(take_memory(l, bytes, &tensor->data));
    return polytap_copy(l->device, tensor->data, scratch, bytes);
}

static polytap_status describe(life *l, const char *text, polytap_layer *layer,
                               polytap_args *args) {
    TRY(polytap_workload_parse(text, POLYTAP_FLOAT32, &l->workload));
    return polytap_workload_describe(l->workload, layer, args);
}

polytap_status plan_of(const char *text, polytap_device device, polytap_plan **plan) {
    life l = {.device = device};
    polytap_layer layer = POLYTAP_LAYER_INIT;
    polytap_args args = POLYTAP_ARGS_INIT;
    const polytap_options options = {sizeof options, device, 1};
    polytap_status status = describe(&l, text, &layer, &args);
    if (status == POLYTAP_OK) status = polytap_plan_create(&layer, &options, plan);
    polytap_workload_destroy(l.workload);
    return status;
}

static polytap_status live(life *l, const char *text, const polytap_plan *shared,
                           uint64_t *digest) {
    polytap_layer layer = POLYTAP_LAYER_INIT;
    polytap_args args = POLYTAP_ARGS_INIT;
    TRY(describe(l, text, &layer, &args));
    if (!shared) TRY(plan_of(text, l->device, &l->plan));
    TRY(polytap_prepare(shared ? shared : l->plan, &args, &l->job));

    float scratch[MOST_FLOATS];
    polytap_tensor operands[MOST_TENSORS];
    for (size_t i = 0; i < args.operand_count; i++) {
        operands[i] = args.operands[i];
        TRY(fill(l, &operands[i], false, scratch));
    }
    args.operands = operands;
    TRY(fill(l, &args.input, false, scratch));
    TRY(fill(l, &args.weight, false, scratch));
    TRY(fill(l, &args.bias, false, scratch));
    TRY(fill(l, &args.output, true, scratch));
    TRY(take_memory(l, args.workspace_size, &args.workspace));
    TRY(polytap_packed_weight_create(&l->packed));
    TRY(polytap_pack_weight(l->packed, l->job, &args.weight, NULL));
    args.packed_weight = l->packed;
    TRY(polytap_run(l->job, &args, NULL));

    const size_t bytes = polytap_tensor_bytes(&args.output);
    TRY(polytap_copy(l->device, scratch, args.output.data, bytes));
    *digest = 0;
    for (size_t i = 0; i < bytes / sizeof(float); i++) {
        uint32_t bits;
        memcpy(&bits, &scratch[i], sizeof bits);
        if (isnan(scratch[i])) return POLYTAP_DEVICE_ERROR;
        *digest = *digest * 1000003 + bits;
    }
    return POLYTAP_OK;
}

polytap_status live_once(const char *text, polytap_device device, const polytap_plan *shared,
                         uint64_t *digest) {
    life l = {.device = device};
    const polytap_status status = live(&l, text, shared, digest);
    polytap_packed_weight_destroy(l.packed);
    while (l.allocations > 0) polytap_free(device, l.memory[--l.allocations]);
    polytap_job_destroy(l.job);
    polytap_plan_destroy(l.plan);
    polytap_workload_destroy(l.workload);
    return status;
}
