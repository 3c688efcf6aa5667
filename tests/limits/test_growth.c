/* At ten times a layer's usual size, in any one direction, its time on the CPU and its workspace on
 * either back end grow in proportion. */
#include "cpu/host_run.h"
#include "expect.h"
#include "usage.h"

#include <malloc.h>
#include <stdlib.h>

/* Growth with the square of the size would be 100. The slack in time is for leaving a cache. */
enum { MOST_TIME_GROWTH = 30, MOST_WORKSPACE_GROWTH = 11, SMALL_WORKSPACE = 4000000 };

/* Each # is nothing in the usual layer, and 0 in the large one. */
static const char *const layers[] = {
    "conv input=4#x64x4000 out=64 kernel=7",
    "conv input=4x64#x4000 out=64 kernel=7",
    "conv input=4x64x4000# out=64 kernel=7",
    "conv input=4x64x4000 out=64# kernel=7",
    "conv input=4x64x4000 out=64 kernel=7#",
    "conv input=4x64x100x100 out=64 kernel=7x7# padding=3x3# groups=64",
    "conv_transpose input=4x64x1000 out=32 kernel=16# stride=8#",
    "conv input=4x8x100#x100 out=64 kernel=3 then=group_norm(8),max_pool(4)",
    "conv input=4x8x100#x100 out=64 kernel=3 then=group_norm(8),silu,avg_pool(4)",
    "matmul m=1000# k=40 n=4000",
};

static test_case sized(const char *pattern, bool large) {
    char text[256], *to = text;
    for (; *pattern; pattern++)
        if (*pattern != '#' || large) *to++ = *pattern == '#' ? '0' : *pattern;
    *to = '\0';
    return text_case(text, POLYTAP_FLOAT32, DATA_SIGNED);
}

static double least_seconds(test_case test) {
    double least = INFINITY;
    host_fill(&test);
    for (int turn = 0; turn < 5; turn++) {
        const double start = seconds_used();
        free(host_run(&test, 1).data);
        least = fmin(least, seconds_used() - start);
    }
    host_free(&test);
    return least;
}

static double workspace(test_case test, polytap_device_kind kind) {
    prepared job;
    EXPECT_OK(prepare_case(&test, options_for(kind, 1), &job));
    return fmax((double)job.workspace_size, SMALL_WORKSPACE);
}

int main(void) {
    mallopt(M_MMAP_THRESHOLD, 1 << 17); /* so that small outputs too pay for their page faults */
    for (size_t i = 0; i < sizeof layers / sizeof *layers; i++) {
        const test_case usual = sized(layers[i], false), large = sized(layers[i], true);
        const double time = least_seconds(large) / least_seconds(usual);
        double space = 0;
        for (polytap_device_kind kind = POLYTAP_CPU; kind <= POLYTAP_CUDA; kind++)
            space = fmax(space, workspace(large, kind) / workspace(usual, kind));
        printf("time x%4.1f, workspace x%4.1f: %s\n", time, space, layers[i]);
        EXPECT(time <= MOST_TIME_GROWTH && space <= MOST_WORKSPACE_GROWTH);
    }
    return expectations_result();
}
