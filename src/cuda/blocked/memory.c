#include "memory.h"

/* ---- Chunks and stages ---- */

typedef struct cut {
    int planes, stage_bytes; /* at most */
} cut;

/* Whether one tap of a row is work enough for a stage. Unrolling the stages would then gain
 * nothing, and take the compiler up to twice as long. */
static bool is_long_tap(const pt_blocked_tiling *t) {
    enum { LONG = 2048 }; /* 512 cycles of wgmma */
    return t->flat && !t->keeps_weights && t->patches * t->columns * t->convs->chunk_planes >= LONG;
}

/* With wgmma, a slab's stages may differ in length only if their loop is unrolled. With mma.sync a
 * stage is too much code to unroll, and is kept short. */
static void cut_sum(pt_blocked_tiling *t, const pt_gpu *gpu, int c, cut most) {
    enum { WGMMA_TAPS = 27, MMA_SYNC_TAPS = 4 };
    pt_blocked_conv *conv = &t->convs[c];
    const int vector = pt_blocked_vector(t->problems[0]), taps = pt_blocked_slab_taps(conv);
    const int planes =
        c ? t->columns / vector : 2 * (int)pt_ceil_div(conv->in_channels, 2 * (int64_t)vector);
    conv->chunk_planes = (int)pt_gcd(planes, most.planes);
    conv->chunks = planes / conv->chunk_planes;

    const int fitting = most.stage_bytes / (16 * t->columns * conv->chunk_planes);
    const int64_t longest =
        pt_greater(pt_lesser(fitting, gpu->wgmma ? WGMMA_TAPS : MMA_SYNC_TAPS), 1);
    if (c == 0 && is_long_tap(t)) t->unrolls = false;
    conv->stage_taps = t->unrolls || !gpu->wgmma
                           ? (int)pt_ceil_div(taps, pt_ceil_div(taps, longest))
                           : pt_largest_divisor(taps, longest);
}

/* Slabs are skipped by moving on in the ring, so weights that are kept have only one. */
static void cut_sums(pt_blocked_tiling *t, const pt_gpu *gpu, cut most) {
    enum { MOST_UNROLLED = 27 }; /* taps */
    pt_blocked_conv *first = t->convs, *second = t->convs + 1;
    const bool skips = t->count == 1 && !t->keeps_weights &&
                       t->problems[0]->padding_mode == PT_PAD_ZEROS &&
                       pt_blocked_taps(first) > first->axes[0].taps;
    first->slabs = skips ? first->axes[0].taps : 1;
    second->slabs = 1;
    t->unrolls = gpu->wgmma && pt_blocked_slab_taps(first) <= MOST_UNROLLED &&
                 pt_blocked_slab_taps(second) <= MOST_UNROLLED;

    int64_t swizzle = 128; /* bytes, after which it repeats */
    t->slot_bytes = t->tile_stages = 0;
    t->buffer_bytes = 1;
    for (int c = 0; c < t->count; c++) {
        cut_sum(t, gpu, c, most);
        const pt_blocked_conv *conv = &t->convs[c];
        const int64_t row = 16 * (int64_t)conv->chunk_planes;
        const int rounds = c ? conv->column_tiles : t->rounds;
        t->slot_bytes = (int)pt_greater(t->slot_bytes, row * conv->stage_taps * t->columns);
        t->buffer_bytes = (int)pt_greater(t->buffer_bytes, row * pt_blocked_pixels(conv));
        t->tile_stages += rounds * conv->chunks * conv->slabs * pt_blocked_stages(conv);
        swizzle = pt_greater(swizzle, 8 * row);
    }
    t->buffer_bytes = (int)pt_round_up(t->buffer_bytes, swizzle);
}

/* ---- Shared memory ---- */

static bool fits(pt_blocked_tiling *t, int buffers, int slots, int budget) {
    const int64_t bytes = (int64_t)buffers * t->buffer_bytes +
                          (int64_t)slots * (t->slot_bytes + 8) +
                          4 * (int64_t)t->table_rows * t->columns;
    if (bytes > budget) return false;
    t->buffers = buffers, t->slots = slots, t->shared_bytes = (int)bytes;
    return true;
}

/* Gives each ring the least that it needs, and what is left over to the two in turn.
 *
 * A stage in flight holds a slot. If it is a whole chunk it holds a buffer too, and then it is
 * better to leave the gap between stages to another block. */
