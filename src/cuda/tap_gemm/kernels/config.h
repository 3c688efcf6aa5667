/* The macros that tap_gemm.c writes above the kernel, and which combinations of them are legal.
 * docs/architecture.md has a glossary and a picture of a tile. */
#ifndef PT_TAP_GEMM_CONFIG_H
#define PT_TAP_GEMM_CONFIG_H

/* ---- The layer ----
 *
 * TYPE, OUTPUT_TYPE    of the input, weight and bias; and of what this kernel stores
 * IN_CHANNELS          of one group
 * IN_STRIDE            inputs from one pixel of a row to the next: a convolution's stride
 * OUT_STRIDE           outputs from one pixel of a row to the next: a transposed one's stride
 * WEIGHT_PER_SAMPLE    a batched matmul
 * TF32_CORRECTION      float32 precision, from a TF32 MMA and a bfloat16 one for what that lost
 * MAY_REALIGN          at some sizes the input is an aligned copy, made by realign.h
 *
 * device/axes.h, device/index.h and epilogue/kernels/steps.h explain those that all families have.
 *
 * ---- A row's taps (row.c) ----
 *
 * PHASES               of the row, that have taps
 * PHASE_OFFSETS        each one's place among a pixel's OUT_STRIDE outputs
 * PHASE_FIRST_TAPS     each one's first tap in the weight
 * ROW_TAPS, ROW_CHUNKS a phase has at most ROW_CHUNKS chunks of ROW_TAPS taps
 * SHIFTS               distinct offsets at which a chunk's taps read a line
 * SHIFT_OFFSETS        those offsets, counted from LINE_SHIFT
 * LINE_SHIFT           where a line starts, relative to its tile's first pixel; whole vectors
 * PRODUCTS             weight matrices that a slice of lines is multiplied by
 * PRODUCT_PHASES       each one's first phase
 * PRODUCT_TAPS         and its tap, counted within that phase
 * PRODUCTS_AT          for each shift and phase, the product or -1
 * MMA_COLUMNS          a product's width: one phase's columns, or all if they share their shifts
 * OUTER_PHASES         of the two outer axes, that get blocks of their own
 * FIRST_OUTPUTS        the first of those phases
 * ROLLED_ROWS          the kernel's rows, if those are columns too (strip_rolled.h); else 1
 *
 * ---- Threads ----
 *
 * THREADS              in consumer warps, which multiply
 * PRODUCER_THREADS     after those, which fill the ring; with 0 the consumers do
 * STORE_THREADS        after those, which issue bulk stores; with 0 the consumers do
 * CONSUMER_REGISTERS, PRODUCER_REGISTERS, STORE_REGISTERS    of one thread, after setmaxnreg
 * BLOCKS_PER_SM        that must fit at once
 * STAGGER              half of the consumers load before they multiply, and half after
 *
 * ---- Tiles ----
 *
 * THREAD_PIXELS        consecutive pixels that a thread accumulates
 * TILE_CHANNELS        output channels of a block
 * SPANS_SAMPLES        tiles run on from one sample into the next
 * K_TILES              of the longest sum, in one block
 * SPLIT_K              blocks that share a tile's K-tiles (strip_split_k.h)
 * PROMOTE_EVERY        K-tiles after which the accumulators are added to a total; 0 for never
 * MOST_MMAS_IN_FLIGHT  groups of MMAs that may be running while the next operand is read
 * RESIDENT             all the block's weights stay in shared memory; else they go round the ring
 * PACKED_SLICES        that one block of pack_weights() packs
 *
 * ---- The ring ----
 *
 * STAGES               buffers, each of which holds one K-tile
 * STAGE_LINES          lines in a K-tile
 * STAGE_PIXELS         inputs in a line: the tile's, and their halo
 * CHANNELS_LAST        vectors run along the channels (load_channels.h), not the row (load_rows.h)
 * STAGE_PITCH          words from line to line; with CHANNELS_LAST, from thread to thread
 * LOAD_BYTES           the widest vector that the layer could load, given aligned rows
 * LINE_THREADS         threads along a line, for loads of 16, 4 and 2 bytes
 * PEER_LINES           consecutive lines that are sure to have the same taps
 * READ_WORDS           in a consumer's widest aligned read of a stage
 *
 * ---- The epilogue ----
 *
 * BIAS                 this kernel adds it
 * HAS_THEN_STEPS       and applies steps
 * HAS_MOMENTS          it gathers GroupNorm's moments
 * HAS_POOL             it takes a max-pool of POOL_D by POOL_H by POOL_W
 * HAS_OUTPUT           0 if it runs for the moments alone
 * HAS_HOLES            some of the outputs that it stores have no taps
 * BULK_STORE           store_bulk.h
 * STAGED_STORE         store_staged.h; with neither, store_direct.h
 * STORE_PIXELS, STORE_CHANNELS    the shape of a direct store's vector
 * CONTIGUOUS           a channel's positions follow each other in memory (positions.h)
 * PIECE                positions that are staged at once
 * STORE_ALIGN          elements between the boundaries on which staged writes start and end
 * ROUND_CHANNELS       channels that are staged at once
 * STAGING_PITCH        words from one staging row to the next
 *
 * ---- Shared memory, in bytes ----
 *
 *     0         INPUT_OFFSET                 STAGING_OFFSET   CARRY_OFFSET   MBARRIER_OFFSET
 *     | weights | STAGES x STAGE_INPUT_BYTES | staging rows   | carries      | mbarriers
 */

