/* time_passes cpu|cuda SHRINK [FIRST [COUNT]]
 *
 * Times the passes of real models, and last the batch of one model's weights. Each figure is the
 * best of a few rounds of runs back to back; a CPU uses one thread, and float32. The rate counts
 * each tensor once. */
#include "harness.h"
#include "pass_case.h"

#include <err.h>
#include <stdlib.h>
#include <time.h>

enum { MOST_PASSES = 200, ROUNDS = 3, PREPARES = 50 };

static pass_case tests[MOST_PASSES];
static pt_pass passes[MOST_PASSES];
static pt_buffers buffers[MOST_PASSES];
static polytap_options options = {sizeof options, .threads = 1};
static const pt_backend *backend;

static void must(polytap_status status) {
    if (status != POLYTAP_OK) errx(EXIT_FAILURE, "%s", polytap_error_message());
}

/* On a CPU this leaves out the time for which other programs had it. */
static double now(void) {
    struct timespec time;
    clock_gettime(options.device.kind == POLYTAP_CPU ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC,
                  &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* Random bfloat16s, which in pairs are random float32s too. */
static char *random_memory(size_t bytes) {
    static uint16_t start[1 << 15];
    generator random = {1};
    for (int i = 0; i < 1 << 15; i++)
        store_element(start, POLYTAP_BFLOAT16, i, 2 * random_signed(&random));
    char *memory;
    must(polytap_alloc(options.device, bytes + sizeof start, (void **)&memory));
    must(polytap_copy(options.device, memory, start, sizeof start));
    for (size_t done = sizeof start; done < bytes; done *= 2)
        must(polytap_copy(options.device, memory + done, memory,
                          done < bytes - done ? done : bytes - done));
    return memory;
}

/* Places the tensors one after another, after the workspace. Returns the end of the last. */
static size_t place_tensors(int count, char *memory, size_t end) {
    for (int i = 0; i < count; i++) {
        void *data[PASS_TENSORS] = {NULL};
        for (int j = 0; j < PASS_OPERANDS + passes[i].operand_count; j++) {
            end += -end % 256;
            data[j] = memory ? memory + end : NULL;
            end += case_bytes(&tests[i], j);
        }
        buffers[i] = case_buffers(data, memory);
    }
    return end;
}

static void measure(int count, bool batch) {
    void *work, *again;
    size_t workspace;
    for (int i = 0; i < count; i++) {
        for (int t = 0; t < PASS_TENSORS && options.device.kind == POLYTAP_CPU; t++)
            tests[i].tensors[t].dtype = POLYTAP_FLOAT32;
        passes[i] = case_pass(&tests[i]);
    }
    must(backend->prepare_passes(&options, passes, count, batch, &work, &workspace));
    const size_t end = place_tensors(count, NULL, workspace);
    char *memory = random_memory(end), byte, explanation[200];
    place_tensors(count, memory, workspace);

    const int runs = options.device.kind == POLYTAP_CPU ? 1 : 30;
    double running = INFINITY, preparing = INFINITY;
    for (int round = 0; round < ROUNDS; round++) {
        const double start = now();
        for (int i = 0; i < runs; i++) must(backend->run(work, buffers, NULL));
        must(polytap_copy(options.device, &byte, memory, 1)); /* which waits for the device */
        const double middle = now();
        for (int i = 0; i < PREPARES; i++) {
            must(backend->prepare_passes(&options, passes, count, batch, &again, &workspace));
            backend->release(again);
        }
        running = fmin(running, (middle - start) / runs);
        preparing = fmin(preparing, (now() - middle) / PREPARES);
    }
    pt_text text = pt_text_over(explanation, sizeof explanation);
    backend->explain(work, &text);
    const double bytes = (double)(end - workspace);
    printf("%-41s %4.0f MB %7.1f us %6.1f GB/s, prepared in %4.1f us; %s", tests->name, bytes / 1e6,
           running * 1e6, bytes / running / 1e9, preparing * 1e6, explanation);
    backend->release(work);
    polytap_free(options.device, memory);
}

int main(int argc, char **argv) {
    const int device = argc > 2 && argc < 6 ? find_name(device_names, argv[1]) : -1;
    int numbers[3] = {0, 0, MOST_PASSES};
    for (int i = 2; i < argc && device >= 0; i++) numbers[i - 2] = (int)strtol(argv[i], NULL, 10);
    const int shrink = numbers[0], first = numbers[1], count = numbers[2];
    if (shrink < 1 || first < 0) errx(EXIT_FAILURE, "usage: cpu|cuda SHRINK [FIRST [COUNT]]");
    options.device.kind = (polytap_device_kind)device;
    must(pt_find_backend(options.device, &backend));
    for (int i = first; i - first < count; i++) {
        if (model_pass(i, shrink, 0, tests)) measure(1, false);
        else if (model_pass(i - 1, shrink, 0, tests))
            measure(weight_passes(shrink, tests, MOST_PASSES), true);
    }
    return EXIT_SUCCESS;
}
