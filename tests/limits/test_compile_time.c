/* The real NVRTC takes under ten seconds over each layer of a file, in the modes that differ most.
 * The stand-in driver only names the GPU. */
#include "expect.h"
#include "harness.h"
#include "layer_list.h"
#include "usage.h"

#include <stdlib.h>
#include <unistd.h>

static void compile_file(const char *path, polytap_dtype dtype) {
    layer_list layers = {0};
    EXPECT(layer_list_add(&layers, path, dtype));
    for (const listed_layer *l = layers.at; l < layers.at + layers.count; l++) {
        const test_case test = workload_case(l->workload, POLYTAP_MATH_FP32, DATA_SIGNED);
        const double start = seconds_used();
        prepared job;
        alarm(120); /* a layer that fails may take NVRTC far longer */
        EXPECT_OK(prepare_case(&test, options_for(POLYTAP_CUDA, 0), &job));
        const double seconds = seconds_used() - start;
        printf("%5.1f s  %s %s\n", seconds, dtype_names[dtype], polytap_workload_name(l->workload));
        EXPECT(seconds < 10);
    }
    layer_list_free(&layers);
}

int main(int count, char **paths) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    unsetenv("POLYTAP_LIBNVRTC");
    if (polytap_device_name((polytap_device){POLYTAP_CUDA, 0}, NULL, 0) != POLYTAP_OK) {
        printf("skipped: %s\n", polytap_error_message());
        return EXIT_SKIPPED;
    }
    for (int i = 1; i < count; i++) {
        compile_file(paths[i], POLYTAP_FLOAT32);
        compile_file(paths[i], POLYTAP_BFLOAT16);
    }
    return expectations_result();
}
