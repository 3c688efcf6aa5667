/* Direct layers whose shares read one copy of the input. That takes a large weight, and so a slow
 * reference: each layer is checked once, and then must keep its bits on other numbers of threads.
 */
#include "expect.h"
#include "host_run.h"

#include <stdlib.h>

static void check(const char *text, polytap_dtype dtype, bool packed, const char *words) {
    test_case test = text_case(text, dtype, DATA_SIGNED);
    test.packed = packed;
    static case_result result;
    const bool right = check_case(&test, (polytap_device){POLYTAP_CPU, 0}, &result);
    expect_at(__LINE__, right, text, result.why);
    expect_at(__LINE__, strstr(result.explanation, words), text, result.explanation);

    host_fill(&test);
    const polytap_tensor alone = host_run(&test, 1);
    for (int threads = 2; threads <= 32; threads *= 4) {
        const polytap_tensor got = host_run(&test, threads);
        EXPECT(memcmp(got.data, alone.data, polytap_tensor_bytes(&alone)) == 0);
        free(got.data);
    }
    free(alone.data);
    host_free(&test);
}

int main(void) {
    /* In several rounds, the last of them shorter; in groups, with steps; and in pairs. */
    check("conv input=1x6000x199 out=80 kernel=2 stride=2 padding=1 bias", POLYTAP_FLOAT32, true,
          "loaded once, 3 boxes");
    check("conv input=1x24000x34 out=160 kernel=1 groups=2 layout=channels_last before=relu",
          POLYTAP_FLOAT32, false, "loaded once");
    EXPECT(setenv("POLYTAP_CPU_ISA", "generic_bf16", 1) == 0);
    check("conv input=1x24000x33 out=72 kernel=1", POLYTAP_BFLOAT16, false, "loaded once");
    return expectations_result();
}
