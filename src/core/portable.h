/* What a header needs to compile both as C and, with no system headers, under NVRTC. */
#ifndef PT_PORTABLE_H
#define PT_PORTABLE_H

#ifdef __CUDACC_RTC__
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned uint32_t;
typedef long long int64_t;
typedef unsigned long long uint64_t;
#define PT_INLINE static __device__ __forceinline__
#define STATIC_ASSERT static_assert
#else
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#define PT_INLINE static inline __attribute__((always_inline, unused))
#define STATIC_ASSERT _Static_assert
#endif

#endif
