/* What random data seldom reaches: every 16-bit value, ties, and statistics far from zero. */
#include "expect.h"
#include "host_run.h"
#include "paths.h"

enum { VALUES = 1 << 16, FACTORS = 4 };
static const double factors[FACTORS] = {1, 1.5, 0.0078125, -1.0078125};

static bool is_rounded(const void *data, polytap_dtype dtype, int i, double exact) {
    uint16_t bits = 0;
    store_element(&bits, dtype, 0, exact);
    const double found = load_element(data, dtype, i), wanted = load_element(&bits, dtype, 0);
    return found == wanted || (isnan(found) && isnan(wanted));
}

/* Every product is exact in float32, so the only error is the output's rounding. The input is
 * every value, and the weight goes round the factors, which change after `run` outputs. */
static void multiply_every_value(const char *layer, polytap_dtype dtype, int weights, int outputs,
                                 int run) {
    test_case test = text_case(layer, dtype, DATA_SIGNED);
    host_fill(&test);
    uint16_t *input = test.tensors[SLOT_INPUT].data;
    for (int i = 0; i < VALUES; i++) input[i] = (uint16_t)i;
    for (int i = 0; i < weights; i++)
        store_element(test.tensors[SLOT_WEIGHT].data, dtype, i, factors[i % FACTORS]);

    const polytap_tensor output = host_run(&test, 1);
    int wrong = 0;
    for (int i = 0; i < outputs; i++)
        wrong += !is_rounded(output.data, dtype, i,
                             factors[i / run % FACTORS] * load_element(input, dtype, i % VALUES));
    EXPECT(wrong == 0);
    free(output.data);
    host_free(&test);
}

/* The convolution is the identity, so all of the error is GroupNorm's. */
static void normalise_far_from_zero(void) {
    enum { COUNT = 1000003 };
    test_case test = text_case("conv input=1x1x1000003 out=1 kernel=1 then=group_norm(1)",
                               POLYTAP_FLOAT32, DATA_SIGNED);
    test.layer.then_count = 1; /* without the learned weight and bias */
    host_fill(&test);
    *(float *)test.tensors[SLOT_WEIGHT].data = 1;
    float *input = test.tensors[SLOT_INPUT].data;
    double mean = 0, variance = 0, errors = 0, values = 0;
    for (int i = 0; i < COUNT; i++) mean += input[i] = 100 + input[i] / 100;
    mean /= COUNT;
    for (int i = 0; i < COUNT; i++) variance += pow(input[i] - mean, 2) / COUNT;

    const polytap_tensor output = host_run(&test, 1);
    for (int i = 0; i < COUNT; i++) {
        const double wanted = (input[i] - mean) / sqrt(variance + test.then[0].values[0]);
        errors += pow(load_element(output.data, POLYTAP_FLOAT32, i) - wanted, 2);
        values += wanted * wanted;
    }
    EXPECT(sqrt(errors / values) <= 2e-6);
    free(output.data);
    host_free(&test);
}

int main(void) {
    skip_without_kernels();
    const char *product = "matmul m=4 k=1 n=65536";
    multiply_every_value(product, POLYTAP_FLOAT16, FACTORS, FACTORS * VALUES, VALUES);
    multiply_every_value(product, POLYTAP_BFLOAT16, FACTORS, FACTORS * VALUES, VALUES);
    /* This kernel may round its own sums. */
    multiply_every_value("conv input=1x32x32x64 out=32 kernel=1 groups=32 layout=channels_last",
                         POLYTAP_BFLOAT16, 32, VALUES, 1);
    normalise_far_from_zero();
    return expectations_result();
}
