/* How the two GEMM kernels cut up a gradient. Their files say what each number means. Each kernel's
 * tiles are chosen by a small model of its time, in a multiprocessor's cycles. */
#ifndef PT_GRADIENT_TILING_H
#define PT_GRADIENT_TILING_H

#include "core/strands.h"
#include "weight_gradient.h"

enum { PT_OF_INPUT, PT_OF_OUTPUT };
enum { PT_M_TILE = 64, PT_MOST_CELLS = 1024 };

typedef struct pt_gradient_tiling {
    const pt_problem *problem;
    const pt_gpu *gpu;
    bool tensor_cores;
    int halves; /* the boxes of a turn */

    /* The block. */
    int channels[2], taps[3], columns, m_tiles;
    int consumers;  /* warpgroups */
    int64_t blocks; /* for each part */

    /* The box, and what follows from it. */
    int box[4], cells;
    pt_strands strands[3];
    int64_t positions;
    double boxes;

    int run_turns;
    int64_t parts;
    double cycles; /* of the whole launch */

    /* kernels/gemm.cu's own. */
    int vectors[2], producers, consumer_registers, producer_registers, batch;
    bool pairs[2], prefetch;
    int64_t channel_pitch, stage_words;

    /* kernels/channels_last.cu's own. */
    int rows[2], stages;
    int64_t plane_vectors[2], stage_vectors;
} pt_gradient_tiling;

/* Each is false if its kernel does not suit the layer. */
bool pt_tile_gradient_gemm(const pt_gpu *gpu, const pt_problem *p, pt_gradient_tiling *t);
bool pt_tile_channels_last_gradient(const pt_gpu *gpu, const pt_problem *p, pt_gradient_tiling *t);

/* Each finishes the launch, and returns its kernel's name. */
const char *pt_describe_gradient_gemm(pt_gradient_launch *g, const pt_gradient_tiling *t);
const char *pt_describe_channels_last_gradient(pt_gradient_launch *g, const pt_gradient_tiling *t);

/* ---- What they share: tiling.c ---- */

bool pt_has_narrow_indices(const pt_problem *p);

/* As sample x group x channel x three axes. Its pointer tells only its alignment. */
polytap_tensor pt_gradient_tensor(const pt_problem *p, int tensor);

/* Whether the tensor can be loaded so many elements at a time, along its channels or its rows. */
bool pt_loads_are_aligned(const pt_problem *p, int tensor, bool along_rows, int elements);

/* The least multiple of `unit` that takes as few blocks as `most` does, or 0. */
int pt_even_share(int64_t total, int64_t most, int64_t unit);

void pt_count_blocks(pt_gradient_tiling *t);
void pt_measure_box(pt_gradient_tiling *t);

/* Whether the box may grow. Loads hide behind products only if a block has several turns. */
bool pt_has_turns_to_spare(const pt_gradient_tiling *t, int fewest_cells);

/* The cycles of starting a block, of writing its sums, and of reading them again. */
double pt_block_cycles(const pt_gradient_tiling *t);

/* Sets the parts, the run and the cycles, given the cycles of a turn and the cells of a slab. */
void pt_choose_parts(pt_gradient_tiling *t, double turn, int slab);

/* Sets the launch's blocks, and begins its prelude with what kernels/products.h needs. */
void pt_describe_products(pt_gradient_launch *g, const pt_gradient_tiling *t, int threads,
                          const char *how);

static inline int pt_slab_pitch(const pt_gradient_tiling *t) { return 8 * t->columns + 8; }

#endif
