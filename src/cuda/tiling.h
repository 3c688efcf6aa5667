/* Choosing tap GEMM's tiles: a pure function of the GPU and the problem, with no trial runs. */
#ifndef PT_TILING_H
#define PT_TILING_H

#include "row.h"

/* The free choices. The names are those of the kernel's macros. */
typedef struct pt_tile_choice {
    int warps, blocks; /* blocks on one multiprocessor */
    int owned, channels;
    int stage_lines;
    bool resident;
    int staging_kb, align; /* a stream's: the most that it may stage, and its ALIGN */
} pt_tile_choice;

typedef struct pt_tiling {
    pt_row row;
    pt_tile_choice choice;
    bool split, spans_samples, stagger;

    int tile_pixels, columns;
    int slots, stage_pitch, stage_input_bytes, line_threads, read_words;
    int most_stages, stages, run_stages, stage_weight_bytes;
    int store_pixels, store_channels, round_channels, piece, staging_pitch;
    int input_offset, staging_offset, carry_offset, signal_offset, shared_bytes;

    int64_t channel_tiles, weight_sets;
    int64_t tiles, strips, blocks; /* a strip is some of the `tiles`; a block takes one */
    double cycles;                 /* estimated */
} pt_tiling;

/* False if the direct kernel should have the sum, or something must be unfused first. */
bool pt_choose_tiling(const pt_gpu *gpu, const pt_problem *problem, const pt_sum *sum,
                      pt_tiling *best);

/* Works out all that follows from t->row and t->choice. False if it does not fit the GPU. */
bool pt_complete_tiling(const pt_gpu *gpu, const pt_problem *problem, const pt_sum *sum,
                        pt_tiling *t);

/* Sets t->strips, t->blocks and t->cycles. */
void pt_estimate_tiling(const pt_gpu *gpu, const pt_problem *problem, const pt_sum *sum,
                        pt_tiling *t);

#endif
