/* Launches kernels/gemm.cu. */
#include "tiling.h"

/* A piece fills 32 registers of each lane, with as many channels as it can: positions cost more.
 * Eight lanes read a whole cache line of a pixel, but their stores meet in the banks. That pays
 * only where no two taps share an input, and loading is most of the work. */
static void define_pieces(pt_prelude *prelude, const pt_gradient_tiling *t) {
    enum { MOST_POSITIONS = 4 };
    const int most_lanes = t->positions == t->cells * pt_all_taps(t->problem) ? 8 : 4;
    pt_write(&prelude->text, "#define PAIRS %d, %d\n#define PIECES", t->pairs[0], t->pairs[1]);
    for (int tensor = PT_OF_INPUT; tensor <= PT_OF_OUTPUT; tensor++) {
        const int vectors = t->channels[tensor] / t->vectors[tensor];
        const int loads = (t->vectors[tensor] > 1 ? 8 : 32) / t->halves;
        int lanes = 1;
        while (t->vectors[tensor] > 1 && lanes < most_lanes && vectors % (2 * lanes) == 0)
            lanes *= 2;
        int64_t deep = pt_ceil_div(vectors / lanes, pt_ceil_div(vectors / lanes, loads));
        if (tensor == PT_OF_OUTPUT && t->vectors[tensor] == 1 && deep < vectors)
            deep = pt_round_up(deep, 8);
        const int64_t positions =
            (tensor == PT_OF_INPUT ? t->positions : t->cells) >> t->pairs[tensor];
        const int64_t wide =
            pt_lesser(pt_lesser(loads / deep, MOST_POSITIONS), pt_ceil_div(positions, 32 / lanes));
        pt_write(&prelude->text, " {%d, %d, %d},", lanes, (int)deep, (int)wide);
    }
    pt_write(&prelude->text, "\n");
}

const char *pt_describe_gradient_gemm(pt_gradient_launch *g, const pt_gradient_tiling *t) {
    pt_prelude *prelude = &g->prelude;
    pt_describe_products(g, t, 128 * (t->consumers + t->producers),
                         !t->tensor_cores ? "FMAs"
                         : t->gpu->wgmma  ? "wgmma"
                                          : "mma.sync");
    g->launch->shared_bytes = 2 * 4 * (int)t->stage_words;
    pt_define(prelude, "CHANNEL_PITCH", t->channel_pitch);
    pt_define(prelude, "SLAB_PITCH", pt_slab_pitch(t));
    pt_define(prelude, "STAGE_WORDS", t->stage_words);
    pt_define_list(prelude, "VECTORS", t->vectors, 2);
    define_pieces(prelude, t);
    pt_define(prelude, "CONSUMER_THREADS", 128 * t->consumers);
    pt_define(prelude, "PRODUCER_WARPS", 4 * t->producers);
    pt_define(prelude, "CONSUMER_REGISTERS", t->consumer_registers);
    pt_define(prelude, "PRODUCER_REGISTERS", t->producer_registers);
    pt_define(prelude, "MOST_MMAS_IN_FLIGHT", 2 * t->batch);
    pt_define(prelude, "TENSOR_CORES", t->tensor_cores);
    pt_define(prelude, "PREFETCH", t->prefetch);
    pt_end_prelude(prelude, "cuda/weight_gradient/kernels/gemm.cu");
    pt_write(&g->program->explanation, "warpgroups: %d multiply %d tiles each, and %d load%s\n",
             t->consumers, t->m_tiles, t->producers, t->prefetch ? " what L2 has prefetched" : "");
    return "pt_gradient_gemm";
}
