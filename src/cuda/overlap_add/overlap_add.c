/* Overlap-add, for a 1-D transposed layer with few pixels and a large weight, as a decoder's first
 * is when it takes a few frames at a time.
 *
 * The other families would pack the weight, which takes longer than all the rest. Here the two
 * change places: the weight is read once, as it lies, as the input of a 1 x 1 layer whose own
 * weight is the frames. That gives every frame's product with every tap, and a last kernel adds
 * those that meet at an output. */
#include "core/arithmetic.h"
#include "core/error.h"
#include "cuda/product.h"
#include "kernels/arguments.h"

enum { THREADS = 256, FEWEST_FRAMES = 16, MOST_FRAMES = 128 };

static int64_t frames_of(const pt_problem *p) { return p->samples * p->axes[2].in_size; }
static int64_t products_of_frame(const pt_problem *p) {
    return p->out_channels * p->axes[2].kernel;
}

/* A weight that is large for this GPU has so many bytes for each multiprocessor. */
static bool applies(const pt_gpu *gpu, const pt_problem *p, const pt_sum *sum, void *plan) {
    enum { LARGE_WEIGHT = 32 << 10, MOST_CELLS = 1 << 26 };
    const pt_axis *row = &p->axes[2];
    if (p->weight_is_packed || !pt_sum_is_plain(sum) || p->groups > 1 || pt_first_axis(p) < 2)
        return false;
    if (row->out_stride == 1 || row->dilation != 1 || row->padding < 0 || p->weight.axis[2] != 1 ||
        p->weight.channel != row->kernel)
        return false;
    if (p->samples > MOST_FRAMES || frames_of(p) > MOST_FRAMES ||
        pt_greater(row->padding, pt_greater(products_of_frame(p), p->in_channels)) >
            MOST_CELLS / MOST_FRAMES ||
        row->out_size > MOST_CELLS / (p->samples * p->out_channels))
        return false;

    int64_t *frames = plan; /* each number of them has kernels of its own */
    for (*frames = FEWEST_FRAMES; *frames < frames_of(p);) *frames *= 2;
    return p->in_channels * products_of_frame(p) * pt_dtype_bytes(p->dtype) >=
           (int64_t)LARGE_WEIGHT * gpu->multiprocessors;
}

/* Where the frames and their products lie in the workspace. */
typedef struct places {
    pt_address frames, products;
} places;

static polytap_status add_kernel(const pt_builder *builder, const pt_sum *sum, const places *at,
                                 int64_t cells, const char *entry) {
    const pt_problem *p = builder->problem;
    pt_overlap_add_args args;
    pt_open_launch open;
    pt_launch *launch = pt_start_launch(&open, &args, offsetof(pt_overlap_add_args, parameters));
    pt_set_layer_args(launch, &args.layer, p, &sum->input, &sum->output);
    pt_point(launch, &args.frames, at->frames);
    pt_point(launch, (const void *)&args.products, at->products);
    args.in_pixels = pt_divisor_of(p->axes[2].in_size);
    args.out_pixels = pt_divisor_of(p->axes[2].out_size);
    args.out_channels = pt_divisor_of(p->out_channels);
    args.frame_count = (int32_t)frames_of(p);
    args.cells = (int32_t)cells;
    launch->threads = THREADS;
    launch->blocks = pt_ceil_div(cells, THREADS);

    pt_prelude prelude;
    pt_step_writer steps = {&prelude, launch, args.parameters, 0};
    pt_begin_prelude(&prelude, builder->program->gpu, THREADS);
    pt_define_layer(&prelude, p, &sum->output);
    pt_define_sum(&steps, p, 1);
    pt_define_steps(&steps, "THEN_STEPS", p->then.at, sum->steps, 1);
    pt_end_steps(&steps);
    pt_define(&prelude, "BIAS", sum->bias);
    pt_define(&prelude, "WIDE", false);
    pt_end_prelude(&prelude, "cuda/overlap_add/kernels/overlap_add.cu");
    return pt_add_launch(builder->program, launch, &prelude, entry);
}

static polytap_status add_product(const pt_builder *builder, int64_t frames, places *at) {
    const pt_problem *p = builder->problem;
    pt_problem product;
    pt_start_product(&product, p, p->in_channels, frames, products_of_frame(p));
    product.input = (pt_strides){.channel = p->weight_in_channel, .axis = {0, 0, 1}};
    product.input_aligned = p->weight_aligned;
    product.weight.channel = p->in_channels;
    product.weight_in_channel = 1;
    const pt_address exchanged[PT_MEMORIES] = {
        [PT_THE_INPUT].memory = PT_THE_WEIGHT, [PT_THE_WEIGHT] = at->frames};
    return pt_add_product(builder->program, &product, exchanged, &at->products);
}

static polytap_status emit(pt_builder *builder, const pt_sum *sum, const void *plan) {
    const pt_problem *p = builder->problem;
    const int64_t frames = *(const int64_t *)plan, cells = frames * p->in_channels;
    const size_t offset = pt_reserve(builder->program, cells * pt_dtype_bytes(p->dtype));
    places at = {.frames = {PT_IN_WORKSPACE, offset, 0}};
    pt_write(&builder->program->explanation,
             "overlap-add: the weight is the input of a product with the frames\n");
    PT_TRY(add_kernel(builder, sum, &at, cells, "pt_gather_frames"));
    PT_TRY(add_product(builder, frames, &at));
    return add_kernel(builder, sum, &at, p->samples * p->out_channels * p->axes[2].out_size,
                      "pt_overlap_add");
}

const pt_family pt_overlap_add_family = {applies, emit};
