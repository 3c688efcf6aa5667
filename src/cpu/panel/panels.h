/* Panel kernels, whose vectors run along the output channels. They suit layers with many channels,
 * above all channels-last ones and those whose weight has been packed.
 *
 * A panel is the weights of a few output channels, as float32: [tap][input channel][panel's width].
 * A packed weight is all the panels of a layer, so it does not depend on the input's size. A layer
 * runs in one of five ways:
 *
 *     direct.c        a GEMM whose rows are pixels, and whose depth is taps times input channels
 *     transformed.c   Winograd or overlap-save: a GEMM for each point, whose rows are tiles
 *     dots.c          so few pixels that the weight is best read as it lies, without panels
 *     batched.c       many small matrix products, where each right operand is the panel
 *     tiny.c          many that are smaller still, one in each lane
 *
 * All read and write tensors through pixels.c, where padding, layouts, types and steps end. */
#ifndef PT_CPU_PANELS_H
#define PT_CPU_PANELS_H

#include "core/backend.h"
#include "cpu/threads.h"
#include "cpu/views.h"
#include "kernels.h"

enum {
    PT_BAND = 64,                   /* output channels that are finished together */
    PT_STRIP = 4096,                /* values that go through the steps together, in the L1 cache */
    PT_MOST_OWN_PANELS = 384 << 10, /* floats of an unpacked weight that a thread packs and keeps */
    PT_MOST_PAIRED_TAPS = 128,
    PT_MOST_TRANSFORMED_TAPS = 24
};

/* Cuts samples and pixels (or tiles) into boxes, numbered in memory order. Only the dimensions from
 * PT_SAMPLE on are used. */
typedef struct pt_grid {
    int64_t size[PT_DIMS], box[PT_DIMS], boxes[PT_DIMS];
    int64_t count, cells; /* of all the boxes; in a full one */
} pt_grid;

/* A task of a direct layer is a box of q's (see core/axis.h), in every phase, for some panels. If
 * many tasks would each copy a box's input, the threads first load a *round* of boxes together. */
typedef struct pt_direct {
    pt_grid grid;
    int64_t share, shares;     /* panels in a task, and tasks to a box */
    int64_t input[PT_DIMS];    /* the strides of the input under a box, once loaded */
    int64_t round;             /* in boxes; 0 if each task loads its own */
    int64_t shared, box_pitch; /* in the workspace: where a round's inputs are, and between them */
} pt_direct;

typedef struct pt_transform {
    const char *name;
    pt_transform_kind kind;
    int axes;                      /* the last so many are transformed */
    int64_t inputs, points;        /* of a tile: along each of those axes, and in all */
    int64_t group;                 /* points whose weights are transformed together */
    int64_t least_taps, most_taps; /* along each of those axes */
    int64_t cost;                  /* of either direction, in vector FMAs */
} pt_transform;

/* A transformed layer's tiles are loaded and stored a *piece* at a time: a box of them that stays
 * in cache. They are multiplied a *block* of pieces at a time. Taps along axes that are not
 * transformed are *slices* of the GEMM's depth.
 *
 * One operand is transformed by all the threads together, into memory that they share, and each
 * task transforms what it needs of the other. If the weight is small, that is the shared one. If
 * not, the inputs are, a *round* of blocks at a time. */
typedef struct pt_transformed {
    const pt_transform *transform;
    int64_t taps[3];               /* in each phase */
    int64_t inputs[3], outputs[3]; /* of a tile, along each axis */
    int64_t spacing[3];            /* between them: a dilated layer interleaves so many tiles */
    int64_t slices, mixed_taps;    /* the taps that are not transformed, and those that are */

    pt_grid pieces;
    int64_t block, round; /* in pieces */
    int64_t band, bands;  /* panels in a product's loop; and such bands in each phase */
    bool shares_weights;
    bool far_inputs, far_weights; /* transformed, they do not stay in the L2 cache */

    int64_t chunk, chunks;  /* input channels summed in registers; and such chunks in a slice */
    int64_t input[PT_DIMS]; /* the strides of a piece's input, once loaded */
    int64_t load_chunks;    /* loaded at a time */

    /* In floats. The transformed inputs are [point][slice][chunk][tile][channel], and the products
     * are [tile][point][channel of the band]. */
    int64_t point_pitch, chunk_pitch, product_pitch, tile_pitch;
    int64_t factors, shared; /* places in the workspace */
} pt_transformed;

