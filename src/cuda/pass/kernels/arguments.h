/* The arguments of the kernels that run a network's passes. Shared by the host and the GPU. */
#ifndef PT_PASS_ARGUMENTS_H
#define PT_PASS_ARGUMENTS_H

#include "core/index_map.h"
#include "cuda/device/arguments.h"

enum {
    PT_PASS_THREADS = 256,
    PT_PASS_LOOPS = 11, /* a reduction over 8 axes, with the loops of one cell that pad its nest */
    PT_PASS_STEPS = 16,

    /* transpose.cu: the cells of a tile, and the floats that they take in shared memory. */
    PT_TILE_SHIFT = 12,
    PT_TILE_CELLS = 1 << PT_TILE_SHIFT,
    PT_TILE_FLOATS = PT_TILE_CELLS + 256,

    PT_TERMS_IN_FLIGHT = 4 /* reduce.cu: vectors that a thread requests before it adds any */
};

/* How a kernel reads or writes a vector of a tensor. */
enum pt_access {
    PT_BROADCAST, /* the stride is 0 */
    PT_ALIGNED,   /* always in one access */
    PT_ADJACENT,  /* in one access where the address allows, and otherwise cell by cell */
    PT_SCATTERED  /* cell by cell */
};

/* The count, mean and spread of some terms: `spread` is the sum of their squared distances from the
 * mean, and the mean is high + low, so that a large one keeps the digits of a small spread. A plain
 * sum uses `high` alone. */
typedef struct __attribute__((aligned(16))) pt_tally {
    float count, high, low, spread;
} pt_tally;

/* ---- A pass that has a kernel of its own ---- */

typedef struct pt_pass_loop {
    pt_divisor pieces; /* the cells, vectors or tiles that it is cut into */
    int64_t size;
    pt_map map;
} pt_pass_loop;

typedef struct pt_pass_tensor {
    void *data;
    int64_t strides[PT_PASS_LOOPS];
} pt_pass_tensor;

typedef struct pt_pass_reduction {
    int64_t terms, part_terms; /* the pieces of the reduced loops, in all and in a part */
    pt_divisor part_blocks;
    int64_t parts;
    pt_tally *partials; /* [column][part]; null if the first kernel writes the output */
    int64_t dense_size; /* the input's elements, if it has no gaps, and otherwise 0 */
    int64_t second_output;
    int32_t team_shift; /* 2^team_shift threads share a column's terms */
    float scale, epsilon;
} pt_pass_reduction;

#ifndef TENSORS /* a kernel declares only those that it has */
#define TENSORS 18
#endif

typedef struct pt_pass_args {
    pt_pass_loop loops[PT_PASS_LOOPS];
    int64_t pieces; /* of all the loops that are not reduced */

    /* If rows start at any alignment, this is the cells of a vector less 1, and otherwise 0. A
     * row's vectors then start up to so many cells before it, which aligns all that lie within it.
     */
    int32_t skew;

    int32_t tile_shift; /* a transposed tile has 2^tile_shift cells along loop 0 */
    int32_t spacing;    /* between the cells of that tile's vectors */
    int64_t taps;
    float fill;
    float constants[PT_PASS_STEPS][2];
    pt_pass_reduction reduction;
    pt_pass_tensor tensors[TENSORS];
} pt_pass_args;

/* ---- A batch ---- */

enum { PT_BATCH_PASSES = 128, PT_BATCH_LOOPS = 5, PT_BATCH_VECTOR = 8, PT_BATCH_ROUNDS = 4 };

#define PT_STEP_CODE(kind, name, ...) PT_CODE_##name,
enum pt_step_code { PT_POINTWISE_STEPS(PT_STEP_CODE) };

/* A pass's record is this, and then its loops' pieces, its tensors and its steps. */
typedef struct pt_batch_pass {
    int32_t rank, tensor_count, before_count, step_count;
    int32_t size; /* of loop 0 */
    int32_t pieces;

    /* A reduction's. Its reduced loops come first. */
    int32_t reduced_loops, terms, team_shift, moments, second_output;
    float scale, epsilon;
    int32_t unused; /* a record is whole words */
} pt_batch_pass;

typedef struct pt_batch_tensor {
    void *data;
    int32_t type, strides[PT_BATCH_LOOPS];
} pt_batch_tensor;

typedef struct pt_batch_step {
    int32_t code;
    uint16_t tensors[2]; /* 0 for a constant */
    float constants[2];
} pt_batch_step;

#ifndef TABLE_WORDS /* a kernel may declare fewer */
#define TABLE_WORDS 2048
#endif

typedef struct pt_batch_args {
    int32_t count;
    int32_t first_blocks[PT_BATCH_PASSES];
    uint16_t records[PT_BATCH_PASSES]; /* where each starts in the table */
    uint64_t table[TABLE_WORDS];
} pt_batch_args;

#endif
