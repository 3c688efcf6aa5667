#include "compiler.h"

#include "core/arithmetic.h"
#include "core/error.h"
#include "sources.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NVRTC_FUNCTIONS(X)                                                                         \
    X(version, "nvrtcVersion", (int *, int *))                                                     \
    X(architecture_count, "nvrtcGetNumSupportedArchs", (int *))                                    \
    X(architectures, "nvrtcGetSupportedArchs", (int *))                                            \
    X(create, "nvrtcCreateProgram",                                                                \
      (void **, const char *, const char *, int, const char *const *, const char *const *))        \
    X(destroy, "nvrtcDestroyProgram", (void **))                                                   \
    X(compile, "nvrtcCompileProgram", (void *, int, const char *const *))                          \
    X(log_size, "nvrtcGetProgramLogSize", (void *, size_t *))                                      \
    X(log, "nvrtcGetProgramLog", (void *, char *))                                                 \
    X(cubin_size, "nvrtcGetCUBINSize", (void *, size_t *))                                         \
    X(cubin, "nvrtcGetCUBIN", (void *, char *))                                                    \
    X(ptx_size, "nvrtcGetPTXSize", (void *, size_t *))                                             \
    X(ptx, "nvrtcGetPTX", (void *, char *))

static struct { NVRTC_FUNCTIONS(PT_FUNCTION_FIELD) } nvrtc;

enum { MAX_ARCHITECTURES = 128 };
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int version; /* 0 until NVRTC is loaded */
static int architectures[MAX_ARCHITECTURES], architecture_count;

/* NVRTC opens its builtins by name alone, which fails in a directory off the search path. */
static void preload_builtins(void *library, int major, int minor) {
    Dl_info info;
    if (!dladdr(dlsym(library, "nvrtcVersion"), &info)) return;
    const char *slash = strrchr(info.dli_fname, '/');
    if (!slash) return;
    char path[4096];
    snprintf(path, sizeof path, "%.*s/libnvrtc-builtins.so.%d.%d", (int)(slash - info.dli_fname),
             info.dli_fname, major, minor);
    dlopen(path, RTLD_NOW);
}

static void *open_library(void) {
    static const char *const names[] = {"libnvrtc.so.13", "libnvrtc.so.12",
                                        "/usr/local/cuda/lib64/libnvrtc.so.13",
                                        "/usr/local/cuda/lib64/libnvrtc.so.12"};
    const char *path = getenv("POLYTAP_LIBNVRTC");
    if (path && *path) return dlopen(path, RTLD_NOW);
    /* One that the process has loaded already is likely to suit its driver. */
    void *library = NULL;
    for (int i = 0; i < PT_COUNT(names) && !library; i++)
        library = dlopen(names[i], RTLD_NOW | RTLD_NOLOAD);
    for (int i = 0; i < PT_COUNT(names) && !library; i++) library = dlopen(names[i], RTLD_NOW);
    return library;
}

static polytap_status load_compiler(void) {
    if (version) return POLYTAP_OK;
    void *library = open_library();
    if (!library)
        return pt_fail(
            POLYTAP_NO_DEVICE,
            "the GPU needs NVRTC 12 or 13, which was not found (%s): install the CUDA toolkit or "
            "the wheel nvidia-cuda-nvrtc-cu12 (for driver 525 or later; it can sit beside a "
            "PyTorch built for CUDA 11), or set POLYTAP_LIBNVRTC to its path",
            dlerror());
#define BIND(field, symbol, parameters)                                                            \
    if (!pt_bind(library, symbol, &nvrtc.field))                                                   \
        return pt_fail(POLYTAP_NO_DEVICE, "this NVRTC lacks %s: install NVRTC 12 or 13", symbol);
    NVRTC_FUNCTIONS(BIND)
    int major = 0, minor = 0;
    if (nvrtc.version(&major, &minor) != 0 || major < 12 ||
        nvrtc.architecture_count(&architecture_count) != 0 ||
        architecture_count > MAX_ARCHITECTURES || nvrtc.architectures(architectures) != 0)
        return pt_fail(POLYTAP_NO_DEVICE, "NVRTC %d.%d cannot be used: install NVRTC 12 or 13",
                       major, minor);
    preload_builtins(library, major, minor);
    version = 100 * major + minor;
    return POLYTAP_OK;
}

polytap_status pt_compiler_target(const pt_gpu *gpu, pt_target *target) {
    pthread_mutex_lock(&lock);
    const polytap_status status = load_compiler();
    pthread_mutex_unlock(&lock);
    PT_TRY(status);
    int nearest = 0;
    for (int i = 0; i < architecture_count; i++)
        if (architectures[i] <= gpu->architecture && architectures[i] > nearest)
            nearest = architectures[i];
    target->version = version;
    target->ptx = nearest != gpu->architecture;
    snprintf(target->architecture, sizeof target->architecture, "--gpu-architecture=%s_%d%s",
             target->ptx ? "compute" : "sm", nearest, gpu->wgmma || gpu->setmaxnreg ? "a" : "");
    return POLYTAP_OK;
}

static polytap_status fetch(void *program, int (*size)(void *, size_t *),
                            int (*contents)(void *, char *), pt_blob *blob) {
    if (size(program, &blob->size) != 0) blob->size = 0;
    blob->data = calloc(blob->size + 1, 1);
    if (!blob->data) return pt_out_of_memory("a compiled kernel");
    if (blob->size > 0 && contents(program, blob->data) == 0) return POLYTAP_OK;
    free(blob->data);
    *blob = (pt_blob){0};
    return pt_fail(POLYTAP_DEVICE_ERROR, "NVRTC gave no output");
}

static polytap_status compile_failure(const pt_target *target, int result, const char *log) {
    pt_set_message("NVRTC %d.%d could not compile a kernel with %s (error %d); please report the "
                   "layer and this log: %s",
                   version / 100, version % 100, target->architecture, result,
                   log ? log : "(none)");
    return POLYTAP_DEVICE_ERROR;
}

polytap_status pt_compile(const pt_target *target, const char *source, pt_blob *binary,
                          bool *serialised) {
    const char *options[4] = {target->architecture, "--std=c++17"};
    int count = 2;
    /* Left to itself, NVRTC changes the process's stack limit and keeps a second cache. */
    if (version >= 1204) options[count++] = "--modify-stack-limit=false";
    if (version >= 1209) options[count++] = "--no-cache";

    void *program;
    int result = nvrtc.create(&program, source, "polytap.cu", pt_source_count, pt_source_texts,
                              pt_source_names);
    if (result != 0) return pt_fail(POLYTAP_DEVICE_ERROR, "NVRTC failed with error %d", result);
    result = nvrtc.compile(program, count, options);
    pt_blob log = {0};
    fetch(program, nvrtc.log_size, nvrtc.log, &log);
    *serialised = log.data && strstr(log.data, "wgmma.mma_async instructions are serialized");
    const polytap_status status = result != 0 ? compile_failure(target, result, log.data)
                                  : target->ptx
                                      ? fetch(program, nvrtc.ptx_size, nvrtc.ptx, binary)
                                      : fetch(program, nvrtc.cubin_size, nvrtc.cubin, binary);
    free(log.data);
    nvrtc.destroy(&program);
    return status;
}
