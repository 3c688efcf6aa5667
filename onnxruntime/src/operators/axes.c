/* Operators that cut, extend or join tensors, one axis at a time. */
#include "operators.h"

#include <inttypes.h>
#include <math.h>

#define MAX_SIZE ((int64_t)1 << 40)

static int64_t clamp(int64_t n, int64_t least, int64_t most) {
    return n < least ? least : n > most ? most : n;
}

static polytap_node along(polytap_node_kind kind, int axis, int64_t start, int64_t end) {
    polytap_node node = ep_node_of_kind(kind);
    node.axis = axis;
    node.start = start;
    node.end = end;
    return node;
}

/* ---- Slices ---- */

/* Reflecting an axis about its last cell spells it backwards, with cell i at 2 * last - i. */
static void slice_backwards(ep_translation *t, ep_tensor *x, int axis, int64_t start, int64_t end,
                            int64_t stride, bool open) {
    const int64_t size = x->sizes[axis], last = size - 1;
    if (size == 0) return;
    if (end == INT64_MAX || end == INT32_MAX) end = INT64_MIN; /* as ONNX Runtime reads it */
    start = clamp(start < 0 ? start + size : start, 0, last);
    end = clamp(end < 0 ? end + size : end, -1, last);
    polytap_node pad = along(POLYTAP_NODE_PAD, axis, 0, ep_attribute_for(t, last, x->open[axis]));
    pad.padding_mode = POLYTAP_PAD_REFLECT;
    polytap_node slice = along(POLYTAP_NODE_SLICE, axis, 0, 0);
    slice.start = ep_attribute_for(t, 2 * last - start, open || x->open[axis]);
    slice.end = ep_attribute_for(t, 2 * last - end, open || x->open[axis]);
    slice.stride[0] = stride;
    ep_apply(t, x, pad);
    ep_apply(t, x, slice);
}

void ep_slice(ep_translation *t) {
    ep_tensor x = ep_input(t, 0);
    const ep_list starts = ep_integers(t, 1, "starts"), ends = ep_integers(t, 2, "ends");
    const ep_list axes = ep_integers(t, 3, "axes"), steps = ep_integers(t, 4, NULL);
    const int count = starts.count;
    ep_require(t,
               ends.count == count && (axes.count == 0 || axes.count == count) &&
                   (steps.count == 0 || steps.count == count),
               "it has %d starts, %d ends, %d axes and %d steps", count, ends.count, axes.count,
               steps.count);
    for (int i = 0; i < count && !t->status; i++) {
        const int axis = ep_axis(t, axes.count ? axes.at[i] : i, x.rank);
        const int64_t step = steps.count ? clamp(steps.at[i], -MAX_SIZE, MAX_SIZE) : 1;
        if (step < 0) {
            slice_backwards(t, &x, axis, starts.at[i], ends.at[i], -step,
                            starts.open[i] || ends.open[i]);
            continue;
        }
        polytap_node slice = along(POLYTAP_NODE_SLICE, axis, 0, 0);
        slice.start = ep_attribute_for(t, starts.at[i], starts.open[i]);
        slice.end = ep_attribute_for(t, ends.at[i], ends.open[i]);
        slice.stride[0] = step;
        ep_apply(t, &x, slice);
    }
    ep_set_output(t, 0, x);
}

bool ep_accepts_split(const ep_node *node) {
    return node->output_count <= EP_MAX_LIST &&
           ep_integer(node, "num_outputs", 0, node->output_count) == node->output_count;
}

void ep_split(ep_translation *t) {
    const ep_tensor x = ep_input(t, 0);
    const int axis = ep_axis(t, ep_integer(t->node, "axis", 0, 0), x.rank);
    const int count = t->node->output_count;
    const int64_t size = x.sizes[axis], share = (size + count - 1) / count;
    const ep_list parts = ep_integers(t, 1, "split");
    ep_require(t,
               parts.count ? parts.count == count
                           : size % count == 0 || ep_find_attribute(t->node, "num_outputs"),
               "%" PRId64 " cells and %d sizes do not make %d parts", size, parts.count, count);
    int64_t start = 0;
    bool open = !parts.count && x.open[axis];
    for (int i = 0; i < count && !t->status; i++) {
        const int64_t part = parts.count ? parts.at[i] : clamp(size - start, 0, share);
        if (!ep_require(t, part >= 0 && part <= size - start, "part %d has size %" PRId64, i, part))
            return;
        polytap_node slice = along(POLYTAP_NODE_SLICE, axis, ep_attribute_for(t, start, open), 0);
        open |= parts.open[i];
        start += part;
        slice.end = ep_attribute_for(t, start, open);
        ep_tensor y = x;
        ep_apply(t, &y, slice);
        ep_set_output(t, i, y);
    }
    ep_require(t, start == size, "the parts have %" PRId64 " of %" PRId64 " cells", start, size);
}

