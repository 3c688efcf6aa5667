/* The loader for all other input: a vector is pixels of one line, as many as the rows' alignment
 * allows. */
#ifndef PT_LOAD_ROWS_H
#define PT_LOAD_ROWS_H

#include "cuda/tap_gemm/kernels/load.h"

/* cp.async takes 4 aligned bytes at least, so odd 16-bit rows pass through registers. */
DEVICE bool copies_are_asynchronous(arguments args) {
    return TYPE == FLOAT32 || args->grid.load_bytes > 2;
}

/* A tile of a 1-D layer lies in one row, so producers take it in vectors of eight elements even if
 * the row is odd. They copy the aligned words, wait once for them all, and then shift each vector
 * that arrived one element late:
 *
 *     copied    [-1 0] [1 2] [3 4] [5 6]    and 7 is loaded alone
 *     wanted    [ 0 1] [2 3] [4 5] [6 7]
 *
 * Consumers that load for themselves go an element at a time: this code slows their loop down. */
#define SKEWED_VECTORS                                                                             \
    (PRODUCER_THREADS && TYPE != FLOAT32 && FIRST_AXIS == 2 && !SPANS_SAMPLES &&                   \
     LOAD_BYTES == 16 && ROW_CHUNKS == 1)

DEVICE void request_skewed(const input_vector *v) {
    const char *aligned = (const char *)((uint64_t)v->from & ~(uint64_t)2);
    UNROLL
    for (int i = 0; i < 16; i += 4) start_copy(4, v->to + i, aligned + i, v->real);
}

DEVICE void unskew(const input_vector *v) {
    const bool late = v->real & (((uint64_t)v->from & 2) != 0);
    const uint32_t last = load_if(late, 2, v->from + 14);
    four_words w = {{0}};
    if (late) w = *(const four_words *)v->to;
    UNROLL
    for (int i = 0; i < 4; i++)
        w.words[i] = w.words[i] >> 16 | (i < 3 ? w.words[(i + 1) % 4] : last) << 16;
    if (late) *(four_words *)v->to = w;
}

/* Where the row's last vector starts. That and the first would reach outside the row. */
DEVICE int last_vector(arguments args) { return ((int)args->layer.in_size[2] - 1) & -8; }

DEVICE void visit_row_vector(arguments args, enum visit why, int bytes, bool skewed,
                             input_vector v) {
    const bool edge = skewed && (v.at.pixel[2] == 0) | (v.at.pixel[2] == last_vector(args));
    v.real &= !edge;
    if (why == UNSKEW) unskew(&v);
    else if (edge) return;
    else if (skewed && why == REQUEST) request_skewed(&v);
    else visit_vector(args, why, bytes, v);
}

/* Those two go an element at a time instead. */
DEVICE void visit_edge_vectors(arguments args, const block *b, const cursor *c, enum visit why) {
    NO_UNROLL
    for (int edge = 0; edge <= last_vector(args); edge += GREATER(last_vector(args), 8)) {
        const int first = edge - (c->tile * TILE_PIXELS * IN_STRIDE + LINE_SHIFT);
        if (!within(first, STAGE_PIXELS)) continue;
        NO_UNROLL
        for (int i = loading_thread(); i < 8 * STAGE_LINES; i += LOADING_THREADS)
            visit_vector(args, why, 2, find_vector(args, b, c, first + i % 8, i / 8, i / 8, 0));
    }
}

/* `along` threads go along a line, and the others take other lines. A thread thus works out a
 * pixel's address once for many lines. The few vectors of halo that are left over go to one thread
 * each. */
DEVICE void visit_lines(arguments args, const block *b, const cursor *c, enum visit why, int bytes,
                        int along, bool skewed) {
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
            visit_row_vector(args, why, bytes, skewed,
                             find_vector(args, b, c, pixel, number, peers ? top : number, further));
        }
    }
    NO_UNROLL
    for (int i = loading_thread(); i < left_over * STAGE_LINES; i += LOADING_THREADS) {
        const int number = i / GREATER(left_over, 1),
                  nth = vectors - left_over + i - number * left_over;
        visit_row_vector(args, why, bytes, skewed,
                         find_vector(args, b, c, nth * vector, number, number, 0));
    }
    if (skewed && why != UNSKEW) visit_edge_vectors(args, b, c, why);
}

/* Alignment comes and goes with the length of the rows, so one kernel has every width of vector. */
DEVICE void visit_stage(arguments args, const block *b, const cursor *c, enum visit why) {
    const int along[3] = {LINE_THREADS}, bytes = args->grid.load_bytes;
    if (LOAD_BYTES >= 16 && bytes == 16) visit_lines(args, b, c, why, 16, along[0], false);
    else if (TYPE == FLOAT32 || (LOAD_BYTES >= 4 && bytes == 4))
        visit_lines(args, b, c, why, 4, along[1], false);
    else if (SKEWED_VECTORS) visit_lines(args, b, c, why, 16, along[0], true);
    else visit_lines(args, b, c, why, GREATER(2, BYTES_OF(TYPE)), along[2], false);
}

/* Odd rows are waited for as they are requested, so the next K-tile's are prefetched into L2.
 * Layers of one tap along the row gain nothing by this. */
DEVICE void warm_next_k_tile(arguments args, const block *b, cursor c) {
    enum { L2_LINE_BYTES = 128 };
    enum { APART = L2_LINE_BYTES / BYTES_OF(TYPE), ALONG = CEIL_DIV(STAGE_PIXELS - 1, APART) + 1 };
    advance(args, b, &c);
    if (c.tile >= end_tile(args, b)) return;
    NO_UNROLL
    for (int i = loading_thread(); i < ALONG * STAGE_LINES; i += LOADING_THREADS) {
        const int pixel = LESSER(i % ALONG * APART, STAGE_PIXELS - 1), number = i / ALONG;
        visit_vector(args, WARM_L2, BYTES_OF(TYPE),
                     find_vector(args, b, &c, pixel, number, number, 0));
    }
}

DEVICE void request_input(arguments args, const block *b, const cursor *c) {
    if (SHIFTS > 1 && !copies_are_asynchronous(args)) warm_next_k_tile(args, b, *c);
    visit_stage(args, b, c, REQUEST);
    if (!SKEWED_VECTORS || copies_are_asynchronous(args)) return;
    const int along[3] = {LINE_THREADS};
    commit_copies();
    WAIT_FOR_COPIES(0);
    visit_lines(args, b, c, UNSKEW, 16, along[0], true);
}

#endif
