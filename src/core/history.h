/* A stream's state on the device, and the rules for reading it. Shared by the host and the GPU.
 *
 * A slot has a clock, and two copies of the last few cells of each value that a window reads. A run
 * reads one copy and writes the other, so no thread can overwrite what another has yet to read. */
#ifndef PT_HISTORY_H
#define PT_HISTORY_H

#include "core/axis.h"

/* ---- Clocks ---- */

/* What one row of a run's batch continues. */
typedef struct pt_turn {
    int64_t age;    /* frames before this run */
    int32_t copy;   /* 2 * slot + 0 or 1: the one to read. -1 if the slot's number was bad */
    int32_t ending; /* the signal is over, and this run's frames are dummies */
} pt_turn;

/* The start of a run: it fills the table of rows from the slots' clocks, and advances those. */
typedef struct pt_tick {
    int64_t *clocks;        /* 2 * age + the copy to read. A reset clears only this */
    pt_turn *rows;          /* null for a reset */
    const int64_t *numbers; /* the slot of each row; null for 0, 1, 2 ... */
    int64_t slots, count, frames;
    int32_t numbers_on_device; /* and so not checked yet */
    int32_t ending;
} pt_tick;

PT_INLINE void pt_tick_row(const pt_tick *tick, int64_t row, int64_t slot) {
    const int64_t clock = tick->clocks[slot];
    const pt_turn entry = {clock / 2, (int32_t)(2 * slot + clock % 2), tick->ending};
    if (tick->rows) tick->rows[row] = entry;
    tick->clocks[slot] = tick->ending ? 0 : (clock + 2 * tick->frames) ^ 1;
}

/* ---- Histories ---- */

typedef struct pt_history_loop {
    int64_t size, input, output, state; /* the last three are strides, in elements */
} pt_history_loop;

enum { PT_HISTORY_LOOPS = 8 };

/* Along time, a row's *window* is the `kept` cells from its slot and then the `chunk` cells of the
 * input. The output is the first `length` cells of the window, and the slot keeps the last ones.
 *
 * Its buffers are the input, the output, the state (as the weight) and the rows (as the bias). */
typedef struct pt_history {
    int64_t kept, chunk, length;

    /* The value has rate * frames + extra cells in all, and arrives `delay` cells late. */
    int64_t rate, extra, delay;
    int32_t mode; /* how it is padded */
    float fill;   /* for PT_PAD_ZEROS; else for padding whose source has not arrived */

    int32_t dtype, aligned; /* whether the input and the output start on 16 bytes */

    int32_t step; /* 0, or a pointwise one that the input goes through */
    float parameters[2];

    /* The output's finest first. The state's stride along `row` is that of a copy. */
    int32_t rank, time, row;
    pt_history_loop loops[PT_HISTORY_LOOPS];
} pt_history;

enum { PT_CELL_FILL = -1, PT_CELL_ZERO = -2 };

/* Which cell of the window supplies its cell w. One that lies outside the signal is replaced by the
 * padding and never read, so nothing of a slot's last owner can get through, not even NaN. */
PT_INLINE int64_t pt_source_cell(const pt_history *h, const pt_turn *row, int64_t w) {
    const int64_t first = row->age * h->rate - h->delay - h->kept; /* the signal's index at w = 0 */
    const int64_t end = first + h->kept + h->chunk;
    const int64_t size = row->ending ? row->age * h->rate + h->extra : end;
    const int64_t i = pt_padded_index(h->mode, first + w, size);
    if (i >= 0 && i >= first && i < size && i < end) return i - first;
    return h->mode == PT_PAD_ZEROS || first + w < 0 ? PT_CELL_FILL : PT_CELL_ZERO;
}

#endif
