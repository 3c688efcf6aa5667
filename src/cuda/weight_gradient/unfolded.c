/* A wide layer's gradient as a plain matrix product. Both tensors are first copied to matrices, and
 * another family multiplies those. The copies cost little beside a wide product, and its tiles can
 * be larger than the other kernels', which must put their operands in order as they load them.
 *
 * The product's depth is a constant of its kernel. So the cells are cut into parts, whose length is
 * one of a few, and those are its groups. */
#include "unfolded.h"

#include "core/error.h"
#include "core/lower.h"
#include "cuda/product.h"
#include "tiling.h"

#include <inttypes.h>

enum { PART_GRAIN = 256, LONGEST_PART = 4096, TILE_CELLS = 128 * 256 };

static int64_t count_cells(const pt_problem *p) {
    return p->samples * p->axes[0].out_size * p->axes[1].out_size * p->axes[2].out_size;
}

/* ---- Planning ---- */

/* A multiprocessor's multiply-adds in a cycle, as an H200 reaches them. */
static double product_rate(const pt_gpu *gpu, const pt_problem *p) {
    const double tf32 = gpu->wgmma ? 640 : 380;
    return p->dtype != POLYTAP_FLOAT32    ? 1.8 * tf32
           : p->math == POLYTAP_MATH_TF32 ? tf32
                                          : tf32 / 2.5;
}

static double estimate(const pt_gpu *gpu, const pt_problem *p, const pt_unfolding *u) {
    enum { LAUNCHES = 5 * 3000, TILE_ENDS = 6000, BYTES_A_CYCLE = 14 };
    const int64_t columns = p->in_channels * pt_all_taps(p);
    const int64_t tiles = pt_ceil_div(columns, 128) * pt_ceil_div(p->out_channels, 256);
    const double waves = (double)pt_ceil_div(tiles * u->parts, gpu->multiprocessors);
    /* With less work than this, tap GEMM takes smaller tiles; see its size_class.c. */
    const bool plenty = 2 * tiles * u->parts >= 3 * (int64_t)gpu->multiprocessors;
    const double rate = product_rate(gpu, p) * (plenty ? 1 : 0.63);
    const double cells = (double)(u->parts * u->part_cells), outs = (double)p->out_channels;
    const double copied = cells * (1.6 * (double)columns + 4 * outs); /* packing is a copy too */
    const double bytes = copied * (double)pt_dtype_bytes(p->dtype) +
                         4 * (double)(u->parts + 1) * outs * (double)columns;
    return LAUNCHES + bytes / BYTES_A_CYCLE / gpu->multiprocessors +
           waves * (TILE_CELLS * (double)u->part_cells / rate + TILE_ENDS);
}

/* What the copies and the parts take of the workspace. */
static double bytes_of(const pt_problem *p, const pt_unfolding *u) {
    const double columns = (double)(p->in_channels * pt_all_taps(p)),
                 outs = (double)p->out_channels;
    const double of_cell = (columns + 2 * outs) * (double)pt_dtype_bytes(p->dtype);
    return (double)u->parts * ((double)u->part_cells * of_cell + 4 * outs * columns);
}

bool pt_plan_unfolding(const pt_gpu *gpu, const pt_problem *p, pt_unfolding *best) {
    enum { FEWEST_CHANNELS = 128, MOST_BYTES = 512 << 20 };
    if (p->groups > 1 || p->out_channels < FEWEST_CHANNELS || !pt_has_narrow_indices(p) ||
        pt_all_taps(p) > PT_MOST_CELLS ||
        (p->dtype == POLYTAP_FLOAT32 && p->math == POLYTAP_MATH_FMA))
        return false;
    best->cycles = INFINITY;
    for (int64_t length = PART_GRAIN; length <= LONGEST_PART; length += PART_GRAIN) {
        pt_unfolding u = {pt_ceil_div(count_cells(p), length), length, 0};
        if (u.parts > PT_LONGEST_SUM || bytes_of(p, &u) > MOST_BYTES) continue;
        u.cycles = estimate(gpu, p, &u);
        if (u.cycles < best->cycles) *best = u;
    }
    return best->cycles < INFINITY;
}

/* ---- The copies ---- */

typedef struct matrix {
    size_t offset; /* in the workspace */
    int64_t columns, cell_stride, column_stride;
} matrix;

/* `p` describes the tensor as its input, and `memory` says which of the run's that is. The matrix
 * lies the way in which the tensor is read faster. */
