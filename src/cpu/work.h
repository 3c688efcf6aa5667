/* Plane kernels, whose vectors run along the pixels. They take any layer; panel/ has faster ones
 * for some. pt_work is what plan/ decides and run/ follows.
 *
 * A layer runs as one to three sweeps over its output's tiles. The first computes the sums;
 * GroupNorm, which needs all of its input before it can give any output, starts another, and so
 * does a very large pool. A task is one tile of one sweep. For the first sweep it is
 *
 *     pack.c       copy the input under the tile into dense float32 planes, padded and de-strided
 *     convolve.c   multiply, one band of output channels at a time, and interleave the phases
 *     finish.c     apply the steps to the band while it is in cache, and store it */
#ifndef PT_CPU_WORK_H
#define PT_CPU_WORK_H

#include "core/text.h"
#include "threads.h"
#include "views.h"

/* One axis's taps. Unlike in core/axis.h, phase r holds the outputs r + out_stride * q, with no
 * origin, so a range of q is a range of the output. A tap reads input[in_stride * q + shift]. */
typedef struct pt_tap {
    int64_t phase, index; /* in the kernel */
    int64_t shift;
    int64_t siblings; /* how many taps its phase has */
    int64_t order;    /* its shift's index in pt_taps.shifts */
} pt_tap;

typedef struct pt_taps {
    int64_t out_stride;
    int64_t phases, count, most; /* `most` is the most taps that one phase has */
    pt_tap *at;
    int64_t distinct, *shifts; /* ascending */
    int64_t residues;          /* how many values the shifts take modulo in_stride */
} pt_taps;

/* How the input under a tile is packed along one axis. Plane p holds input[in_stride * q +
 * shifts[p]] for `extent` values of q, and serves every `planes`th shift from there on. A plane
 * that serves several shifts needs a halo, and lanes are wasted on it. With a plane for each shift
 * there is no halo, but more is copied. */
typedef struct pt_packing {
    int64_t planes, halo, extent;
} pt_packing;

/* The blocking of the first sweep. Its buffers are
 *
 *     input    [group][input channel][planes of each axis][depth][height][sample][width]
 *     weights  [group][input channel][kernel][rows]
 *     sums     [group][output channel][phases of each axis][depth][height][sample][width]
 *
 * Heights, samples and widths have the same strides in the input and the sums, so the product sees
 * one flat run of pixels, however short the rows are. */
typedef struct pt_blocking {
    pt_packing packing[3];
    int64_t rows;  /* output channels in a product */
    int64_t band;  /* output channels finished together: a multiple of `rows` */
    int64_t chunk; /* input channels summed in registers. It alone decides the order of a sum. */
    int64_t depth; /* input channels packed together: all, or a multiple of `chunk` */

    bool keeps_weights; /* a thread packs a task's weights once, for the tiles that follow too */
    bool columns;       /* one output channel, whose taps along the height share their loads */
    bool groups_last;   /* the group is innermost instead, so that vectors run across groups */
    bool unpacked;      /* products read the input tensor itself, and `input` has its strides */

    /* Strides, in floats. Those of the weights are as convolve.c sees them. */
    int64_t input[PT_DIMS], weights[PT_DIMS], sums[PT_DIMS], plane, phase;
    int64_t run; /* pixels in a product, with the spare ones between rows */
} pt_blocking;

typedef enum pt_action {
    PT_POINTWISE,
    PT_MEASURE,
    PT_NORMALISE,
    PT_POOL,
    PT_POOL_EARLY /* a max-pool taken before GroupNorm and the monotone steps that follow it */
} pt_action;

typedef struct pt_operation {
    pt_action action;
    const pt_step *step;
} pt_operation;

typedef struct pt_sweep {
    int count;
    pt_operation operations[POLYTAP_MAX_STEPS + 1];
    const pt_step *pool; /* or null */
    bool measures;

    /* Tiles start every `pitch` and have `reach`, which is greater where pool windows overlap. */
    int64_t size[PT_DIMS], pitch[PT_DIMS], reach[PT_DIMS], tiles[PT_DIMS], tasks;
    int64_t out_size[3];
    int64_t stage; /* where in the workspace its result goes, or -1 for the output */
} pt_sweep;