void ep_concat(ep_translation *t) {
    ep_tensor x = ep_input(t, 0);
    const int axis = ep_axis(t, ep_integer(t->node, "axis", 0, 0), x.rank);
    polytap_node node = along(POLYTAP_NODE_CONCATENATE, axis, 0, 0);
    polytap_value *inputs = calloc((size_t)t->node->input_count, sizeof *inputs);
    ep_require(t, inputs, "out of host memory");
    for (int i = 0; inputs && i < t->node->input_count; i++) inputs[i] = ep_input(t, i).value;
    node.inputs = inputs;
    node.input_count = (size_t)t->node->input_count;
    ep_apply(t, &x, node);
    free(inputs);
    ep_set_output(t, 0, x);
}

/* ---- Padding ---- */

bool ep_accepts_pad(const ep_node *node) {
    const ep_value *fill = ep_input_value(node, 2);
    return ep_text_is(node, "mode", "reflect") || ep_text_is(node, "mode", "edge") ||
           (ep_text_is(node, "mode", "constant") && (!fill || fill->number_count == 1));
}

/* A network cannot pad an empty axis, but the result is then all padding. */
static void fill_empty_axis(ep_translation *t, ep_tensor *x, int axis, int64_t size, float fill) {
    ep_list sizes = {.count = x->rank};
    memcpy(sizes.at, x->sizes, sizeof x->sizes);
    memcpy(sizes.open, x->open, sizeof x->open);
    sizes.at[axis] = size;
    sizes.open[axis] = true;
    *x = ep_scalar(t, fill);
    ep_expand_to(t, x, &sizes);
}

/* Negative amounts crop, before the other end is padded. */
static void pad_axis(ep_translation *t, ep_tensor *x, int axis, int64_t start, int64_t end,
                     bool open) {
    if (!ep_require(t,
                    llabs(clamp(start, -MAX_SIZE, 0) + clamp(end, -MAX_SIZE, 0)) <=
                            x->sizes[axis] &&
                        start <= MAX_SIZE && end <= MAX_SIZE,
                    "%" PRId64 " cells cannot be padded by %" PRId64 " and %" PRId64,
                    x->sizes[axis], start, end))
        return;
    if (start < 0 || end < 0) {
        polytap_node crop = along(POLYTAP_NODE_SLICE, axis, 0, 0);
        crop.start = ep_attribute_for(t, start < 0 ? -start : 0, open);
        crop.end = ep_attribute_for(t, end < 0 ? end : INT64_MAX, open);
        ep_apply(t, x, crop);
        start = clamp(start, 0, MAX_SIZE), end = clamp(end, 0, MAX_SIZE);
    }
    /* An open amount that is 0 now may not be next time, except on the batch and the channels. */
    if (start == 0 && end == 0 && (!open || axis < 2 || x->sizes[axis] == 0)) return;
    const ep_value *fill = ep_input_value(t->node, 2);
    polytap_node pad = along(POLYTAP_NODE_PAD, axis, 0, 0);
    if (ep_text_is(t->node, "mode", "reflect")) pad.padding_mode = POLYTAP_PAD_REFLECT;
    else if (ep_text_is(t->node, "mode", "edge")) pad.padding_mode = POLYTAP_PAD_REPLICATE;
    else pad.values[0] = fill ? fill->numbers[0] : ep_number(t->node, "value", 0);
    if (pad.padding_mode == POLYTAP_PAD_ZEROS && x->sizes[axis] == 0) {
        fill_empty_axis(t, x, axis, start + end, (float)pad.values[0]);
        return;
    }
    pad.start = ep_attribute_for(t, start, open);
    pad.end = ep_attribute_for(t, end, open);
    ep_apply(t, x, pad);
}