static polytap_status add_copy(pt_program *program, const pt_problem *p, pt_memory memory,
                               int64_t rows, matrix *m) {
    enum { THREADS = 128, DEPTH = 16, ALIGNED = 8 };
    const int vector = 4 / (int)pt_dtype_bytes(p->dtype);
    const bool along_cells = p->input.axis[2] * p->axes[2].in_stride == 1;
    m->columns = p->in_channels * pt_all_taps(p);
    const int64_t lines = along_cells ? m->columns : rows;
    const int64_t pitch = along_cells ? rows : pt_round_up(m->columns, ALIGNED);
    m->cell_stride = along_cells ? 1 : pitch;
    m->column_stride = along_cells ? pitch : 1;
    m->offset = pt_reserve(program, lines * pitch * pt_dtype_bytes(p->dtype));

    pt_unfold_args args;
    pt_open_launch open;
    pt_launch *launch = pt_start_launch(&open, &args, sizeof args);
    pt_set_view(launch, &args.tensor, &(pt_buffer){memory, .strides = p->input});
    pt_point(launch, (const void *)&args.matrix, (pt_address){PT_IN_WORKSPACE, m->offset, 0});
    for (int a = 0; a < 3; a++) {
        args.in_size[a] = p->axes[a].in_size;
        args.out_size[a] = pt_divisor_of(p->axes[a].out_size);
    }
    args.cells = (int32_t)count_cells(p), args.columns = (int32_t)m->columns;
    args.lines = (int32_t)lines, args.pitch = (int32_t)pitch;
    args.line_blocks = pt_divisor_of(pt_ceil_div(pitch, (int64_t)THREADS * vector));
    launch->threads = THREADS;
    launch->blocks = args.line_blocks.value * pt_ceil_div(lines, DEPTH);

    pt_prelude prelude;
    pt_begin_prelude(&prelude, program->gpu, THREADS);
    pt_define(&prelude, "TYPE", p->dtype);
    pt_define(&prelude, "FIRST_AXIS", pt_first_axis(p));
    pt_define(&prelude, "WIDE", false);
    pt_define_axes(&prelude, p);
    pt_define(&prelude, "ALONG_CELLS", along_cells);
    pt_define(&prelude, "DEPTH", DEPTH);
    pt_define(&prelude, "VECTOR", vector);
    pt_end_prelude(&prelude, "cuda/weight_gradient/kernels/unfold.cu");
    return pt_add_launch(program, launch, &prelude, "pt_unfold");
}

/* Sees the output's gradient as the input of a layer with one tap. */
static void take_output_as_input(pt_problem *p) {
    p->input = p->output;
    p->in_channels = p->out_channels;
    p->padding_mode = PT_PAD_ZEROS;
    for (pt_axis *a = p->axes; a < p->axes + 3; a++) *a = pt_plain_axis(a->out_size);
}

/* ---- The product ---- */

/* A 1 x 1 layer: its pixels are the input's columns, and its weight is the output's gradient. */
static void describe_product(const pt_problem *p, const pt_unfolding *u, const matrix *input,
                             const matrix *gradient, pt_problem *product) {
    pt_start_product(product, p, u->part_cells, gradient->columns, input->columns);
    product->groups = u->parts;
    product->input = (pt_strides){.group = u->part_cells * input->cell_stride,
                                  .channel = input->cell_stride,
                                  .axis = {0, 0, input->column_stride}};
    product->weight = (pt_strides){.group = u->part_cells * gradient->cell_stride,
                                   .channel = gradient->column_stride};
    product->weight_in_channel = gradient->cell_stride;
    product->input_aligned = true;
}

polytap_status pt_add_unfolded(pt_program *program, const pt_problem *p, const pt_unfolding *u,
                               pt_partial_sums *sums, pt_address *parts) {
    pt_write(&program->explanation,
             "kernel: weight gradient of unfolded copies\nparts: %" PRId64 ", of %" PRId64
             " pixels\n",
             u->parts, u->part_cells);
    const int64_t rows = u->parts * u->part_cells;
    matrix input, gradient;
    pt_problem other = *p;
    take_output_as_input(&other);
    PT_TRY(add_copy(program, p, PT_THE_INPUT, rows, &input));
    PT_TRY(add_copy(program, &other, PT_THE_OUTPUT, rows, &gradient));

    describe_product(p, u, &input, &gradient, &other);
    const pt_address places[PT_MEMORIES] = {
        [PT_THE_INPUT] = {PT_IN_WORKSPACE, input.offset, 0},
        [PT_THE_WEIGHT] = {PT_IN_WORKSPACE, gradient.offset, 0}};
    PT_TRY(pt_add_product(program, &other, places, parts));

    *sums = (pt_partial_sums){u->parts, .in_channel = 1};
    for (int a = 2; a >= 0; sums->in_channel *= p->axes[a--].kernel)
        sums->strides.axis[a] = sums->in_channel;
    sums->strides.channel = other.output.channel;
    sums->strides.sample = sums->strides.group = other.output.group;
    return POLYTAP_OK;
}
