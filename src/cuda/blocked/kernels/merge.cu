/* Merges the moments that statistics.h has left, in double precision and in a fixed order. */
#include "cuda/blocked/kernels/arguments.h"
#include "cuda/device/common.h"

/* Every thread gets the sum. Each call has a `row` of shared memory to itself. */
DEVICE double sum_over_block(double v, int row) {
    double *of_warps = (double *)shared_memory() + row * (THREADS / 32);
    UNROLL
    for (int apart = 1; apart < 32; apart *= 2) v += double_from_lane_xor(v, apart);
    if (lane_index() == 0) of_warps[warp_index()] = v;
    sync_block();
    v = 0;
    UNROLL
    for (int warp = 0; warp < THREADS / 32; warp++) v += of_warps[warp];
    return v;
}

DEVICE void merge_moments(const pt_blocked_merge_args *args) {
    const pt_moments *parts = args->moments + (int64_t)block_index() * args->parts;
    double count = 0, sum = 0, spread = 0;
    UNROLL_SOME
    for (int i = thread_index(); i < args->parts; i += THREADS) {
        count += parts[i].count;
        sum += (double)parts[i].count * parts[i].mean;
    }
    count = sum_over_block(count, 0);
    const double mean = sum_over_block(sum, 1) / count;
    UNROLL_SOME
    for (int i = thread_index(); i < args->parts; i += THREADS) {
        const double gap = parts[i].mean - mean;
        spread += parts[i].spread + parts[i].count * gap * gap;
    }
    const double variance = sum_over_block(spread, 2) / count;
    if (thread_index() != 0) return;

    place at = {block_index(), 0, 0, {0, 0, 0}};
    at.channel = peel(&at.sample, &args->groups);
    float *output = (float *)args->output.data + channel_offset(&args->output.strides, &at);
    output[0] = (float)mean;
    output[args->second_output] = (float)(1 / sqrt((variance < 0 ? 0 : variance) + args->epsilon));
}

KERNEL(merge_moments, pt_blocked_merge_args, THREADS, 1)
