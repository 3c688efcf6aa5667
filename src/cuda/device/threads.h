/* Kernel entries, threads and barriers; part of hardware.h. */
#ifndef PT_THREADS_H
#define PT_THREADS_H

/* From sm_90 on, a kernel may be launched as the last block of the one before ends (programmatic
 * dependent launch). It waits here until that one's writes can be seen.
 *
 * The compiler may move a READ_ONLY load above the wait, but never above a branch that could skip
 * the load. So the caller branches on the result, which is always true, since grids have one axis.
 */
DEVICE bool wait_for_previous_kernel(void) {
#if __CUDA_ARCH__ >= 900
    uint32_t y;
    asm volatile("griddepcontrol.wait; mov.u32 %0, %%ctaid.y;" : "=r"(y)::"memory");
    return y == 0;
#else
    return true;
#endif
}

/* Defines a kernel's entry, which is called pt_name and calls name(&args). */
#define KERNEL(name, args_type, threads, blocks_per_multiprocessor)                                \
    extern "C" __global__ __launch_bounds__(threads, blocks_per_multiprocessor) void pt_##name(    \
        const __grid_constant__ args_type args) {                                                  \
        if (wait_for_previous_kernel()) name(&args);                                               \
    }

/* A block has THREADS threads, and after those perhaps EXTRA_THREADS, which sync_block() leaves
 * out. */
DEVICE int thread_index(void) {
    __builtin_assume(threadIdx.x < THREADS + EXTRA_THREADS);
    return (int)threadIdx.x;
}
DEVICE int block_index(void) { return (int)blockIdx.x; }
DEVICE void sync_all_threads(void) { __syncthreads(); }
DEVICE void sync_block(void) {
    if (EXTRA_THREADS) asm volatile("bar.sync 1, %0;" ::"n"(THREADS) : "memory");
    else __syncthreads();
}
/* The same for warps that come to it from different places in the code, as __syncthreads() does not
 * allow. */
DEVICE void sync_roles(void) { asm volatile("barrier.sync 1, %0;" ::"n"(THREADS) : "memory"); }
DEVICE void sync_warp(void) { __syncwarp(); }
DEVICE float from_lane_xor(float v, int mask) { return __shfl_xor_sync(~0U, v, mask); }
DEVICE double double_from_lane_xor(double v, int mask) { return __shfl_xor_sync(~0U, v, mask); }

/* A warpgroup gives registers to its block, or takes them. It needs HAS_SETMAXNREG. */
#define LOWER_REGISTERS(count) asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(count))
#define RAISE_REGISTERS(count) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(count))

DEVICE char *shared_memory(void) {
    extern __shared__ __align__(128) char bytes[];
    return bytes;
}

#endif
