#include "gradient.h"

#include "arithmetic.h"
#include "error.h"
#include "job.h"
#include "lower.h"
#include "tensor.h"

/* ---- Describing ---- */

static polytap_status check_result(const char *name, const polytap_tensor *tensor) {
    PT_REQUIRE(pt_elements_are_distinct(tensor),
               "%s's gradient, %s with strides %s, overlaps itself", name, PT_SHAPE(tensor),
               PT_STRIDES(tensor));
    return POLYTAP_OK;
}

/* The output's gradient is only read, so unlike an output it may repeat its values. */
static polytap_status find_shapes(const polytap_layer *forward, polytap_args *args,
                                  pt_shapes *shapes) {
    const polytap_tensor given = args->output;
    args->output.rank = 0;
    PT_TRY(pt_find_shapes(forward, args, shapes));
    PT_TRY(check_result("the weight", &args->weight));
    PT_TRY(check_result("the bias", &args->bias));
    PT_REQUIRE(args->bias.rank == 0 || !pt_tensor_is_empty(&args->weight),
               "the weight is %s, so the bias takes no part and has no gradient",
               PT_SHAPE(&args->weight));
    if (given.rank == 0) return POLYTAP_OK;
    PT_TRY(pt_check_tensor("the output's gradient", &given));
    PT_REQUIRE(given.dtype == args->input.dtype && pt_same_sizes(&given, &args->output),
               "the output's gradient is %s %s, but the layer gives %s %s",
               pt_dtype_name(given.dtype), PT_SHAPE(&given), pt_dtype_name(args->input.dtype),
               PT_SHAPE(&args->output));
    args->output = given;
    return POLYTAP_OK;
}

/* A batch axis of a matmul is summed over if the weight is broadcast along it. Those axes must
 * become the samples, and the others the groups. */
static polytap_status sort_batch_axes(const polytap_args *args, pt_problem *p) {
    if (p->samples > 1 && p->weight.sample != 0) {
        pt_swap(&p->samples, &p->groups);
        pt_swap(&p->input.sample, &p->input.group);
        pt_swap(&p->output.sample, &p->output.group);
        pt_swap(&p->weight.sample, &p->weight.group);
    }
    if ((p->samples <= 1 || p->weight.sample == 0) && (p->groups == 1 || p->weight.group != 0))
        return POLYTAP_OK;
    return pt_fail(POLYTAP_UNSUPPORTED,
                   "the batch axes of the input (%s, strides %s) and of the output's gradient "
                   "(strides %s) do not merge: copy them to dense tensors",
                   PT_SHAPE(&args->input), PT_STRIDES(&args->input), PT_STRIDES(&args->output));
}

/* One sum of no terms, whose zero then fills the results. */
static void describe_empty_sum(const polytap_tensor *weight, pt_problem *p) {
    *p = (pt_problem){.dtype = weight->dtype, .groups = 1, .in_channels = 1, .out_channels = 1};
    for (int a = 0; a < 3; a++) p->axes[a] = pt_plain_axis(1);
}

polytap_status pt_describe_gradient(const polytap_layer *layer, polytap_job *job) {
    polytap_layer forward = *layer;
    forward.operation = pt_forward_operation(layer->operation);
    pt_shapes shapes;
    PT_TRY(find_shapes(&forward, &job->args, &shapes));
    if (pt_tensor_is_empty(&job->args.output) || pt_tensor_is_empty(&job->args.weight)) {
        describe_empty_sum(&job->args.weight, &job->problem);
        return POLYTAP_OK;
    }

    /* A transposed convolution joins the same pixels through the same taps as the convolution from
     * its output to its input, so the two have one gradient. */
    polytap_args args = job->args;
    args.bias.rank = 0;
    if (forward.operation == POLYTAP_CONV_TRANSPOSE) {
        forward.operation = POLYTAP_CONV;
        args.input = job->args.output, args.output = job->args.input;
        shapes = (pt_shapes){args.input, args.output, args.output};
    }
    PT_TRY(pt_lower(&forward, &args, &shapes, &job->problem));
    PT_TRY(sort_batch_axes(&args, &job->problem));
    job->problem.weight.sample = 0;
    pt_lengthen_rows(&job->problem);
    return POLYTAP_OK;
}

/* ---- The passes that finish it ---- */

