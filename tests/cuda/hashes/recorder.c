/* Stands in for both libnvrtc and libcuda, and neither compiles nor runs anything. It saves each
 * kernel's source and the headers under the folder RECORD_TO, and prints each launch.
 *
 * It is linked against the stand-in driver, through which dlsym() finds the rest of the driver. */
#include "cuda/runtime/driver.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#pragma GCC visibility push(default)

static uint64_t hash_of(const void *data, size_t size) {
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const unsigned char *)data)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

static void save(const char *name, const char *text) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("RECORD_TO"), name);
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0777);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    if (!file || fputs(text, file) < 0 || fclose(file) != 0) err(EXIT_FAILURE, "%s", path);
}

/* ---- NVRTC: a program, and its "cubin", is the name of the saved source ---- */

int nvrtcVersion(int *major, int *minor) {
    *major = 98;
    *minor = 0;
    return 0;
}

static const int architectures[] = {80, 86, 89, 90, 100, 120};

int nvrtcGetNumSupportedArchs(int *count) {
    *count = sizeof architectures / sizeof *architectures;
    return 0;
}

int nvrtcGetSupportedArchs(int *to) {
    memcpy(to, architectures, sizeof architectures);
    return 0;
}

int nvrtcCreateProgram(char **program, const char *source, const char *name, int header_count,
                       const char *const *texts, const char *const *names) {
    static bool headers_saved;
    for (int i = 0; i < header_count && !headers_saved; i++) {
        char path[4000];
        snprintf(path, sizeof path, "headers/%s", names[i]);
        save(path, texts[i]);
    }
    headers_saved = true;
    (void)name;
    if (asprintf(program, "%016" PRIx64 ".cu", hash_of(source, strlen(source))) < 0) return 1;
    save(*program, source);
    return 0;
}

int nvrtcCompileProgram(char *program, int option_count, const char *const *options) {
    (void)program, (void)option_count;
    save("architecture", options[0]);
    return 0;
}

int nvrtcDestroyProgram(char **program) {
    free(*program);
    return 0;
}

int nvrtcGetCUBINSize(const char *program, size_t *size) {
    *size = strlen(program) + 1;
    return 0;
}

int nvrtcGetCUBIN(const char *program, char *cubin) {
    memcpy(cubin, program, strlen(program) + 1);
    return 0;
}

int nvrtcGetPTXSize(const char *program, size_t *size) { return nvrtcGetCUBINSize(program, size); }
int nvrtcGetPTX(const char *program, char *ptx) { return nvrtcGetCUBIN(program, ptx); }
int nvrtcGetProgramLogSize(const char *program, size_t *size) {
    return nvrtcGetCUBINSize(program, size);
}
int nvrtcGetProgramLog(const char *program, char *log) { return nvrtcGetCUBIN(program, log); }

/* ---- The driver: a library is that name, and a kernel that name and its own ---- */

int cuLibraryLoadData(char **library, const char *image, ...) {
    return !(*library = strdup(image));
}

int cuLibraryGetKernel(char **kernel, const char *library, const char *name) {
    return asprintf(kernel, "%s %s", library, name) < 0;
}

int cuKernelGetFunction(char **function, char *kernel) { return !(*function = kernel); }
int cuKernelSetAttribute(void) { return 0; }

/* polytap 0.1 loads modules instead. */
__typeof__(cuLibraryLoadData) cuModuleLoadData __attribute__((alias("cuLibraryLoadData")));
__typeof__(cuLibraryGetKernel) cuModuleGetFunction __attribute__((alias("cuLibraryGetKernel")));
__typeof__(cuKernelSetAttribute) cuFuncSetAttribute __attribute__((alias("cuKernelSetAttribute")));

int cuPointerGetAttributes(unsigned count, const int *attributes, void **values, const void *data) {
    enum { MEMORY_TYPE = 2, ON_DEVICE = 2 };
    for (unsigned i = 0; i < count; i++)
        *(int *)values[i] = data && attributes[i] == MEMORY_TYPE ? ON_DEVICE : 0;
    return 0;
}

int cuLaunchKernelEx(const pt_launch_config *c, const char *function, void **parameters,
                     void **extra) {
    (void)parameters, (void)extra;
    printf("launch %s blocks=%u threads=%u shared=%u\n", function,
           c->blocks[0] * c->blocks[1] * c->blocks[2],
           c->threads[0] * c->threads[1] * c->threads[2], c->shared_bytes);
    return 0;
}
