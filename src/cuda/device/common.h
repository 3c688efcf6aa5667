/* What every kernel needs: the GPU's instructions, indices, and elements of any type.
 *
 * The host writes the macros in capitals above the #include of a kernel; see runtime/prelude.h. */
#ifndef PT_COMMON_H
#define PT_COMMON_H

/* THREADS is the number of threads that sync_block() waits for. A block may have more after those,
 * with other jobs. */
#ifndef EXTRA_THREADS
#define EXTRA_THREADS 0
#endif

#include "cuda/device/arguments.h"
#include "cuda/device/hardware.h"

#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))
#define CEIL_DIV(a, b) (((a) + (b)-1) / (b))
#define UNUSED __attribute__((unused))
#define NEGATIVE_INFINITY float_of(0xFF800000U)

DEVICE int warp_index(void) { return thread_index() / 32; }
DEVICE int lane_index(void) { return thread_index() % 32; }

#include "cuda/device/elements.h"
#include "cuda/device/index.h"

#endif
