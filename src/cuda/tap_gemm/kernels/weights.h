/* Weights as the tensor cores read them.
 *
 * One product takes a slice of lines at one shift along the row, and its weights are a slab of
 * MMA_COLUMNS by eight words. With TF32_CORRECTION, a second slab holds the bfloat16 corrections.
 * Slabs lie in the order [slice][product], so a K-tile's are contiguous. */
#ifndef PT_WEIGHTS_H
#define PT_WEIGHTS_H

#include "cuda/tap_gemm/kernels/tile.h"

#define SLAB_WORDS (MMA_COLUMNS * 8)
#define PRODUCT_WORDS (SLAB_WORDS * (TF32_CORRECTION ? 2 : 1))
#define SLICE_WORDS (PRODUCTS * PRODUCT_WORDS)
#define STAGE_WEIGHT_WORDS (STAGE_SLICES * SLICE_WORDS)

/* A product adds into the phases from product_phase on, through their tap product_tap. */
TABLE int product_phase[PRODUCTS] = {PRODUCT_PHASES};
TABLE int product_tap[PRODUCTS] = {PRODUCT_TAPS};
TABLE int phase_first_tap[PHASES] = {PHASE_FIRST_TAPS};

/* Two float32 values as TF32; and as bfloat16 pairs, both the values and what TF32 lost of them. */
typedef struct corrected_pair {
    uint32_t tf32[2], whole, lost;
} corrected_pair;

DEVICE corrected_pair correct(float first, float second) {
    corrected_pair s;
    s.tf32[0] = round_to_tf32(first);
    s.tf32[1] = round_to_tf32(second);
    s.whole = pack_bfloat16(first, second);
    s.lost = pack_bfloat16(first - float_of(s.tf32[0]), second - float_of(s.tf32[1]));
    return s;
}

/* A slice is packed in items: words t and t + 4 of one column, in each of the slice's products. */
#define SLICE_ITEMS (4 * MMA_COLUMNS)
#define ITEM_LINES (SLICE_LINES / 4)

typedef struct item {
    uint32_t of[PRODUCTS][4];
} item;

DEVICE item fetch_item(arguments args, const block *b, unsigned number) {
    const int slice = (int)(number / SLICE_ITEMS), column = (int)(number / 4 % MMA_COLUMNS);
    const pt_strides *strides = &args->layer.weight.strides;
    const int rolled_row = accumulator_of_column(column) / THREAD_CHANNELS;
    place at = b->origin;
    at.channel +=
        channel_of_lane(lane_of_column(column), accumulator_of_column(column) % THREAD_CHANNELS);
    const bool real = at.channel < args->layer.out_channels && rolled_row < ROLLED_ROWS;
    at.channel = real ? at.channel : 0;
    const uint32_t sign = sign_of(args, &at) < 0.0F ? 1U << (8 * BYTES_OF(TYPE) - 1) : 0;

    item w = {{{0}}};
    UNROLL
    for (int j = 0; j < ITEM_LINES; j++) {
        const int nth = slice * SLICE_LINES + line_of_lane((int)(number % 4), j);
        const line l = line_numbered(b, nth, nth);
        UNROLL
        for (int a = 0; a < 3; a++)
            at.pixel[a] = (a < 2 ? b->first_tap[a % 2] : 0) + l.tap[a] * (int)axes[a].tap_stride;
        if (ROLLED)
            at.pixel[1] = axes[1].tap_stride > 0 ? ROLLED_ROWS - 1 - rolled_row : rolled_row;
        const int64_t first =
            offset_of(strides, &at) + weight_offset_of_channel(&args->layer, l.channel);
        UNROLL
        for (int p = 0; p < PRODUCTS; p++) {
            const int phase =
                product_phase[p] + (MMA_COLUMNS > PHASE_COLUMNS ? column / PHASE_COLUMNS : 0);
            const int tap = phase_first_tap[phase] + product_tap[p] * (int)axes[2].tap_stride;
            w.of[p][j] = sign ^ load_bits_if(real & l.real, TYPE, args->layer.weight.data,
                                             first + tap * strides->axis[2]);
        }
    }
    return w;
}

DEVICE void put_item(const item *w, unsigned number, uint32_t *slices) {
    const unsigned column = number / 4 % MMA_COLUMNS;
    uint32_t *word = slices + number / SLICE_ITEMS * SLICE_WORDS + column / 8 * 64 + number % 32;
    UNROLL
    for (int p = 0; p < PRODUCTS; p++, word += PRODUCT_WORDS) {
        const uint32_t *bits = w->of[p];
        const corrected_pair s = correct(float_of(bits[0]), float_of(bits[1]));
        word[0] = TYPE == FLOAT32 ? s.tf32[0] : low_halves(bits[0], bits[1]);
        word[32] = TYPE == FLOAT32 ? s.tf32[1] : low_halves(bits[2], bits[3]);
        if (TF32_CORRECTION) {
            word[SLAB_WORDS] = s.whole;
            word[SLAB_WORDS + 32] = s.lost;
        }
    }
}

/* Packs `count` slices into `to`, which is where the first of them goes. The weights are seldom in
 * any cache, so a thread has several items on their way at once. */
DEVICE void pack_slices(arguments args, const block *b, int first, int count, uint32_t *to) {
    enum {
        MOST_SLICES = RESIDENT ? K_TILES * STAGE_SLICES : PACKED_SLICES,
        TOGETHER = LESSER(CEIL_DIV(MOST_SLICES * SLICE_ITEMS, THREADS),
                          CEIL_DIV(16, PRODUCTS * ITEM_LINES))
    };
    NO_UNROLL
    for (int i = thread_index(); i < count * SLICE_ITEMS; i += TOGETHER * THREADS) {
        item items[TOGETHER];
        UNROLL
        for (int j = 0; j < TOGETHER; j++)
            items[j] = fetch_item(args, b, first * SLICE_ITEMS + i + j * THREADS);
        UNROLL
        for (int j = 0; j < TOGETHER; j++)
            if (i + j * THREADS < count * SLICE_ITEMS) put_item(&items[j], i + j * THREADS, to);
    }
}

/* Shared memory starts with the weights: all of them if RESIDENT, else a ring like the input's. */
DEVICE uint32_t *stage_weights(int i) {
    return (uint32_t *)shared_memory() + i * STAGE_WEIGHT_WORDS;
}

/* A sync_block() must come between this and the first MMA. */
DEVICE void pack_resident_weights(arguments args, const block *b) {
    if (!RESIDENT) return;
    pack_slices(args, b, b->first_k_tile * STAGE_SLICES, b->k_tiles * STAGE_SLICES,
                stage_weights(0));
    fence_async_proxy();
}

/* Weights that do not stay in shared memory are packed into the workspace first. */
#define SET_SLICES (SPLIT_K * K_TILES * STAGE_SLICES)
DEVICE uint32_t *packed_slice(arguments args, const block *b, int slice) {
    return args->packed_weights + ((int64_t)b->weight_set * SET_SLICES + slice) * SLICE_WORDS;
}

/* A kernel of its own, in which a block packs PACKED_SLICES slices of one set. */
DEVICE void pack_weights(arguments args) {
    const block b = find_block(args, block_index(), 0);
    const int first = b.strip * PACKED_SLICES;
    pack_slices(args, &b, first, LESSER(PACKED_SLICES, SET_SLICES - first),
                packed_slice(args, &b, first));
}

#endif
