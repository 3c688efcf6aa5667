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
 * TILE_STRIDES          from one tile to the next on each axis: its size, less a unit's overlap
 * BUFFERS             chunks of the input that shared memory holds; RESIDENT if that is all
 * SLOTS, SLOT_BYTES   the ring of weights
 * TILE_BYTES          the room for the input's chunks, and later for a unit's middle tensor
 * UNROLL_STAGES       UNROLL or NO_UNROLL, for the loop over a chunk's stages
 * BLOCKS_PER_SM       which limits the registers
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

/* Shared memory holds the ring, the tile, the ring's mbarriers and the tile's sources. */
#define TILE_OFFSET (SLOTS * SLOT_BYTES)
#define MBARRIER_OFFSET (TILE_OFFSET + TILE_BYTES)
#define SOURCES_OFFSET (MBARRIER_OFFSET + 16 * SLOTS)

/* What one block computes. */
typedef struct tile {
    index_t sample, first[3]; /* position */
    int column_tile, rounds;
    char *shared; /* memory */
} tile;

STATIC_ASSERT(THREADS % 128 == 0, "a block is whole warpgroups");
STATIC_ASSERT(MMA_COLUMNS == 8 || MMA_COLUMNS % 16 == 0, "ldmatrix takes 16 columns");
STATIC_ASSERT(RUN >= 2 && VECTOR % RUN == 0 && MMA_COLUMNS % (4 * RUN) == 0,
              "a quad's runs divide the columns, and none crosses a vector");
STATIC_ASSERT(256 >= (PATCHES) * (MMA_COLUMNS), "the accumulators stay in registers");
STATIC_ASSERT(HAS_WGMMA == HAS_BULK_COPY, "only the ring of bulk copies waits for products");
STATIC_ASSERT(SLOT_BYTES % 128 == 0 && TILE_BYTES % 128 == 0, "a swizzle stays within its buffer");

#endif
