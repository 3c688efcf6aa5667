/* The loader for all other input: a vector is pixels of one line, as many as the rows' alignment
 * allows. */
#ifndef PT_LOAD_ROWS_H
#define PT_LOAD_ROWS_H

#include "cuda/tap_gemm/kernels/load.h"

/* cp.async takes 4 bytes at least, so single 16-bit elements go through registers. */
DEVICE bool copies_are_asynchronous(arguments args) {
    return TYPE == FLOAT32 || args->grid.load_bytes > 2;
}

/* `along` threads go along a line, and the others take other lines. A thread thus works out a
 * pixel's address once for many lines. The few vectors of halo that are left over go to one thread
 * each. */
DEVICE void visit_lines(arguments args, const block *b, const cursor *c, enum visit why, int bytes,
                        int along) {
    const int vector = bytes / BYTES_OF(TYPE), vectors = STAGE_PIXELS / vector;
    const int abreast = LOADING_THREADS / along, left_over = vectors % along;
    NO_UNROLL
    for (int first = 0; first < vectors - left_over; first += along) {
        const int pixel = (first + loading_thread() % along) * vector;
        UNROLL
        for (int lines = 0; lines < STAGE_LINES; lines += abreast) {
            const bool peers = PEER_LINES % abreast == 0;
            const int further = peers ? lines % PEER_LINES : 0, top = lines - further;
            const int number = top + loading_thread() / along;
            visit_vector(args, b, c, why, bytes, pixel, number, peers ? top : number, further);
        }
    }
    NO_UNROLL
    for (int i = loading_thread(); i < left_over * STAGE_LINES; i += LOADING_THREADS) {
        const int number = i / GREATER(left_over, 1),
                  nth = vectors - left_over + i - number * left_over;
        visit_vector(args, b, c, why, bytes, nth * vector, number, number, 0);
    }
}

/* Alignment comes and goes with the length of the rows, so one kernel has every width of vector. */
DEVICE void visit_stage(arguments args, const block *b, const cursor *c, enum visit why) {
    const int along[3] = {LINE_THREADS}, bytes = args->grid.load_bytes;
    if (LOAD_BYTES >= 16 && bytes == 16) visit_lines(args, b, c, why, 16, along[0]);
    else if (TYPE == FLOAT32 || (LOAD_BYTES >= 4 && bytes == 4))
        visit_lines(args, b, c, why, 4, along[1]);
    else visit_lines(args, b, c, why, GREATER(2, BYTES_OF(TYPE)), along[2]);
}

/* Loads through registers are waited for, a few dozen at a time, so the next K-tile's are
 * prefetched into L2. Layers of one tap along the row gain nothing by this. */
DEVICE void warm_next_k_tile(arguments args, const block *b, cursor c) {
    enum { L2_LINE_BYTES = 128 };
    enum { APART = L2_LINE_BYTES / BYTES_OF(TYPE), ALONG = CEIL_DIV(STAGE_PIXELS - 1, APART) + 1 };
    advance(args, b, &c);
    if (c.tile >= end_tile(args, b)) return;
    NO_UNROLL
    for (int i = loading_thread(); i < ALONG * STAGE_LINES; i += LOADING_THREADS)
        visit_vector(args, b, &c, WARM_L2, BYTES_OF(TYPE),
                     LESSER(i % ALONG * APART, STAGE_PIXELS - 1), i / ALONG, i / ALONG, 0);
}

DEVICE void request_input(arguments args, const block *b, const cursor *c) {
    if (SHIFTS > 1 && !copies_are_asynchronous(args)) warm_next_k_tile(args, b, *c);
    visit_stage(args, b, c, REQUEST);
}

#endif
