/* A thread keeps a sum for each of a block's taps, and takes a box at a time: a short strip of
 * pixels, whose taps read mostly the same inputs. Neighbouring threads have neighbouring boxes, or
 * in a channels-last layer neighbouring groups.
 *
 * BLOCK_TAPS      the product of a block's taps
 * STRIP_AXIS      the one on which a box is longer than a pixel
 * STRIP           its length
 * STRANDS, STRAND_LENGTH, HOP   of the input under it; see core/strands.h
 * PITCHES         the input's and the output's strides along it, or 0 if they vary with the sizes
 * BLOCKS_PER_SM   which limits the registers */
#include "cuda/weight_gradient/kernels/blocks.h"

#define GROUP_LANES block_size.groups

TABLE int pitches[2] = {PITCHES};

/* The pixels of a tensor that lie along the strip's axis. */
typedef struct line {
    uint64_t start;
    index_t pitch, size;
    bool real;
} line;

DEVICE line line_through(const pt_view *tensor, const int64_t size[3], index_t pitch, place at) {
    at.pixel[STRIP_AXIS] = 0;
    const line l = {(uint64_t)tensor->data +
                        (uint64_t)offset_of(&tensor->strides, &at) * BYTES_OF(TYPE),
                    (pitch ? pitch : (index_t)tensor->strides.axis[STRIP_AXIS]) * BYTES_OF(TYPE),
                    (index_t)size[STRIP_AXIS], has_pixel(size, at.pixel)};
    return l;
}

DEVICE float load_pixel(const line *l, index_t pixel) {
    const uint64_t address = l->start + (uint64_t)((int64_t)pixel * l->pitch);
    return widen(TYPE,
                 load_if(l->real & within(pixel, l->size), BYTES_OF(TYPE), (const void *)address));
}

/* Each input of a line is loaded once, for all the taps along it. `sums` has the first of those. */
DEVICE void add_line(arguments args, const block *b, const line *input, index_t first,
                     const float gradients[STRIP], float *sums) {
    const int tap_pitch = STRIP_AXIS == 1 ? block_size.taps[2] : 1;
    const pt_axis *axis = &axes[STRIP_AXIS];
    UNROLL
    for (int strand = 0; strand < STRANDS; strand++) {
        const index_t shift = (b->tap[STRIP_AXIS] + strand) * (index_t)axis->dilation;
        float inputs[STRAND_LENGTH];
        UNROLL
        for (int i = 0; i < STRAND_LENGTH; i++)
            inputs[i] = load_pixel(
                input, input_under(args, STRIP_AXIS, first, shift + i * (index_t)axis->in_stride));
        UNROLL
        for (int tap = strand; tap < block_size.taps[STRIP_AXIS]; tap += STRANDS) {
            UNROLL
            for (int i = 0; i < STRIP; i++)
                sums[tap * tap_pitch] =
                    fmaf(gradients[i], inputs[tap / STRANDS * HOP + i], sums[tap * tap_pitch]);
        }
    }
}

DEVICE void add_box(arguments args, const block *b, place box, float sums[BLOCK_TAPS]) {
    place at = box;
    at.channel = b->out;
    const line output = line_through(&args->output, args->out_size, pitches[1], at);
    float gradients[STRIP];
    UNROLL
    for (int i = 0; i < STRIP; i++) gradients[i] = load_pixel(&output, box.pixel[STRIP_AXIS] + i);
    at.channel = b->in;
    UNROLL
    for (int tap = 0; tap < BLOCK_TAPS; tap++) {
        if (tap_along(tap, STRIP_AXIS) > 0) continue;
        UNROLL
        for (int a = FIRST_AXIS; a < 3; a++)
            at.pixel[a] = input_under(args, a, box.pixel[a],
                                      (b->tap[a] + tap_along(tap, a)) * (index_t)axes[a].dilation);
        const line input = line_through(&args->input, args->in_size, pitches[0], at);
        add_line(args, b, &input, box.pixel[STRIP_AXIS], gradients, sums + tap);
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
