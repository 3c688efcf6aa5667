/* Each thread moves one unit of a window: to the output, and if it is among the last, to the slot.
 *
 *   TYPE, UNIT_BYTES    a unit is one element, or 16 bytes of them
 *   RANK, TIME, ROW     as in pt_history
 *   STEP                if defined, the function that the input goes through */
#include "core/pointwise.h"
#include "cuda/device/common.h"
#include "cuda/history/kernels/arguments.h"

DEVICE void repeat(float value, uint32_t words[4]) {
    UNROLL
    for (int i = 0; i < 4; i++)
        words[i] = TYPE == FLOAT32 ? bits_of(value) : narrow_pair(TYPE, value, value);
}

DEVICE void load_input(const pt_history_args *args, int64_t unit, uint32_t words[4]) {
    load_words(UNIT_BYTES, words, args->input + unit * UNIT_BYTES);
#ifdef STEP
    const float a = args->history.parameters[0], b = args->history.parameters[1];
    UNROLL
    for (int i = 0; 4 * i < UNIT_BYTES; i++) {
        const float low = STEP(widen(TYPE, words[i]), a, b);
        words[i] = TYPE == FLOAT32
                       ? bits_of(low)
                       : narrow_pair(TYPE, low, STEP(widen(TYPE, words[i] >> 16), a, b));
    }
#endif
}

DEVICE void join_history(const pt_history_args *args) {
    const pt_history *h = &args->history;
    index_t n = (index_t)block_index() * THREADS + thread_index(), at[RANK];
    if (n >= (index_t)args->units) return;
    int64_t input = 0, output = 0, state = 0;
    UNROLL
    for (int i = 0; i < RANK; i++) {
        at[i] = i < RANK - 1 ? peel(&n, &args->sizes[i]) : n;
        output += at[i] * h->loops[i].output;
        if (i != TIME) input += at[i] * h->loops[i].input;
        if (i != TIME && i != ROW) state += at[i] * h->loops[i].state;
    }
    const pt_turn row = args->rows[at[ROW]];
    const int64_t w = at[TIME], source = pt_source_cell(h, &row, w);
    const int64_t a_copy = h->loops[ROW].state, a_cell = h->loops[TIME].state;

    uint32_t words[4];
    if (row.copy < 0) repeat(float_of(0x7FC00000U), words); /* a bad slot gives NaN */
    else if (source < 0) repeat(source == PT_CELL_FILL ? h->fill : 0.0F, words);
    else if (source < h->kept)
        load_words(UNIT_BYTES, words,
                   args->state + (state + row.copy * a_copy + source * a_cell) * UNIT_BYTES);
    else load_input(args, input + (source - h->kept) * h->loops[TIME].input, words);

    if (w < h->length) store_words(UNIT_BYTES, args->output + output * UNIT_BYTES, words);
    state += (row.copy ^ 1) * a_copy + (w - h->chunk) * a_cell;
    if (w >= h->chunk && row.copy >= 0)
        store_words(UNIT_BYTES, args->state + state * UNIT_BYTES, words);
}

KERNEL(join_history, pt_history_args, THREADS, 4)