/* A thread's buffers, and their offsets in its part of the workspace. */
enum {
    PT_PACKED,
    PT_WEIGHTS,
    PT_BIAS,
    PT_SUMS,
    PT_AHEAD,
    PT_MASK,
    PT_VALUES,
    PT_POOLED,
    PT_SPARE_A,
    PT_SPARE_B,
    PT_BUFFERS
};

typedef struct pt_work {
    const pt_problem *problem;
    const pt_kernels *kernels;
    int threads;
    int64_t cache; /* a task's working set, in floats: about half of the L2 cache */

    pt_taps taps[3];
    pt_blocking blocking;
    int64_t phases, kernel; /* over all three axes */
    pt_term *terms;         /* for each phase, those of a chunk, by channel and then by tap */
    int64_t *columns;       /* for each phase, its taps along the height */
    int64_t *taps_before;   /* the taps of all earlier phases; the last entry is the total */

    int sweep_count;
    pt_sweep sweeps[3];

    /* The workspace, in floats. */
    int64_t moments, norms, queues, scratch;
    int64_t buffers[PT_BUFFERS + 1];
} pt_work;

/* One thread's state in one sweep. */
typedef struct pt_worker {
    const pt_work *work;
    const pt_buffers *tensors;
    const pt_sweep *sweep;
    pt_view source, target;
    pt_moments *moments; /* [sample][group and channel][tile] */
    pt_moments *norms;   /* [sample][GroupNorm's group] */
    float *buffers[PT_BUFFERS];

    /* If `warm`, its buffers still hold the weights and padding of the box `last`. */
    bool warm;
    pt_box last;
} pt_worker;

/* ---- plan/ ---- */

/* work.c: `cache` is as in pt_work. */
polytap_status pt_plan_work(const pt_problem *problem, const pt_kernels *kernels, int threads,
                            int64_t cache, pt_work **work, size_t *workspace_size);
void pt_explain_work(const pt_work *work, pt_text *lines);
void pt_free_work(pt_work *work);

/* taps.c */
polytap_status pt_list_taps(const pt_axis *axis, pt_taps *taps);
polytap_status pt_list_terms(pt_work *work);

/* sweeps.c */
void pt_plan_sweeps(pt_work *work);
void pt_set_tile(pt_sweep *sweep, int dim, int64_t pitch);
int64_t pt_tile_unit(const pt_sweep *sweep, int axis, int64_t out_stride);
pt_box pt_task_box(const pt_sweep *sweep, int64_t task);

/* blocking.c */
void pt_plan_blocking(pt_work *work);

/* workspace.c */
polytap_status pt_plan_workspace(pt_work *work, size_t *bytes);

/* ---- run/ ---- */

/* run.c */
void pt_run_sweeps(const pt_work *work, const pt_buffers *tensors);

/* pack.c: `tile` gives the groups, input channels, samples and q's. */
pt_box pt_input_under(const pt_work *work, const pt_box *tile);
void pt_pack_input(const pt_worker *worker, const pt_box *tile, bool padding_is_there);

/* ahead.c */
void pt_fetch_ahead(pt_ahead *ahead, const pt_view *view, const pt_box *box);

/* convolve.c */
void pt_convolve(pt_worker *worker, int64_t task);

/* finish.c */
pt_view pt_values_view(float *values, const pt_box *box);
void pt_fetch_for_finish(const pt_worker *worker, pt_ahead *ahead, const pt_box *tile);
void pt_finish(const pt_worker *worker, const pt_box *tile);
void pt_continue(const pt_worker *worker, int64_t task);
void pt_merge_norm(const pt_worker *worker, int64_t norm);

/* pointwise.c: applies a step to the channels of `box`, which lie `pitch` apart. `fetch` lays one
 * channel of an operand out as the values are. */
typedef void pt_fetch(const pt_worker *worker, const pt_view *operand, const pt_box *box,
                      float *to);
void pt_apply_step(const pt_worker *worker, const pt_step *step, const pt_box *box, float *values,
                   int64_t pitch, pt_fetch *fetch);
float pt_channel_parameter(const pt_worker *worker, const pt_parameter *parameter, int64_t group,
                           int64_t channel);

#endif
