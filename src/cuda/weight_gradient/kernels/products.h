/* What the two GEMM kernels share: where a tap lies in the input's tile, and the accumulators.
 *
 * One channel of the input's tile is [sample][position on each axis], where a position is a strand
 * and a place in it; see core/strands.h. One of the output's is [sample][pixel on each axis].
 *
 * STRANDS            their count, length and hop on each axis
 * CELLS, POSITIONS   of one channel: in the output's tile, and in the input's
 * NEAR               32 bits reach every element of both tensors
 * M_TILES            of 64 rows, in each warpgroup that multiplies
 * RUN_TURNS          summed in registers, before they are added to the part's sums in memory */
#ifndef PT_GRADIENT_PRODUCTS_H
#define PT_GRADIENT_PRODUCTS_H

#include "cuda/weight_gradient/kernels/blocks.h"

#define OPERANDS (TYPE == FLOAT32 ? OF_TF32 : TYPE == FLOAT16 ? OF_FLOAT16 : OF_BFLOAT16)
#define BLOCK_TAPS (block_size.taps[0] * block_size.taps[1] * block_size.taps[2])

STATIC_ASSERT(CELLS >= 8 && (CELLS & (CELLS - 1)) == 0, "a cell's position is a sum over its bits");

#if NEAR
typedef uint32_t offset_t;
#else
typedef uint64_t offset_t;
#endif

enum { OF_INPUT, OF_OUTPUT };

TABLE struct { int count, length, hop; } strands[3] = {STRANDS};

DEVICE int channels_of(int tensor) { return tensor == OF_INPUT ? block_size.ins : block_size.outs; }
DEVICE int positions_of(int tensor) { return tensor == OF_INPUT ? POSITIONS : CELLS; }

DEVICE int extent_of(int tensor, int a) {
    return tensor == OF_INPUT ? strands[a].count * strands[a].length : box_size[1 + a];
}

/* How many inputs a position lies past the one under the box's first pixel and the first tap. */
DEVICE int shift_of(int a, unsigned position) {
    const unsigned strand = strands[a].count > 1 ? position / strands[a].length : 0;
    return (int)(position - strand * strands[a].length) * (int)axes[a].in_stride +
           (int)strand * (int)axes[a].dilation;
}

/* The position of a tap's input, for the box's first cell. */
DEVICE int tap_position(unsigned tap) {
    int position = 0;
    UNROLL
    for (int a = 2, pitch = 1; a >= FIRST_AXIS; pitch *= extent_of(OF_INPUT, a--)) {
        const unsigned j = tap % block_size.taps[a];
        tap /= block_size.taps[a];
        position += (int)(j % strands[a].count * strands[a].length +
                          j / strands[a].count * strands[a].hop) *
                    pitch;
    }
    return position;
}

/* And how much further on it is for another cell. */
DEVICE int cell_position(unsigned cell) {
    int position = 0, pitch = 1;
    UNROLL
    for (int a = 2; a >= FIRST_AXIS; pitch *= extent_of(OF_INPUT, a--)) {
        position += (int)(cell % box_size[1 + a]) * pitch;
        cell /= box_size[1 + a];
    }
    return position + (int)cell * pitch;
}

/* The address of a pixel, `shift` on from a box's first, whose channel is `start` elements in. */
DEVICE const char *find_pixel(arguments args, int tensor, const place *box, int sample,
                              const int shift[3], int64_t start, bool *real) {
    const pt_view *view = tensor == OF_INPUT ? &args->input : &args->output;
    const int64_t *size = tensor == OF_INPUT ? args->in_size : args->out_size;
    sample = box->sample + (box_size[0] > 1 ? sample : 0);
    offset_t offset = (offset_t)start + (offset_t)sample * (offset_t)view->strides.sample;
    *real = within(sample, args->samples);
    UNROLL
    for (int a = FIRST_AXIS; a < 3; a++) {
        const index_t pixel = tensor == OF_INPUT ? input_under(args, a, box->pixel[a], shift[a])
                                                 : box->pixel[a] + shift[a];
        *real &= within(pixel, size[a]);
        offset += (offset_t)pixel * (offset_t)view->strides.axis[a];
    }
    return (const char *)((uint64_t)view->data + (uint64_t)offset * BYTES_OF(TYPE));
}

/* ---- Accumulators ---- */

typedef float accumulators[M_TILES][MMA_COLUMNS / 2];

/* A thread has two rows of each M-tile; see device/mma.h. */
DEVICE unsigned row_of(unsigned thread, int i) {
    return ((thread / 128 * M_TILES + i / 2) * 4 + thread / 32 % 4) * 16 + i % 2 * 8 +
           thread % 32 / 4;
}

DEVICE void pin_sums(accumulators sums) {
    UNROLL
    for (int i = 0; i < M_TILES * MMA_COLUMNS / 2; i++)
        pin_accumulator(&sums[i / (MMA_COLUMNS / 2)][i % (MMA_COLUMNS / 2)]);
}

/* Stores the thread's row i, for the block's output channels from `first` up to `end`. The columns
 * are ordered [channel % dealt][channel / dealt]. Only this thread ever touches these sums, so it
 * may add to them without atomics. */
DEVICE void store_row(arguments args, float *to, accumulators sums, int i, int dealt, int first,
                      int end, bool add) {
    enum { COLUMNS = MMA_COLUMNS / 4, AT_ONCE = LESSER(COLUMNS, 8) };
    const int64_t pitch = axes[0].kernel * axes[1].kernel * axes[2].kernel * args->in_channels;
    const unsigned each = MMA_COLUMNS / dealt;
    UNROLL
    for (int start = 0; start < COLUMNS; start += AT_ONCE) {
        const unsigned quad = opaque_int(thread_index()) % 4U;
        float *places[AT_ONCE], earlier[AT_ONCE];
        bool own[AT_ONCE];
        UNROLL
        for (int j = 0, c = start; j < LESSER(AT_ONCE, COLUMNS - start); j++, c++) {
            const unsigned column = c / 2 * 8 + quad * 2 + c % 2;
            const int out = (int)(dealt > 1 ? column % each * dealt + column / each : column);
            own[j] = out >= first && out < end;
            places[j] = to + out * pitch;
            earlier[j] = own[j] && add ? *places[j] : 0;
        }
        UNROLL
        for (int j = 0, c = start; j < LESSER(AT_ONCE, COLUMNS - start); j++, c++)
            if (own[j]) *places[j] = earlier[j] + sums[i / 2][c / 2 * 4 + i % 2 * 2 + c % 2];
    }
}

#endif
