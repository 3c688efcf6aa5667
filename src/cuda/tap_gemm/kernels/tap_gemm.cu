/* The sum over taps as a GEMM on tensor cores: pixels are M, output channels N, and lines (input
 * channels at each outer tap) are K. A block walks a strip of tiles for one set of channels, while
 * a ring of stages fills ahead of it, from one tile into the next.
 *
 * It is put together from a loader, a ring, a store and a walk. config.h explains the macros. */
#include "cuda/tap_gemm/kernels/config.h"
#include "cuda/tap_gemm/kernels/realign.h"

#if CHANNELS_LAST
#include "cuda/tap_gemm/kernels/load_channels.h"
#else
#include "cuda/tap_gemm/kernels/load_rows.h"
#endif

#if PRODUCER_THREADS
#include "cuda/tap_gemm/kernels/ring_producer.h"
#else
#include "cuda/tap_gemm/kernels/ring_cooperative.h"
#endif

#if STORE_THREADS
#include "cuda/tap_gemm/kernels/store_bulk_warps.h"
#elif BULK_STORE
#include "cuda/tap_gemm/kernels/store_bulk_cooperative.h"
#elif STAGED_STORE
#include "cuda/tap_gemm/kernels/store_staged.h"
#else
#include "cuda/tap_gemm/kernels/store_direct.h"
#endif

#if ROLLED
#include "cuda/tap_gemm/kernels/strip_rolled.h"
#elif SPLIT_K > 1
#include "cuda/tap_gemm/kernels/strip_split_k.h"
#else
#include "cuda/tap_gemm/kernels/strip_plain.h"
#endif

DEVICE void tap_gemm(arguments args) {
    const block b = find_block(args, block_index() / SPLIT_K, block_index() % SPLIT_K);
#if PRODUCER_THREADS
    init_mbarriers();
#if STORE_THREADS
    if (thread_index() >= THREADS + PRODUCER_THREADS) {
        LOWER_REGISTERS(STORE_REGISTERS);
        run_store_warps(args, &b);
        return;
    }
#endif
    if (thread_index() >= THREADS) {
        LOWER_REGISTERS(PRODUCER_REGISTERS);
        run_producer_warps(args, &b);
        return;
    }
    RAISE_REGISTERS(CONSUMER_REGISTERS);
#endif
    ring stages = open_ring(args, &b);
    walk_strip(args, &b, &stages);
}

KERNEL(tap_gemm, pt_tap_gemm_args, THREADS + EXTRA_THREADS, BLOCKS_PER_SM)
#if SPLIT_K > 1
KERNEL(reduce_split_k, pt_tap_gemm_args, THREADS, 1)
#endif
#if MAY_REALIGN
KERNEL(realign, pt_tap_gemm_args, THREADS, 1)
#endif
#if !RESIDENT
KERNEL(pack_weights, pt_tap_gemm_args, THREADS, 1)
#endif
