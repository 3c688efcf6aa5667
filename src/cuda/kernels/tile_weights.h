/* Weights as the tensor cores read them.
 *
 * One product takes a slice of lines (eight, or sixteen of 16 bits) at one shift along the row, and
 * its weights are a slab of COLUMNS by eight words. With SPLIT, a second slab holds the bfloat16
 * corrections. Slabs lie in the order [slice][product], and a stage's are contiguous. */
#ifndef PT_TILE_WEIGHTS_H
#define PT_TILE_WEIGHTS_H

#include "tile.h"

#define STAGE_SLICES (STAGE_LINES / SLICE_LINES)
#define SLAB_WORDS (COLUMNS * 8)
#define PRODUCT_WORDS (SLAB_WORDS * (SPLIT ? 2 : 1))
#define SLICE_WORDS (PRODUCTS * PRODUCT_WORDS)
#define STAGE_WEIGHT_WORDS (STAGE_SLICES * SLICE_WORDS)

/* A product adds into the banks from product_bank on, through tap product_tap of their phases. */
TABLE int product_bank[PRODUCTS] = {PRODUCT_BANKS};
TABLE int product_tap[PRODUCTS] = {PRODUCT_TAPS};
TABLE int bank_first_tap[BANKS] = {BANK_FIRST_TAPS};

/* Two float32 values as TF32; and as bfloat16 pairs, both the values and what TF32 lost of them. */
typedef struct split_pair {
    uint32_t tf32[2], whole, lost;
} split_pair;

DEVICE split_pair split(float first, float second) {
    split_pair s;
    s.tf32[0] = round_to_tf32(first);
    s.tf32[1] = round_to_tf32(second);
    s.whole = pack_bfloat16(first, second);
    s.lost = pack_bfloat16(first - float_of(s.tf32[0]), second - float_of(s.tf32[1]));
    return s;
}

DEVICE uint32_t weight_bits(arguments args, const block *b, const place *at, int number,
                            int row_tap) {
    const line l = line_numbered(b, number, number);
    if (!l.real || at->channel >= args->out_channels) return 0;
    index_t tap[3];
    UNROLL
    for (int a = 0; a < 3; a++)
        tap[a] = (a == 2 ? row_tap : b->first_tap[a % 2]) + l.tap[a] * (int)axes[a].tap_step;
    const uint32_t bits = load_bits(TYPE, args->weight.data,
                                    channel_offset(&args->weight.strides, at) +
                                        pixel_offset(&args->weight.strides, tap) +
                                        l.channel * args->weight_in_channel);
    return sign_of(args, at) < 0.0F ? bits ^ 1U << (8 * BYTES_OF(TYPE) - 1) : bits;
}

/* Packs `count` slices into `to`, which is where the first of them goes. A thread takes words t and
 * t + 4 of one column. */
DEVICE void pack_slices(arguments args, const block *b, int first, int count, uint32_t *to) {
    UNROLL_SOME
    for (int i = thread_index(); i < count * PRODUCTS * COLUMNS * 4; i += THREADS) {
        const int t = i % 4, column = i / 4 % COLUMNS, slab = i / (4 * COLUMNS);
        const int product = slab % PRODUCTS, first_line = (first + slab / PRODUCTS) * SLICE_LINES;
        const int row_tap =
            bank_first_tap[BANKS > 1 ? product_bank[product] + column / CHANNELS : 0] +
            (BANKS > 1 ? product_tap[product] : product) * (int)axes[2].tap_step;
        place at = b->origin;
        at.channel += channel_of_column(column);
        uint32_t w[4] = {0, 0, 0, 0};
        UNROLL
        for (int j = 0; j < SLICE_LINES / 4; j++)
            w[j] = weight_bits(args, b, &at, first_line + line_of_lane(t, j), row_tap);

        uint32_t *word = to + slab * PRODUCT_WORDS + column / 8 * 64 + column % 8 * 4 + t;
        const split_pair s = split(float_of(w[0]), float_of(w[1]));
        word[0] = TYPE == FLOAT32 ? s.tf32[0] : low_halves(w[0], w[1]);
        word[32] = TYPE == FLOAT32 ? s.tf32[1] : low_halves(w[2], w[3]);
        if (SPLIT) {
            word[SLAB_WORDS] = s.whole;
            word[SLAB_WORDS + 32] = s.lost;
        }
    }
}

/* Weights that do not stay in shared memory are packed into the workspace first, a slice a block.
 */
DEVICE uint32_t *packed_slice(arguments args, const block *b, int slice) {
    return args->packed_weights +
           ((int64_t)b->weight_set * MOST_STAGES * STAGE_SLICES + slice) * SLICE_WORDS;
}

DEVICE void pack_weights(arguments args) {
    const block b = find_block(args);
    pack_slices(args, &b, b.strip, 1, packed_slice(args, &b, b.strip));
}

#endif
