/* A kernel, in PTX, that keeps the tensor cores busy and touches almost no memory. */
#ifndef TENSOR_PROBE_H
#define TENSOR_PROBE_H

#include <stdbool.h>

/* The kernel is probe(float *sink, unsigned rounds), where sink has room for a float a thread. */
enum { TENSOR_PROBE_THREADS = 256 };

/* On wgmma (sm_90a alone) or mma.sync; in bfloat16 or TF32. The caller frees it; null if there is
 * no memory. */
char *tensor_probe_ptx(bool wgmma, bool bfloat16);

/* Of one block in one round. */
double tensor_probe_flops(bool bfloat16);

#endif
