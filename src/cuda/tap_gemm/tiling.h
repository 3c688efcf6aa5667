/* Choosing tap GEMM's tiles: a pure function of the GPU and the problem, with no trial runs.
 * Fields are named after the macros that kernels/config.h explains. */
#ifndef PT_TILING_H
#define PT_TILING_H

#include "row.h"

enum { PT_PRODUCER_THREADS = 128, PT_STORE_THREADS = 128 };

/* The free choices. */
typedef struct pt_tile_choice {
    int warps, blocks; /* consumer warps in a block, and blocks on a multiprocessor */
    bool producer_warps, store_warps;
    int thread_pixels, channels;
    int stage_lines, split_k;
    bool resident;
    int pieces, align; /* that a bulk store cuts a tile into; and STORE_ALIGN */
    int staging_kb;    /* of a staged store */
} pt_tile_choice;

typedef struct pt_tiling {
    pt_row row;
    pt_tile_choice choice;
    bool spans_samples; /* tiles run on from one sample into the next */

    double rating;

    bool tf32_correction, stagger, async_store;
    int mmas_in_flight;
    int registers, producer_registers, store_registers, spare_registers; /* of one thread */

    int tile_pixels, phase_columns, columns;
    int span, stage_pitch, stage_input_bytes, read_words;
    int line_threads[3]; /* for loads of 16, 4 and 2 bytes */
    int k_tiles;
    int stages, promote_every, stage_weight_bytes;
    int store_pixels, store_channels, round_channels, piece, staging_pitch;
    int input_offset, staging_offset, carry_offset, mbarrier_offset, shared_bytes;

    /* The rest depends on the size. */
    int64_t channel_tiles, weight_sets;
    int64_t origins; /* each has all the tiles of one set of channels, phase, group and sample */
    int64_t band_rows, tiles;
    int64_t strips; /* that an origin's tiles are shared among; each is a block, or split_k */
} pt_tiling;

static inline int pt_extra_threads(const pt_tiling *t) {
    return t->choice.producer_warps * PT_PRODUCER_THREADS +
           t->choice.store_warps * PT_STORE_THREADS;
}

static inline int pt_loading_threads(const pt_tiling *t) {
    return t->choice.producer_warps ? PT_PRODUCER_THREADS : 32 * t->choice.warps;
}

/* False if another family should have the sum, or something must be unfused first. The search is
 * made once for a layer and a class of sizes; see choose.c. */
bool pt_choose_tiling(const pt_gpu *gpu, const pt_problem *problem, const pt_sum *sum,
                      pt_tiling *best);

/* Appends the launches. The input has its place in the workspace, if it needs one. */
polytap_status pt_add_tap_gemm(pt_builder *builder, const pt_sum *sum, const pt_tiling *tiling);

/* ---- tiling.c: each works out what follows from `t`'s choices, and is false if it does not fit.
 * They must be called in this order, and only the last looks at the problem's size. ---- */

/* Needs the choices up to split_k. */
bool pt_shape_stages(const pt_gpu *gpu, const pt_problem *problem, const pt_sum *sum, pt_tiling *t);
bool pt_place_tiling(const pt_gpu *gpu, const pt_problem *problem, const pt_sum *sum, pt_tiling *t);
bool pt_lay_out_grid(const pt_problem *problem, const pt_sum *sum, pt_tiling *t);

/* Whether 32 bits can number the pixels of all the samples, if each has so many. */
bool pt_can_number_samples(const pt_problem *problem, const pt_sum *sum, double pixels);

static inline double pt_numbered_pixels(const pt_row *row) {
    return (double)(row->planes * row->rows * row->pitch);
}

/* Sets band_rows, and the number of tiles that follows. */
void pt_count_tiles(const pt_problem *problem, int64_t band_rows, pt_tiling *t);

/* The workspace in which split-K blocks leave their accumulators. */
int64_t pt_partial_bytes(const pt_tiling *t);

/* ---- size_class.c ---- */

/* All that the choice of tiles may know of a problem's size. */
typedef struct pt_size_class {
    bool short_samples; /* tiles that stopped at each sample would be too empty */
    bool few_tiles;     /* too few to fill the GPU */
    bool row_stores;    /* may be used, if the output is aligned */
    int64_t channels, groups, width;
    double pixels[2]; /* in all the samples: few for the class, and many */
} pt_size_class;

pt_size_class pt_classify_size(const pt_gpu *gpu, const pt_problem *problem);

/* ---- cost.c ---- */

typedef struct pt_cost_terms {
#define TERM(name, value) double name;
#include "cost_terms.h"
#undef TERM
} pt_cost_terms;

extern pt_cost_terms pt_cost; /* only bench/tune changes them */

/* The cycles that the tiling would take on such a problem: the geometric mean of its two sizes. */
typedef double pt_rater(const pt_gpu *gpu, const pt_problem *problem, const pt_sum *sum,
                        const pt_tiling *t, const pt_size_class *size);
pt_rater pt_rate_tiling;

/* Cuts the rows into the bands, and the tiles into the strips, that finish soonest, and returns
 * their cycles. */
double pt_cut_strips(const pt_gpu *gpu, const pt_problem *problem, const pt_sum *sum, pt_tiling *t);

/* ---- search.c ---- */

/* What a search goes by. It looks at the problem's own size only if `must_fit`. */
typedef struct pt_search {
    const pt_gpu *gpu;
    const pt_problem *problem;
    const pt_sum *sum;
    pt_size_class size;
    pt_strides_class strides;
    bool may_span_samples;
    pt_rater *rate;
    bool must_fit;
} pt_search;

/* False if no tiling of any size could take the sum. */
bool pt_begin_search(const pt_gpu *gpu, const pt_problem *problem, const pt_sum *sum,
                     pt_search *search);

/* Finds the best rated tiling, all but its strips. False if there is none. */
bool pt_search_tilings(const pt_search *search, pt_tiling *best);

#endif
