#include "tiling.h"

#include "core/steps.h"
#include "core/strands.h"
#include "memory.h"

#include <string.h>

enum { PATCH = 64, USUAL = 128, WIDEST = 256 };

/* ---- What the kernel can run ---- */

/* Phases share one tile of inputs and one list of taps. A zero in place of a tap that some phase
 * lacks would carry a NaN out of its window. */
static bool phases_are_alike(const pt_axis *a) {
    return a->out_stride == 1 || (a->dilation == 1 && a->kernel % a->out_stride == 0);
}

static bool is_runnable(const pt_problem *p) {
    /* Tensor cores truncate as they add. So many products keep within the error bounds. */
    enum { MOST_PRODUCTS = 1024, MOST_REACH = 1 << 16, MOST_STEP_INSTRUCTIONS = 100 };
    if (p->dtype == POLYTAP_FLOAT32 && p->math != POLYTAP_MATH_TF32) return false;
    if (p->groups > 1 || p->weight.sample != 0 || p->weight_run || p->in_channels == 0)
        return false;
    if (p->norm_at >= 0 || p->pool_at >= 0) return false;
    if (p->before.count + p->then.count > PT_BLOCKED_STEPS) return false;
    double products = (double)pt_ceil_div(p->in_channels, 2 * (int64_t)pt_blocked_vector(p));
    double columns = (double)p->out_channels + WIDEST;
    for (const pt_axis *a = p->axes; a < p->axes + 3; a++) {
        const double reach = (double)a->kernel * (double)a->dilation + fabs((double)a->padding);
        if (!phases_are_alike(a) || reach + (double)a->in_stride > MOST_REACH ||
            pt_greater(a->in_size, a->out_size) >= PT_NARROW_LIMIT)
            return false;
        products *= (double)a->kernel / (double)a->out_stride;
        columns *= (double)a->out_stride;
    }
    return products <= MOST_PRODUCTS && 32 * products * columns < (double)PT_NARROW_LIMIT &&
           pt_step_instructions(p->before.at, p->before.count) <= MOST_STEP_INSTRUCTIONS &&
           pt_step_instructions(p->then.at, p->then.count) <= MOST_STEP_INSTRUCTIONS;
}

/* Whether each pixel's channels are whole, aligned vectors. A vector is a power of two. */
static bool is_in_vectors(polytap_dtype dtype, const pt_strides *s, int64_t channels) {
    const int64_t all = channels | s->sample | s->axis[0] | s->axis[1] | s->axis[2];
    return s->channel == 1 && all % (16 / pt_dtype_bytes(dtype)) == 0;
}

/* ---- Axes ---- */

static bool varies_with_pixels(const pt_strides *s) {
    return s->axis[0] || s->axis[1] || s->axis[2];
}

int pt_blocked_kind(const pt_parameter *parameter, const pt_strides *s, int64_t channels,
                    polytap_dtype dtype) {
    if (parameter->operand < 0) return PT_NO_OPERAND;
    if (!varies_with_pixels(s)) return PT_PER_CHANNEL;
    if (s->channel == 0) return PT_PER_PIXEL;
    return is_in_vectors(dtype, s, channels) ? PT_IN_RUNS : PT_PER_ELEMENT;
}

pt_strides pt_blocked_strides(const pt_blocked_tiling *t, pt_strides strides) {
    if (t->sample_axis < 0) return strides;
    if (t->sample_axis < 2) strides.axis[t->sample_axis] = strides.sample;
    strides.sample = 0;
    return strides;
}

/* Steps are quick because a thread keeps its channels' operands, so those must not vary within a
 * tile. */
