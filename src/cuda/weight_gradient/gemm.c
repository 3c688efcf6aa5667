/* Chooses the tiles of kernels/gemm.cu, in closed form, and launches it. */
#include "core/strands.h"
#include "weight_gradient.h"

enum { M_TILE = 64, MOST_M_TILES = 4, MOST_ACCUMULATORS = 64, MOST_WORDS = 512 };

typedef struct tiling {
    const pt_problem *problem;
    int halves; /* elements in a word */
    int columns, channels, warpgroups, m_tiles, blocks_per_sm;

    /* These follow from the box. */
    int box[4], words;
    pt_strands strands[3];
    int64_t positions, channel_pitch, shared_bytes;
    double boxes;
} tiling;

static bool has_narrow_indices(const pt_problem *p) {
    double pixels = (double)p->samples;
    bool narrow = true;
    for (const pt_axis *a = p->axes; a < p->axes + 3; a++) {
        pixels *= (double)a->out_size;
        narrow &= (double)(a->out_size + MOST_WORDS) * (double)a->in_stride + (double)a->in_size +
                      (double)a->kernel * (double)a->dilation + fabs((double)a->padding) <
                  (double)PT_NARROW_LIMIT;
    }
    return narrow && 2 * pixels < (double)PT_NARROW_LIMIT;
}

static int64_t even_share(int64_t total, int64_t most) {
    return pt_ceil_div(total, pt_ceil_div(total, most));
}

/* Taps share their input, so the least is loaded for the products if there are more rows than
 * columns. False if one channel's taps are more than a block has rows. */
static bool choose_block(tiling *t) {
    const pt_problem *p = t->problem;
    const int64_t taps = pt_all_taps(p);
    for (int widest = taps < 3 ? 128 : 64; widest >= 32; widest /= 2) {
        t->columns = (int)pt_round_up(even_share(p->out_channels, widest), 8);
        const int64_t most = 2 * pt_lesser(2 * MOST_ACCUMULATORS / t->columns, MOST_M_TILES);
        if (taps > most * M_TILE) continue;
        t->channels = (int)even_share(p->in_channels, most * M_TILE / taps);
        const int m_tiles = (int)pt_ceil_div(t->channels * taps, M_TILE);
        t->warpgroups = m_tiles > 1 ? 2 : 1;
        t->m_tiles = (int)pt_ceil_div(m_tiles, t->warpgroups);
        t->blocks_per_sm = 4 / t->warpgroups;
        return true;
    }
    return false;
}

static int slab_pitch(const tiling *t) { return 8 * t->columns + 8; }

static void measure_box(tiling *t) {
    t->words = t->box[0] * t->box[1] * t->box[2] * t->box[3];
    t->positions = t->box[0];
    t->boxes = (double)pt_ceil_div(t->problem->samples, t->box[0]);
    for (int a = 0; a < 3; a++) {
        const pt_axis *axis = &t->problem->axes[a];
        t->strands[a] = pt_strands_of(axis, axis->kernel, t->box[1 + a]);
        t->positions *= t->strands[a].count * t->strands[a].length;
        t->boxes *= (double)pt_ceil_div(axis->out_size, t->box[1 + a]);
    }
    t->channel_pitch = pt_round_up(t->positions + 4, 8) - 4;
    t->shared_bytes = 4 * ((int64_t)t->words / 8 * slab_pitch(t) + t->channels * t->channel_pitch) +
                      (t->words + t->positions) * 8 * t->halves;
}

/* The words that a tile of channels loads in all. A short line wastes most of its sectors. */
static double traffic(const tiling *t) {
    enum { LINE_OVERHEAD = 8 };
    return t->boxes * (double)((int64_t)t->columns * t->words + t->channels * t->positions) *
           (1 + (double)LINE_OVERHEAD / t->box[3]);
}

/* Doubles the box along whichever dimension loads least, for as long as it fits. */
static bool choose_box(tiling *t, const pt_gpu *gpu) {
    enum { RESERVED = 1024 };
    const int64_t budget = pt_lesser(gpu->shared_per_block,
                                     gpu->shared_per_multiprocessor / t->blocks_per_sm - RESERVED);
    t->box[0] = t->box[1] = t->box[2] = t->box[3] = 1;
    measure_box(t);
    while (t->words < MOST_WORDS && (t->words < 8 || t->boxes > t->halves)) {
        tiling best = {0};
        for (int dim = 3; dim >= 0; dim--) {
            if (dim > 0 && t->box[dim] >= pt_summed_size(t->problem, dim)) continue;
            tiling larger = *t;
            larger.box[dim] *= 2;
            measure_box(&larger);
            if (larger.shared_bytes <= budget && (!best.words || traffic(&larger) < traffic(&best)))
                best = larger;
        }
        if (!best.words) break;
        *t = best;
    }
    return t->words >= 8;
}