#define WIDE 0 /* the host leaves larger samples to another family */
#define EXTRA_THREADS (PRODUCER_THREADS + STORE_THREADS)

#include "cuda/device/common.h"

#define WARPS (THREADS / 32)
#define TILE_PIXELS (8 * WARPS * THREAD_PIXELS)
#define ROLLED (ROLLED_ROWS > 1)
#define DIRECT_STORE (!BULK_STORE && !STAGED_STORE)
#define ASYNC_STORE (BULK_STORE && HAS_BULK_COPY) /* else the lanes do a bulk store's copying */

/* The host raises RETRIES if ptxas finds too few registers for so many; see runtime/module.c. */
#ifndef RETRIES
#define RETRIES 0
#endif
#define MMAS_IN_FLIGHT (MOST_MMAS_IN_FLIGHT >> RETRIES)
#define ONE_PHASE_IN_FLIGHT                                                                        \
    (RETRIES > 0 && 2 * MOST_MMAS_IN_FLIGHT >> RETRIES == 0) /* the last resort */

/* An MMA's K is a slice of so many lines: 32 bytes. */
#define SLICE_LINES (TYPE == FLOAT32 ? 8 : 16)
#define STAGE_SLICES (STAGE_LINES / SLICE_LINES)

/* The GEMM's N axis is ordered [non-empty phase][rolled row][output channel]. */
#define PHASE_COLUMNS (CEIL_DIV(ROLLED_ROWS * TILE_CHANNELS, 8) * 8)

STATIC_ASSERT(THREADS % 128 == 0, "consumers come in whole warpgroups");
STATIC_ASSERT(PRODUCER_THREADS == 0 || (PRODUCER_THREADS == 128 && HAS_BULK_COPY && HAS_SETMAXNREG),
              "the producers are one warpgroup, and need mbarriers and setmaxnreg");
STATIC_ASSERT(STORE_THREADS == 0 || (STORE_THREADS == 128 && PRODUCER_THREADS && BULK_STORE),
              "the store warps are one warpgroup, after the producers, and store in bulk");
STATIC_ASSERT(!STAGGER || (WARPS >= 8 && !PRODUCER_THREADS), "two warpgroups take turns to load");
STATIC_ASSERT(STAGES >= 2, "one stage fills while another is multiplied");

STATIC_ASSERT(!TF32_CORRECTION || TYPE == FLOAT32, "16-bit operands lose nothing");
STATIC_ASSERT(STAGE_LINES % SLICE_LINES == 0, "a K-tile is whole slices");
STATIC_ASSERT(MMA_COLUMNS <= 256 &&
                  (MMA_COLUMNS == PHASE_COLUMNS || MMA_COLUMNS == PHASES * PHASE_COLUMNS),
              "one MMA serves one phase or all");
STATIC_ASSERT(ROW_CHUNKS == 1 || MMA_COLUMNS == PHASES * PHASE_COLUMNS,
              "a line in chunks starts at one shift for every phase");
STATIC_ASSERT(TILE_CHANNELS % (4 * STORE_CHANNELS) == 0, "four lanes share the channels");

STATIC_ASSERT(BULK_STORE + STAGED_STORE <= 1, "there is one way to store");
STATIC_ASSERT(!DIRECT_STORE || PHASES == OUT_STRIDE || (HAS_HOLES && STORE_PIXELS == 1 && !ROLLED),
              "direct stores write a row's holes as vectors of channels");
STATIC_ASSERT(DIRECT_STORE || (HAS_OUTPUT && STORE_PIXELS == 1 && STORE_CHANNELS == 1),
              "staging takes single elements");
STATIC_ASSERT(!BULK_STORE || (CONTIGUOUS && ROUND_CHANNELS == TILE_CHANNELS),
              "a bulk store is one run of memory, and every channel has a staging row");
STATIC_ASSERT(HAS_OUTPUT || HAS_MOMENTS, "the kernel has something to do");

STATIC_ASSERT(HAS_POOL || POOL_D * POOL_H * POOL_W == 1, "only a pool has a window");
STATIC_ASSERT(THREAD_PIXELS % POOL_W == 0, "a thread has whole windows");
STATIC_ASSERT(!(HAS_POOL || HAS_MOMENTS) ||
                  (OUT_STRIDE == 1 && !ROLLED && SPLIT_K == 1 && !SPANS_SAMPLES),
              "pools and moments need whole sums, of one phase and one sample");
STATIC_ASSERT(!ROLLED || (DIRECT_STORE && SPLIT_K == 1),
              "rolled rows leave straight from registers");
STATIC_ASSERT(SPLIT_K == 1 || !STORE_THREADS, "the kernel that reduces has no store warps");
STATIC_ASSERT(!WEIGHT_PER_SAMPLE || !SPANS_SAMPLES, "a tile has one set of weights");

#endif