static bool samples_may_join(const pt_problem *p, int axis) {
    const int64_t length = p->axes[2].in_size;
    bool may = true, adjoin = p->input.sample == length * p->input.axis[2] &&
                              p->output.sample == length * p->output.axis[2];
    const pt_steps *lists[] = {&p->before, &p->then};
    for (int i = 0; i < 2; i++)
        for (int j = 0; j < lists[i]->count * PT_STEP_PARAMETERS; j++) {
            const pt_parameter *parameter = &lists[i]->at[j / 2].parameters[j % 2];
            const pt_strides *s = &parameter->strides;
            may &= parameter->operand < 0 || varies_with_pixels(s) || s->sample == 0;
            adjoin &= s->sample == length * s->axis[2];
        }
    return may && (axis < 2 || (adjoin && pt_axis_is_plain(&p->axes[2])));
}

static bool all_samples_may_join(const pt_blocked_tiling *t, int axis) {
    return samples_may_join(t->problems[0], axis) &&
           (t->count == 1 || samples_may_join(t->problems[1], axis));
}

static void choose_axes(pt_blocked_tiling *t) {
    enum { SHORT_ROW = 32, SMALL_IMAGE = 64 };
    const pt_problem *first = t->problems[0], *last = t->problems[t->count - 1];
    t->first_axis = (int)pt_lesser(pt_first_axis(first), pt_first_axis(last));
    t->samples = first->samples;
    for (int a = 0; a < 3; a++) {
        t->sizes[0][a] = first->axes[a].in_size;
        for (int c = 0; c < t->count; c++) t->sizes[1 + c][a] = t->problems[c]->axes[a].out_size;
        t->positions[a] = last->axes[a].count;
    }

    int axis = -1;
    if (t->first_axis == 2 && all_samples_may_join(t, 2)) axis = 2;
    else if (t->first_axis == 2 && t->positions[2] < SHORT_ROW) axis = 1;
    else if (t->first_axis == 1 && t->positions[1] <= SMALL_IMAGE) axis = 0;
    const bool joins = axis >= 0 && t->samples > 1 && t->statistic.kind != PT_MOMENTS &&
                       all_samples_may_join(t, axis) &&
                       t->samples < PT_NARROW_LIMIT / t->sizes[0][axis];
    t->sample_axis = joins ? axis : -1;
    if (joins) {
        for (int i = 0; i < 3; i++) t->sizes[i][axis] *= t->samples;
        t->positions[axis] *= t->samples;
        t->samples = 1;
        t->first_axis = axis;
    }
    t->flat = t->first_axis == 2;
}

/* ---- Tiles ---- */

static int64_t phase_columns(const pt_problem *p) {
    const bool phased = p->axes[0].out_stride * p->axes[1].out_stride * p->axes[2].out_stride > 1;
    return phased ? pt_round_up(p->out_channels, pt_blocked_vector(p)) : p->out_channels;
}

static int64_t all_columns(const pt_problem *p) {
    return phase_columns(p) * p->axes[0].out_stride * p->axes[1].out_stride * p->axes[2].out_stride;
}

/* The narrowest equal tiles of at most `widest`. Multiples of 32 give every type 16-byte runs. */
static int tile_columns(int64_t columns, int widest) {
    const int64_t each = pt_ceil_div(columns, pt_greater(pt_ceil_div(columns, widest), 1));
    return (int)pt_round_up(each, each <= 8 ? 8 : each <= 48 ? 16 : 32);
}

/* Multiplies the tile along the slowest axis that is long enough, which adds the least halo. */
static int grow_tile(pt_blocked_tiling *t, int factor, int from_axis) {
    int a = from_axis;
    while (a < 2 && t->positions[a] < (int64_t)t->tile_size[a] * factor) a++;
    t->tile_size[a] *= factor;
    return a;
}

static pt_blocked_axis describe_axis(const pt_axis *a, int size) {
    const pt_phase phase = pt_axis_phase(a, 0);
    const pt_strands strands = pt_strands_of(a, phase.taps, size);
    return (pt_blocked_axis){(int32_t)phase.taps,      (int32_t)a->in_stride,
                             (int32_t)a->shift_stride, (int32_t)phase.first_shift,
                             (int32_t)strands.count,   (int32_t)strands.length,
                             (int32_t)a->out_stride,   (int32_t)a->origin};
}

