#include "driver.h"

#include "core/backend.h"
#include "core/error.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* From cuda.h. */
enum { CU_OUT_OF_MEMORY = 2 };
enum { CU_MULTIPROCESSORS = 16, CU_L2_BYTES = 38, CU_MAJOR = 75, CU_MINOR = 76 };
enum { CU_SHARED_PER_MULTIPROCESSOR = 81, CU_SHARED_PER_BLOCK = 97 };
enum { CU_POINTER_MEMORY_TYPE = 2, CU_POINTER_IS_MANAGED = 8, CU_POINTER_DEVICE = 9 };
enum { CU_HOST_MEMORY = 1 };
enum { CU_STREAM_PER_THREAD = 2 }; /* the last of the handles that follow the current context */

enum { MAX_GPUS = 64, OLDEST_ARCHITECTURE = 80 };

struct pt_driver pt_driver;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool loaded;
static pt_gpu gpus[MAX_GPUS];

bool pt_bind(void *library, const char *symbol, void *field) {
    void *function = dlsym(library, symbol);
    memcpy(field, &function, sizeof function);
    return function != NULL;
}

static const char *error_string(int result) {
    const char *text = NULL;
    pt_driver.error_string(result, &text);
    return text ? text : "unknown error";
}

polytap_status pt_driver_status(int result, const char *action) {
    if (result == 0) return POLYTAP_OK;
    return pt_fail(result == CU_OUT_OF_MEMORY ? POLYTAP_OUT_OF_MEMORY : POLYTAP_DEVICE_ERROR,
                   "cannot %s: %s (CUDA error %d)", action, error_string(result), result);
}

static polytap_status load_driver(int index) {
    if (loaded) return POLYTAP_OK;
    const char *path = getenv("POLYTAP_LIBCUDA");
    void *library = dlopen(path && *path ? path : "libcuda.so.1", RTLD_NOW);
    if (!library)
        return pt_fail(POLYTAP_NO_DEVICE, "no GPU cuda:%d: there is no NVIDIA driver (%s)", index,
                       dlerror());
#define BIND(field, symbol, parameters)                                                            \
    if (!pt_bind(library, symbol, &pt_driver.field))                                               \
        return pt_fail(POLYTAP_NO_DEVICE, "no GPU cuda:%d: the NVIDIA driver lacks %s; update it", \
                       index, symbol);
    PT_DRIVER_FUNCTIONS(BIND)
    pt_bind(library, "cuGraphAddDependencies_v2", &pt_driver.add_edges);
    const int result = pt_driver.init(0);
    if (result != 0)
        return pt_fail(POLYTAP_NO_DEVICE, "no GPU cuda:%d: the NVIDIA driver says: %s (error %d)",
                       index, error_string(result), result);
    loaded = true;
    return POLYTAP_OK;
}

/* POLYTAP_PORTABLE makes any GPU behave as the least that is supported, so that one tests both. */
static void apply_portable_setting(pt_gpu *gpu) {
    enum { SMALLEST_SHARED = 100 * 1024, RESERVED = 1024 };
    const char *setting = getenv("POLYTAP_PORTABLE");
    if (!setting || !*setting || strcmp(setting, "0") == 0) return;
    gpu->wgmma = gpu->bulk_copy = gpu->setmaxnreg = gpu->overlaps_launches = false;
    gpu->shared_per_multiprocessor = SMALLEST_SHARED;
    gpu->shared_per_block = SMALLEST_SHARED - RESERVED;
}