/* As part x group x output channel x input channel x three axes of taps. */
static polytap_tensor as_weights(const pt_problem *p, polytap_dtype dtype, int64_t parts,
                                 const pt_strides *s, int64_t in_channel) {
    return (polytap_tensor){.dtype = dtype,
                            .rank = 7,
                            .sizes = {parts, p->groups, p->out_channels, p->in_channels,
                                      p->axes[0].kernel, p->axes[1].kernel, p->axes[2].kernel},
                            .strides = {s->sample, s->group, s->channel, in_channel, s->axis[0],
                                        s->axis[1], s->axis[2]}};
}

pt_pass pt_add_parts(const pt_problem *p, const pt_partial_sums *sums, polytap_dtype dtype) {
    pt_pass pass = {
        .kind = sums->parts > 1 ? PT_PASS_SUM : PT_PASS_MAP,
        .input = as_weights(p, POLYTAP_FLOAT32, sums->parts, &sums->strides, sums->in_channel),
        .output = as_weights(p, dtype, 1, &p->weight, p->weight_in_channel)};
    pass.output.data = (void *)(p->weight_aligned ? 0 : pt_dtype_bytes(dtype));
    return pass;
}

static pt_pass sum_pixels(const polytap_args *args) {
    pt_pass pass = {.kind = PT_PASS_SUM, .input = args->output, .output = args->output};
    pass.output.data = args->bias.data;
    for (int a = 0; a < pass.output.rank; a++) {
        pass.output.sizes[a] = a == 1 ? args->bias.sizes[0] : 1;
        pass.output.strides[a] = args->bias.strides[0];
    }
    return pass;
}

/* Repeats the empty sum, which has a place of its own before the passes' scratch. */
enum { ZERO_BYTES = 256 };
static pt_pass fill_with_zeros(const polytap_tensor *result) {
    pt_pass pass = {.kind = PT_PASS_MAP, .input = *result, .output = *result};
    pass.input.data = NULL;
    pass.input.dtype = POLYTAP_FLOAT32;
    for (int a = 0; a < result->rank; a++) pass.input.strides[a] = 0;
    return pass;
}

polytap_status pt_prepare_gradient(const polytap_options *options, polytap_job *job) {
    const polytap_args *args = &job->args;
    if (pt_tensor_is_empty(&args->weight)) return POLYTAP_OK;
    const bool empty = job->problem.samples == 0, has_bias = args->bias.rank != 0;
    size_t sums_size, passes_size;
    PT_TRY(job->backend->prepare_gradient(options, &job->problem,
                                          empty ? POLYTAP_FLOAT32 : args->weight.dtype, &job->work,
                                          &sums_size));
    job->args.workspace_size = sums_size;
    if (!empty && !has_bias) return POLYTAP_OK;

    pt_pass passes[2] = {empty ? fill_with_zeros(&args->weight) : sum_pixels(args),
                         fill_with_zeros(&args->bias)};
    PT_TRY(job->backend->prepare_passes(options, passes, empty + has_bias, false, &job->passes,
                                        &passes_size));
    job->passes_offset = (size_t)pt_round_up((int64_t)sums_size, 256) + (empty ? ZERO_BYTES : 0);
    job->args.workspace_size = job->passes_offset + passes_size;
    return POLYTAP_OK;
}

/* ---- Running ---- */

polytap_status pt_run_gradient(const polytap_job *job, const polytap_args *args, void *stream) {
    const bool dual = job->operation == POLYTAP_CONV_TRANSPOSE_WEIGHT_GRADIENT;
    const bool empty = job->problem.samples == 0;
    char *scratch = (char *)args->workspace + job->passes_offset;
    const pt_buffers sums = {.input = dual ? args->output.data : args->input.data,
                             .output = dual ? args->input.data : args->output.data,
                             .weight = empty ? scratch - ZERO_BYTES : args->weight.data,
                             .workspace = args->workspace};
    PT_TRY(job->backend->run(job->work, &sums, stream));
    if (!job->passes) return POLYTAP_OK;

    const pt_buffers passes[2] = {
        {.input = sums.weight, .output = args->weight.data, .workspace = scratch},
        {.input = empty ? sums.weight : args->output.data,
         .output = args->bias.data,
         .workspace = scratch}};
    return job->backend->run(job->passes, passes + !empty, stream);
}
