#include "layer.h"

#include "arithmetic.h"
#include "bounds.h"
#include "error.h"
#include "gradient.h"
#include "steps.h"
#include "text.h"

#include <inttypes.h>

polytap_status pt_check_range(const char *name, const int64_t *values, int count, int64_t least,
                              int64_t most) {
    for (int i = 0; i < count; i++) {
        PT_REQUIRE(values[i] >= least, "%s is %s, but must be at least %" PRId64, name,
                   pt_sizes(values, count).text, least);
        if (values[i] > most)
            return pt_fail(POLYTAP_UNSUPPORTED, "%s is %s, past the limit of %" PRId64, name,
                           pt_sizes(values, count).text, most);
    }
    return POLYTAP_OK;
}

static polytap_status check_geometry(const polytap_layer *layer) {
    const int rank = layer->rank;
    const bool transposed = pt_forward_operation(layer->operation) == POLYTAP_CONV_TRANSPOSE;
    PT_REQUIRE(rank >= 1 && rank <= 3, "the layer's rank is %d, not 1, 2 or 3", rank);
    PT_TRY(pt_check_range("groups", &layer->groups, 1, 1, PT_MAX_CHANNELS));
    PT_TRY(pt_check_range("stride", layer->stride, rank, 1, PT_MAX_WINDOW));
    PT_TRY(pt_check_range("dilation", layer->dilation, rank, 1, PT_MAX_WINDOW));
    PT_TRY(pt_check_range("padding", layer->padding, rank, -PT_MAX_PADDING, PT_MAX_PADDING));
    PT_TRY(
        pt_check_range("padding_end", layer->padding_end, rank, -PT_MAX_PADDING, PT_MAX_PADDING));
    PT_TRY(pt_check_range("output_padding", layer->output_padding, rank, 0, PT_MAX_WINDOW));
    for (int i = 0; i < rank; i++) {
        const int64_t extra = layer->output_padding[i];
        PT_REQUIRE(transposed || extra == 0,
                   "output_padding is %s, but only a transposed convolution has one",
                   pt_sizes(layer->output_padding, rank).text);
        PT_REQUIRE(extra < pt_greater(layer->stride[i], layer->dilation[i]),
                   "output_padding is %s, but must be less than the stride (%s) or dilation (%s)",
                   pt_sizes(layer->output_padding, rank).text, pt_sizes(layer->stride, rank).text,
                   pt_sizes(layer->dilation, rank).text);
    }
    PT_REQUIRE((unsigned)layer->padding_mode <= POLYTAP_PAD_CIRCULAR, "unknown padding_mode %d",
               (int)layer->padding_mode);
    PT_REQUIRE(!transposed || layer->padding_mode == POLYTAP_PAD_ZEROS,
               "padding_mode is %d, but a transposed convolution pads only with zeros",
               (int)layer->padding_mode);
    return POLYTAP_OK;
}

static polytap_status check_step(const polytap_layer *layer, const polytap_step *step) {
    const char *name = pt_step_name(step->kind);
    const pt_pointwise_info *pointwise = pt_pointwise_by_kind(step->kind);
    const int parameters = pointwise ? pointwise->parameters : 0;
    for (int i = 0; i < PT_COUNT(step->reserved); i++)
        PT_REQUIRE(step->reserved[i] == 0, "%s has %" PRId64 " in reserved[%d], which must be 0",
                   name, step->reserved[i], i);
    PT_REQUIRE(step->operand_count >= 0 && step->operand_count <= parameters,
               "%s has operand_count %d, but takes at most %d", name, step->operand_count,
               parameters);
    for (int i = 0; i < step->operand_count; i++) {
        const int64_t index = step->operands[i];
        PT_TRY(pt_check_range("an operand's index", &index, 1, 0, PT_MAX_OPERANDS - 1));
    }
    if (pointwise) return POLYTAP_OK;

    PT_REQUIRE(layer->operation != POLYTAP_MATMUL, "%s cannot follow a matmul", name);
    if (pt_is_pool(step->kind)) {
        PT_TRY(pt_check_range("the pool's window", step->window, layer->rank, 1, PT_MAX_WINDOW));
        return pt_check_range("the pool's stride", step->stride, layer->rank, 0, PT_MAX_WINDOW);
    }
    PT_REQUIRE(step->values[0] >= 0, "group_norm's epsilon is %g, but must be at least 0",
               step->values[0]);
    return pt_check_range("group_norm's group count", &step->groups, 1, 1, PT_MAX_CHANNELS);
}

static polytap_status check_steps(const polytap_layer *layer, const char *list,
                                  const polytap_step *steps, size_t count, bool pointwise_only) {
    if (count > POLYTAP_MAX_STEPS)
        return pt_fail(POLYTAP_UNSUPPORTED, "the layer has %zu `%s` steps, past the limit of %d",
                       count, list, POLYTAP_MAX_STEPS);
    PT_REQUIRE(steps || count == 0, "`%s` is null, but its count is %zu", list, count);
    int norms = 0, pools = 0;
    for (size_t i = 0; i < count; i++) {
        const polytap_step_kind kind = steps[i].kind;
        PT_REQUIRE(pt_step_name(kind), "%s[%zu] has unknown kind %d", list, i, (int)kind);
        PT_REQUIRE(!pointwise_only || pt_pointwise_by_kind(kind),
                   "%s[%zu] is %s, but `%s` steps must be pointwise", list, i, pt_step_name(kind),
                   list);
        norms += kind == POLYTAP_STEP_GROUP_NORM;
        pools += pt_is_pool(kind);
        if (norms > 1 || pools > 1)
            return pt_fail(POLYTAP_UNSUPPORTED,
                           "%s[%zu] is %s, but a layer has at most one GroupNorm and one pool",
                           list, i, pt_step_name(kind));
        PT_TRY(check_step(layer, &steps[i]));
    }
    return POLYTAP_OK;
}

polytap_status pt_check_layer(const polytap_layer *layer) {
    PT_REQUIRE((unsigned)layer->operation <= POLYTAP_MATMUL_WEIGHT_GRADIENT, "unknown operation %d",
               (int)layer->operation);
    PT_REQUIRE(!pt_is_gradient(layer->operation) || layer->before_count + layer->then_count == 0,
               "a weight's gradient takes no steps, but has %zu `before` and %zu `then`",
               layer->before_count, layer->then_count);
    PT_REQUIRE((unsigned)layer->math <= POLYTAP_MATH_TF32, "unknown math mode %d",
               (int)layer->math);
    if (pt_forward_operation(layer->operation) != POLYTAP_MATMUL) PT_TRY(check_geometry(layer));
    PT_TRY(check_steps(layer, "before", layer->before, layer->before_count, true));
    return check_steps(layer, "then", layer->then, layer->then_count, false);
}
