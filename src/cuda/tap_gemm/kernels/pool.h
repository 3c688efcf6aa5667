/* From accumulators to results, in registers: the max-pool, and GroupNorm's moments.
 *
 * A thread has whole windows along the row, and sees their rows in successive sweeps. Without a
 * pool a window is one pixel. */
#ifndef PT_POOL_H
#define PT_POOL_H

#include "cuda/epilogue/kernels/moments.h"
#include "cuda/tap_gemm/kernels/tile.h"

#define WINDOWS (THREAD_PIXELS / POOL_W)

DEVICE place thread_window(arguments args, int tile, int window) {
    return pixel_numbered(args, tile * TILE_PIXELS + first_thread_pixel() + window * POOL_W);
}

/* A window's first column in the output. Those in rows that the pool drops get no column. */
DEVICE int column_of(arguments args, const place *at) {
    if (HAS_POOL &&
        (at->pixel[0] >= args->layer.out_size[0] || at->pixel[1] >= args->layer.out_size[1]))
        return -1;
    return at->pixel[2] / POOL_W * OUT_STRIDE + (int)axes[2].origin;
}

/* The values that a thread stores from one tile. */
typedef struct results {
    float of[WINDOWS][PHASES][THREAD_CHANNELS];
} results;

DEVICE void take_results(results *r, accumulators *acc, int rolled_row, int sweep) {
    UNROLL
    for (int pixel = 0; pixel < THREAD_PIXELS; pixel++) {
        UNROLL
        for (int i = 0; i < PHASES * THREAD_CHANNELS; i++) {
            float *best = &r->of[pixel / POOL_W][i / THREAD_CHANNELS][i % THREAD_CHANNELS];
            const float v = *accumulator(acc, pixel, i / THREAD_CHANNELS,
                                         rolled_row * THREAD_CHANNELS + i % THREAD_CHANNELS);
            *best =
                (POOL_D * POOL_H == 1 || sweep == 0) && pixel % POOL_W == 0 ? v : pt_max(*best, v);
        }
    }
}

/* A bit for each of the thread's channels whose weights changed sign; see sign_of(). */
DEVICE uint64_t flipped_channels(arguments args, const block *b) {
    uint64_t flipped = 0;
    UNROLL
    for (int i = 0; i < THREAD_CHANNELS && HAS_POOL; i++) {
        place at = b->origin;
        at.channel = LESSER(at.channel + thread_channel(i), (int)args->layer.out_channels - 1);
        flipped |= (uint64_t)(sign_of(args, &at) < 0.0F) << i;
    }
    return flipped;
}

DEVICE void flip_back(results *r, uint64_t flipped) {
    UNROLL
    for (int i = 0; i < THREAD_CHANNELS; i++) {
        const uint32_t sign = (uint32_t)opaque_int((int)(flipped >> i / 32 * 32)) >> i % 32 << 31;
        UNROLL
        for (int j = 0; j < WINDOWS; j++) r->of[j][0][i] = float_of(bits_of(r->of[j][0][i]) ^ sign);
    }
}

typedef struct thread_moments {
    pivoted_sums of[THREAD_CHANNELS];
    float count;
} thread_moments;

typedef struct thread_windows {
    place at[WINDOWS];
} thread_windows;

/* A pool's sweeps share these. They are kept in registers, or each sweep would divide again just
 * after its last MMA, with nothing to hide that. */
DEVICE thread_windows find_windows(arguments args, int tile) {
    thread_windows w;
    UNROLL
    for (int i = 0; i < WINDOWS; i++) {
        w.at[i] = thread_window(args, tile, i);
        UNROLL
        for (int a = FIRST_AXIS; a < 3; a++) w.at[i].pixel[a] = opaque_int(w.at[i].pixel[a]);
    }
    return w;
}

/* Every real pixel counts, those that the pool drops too. `pooled` is read only with a pool. */
DEVICE void add_to_moments(arguments args, thread_moments *t, accumulators *acc, int tile,
                           const thread_windows *pooled, int sweep) {
    const int32_t *size = args->grid.sum_size;
    UNROLL
    for (int window = 0; window < WINDOWS; window++) {
        const place at = HAS_POOL ? pooled->at[window] : thread_window(args, tile, window);
        int real = LESSER(size[2] - at.pixel[2], POOL_W); /* the window's first so many pixels */
        UNROLL
        for (int a = FIRST_AXIS; a < 2; a++)
            real = row_in_sweep(args, a, at.pixel[a], sweep) < size[a] ? real : 0;
        if (real <= 0) continue;
        /* With a pool in TF32, the hint makes ptxas find a schedule that is 1% faster. */
        const bool hinted = HAS_POOL && TYPE == FLOAT32 && !TF32_CORRECTION;
        if (hinted ? __builtin_expect(t->count == 0.0F, 0) : t->count == 0.0F) {
            UNROLL
            for (int i = 0; i < THREAD_CHANNELS; i++)
                t->of[i].pivot = *accumulator(acc, window * POOL_W, 0, i);
        }
        t->count += (float)real;
        UNROLL
        for (int j = 0; j < POOL_W; j++) {
            if (j >= real) break;
            UNROLL
            for (int i = 0; i < THREAD_CHANNELS; i++)
                add_value(&t->of[i], *accumulator(acc, window * POOL_W + j, 0, i));
        }
    }
}

/* Each warp of each strip leaves one part. */
DEVICE void store_moments(arguments args, const block *b, const thread_moments *t,
                          uint64_t flipped) {
    const merger same_channels = plan_merge(t->count, 4);
    const int64_t first_plane =
        (b->origin.sample * args->grid.groups.value + b->origin.group) * args->layer.out_channels;
    UNROLL
    for (int first = 0; first < THREAD_CHANNELS; first += 8) {
        /* The eight lanes that share channels take one each. */
        const int mine = first + lane_index() / 4;
        pt_moments moments = {0.0F, 0.0F, 0.0F};
        UNROLL
        for (int i = first; i < LESSER(first + 8, THREAD_CHANNELS); i++) {
            const pt_moments merged = merge_lanes(&same_channels, &t->of[i]);
            if (i == mine) moments = merged;
        }
        place at = b->origin;
        at.channel += thread_channel(mine);
        if (mine >= THREAD_CHANNELS || at.channel >= args->layer.out_channels) continue;
        if (flipped >> mine & 1) moments.mean = -moments.mean;
        args->norm.moments[(first_plane + at.channel) * args->norm.moment_parts + b->strip * WARPS +
                           warp_index()] = moments;
    }
}

#endif
