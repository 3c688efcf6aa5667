/* The meter of a CPU: the wall clock, and probes on all of OpenMP's threads. */
#include "meter.h"

enum { CHAINS = 12, ROUNDS = 1 << 20, FILL_PIECE = 1 << 20 };

static double started;

static bool open_cpu(polytap_device device) { return device.kind == POLYTAP_CPU; }
static void close_cpu(void) {}

static bool fill(void *data, unsigned char byte, size_t bytes) {
#pragma omp parallel for
    for (size_t at = 0; at < bytes; at += FILL_PIECE)
        memset((char *)data + at, byte, bytes - at < FILL_PIECE ? bytes - at : FILL_PIECE);
    return true;
}

static bool start(void) {
    started = seconds_now();
    return true;
}

static bool stop(double *seconds) {
    *seconds = seconds_now() - started;
    return true;
}

/* Independent chains of multiply-adds in registers, enough to hide their latency. The values pass
 * through `opaque`, so that the compiler can neither foresee nor drop them. Returns the FLOPs. */
#define DEFINE_PROBE(name, lanes, attribute)                                                       \
    __attribute__((attribute)) static double name(void) {                                          \
        typedef float vector __attribute__((vector_size((lanes) * sizeof(float))));                \
        volatile vector opaque = (vector){0} + 0.75F;                                              \
        const vector term = opaque;                                                                \
        vector sums[CHAINS];                                                                       \
        for (int i = 0; i < CHAINS; i++) sums[i] = opaque;                                         \
        for (int round = 0; round < ROUNDS; round++)                                               \
            _Pragma("GCC unroll 12") for (int i = 0; i < CHAINS; i++) sums[i] =                    \
                sums[i] * term + term;                                                             \
        for (int i = 0; i < CHAINS; i++) opaque = sums[i];                                         \
        return 2.0 * (lanes)*CHAINS * ROUNDS;                                                      \
    }

DEFINE_PROBE(probe_generic, 4, noinline)
#ifdef __x86_64__
DEFINE_PROBE(probe_avx2, 8, target("avx2,fma"))
DEFINE_PROBE(probe_avx512, 16, target("avx512f"))
#endif

static double probe_widest(void) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f")) return probe_avx512();
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return probe_avx2();
#endif
    return probe_generic();
}

static bool launch_probe(void *flops) {
    double total = 0;
#pragma omp parallel reduction(+ : total)
    total += probe_widest();
    *(double *)flops = total;
    return true;
}

/* Every type and mode is multiplied as float32. */
static bool multiply_rate(__attribute__((unused)) const settings *chosen, double *rate) {
    double flops = 0, seconds = 0;
    if (!meter_time(launch_probe, &flops, &seconds)) return false;
    *rate = flops / seconds;
    return true;
}

const meter cpu_meter = {open_cpu, close_cpu, fill, start, stop, multiply_rate, 256 << 20};
