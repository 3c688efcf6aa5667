/* From accumulators to memory, or to the tile of a unit's second convolution.
 *
 * Every run goes through the steps, and only its loads and stores ask whether it exists. Without
 * branches between them the runs overlap, which matters since few warps share a scheduler. */
#ifndef PT_BLOCKED_OUTPUT_H
#define PT_BLOCKED_OUTPUT_H

#include "cuda/blocked/kernels/input.h"
#include "cuda/blocked/kernels/operands.h"
#include "cuda/blocked/kernels/statistics.h"

DEVICE void store_in_output(arguments args, const run *r, const uint32_t words[4]) {
    uint64_t to = address_of(TYPE, &args->output, &r->at, STORES_RUNS);
    if (STORES_RUNS) store_words_if(r->channels > 0, RUN * BYTES_OF(TYPE), to, words);
    UNROLL
    for (int j = 0; !STORES_RUNS && j < RUN; j++) {
        const uint32_t bits[4] = {TYPE == FLOAT32 ? words[j % 4] : words[j / 2] >> j % 2 * 16};
        store_words_if(j < r->channels, BYTES_OF(TYPE), to, bits);
        to += args->output.strides.channel * BYTES_OF(TYPE);
    }
}

/* The middle gets zeros outside the tensor: they are the second convolution's padding. */
DEVICE void store_in_tile(const walk *w, const tile *t, const run *r, const uint32_t words[4]) {
    const unsigned byte = r->column * BYTES_OF(TYPE), row_bytes = 16 * LAST->chunk_planes;
    const uint32_t zeros[4] = {0, 0, 0, 0};
    char *to = w->shared + buffer_offset(t, (int)(byte / row_bytes)) +
               (vector_offset(LAST, r->pixel, 0) ^ (int)(byte % row_bytes));
    store_shared_if(r->channels > 0, RUN * BYTES_OF(TYPE), to, words);
    store_shared_if(r->channels <= 0, RUN * BYTES_OF(TYPE), to, zeros);
}

DEVICE void store_run(arguments args, const walk *w, const round_t *of, unsigned thread, int number,
                      const fetched *of_channels, const fetched *of_pixel, accumulators sums,
                      statistics *s) {
    const run r = locate_run(args, of, thread, number);
    const int row = number % THREAD_ROWS, group = number / THREAD_ROWS;
    uint32_t words[4] = {0, 0, 0, 0};
    float values[RUN];
    UNROLL
    for (int j = 0; j < RUN; j++)
        values[j] = sums[row / 2][2 * RUN * group + j / 2 * 4 + row % 2 * 2 + j % 2];
    apply_steps(args, chain_after(of->conv), of_channels, of_pixel, RUN, RUN, values, words);
    if (of->conv != LAST) store_in_tile(w, of->t, &r, words);
    else store_in_output(args, &r, words);
    if (STATISTIC == PT_MOMENTS) add_to_moments(s, thread, number, r.channels > 0, words);
    if (STATISTIC == PT_SQUARES) add_to_squares(s, number, r.channels > 0, words);
}

/* The table is read a few runs ahead: shared memory is slow while another block multiplies. */
DEVICE void store_sums(arguments args, const walk *w, const round_t *of, round_operands *o,
                       accumulators sums, statistics *s) {
    enum { GROUPS = THREAD_RUNS / THREAD_ROWS };
    const unsigned thread = opaque_int(thread_index());
    const int chain = chain_after(of->conv), first_column = (int)(thread % 4) * RUN;
    fetched of_group[GROUPS];
    read_table(w, chain, first_column, &of_group[0]);
    UNROLL
    for (int first = 0; first < THREAD_RUNS; first += FETCH_BATCH) {
        if (first + FETCH_BATCH < THREAD_RUNS)
            fetch_batch(args, of, thread, first + FETCH_BATCH, o);
        UNROLL
        for (int number = first; number < first + FETCH_BATCH; number++) {
            const int group = number / THREAD_ROWS;
            if (number % THREAD_ROWS == 1 && group + 1 < GROUPS)
                read_table(w, chain, first_column + (group + 1) * 4 * RUN, &of_group[group + 1]);
            store_run(args, w, of, thread, number, &of_group[group], &o->of_run[number], sums, s);
        }
    }
    if (STATISTIC == PT_SQUARES) store_squares(args, of, thread, s);
}

#endif
