/* record_launches RANDOM_LAYERS FILE...: prepares and runs so many random layers, and each layer of
 * the files in every mode. It is meant for recorder.c's GPU, so the tensors' addresses are made up.
 */
#include "harness.h"
#include "layer_list.h"

#include <stdlib.h>

static void *address(int slot, size_t offset) {
    return (void *)(((uintptr_t)(slot + 1) << 44) + offset);
}

static void run(test_case test) {
    for (int slot = 0; slot < SLOTS; slot++) {
        const size_t element = test.tensors[slot].dtype == POLYTAP_FLOAT32 ? 4 : 2;
        if (test.tensors[slot].rank)
            test.tensors[slot].data = address(slot, element * (size_t)test.offsets[slot]);
    }
    const polytap_layer layer = case_layer(&test);
    const polytap_options options = options_for(POLYTAP_CUDA, 0);
    polytap_args args = case_args(&test);
    polytap_plan *plan = NULL;
    polytap_job *job = NULL;
    polytap_status status = polytap_plan_create(&layer, &options, &plan);
    if (status == POLYTAP_OK) status = polytap_prepare(plan, &args, &job);
    if (!args.output.data) args.output.data = address(SLOT_OUTPUT, 0);
    args.workspace = address(SLOTS, 0);
    if (status == POLYTAP_OK) status = polytap_run(job, &args, NULL);
    if (status == POLYTAP_OK) printf("workspace %zu\n", args.workspace_size);
    else printf("refused %s\n", polytap_error_message());
    polytap_job_destroy(job);
    polytap_plan_destroy(plan);
}

static void run_file(const char *path, const char *mode, polytap_dtype dtype, polytap_math math) {
    layer_list layers = {0};
    if (!layer_list_add(&layers, path, dtype)) exit(EXIT_FAILURE);
    for (size_t i = 0; i < layers.count; i++) {
        printf("layer %s %s\n", mode, layers.at[i].text);
        run(workload_case(layers.at[i].workload, math, DATA_SIGNED));
    }
    layer_list_free(&layers);
}

int main(int count, char **words) {
    for (int i = 2; i < count; i++) {
        run_file(words[i], "tf32", POLYTAP_FLOAT32, POLYTAP_MATH_TF32);
        run_file(words[i], "fp32", POLYTAP_FLOAT32, POLYTAP_MATH_FP32);
        run_file(words[i], "fma", POLYTAP_FLOAT32, POLYTAP_MATH_FMA);
        run_file(words[i], "bf16", POLYTAP_BFLOAT16, POLYTAP_MATH_FP32);
        run_file(words[i], "fp16", POLYTAP_FLOAT16, POLYTAP_MATH_FP32);
    }
    for (long seed = 1; count > 1 && seed <= strtol(words[1], NULL, 10); seed++) {
        printf("layer random seed %ld\n", seed);
        run(random_case((uint64_t)seed, (case_choices){ANY, ANY, ANY}));
    }
    return EXIT_SUCCESS;
}
