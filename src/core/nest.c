#include "nest.h"

#include "arithmetic.h"
#include "steps.h"

#include <inttypes.h>

static void lower_steps(const polytap_step *steps, int count, pt_nest_steps *lowered) {
    lowered->count = count;
    lowered->reads = 0;
    for (int s = 0; s < count; s++) {
        pt_nest_step *step = &lowered->at[s];
        step->kind = steps[s].kind;
        step->parameters = pt_pointwise_by_kind(step->kind)->parameters;
        for (int i = 0; i < PT_STEP_PARAMETERS; i++) {
            const bool operand = i < steps[s].operand_count;
            step->tensors[i] = operand ? PT_OPERANDS + steps[s].operands[i] : PT_CONSTANT;
            step->constants[i] = operand ? 0 : (float)steps[s].values[i];
            if (operand) lowered->reads |= 1U << step->tensors[i];
        }
    }
}

static const polytap_tensor *tensor_of(const pt_pass *pass, int tensor) {
    return tensor == PT_INPUT    ? &pass->input
           : tensor == PT_OUTPUT ? &pass->output
                                 : &pass->operands[tensor - PT_OPERANDS];
}

/* ---- One axis ---- */

static bool is_one_cell(const pt_pass_axis *axis, int64_t in_size, int64_t out_size) {
    return axis->window == 1 && axis->stride == 1 && axis->padding == 0 && in_size == out_size;
}

/* Whether each window is one cell or else a whole axis. */
static bool pools_whole_axes(const pt_pass *pass) {
    for (int a = 2; a < pass->input.rank; a++) {
        const pt_pass_axis *axis = &pass->axes[a];
        const int64_t in_size = pass->input.sizes[a], out_size = pass->output.sizes[a];
        const bool whole = out_size == 1 && axis->window == in_size && axis->padding == 0;
        if (!whole && !is_one_cell(axis, in_size, out_size)) return false;
    }
    return true;
}

static void lower_window(const pt_pass *pass, const pt_pass_axis *axis, pt_loop *loop) {
    pt_map *map = &loop->map;
    if (is_one_cell(axis, map->in_size, loop->size)) return;
    loop->kind = PT_MAP_WINDOW;
    map->padding = axis->padding;
    map->taps = (int32_t)axis->window;
    map->stride = (int32_t)axis->stride;
    map->dilation = pass->kind == PT_PASS_MAX_POOL ? (int32_t)axis->dilation : 1;
    map->counted_from = pass->padding_counts ? -axis->padding : 0;
    map->counted_to = map->in_size + (pass->padding_counts ? axis->padding_end : 0);
}

static void lower_upsampling(const pt_pass_axis *axis, pt_loop *loop) {
    pt_map *map = &loop->map;
    const polytap_interpolation how = axis->interpolation;
    const bool linear = how == POLYTAP_LINEAR || how == POLYTAP_LINEAR_ALIGN_CORNERS;
    if (map->in_size == loop->size && (linear || axis->scale == 1)) return; /* as in PyTorch */
    loop->kind = linear ? PT_MAP_LINEAR : PT_MAP_NEAREST;
    map->taps = linear ? 2 : 1;
    map->scale = axis->scale;
    map->centre = how == POLYTAP_LINEAR || how == POLYTAP_NEAREST_EXACT ? 0.5F : 0;
    for (int shift = 1; shift < 16 && !linear; shift++) {
        if (axis->scale * (float)(1 << shift) != 1 || loop->size > map->in_size << shift) continue;
        loop->kind = PT_MAP_REPEAT;
        map->shift = shift;
    }
}

static void lower_axis(const pt_pass *pass, const pt_nest *nest, int a, pt_loop *loop) {
    const pt_pass_axis *axis = &pass->axes[a];
    const int64_t in_size = pass->input.sizes[a];
    loop->kind = PT_MAP_SAME;
    loop->size = pass->output.sizes[a];
    loop->map = (pt_map){.in_size = in_size, .taps = 1};
    for (int t = 0; t < nest->tensor_count; t++) {
        const polytap_tensor *tensor = tensor_of(pass, t);
        const int own = a - (pass->input.rank - tensor->rank);
        loop->strides[t] = own >= 0 && tensor->sizes[own] > 1 ? tensor->strides[own] : 0;
    }

    if (pt_nest_reduces(nest)) {
        if (loop->size != in_size) loop->kind = PT_MAP_REDUCED;
        loop->size = in_size;
    } else if (nest->kind != PT_PASS_MAP) {
        if (a >= 2) lower_window(pass, axis, loop);
    } else if (axis->map == PT_AXIS_UPSAMPLED) {
        lower_upsampling(axis, loop);
    } else if (axis->map == PT_AXIS_PADDED && (axis->padding != 0 || in_size != loop->size)) {
        loop->kind = (enum pt_map_kind)(PT_MAP_FILL + axis->padding_mode);
        loop->map.padding = axis->padding;
    }
}

