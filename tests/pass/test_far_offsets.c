/* test_far_offsets cpu|cuda [FIRST COUNT]
 *
 * Offsets past 31 bits. Each model's pass is cut down to two small samples, which are run near each
 * other and then 2^31 elements apart, with the same results. Little of the memory is touched. */
#include "harness.h"
#include "pass_case.h"

#include <err.h>
#include <limits.h>
#include <stdlib.h>

enum { NEAR = 1 << 20, SLOT_BYTES = 8 * NEAR, WORKSPACE = 5 }; /* a slot holds one tensor */
static const int64_t far = INT64_C(1) << 31;

static polytap_options options = {sizeof options, .threads = 1};
static const pt_backend *backend;
static char *memory, results[2][SLOT_BYTES];
static uint16_t values[SLOT_BYTES / 2]; /* bfloat16s, which in pairs are float32s too */

static void must(polytap_status status) {
    if (status != POLYTAP_OK) errx(EXIT_FAILURE, "%s", polytap_error_message());
}

/* The output starts as other values in each run, so that a cell left unwritten shows. Returns the
 * bytes of the result. */
static size_t run(pass_case test, int64_t apart, char *result) {
    void *data[PASS_TENSORS] = {NULL}, *work;
    size_t sample_bytes[PASS_TENSORS] = {0}, workspace_size;
    if (test.pass.second_output) test.pass.second_output = test.tensors[PASS_OUTPUT].strides[0];
    for (int t = 0; t < PASS_OPERANDS + test.pass.operand_count; t++) {
        polytap_tensor *tensor = &test.tensors[t];
        tensor->sizes[0] = 1;
        const size_t bytes = sample_bytes[t] = case_bytes(&test, t);
        if (bytes > NEAR * element_bytes(tensor->dtype) || t == WORKSPACE)
            errx(EXIT_FAILURE, "%s is too large", test.name);
        tensor->sizes[0] = 2;
        tensor->strides[0] = apart;
        char *start = data[t] = memory + (size_t)t * SLOT_BYTES;
        for (int64_t i = 0; i < 2; i++)
            must(polytap_copy(options.device, start + i * apart * element_bytes(tensor->dtype),
                              values + 2 * (i + (t == PASS_OUTPUT && apart == far ? 9 : t)),
                              bytes));
    }
    const pt_pass pass = case_pass(&test);
    const pt_buffers buffers = case_buffers(data, memory + (size_t)WORKSPACE * SLOT_BYTES);
    must(backend->prepare_passes(&options, &pass, 1, false, &work, &workspace_size));
    must(backend->run(work, &buffers, NULL));
    const size_t bytes = sample_bytes[PASS_OUTPUT];
    for (int64_t i = 0; i < 2; i++)
        must(polytap_copy(options.device, result + i * bytes,
                          (char *)buffers.output + i * apart * element_bytes(pass.output.dtype),
                          bytes));
    backend->release(work);
    return 2 * bytes;
}

static bool has_gaps(const polytap_tensor *tensor) {
    return polytap_tensor_bytes(tensor) !=
           (size_t)shape_volume(shape_of(tensor)) * element_bytes(tensor->dtype);
}

int main(int argc, char **argv) {
    const int device = argc == 2 || argc == 4 ? find_name(device_names, argv[1]) : -1;
    if (device < 0) errx(EXIT_FAILURE, "usage: test_far_offsets cpu|cuda [FIRST COUNT]");
    const int first = argc == 4 ? (int)strtol(argv[2], NULL, 10) : 0;
    const int count = argc == 4 ? (int)strtol(argv[3], NULL, 10) : INT_MAX;
    options.device.kind = (polytap_device_kind)device;
    if (pt_find_backend(options.device, &backend) != POLYTAP_OK) {
        printf("skipped: %s\n", polytap_error_message());
        return EXIT_SKIPPED;
    }
    must(polytap_alloc(options.device, 4 * far + (size_t)WORKSPACE * SLOT_BYTES, (void **)&memory));
    generator random = {1};
    for (int i = 0; i < SLOT_BYTES / 2; i++)
        store_element(values, POLYTAP_BFLOAT16, i, random_signed(&random));

    int failures = 0;
    pass_case test;
    for (int index = first; index - first < count && model_pass(index, 100, 0, &test); index++) {
        if (has_gaps(&test.tensors[PASS_OUTPUT])) continue;
        const size_t bytes = run(test, NEAR, results[0]);
        run(test, far, results[1]);
        if (memcmp(results[0], results[1], bytes) == 0) continue;
        printf("FAILED: %s\n", test.name);
        failures++;
    }
    polytap_free(options.device, memory);
    return failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
