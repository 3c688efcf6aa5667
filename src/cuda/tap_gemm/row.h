/* How tap GEMM lays out a layer's rows: which products it makes, and how it numbers the pixels.
 * None of this depends on the size of the tiles. See kernels/tile.h for the terms. */
#ifndef PT_ROW_H
#define PT_ROW_H

#include "realign.h"

enum { PT_MAX_BANKS = 16, PT_MAX_PRODUCTS = 32, PT_MAX_ROW_TAPS = 16 };

/* Through kernels/tile_stream.h or tile_mapped.h; or tile_store.h, with vectors along one or the
 * other. Where the channels do not adjoin, those are single elements. */
typedef enum pt_store {
    PT_STORE_STREAM,
    PT_STORE_MAPPED,
    PT_STORE_ROWS,
    PT_STORE_CHANNELS
} pt_store;

typedef struct pt_row_choice {
    int taps; /* of the row's, to a line */
    pt_store store;
    bool rolled; /* see kernels/tile_roll.h */
} pt_row_choice;

typedef struct pt_row {
    int banks, bank_phase[PT_MAX_BANKS], bank_first_tap[PT_MAX_BANKS];
    bool merged;      /* the banks have the same shifts, so one product serves them all */
    int taps, chunks; /* a bank's most taps, as so many chunks of so many */

    int shifts, shift_offset[PT_MAX_PRODUCTS];
    int products, product_bank[PT_MAX_PRODUCTS], product_tap[PT_MAX_PRODUCTS];
    int product_at[PT_MAX_PRODUCTS * PT_MAX_BANKS]; /* [shift][bank, unless merged] */

    bool pixel_major;
    int load_bytes, most_load_bytes; /* in one copy: for these sizes, and for any */
    int line_shift; /* of a line's first element; the least shift, rounded down to a vector */
    int pool[3], slots;

    pt_store store;
    int store_vector;       /* the most elements that alignment allows */
    bool contiguous, holes; /* a stream's */
    int outer_phases[2], first_output[2];
    int64_t planes, rows, pitch; /* of a sample's pixels */
    int64_t lines;               /* of the phase that has most */
} pt_row;

/* False if tap GEMM cannot take the sum that way. */
bool pt_lay_out_row(const pt_problem *problem, const pt_sum *sum, pt_row_choice choice,
                    pt_row *row);

/* Whether the input must be loaded along its rows, some of which start or end at an odd element. */
bool pt_has_odd_rows(const pt_problem *problem, const pt_buffer *input);

/* The taps of the phase that has most. */
int64_t pt_most_taps(const pt_axis *axis);

#endif
