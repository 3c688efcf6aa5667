/* A convolution of a channels-last tensor, or two in a row, as products of shared memory.
 *
 * A block holds a tile of the input, with its halo, as [chunk of channels][pixel][channel]. A pixel
 * is then one row of the tensor cores' operand, so a tap is only an offset in its address: the tile
 * is loaded once, and no operand passes through registers. A chunk is up to 128 bytes of a pixel,
 * so that cp.async moves whole lines; it is far slower at scattering vectors.
 *
 * In a unit, the first convolution's results take the place of its input in the tile, and never
 * reach memory.
 *
 * A block takes many tiles, and the next one's input and weights arrive during this one. Several
 * blocks share a multiprocessor, so that one's steps and stores hide behind another's products. */
#include "cuda/blocked/kernels/output.h"
#include "cuda/blocked/kernels/products.h"
#include "cuda/blocked/kernels/ring.h"

/* What lasts from tile to tile. */
typedef struct pipeline {
    walk w;
    ring weights;
    unsigned requested_chunks;
    statistics gathered;
} pipeline;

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

/* The rows of this warpgroup's patches, for the first tap of the chunk at `offset`. */
DEVICE shared_rows rows_of(convolution conv, const walk *w, int offset, int warpgroup) {
    const int row = conv->chunk_planes;
    const int first = patch_start(WARPGROUP_AXIS, warpgroup, 0) * pitch_of(conv, WARPGROUP_AXIS);
    const shared_rows rows = {vector_address(w->shared) + offset / 16 + first * row, row,
                              (FLAT ? 8 : pitch_of(conv, 1)) * row,
                              patch_size(PATCH_AXIS) * pitch_of(conv, PATCH_AXIS) * row};
    return rows;
}

/* Without wgmma, the ring is refilled once the tensor cores have been given their next work. */
DEVICE void multiply_stage(arguments args, pipeline *p, convolution conv, shared_rows rows,
                           int first_tap, backlog *late, accumulators sums) {
    const walk *w = &p->w;
    const int taps = pt_blocked_slab_taps(conv);
    const int weights = opaque_int(vector_address(w->shared) + take_stage(w, &p->weights) / 16);
    begin_mmas();
    UNROLL
    for (int tap = 0; tap < conv->stage_taps; tap++) {
        if (tap > 0 && taps % conv->stage_taps && first_tap + tap >= taps) break;
        UNROLL
        for (int plane = 0; plane < conv->chunk_planes; plane += 2) {
            shared_rows shifted = rows;
            shifted.start += tap_offset(conv, first_tap + tap) * rows.row + plane;
            start_product(late, shifted, weights + (tap * conv->chunk_planes + plane) * MMA_COLUMNS,
                          sums);
            if (!HAS_WGMMA && tap + plane == 0) refill_ring(args, w, &p->weights, 1);
        }
    }
    commit_mmas();
    if (HAS_WGMMA) refill_ring(args, w, &p->weights, IN_FLIGHT + 1);
}

DEVICE void pin_sums(accumulators sums, bool clear) {
    UNROLL
    for (int i = 0; i < PATCHES * MMA_COLUMNS / 2; i++) {
        float *sum = &sums[i / (MMA_COLUMNS / 2)][i % (MMA_COLUMNS / 2)];
        if (clear) *sum = 0.0F;
        pin_accumulator(sum);
    }
}

/* The taps of one chunk that run without a gap. */
typedef struct slab_t {
    convolution conv;
    shared_rows rows;
    bool opens_round;
    bool refills;              /* the buffers of the chunks before this one */
    int earlier_chunks, chunk; /* of the earlier tiles, and within this one */
} slab_t;

/* A stage's products are only waited for before the barrier of the next stage but one. So the
 * tensor cores have work while a chunk's steps run, and while the operands are fetched. The first
 * stage of all has no wait: with one, ptxas runs every product by itself. */
