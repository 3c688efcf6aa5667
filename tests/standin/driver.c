/* A stand-in for libcuda, with one GPU whose memory is the host's.
 *
 * STANDIN_ARCHITECTURE (90) and STANDIN_MULTIPROCESSORS (2, so that small layers make long strips)
 * describe it. It loads a real NVRTC's output too, but cannot launch that. */
#include "cuda/runtime/driver.h"
#include "contexts.h"
#include "image.h"
#include "lanes.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#pragma GCC visibility push(default)

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_IMAGE = 200, INVALID_CONTEXT = 201 };
enum { NOT_FOUND = 500, NOT_SUPPORTED = 801 };

typedef struct allocation {
    struct allocation *next;
    void *data;
    size_t size;
} allocation;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static allocation *allocations;
static char real_code;

enum { MOST_PUSHED = 8 };
static _Thread_local standin_context *pushed[MOST_PUSHED];
static _Thread_local int context_depth;
standin_context standin_primary, standin_green, standin_other_gpu = {.device = 1};
_Atomic int standin_calls_without_context;

static int setting(const char *name, int otherwise) {
    const char *text = getenv(name);
    return text ? (int)strtol(text, NULL, 10) : otherwise;
}

static int architecture(void) { return setting("STANDIN_ARCHITECTURE", 90); }

static int shared_per_block(void) {
    return 1024 * (architecture() == 80                                ? 163
                   : architecture() % 10 == 0 && architecture() <= 100 ? 227
                                                                       : 99);
}

static int answer(int *to, int value) {
    *to = value;
    return 0;
}

static int in_context(void) { return context_depth > 0 ? 0 : INVALID_CONTEXT; }

int cuInit(unsigned flags) { return flags == 0 ? 0 : INVALID_VALUE; }
int cuDriverGetVersion(int *version) { return answer(version, 13000); }
int cuDeviceGetCount(int *count) { return answer(count, 1); }
int cuDeviceGet(int *device, int index) { return answer(device, index); }

int cuGetErrorString(int error, const char **text) {
    *text = error == OUT_OF_MEMORY ? "out of memory" : "refused by the stand-in";
    return 0;
}

int cuDeviceGetName(char *name, int capacity, int device) {
    snprintf(name, (size_t)capacity, "Stand-in %d", device);
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    (void)device;
    switch (attribute) {
    case 16: return answer(value, setting("STANDIN_MULTIPROCESSORS", 2));
    case 38: return answer(value, 50 << 20);
    case 75: return answer(value, architecture() / 10);
    case 76: return answer(value, architecture() % 10);
    case 81: return answer(value, shared_per_block() + 1024);
    case 97: return answer(value, shared_per_block());
    default: return INVALID_VALUE;
    }
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
    *context = &standin_primary;
    return device == 0 ? 0 : INVALID_VALUE;
}

int cuCtxPushCurrent_v2(void *context) {
    if (!context || context_depth == MOST_PUSHED) return INVALID_CONTEXT;
    pushed[context_depth++] = context;
    return 0;
}

int cuCtxPopCurrent_v2(void **context) {
    if (in_context() != 0) return INVALID_CONTEXT;
    *context = pushed[--context_depth];
    return 0;
}

int cuCtxGetDevice(int *device) {
    return in_context() != 0 ? INVALID_CONTEXT : answer(device, pushed[context_depth - 1]->device);
}

int cuCtxGetCurrent(void **context) {
    *context = context_depth > 0 ? pushed[context_depth - 1] : NULL;
    return 0;
}

int cuStreamGetCtx(void *stream, void **context) {
    standin_context *const all[] = {&standin_primary, &standin_green, &standin_other_gpu};
    cuCtxGetCurrent(context);
    for (size_t i = 0; i < sizeof all / sizeof(standin_context *); i++)
        if (stream == &all[i]->stream) *context = all[i];
    if (*context) return 0;
    standin_calls_without_context++;
    return INVALID_CONTEXT;
}

int cuStreamSynchronize(void *stream) { return stream ? 0 : in_context(); }
int cuStreamIsCapturing(void *stream, int *status) { return (void)stream, answer(status, 0); }
int cuThreadExchangeStreamCaptureMode(int *mode) { return answer(mode, 0); }

/* ---- Memory ---- */

