/* The GEMM of gemm.cu for channels-last 16-bit tensors on Hopper, with both operands in shared
 * memory. wgmma can transpose those, so tiles are copied as they are, and a tap is an offset in the
 * descriptor.
 *
 * A tile is [plane][position][32 or 64 channels]. An *atom* is one plane of the input at one tap,
 * and an M-tile is one atom or any two. A turn is one box, and a slab sixteen of its cells. Between
 * a turn's MMAs, which are asynchronous, every thread starts its copies for a later turn.
 *
 * ROWS             the vectors of 16 bytes in one position of a plane: for the input, and the
 * output PLANE_VECTORS    the same for a whole plane STAGES, STAGE_VECTORS */
#include "cuda/weight_gradient/kernels/products.h"

#define SLABS (CELLS / 16)
#define OVERLAP (STAGES > 3) /* a turn's MMAs may run on into the next */
#define AHEAD (STAGES - 1 - OVERLAP)

STATIC_ASSERT(HAS_WGMMA &&TYPE != FLOAT32, "only wgmma transposes, and only 16-bit operands");
STATIC_ASSERT(SLABS >= 1 && STAGES >= 3, "a turn has a slab, and a copy a whole turn to land");

TABLE int rows[2] = {ROWS};
TABLE int plane_vectors[2] = {PLANE_VECTORS};

DEVICE int count_planes(int tensor) { return channels_of(tensor) / (8 * rows[tensor]); }
DEVICE int count_atoms(void) { return count_planes(OF_INPUT) * BLOCK_TAPS; }

/* In vectors, from the start of the stage. */
DEVICE int tile_start(int tensor) {
    return tensor == OF_INPUT ? count_planes(OF_OUTPUT) * plane_vectors[OF_OUTPUT] : 0;
}

/* ---- Copies ---- */

/* In a round, each thread takes the same vector of every plane, at one position. */
DEVICE int count_rounds(int tensor) {
    return CEIL_DIV(positions_of(tensor) * rows[tensor], THREADS);
}

DEVICE void copy_round(arguments args, const block *b, const place *box, int stage, int tensor,
                       int round) {
    const unsigned index = round * THREADS + opaque_int(thread_index());
    unsigned position = index / rows[tensor];
    const bool inside = (round + 1) * THREADS <= positions_of(tensor) * rows[tensor] ||
                        position < (unsigned)positions_of(tensor);
    int shift[3] = {0};
    UNROLL
    for (int a = 2; a >= FIRST_AXIS; position /= extent_of(tensor, a--)) {
        const unsigned along = position % extent_of(tensor, a);
        shift[a] = tensor == OF_INPUT ? shift_of(a, along) + b->tap[a] * (int)axes[a].dilation
                                      : (int)along;
    }
    const int channel = (tensor == OF_INPUT ? b->in : b->out) + (int)(index % rows[tensor]) * 8;
    const int64_t channels = tensor == OF_INPUT ? args->in_channels : args->out_channels;
    const int64_t group =
        b->group * (tensor == OF_INPUT ? args->input : args->output).strides.group;
    bool real;
    const char *from = find_pixel(args, tensor, box, (int)position, shift, group + channel, &real);

    /* Planes are whole periods of the swizzle. */
    const int base = vector_address(shared_memory());
    const int vector = swizzled(base + tile_start(tensor) + (int)index, rows[tensor]) - base;
    char *to = shared_memory() + 16 * (stage * STAGE_VECTORS + vector);
    UNROLL
    for (int plane = 0; plane < count_planes(tensor); plane++)
        if (inside)
            start_copy(16, to + 16 * plane * plane_vectors[tensor],
                       (const void *)((uint64_t)from + 16 * plane * rows[tensor]),
                       real && channel + 8 * plane * rows[tensor] < (int)channels);
}

/* Those of a turn's rounds that go with one slab. Past the last box, they copy zeros. */
DEVICE void copy_share(arguments args, const block *b, const place *box, int stage, int slab) {
    const int inputs = count_rounds(OF_INPUT), all = inputs + count_rounds(OF_OUTPUT);
    UNROLL
    for (int j = 0; j < CEIL_DIV(all, SLABS); j++) {
        const int i = slab * CEIL_DIV(all, SLABS) + j;
        if (i < inputs) copy_round(args, b, box, stage, OF_INPUT, i);
        else if (i < all) copy_round(args, b, box, stage, OF_OUTPUT, i - inputs);
    }
}

/* ---- Products ---- */