static bool shape_tile(pt_blocked_tiling *t, int warpgroups, int patches, int columns) {
    enum { MOST_PIXELS = 4096 };
    t->warpgroups = warpgroups, t->patches = patches, t->columns = columns;
    t->run = (int)pt_gcd(pt_blocked_vector(t->problems[0]), columns / 4);
    const int patch[3] = {1, t->flat ? 1 : 8, t->flat ? PATCH : 8};
    memcpy(t->tile_size, patch, sizeof patch);
    t->patch_axis = grow_tile(t, patches, t->first_axis + t->one_frame);
    const bool squarer = t->patch_axis == 1 && patches > 1;
    t->warpgroup_axis = grow_tile(t, warpgroups, t->first_axis + t->one_frame + squarer);

    for (int c = 0; c < t->count; c++) {
        const pt_problem *p = t->problems[c];
        pt_blocked_conv *conv = &t->convs[c];
        *conv = (pt_blocked_conv){.in_channels = (int32_t)p->in_channels,
                                  .out_channels = (int32_t)p->out_channels,
                                  .phase_columns = (int32_t)phase_columns(p),
                                  .column_tiles = (int32_t)pt_ceil_div(all_columns(p), columns)};
        double pixels = 1;
        for (int a = 0; a < 3; a++) {
            conv->axes[a] = describe_axis(&p->axes[a], t->tile_size[a]);
            pixels *= pt_blocked_extent(conv, a);
        }
        if (pixels > MOST_PIXELS) return false;
    }
    double tiles = (double)t->samples;
    for (int a = 0; a < 3; a++) {
        const pt_blocked_axis *second = &t->convs[1].axes[a];
        t->tile_strides[a] =
            t->tile_size[a] - (t->count - 1) * (second->taps - 1) * second->dilation;
        if (t->tile_strides[a] <= 0) return false;
        t->tiles[a] = pt_ceil_div(t->positions[a], t->tile_strides[a]);
        tiles *= (double)t->tiles[a];
    }
    if (tiles * t->convs->column_tiles >= (double)PT_NARROW_LIMIT) return false;
    t->tile_count = (int64_t)tiles;
    t->work = t->tile_count * t->convs->column_tiles;
    return true;
}

/* ---- Size classes ---- */

typedef struct tile_class {
    int warpgroups, patches, columns;
} tile_class;

static bool fills_gpu(pt_blocked_tiling *t, const pt_gpu *gpu, tile_class c) {
    if (!shape_tile(t, c.warpgroups, c.patches, c.columns)) return false;
    const bool overhangs = t->plenty && t->tile_size[2] >= 2 * t->positions[2];
    return 4 * t->work >= 3 * (int64_t)gpu->multiprocessors && !overhangs;
}

static bool try_class(pt_blocked_tiling *t, const pt_gpu *gpu, tile_class c) {
    return fills_gpu(t, gpu, c) && pt_plan_blocks(t, gpu);
}

static bool settle_for(pt_blocked_tiling *t, const pt_gpu *gpu, tile_class c) {
    return shape_tile(t, c.warpgroups, c.patches, c.columns) && pt_plan_blocks(t, gpu);
}

/* The widest tile of columns. A unit's holds all of its middle. With wgmma, two warpgroups share
 * 256 columns in long sums that have many such tiles for each multiprocessor. */
static int widest_tile(const pt_blocked_tiling *t, const pt_gpu *gpu, int64_t taps) {
    enum { MANY = 7 };
    const pt_problem *p = t->problems[0];
    const int64_t all = all_columns(p);
    if (t->count == 2) return WIDEST;
    if (!gpu->wgmma) return USUAL;
    const double sums = (double)t->samples * (double)pt_volume(t->positions) * (double)all;
    const bool many = sums >= (double)MANY * gpu->multiprocessors * 2 * PATCH * WIDEST;
    return many && taps > 1 && all == p->out_channels && all % WIDEST == 0 ? WIDEST : USUAL;
}

