/* The workspace of the layers in the files given, and what the back end refuses. */
#include "expect.h"
#include "layer_list.h"
#include "paths.h"

int main(int count, char **files) {
    layer_list layers = {0};
    prepared job;
    for (int i = 1; i < count; i++) EXPECT(layer_list_add(&layers, files[i], POLYTAP_FLOAT32));
    for (const listed_layer *l = layers.at; l < layers.at + layers.count; l++) {
        const test_case test = workload_case(l->workload, POLYTAP_MATH_FP32, DATA_SIGNED);
        for (int threads = 1; threads <= 16; threads *= 16) {
            EXPECT_OK(prepare_case(&test, options_for(POLYTAP_CPU, threads), &job));
            const size_t shared = strstr(job.explanation, "transformed tiles") ? 10500000 : 0;
            expect_at(__LINE__, job.workspace_size <= (size_t)threads * 4000000 + shared,
                      "4 MB a thread, and a round of transformed inputs", l->text);
        }
    }
    layer_list_free(&layers);

    const test_case test = text_case("matmul m=2 k=2 n=2", POLYTAP_FLOAT32, DATA_SIGNED);
    EXPECT(setenv("POLYTAP_CPU_ISA", "sse9", 1) == 0);
    EXPECT_FAILURE(prepare_case(&test, options_for(POLYTAP_CPU, 1), &job), POLYTAP_NO_DEVICE,
                   "POLYTAP_CPU_ISA is \"sse9\"");
    return expectations_result();
}
