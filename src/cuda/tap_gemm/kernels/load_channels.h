/* The loader for channels-last input: a vector is 16 bytes of one pixel's lines. */
#ifndef PT_LOAD_CHANNELS_H
#define PT_LOAD_CHANNELS_H

#include "cuda/tap_gemm/kernels/load.h"

DEVICE bool copies_are_asynchronous(UNUSED arguments args) { return true; }

DEVICE void visit_stage(arguments args, const block *b, const cursor *c, enum visit why) {
    enum { VECTOR = 16 / BYTES_OF(TYPE), ACROSS = STAGE_LINES / VECTOR };
    UNROLL
    for (int first = 0; first < STAGE_PIXELS * ACROSS; first += LOADING_THREADS) {
        const int i = first + loading_thread(), number = i % ACROSS * VECTOR;
        const int peer = PEER_LINES == STAGE_LINES ? 0 : number;
        if (i < STAGE_PIXELS * ACROSS)
            visit_vector(args, why, 16, find_vector(args, b, c, i / ACROSS, number, peer, 0));
    }
}

DEVICE void request_input(arguments args, const block *b, const cursor *c) {
    visit_stage(args, b, c, REQUEST);
}

#endif