/* The tile that is fastest when there are plenty. One warpgroup takes 128 pixels, or 256 if the
 * tile is narrow, its sum long and its input no larger than its output. */
static tile_class best_class(const pt_blocked_tiling *t, const pt_gpu *gpu) {
    const pt_problem *p = t->problems[0];
    int64_t taps = 1, inputs = 1;
    for (const pt_axis *a = p->axes; a < p->axes + 3; a++)
        taps *= a->kernel / a->out_stride, inputs *= a->in_stride;
    const int columns =
        tile_columns(pt_greater(all_columns(p), t->count == 2 ? 16 : 1), widest_tile(t, gpu, taps));
    if (columns > USUAL) return (tile_class){2, 1, columns};
    const bool narrow = columns <= (gpu->wgmma ? 8 * pt_blocked_vector(p) : 64);
    return (tile_class){1, inputs > 4 ? 1 : narrow && taps >= 3 && inputs == 1 ? 4 : 2, columns};
}

/* The best class, which `t` is shaped for, or one like it that shared memory holds. A lone block
 * needs two warpgroups. */
static bool choose_large_tile(pt_blocked_tiling *t, const pt_gpu *gpu, tile_class best,
                              bool fills) {
    const tile_class shorter = {1, 2, best.columns};
    if (fills && pt_plan_blocks(t, gpu)) {
        if (t->blocks_per_sm * t->warpgroups > 1) return true;
        if (best.patches == 4 && gpu->wgmma && try_class(t, gpu, shorter) && t->blocks_per_sm > 1)
            return true;
        for (int patches = best.patches; patches > 0; patches /= 2)
            if (try_class(t, gpu, (tile_class){2, patches, best.columns})) return true;
    }
    return best.patches == 4 && try_class(t, gpu, shorter);
}

/* A slab is skipped only if it is padding for every frame of the tile, so in a short clip tiles of
 * two frames multiply many zeros. */
static bool is_short_clip(const pt_blocked_tiling *t) {
    enum { MOST_FRAMES = 4 };
    const pt_problem *p = t->problems[0];
    return t->count == 1 && t->first_axis == 0 && t->positions[0] > 1 &&
           t->positions[0] <= MOST_FRAMES && p->padding_mode == PT_PAD_ZEROS &&
           p->axes[0].padding > 0 && p->axes[0].out_stride == 1;
}

/* Tiles of one frame have more halo, which two warpgroups must share. That leaves a lone block with
 * nothing to hide behind, so it takes a long sum, a loader that only copies, and many tiles. */
static bool try_single_frames(pt_blocked_tiling *t, const pt_gpu *gpu, tile_class best) {
    enum { LONG_SUM = 2048, MANY = 4 };
    const pt_problem *p = t->problems[0];
    const bool copies = !t->gathers && p->before.count == 0 && p->dtype != POLYTAP_FLOAT32;
    if (!gpu->wgmma || best.patches != 2 || !copies || !is_short_clip(t)) return false;
    t->one_frame = true;
    t->one_frame = try_class(t, gpu, (tile_class){2, 2, best.columns}) &&
                   pt_blocked_taps(t->convs) * p->in_channels >= LONG_SUM &&
                   t->work >= MANY * (int64_t)gpu->multiprocessors && t->convs->chunk_planes >= 4 &&
                   pt_blocked_useful_share(t) >= 0.9;
    return t->one_frame;
}

/* After the large tiles, the size classes give up rows and columns until every multiprocessor has a
 * block. A large unit in small tiles would be far slower than two kernels. */
