/* A thread keeps a sum for each of a block's taps, and takes a box at a time: a short strip of
 * pixels, whose taps read mostly the same inputs. Neighbouring threads have neighbouring boxes, or
 * in a channels-last layer neighbouring groups.
 *
 * BLOCK_TAPS      the product of a block's taps
 * STRIP_AXIS      the one on which a box is longer than a pixel
 * BLOCKS_PER_SM   which limits the registers */
#include "cuda/weight_gradient/kernels/blocks.h"

#define GROUP_LANES block_size.groups

DEVICE int tap_along(int tap, int a) {
    for (int later = 2; later > a; later--) tap /= block_size.taps[later];
    return tap % block_size.taps[a];
}

DEVICE float load_pixel(const pt_view *tensor, const int64_t size[3], const place *at) {
    return widen(TYPE, load_bits_if(has_pixel(size, at->pixel), TYPE, tensor->data,
                                    offset_of(&tensor->strides, at)));
}

/* The shifts are constants, so the compiler loads an input only once for all its taps. */
DEVICE void add_box(arguments args, const block *b, place box, float sums[BLOCK_TAPS]) {
    UNROLL
    for (int i = 0; i < box_size[1 + STRIP_AXIS]; i++) {
        place at = box;
        at.channel = b->out;
        at.pixel[STRIP_AXIS] += i;
        const float gradient = load_pixel(&args->output, args->out_size, &at);
        at.channel = b->in;
        UNROLL
        for (int tap = 0; tap < BLOCK_TAPS; tap++) {
            UNROLL
            for (int a = FIRST_AXIS; a < 3; a++) {
                const index_t dilation = (index_t)axes[a].dilation;
                const index_t shift = tap_along(tap, a) * dilation +
                                      (a == STRIP_AXIS ? i * (index_t)axes[a].in_stride : 0);
                at.pixel[a] = input_under(args, a, box.pixel[a], b->tap[a] * dilation + shift);
            }
            sums[tap] = fmaf(gradient, load_pixel(&args->input, args->in_size, &at), sums[tap]);
        }
    }
}

/* Each warp in turn adds to the sums of those before it, so the last has the block's. */
DEVICE void add_warps(float sums[BLOCK_TAPS]) {
    float *shared = (float *)shared_memory() + lane_index();
    NO_UNROLL
    for (int warp = 0; warp < THREADS / 32; warp++) {
        UNROLL
        for (int tap = 0; tap < BLOCK_TAPS && warp == warp_index(); tap++) {
            if (warp > 0) sums[tap] += shared[32 * tap];
            shared[32 * tap] = sums[tap];
        }
        sync_block();
    }
}

DEVICE void store_sums(arguments args, const block *b, float sums[BLOCK_TAPS]) {
    UNROLL
    for (int tap = 0; tap < BLOCK_TAPS; tap++) {
        UNROLL
        for (int apart = GROUP_LANES; apart < 32; apart *= 2)
            sums[tap] += from_lane_xor(sums[tap], apart);
        bool real = lane_index() < GROUP_LANES && b->group < args->groups;
        int64_t index = 0;
        UNROLL
        for (int a = FIRST_AXIS; a < 3; a++) {
            real &= b->tap[a] + tap_along(tap, a) < axes[a].kernel;
            index = index * axes[a].kernel + b->tap[a] + tap_along(tap, a);
        }
        if (real) *sum_of(args, b->part, b->group, b->out, index, b->in) = sums[tap];
    }
}

DEVICE void direct_gradient(arguments args) {
    const int box_lanes = THREADS / GROUP_LANES;
    block b = locate_block(args);
    b.group += thread_index() % GROUP_LANES;
    float sums[BLOCK_TAPS] = {0};
    NO_UNROLL
    for (index_t box = b.part * box_lanes + thread_index() / GROUP_LANES;
         box < (index_t)args->box_count && b.group < args->groups;
         box += (index_t)args->parts * box_lanes) {
        place at = locate_box(args, box);
        at.group = b.group;
        add_box(args, &b, at, sums);
    }
    add_warps(sums);
    if (warp_index() == THREADS / 32 - 1) store_sums(args, &b, sums);
}

KERNEL(direct_gradient, pt_gradient_args, THREADS, BLOCKS_PER_SM)
