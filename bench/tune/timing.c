/* Times trials. Their results are not checked: tests/cuda/tap_gemm/any_tiling.c does that. */
#include "tune.h"

#include <err.h>
#include <stdlib.h>

enum { BATCH = 128, RUNS = 3, FLUSH_BYTES = 256 << 20, PERIOD = 1 << 22 };
static const size_t arena_bytes = (size_t)16 << 30;
static const polytap_device gpu = {POLYTAP_CUDA, 0};

static void need(bool succeeded) {
    if (!succeeded) errx(EXIT_FAILURE, "%s", meter_message());
}

static char *allocate(size_t bytes) {
    void *data;
    need(meter_check(polytap_alloc(gpu, bytes, &data)));
    return data;
}

/* Random bfloat16 values, whose pairs are random float32 values too. Zeros would
 * multiply faster. */
static char *random_arena(void) {
    static uint16_t values[PERIOD / 2];
    generator random = {0};
    for (int i = 0; i < PERIOD / 2; i++)
        store_element(values, POLYTAP_BFLOAT16, i, random_signed(&random));
    char *arena = allocate(arena_bytes);
    need(meter_check(polytap_copy(gpu, arena, values, PERIOD)));
    for (size_t done = PERIOD; done < arena_bytes; done *= 2)
        need(meter_check(polytap_copy(gpu, arena + done, arena, done)));
    return arena;
}

static void *take(char *arena, size_t *used, size_t bytes) {
    char *start = arena + *used;
    *used += (bytes + 511) / 512 * 512;
    if (*used > arena_bytes) errx(EXIT_BAD_INPUT, "a layer needs over %zu bytes", arena_bytes);
    return bytes ? start : NULL;
}

static void place(task *work, char *sources, char *results) {
    polytap_args *args = &work->args;
    polytap_tensor *named[] = {&args->input, &args->weight, &args->bias};
    size_t read = 0, written = 0;
    for (size_t i = 0; i < 3 + args->operand_count; i++) {
        polytap_tensor *tensor = i < 3 ? named[i] : &work->operands[i - 3];
        tensor->data = take(sources, &read, polytap_tensor_bytes(tensor));
    }
    args->output.data = take(results, &written, polytap_tensor_bytes(&args->output));
    args->workspace = take(results, &written, args->workspace_size);
}

static double least_seconds(const task *work, char *flush) {
    double least = INFINITY, seconds = 0;
    for (int i = 0; i < RUNS; i++) {
        need(gpu_meter.fill(flush, 1, FLUSH_BYTES) && gpu_meter.start() &&
             meter_check(polytap_run(work->job, &work->args, NULL)) && gpu_meter.stop(&seconds));
        least = fmin(least, seconds);
    }
    return least;
}

void compile_trials(void) {
    for (trial t = {0}; read_trial(stdin, &t);) {
        task work;
        prepare_trial(&t, (steering){.forced = &t.key, .load_kernels = true}, &work);
        polytap_job_destroy(work.job);
        print_trial(&t);
    }
}

void time_trials(void) {
    need(gpu_meter.open(gpu));
    char *sources = random_arena(), *results = allocate(arena_bytes),
         *flush = allocate(FLUSH_BYTES);
    static trial trials[BATCH];
    static task tasks[BATCH];
    trial next = {0};
    for (int count = BATCH; count == BATCH;) {
        for (count = 0; count < BATCH && read_trial(stdin, &next);) trials[count++] = next;
            /* Compiling takes far longer than timing, and would disturb it. */
#pragma omp parallel for schedule(dynamic)
        for (int i = 0; i < count; i++) {
            trial *t = &trials[i];
            prepare_trial(t, (steering){.forced = &t->key, .load_kernels = true}, &tasks[i]);
            t->key = last_job.key;
        }
        for (int i = 0; i < count; i++) {
            place(&tasks[i], sources, results);
            trials[i].microseconds = 1e6 * least_seconds(&tasks[i], flush);
            print_trial(&trials[i]);
            polytap_job_destroy(tasks[i].job);
        }
    }
}
