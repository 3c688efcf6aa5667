/* Every path is reached, and agrees with the reference. */
#include "../expect.h"
#include "paths.h"

static void check(const path *p, polytap_dtype dtype, data_kind data) {
    const test_case test = text_case(p->text, dtype, data);
    static case_result result;
    const bool right = check_case(&test, (polytap_device){POLYTAP_CPU, 0}, &result);
    expect_at(__LINE__, right, p->text, result.why);
    const bool must_convert = dtype != POLYTAP_FLOAT32 && strcmp(p->explanation, "unpacked") == 0;
    const char *words = must_convert ? "packing" : p->explanation;
    expect_at(__LINE__, strstr(result.explanation, words), p->text, result.explanation);
}

int main(void) {
    skip_without_kernels();
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
        check(&paths[i], POLYTAP_FLOAT32, DATA_NON_FINITE);
        check(&paths[i], POLYTAP_FLOAT32, DATA_POSITIVE);
        check(&paths[i], i % 2 ? POLYTAP_FLOAT16 : POLYTAP_BFLOAT16, DATA_SIGNED);
    }
    return expectations_result();
}
