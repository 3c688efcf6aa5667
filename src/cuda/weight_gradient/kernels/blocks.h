/* What a block of any of the kernels sums, and where its sums go.
 *
 * TYPE     of the input and of the output's gradient
 * BOX      the samples and the pixels, on each axis, that are taken together
 * BLOCK    the groups, output channels, input channels, and taps on each axis, of one block */
#ifndef PT_GRADIENT_BLOCKS_H
#define PT_GRADIENT_BLOCKS_H

#include "cuda/device/axes.h"
#include "cuda/weight_gradient/kernels/arguments.h"

typedef const pt_gradient_args *arguments;

TABLE int box_size[4] = {BOX};
TABLE struct { int groups, outs, ins, taps[3]; } block_size = {BLOCK};

/* One axis of a tap of the block. */
DEVICE int tap_along(int tap, int a) {
    const unsigned later = (a < 1 ? block_size.taps[1] : 1) * (a < 2 ? block_size.taps[2] : 1);
    return (int)((unsigned)tap / later % block_size.taps[a]);
}

/* The first of each. */
typedef struct block {
    index_t part, group, out, in, tap[3];
} block;

DEVICE block locate_block(arguments args) {
    block b = {block_index(), 0, 0, 0, {0, 0, 0}};
    UNROLL
    for (int a = 2; a >= FIRST_AXIS; a--)
        if (axes[a].kernel > block_size.taps[a])
            b.tap[a] = peel(&b.part, &args->tap_blocks[a]) * block_size.taps[a];
    b.in = peel(&b.part, &args->in_blocks) * block_size.ins;
    b.out = peel(&b.part, &args->out_blocks) * block_size.outs;
    b.group = peel(&b.part, &args->group_blocks) * block_size.groups;
    return b;
}

/* A box's first sample and pixel. Past the last box, the sample is past the last one too. */
DEVICE place locate_box(arguments args, index_t box) {
    place at = {box, 0, 0, {0, 0, 0}};
    UNROLL
    for (int a = 2; a >= FIRST_AXIS; a--)
        at.pixel[a] = peel(&at.sample, &args->boxes[a]) * box_size[1 + a];
    at.sample *= box_size[0];
    return at;
}

DEVICE bool has_pixel(const int64_t size[3], const index_t pixel[3]) {
    bool real = true;
    UNROLL
    for (int a = FIRST_AXIS; a < 3; a++) real &= within(pixel[a], size[a]);
    return real;
}

/* The input under an output, `shift` inputs on from that of its first tap. */
DEVICE index_t input_under(arguments args, int a, index_t output, index_t shift) {
    return padded(output * (index_t)axes[a].in_stride + (shift - (index_t)axes[a].padding),
                  args->in_size[a]);
}

DEVICE float *sum_of(arguments args, index_t part, index_t group, index_t out, int64_t tap,
                     index_t in) {
    const int64_t taps = axes[0].kernel * axes[1].kernel * axes[2].kernel;
    const int64_t filter = (part * args->groups + group) * args->out_channels + out;
    return args->sums + (filter * taps + tap) * args->in_channels + in;
}

#endif