DEVICE void run_stage(arguments args, pipeline *p, const slab_t *of, int stage, backlog *late,
                      accumulators sums) {
    expect_stage();
    if (!(of->opens_round && stage == 0)) WAIT_FOR_MMAS(IN_FLIGHT);
    sync_block();
    multiply_stage(args, p, of->conv, of->rows, stage * of->conv->stage_taps, late, sums);
    if (of->refills && stage == LESSER(IN_FLIGHT, pt_blocked_stages(of->conv) - 1))
        refill_buffers(args, &p->w, &p->requested_chunks,
                       of->earlier_chunks + GREATER(of->chunk - (stage < IN_FLIGHT), 0));
}

/* Without wgmma the first stage is outside the loop. Inside it, a product is then always waiting,
 * and the compiler can mix that with the next one's loads. */
DEVICE void run_slab(arguments args, pipeline *p, const slab_t *of, accumulators sums) {
    backlog late;
    late.waiting = false;
    if (!HAS_WGMMA) run_stage(args, p, of, 0, &late, sums);
    UNROLL_STAGES
    for (int stage = !HAS_WGMMA; stage < pt_blocked_stages(of->conv); stage++)
        run_stage(args, p, of, stage, &late, sums);
    clear_backlog(&late, sums);
}

/* From the products to the stores. A tile's first round `loads` its chunks, and its last `frees`
 * their buffers. */
DEVICE void run_round(arguments args, pipeline *p, const round_t *of, bool loads, bool frees) {
    const walk *w = &p->w;
    const convolution conv = of->conv;
    const int warpgroup = warpgroup_index();
    const int earlier_chunks = of->t->number * TILE_CHUNKS;
    const span slabs = slabs_of(args, conv, of->t);
    round_operands operands;
    ask_for_operands(args, of, &operands);
    accumulators sums;
    pin_sums(sums, true);

    NO_UNROLL
    for (int chunk = 0; chunk < conv->chunks; chunk++) {
        if (loads) finish_chunk(args, w, of->t, chunk);
        NO_UNROLL
        for (int slab = slabs.first; slab < slabs.end; slab++) {
            shared_rows rows = rows_of(conv, w, buffer_offset(of->t, chunk), warpgroup);
            rows.start += tap_offset(conv, slab * pt_blocked_slab_taps(conv)) * rows.row;
            const bool opens = slab == slabs.first;
            const bool refills = frees && conv->chunks > 1 && opens;
            const slab_t here = {conv, rows, chunk == 0 && opens, refills, earlier_chunks, chunk};
            run_slab(args, p, &here, sums);
        }
    }
    fetch_operands(args, w, of, &operands);
    WAIT_FOR_MMAS(0);
    pin_sums(sums, false);
    sync_block();
    NO_UNROLL
    for (int i = 0; i <= IN_FLIGHT; i++) refill_ring(args, w, &p->weights, 0);
    if (frees) refill_buffers(args, w, &p->requested_chunks, earlier_chunks + TILE_CHUNKS);
    store_sums(args, w, of, &operands, sums, &p->gathered);
}

DEVICE void blocked(arguments args) {
    pipeline p;
    p.w = plan_walk(args);
    p.weights = start_ring(args, &p.w);
    p.requested_chunks = 0;
    refill_buffers(args, &p.w, &p.requested_chunks, 0);
    start_statistics(&p.gathered);

    NO_UNROLL
    for (int number = 0; number < p.w.tiles; number++) {
        const tile t = locate_tile(args, &p.w, number);
        if (UNIT) {
            const round_t first = {FIRST, &t, 0};
            run_round(args, &p, &first, true, false);
            fence_async_proxy();
        }
        NO_UNROLL
        for (int i = 0; i < p.w.rounds; i++) {
            const round_t last = {LAST, &t, p.w.column_tile + i};
            run_round(args, &p, &last, !UNIT && i == 0, i == p.w.rounds - 1);
        }
    }
    if (STATISTIC == PT_MOMENTS) store_moments(args, &p.w, &p.gathered);
}

KERNEL(blocked, pt_blocked_args, THREADS, BLOCKS_PER_SM)