void ep_pad(ep_translation *t) {
    ep_tensor x = ep_input(t, 0);
    const ep_list pads = ep_integers(t, 1, "pads"), axes = ep_integers(t, 3, NULL);
    const int count = ep_input_value(t->node, 3) ? axes.count : x.rank;
    ep_require(t, pads.count == 2 * count, "it has %d amounts for %d axes", pads.count, count);
    for (int i = 0; i < count && !t->status; i++)
        pad_axis(t, &x, ep_axis(t, axes.count ? axes.at[i] : i, x.rank), pads.at[i],
                 pads.at[count + i], pads.open[i] || pads.open[count + i]);
    ep_set_output(t, 0, x);
}

/* ---- Upsampling ----
 *
 * Only by whole factors, where it is beyond doubt which cells an output reads. An interpolation's
 * weights are exact in float32 only for a power of two. */

static bool is_power_of_two(int64_t factor) { return (factor & (factor - 1)) == 0; }

static bool has_centred_cells(const ep_node *node) {
    return ep_text_is(node, "coordinate_transformation_mode", "half_pixel") ||
           ep_text_is(node, "coordinate_transformation_mode", "pytorch_half_pixel");
}

static bool repeats_cells(const ep_node *node) {
    if (!ep_text_is(node, "mode", "nearest")) return false;
    if (ep_text_is(node, "nearest_mode", "floor"))
        return ep_text_is(node, "coordinate_transformation_mode", "asymmetric");
    return has_centred_cells(node) && (ep_text_is(node, "nearest_mode", "round_prefer_floor") ||
                                       ep_text_is(node, "nearest_mode", "round_prefer_ceil"));
}

bool ep_accepts_resize(const ep_node *node) {
    enum { LARGEST_FACTOR = 1 << 12 };
    const ep_value *scales = ep_input_value(node, 2);
    const bool linear = ep_text_is(node, "mode", "linear") && has_centred_cells(node);
    if (!scales || scales->number_count == 0 || scales->number_count == POLYTAP_MAX_RANK ||
        ep_input_value(node, 3) || !(linear || repeats_cells(node)) ||
        ep_integer(node, "antialias", 0, 0) || ep_integer(node, "exclude_outside", 0, 0))
        return false;
    for (int a = 0; a < scales->number_count; a++) {
        const float factor = scales->numbers[a];
        if (!(factor >= 1 && factor <= LARGEST_FACTOR) || factor != floorf(factor) ||
            (linear && !is_power_of_two((int64_t)factor)))
            return false;
    }
    return true;
}

/* As numpy.repeat(): a new axis after this one is expanded, and the two are merged. */
static void repeat(ep_translation *t, ep_tensor *x, int axis, int64_t factor) {
    ep_list sizes = {.count = x->rank + 1};
    polytap_node merge = ep_node_of_kind(POLYTAP_NODE_RESHAPE);
    merge.axis_count = x->rank;
    for (int a = 0; a <= x->rank; a++) sizes.at[a] = a == axis + 1 ? factor : 1;
    for (int a = 0; a < x->rank; a++)
        merge.sizes[a] = a == axis ? -1 : POLYTAP_SIZE_OF_AXIS(a + (a > axis));
    ep_add_axes(t, x, 1U << (axis + 1));
    ep_expand_to(t, x, &sizes);
    ep_apply(t, x, merge);
}

void ep_resize(ep_translation *t) {
    ep_tensor x = ep_input(t, 0);
    const ep_value *scales = t->node->inputs[2];
    ep_require(t, scales->number_count == x.rank, "it has %d scales, but the input %d axes",
               scales->number_count, x.rank);
    for (int a = 0; a < x.rank && !t->status; a++) {
        const int64_t factor = (int64_t)scales->numbers[a];
        if (factor == 1 || x.sizes[a] == 0) continue;
        polytap_node node = along(POLYTAP_NODE_UPSAMPLE, a, 0, 0);
        node.interpolation = repeats_cells(t->node) ? POLYTAP_NEAREST : POLYTAP_LINEAR;
        node.values[0] = (double)factor;
        if (is_power_of_two(factor)) ep_apply(t, &x, node);
        else repeat(t, &x, a, factor);
    }
    ep_set_output(t, 0, x);
}