/* A thread's buffers. */
enum {
    PT_PANEL_INPUT,     /* loaded pixels */
    PT_PANEL_WEIGHTS,   /* panels that a task packs or transforms */
    PT_PANEL_SUMS,      /* a band's pixels, on their way to the output */
    PT_PANEL_ROWS,      /* pt_panel_product.rows */
    PT_PANEL_STRETCHES, /* pt_panel_product.stretches */
    PT_PANEL_STRIPS,    /* three: values, and a step's two parameters */
    PT_PANEL_POINTS,    /* transformed inputs, unless they are shared */
    PT_PANEL_PRODUCTS,
    PT_PANEL_BUFFERS
};

typedef struct pt_panel_worker pt_panel_worker;
typedef struct pt_panels pt_panels;

/* What a way of running a layer needs of the workspace, in floats. */
typedef struct pt_needs {
    int64_t own[PT_PANEL_BUFFERS], shared;
} pt_needs;

typedef struct pt_way {
    bool (*plan)(pt_panels *panels, pt_needs *needs); /* false if it does not suit the layer */
    void (*run)(const pt_panel_worker *first);        /* given the first thread's worker */
    void (*explain)(const pt_panels *panels, pt_text *lines);
} pt_way;

extern const pt_way pt_direct_way, pt_transformed_way, pt_dots_way, pt_batched_way, pt_tiny_way;

struct pt_panels {
    const pt_problem *problem;
    const pt_kernels *kernels;
    int threads;
    int64_t cache;     /* a task's working set, in floats */
    bool packed;       /* this is the plan for runs that have a packed weight */
    bool runs_again;   /* many times, through pt_rerun_panels() */
    const pt_way *way; /* null if there is no such plan */

    /* A channels-last depthwise layer is seen as one group, whose channels are its groups. */
    bool depthwise;
    int64_t groups, outputs; /* the output channels of a group */

    /* With `pairs`, each float of a panel and of the loaded input holds two channels' bfloat16s. */
    bool pairs;
    int64_t depth;              /* a panel's rows for each tap */
    int64_t width, count, size; /* of a panel; panels in a group; floats in a panel */
    int64_t chunk;              /* the most terms of a direct sum that are added in registers */

    /* Where nearly all phases are holes, the output is filled first, and only the others count. */
    bool fills_holes;
    int64_t axis_phases[3], phases, kernel; /* the last two are over all three axes */

    /* Along each axis, the q'th outputs read the inputs from in_stride * q + first_shift on, as far
     * as `span` past that. Only every `sparsity`th input is read at all. */
    int64_t first_shift[3], span[3], sparsity[3];

    pt_direct direct;
    pt_transformed transformed;
    int64_t batch; /* samples in a task of batched.c or tiny.c; rows in one of dots.c */

    /* The workspace, in floats. */
    int64_t queues, scratch, buffers[PT_PANEL_BUFFERS + 1];
    size_t workspace_size;
};

/* One thread's state. */
struct pt_panel_worker {
    const pt_panels *panels;
    const pt_buffers *tensors;
    float *workspace, *buffers[PT_PANEL_BUFFERS];
    pt_prefetch prefetch;
    bool again; /* the workspace is as the last run left it */
};

/* plan.c: given the first six fields, sets the others. It leaves `way` null if plane kernels are
 * better or, for a packed weight, if packing would gain nothing. */
void pt_plan_panels(pt_panels *panels);
void pt_explain_panels(const pt_panels *panels, pt_text *lines);
int64_t pt_weights_read(const pt_panels *panels); /* floats, transformed if they are */
void pt_stay_alone_if_small(pt_panels *panels);
bool pt_is_wide(const pt_panels *panels);
bool pt_has_short_sums(const pt_panels *panels);
bool pt_can_pair(const pt_panels *panels);
void pt_shape_panels(pt_panels *panels, bool pairs);

/* grid.c. pt_cut_grid() makes boxes of about `cells`, whose sides are multiples of `unit`, and no
 * longer than `longest` unless that is 0. */
void pt_cut_grid(pt_grid *grid, int64_t cells, const int64_t unit[PT_DIMS],
                 const int64_t longest[PT_DIMS]);
pt_box pt_grid_box(const pt_grid *grid, int64_t index);
int64_t pt_cells_before(const pt_grid *grid, int64_t index);

/* Gives pixels of `size` dense strides, `pitch` apart along the width. Returns their floats. */
int64_t pt_lay_out_pixels(const int64_t size[PT_DIMS], int64_t pitch, int64_t strides[PT_DIMS]);

/* transforms.c: the factors that take taps to points. A group's, which pt_tap_mix describes, start
 * at its first point times the taps. */
extern const pt_transform pt_transforms[PT_TRANSFORMS];
void pt_list_factors(const pt_transformed *transformed, float *factors);

/* weights.c */
pt_packed_form pt_packed_panels(const pt_panels *panels);
void pt_pack_panels(const pt_panels *panels, const pt_buffers *tensors);
void pt_pack_panel(const pt_panels *panels, const pt_buffers *tensors, int64_t sample,
                   int64_t group, int64_t panel, float *to);
