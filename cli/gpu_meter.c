/* The meter of a GPU: CUDA events on the null stream of the primary context, which polytap uses
 * too. The driver is loaded at run time, so that the program starts where there is none. */
#include "meter.h"
#include "tensor_probe.h"

#include <dlfcn.h>
#include <stdlib.h>

enum { ATTRIBUTE_SM_COUNT = 16, ATTRIBUTE_MAJOR = 75, ATTRIBUTE_MINOR = 76 };

/* X(name, suffix of the current version, parameters); each returns 0 or an error's number. */
#define DRIVER_CALLS(X)                                                                            \
    X(cuInit, "", (unsigned))                                                                      \
    X(cuGetErrorString, "", (int, const char **))                                                  \
    X(cuDeviceGet, "", (int *, int))                                                               \
    X(cuDeviceGetAttribute, "", (int *, int, int))                                                 \
    X(cuDevicePrimaryCtxRetain, "", (void **, int))                                                \
    X(cuDevicePrimaryCtxRelease, "_v2", (int))                                                     \
    X(cuCtxPushCurrent, "_v2", (void *))                                                           \
    X(cuCtxPopCurrent, "_v2", (void **))                                                           \
    X(cuMemsetD8, "_v2", (uint64_t, unsigned char, size_t))                                        \
    X(cuEventCreate, "", (void **, unsigned))                                                      \
    X(cuEventDestroy, "_v2", (void *))                                                             \
    X(cuEventRecord, "", (void *, void *))                                                         \
    X(cuEventSynchronize, "", (void *))                                                            \
    X(cuEventElapsedTime, "", (float *, void *, void *))                                           \
    X(cuModuleLoadData, "", (void **, const void *))                                               \
    X(cuModuleUnload, "", (void *))                                                                \
    X(cuModuleGetFunction, "", (void **, void *, const char *))                                    \
    X(cuLaunchKernel, "",                                                                          \
      (void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *,       \
       void **, void **))

static struct {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator */
#define DECLARE(name, suffix, parameters) int(*name) parameters;
    DRIVER_CALLS(DECLARE)
    int device;
    void *context, *started, *stopped;
} gpu;

static bool succeeded(const char *call, int error) {
    if (error == 0) return true;
    const char *text = NULL;
    gpu.cuGetErrorString(error, &text);
    return meter_fail("%s failed: %s (%d)", call, text ? text : "unknown error", error);
}

#define CALL(name, ...) succeeded(#name, gpu.name(__VA_ARGS__))

static bool load_driver(void) {
    static const struct {
        const char *symbol;
        void *place;
    } calls[] = {
#define LOCATE(name, suffix, parameters) {#name suffix, &gpu.name},
        DRIVER_CALLS(LOCATE)};
    const char *path = getenv("POLYTAP_LIBCUDA");
    void *library = dlopen(path && *path ? path : "libcuda.so.1", RTLD_NOW);
    if (!library) return meter_fail("%s", dlerror());
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        void *function = dlsym(library, calls[i].symbol);
        if (!function) return meter_fail("the driver has no %s", calls[i].symbol);
        memcpy(calls[i].place, &function, sizeof function);
    }
    return true;
}

static bool open_gpu(polytap_device device) {
    return load_driver() && CALL(cuInit, 0) && CALL(cuDeviceGet, &gpu.device, device.index) &&
           CALL(cuDevicePrimaryCtxRetain, &gpu.context, gpu.device) &&
           CALL(cuCtxPushCurrent, gpu.context) && CALL(cuEventCreate, &gpu.started, 0) &&
           CALL(cuEventCreate, &gpu.stopped, 0);
}

static void close_gpu(void) {
    if (gpu.started) gpu.cuEventDestroy(gpu.started);
    if (gpu.stopped) gpu.cuEventDestroy(gpu.stopped);
    if (gpu.context) {
        gpu.cuCtxPopCurrent(&gpu.context);
        gpu.cuDevicePrimaryCtxRelease(gpu.device);
    }
    gpu.context = gpu.started = gpu.stopped = NULL;
}

static bool fill(void *data, unsigned char byte, size_t bytes) {
    return CALL(cuMemsetD8, (uintptr_t)data, byte, bytes);
}

static bool start(void) { return CALL(cuEventRecord, gpu.started, NULL); }

static bool stop(double *seconds) {
    float milliseconds = 0;
    const bool timed = CALL(cuEventRecord, gpu.stopped, NULL) &&
                       CALL(cuEventSynchronize, gpu.stopped) &&
                       CALL(cuEventElapsedTime, &milliseconds, gpu.started, gpu.stopped);
    *seconds = milliseconds * 1e-3;
    return timed;
}

typedef struct probe {
    void *function, *sink;
    unsigned blocks, rounds;
} probe;

static bool launch_probe(void *context) {
    probe *p = context;
    void *parameters[] = {&p->sink, &p->rounds};
    return CALL(cuLaunchKernel, p->function, p->blocks, 1, 1, TENSOR_PROBE_THREADS, 1, 1, 0, NULL,
                parameters, NULL);
}

static bool multiply_rate(const settings *chosen, double *rate) {
    int processors = 0, major = 0, minor = 0;
    if (!CALL(cuDeviceGetAttribute, &processors, ATTRIBUTE_SM_COUNT, gpu.device) ||
        !CALL(cuDeviceGetAttribute, &major, ATTRIBUTE_MAJOR, gpu.device) ||
        !CALL(cuDeviceGetAttribute, &minor, ATTRIBUTE_MINOR, gpu.device))
        return false;
    const bool narrow = chosen->dtype != POLYTAP_FLOAT32;
    char *ptx = tensor_probe_ptx(major == 9 && minor == 0, narrow);
    if (!ptx) return meter_fail("out of memory");

    /* Six blocks for each processor make whole waves, whether one, two or three fit at once. */
    probe p = {.blocks = 6 * (unsigned)processors, .rounds = 1024};
    void *module = NULL;
    double seconds = 0;
    const bool measured =
        CALL(cuModuleLoadData, &module, ptx) &&
        CALL(cuModuleGetFunction, &p.function, module, "probe") &&
        meter_check(polytap_alloc(chosen->device, TENSOR_PROBE_THREADS * sizeof(float), &p.sink)) &&
        meter_time(launch_probe, &p, &seconds);
    polytap_free(chosen->device, p.sink);
    if (module) gpu.cuModuleUnload(module);
    free(ptx);
    if (!measured) return false;

    /* Float32 accuracy costs twice what TF32 does. */
    const double share = narrow || chosen->math == POLYTAP_MATH_TF32 ? 1 : 0.5;
    *rate = share * tensor_probe_flops(narrow) * p.blocks * p.rounds / seconds;
    return true;
}

const meter gpu_meter = {open_gpu, close_gpu, fill, start, stop, multiply_rate, 1 << 30};
