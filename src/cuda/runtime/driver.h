/* The CUDA driver, loaded on first use, and the GPUs behind it. */
#ifndef PT_DRIVER_H
#define PT_DRIVER_H

#include "polytap.h"

#include <stdbool.h>

/* cuda.h's CUlaunchAttribute and CUlaunchConfig. */
typedef struct pt_launch_attribute {
    int id;
    _Alignas(8) int value[16];
} pt_launch_attribute;

typedef struct pt_launch_config {
    unsigned blocks[3], threads[3], shared_bytes;
    void *stream;
    const pt_launch_attribute *attributes;
    unsigned attribute_count;
} pt_launch_config;

/* Its CUDA_KERNEL_NODE_PARAMS_v2. */
typedef struct pt_kernel_node {
    void *function;
    unsigned blocks[3], threads[3], shared_bytes;
    void **parameters, **extra;
    void *kernel, *context;
} pt_kernel_node;

/* X(field, symbol, parameters). Every function returns a CUresult; handles and device addresses are
 * pointers. A symbol without its _v2 would be an older ABI. */
#define PT_DRIVER_FUNCTIONS(X)                                                                     \
    X(init, "cuInit", (unsigned))                                                                  \
    X(version, "cuDriverGetVersion", (int *))                                                      \
    X(error_string, "cuGetErrorString", (int, const char **))                                      \
    X(device_count, "cuDeviceGetCount", (int *))                                                   \
    X(device, "cuDeviceGet", (int *, int))                                                         \
    X(device_name, "cuDeviceGetName", (char *, int, int))                                          \
    X(device_attribute, "cuDeviceGetAttribute", (int *, int, int))                                 \
    X(retain_context, "cuDevicePrimaryCtxRetain", (void **, int))                                  \
    X(push_context, "cuCtxPushCurrent_v2", (void *))                                               \
    X(pop_context, "cuCtxPopCurrent_v2", (void **))                                                \
    X(current_context, "cuCtxGetCurrent", (void **))                                               \
    X(context_device, "cuCtxGetDevice", (int *))                                                   \
    X(stream_context, "cuStreamGetCtx", (void *, void **))                                         \
    X(alloc, "cuMemAlloc_v2", (void **, size_t))                                                   \
    X(free, "cuMemFree_v2", (void *))                                                              \
    X(copy, "cuMemcpy", (void *, const void *, size_t))                                            \
    X(wait_for_stream, "cuStreamSynchronize", (void *))                                            \
    X(pointer_attributes, "cuPointerGetAttributes", (unsigned, int *, void **, const void *))      \
    X(is_capturing, "cuStreamIsCapturing", (void *, int *))                                        \
    X(swap_capture_mode, "cuThreadExchangeStreamCaptureMode", (int *))                             \
    X(load_library, "cuLibraryLoadData",                                                           \
      (void **, const void *, int *, void **, unsigned, int *, void **, unsigned))                 \
    X(find_kernel, "cuLibraryGetKernel", (void **, void *, const char *))                          \
    X(kernel_function, "cuKernelGetFunction", (void **, void *))                                   \
    X(set_kernel_attribute, "cuKernelSetAttribute", (int, int, void *, int))                       \
    X(create_graph, "cuGraphCreate", (void **, unsigned))                                          \
    X(destroy_graph, "cuGraphDestroy", (void *))                                                   \
    X(add_kernel_node, "cuGraphAddKernelNode_v2",                                                  \
      (void **, void *, void **, size_t, const pt_kernel_node *))                                  \
    X(instantiate, "cuGraphInstantiateWithFlags", (void **, void *, unsigned long long))           \
    X(change_node, "cuGraphExecKernelNodeSetParams_v2", (void *, void *, const pt_kernel_node *))  \
    X(launch_graph, "cuGraphLaunch", (void *, void *))                                             \
    X(destroy_executable, "cuGraphExecDestroy", (void *))                                          \
    X(launch, "cuLaunchKernelEx", (const pt_launch_config *, void *, void **, void **))

#define PT_FUNCTION_FIELD(field, symbol, parameters) int(*field) parameters; // NOLINT(*-macro-*)
extern struct pt_driver {
    PT_DRIVER_FUNCTIONS(PT_FUNCTION_FIELD)
    int (*add_edges)(void *, void **, void **, const void *, size_t); /* null before CUDA 12.3 */
} pt_driver;

typedef struct pt_gpu {
    int index, device; /* the second is its CUdevice */
    char name[128];
    void *context;    /* the primary one, which the CUDA runtime uses too; never released */
    int architecture; /* 90 for sm_90 */
    int multiprocessors;
    int shared_per_block, shared_per_multiprocessor; /* bytes */
    int l2_bytes;

    /* What kernels may use; each has a file in device/. The first three are tuned on sm_90 alone.
     */
    bool wgmma;             /* warpgroup MMAs */
    bool bulk_copy;         /* cp.async.bulk, and mbarriers */
    bool setmaxnreg;        /* moving registers between warpgroups */
    bool large_arguments;   /* a kernel's may pass 4 KB */
    bool overlaps_launches; /* programmatic dependent launch */
} pt_gpu;

/* pt_driver may be used once this has succeeded. The GPU's description lasts for ever. */
polytap_status pt_gpu_open(int index, const pt_gpu **gpu);

/* Driver calls go between these two, which put them in the caller's context: the stream's, or for
 * the null stream the thread's current one. Each context has a null stream of its own, so in any
 * other we would race with the caller's kernels. The primary context serves a thread that has no
 * context on this GPU. A stream of another GPU is refused. */
polytap_status pt_gpu_enter(const pt_gpu *gpu, void *stream);
void pt_gpu_leave(void);

/* Turns a CUresult into a status, with the message "cannot <action>: <why>". */
polytap_status pt_driver_status(int result, const char *action);

/* As pt_backend.locate. It never loads the driver: until then, nothing is known to be on a GPU. */
int pt_gpu_locate(const void *data, void *stream);

/* Stores a library's function through `field`, the address of a function pointer. */
bool pt_bind(void *library, const char *symbol, void *field);

#endif
