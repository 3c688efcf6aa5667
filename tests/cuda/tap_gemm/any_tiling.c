/* Linked in place of the cost model's rating, so that any tiling that fits may be chosen: each must
 * be right, however the model is fitted. */
#include "cuda/runtime/cache.h"
#include "cuda/tap_gemm/tiling.h"

double __wrap_pt_rate_tiling(const pt_gpu *gpu, const pt_problem *problem, const pt_sum *sum,
                             const pt_tiling *t, const pt_size_class *size) {
    (void)gpu, (void)sum, (void)size;
    const pt_tile_choice *c = &t->choice;
    const int64_t facts[] = {problem->axes[2].in_size,
                             t->row.taps,
                             t->row.store,
                             c->warps,
                             c->blocks,
                             pt_extra_threads(t),
                             c->pieces,
                             c->thread_pixels,
                             c->channels,
                             c->stage_lines,
                             c->resident,
                             c->staging_kb,
                             c->align};
    const uint64_t noise =
        pt_hash(PT_HASH_START, facts, sizeof facts) * UINT64_C(0x9E3779B97F4A7C15);
    /* All within a tenth, so that the search gives up on none. */
    return 1 + 0.1 * (double)(noise >> 12) / 0x1p52;
}