/* A warp takes 32 pixels of a channel, or else two pixels of 16 channels. */
static int channel_lanes(int threads, int channels, bool channels_last) {
    int lanes = 1;
    while (lanes < pt_lesser(channels, channels_last ? 16 : threads / 32)) lanes *= 2;
    return lanes;
}

static void define_tiles(pt_prelude *prelude, const tiling *t) {
    const pt_problem *p = t->problem;
    const int threads = 128 * t->warpgroups;
    const int last[2] = {p->in_channels > 1 &&
                         p->input.channel<p->input.axis[2], p->out_channels> 1 &&
                         p->output.channel < p->output.axis[2]};
    const int lanes[2] = {channel_lanes(threads, t->channels, last[0]),
                          channel_lanes(threads, t->columns, last[1])};
    pt_define_list(prelude, "BOX", t->box, 4);
    pt_write(&prelude->text, "#define BLOCK 1, %d, %d, {%d, %d, %d}\n#define STRANDS", t->columns,
             t->channels, (int)p->axes[0].kernel, (int)p->axes[1].kernel, (int)p->axes[2].kernel);
    for (const pt_strands *s = t->strands; s < t->strands + 3; s++)
        pt_write(&prelude->text, " {%d, %d, %d},", (int)s->count, (int)s->length, (int)s->hop);
    pt_write(&prelude->text, "\n");
    pt_define(prelude, "WORDS", t->words);
    pt_define(prelude, "POSITIONS", t->positions);
    pt_define(prelude, "CHANNEL_PITCH", t->channel_pitch);
    pt_define(prelude, "SLAB_PITCH", slab_pitch(t));
    pt_define_list(prelude, "CHANNEL_LANES", lanes, 2);
    pt_define_list(prelude, "CHANNELS_LAST", last, 2);
    pt_define(prelude, "M_TILES", t->m_tiles);
    pt_define(prelude, "BLOCKS_PER_SM", t->blocks_per_sm);
}

const char *pt_describe_gradient_gemm(pt_gradient_launch *g) {
    const pt_problem *p = g->problem;
    const pt_gpu *gpu = g->program->gpu;
    tiling t = {p, 4 / (int)pt_dtype_bytes(p->dtype), .columns = 0};
    if (p->in_channels * p->out_channels <= 2 || !has_narrow_indices(p) || !choose_block(&t) ||
        !choose_box(&t, gpu))
        return NULL;

    /* Tensor cores truncate as they add, but so few products keep within the looser bounds. */
    enum { MOST_PRODUCTS = 512 };
    const bool tensor_cores = p->dtype != POLYTAP_FLOAT32 || p->math == POLYTAP_MATH_TF32;
    const int run_turns = (tensor_cores ? 8 * MOST_PRODUCTS : PT_LONGEST_SUM) / t.words;

    pt_gradient_args *args = &g->args;
    args->in_blocks = pt_divisor_of(pt_ceil_div(p->in_channels, t.channels));
    args->out_blocks = pt_divisor_of(pt_ceil_div(p->out_channels, t.columns));
    args->group_blocks = pt_divisor_of(p->groups);
    const int64_t blocks = args->in_blocks.value * args->out_blocks.value * p->groups;
    const int64_t turns = pt_ceil_div(pt_cut_into_boxes(g, t.box), t.halves);
    const int64_t at_once = (int64_t)t.blocks_per_sm * gpu->multiprocessors;
    args->parts = pt_greater(pt_lesser(at_once / blocks, turns),
                             pt_ceil_div(turns, (int64_t)run_turns * PT_LONGEST_SUM));
    if (args->parts > INT32_MAX / blocks) return NULL;
    g->launch->blocks = blocks * args->parts;
    g->launch->shared_bytes = (int)t.shared_bytes;

    pt_begin_gradient_prelude(g, 128 * t.warpgroups, false);
    define_tiles(&g->prelude, &t);
    pt_define(&g->prelude, "TENSOR_CORES", tensor_cores);
    pt_define(&g->prelude, "RUN_TURNS", run_turns);
    pt_define_mma(&g->prelude, gpu, t.columns);
    pt_end_prelude(&g->prelude, "cuda/weight_gradient/kernels/gemm.cu");
    pt_write(&g->program->explanation,
             "kernel: weight gradient on %s\ntiles: %d input by %d output channels; boxes of "
             "%dx%dx%dx%d\n",
             !tensor_cores ? "FMAs"
             : gpu->wgmma  ? "wgmma"
                           : "mma.sync",
             t.channels, t.columns, t.box[0], t.box[1], t.box[2], t.box[3]);
    return "pt_gradient_gemm";
}
