/* Writes a tensor as a matrix, whose rows are the cells of the sum, [sample][output pixel], and
 * whose columns are [channel][tap]. The rows past the last cell are zeros. The output's gradient is
 * such a tensor too, with one tap.
 *
 * ALONG_CELLS   neighbouring threads take neighbouring cells, and not neighbouring columns
 * DEPTH         how many of the others each thread takes; L1 keeps the lines that it comes back to
 * VECTOR        the neighbours that one thread takes and stores together */
#include "cuda/device/axes.h"
#include "cuda/weight_gradient/kernels/arguments.h"

DEVICE uint32_t load_element(const pt_unfold_args *args, index_t cell, index_t column) {
    place at = {cell, 0, column, {0, 0, 0}};
    bool real = cell < args->cells && column < args->columns;
    UNROLL
    for (int a = 2; a >= FIRST_AXIS; a--) {
        const index_t tap = (index_t)((unsigned)at.channel % axes[a].kernel);
        at.channel = (index_t)((unsigned)at.channel / axes[a].kernel);
        const index_t first = peel(&at.sample, &args->out_size[a]) * (index_t)axes[a].in_stride;
        at.pixel[a] = padded(first + tap * (index_t)axes[a].dilation - (index_t)axes[a].padding,
                             args->in_size[a]);
        real &= within(at.pixel[a], args->in_size[a]);
    }
    return load_bits_if(real, TYPE, args->tensor.data, offset_of(&args->tensor.strides, &at));
}

DEVICE void unfold(const pt_unfold_args *args) {
    index_t first_line = block_index();
    const index_t along =
        (peel(&first_line, &args->line_blocks) * THREADS + thread_index()) * VECTOR;
    if (along >= args->pitch) return;
    first_line *= DEPTH;

    uint32_t bits[DEPTH][VECTOR];
    UNROLL
    for (int i = 0; i < DEPTH * VECTOR; i++) {
        const index_t line = first_line + i / VECTOR, place_in_line = along + i % VECTOR;
        bits[i / VECTOR][i % VECTOR] = ALONG_CELLS ? load_element(args, place_in_line, line)
                                                   : load_element(args, line, place_in_line);
    }
    uint32_t *to = args->matrix + (first_line * (int64_t)args->pitch + along) / VECTOR;
    UNROLL
    for (int i = 0; i < DEPTH; i++)
        if (first_line + i < args->lines)
            to[i * (int64_t)(args->pitch / VECTOR)] =
                VECTOR == 1 ? bits[i][0] : low_halves(bits[i][0], bits[i][VECTOR - 1]);
}

KERNEL(unfold, pt_unfold_args, THREADS, 1)