static bool choose_tile(pt_blocked_tiling *t, const pt_gpu *gpu) {
    const tile_class best = best_class(t, gpu);
    t->plenty = true;
    if (try_single_frames(t, gpu, best)) return true;
    const bool fills = fills_gpu(t, gpu, best);
    if (choose_large_tile(t, gpu, best, fills)) return true;
    if (t->count == 2 && fills) return false;
    t->plenty = false;
    if (t->count == 2) return settle_for(t, gpu, (tile_class){best.warpgroups, 1, best.columns});
    const int64_t all = all_columns(t->problems[0]);
    return try_class(t, gpu, (tile_class){1, 1, tile_columns(all, 64)}) ||
           settle_for(t, gpu, (tile_class){1, 1, tile_columns(all, 16)});
}

/* The middle tile must hold all of its channels, and be read with stride 1 and zeros around it. */
static bool may_follow(const pt_problem *first, const pt_problem *second) {
    bool may = first->out_channels <= WIDEST &&
               first->out_channels % pt_blocked_vector(first) == 0 &&
               first->out_channels == second->in_channels && first->samples == second->samples &&
               second->padding_mode == PT_PAD_ZEROS;
    for (int a = 0; a < 3; a++)
        may &= first->axes[a].out_stride == 1 && second->axes[a].in_stride == 1 &&
               first->axes[a].out_size == second->axes[a].in_size;
    return may;
}

/* ---- Operands ---- */

/* The kernel multiplies a pixel's place by strides of 32 bits. */
static bool is_near(const pt_blocked_tiling *t, pt_strides strides) {
    const pt_strides s = pt_blocked_strides(t, strides);
    return pt_greater(s.axis[0], pt_greater(s.axis[1], s.axis[2])) <= INT32_MAX / 4;
}

/* Returns how many of the parameters vary with the channel alone, and clears *near if one is not.
 */
static int survey_steps(const pt_blocked_tiling *t, const pt_steps *steps, bool *near) {
    int per_channel = 0;
    for (const pt_step *step = steps->at; step < steps->at + steps->count; step++)
        for (int j = 0; j < pt_pointwise_by_kind(step->kind)->parameters; j++) {
            const pt_parameter *parameter = &step->parameters[j];
            const pt_strides strides = pt_blocked_strides(t, parameter->strides);
            *near &= is_near(t, parameter->strides);
            if (parameter->operand < 0 || varies_with_pixels(&strides)) continue;
            *near &= strides.channel <= INT32_MAX / 4;
            per_channel++;
        }
    return per_channel;
}

static bool survey_operands(pt_blocked_tiling *t) {
    const pt_problem *first = t->problems[0], *last = t->problems[t->count - 1];
    bool near = is_near(t, first->input) && is_near(t, last->output) &&
                pt_greater(first->bias.channel, last->bias.channel) <= INT32_MAX / 4;
    survey_steps(t, &first->before, &near);
    t->table_rows = last->has_bias + survey_steps(t, &last->then, &near);
    if (t->count == 2) {
        const int between = first->has_bias + survey_steps(t, &first->then, &near) +
                            survey_steps(t, &last->before, &near);
        t->table_rows = (int)pt_greater(t->table_rows, between);
    }
    return near;
}

bool pt_tile_blocked(const pt_gpu *gpu, const pt_problem *first, const pt_problem *second,
                     pt_blocked_statistic statistic, pt_blocked_tiling *t) {
    if (!is_runnable(first) || (second && (!is_runnable(second) || !may_follow(first, second))))
        return false;
    const pt_problem *last = second ? second : first;
    *t = (pt_blocked_tiling){
        .problems = {first, second},
        .count = second ? 2 : 1,
        .statistic = statistic,
        .gathers = !first->input_aligned ||
                   !is_in_vectors(first->dtype, &first->input, first->in_channels),
        .stores_runs =
            last->output_aligned && is_in_vectors(last->dtype, &last->output, last->out_channels)};
    choose_axes(t);
    return survey_operands(t) && choose_tile(t, gpu);
}