DEVICE int atom_start(unsigned atom) {
    atom = LESSER(atom, (unsigned)count_atoms() - 1);
    return (int)(atom / BLOCK_TAPS) * plane_vectors[OF_INPUT] +
           tap_position(atom % BLOCK_TAPS) * rows[OF_INPUT];
}

/* The step from a tile's first atom to its second cannot be negative, so some tiles have the two
 * the other way round. Returns a bit for each of those. */
DEVICE unsigned find_tiles(shared_atoms tiles[M_TILES]) {
    const int row = rows[OF_INPUT], each = 8 / row;
    unsigned swapped = 0;
    UNROLL
    for (int m = 0; m < M_TILES; m++) {
        const unsigned atom = (warpgroup_index() * M_TILES + m) * each;
        const int first = atom_start(atom), second = atom_start(atom + each - 1),
                  start = LESSER(first, second);
        const shared_atoms tile = {tile_start(OF_INPUT) + start, row,
                                   GREATER(first, second) - start, cell_position(8) * row};
        tiles[m] = tile;
        swapped |= (unsigned)(second < first) << m;
    }
    return swapped;
}

DEVICE void multiply_slab(const shared_atoms tiles[M_TILES], int stage, int slab,
                          accumulators sums) {
    const int start = vector_address(shared_memory()) + stage * STAGE_VECTORS,
              row = rows[OF_OUTPUT];
    const shared_atoms output = {start + 16 * slab * row, row, plane_vectors[OF_OUTPUT], 8 * row};
    UNROLL
    for (int m = 0; m < M_TILES; m++) {
        shared_atoms input = tiles[m];
        input.start += start + cell_position(16 * slab) * rows[OF_INPUT];
        start_transposed_mma(OPERANDS, sums[m], input, output);
    }
}

DEVICE void store_sums(arguments args, const block *b, unsigned swapped, bool add,
                       accumulators sums) {
    UNROLL
    for (int i = 0; i < 2 * M_TILES; i++) {
        const unsigned row = row_of(opaque_int(thread_index()), i), width = 8 * rows[OF_INPUT];
        const unsigned atom = row / width ^ (swapped >> i / 2 & 1);
        const int in = b->in + (int)(atom / BLOCK_TAPS * width + row % width);
        bool real = atom < (unsigned)count_atoms() && in < args->in_channels;
        int tap = 0;
        UNROLL
        for (int a = FIRST_AXIS; a < 3; a++) {
            const int along = b->tap[a] + tap_along((int)(atom % BLOCK_TAPS), a);
            real &= along < axes[a].kernel;
            tap = tap * (int)axes[a].kernel + along;
        }
        if (real)
            store_row(args, sum_of(args, b->part, b->group, b->out, tap, in), sums, i, 1, 0,
                      (int)args->out_channels - b->out, add);
    }
}

DEVICE void channels_last_gradient(arguments args) {
    const block b = locate_block(args);
    const int turns = (int)args->box_count, parts = (int)args->parts;
    NO_UNROLL
    for (int stage = 0; stage < AHEAD; stage++) {
        const place box = locate_box(args, b.part + stage * parts);
        UNROLL
        for (int slab = 0; slab < SLABS; slab++) copy_share(args, &b, &box, stage, slab);
        commit_copies();
    }
    shared_atoms tiles[M_TILES];
    const unsigned swapped = find_tiles(tiles);

    NO_UNROLL
    for (int turn = b.part, stage = 0; turn < turns;) {
        const bool add = turn > b.part;
        accumulators sums = {{0}};
        pin_sums(sums);
        NO_UNROLL
        for (int i = 0; i < RUN_TURNS && turn < turns; i++, turn += parts) {
            const place later_box = locate_box(args, turn + AHEAD * parts);
            const int later_stage = stage + AHEAD - (stage + AHEAD < STAGES ? 0 : STAGES);
            WAIT_FOR_COPIES(AHEAD - 1);
            fence_async_proxy();
            sync_block();
            begin_mmas();
            UNROLL
            for (int slab = 0; slab < SLABS; slab++) {
                multiply_slab(tiles, stage, slab, sums);
                copy_share(args, &b, &later_box, later_stage, slab);
            }
            commit_mmas();
            commit_copies();
            WAIT_FOR_MMAS(OVERLAP);
            stage = stage + 1 < STAGES ? stage + 1 : 0;
        }
        WAIT_FOR_MMAS(0);
        pin_sums(sums);
        store_sums(args, &b, swapped, add, sums);
    }
    WAIT_FOR_COPIES(0);
}

KERNEL(channels_last_gradient, pt_gradient_args, THREADS, 1)
