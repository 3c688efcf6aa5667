/* Copies a 16-bit input into dense rows that start on aligned addresses and end in zeros. Such rows
 * load asynchronously; odd ones go through registers, an element at a time. */
#ifndef PT_REALIGN_KERNEL_H
#define PT_REALIGN_KERNEL_H

#include "cuda/tap_gemm/kernels/tile.h"

DEVICE uint32_t realigned_word(arguments args, int number) {
    const pt_copy_grid *grid = &args->copy;
    place at;
    at.pixel[2] = 2 * peel(&number, &grid->row_words);
    at.pixel[1] = FIRST_AXIS < 2 ? peel(&number, &grid->height) : 0;
    at.pixel[0] = FIRST_AXIS < 1 ? peel(&number, &grid->depth) : 0;
    at.channel = peel(&number, &grid->channels);
    at.group = peel(&number, &grid->groups);
    at.sample = number;
    const int64_t first = offset_of(&args->layer.input.strides, &at);
    return low_halves(
        load_bits_if(at.pixel[2] < args->layer.in_size[2], TYPE, args->layer.input.data, first),
        load_bits_if(at.pixel[2] + 1 < args->layer.in_size[2], TYPE, args->layer.input.data,
                     first + args->layer.input.strides.axis[2]));
}

DEVICE void realign(arguments args) {
    const int first = block_index() * PT_REALIGNED_WORDS * THREADS + thread_index();
    const int last = args->copy.words - 1;
    uint32_t words[PT_REALIGNED_WORDS];
    UNROLL
    for (int i = 0; i < PT_REALIGNED_WORDS; i++)
        words[i] = realigned_word(args, LESSER(first + i * THREADS, last));
    UNROLL
    for (int i = 0; i < PT_REALIGNED_WORDS; i++)
        if (first + i * THREADS <= last)
            ((uint32_t *)args->layer.output.data)[first + i * THREADS] = words[i];
}

#endif