int cuMemAlloc_v2(void **data, size_t size) {
    if (in_context() != 0) return INVALID_CONTEXT;
    allocation *made = size < (size_t)1 << 34 ? malloc(sizeof *made) : NULL;
    if (!made || posix_memalign(data, 256, size) != 0) {
        free(made);
        return OUT_OF_MEMORY;
    }
    pthread_mutex_lock(&lock);
    *made = (allocation){allocations, *data, size};
    allocations = made;
    pthread_mutex_unlock(&lock);
    return 0;
}

int cuMemFree_v2(void *data) {
    pthread_mutex_lock(&lock);
    allocation **link = &allocations;
    while (*link && (*link)->data != data) link = &(*link)->next;
    allocation *found = *link;
    if (found) *link = found->next;
    pthread_mutex_unlock(&lock);
    if (!found) return INVALID_VALUE;
    free(found->data);
    free(found);
    return 0;
}

int cuMemcpy(void *to, const void *from, size_t size) {
    memcpy(to, from, size);
    return in_context();
}

int cuPointerGetAttributes(unsigned count, const int *attributes, void **values, const void *data) {
    enum { MEMORY_TYPE = 2, ON_DEVICE = 2 };
    bool ours = false;
    pthread_mutex_lock(&lock);
    for (const allocation *a = allocations; a; a = a->next)
        ours |= (uintptr_t)data - (uintptr_t)a->data < a->size;
    pthread_mutex_unlock(&lock);
    for (unsigned i = 0; i < count; i++)
        answer(values[i], attributes[i] == MEMORY_TYPE && ours ? ON_DEVICE : 0);
    return 0;
}

/* ---- Kernels ---- */

int cuModuleLoadData(void **module, const char *image) {
    *module = &real_code;
    if (strncmp(image, "\177ELF", 4) == 0 || strncmp(image, "//", 2) == 0) return in_context();
    image_header header;
    memcpy(&header, image, sizeof header);
    if (strncmp(header.magic, IMAGE_MAGIC, sizeof header.magic) != 0) return INVALID_IMAGE;
    /* Left open, since dlopen would take the next file with this number for the same library. */
    const int file = memfd_create("kernel", MFD_CLOEXEC);
    if (file < 0 || write(file, image + sizeof header, header.size) != (ssize_t)header.size)
        return OUT_OF_MEMORY;
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    *module = dlopen(path, RTLD_NOW);
    return *module ? in_context() : INVALID_IMAGE;
}

int cuModuleGetFunction(void **function, void *module, const char *name) {
    *function = module == &real_code ? module : dlsym(module, name);
    return *function ? 0 : NOT_FOUND;
}

int cuLibraryLoadData(void **library, const char *image, const int *jit_options, void **jit_values,
                      unsigned jit_count, const int *options, void **values, unsigned count) {
    if (jit_options || jit_values || jit_count || options || values || count) return NOT_SUPPORTED;
    return cuModuleLoadData(library, image);
}

int cuLibraryGetKernel(void **kernel, void *library, const char *name) {
    return cuModuleGetFunction(kernel, library, name);
}

int cuKernelGetFunction(void **function, void *kernel) {
    *function = kernel;
    return in_context();
}

int cuKernelSetAttribute(int attribute, int value, void *kernel, int device) {
    const bool known = kernel && attribute == 8 && device == 0;
    return known && value <= shared_per_block() ? 0 : INVALID_VALUE;
}

int cuLaunchKernel(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                   void *stream, void **parameters, void **extra) {
    void *context;
    if (cuStreamGetCtx(stream, &context) != 0) return INVALID_CONTEXT;
    if (function == &real_code || extra || grid_y * grid_z * block_y * block_z != 1)
        return NOT_SUPPORTED;
    void (*kernel)(const void *);
    memcpy(&kernel, &function, sizeof kernel);
    pthread_mutex_lock(&lock);
    ((standin_context *)context)->launches++;
    lanes_launch(kernel, parameters[0], grid_x, block_x, shared_bytes);
    pthread_mutex_unlock(&lock);
    return 0;
}

int cuLaunchKernelEx(const pt_launch_config *c, void *function, void **parameters, void **extra) {
    return cuLaunchKernel(function, c->blocks[0], c->blocks[1], c->blocks[2], c->threads[0],
                          c->threads[1], c->threads[2], c->shared_bytes, c->stream, parameters,
                          extra);
}
