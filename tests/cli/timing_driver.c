/* The driver calls that `polytap bench` needs beyond the library's. Linked against the stand-in
 * driver, through which dlsym() finds the rest. Whatever lies between two events takes 1 ms. */
#include <stdlib.h>
#include <string.h>

#pragma GCC visibility push(default)

enum { OUT_OF_MEMORY = 2, INVALID_HANDLE = 400 };

int cuStreamSynchronize(void *stream); /* fails unless a context is current */

int cuDevicePrimaryCtxRelease_v2(int device) { return device; }
int cuModuleUnload(void *module) { return module ? 0 : INVALID_HANDLE; }

int cuMemsetD8_v2(void *data, unsigned char byte, size_t bytes) {
    memset(data, byte, bytes);
    return cuStreamSynchronize(NULL);
}

int cuEventCreate(int **event, unsigned flags) {
    *event = flags == 0 ? calloc(1, sizeof **event) : NULL;
    return *event ? cuStreamSynchronize(NULL) : OUT_OF_MEMORY;
}

int cuEventDestroy_v2(int *event) {
    free(event);
    return 0;
}

int cuEventRecord(int *event, void *stream) {
    static int now;
    *event = ++now;
    return cuStreamSynchronize(stream);
}

int cuEventSynchronize(const int *event) { return *event ? 0 : INVALID_HANDLE; }

int cuEventElapsedTime(float *milliseconds, const int *start, const int *end) {
    *milliseconds = (float)(*end - *start);
    return *start && *end ? 0 : INVALID_HANDLE;
}
