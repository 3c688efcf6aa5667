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

int main(void) {
    if (polytap_device_name((polytap_device){POLYTAP_CUDA, 0}, NULL, 0) != POLYTAP_OK) {
        printf("skipped: %s\n", polytap_error_message());
        return EXIT_SKIPPED;
    }
    const bool all = compiles("reflect", false) && compiles("to channels-last", false) &&
                     compiles("moments of 96 channels", false) && compiles("copy", true);
    return all ? EXIT_SUCCESS : EXIT_FAILURE;
}
