/* A map or a pool whose output lies along loop 0, while the STAGED tensors lie along loop 1. A
 * block takes a tile of the two loops. It reads those tensors along loop 1 into shared memory, and
 * then makes the output along loop 0. */
#include "cuda/pass/kernels/map.h"

enum { ROUNDS = PT_TILE_CELLS / VECTOR / THREADS }; /* a thread's vectors, in each direction */

enum { VECTOR_SHIFT = VECTOR == 8 ? 3 : 2 };

/* Cell (x, y) of a tensor's tile, where x is along loop 0. The two gaps spread a warp over all the
 * banks: the first when its vectors lie along x, and the second when they lie along y. */
DEVICE float *staged_cell(arguments args, int tensor, int x, int y) {
    int earlier = 0;
    EACH_TENSOR_IN(STAGED, t) earlier += t < tensor;
    const unsigned cell = (y << args->tile_shift) + x;
    const int gap = CEIL_DIV(VECTOR << args->tile_shift, 128);
    return (float *)shared_memory() + earlier * PT_TILE_FLOATS + cell + cell / 32 +
           (unsigned)y / VECTOR * gap;
}

/* One of a thread's vectors. It starts at cell (x, y) of the tile. */
typedef struct spot {
    int x, y;
    bool real;
    position p;
    cells c;
} spot;

DEVICE spot spot_of(arguments args, const position *corner, int along, int round) {
    const int n = round * THREADS + thread_index();
    const int side_shift = along == 0 ? args->tile_shift : PT_TILE_SHIFT - args->tile_shift;
    const int line = n >> (side_shift - VECTOR_SHIFT);
    const int number = n - (line << (side_shift - VECTOR_SHIFT));
    const int spacing = along == 0 ? args->spacing : 1;
    const int first = spacing == 1 ? number * VECTOR : number;

    spot s;
    s.x = along == 0 ? first : line;
    s.y = along == 0 ? line : first;
    s.p = *corner;
    s.p.at[0] += s.x;
    s.p.at[1] += s.y;
    s.real = s.p.at[0] < size_of(args, 0) && s.p.at[1] < size_of(args, 1);
    s.c = cells_from(s.p.at[along], spacing, size_of(args, along));
    return s;
}

DEVICE void stage_tile(arguments args, const position *corner) {
    const unsigned gathered = MAPPED ? STAGED & 1 << INPUT : 0;
    packed fetched[ROUNDS][TENSORS];
    UNROLL
    for (int round = 0; round < ROUNDS; round++) {
        const spot s = spot_of(args, corner, 1, round);
        if (s.real) fetch_tensors(args, STAGED & ~gathered, &s.p, 1, &s.c, fetched[round]);
    }
    UNROLL
    for (int round = 0; round < ROUNDS; round++) {
        const spot s = spot_of(args, corner, 1, round);
        if (!s.real) continue;
        vector held[TENSORS];
        if (gathered) held[INPUT] = gather(args, &s.p, 1, &s.c);
        unpack_tensors(STAGED & ~gathered, 1, fetched[round], held);
        EACH_TENSOR_IN(STAGED, t) EACH_CELL(i) * staged_cell(args, t, s.x, s.y + i) = held[t].at[i];
    }
}

DEVICE void pass_transpose(arguments args) {
    position corner;
    locate(args, block_index(), 0, RANK, &corner);
    corner.at[0] <<= args->tile_shift;
    corner.at[1] *= PT_TILE_CELLS >> args->tile_shift;
    stage_tile(args, &corner);
    sync_block();

    NO_UNROLL
    for (int round = 0; round < ROUNDS; round++) {
        const spot s = spot_of(args, &corner, 0, round);
        if (!s.real) continue;
        vector held[TENSORS];
        EACH_TENSOR_IN(STAGED, t)
        EACH_CELL(i) held[t].at[i] = *staged_cell(args, t, s.x + i * args->spacing, s.y);
        write_output(args, &s.p, &s.c, held);
    }
}

KERNEL(pass_transpose, pt_pass_args, THREADS, 2)
