#include "prepare.h"

#include "cuda/runtime/module.h"

#include <stdlib.h>

enum {
    MOST_OPERANDS = 16,
    SMALL_BYTES = 1 << 16,
    SMALL_FLOPS = 1 << 20,
    SMALL_WORKSPACE = 1 << 24
};

/* Compiling would take all the time; the stand-in driver answers for the rest of the GPU. */
polytap_status __wrap_pt_load_kernel(const pt_gpu *gpu, const char *source, const char *entry,
                                     void **function) {
    *function = NULL;
    return gpu && source && entry ? POLYTAP_OK : POLYTAP_INVALID;
}

static bool succeeds(polytap_status status) {
    if (status != POLYTAP_OK && polytap_error_message()[0] == '\0') abort();
    return status == POLYTAP_OK;
}

static void run_if_small(const polytap_job *job, polytap_args args) {
    polytap_tensor operands[MOST_OPERANDS];
    polytap_tensor *tensors[4 + MOST_OPERANDS] = {&args.input, &args.weight, &args.bias,
                                                  &args.output};
    size_t count = 4;
    for (size_t i = 0; i < args.operand_count; i++) {
        operands[i] = args.operands[i];
        tensors[count++] = &operands[i];
    }
    args.operands = operands;
    double flops, bytes;
    polytap_job_cost(job, &flops, &bytes);
    bool small =
        flops < SMALL_FLOPS && bytes < SMALL_BYTES && args.workspace_size < SMALL_WORKSPACE;
    for (size_t i = 0; i < count; i++) small &= polytap_tensor_bytes(tensors[i]) < SMALL_BYTES;
    if (!small) return;

    for (size_t i = 0; i < count; i++)
        tensors[i]->data = calloc(polytap_tensor_bytes(tensors[i]) + 1, 1);
    args.workspace = malloc(args.workspace_size + 1);
    if (polytap_run(job, &args, NULL) != POLYTAP_OK) abort();
    free(args.workspace);
    for (size_t i = 0; i < count; i++) free(tensors[i]->data);
}

void try_layer(const polytap_layer *layer, const polytap_args *args) {
    for (polytap_device_kind kind = POLYTAP_CPU; kind <= POLYTAP_CUDA; kind++) {
        const polytap_options options = {sizeof options, {kind, 0}, 1};
        polytap_args prepared = *args;
        polytap_plan *plan = NULL;
        polytap_job *job = NULL;
        char text[2048];
        if (succeeds(polytap_plan_create(layer, &options, &plan)) &&
            succeeds(polytap_prepare(plan, &prepared, &job)) &&
            succeeds(polytap_job_explain(job, text, sizeof text)) && kind == POLYTAP_CPU)
            run_if_small(job, prepared);
        polytap_job_destroy(job);
        polytap_plan_destroy(plan);
    }
}
