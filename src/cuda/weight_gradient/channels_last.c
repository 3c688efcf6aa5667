/* Chooses the tiles of kernels/channels_last.cu, and launches it. */
#include "tiling.h"

typedef pt_gradient_tiling tiling;

enum { SLAB = 16, MOST_CELLS = 256, FEWEST_STAGES = 3, MOST_STAGES = 6, SWIZZLE_PERIOD = 64 };

static int planes_of(const tiling *t, int tensor) {
    return t->channels[tensor] / (8 * t->rows[tensor]);
}

/* False if too few stages fit. */
static bool measure_stage(tiling *t) {
    pt_measure_box(t);
    t->stage_vectors = 0;
    for (int tensor = PT_OF_INPUT; tensor <= PT_OF_OUTPUT; tensor++) {
        const int64_t positions = tensor == PT_OF_INPUT ? t->positions : t->cells;
        t->plane_vectors[tensor] = pt_round_up(positions * t->rows[tensor], SWIZZLE_PERIOD);
        t->stage_vectors += planes_of(t, tensor) * t->plane_vectors[tensor];
    }
    t->stages = (int)pt_lesser(t->gpu->shared_per_block / 16 / t->stage_vectors, MOST_STAGES);
    return t->stages >= FEWEST_STAGES;
}

/* A narrow MMA waits for its operands to come from shared memory. At a long stride, the input's
 * pixels lie far apart, and take about twice as long to copy. */
static double turn_cycles(const tiling *t) {
    enum { BYTES_A_CYCLE = 32, BARRIER = 150, DRAIN = 250 };
    const double mma = fmax(0.6 * t->columns, 17 + 0.3 * t->columns);
    const double products = mma * t->consumers * t->m_tiles * t->cells / SLAB;
    const bool strided = t->problem->axes[2].in_stride > 2;
    const int64_t inputs = planes_of(t, PT_OF_INPUT) * t->plane_vectors[PT_OF_INPUT];
    const double copies = 16.0 * (double)(t->stage_vectors + strided * inputs) / BYTES_A_CYCLE;
    return fmax(products, copies) + fmin(products, copies) / 6 + BARRIER +
           (t->stages > 3 ? 0 : DRAIN);
}

/* Doubles the box along whichever dimension is fastest. Eight cells of a row are an MMA's least. */
static bool choose_box(tiling *t) {
    t->box[0] = t->box[1] = t->box[2] = 1, t->box[3] = 8;
    if (!measure_stage(t)) return false;
    while (t->cells < MOST_CELLS && (t->cells < SLAB || pt_has_turns_to_spare(t, 4 * SLAB))) {
        double least = t->cells < SLAB ? INFINITY : t->boxes * turn_cycles(t);
        tiling best = *t;
        for (int dim = 3; dim >= 0; dim--) {
            tiling larger = *t;
            larger.box[dim] *= 2;
            if (!measure_stage(&larger) || larger.boxes * turn_cycles(&larger) >= least) continue;
            least = larger.boxes * turn_cycles(&larger);
            best = larger;
        }
        if (best.cells == t->cells) break;
        *t = best;
    }
    return t->cells >= SLAB;
}

/* Given the channels and the taps, tries two warpgroups and three. */
static void try_block(tiling t, tiling *best) {
    static const int most_accumulators[] = {[2] = 192, [3] = 128};
    const int rows = t.channels[PT_OF_INPUT] * t.taps[0] * t.taps[1] * t.taps[2];
    for (int tensor = PT_OF_INPUT; tensor <= PT_OF_OUTPUT; tensor++)
        t.rows[tensor] = t.channels[tensor] % 64 == 0 ? 8 : 4;
    pt_count_blocks(&t);
    for (t.consumers = 2; t.consumers <= 3; t.consumers++) {
        t.m_tiles = (int)pt_ceil_div(rows, (int64_t)PT_M_TILE * t.consumers);
        if (t.m_tiles > 8 || t.m_tiles * t.columns / 2 > most_accumulators[t.consumers] ||
            !choose_box(&t))
            continue;
        pt_choose_parts(&t, turn_cycles(&t), SLAB);
        if (t.cycles < best->cycles) *best = t;
    }
}

/* A block takes all the taps of the later axes, a share of one axis's, and one of each before. */
static void try_taps(tiling t, tiling *best) {
    enum { MOST_TAPS = 32 };
    t.taps[0] = t.taps[1] = t.taps[2] = 1;
    try_block(t, best);
    for (int a = 2, later = 1; a >= 0; later *= t.taps[a--]) {
        const int64_t kernel = t.problem->axes[a].kernel;
        for (int taps = 2; taps <= pt_lesser(kernel, MOST_TAPS / later); taps++) {
            if (pt_even_share(kernel, taps, 1) != taps) continue;
            t.taps[a] = taps;
            try_block(t, best);
        }
        if (t.taps[a] < kernel) return;
    }
}

bool pt_tile_channels_last_gradient(const pt_gpu *gpu, const pt_problem *p, tiling *best) {
    enum { PLANE = 32, WIDEST = 256 };
    if (!gpu->wgmma || p->dtype == POLYTAP_FLOAT32 || !pt_has_narrow_indices(p) ||
        !pt_loads_are_aligned(p, PT_OF_INPUT, false, 8) ||
        !pt_loads_are_aligned(p, PT_OF_OUTPUT, false, 8))
        return false;
    tiling t = {p, gpu, .tensor_cores = true, .halves = 1, .cycles = INFINITY};
    *best = t;
    for (int outs = PLANE; outs <= WIDEST; outs += PLANE)
        for (int ins = PLANE; ins <= WIDEST; ins += PLANE) {
            if (pt_even_share(p->out_channels, outs, PLANE) != outs ||
                pt_even_share(p->in_channels, ins, PLANE) != ins)
                continue;
            t.channels[PT_OF_INPUT] = ins;
            t.channels[PT_OF_OUTPUT] = t.columns = outs;
            try_taps(t, best);
        }
    return best->parts > 0;
}

const char *pt_describe_channels_last_gradient(pt_gradient_launch *g, const tiling *t) {
    pt_prelude *prelude = &g->prelude;
    pt_describe_products(g, t, 128 * t->consumers, "wgmma, from channels-last tiles");
    g->launch->shared_bytes = 16 * t->stages * (int)t->stage_vectors;
    pt_define_list(prelude, "ROWS", t->rows, 2);
    pt_write(&prelude->text, "#define PLANE_VECTORS %d, %d\n", (int)t->plane_vectors[0],
             (int)t->plane_vectors[1]);
    pt_define(prelude, "STAGES", t->stages);
    pt_define(prelude, "STAGE_VECTORS", t->stage_vectors);
    pt_end_prelude(prelude, "cuda/weight_gradient/kernels/channels_last.cu");
    pt_write(&g->program->explanation,
             "warpgroups: %d multiply %d tiles each, of %dx%dx%d taps; %d stages\n", t->consumers,
             t->m_tiles, t->taps[0], t->taps[1], t->taps[2], t->stages);
    return "pt_channels_last_gradient";
}
