/* NVRTC, loaded on first use. */
#ifndef PT_COMPILER_H
#define PT_COMPILER_H

#include "driver.h"

/* Bytes from malloc. */
typedef struct pt_blob {
    char *data;
    size_t size;
} pt_blob;

/* The options for a GPU. With the source they decide the binary, so they go into the
 * cache's key. */
typedef struct pt_target {
    char architecture[40];
    int version; /* NVRTC's: 1209 for 12.9 */
    bool ptx;    /* NVRTC is older than the GPU, so the driver must finish the job */
} pt_target;

polytap_status pt_compiler_target(const pt_gpu *gpu, pt_target *target);

/* The source may include any file of sources.h. `serialised` tells whether the log says that the
 * wgmma instructions had to be made to run one at a time. */
polytap_status pt_compile(const pt_target *target, const char *source, pt_blob *binary,
                          bool *serialised);

#endif