static bool share_out(pt_blocked_tiling *t, const pt_gpu *gpu, cut longest, bool keeps) {
    enum { RESERVED = 1024, MOST_SLOTS = 8, MOST_KEPT = 32, BYTES_AHEAD = 32 << 10 };
    const int budget = (int)pt_lesser(gpu->shared_per_block,
                                      gpu->shared_per_multiprocessor / t->blocks_per_sm - RESERVED);
    t->keeps_weights = keeps;
    cut_sums(t, gpu, longest);
    const int chunks = (int)pt_greater(t->convs[0].chunks, t->convs[1].chunks);
    const bool short_chunks = pt_blocked_stages(t->convs) == 1 && !t->holds_input;
    t->in_flight = gpu->wgmma && (!short_chunks || t->blocks_per_sm == 1);
    const int streaming = 2 + (short_chunks && t->in_flight);
    const int least = t->holds_input ? chunks : (int)pt_lesser(chunks, streaming);
    const int most =
        least + (int)pt_ceil_div((int64_t)BYTES_AHEAD * t->warpgroups, t->buffer_bytes);

    if (keeps && t->tile_stages > MOST_KEPT) return false;
    if (!fits(t, least, keeps ? t->tile_stages : 2 + gpu->wgmma, budget)) return false;
    for (bool grows = true; grows;) {
        grows = short_chunks && t->buffers < most && fits(t, t->buffers + 1, t->slots, budget);
        grows |= !keeps && t->slots < MOST_SLOTS && fits(t, t->buffers, t->slots + 1, budget);
        grows |= !short_chunks && t->buffers < most && fits(t, t->buffers + 1, t->slots, budget);
    }
    t->later_chunks = t->buffers - least;
    return true;
}

/* Each stage costs a barrier, so stages are as long as fit. A third block is not worth a ring too
 * short to cover L2's latency. */
static bool plan_ring(pt_blocked_tiling *t, const pt_gpu *gpu, int planes) {
    enum { SHORT_RING = 32 << 10 };
    const bool crowded = t->blocks_per_sm > 2;
    for (int kilobytes = 18; kilobytes >= (crowded ? 12 : 6); kilobytes -= 6)
        if (share_out(t, gpu, (cut){planes, kilobytes << 10}, false))
            return !crowded || !gpu->wgmma || t->slots * t->slot_bytes >= SHORT_RING;
    return false;
}

/* Weights that stay for good are worth all but two of the blocks that the registers allow. Short
 * chunks are worth a second block; but with mma.sync, only if there are many tiles and the loader
 * has little to do. */
static bool plan_memory(pt_blocked_tiling *t, const pt_gpu *gpu) {
    enum { REGISTERS = 65536, FOR_EACH_PATCH = 32, MOST_BLOCKS = 4, WHOLE = 8 };
    const int registers = (int)pt_lesser(
        t->patches * t->columns / 2 + FOR_EACH_PATCH * pt_greater(t->patches, 2), 256);
    const bool many = t->work > 2 * (int64_t)gpu->multiprocessors;
    const int most =
        (int)pt_lesser(REGISTERS / (registers * 128 * t->warpgroups), many ? MOST_BLOCKS : 2);
    const bool same_rounds = t->count == 2 || !t->holds_input; /* at every size */
    for (t->blocks_per_sm = most; same_rounds && t->blocks_per_sm >= pt_lesser(most, 2);
         t->blocks_per_sm--)
        if (share_out(t, gpu, (cut){WHOLE, INT32_MAX}, true)) return true;

    const bool halves = gpu->wgmma || (many && !pt_has_costly_loader(t->problems[0]));
    for (t->blocks_per_sm = most; t->blocks_per_sm > 0; t->blocks_per_sm--) {
        const int fewest = t->blocks_per_sm == 1 ? 2 : t->blocks_per_sm == 2 && halves ? 4 : WHOLE;
        for (int planes = WHOLE; planes >= fewest; planes /= 2)
            if (plan_ring(t, gpu, planes)) return true;
    }
    return false;
}

/* ---- Blocks ---- */

/* A block that can hold all of its input takes several tiles of columns, while enough work remains
 * to share evenly. */
static void choose_rounds(pt_blocked_tiling *t, const pt_gpu *gpu) {
    enum { ENOUGH = 8 }; /* tiles for each multiprocessor */
    const int rounds =
        pt_largest_divisor(t->convs->column_tiles, t->work / ENOUGH / gpu->multiprocessors);
    if (rounds == 1 || t->statistic.kind == PT_MOMENTS) return;
    pt_blocked_tiling holding = *t;
    holding.rounds = rounds, holding.holds_input = true;
    if (plan_memory(&holding, gpu) && holding.blocks_per_sm == t->blocks_per_sm &&
        holding.convs->chunk_planes == t->convs->chunk_planes)
        *t = holding;
}

/* Each section and block of columns has a team of walkers. If equal teams cannot nearly fill the
 * GPU at once, they come in several waves. */
static void choose_walkers(pt_blocked_tiling *t, const pt_gpu *gpu) {
    enum { WAVES = 4 };
    t->sections = t->statistic.kind == PT_MOMENTS ? (int)t->samples : 1;
    const int64_t places = (int64_t)t->blocks_per_sm * gpu->multiprocessors;
    const int64_t teams = (int64_t)t->sections * (t->convs->column_tiles / t->rounds);
    const bool fills = 8 * (places % teams) <= places;
    t->walkers = (int)pt_lesser(t->tile_count / t->sections,
                                fills ? places / teams : pt_ceil_div(WAVES * places, teams));
}

bool pt_plan_blocks(pt_blocked_tiling *t, const pt_gpu *gpu) {
    t->rounds = 1, t->holds_input = t->count == 2;
    if (!plan_memory(t, gpu)) return false;
    choose_rounds(t, gpu);
    choose_walkers(t, gpu);
    return pt_ceil_div(t->tile_count / t->sections, t->walkers) * t->tile_stages < PT_NARROW_LIMIT;
}
