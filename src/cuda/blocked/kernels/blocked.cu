/* A convolution of a channels-last tensor, or two in a row, as products of shared memory.
 *
 * A block holds a tile of the input, with its halo, as [chunk of channels][pixel][channel]. A pixel
 * is then one row of the tensor cores' operand, so a tap is only an offset in its address: the tile
 * is loaded once, and no operand passes through registers. A chunk is up to 128 bytes of a pixel,
 * so that cp.async moves whole lines; it is far slower at scattering vectors.
 *
 * In a unit, the first convolution's results take the place of its input in the tile, and never
 * reach memory. Several blocks share a multiprocessor, so that one's loads, steps and stores hide
 * behind another's products. */
#include "cuda/blocked/kernels/output.h"
#include "cuda/blocked/kernels/ring.h"

DEVICE tile locate_tile(arguments args) {
    tile t = {block_index(), {0, 0, 0}, 0, UNIT ? LAST->column_tiles : 1, held_shared_memory()};
    if (!UNIT && LAST->column_tiles > 1) {
        if (RESIDENT) t.rounds = args->rounds;
        t.column_tile = peel(&t.sample, &args->column_blocks) * t.rounds;
    }
    UNROLL
    for (int a = 2; a >= FIRST_AXIS; a--)
        t.first[a] = peel(&t.sample, &args->tiles[a]) * tile_strides[a];
    return t;
}

/* In pixels, from the inputs of the first tap. */
DEVICE int tap_offset(convolution conv, unsigned tap) {
    int offset = 0;
    UNROLL
    for (int a = 2; a >= FIRST_AXIS; a--) {
        const pt_blocked_axis *axis = &conv->axes[a];
        const unsigned j = tap % axis->taps, hop = axis->strands * axis->dilation / axis->stride;
        offset +=
            (int)(j % axis->strands * axis->length + j / axis->strands * hop) * pitch_of(conv, a);
        tap /= axis->taps;
    }
    return offset;
}

/* The rows of this warpgroup's patches, for the first tap of a chunk. */
DEVICE shared_rows rows_of(convolution conv, const tile *t, int chunk, int warpgroup) {
    const int row = conv->chunk_planes;
    const int first = patch_start(WARPGROUP_AXIS, warpgroup, 0) * pitch_of(conv, WARPGROUP_AXIS);
    const shared_rows rows = {vector_address(t->shared) + chunk_start(conv, chunk) + first * row,
                              row, (FLAT ? 8 : pitch_of(conv, 1)) * row,
                              patch_size(PATCH_AXIS) * pitch_of(conv, PATCH_AXIS) * row};
    return rows;
}

DEVICE void multiply_stage(convolution conv, shared_rows rows, int first_tap, int weights,
                           accumulators sums) {
    begin_mmas();
    UNROLL
    for (int tap = 0; tap < conv->stage_taps; tap++) {
        UNROLL
        for (int plane = 0; plane < conv->chunk_planes; plane += 2) {
            shared_rows shifted = rows;
            shifted.start += tap_offset(conv, first_tap + tap) * rows.row + plane;
            start_shared_mmas(OPERANDS, PATCHES, sums, shifted,
                              weights + (tap * conv->chunk_planes + plane) * MMA_COLUMNS);
        }
    }
    commit_mmas();
}

DEVICE void pin_sums(accumulators sums, bool clear) {
    UNROLL
    for (int i = 0; i < PATCHES * MMA_COLUMNS / 2; i++) {
        float *sum = &sums[i / (MMA_COLUMNS / 2)][i % (MMA_COLUMNS / 2)];
        if (clear) *sum = 0.0F;
        pin_accumulator(sum);
    }
}

/* One tile of columns. If it `loads`, the chunks are still on their way. */
DEVICE void convolve(arguments args, convolution conv, const tile *t, ring *r, bool loads,
                     accumulators sums) {
    const int warpgroup = warpgroup_index();
    pin_sums(sums, true);
    NO_UNROLL
    for (int chunk = 0; chunk < conv->chunks; chunk++) {
        if (loads) {
            finish_chunk(args, t, chunk);
            if (!RESIDENT) WAIT_FOR_MMAS(0); /* the last chunk's buffer is the next to be filled */
            sync_block();
        }
        const shared_rows rows = rows_of(conv, t, chunk, warpgroup);
        UNROLL_STAGES
        for (int tap = 0; tap < pt_blocked_taps(conv); tap += conv->stage_taps) {
            wait_for_stage(t, r);
            const int weights = vector_address(t->shared) + r->slot * (SLOT_BYTES / 16);
            multiply_stage(conv, rows, tap, weights, sums);
            if (loads && tap == 0) start_chunk(args, t, chunk + CHUNKS_AHEAD);
            next_stage(t, r);
        }
    }
    WAIT_FOR_MMAS(0);
    pin_sums(sums, false);
}

DEVICE void blocked(arguments args) {
    const tile t = locate_tile(args);
    ring r = start_ring(args, &t);
    find_sources(args, &t);
    sync_block();
    NO_UNROLL
    for (int chunk = 0; chunk < CHUNKS_AHEAD; chunk++) start_chunk(args, &t, chunk);

    accumulators sums;
    if (UNIT) {
        convolve(args, FIRST, &t, &r, true, sums);
        sync_block();
        store_sums(args, FIRST, &t, 0, sums);
        fence_async_proxy();
        sync_block();
    }
    NO_UNROLL
    for (int round = 0; round < t.rounds; round++) {
        convolve(args, LAST, &t, &r, !UNIT && round == 0, sums);
        store_sums(args, LAST, &t, t.column_tile + round, sums);
    }
}

KERNEL(blocked, pt_blocked_args, THREADS, BLOCKS_PER_SM)
