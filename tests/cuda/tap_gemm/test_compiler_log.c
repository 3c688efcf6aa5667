/* test_compiler_log FILE...: with the real NVRTC, for sm_90, no kernel of these layers is left with
 * its wgmma instructions serialised. */
#include "cuda/runtime/compiler.h"
#include "expect.h"
#include "harness.h"
#include "layer_list.h"

#include <stdlib.h>

static int compiled, retried, left_serialised;

__typeof__(pt_compile) __real_pt_compile;
polytap_status __wrap_pt_compile(const pt_target *target, const char *source, pt_blob *binary,
                                 bool *serialised) {
    const polytap_status status = __real_pt_compile(target, source, binary, serialised);
    const bool retry = strstr(source, "#define RETRIES");
    compiled += !retry;
    retried += retry;
    left_serialised += *serialised - retry;
    return status;
}

/* Or else a change in the log's wording would pass every kernel. */
static void serialising_is_noticed(const pt_target *target) {
    static const char source[] =
        "extern \"C\" __global__ void touch(float *d, unsigned long long b) {\n"
        "    float x = d[0], y = d[1], z = d[2], w = d[3];\n"
        "    asm volatile(\"wgmma.fence.sync.aligned;\");\n"
        "    for (int i = 0; i < 2; i++, x *= d[4])\n"
        "        asm volatile(\"wgmma.mma_async.sync.aligned.m64n8k8.f32.tf32.tf32\"\n"
        "                     \" {%0,%1,%2,%3}, %4, %4, 1, 1, 1;\"\n"
        "                     : \"+f\"(x), \"+f\"(y), \"+f\"(z), \"+f\"(w) : \"l\"(b));\n"
        "    asm volatile(\"wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;\");\n"
        "    d[0] = x + y + z + w;\n"
        "}\n";
    pt_blob binary = {0};
    bool serialised = false;
    EXPECT_OK(__real_pt_compile(target, source, &binary, &serialised));
    EXPECT(serialised);
    free(binary.data);
}

static void compile_layers(const char *path, polytap_dtype dtype, polytap_math math) {
    layer_list layers = {0};
    EXPECT(layer_list_add(&layers, path, dtype));
    for (size_t i = 0; i < layers.count; i++) {
        const test_case test = workload_case(layers.at[i].workload, math, DATA_SIGNED);
        prepared job;
        left_serialised = 0;
        EXPECT_OK(prepare_case(&test, options_for(POLYTAP_CUDA, 0), &job));
        if (!EXPECT(left_serialised == 0))
            printf("%s, %s: %s\n", dtype_names[dtype], math_names[math], layers.at[i].text);
    }
    layer_list_free(&layers);
}

int main(int count, char **paths) {
    const pt_gpu *gpu;
    pt_target target;
    if (pt_gpu_open(0, &gpu) != POLYTAP_OK || pt_compiler_target(gpu, &target) != POLYTAP_OK) {
        printf("skipped: %s\n", polytap_error_message());
        return EXIT_SKIPPED;
    }
    serialising_is_noticed(&target);
    for (int i = 1; i < count; i++) {
        compile_layers(paths[i], POLYTAP_FLOAT32, POLYTAP_MATH_FP32);
        if (!getenv("ALL_MODES")) continue;
        compile_layers(paths[i], POLYTAP_FLOAT32, POLYTAP_MATH_TF32);
        compile_layers(paths[i], POLYTAP_BFLOAT16, POLYTAP_MATH_FP32);
    }
    printf("NVRTC %d.%d: %d kernels, %d retries\n", target.version / 100, target.version % 100,
           compiled, retried);
    EXPECT(compiled > 0);
    return expectations_result();
}
