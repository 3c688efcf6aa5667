/* Every GPU instruction that the kernels use, in a file for each kind. The tests put a stand-in in
 * this file's place, and run the same kernels on the host. */
#ifndef PT_HARDWARE_H
#define PT_HARDWARE_H

#include "core/portable.h"

#define COMPILER_VERSION __CUDACC_VER_MAJOR__
#define DEVICE PT_INLINE
#define OUT_OF_LINE static __device__ __noinline__
#define TABLE static __device__ const
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")
#define UNROLL_SOME _Pragma("unroll 4")

#include "cuda/device/memory.h"
#include "cuda/device/numbers.h"
#include "cuda/device/predicated.h"
#include "cuda/device/threads.h"
#include "cuda/device/vector_load.h"

#include "cuda/device/bulk_copy.h"

#if defined(MMA_COLUMNS) && HAS_WGMMA
#include "cuda/device/wgmma.h"
#elif defined(MMA_COLUMNS)
#include "cuda/device/mma.h"
#endif
#ifdef MMA_COLUMNS
#include "cuda/device/shared_mma.h"
#endif
#if defined(MMA_COLUMNS) && HAS_WGMMA
#include "cuda/device/transposed_mma.h"
#endif

#endif
