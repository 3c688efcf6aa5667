/* Outputs that go through shared memory are numbered, channel by channel, by their position, and a
 * block's tiles take consecutive ranges of positions. Threads scatter their results by position,
 * which interleaves the phases, skips the holes and drops the dead pixels. */
#ifndef PT_POSITIONS_H
#define PT_POSITIONS_H

#include "cuda/tap_gemm/kernels/store.h"

DEVICE int row_position(arguments args, const place *at) {
    const pt_tile_grid *grid = &args->grid;
    return grid->first_position + at->sample * grid->position_strides[0] +
           at->pixel[0] * grid->position_strides[1] + at->pixel[1] * grid->position_strides[2];
}

/* Where a tile's range starts. It also takes the holes up to the next tile's. */
DEVICE int tile_position(arguments args, int tile) {
    const pt_tile_grid *grid = &args->grid;
    if (tile == 0) return 0;
    if (tile == tiles_before(args, (int)grid->strips.value)) return grid->positions;
    const place at = pixel_numbered(args, tile * TILE_PIXELS);
    const int column = GREATER(0, LESSER(column_of(args, &at), (int)grid->width.value));
    return LESSER(row_position(args, &at) + column, grid->positions);
}

/* Whether a thread's j'th result is among positions [from, to). It is at *offset plus its
 * phase_offset. */
DEVICE bool find_in_piece(arguments args, int tile, int j, int from, int to, int *offset) {
    const place at = thread_window(args, tile, j / PHASES);
    const int column = column_of(args, &at), further = phase_offset[j % PHASES];
    *offset = row_position(args, &at) + column - from;
    return within(column + further, args->grid.width.value) & within(*offset + further, to - from);
}

#endif
