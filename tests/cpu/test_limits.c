/* The workspace of the layers in the files given, and what the back end refuses. */
#include "../expect.h"
#include "layer_list.h"
#include "paths.h"

static polytap_status prepare(const test_case *test, int threads, size_t *workspace_size) {
    const polytap_layer layer = case_layer(test);
    polytap_args args = case_args(test);
    polytap_options options = POLYTAP_OPTIONS_INIT;
    options.threads = threads;
    polytap_plan *plan = NULL;
    polytap_job *job = NULL;
    polytap_status status = polytap_plan_create(&layer, &options, &plan);
    if (status == POLYTAP_OK) status = polytap_prepare(plan, &args, &job);
    *workspace_size = args.workspace_size;
    polytap_job_destroy(job);
    polytap_plan_destroy(plan);
    return status;
}

int main(int count, char **files) {
    layer_list layers = {0};
    size_t bytes = 0;
    for (int i = 1; i < count; i++) EXPECT(layer_list_add(&layers, files[i], POLYTAP_FLOAT32));
    for (const listed_layer *l = layers.at; l < layers.at + layers.count; l++) {
        const test_case test = workload_case(l->workload, POLYTAP_MATH_FP32, DATA_SIGNED);
        for (int threads = 1; threads <= 16; threads *= 16) {
            EXPECT_OK(prepare(&test, threads, &bytes));
            expect_at(__LINE__, bytes <= (size_t)threads * 4000000, "4 MB a thread", l->text);
        }
    }
    layer_list_free(&layers);

    test_case test = text_case("conv_transpose input=1x1x2x2 out=1 kernel=1 stride=3000",
                               POLYTAP_FLOAT32, DATA_SIGNED);
    EXPECT_FAILURE(prepare(&test, 1, &bytes), POLYTAP_UNSUPPORTED, "9000000 phases");

    test = text_case("matmul m=2 k=2 n=2", POLYTAP_FLOAT32, DATA_SIGNED);
    EXPECT(setenv("POLYTAP_CPU_ISA", "sse9", 1) == 0);
    EXPECT_FAILURE(prepare(&test, 1, &bytes), POLYTAP_NO_DEVICE, "POLYTAP_CPU_ISA is \"sse9\"");
    return expectations_result();
}