static polytap_status open_gpu(int index) {
    PT_TRY(load_driver(index));
    int count = 0, device = 0, major = 0, minor = 0, version = 0;
    PT_TRY(pt_driver_status(pt_driver.device_count(&count), "count the GPUs"));
    if (index < 0 || index >= count || index >= MAX_GPUS)
        return pt_fail(POLYTAP_NO_DEVICE, "no GPU cuda:%d: this machine has %d", index, count);
    if (gpus[index].context) return POLYTAP_OK;

    pt_gpu gpu = {.index = index};
    const struct {
        int attribute, *value;
    } queries[] = {{CU_MAJOR, &major},
                   {CU_MINOR, &minor},
                   {CU_MULTIPROCESSORS, &gpu.multiprocessors},
                   {CU_L2_BYTES, &gpu.l2_bytes},
                   {CU_SHARED_PER_BLOCK, &gpu.shared_per_block},
                   {CU_SHARED_PER_MULTIPROCESSOR, &gpu.shared_per_multiprocessor}};
    int result = pt_driver.device(&device, index);
    if (result == 0) result = pt_driver.version(&version);
    if (result == 0) result = pt_driver.device_name(gpu.name, sizeof gpu.name, device);
    for (size_t i = 0; i < sizeof queries / sizeof *queries && result == 0; i++)
        result = pt_driver.device_attribute(queries[i].value, queries[i].attribute, device);
    PT_TRY(pt_driver_status(result, "query the GPU"));
    gpu.device = device;
    gpu.architecture = 10 * major + minor;
    if (gpu.architecture < OLDEST_ARCHITECTURE)
        return pt_fail(POLYTAP_NO_DEVICE,
                       "cuda:%d (%s) is sm_%d, but polytap needs sm_%d or newer: use the cpu",
                       index, gpu.name, gpu.architecture, OLDEST_ARCHITECTURE);
    gpu.wgmma = gpu.bulk_copy = gpu.setmaxnreg = gpu.architecture == 90;
    gpu.large_arguments = version >= 12010;
    /* Older drivers cannot capture such launches in a graph. */
    gpu.overlaps_launches = gpu.architecture >= 90 && version >= 12030 && pt_driver.add_edges;
    apply_portable_setting(&gpu);
    PT_TRY(pt_driver_status(pt_driver.retain_context(&gpu.context, device), "open the GPU"));
    gpus[index] = gpu;
    return POLYTAP_OK;
}

polytap_status pt_gpu_open(int index, const pt_gpu **gpu) {
    pthread_mutex_lock(&lock);
    const polytap_status status = open_gpu(index);
    pthread_mutex_unlock(&lock);
    *gpu = status == POLYTAP_OK ? &gpus[index] : NULL;
    return status;
}

static bool is_on_gpu(const pt_gpu *gpu, void *context) {
    if (context == gpu->context) return true;
    if (pt_driver.push_context(context) != 0) return false;
    int device = 0;
    const bool found = pt_driver.context_device(&device) == 0;
    pt_gpu_leave();
    return found && device == gpu->device;
}

polytap_status pt_gpu_enter(const pt_gpu *gpu, void *stream) {
    void *context = NULL;
    /* Asking a default stream for its context fails in a thread that has none, and
     * compute-sanitizer reports every failed call. */
    const bool is_default = (uintptr_t)stream <= CU_STREAM_PER_THREAD;
    const int result = is_default ? pt_driver.current_context(&context)
                                  : pt_driver.stream_context(stream, &context);
    /* Some drivers do not name the context of a green context's stream. Its launches go there all
     * the same, since kernels are loaded for every context. */
    if (result != 0 || !context) context = gpu->context;
    if (!is_on_gpu(gpu, context)) {
        PT_REQUIRE(is_default,
                   "the stream (%p) belongs to another GPU, but the plan is for cuda:%d", stream,
                   gpu->index);
        context = gpu->context;
    }
    return pt_driver_status(pt_driver.push_context(context), "use the GPU's context");
}

void pt_gpu_leave(void) {
    void *context;
    pt_driver.pop_context(&context);
}

int pt_gpu_locate(const void *data, void *stream) {
    int attributes[] = {CU_POINTER_MEMORY_TYPE, CU_POINTER_IS_MANAGED, CU_POINTER_DEVICE};
    int type = 0, managed = 0, device = -1, capturing = 0;
    void *values[] = {&type, &managed, &device};
    if (!loaded || pt_driver.pointer_attributes(3, attributes, values, data) != 0) return -1;
    if (type == CU_HOST_MEMORY || managed) return PT_ANY_DEVICE;
    if (type != 0) return device;
    /* Memory allocated by a graph that is still being captured is nowhere yet. */
    if (stream) pt_driver.is_capturing(stream, &capturing);
    return capturing ? PT_ANY_DEVICE : -1;
}
