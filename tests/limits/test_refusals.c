/* Each limit in docs/limits.md refuses what is just past it, by its value, within a second and
 * 100 MB. */
#include "expect.h"
#include "harness.h"
#include "usage.h"

enum { CPU = 1 << POLYTAP_CPU, GPU = 1 << POLYTAP_CUDA, BOTH = CPU | GPU };

#define CONV "conv input=1x1x4000000 out=1 "
#define TWICE(text) text text
#define TIMES_16(text) TWICE(TWICE(TWICE(TWICE(text))))

static const struct {
    int devices;
    const char *text, *words;
} refusals[] = {
    {BOTH, CONV "kernel=1048577", "size is 1048577, past the limit of 1048576"},
    {BOTH, CONV "kernel=1 stride=1048577", "stride is 1048577, past"},
    {BOTH, CONV "kernel=1 dilation=1048577", "dilation is 1048577, past"},
    {BOTH, CONV "kernel=1 padding=1073741825", "padding is 1073741825, past"},
    {BOTH, CONV "kernel=1 then=max_pool(1048577)", "window is 1048577, past"},
    {BOTH, CONV "kernel=1 then=avg_pool(2,1048577)", "stride is 1048577, past"},
    {BOTH, CONV "kernel=1 before=" TWICE(TIMES_16("relu,")) "relu", "the limit is 32"},
    {BOTH, CONV "kernel=1 then=" TWICE(TIMES_16("relu,")) "relu", "the limit is 32"},
    {BOTH, CONV "kernel=1 then=" TIMES_16("scale,") "shift", "the limit is 16"},
    {BOTH, "conv input=1x1073741825x1 out=1 kernel=1", "1073741825 channels"},
    {BOTH, "matmul m=1073741825 k=1 n=1", "1073741825 out"},
    {BOTH, "matmul m=1 k=1 n=1000000000001", "the limit is 1000000000000"},

    /* Sizes that are each within their limit, but whose product is not. */
    {BOTH, "conv input=4194305x1x4194304 out=1 kernel=1", "4194305x1x4194304"},
    {BOTH, "conv input=1048576x1048576x1048576x1048576 out=1 kernel=1", "too large"},
    {BOTH, "conv_transpose input=1x1x1048578 out=1 kernel=1 stride=1048576", "past the limits"},
    {BOTH, "conv_transpose input=1x1x9x9x9 out=1 kernel=1 stride=1048576", "past the limits"},
    {BOTH, "conv input=1x1x1x1x1 out=1 kernel=1 padding=1073741824", "past the limits"},
    {BOTH, "matmul m=1073741824 k=1 n=1073741824", "past the limits"},
    {CPU, "conv input=1x1x5000x5000 out=1 kernel=2049x2048", "4196352 taps"},
    {CPU, "conv_transpose input=1x1x2x2 out=1 kernel=1 stride=2049x2048", "4196352 phases"},
    {GPU, "conv input=4194304x2x2097152 out=1 kernel=1", "blocks, past"},
};

static polytap_status attempt(const char *text, polytap_device_kind kind) {
    polytap_workload *workload = NULL;
    const polytap_status status = polytap_workload_parse(text, POLYTAP_FLOAT32, &workload);
    if (status != POLYTAP_OK) return status;
    const test_case test = workload_case(workload, POLYTAP_MATH_FP32, DATA_SIGNED);
    polytap_workload_destroy(workload);
    prepared job;
    return prepare_case(&test, options_for(kind, 1), &job);
}

int main(void) {
    double longest = 0;
    for (size_t i = 0; i < sizeof refusals / sizeof *refusals; i++) {
        for (polytap_device_kind kind = POLYTAP_CPU; kind <= POLYTAP_CUDA; kind++) {
            if (!(refusals[i].devices & 1 << kind)) continue;
            const double start = seconds_used();
            const polytap_status status = attempt(refusals[i].text, kind);
            longest = fmax(longest, seconds_used() - start);
            const char *message = status == POLYTAP_OK ? "success" : polytap_error_message();
            expect_at(__LINE__, strstr(message, refusals[i].words), refusals[i].words, message);
        }
    }
    printf("the slowest refusal took %.3g s; the process peaked at %.0f MB\n", longest,
           peak_megabytes());
    EXPECT(longest < 1 && peak_megabytes() < 100);
    return expectations_result();
}
