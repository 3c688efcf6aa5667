/* The macros that launch.c writes above the kernel, what follows from them, and which combinations
 * are legal.
 *
 * TYPE                of every tensor; float32 is multiplied as TF32
 * CONVS               one pt_blocked_conv, or with UNIT two
 * PADDING_MODE        the first convolution's
 * MMA_COLUMNS         the columns of a tile
 * RUN                 neighbouring channels of a pixel that one thread accumulates
 * FLAT                a patch, which is the 64 rows of one product, is 1 x 64 positions, not 8 x 8
 * PATCHES             of one warpgroup; they follow each other along PATCH_AXIS
 * WARPGROUP_AXIS      and the warpgroups along this one
 * TILE_STRIDES        from one tile to the next on each axis: its size, less a unit's overlap
 * BUFFERS, BUFFER_BYTES   the ring of the input's chunks
 * HOLDS_INPUT         a tile's chunks stay until it ends, for a unit or for several rounds
 * LATER_CHUNKS        the fewest that have been asked for after one that is needed; see input.h
 * SLOTS, SLOT_BYTES   the ring of weights
 * KEEPS_WEIGHTS       it has a slot for every stage, so it is filled only once
 * IN_FLIGHT           the earlier stages that may still be multiplied when one starts: 0 or 1
 * TABLE_ROWS          the most parameters of one chain that vary with the output channel alone
 * UNROLL_STAGES, UNROLL_PASSES   how the loops over a chunk's stages and vectors are unrolled
 * BLOCKS_PER_SM       which limits the registers
 * FETCH_BATCH         the runs whose operands the epilogue asks for together
 * PASSES_AT_ONCE      the vectors that a thread takes through the `before` steps together
 * STATISTIC, FOLD     what the epilogue gathers for a norm
 * GATHERS             the input is not channels-last and aligned, so it is read element by element
 * STORES_RUNS         the output is channels-last and aligned, so a run is one store
 * PARAMETER_KINDS     a pt_blocked_parameter for each of the steps' parameters
 * BEFORE_STEPS, BETWEEN_STEPS, AFTER_STEPS, HAS_BEFORE_STEPS   a bias is one of the steps */
#ifndef PT_BLOCKED_CONFIG_H
#define PT_BLOCKED_CONFIG_H

#include "cuda/blocked/kernels/arguments.h"
#include "cuda/device/common.h"

typedef const pt_blocked_args *arguments;
typedef const pt_blocked_conv *convolution;

TABLE pt_blocked_conv convs[1 + UNIT] = {CONVS};
TABLE int tile_strides[3] = {TILE_STRIDES};
#define FIRST (&convs[0])
#define LAST (&convs[UNIT])

#define VECTOR (16 / BYTES_OF(TYPE)) /* channels */
#define OPERANDS (TYPE == FLOAT32 ? OF_TF32 : TYPE == FLOAT16 ? OF_FLOAT16 : OF_BFLOAT16)

/* Shared memory holds the buffers, the slots, the table of parameters and the slots' mbarriers. */
#define SLOT_OFFSET (BUFFERS * BUFFER_BYTES)
#define TABLE_OFFSET (SLOT_OFFSET + SLOTS * SLOT_BYTES)
#define MBARRIER_OFFSET (TABLE_OFFSET + TABLE_ROWS * MMA_COLUMNS * 4)

STATIC_ASSERT(THREADS % 128 == 0, "a block is whole warpgroups");
STATIC_ASSERT(MMA_COLUMNS == 8 || MMA_COLUMNS % 16 == 0, "ldmatrix takes 16 columns");
STATIC_ASSERT(MMA_COLUMNS <= THREADS, "each column of the table has a thread");
STATIC_ASSERT(RUN >= 2 && VECTOR % RUN == 0 && MMA_COLUMNS % (4 * RUN) == 0,
              "a quad's runs divide the columns, and none crosses a vector");
STATIC_ASSERT(256 >= (PATCHES) * (MMA_COLUMNS), "the accumulators stay in registers");
STATIC_ASSERT(HAS_WGMMA == HAS_BULK_COPY, "wgmma cannot see weights that threads have copied");
STATIC_ASSERT(KEEPS_WEIGHTS || SLOTS > IN_FLIGHT + 1, "a slot is filled while others are read");
STATIC_ASSERT(IN_FLIGHT <= HAS_WGMMA, "mma.sync is not asynchronous");
STATIC_ASSERT((PATCHES) * (MMA_COLUMNS) / (2 * RUN) % FETCH_BATCH == 0, "batches are whole");
STATIC_ASSERT(RUN % FOLD == 0 && (STATISTIC != PT_MOMENTS || !HOLDS_INPUT) && !(STATISTIC && UNIT),
              "a thread's moments are of the same channels in every round");
STATIC_ASSERT(HOLDS_INPUT || !UNIT, "a unit's middle takes the place of its input");

#endif
