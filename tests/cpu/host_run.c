#include "host_run.h"

#include <stdlib.h>

static void *poisoned(size_t bytes) {
    void *data = malloc(bytes + 1);
    if (!data) abort();
    return memset(data, NAN_BYTE, bytes);
}

void host_fill(test_case *test) {
    generator random = {test->seed};
    for (int slot = 0; slot < SLOTS; slot++) {
        polytap_tensor *tensor = &test->tensors[slot];
        tensor->data = NULL;
        if (tensor->rank == 0 || slot == SLOT_OUTPUT) continue;
        const size_t bytes = polytap_tensor_bytes(tensor);
        tensor->data = poisoned(bytes);
        for (size_t i = 0; i < bytes / element_bytes(tensor->dtype); i++)
            store_element(tensor->data, tensor->dtype, (int64_t)i, random_signed(&random));
    }
}

void host_free(test_case *test) {
    for (int slot = 0; slot < SLOTS; slot++) free(test->tensors[slot].data);
}

static void require(polytap_status status) {
    if (status == POLYTAP_OK) return;
    printf("%s\n", polytap_error_message());
    exit(EXIT_FAILURE);
}

polytap_tensor host_run(const test_case *test, int threads) {
    const polytap_layer layer = case_layer(test);
    polytap_args args = case_args(test);
    polytap_options options = POLYTAP_OPTIONS_INIT;
    options.threads = threads;
    polytap_plan *plan = NULL;
    polytap_job *job = NULL;
    require(polytap_plan_create(&layer, &options, &plan));
    require(polytap_prepare(plan, &args, &job));
    args.output.data = poisoned(polytap_tensor_bytes(&args.output));
    args.workspace = poisoned(args.workspace_size);
    polytap_packed_weight *packed = NULL;
    if (test->packed) {
        require(polytap_packed_weight_create(&packed));
        require(polytap_pack_weight(packed, job, &args.weight, NULL));
    }
    args.packed_weight = packed;
    require(polytap_run(job, &args, NULL));
    polytap_packed_weight_destroy(packed);
    free(args.workspace);
    polytap_job_destroy(job);
    polytap_plan_destroy(plan);
    return args.output;
}
