#include "module.h"

#include "cache.h"
#include "core/error.h"
#include "sources.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CU_MAX_DYNAMIC_SHARED = 8, CU_CAPTURE_RELAXED = 2 }; /* from cuda.h */

typedef struct module {
    struct module *next;
    const pt_gpu *gpu;
    uint64_t hash;
    pthread_mutex_t loading; /* so that threads compile different sources at once, and each once */
    void *handle;            /* a CUlibrary, which unlike a CUmodule serves every context */
    char source[];
} module;

static const char loading[] = "load a kernel (is the driver older than NVRTC?)";
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static module *modules;

static module *find_or_add(const pt_gpu *gpu, const char *source) {
    const size_t size = strlen(source) + 1;
    const uint64_t hash = pt_hash(PT_HASH_START, source, size);
    pthread_mutex_lock(&lock);
    module *m = modules;
    while (m && (m->hash != hash || m->gpu != gpu || strcmp(m->source, source) != 0)) m = m->next;
    if (!m && (m = malloc(sizeof *m + size))) {
        *m = (module){.next = modules, .gpu = gpu, .hash = hash};
        pthread_mutex_init(&m->loading, NULL);
        memcpy(m->source, source, size);
        modules = m;
    }
    pthread_mutex_unlock(&lock);
    return m;
}

static polytap_status load_binary(module *m, pt_blob binary) {
    void *handle = NULL;
    const int result = pt_driver.load_library(&handle, binary.data, NULL, NULL, 0, NULL, NULL, 0);
    free(binary.data);
    if (result == 0) m->handle = handle;
    return pt_driver_status(result, loading);
}

/* If ptxas cannot find registers for the MMAs in flight, it runs them all one at a time. No count
 * of registers foretells that. So a source that defines MOST_MMAS_IN_FLIGHT is compiled again with
 * RETRIES defined, and keeps fewer in flight each time. */
static polytap_status compile(const pt_target *target, const char *source, pt_blob *binary) {
    enum { MOST_RETRIES = 3 };
    bool serialised;
    PT_TRY(pt_compile(target, source, binary, &serialised));
    if (!strstr(source, "#define MOST_MMAS_IN_FLIGHT ")) return POLYTAP_OK;
    for (int retries = 1; serialised && retries <= MOST_RETRIES; retries++) {
        free(binary->data);
        char *again;
        if (asprintf(&again, "#define RETRIES %d\n%s", retries, source) < 0)
            return pt_out_of_memory("a kernel's source");
        const polytap_status status = pt_compile(target, again, binary, &serialised);
        free(again);
        PT_TRY(status);
    }
    return POLYTAP_OK;
}

static polytap_status load_with_key(module *m, const pt_target *target, const char *key) {
    pt_blob binary;
    if (pt_cache_read(key, &binary) && load_binary(m, binary) == POLYTAP_OK) return POLYTAP_OK;
    PT_TRY(compile(target, m->source, &binary));
    pt_cache_write(key, &binary);
    return load_binary(m, binary);
}

static polytap_status load(module *m) {
    pt_target target;
    PT_TRY(pt_compiler_target(m->gpu, &target));
    char *key;
    if (asprintf(&key, "// %s nvrtc %d %s\n%s", pt_sources_digest, target.version,
                 target.architecture, m->source) < 0)
        return pt_out_of_memory("a kernel's key");
    const polytap_status status = load_with_key(m, &target, key);
    free(key);
    return status;
}

static polytap_status find_kernel(module *m, const char *entry, void **function) {
    if (!m->handle) PT_TRY(load(m));
    PT_TRY(pt_driver_status(pt_driver.find_kernel(function, m->handle, entry), loading));
    /* The driver loads lazily. Asking for the function spares the first launch that wait. */
    void *in_this_context;
    PT_TRY(pt_driver_status(pt_driver.kernel_function(&in_this_context, *function), loading));
    return pt_driver_status(pt_driver.set_kernel_attribute(CU_MAX_DYNAMIC_SHARED,
                                                           m->gpu->shared_per_block, *function,
                                                           m->gpu->device),
                            "give a kernel its shared memory");
}

polytap_status pt_load_kernel(const pt_gpu *gpu, const char *source, const char *entry,
                              void **function) {
    module *m = find_or_add(gpu, source);
    if (!m) return pt_out_of_memory("a kernel");
    PT_TRY(pt_gpu_enter(gpu, NULL));
    int mode = CU_CAPTURE_RELAXED; /* a layer's first call may come while a graph is captured */
    pt_driver.swap_capture_mode(&mode);
    pthread_mutex_lock(&m->loading);
    const polytap_status status = find_kernel(m, entry, function);
    pthread_mutex_unlock(&m->loading);
    pt_driver.swap_capture_mode(&mode);
    pt_gpu_leave();
    return status;
}
