/* How tap GEMM lays out a layer's rows: which products it makes, and how it numbers the pixels.
 * None of this depends on the size of the tiles. Fields are named after the macros that
 * kernels/config.h explains. */
#ifndef PT_ROW_H
#define PT_ROW_H

#include "realign.h"

enum { PT_MAX_PHASES = 16, PT_MAX_PRODUCTS = 32, PT_MAX_ROW_TAPS = 16 };

/* kernels/store_bulk.h, store_staged.h, or store_direct.h with vectors along one axis or the other.
 * Where the channels do not adjoin, a vector of them is a single element. */
typedef enum pt_store { PT_STORE_BULK, PT_STORE_STAGED, PT_STORE_ROWS, PT_STORE_CHANNELS } pt_store;

/* All that a row's layout may know of the tensors' strides and alignment. */
typedef struct pt_strides_class {
    bool input_channels_last, input_rows_dense;
    int load_bytes; /* the widest vector that all the input's rows start and end on */
    bool output_channels_last, output_rows_aligned, output_contiguous;
    int channel_vector; /* the most channels of the output that one aligned store can take */
} pt_strides_class;

pt_strides_class pt_classify_strides(const pt_problem *problem, const pt_sum *sum);

typedef struct pt_row_choice {
    int taps; /* of the row's, to a line */
    pt_store store;
    bool rolled; /* see kernels/strip_rolled.h */
} pt_row_choice;

typedef struct pt_row {
    int phases, phase_offset[PT_MAX_PHASES], phase_first_tap[PT_MAX_PHASES];
    bool merged;      /* the phases have the same shifts, so one product serves them all */
    int taps, chunks; /* a phase's most taps, as so many chunks of so many */

    int shifts, shift_offset[PT_MAX_PRODUCTS];
    int products, product_phase[PT_MAX_PRODUCTS], product_tap[PT_MAX_PRODUCTS];
    int product_at[PT_MAX_PRODUCTS * PT_MAX_PHASES]; /* [shift][phase, unless merged] */

    bool channels_last;
    int load_bytes, most_load_bytes; /* in one copy: for these sizes, and for any */
    int line_shift; /* of a line's first element; the least shift, rounded down to a vector */
    int pool[3], rolled_rows;

    pt_store store;
    int store_vector; /* the most elements that alignment allows */
    bool contiguous, holes;
    int outer_phases[2], first_output[2];
    int64_t lines; /* of the phase that has most */

    int64_t planes, rows, pitch; /* of a sample's pixels; see pt_number_pixels() */
} pt_row;

/* Whether 32 bits hold every coordinate and offset within a sample. The rest here need that. */
bool pt_fits_32_bits(const pt_problem *problem, const pt_buffer *input);

/* False if tap GEMM cannot take the sum that way. It looks at no size. */
bool pt_lay_out_row(const pt_problem *problem, const pt_sum *sum, const pt_strides_class *strides,
                    pt_row_choice choice, pt_row *row);

/* Sets planes, rows and pitch for the problem's size. False if the numbers would pass 32 bits. */
bool pt_number_pixels(const pt_problem *problem, pt_row *row);

/* Whether the input must be loaded along its rows, some of which start or end at an odd element. */
bool pt_has_odd_rows(const pt_problem *problem, const pt_buffer *input);

/* The taps of the phase that has most. */
int64_t pt_most_taps(const pt_axis *axis);

#endif
