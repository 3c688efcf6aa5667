/* The stand-in driver's contexts, for tests that link against it. The address of one is its
 * CUcontext, and the address of its `stream` a CUstream of its own. */
#ifndef STANDIN_CONTEXTS_H
#define STANDIN_CONTEXTS_H

typedef struct standin_context {
    int device, launches;
    char stream;
} standin_context;

#pragma GCC visibility push(default)
extern standin_context standin_primary, standin_green, standin_other_gpu;
extern _Atomic int standin_calls_without_context; /* of cuStreamGetCtx, which fail */

int cuCtxPushCurrent_v2(void *context);
int cuCtxPopCurrent_v2(void **context);
#pragma GCC visibility pop

#endif
