/* Linked in place of polytap_run(), to show that the checkers catch what they are there to catch.
 * The setting FAULT names what goes wrong with a dense float32 output on the CPU. */
#include "polytap.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

polytap_status __real_polytap_run(const polytap_job *job, const polytap_args *args, void *stream);

polytap_status __wrap_polytap_run(const polytap_job *job, const polytap_args *args, void *stream) {
    static int runs;
    const char *fault = getenv("FAULT");
    float *output = args->output.data;
    const size_t count = polytap_tensor_bytes(&args->output) / sizeof *output;
    float *last = &output[count - 1];
    const float unwritten = *last;
    const polytap_status status = __real_polytap_run(job, args, stream);
    if (!fault) return status;
    if (strcmp(fault, "one_value") == 0) *last += 0.01F;
    if (strcmp(fault, "unwritten") == 0) *last = unwritten;
    if (strcmp(fault, "overrun") == 0) last[1] = 0;
    if (strcmp(fault, "changed_input") == 0) *(float *)args->input.data += 1;
    if (strcmp(fault, "unrepeatable") == 0 && runs++ > 0) *last = nextafterf(*last, INFINITY);
    for (size_t i = 0; i < count; i++) {
        if (strcmp(fault, "imprecise") == 0) output[i] *= 1 + 3e-6F;
        if (strcmp(fault, "lost_nan") == 0 && !isfinite(output[i])) output[i] = 0;
    }
    return status;
}
