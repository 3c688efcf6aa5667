/* Layers that would be several times slower on another route take the right one, and are right on
 * it. Some of them need a weight's layout or data that layer text cannot give. */
#include "expect.h"
#include "harness.h"

#define CUBES "conv input=70x3x2x4x4 out=24 kernel=2x4x4 stride=2x4x4 bias"
#define LAST " layout=channels_last"
#define FOLDED "taps are input channels"

static const struct {
    const char *text, *route;
    bool weight_channels_last;
    data_kind data;
} layers[] = {
    {CUBES LAST, FOLDED, true, DATA_INTEGERS},
    {CUBES, FOLDED, true, DATA_INTEGERS},
    {"conv input=2x3x15x38 out=8 kernel=7 stride=7" LAST, FOLDED, false, DATA_INTEGERS},
    {"conv input=3x12x19x19 out=5 kernel=19" LAST, "splits of", false, DATA_INTEGERS},
    {"matmul batch=2 m=3 k=2051 n=5", "splits of", false, DATA_INTEGERS},
    {"conv_transpose input=1x1100x2 out=250 kernel=8 stride=4 bias", "overlap-add", false,
     DATA_INTEGERS},
    {"conv_transpose input=1x3x3x4x9 out=3 kernel=5 groups=3" LAST, "long depthwise", false,
     DATA_NON_FINITE},
    {"conv input=1x8x6x6 out=8 kernel=3 stride=2 groups=8" LAST, "of 4 channels a thread", true,
     DATA_NON_FINITE},
    {"conv_transpose input=2x16x4x5 out=40 kernel=3 stride=5 padding=1 dilation=2 bias" LAST,
     "stores channel vectors", true, DATA_INTEGERS},
};

int main(void) {
    const polytap_device gpu = {POLYTAP_CUDA, 0};
    if (polytap_device_name(gpu, NULL, 0) != POLYTAP_OK) {
        printf("skipped: %s\n", polytap_error_message());
        return EXIT_SKIPPED;
    }
    for (size_t i = 0; i < sizeof layers / sizeof *layers; i++) {
        test_case test = text_case(layers[i].text, POLYTAP_BFLOAT16, layers[i].data);
        if (layers[i].weight_channels_last) make_channels_last(&test.tensors[SLOT_WEIGHT]);
        case_result result;
        if (!EXPECT(check_case(&test, gpu, &result)))
            printf("%s: %s\n", layers[i].text, result.why);
        if (!EXPECT(strstr(result.explanation, layers[i].route)))
            printf("%s:\n%s", layers[i].text, result.explanation);
    }
    return expectations_result();
}
