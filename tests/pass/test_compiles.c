/* The real NVRTC compiles each of the passes' kernels. The stand-in driver only names the GPU. */
#include "harness.h"
#include "pass_case.h"

#include <stdlib.h>

static bool compiles(const char *name, bool batch) {
    const polytap_options options = {sizeof options, {POLYTAP_CUDA, 0}, 1};
    pass_case test;
    for (int index = 0; model_pass(index, 1, 0, &test); index++) {
        if (strcmp(test.name, name) != 0) continue;
        const pt_pass pass = case_pass(&test);
        void *work = NULL;
        size_t workspace_size = 0;
        if (pt_cuda_backend.prepare_passes(&options, &pass, 1, batch, &work, &workspace_size))
            break;
        pt_cuda_backend.release(work);
        return true;
    }
    printf("FAILED: %s: %s\n", name, polytap_error_message());
    return false;
}

static bool norm_compiles(void) {
    const polytap_options options = {sizeof options, {POLYTAP_CUDA, 0}, 1};
    const polytap_tensor x = polytap_dense_tensor(NULL, POLYTAP_BFLOAT16, 2, (int64_t[]){5, 96});
    const polytap_tensor mean = polytap_dense_tensor(NULL, POLYTAP_FLOAT32, 2, (int64_t[]){5, 1});
    const polytap_step centre = {.kind = POLYTAP_STEP_SUBTRACT, .operand_count = 1};
    const pt_pass moments = {.kind = PT_PASS_MOMENTS, .input = x, .output = mean};
    const pt_pass steps = {.input = x,
                           .output = x,
                           .operands = &mean,
                           .operand_count = 1,
                           .then = &centre,
                           .then_count = 1};
    void *work = NULL;
    if (pt_cuda_backend.prepare_norm(&options, &(pt_norm){&moments, &steps, {1, 0}}, &work)) {
        printf("FAILED: a norm: %s\n", polytap_error_message());
        return false;
    }
    pt_cuda_backend.release(work);
    return true;
}

int main(void) {
    if (polytap_device_name((polytap_device){POLYTAP_CUDA, 0}, NULL, 0) != POLYTAP_OK) {
        printf("skipped: %s\n", polytap_error_message());
        return EXIT_SKIPPED;
    }
    const bool all = compiles("reflect", false) && compiles("to channels-last", false) &&
                     compiles("moments of 96 channels", false) && compiles("copy", true) &&
                     norm_compiles();
    return all ? EXIT_SUCCESS : EXIT_FAILURE;
}