void pt_load_bias(const pt_panel_worker *worker, int64_t group, int64_t channel, float to[PT_BAND]);

/* pixels.c: a loaded lattice may reach into the padding. Storing may change the values. */
void pt_load_pixels(const pt_panel_worker *worker, const pt_lattice *lattice, const pt_view *to);
void pt_store_pixels(const pt_panel_worker *worker, const pt_lattice *lattice,
                     const pt_view *values);
void pt_prefetch_input(pt_panel_worker *worker, const pt_lattice *lattice);
void pt_prefetch_output(pt_panel_worker *worker, const pt_lattice *lattice);

/* phases.c */
typedef struct pt_phases {
    int64_t index[3];
    pt_phase at[3];
} pt_phases;
int64_t pt_phase_index(const pt_panels *panels, int axis, int64_t number);
pt_phases pt_phases_at(const pt_panels *panels, int64_t phase);

/* The outputs that a box of q's has in one phase. The box shrinks to the q's that have one. */
pt_lattice pt_outputs_of(const pt_panels *panels, const pt_phases *phases, pt_box *box);

/* The input under a box of q's. */
pt_lattice pt_inputs_of(const pt_panels *panels, const pt_box *box);

/* Lists the terms of a phase's sums, whose taps are `tap_pitch` apart in the input, so that no
 * stretch crosses a multiple of pt_panels.chunk terms. Returns how many stretches there are. */
int64_t pt_list_stretches(const pt_panels *panels, const pt_phases *phases,
                          const int64_t tap_pitch[3], pt_stretch *to);

/* edges.c: for a sliding depthwise layer with one phase. */
bool pt_can_skip_padding(const pt_panels *panels);
void pt_find_edges(const pt_panels *panels, const pt_box *box, pt_edges *edges);

/* direct.c: pt_sum_panel() runs a product with all of a phase's stretches, a chunk at a time. */
void pt_sum_panel(const pt_panels *panels, pt_panel_product product, const float *next_weight);
void pt_run_direct(const pt_panel_worker *first);

/* transformed.c */
void pt_run_transformed(const pt_panel_worker *first);

/* run.c: a rerun has the last run's weight and workspace, so it may skip transforming that weight.
 * pt_worker_for() moves the first thread's worker to another's buffers. */
void pt_run_panels(const pt_panels *panels, const pt_buffers *tensors);
void pt_rerun_panels(const pt_panels *panels, const pt_buffers *tensors);
pt_panel_worker pt_worker_for(const pt_panel_worker *first, const pt_tasks *tasks);
void pt_share_panel_tasks(const pt_panel_worker *first, int64_t count,
                          void (*body)(const void *context, pt_tasks *tasks), const void *context);

static inline pt_view pt_regroup(const pt_panels *panels, pt_view view) {
    if (panels->depthwise) view.stride[PT_CHANNEL] = view.stride[PT_GROUP];
    return view;
}

/* One of the layer's own tensors, as the plan sees it. */
static inline pt_view pt_tensor_view(const pt_panels *panels, const void *data,
                                     const pt_strides *strides) {
    return pt_regroup(panels, pt_view_of(data, panels->problem->dtype, strides));
}

static inline const float *pt_packed_panel(const pt_panel_worker *worker, int64_t group,
                                           int64_t panel) {
    const pt_panels *panels = worker->panels;
    return (const float *)worker->tensors->packed_weight +
           (group * panels->count + panel) * panels->size;
}

/* `count` floats from data[first] on. They may lie outside the array, since a prefetch never
 * faults. */
static inline pt_range pt_range_at(const float *data, int64_t first, int64_t count) {
    const uintptr_t at = (uintptr_t)data + (uintptr_t)first * sizeof *data;
    return (pt_range){at, at + (uintptr_t)count * sizeof *data};
}

/* Rows that are a multiple of 4 KB apart share one set of the L1 cache, which has too few ways for
 * a register tile. */
static inline bool pt_rows_collide(int64_t pitch) { return pitch > 0 && pitch % 1024 == 0; }

/* A depthwise tile comes back to each cache line of its window, so it needs more of the sets. */
static inline bool pt_pixels_collide(const pt_panels *panels, int64_t pitch) {
    return pt_rows_collide(panels->depthwise ? 8 * pitch : pitch);
}

static inline int64_t pt_cells(const int64_t size[PT_DIMS]) {
    return size[PT_SAMPLE] * pt_volume(size + PT_DEPTH);
}

/* The least size that needs no more parts than `most` does. */
static inline int64_t pt_even_out(int64_t total, int64_t most) {
    return pt_ceil_div(total, pt_ceil_div(total, pt_greater(most, 1)));
}

#endif
