/* Choosing tap GEMM's tiles: a pure function of the GPU and the problem, with no trial runs. */
#ifndef PT_TILING_H
#define PT_TILING_H

#include "row.h"

enum { PT_LOADERS = 128, PT_SENDERS = 128 };

/* The free choices. The names are those of the kernel's macros. */
typedef struct pt_tile_choice {
    int warps, blocks; /* blocks on one multiprocessor */
    bool fed;          /* by PT_LOADERS more threads; see kernels/tile_fed_ring.h */
    bool sent;         /* by PT_SENDERS more again; see kernels/tile_stream.h */

    int owned, channels;
    int stage_lines, parts;
    bool resident;
    int pieces, align; /* that a stream cuts a tile into, and its ALIGN */
    int staging_kb;
} pt_tile_choice;

typedef struct pt_tiling {
    pt_row row;
    pt_tile_choice choice;
    bool spans_samples; /* tiles run on from one sample into the next */

    double rating;

    bool split, stagger, bulk;
    int in_flight;
    int registers, loader_registers, sender_registers, spare_registers; /* of one thread */

    int tile_pixels, bank_columns, columns;
    int span, stage_pitch, stage_input_bytes, read_words;
    int line_threads[3]; /* for loads of 16, 4 and 2 bytes */
    int most_stages;     /* of one part */
    int stages, run_stages, stage_weight_bytes;
    int store_pixels, store_channels, round_channels, piece, staging_pitch;
    int input_offset, staging_offset, carry_offset, signal_offset, shared_bytes;

    int64_t channel_tiles, weight_sets;
    int64_t origins; /* each has all the tiles of one set of channels, phase, group and sample */
    int64_t band_rows, tiles,
        strips; /* a strip is some of the tiles; a block takes one part of one */
} pt_tiling;

static inline int pt_helpers(const pt_tiling *t) {
    return t->choice.fed * PT_LOADERS + t->choice.sent * PT_SENDERS;
}

static inline int pt_loading_threads(const pt_tiling *t) {
    return t->choice.fed ? PT_LOADERS : 32 * t->choice.warps;
}

/* False if the direct kernel should have the sum, or something must be unfused first. */
bool pt_choose_tiling(const pt_gpu *gpu, const pt_problem *problem, const pt_sum *sum,
                      pt_tiling *best);

/* Appends the launches. The input has its place in the workspace, if it needs one. */
polytap_status pt_add_tap_gemm(pt_builder *builder, const pt_sum *sum, const pt_tiling *tiling);

bool pt_can_span_samples(const pt_problem *problem, const pt_sum *sum, const pt_row *row);

/* These work out what follows from the first three fields, and are false if it does not fit. The
 * first needs the choices up to parts, and the second the rest. */
bool pt_shape_stages(const pt_gpu *gpu, const pt_problem *problem, const pt_sum *sum, pt_tiling *t);
bool pt_place_tiling(const pt_gpu *gpu, const pt_problem *problem, const pt_sum *sum, pt_tiling *t);

/* Sets band_rows, and the number of tiles that follows. */
void pt_count_tiles(const pt_problem *problem, int64_t band_rows, pt_tiling *t);

/* The workspace in which the parts leave their sums. */
int64_t pt_partial_bytes(const pt_tiling *t);

/* All that the choice of tiles may know of a problem's size. */
typedef struct pt_size_class {
    bool short_samples; /* tiles that stopped at each sample would be too empty */
    bool few_tiles;     /* too few to fill the GPU */
    bool row_stores;    /* may be used, if the output is aligned */
    int64_t channels, groups, width;
    double pixels[2]; /* in all the samples: few for the class, and many */
} pt_size_class;

pt_size_class pt_classify(const pt_gpu *gpu, const pt_problem *problem);

/* The cycles that the tiling would take on such a problem: the geometric mean of the two. */
double pt_rate_tiling(const pt_gpu *gpu, const pt_problem *problem, const pt_sum *sum,
                      const pt_tiling *t, const pt_size_class *size);

/* Cuts the rows into the bands, and the tiles into the strips, that finish soonest, and returns
 * their cycles. */
double pt_cut_strips(const pt_gpu *gpu, const pt_problem *problem, const pt_sum *sum, pt_tiling *t);

#endif
