/* Every path is reached, and agrees with the reference. */
#include "expect.h"
#include "paths.h"

#include <unistd.h>

/* The path depends on the size of the cache, which the linker lets this test choose. */
static long level2_bytes;
long __real_sysconf(int name);
long __wrap_sysconf(int name) {
#ifdef _SC_LEVEL2_CACHE_SIZE
    if (name == _SC_LEVEL2_CACHE_SIZE) return level2_bytes;
#endif
    return __real_sysconf(name);
}

static void check(const path *p, polytap_dtype dtype, data_kind data, long cache_bytes,
                  bool packed) {
    level2_bytes = cache_bytes;
    test_case test = text_case(p->text, dtype, data);
    test.packed = packed;
    static case_result result;
    const bool right = check_case(&test, (polytap_device){POLYTAP_CPU, 0}, &result);
    expect_at(__LINE__, right, p->text, result.why);
    const bool must_convert = dtype != POLYTAP_FLOAT32 && strcmp(p->explanation, "unpacked") == 0;
    const char *words = must_convert ? "packing" : p->explanation;
    expect_at(__LINE__, strstr(result.explanation, words), p->text, result.explanation);
}

static void check_all(const path *list, size_t count, bool packed) {
    const long unknown = 0, usual = 1L << 20, more_than_is_used = 64L << 20;
    for (size_t i = 0; i < count; i++) {
        check(&list[i], POLYTAP_FLOAT32, DATA_NON_FINITE, usual, packed);
        if (!packed || i % 4 == 0)
            check(&list[i], POLYTAP_FLOAT32, DATA_POSITIVE, more_than_is_used, packed);
        if (!packed || i % 4 > 1)
            check(&list[i], i % 2 ? POLYTAP_FLOAT16 : POLYTAP_BFLOAT16, DATA_SIGNED, unknown,
                  packed);
    }
}

int main(void) {
    skip_without_kernels();
    check_all(paths, sizeof paths / sizeof *paths, false);
    check_all(packed_paths, sizeof packed_paths / sizeof *packed_paths, true);
    return expectations_result();
}