/* ---- The nest ---- */

/* A loop along which the leading tensor stands still goes outermost. */
static uint64_t coarseness(const pt_nest *nest, const pt_loop *loop) {
    return (uint64_t)loop->strides[pt_nest_reduces(nest) ? PT_INPUT : PT_OUTPUT] - 1;
}

static bool continues(const pt_nest *nest, const pt_loop *inner, const pt_loop *outer) {
    if (inner->kind != outer->kind) return false;
    if (inner->kind != PT_MAP_SAME && inner->kind != PT_MAP_REDUCED) return false;
    for (int t = 0; t < nest->tensor_count; t++)
        if (outer->strides[t] != inner->strides[t] * inner->size) return false;
    return true;
}

static void add_loop_of_one(pt_nest *nest, enum pt_map_kind kind) {
    for (int l = 0; l < nest->rank; l++)
        if (nest->loops[l].kind == kind) return;
    nest->loops[nest->rank++] = (pt_loop){kind, 1, {.in_size = 1, .taps = 1}, {0}};
}

static void lower_loops(const pt_pass *pass, pt_nest *nest) {
    pt_loop axes[POLYTAP_MAX_RANK];
    const pt_loop *sorted[POLYTAP_MAX_RANK];
    int count = 0;
    for (int a = pass->input.rank - 1; a >= 0; a--) {
        lower_axis(pass, nest, a, &axes[a]);
        if (axes[a].kind == PT_MAP_SAME && axes[a].size == 1) continue;
        int at = count++;
        for (; at > 0 && coarseness(nest, sorted[at - 1]) > coarseness(nest, &axes[a]); at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = &axes[a];
    }

    nest->rank = 0;
    for (int i = 0; i < count; i++) {
        pt_loop *last = &nest->loops[pt_greater(nest->rank - 1, 0)];
        if (i > 0 && continues(nest, last, sorted[i]))
            last->map.in_size = last->size *= sorted[i]->size;
        else nest->loops[nest->rank++] = *sorted[i];
    }
    if (pt_nest_reduces(nest)) add_loop_of_one(nest, PT_MAP_REDUCED);
    if (pt_nest_reduces(nest) || nest->rank == 0) add_loop_of_one(nest, PT_MAP_SAME);
}

void pt_lower_pass(const pt_pass *pass, pt_nest *nest) {
    const bool mean = pass->kind == PT_PASS_AVG_POOL && pools_whole_axes(pass);
    nest->kind = mean ? PT_PASS_MEAN : pass->kind;
    nest->tensor_count = PT_OPERANDS + pass->operand_count;
    for (int t = 0; t < nest->tensor_count; t++) {
        nest->dtypes[t] = tensor_of(pass, t)->dtype;
        nest->aligned[t] = (uintptr_t)tensor_of(pass, t)->data % 16 == 0;
    }
    lower_steps(pass->before, pass->before_count, &nest->before);
    lower_steps(pass->then, pass->then_count, &nest->then);
    nest->fill = pass->kind == PT_PASS_MAP        ? pass->fill
                 : pass->kind == PT_PASS_MAX_POOL ? -INFINITY
                                                  : 0;
    nest->epsilon = pass->epsilon;
    nest->second_output = pass->kind == PT_PASS_MOMENTS ? pass->second_output : 0;
    lower_loops(pass, nest);
}

unsigned pt_loops_of_kind(const pt_nest *nest, enum pt_map_kind kind) {
    unsigned loops = 0;
    for (int l = 0; l < nest->rank; l++) loops |= (unsigned)(nest->loops[l].kind == kind) << l;
    return loops;
}

int64_t pt_nest_volume(const pt_nest *nest, bool reduced) {
    int64_t volume = 1;
    for (const pt_loop *loop = nest->loops; loop < nest->loops + nest->rank; loop++)
        if ((loop->kind == PT_MAP_REDUCED) == reduced) volume *= loop->size;
    return volume;
}

int pt_finest_loop(const pt_nest *nest, int tensor) {
    int finest = -1;
    for (int l = 0; l < nest->rank; l++) {
        const int64_t stride = nest->loops[l].strides[tensor];
        if (stride > 0 && (finest < 0 || stride < nest->loops[finest].strides[tensor])) finest = l;
    }
    return finest;
}

void pt_describe_nest(const pt_nest *nest, pt_text *text) {
    static const char *const kinds[] = {"map", "max-pool", "average pool",
                                        "sum", "mean",     "moments"};
    static const char *const maps[] = {"",         " padded",   " reflected", " replicated",
                                       " wrapped", " repeated", " nearest",   " linear",
                                       " pooled",  " reduced"};
    pt_append(text, "%s over", kinds[nest->kind]);
    for (int l = 0; l < nest->rank; l++)
        pt_append(text, "%s %" PRId64 "%s", l > 0 ? " x" : "", nest->loops[l].size,
                  maps[nest->loops[l].kind]);
}
