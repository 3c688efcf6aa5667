/* From source to a kernel that can be launched: through memory, else the disk cache, else NVRTC. */
#ifndef PT_MODULE_H
#define PT_MODULE_H

#include "driver.h"

/* `function` is a CUkernel, which may be launched in any context of the GPU. Kernels stay loaded
 * for the life of the process, since a captured graph may still launch them. */
polytap_status pt_load_kernel(const pt_gpu *gpu, const char *source, const char *entry,
                              void **function);

#endif
