#include "tiling.h"

#include "core/strands.h"

#include <string.h>

enum { PATCH = 64, WIDEST = 128 };

static int vector_of(const pt_problem *p) { return 16 / (int)pt_dtype_bytes(p->dtype); }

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
    double products = (double)pt_ceil_div(p->in_channels, 2 * (int64_t)vector_of(p));
    double columns = (double)p->out_channels + WIDEST;
    for (const pt_axis *a = p->axes; a < p->axes + 3; a++) {
        const double reach = (double)a->kernel * (double)a->dilation + fabs((double)a->padding);
        if (!phases_are_alike(a) || reach + (double)a->in_stride > MOST_REACH ||
            pt_greater(a->in_size, a->out_size) >= PT_NARROW_LIMIT)
            return false;
        products *= (double)a->kernel / (double)a->out_stride;
        columns *= (double)a->out_stride;
    }
    return products <= MOST_PRODUCTS && 2 * products * columns < (double)PT_NARROW_LIMIT &&
           pt_step_instructions(p->before.at, p->before.count) <= MOST_STEP_INSTRUCTIONS &&
           pt_step_instructions(p->then.at, p->then.count) <= MOST_STEP_INSTRUCTIONS;
}

/* Whether each pixel's channels are whole, aligned vectors. A vector is a power of two. */
static bool is_in_vectors(const pt_problem *p, const pt_strides *s, int64_t channels,
                          bool aligned) {
    const int64_t all = channels | s->sample | s->axis[0] | s->axis[1] | s->axis[2];
    return aligned && s->channel == 1 && all % vector_of(p) == 0;
}

/* ---- Axes ---- */

int pt_blocked_kind(const pt_parameter *parameter, const pt_strides *s) {
    if (parameter->operand < 0) return PT_CONSTANT;
    if (!s->axis[0] && !s->axis[1] && !s->axis[2]) return PT_PER_CHANNEL;
    return s->channel ? PT_PER_ELEMENT : PT_PER_PIXEL;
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
            may &= pt_blocked_kind(parameter, s) != PT_PER_CHANNEL || s->sample == 0;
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
    const bool joins = axis >= 0 && t->samples > 1 && all_samples_may_join(t, axis) &&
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
    return phased ? pt_round_up(p->out_channels, vector_of(p)) : p->out_channels;
}

static int64_t all_columns(const pt_problem *p) {
    return phase_columns(p) * p->axes[0].out_stride * p->axes[1].out_stride * p->axes[2].out_stride;
}

/* The narrowest equal tiles of at most `widest`. Multiples of 32 give every type 16-byte runs. */
static int tile_columns(int64_t columns, int widest) {
    const int64_t each = pt_ceil_div(columns, pt_ceil_div(columns, widest));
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
    t->run = (int)pt_gcd(vector_of(t->problems[0]), columns / 4);
    const int patch[3] = {1, t->flat ? 1 : 8, t->flat ? PATCH : 8};
    memcpy(t->tile_size, patch, sizeof patch);
    t->patch_axis = grow_tile(t, patches, t->first_axis);
    const bool squarer = t->patch_axis == 1 && patches > 1;
    t->warpgroup_axis = grow_tile(t, warpgroups, t->first_axis + squarer);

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
    double blocks = (double)t->samples * t->convs[0].column_tiles;
    for (int a = 0; a < 3; a++) {
        const pt_blocked_axis *second = &t->convs[1].axes[a];
        t->tile_strides[a] =
            t->tile_size[a] - (t->count - 1) * (second->taps - 1) * second->dilation;
        if (t->tile_strides[a] <= 0) return false;
        t->tiles[a] = pt_ceil_div(t->positions[a], t->tile_strides[a]);
        blocks *= (double)t->tiles[a];
    }
    t->blocks = (int64_t)fmin(blocks, (double)PT_NARROW_LIMIT);
    return t->blocks < PT_NARROW_LIMIT;
}

/* ---- Shared memory ---- */

static int largest_divisor(int n, int most) {
    int d = (int)pt_greater(pt_lesser(n, most), 1);
    while (n % d != 0) d--;
    return d;
}

/* Each stage costs a wait, so a narrow tile's has several taps. */
static void cut_sum(pt_blocked_conv *conv, int planes, int most_planes, int columns) {
    enum { WHOLE_WEIGHT = 24 << 10 };
    conv->chunk_planes = (int)pt_gcd(planes, most_planes);
    conv->chunks = planes / conv->chunk_planes;
    conv->chunk_vectors =
        (int)pt_round_up((int64_t)pt_blocked_pixels(conv) * conv->chunk_planes, 8);
    const int taps = pt_blocked_taps(conv), tap_bytes = 16 * columns * conv->chunk_planes;
    const bool whole = conv->chunks == 1 && most_planes == 8 && taps * tap_bytes <= WHOLE_WEIGHT;
    conv->stage_taps = whole ? taps : largest_divisor(taps, 16 * WIDEST * most_planes / tap_bytes);
}

static int chunk_bytes(const pt_blocked_conv *conv) { return conv->chunk_vectors * 16; }

static bool fits(pt_blocked_tiling *t, int buffers, int slots, int budget) {
    t->buffers = buffers, t->slots = slots;
    t->tile_bytes = (int)pt_greater((int64_t)buffers * chunk_bytes(t->convs),
                                    (int64_t)t->convs[1].chunks * chunk_bytes(t->convs + 1));
    t->shared_bytes =
        slots * (t->slot_bytes + 16) + t->tile_bytes + 4 * pt_blocked_pixels(t->convs);
    return t->shared_bytes <= budget;
}

/* The input stays whole if it can. What is left over deepens the ring. */
static bool share_out(pt_blocked_tiling *t, const pt_gpu *gpu, int most_planes, int budget) {
    enum {
        FEW_SLOTS = 3,
        MOST_SLOTS = 8,
        MOST_BUFFERS = 4,
        MOST_RESIDENT = 16,
        MOST_UNROLLED = 27
    };
    const int vector = vector_of(t->problems[0]);
    pt_blocked_conv *first = t->convs;
    int stages = 0;
    t->slot_bytes = 0;
    t->unrolls = gpu->wgmma; /* with mma.sync a stage is too much code */
    for (int c = 0; c < t->count; c++) {
        pt_blocked_conv *conv = &t->convs[c];
        const int planes = 2 * (int)pt_ceil_div(conv->in_channels, 2 * (int64_t)vector);
        cut_sum(conv, c ? t->columns / vector : planes, most_planes, t->columns);
        t->slot_bytes = (int)pt_greater(t->slot_bytes, (int64_t)conv->stage_taps *
                                                           conv->chunk_planes * t->columns * 16);
        t->unrolls &= pt_blocked_taps(conv) <= MOST_UNROLLED * conv->stage_taps;
        stages += pt_blocked_stages(conv) * conv->column_tiles;
    }
    if (!gpu->bulk_copy) stages++; /* that ring always has an empty slot */
    const int few = (int)pt_lesser(stages, FEW_SLOTS);
    int buffers = first->chunks;
    if (buffers > MOST_RESIDENT || !fits(t, buffers, few, budget)) {
        /* Few taps are soon multiplied, so their chunks must be asked for earlier. */
        buffers = (int)pt_lesser(buffers, pt_blocked_taps(first) < 3 ? MOST_BUFFERS : 2);
        while (buffers > 2 && !fits(t, buffers, few, budget)) buffers--;
    }
    for (int slots = (int)pt_lesser(stages, MOST_SLOTS); slots >= few; slots--)
        if (fits(t, buffers, slots, budget)) return true;
    return false;
}

/* As many blocks as the registers allow, unless their chunks would be short. */
static bool plan_memory(pt_blocked_tiling *t, const pt_gpu *gpu) {
    enum { REGISTERS = 65536, BESIDE_SUMS = 64, RESERVED = 1024, MOST_PLANES = 8 };
    const int registers = t->patches * t->columns / 2 + BESIDE_SUMS;
    int most = (int)pt_lesser(REGISTERS / (registers * 128 * t->warpgroups),
                              pt_ceil_div(t->blocks, gpu->multiprocessors) > 2 ? 8 : 2);
    for (t->blocks_per_sm = most; t->blocks_per_sm > 0; t->blocks_per_sm--) {
        const int budget = (int)pt_lesser(
            gpu->shared_per_block, gpu->shared_per_multiprocessor / t->blocks_per_sm - RESERVED);
        const int fewest = t->blocks_per_sm > 2 ? MOST_PLANES : 2 * t->blocks_per_sm;
        for (int planes = MOST_PLANES; planes >= fewest; planes /= 2)
            if (share_out(t, gpu, planes, budget)) return true;
    }
    return false;
}

/* A block that holds all of its input takes several tiles of columns, while enough blocks remain to
 * fill the GPU. */
static void choose_rounds(pt_blocked_tiling *t, const pt_gpu *gpu) {
    const int64_t enough = (int64_t)t->blocks_per_sm * gpu->multiprocessors;
    const bool resident = t->buffers == t->convs->chunks;
    t->rounds = resident ? largest_divisor(t->convs->column_tiles, (int)(t->blocks / enough)) : 1;
    t->blocks /= t->rounds;
}

/* The size classes. The first has the tiles that are fastest when there are plenty. The others give
 * up rows and columns, until every multiprocessor has a block. */
static bool choose_tile(pt_blocked_tiling *t, const pt_gpu *gpu) {
    const int64_t all = all_columns(t->problems[0]);
    const int wide = tile_columns(t->count == 2 ? pt_greater(all, 16) : all, WIDEST);

    /* mma.sync shares the weights' fragments between a warp's patches. A narrow tile takes four
     * patches only if its sum is long and its input no larger than its output. */
    const int warpgroups = wide > 96 && gpu->wgmma ? 2 : 1;
    int64_t taps = 1, inputs = 1;
    for (const pt_axis *a = t->problems[0]->axes; a < t->problems[0]->axes + 3; a++)
        taps *= a->kernel / a->out_stride, inputs *= a->in_stride;
    const int patches = warpgroups == 2 || inputs > 4           ? 1
                        : wide <= 32 && taps > 3 && inputs == 1 ? 4
                                                                : 2;
    const struct {
        int warpgroups, patches, columns;
    } classes[] = {{warpgroups, patches, wide},
                   {1, 1, t->count == 2 ? wide : tile_columns(all, 64)},
                   {1, 1, t->count == 2 ? wide : tile_columns(all, 16)}};
    for (int i = 0; i < PT_COUNT(classes); i++) {
        if (!shape_tile(t, classes[i].warpgroups, classes[i].patches, classes[i].columns)) continue;
        const bool overhangs = i == 0 && t->tile_size[2] >= 2 * t->positions[2];
        const bool fills = 4 * t->blocks >= 3 * (int64_t)gpu->multiprocessors && !overhangs;
        t->plenty = i == 0;
        if ((fills || i == PT_COUNT(classes) - 1) && plan_memory(t, gpu)) return true;
    }
    return false;
}

/* The middle tile must hold all of its channels, and be read with stride 1 and zeros around it. */
static bool may_follow(const pt_problem *first, const pt_problem *second) {
    bool may = first->out_channels <= WIDEST && first->out_channels % vector_of(first) == 0 &&
               first->out_channels == second->in_channels && first->samples == second->samples &&
               second->padding_mode == PT_PAD_ZEROS;
    for (int a = 0; a < 3; a++)
        may &= first->axes[a].out_stride == 1 && second->axes[a].in_stride == 1 &&
               first->axes[a].out_size == second->axes[a].in_size;
    return may;
}

bool pt_tile_blocked(const pt_gpu *gpu, const pt_problem *first, const pt_problem *second,
                     pt_blocked_tiling *t) {
    if (!is_runnable(first) || (second && (!is_runnable(second) || !may_follow(first, second))))
        return false;
    const pt_problem *last = second ? second : first;
    *t = (pt_blocked_tiling){
        .problems = {first, second},
        .count = second ? 2 : 1,
        .gathers = !is_in_vectors(first, &first->input, first->in_channels, first->input_aligned),
        .stores_runs =
            is_in_vectors(last, &last->output, last->out_channels, last->output_aligned)};
    choose_axes(t);

    /* The kernel keeps each pixel's place within its sample in 32 bits. */
    const pt_strides input = pt_blocked_strides(t, first->input);
    double reach = 0;
    for (int a = 0; a < 3; a++) reach += (double)input.axis[a] * (double)(t->sizes[0][a] - 1);
    if (reach / (t->gathers ? 1 : vector_of(first)) >= INT32_MAX || !choose_tile(t, gpu))
        return false;
    choose_rounds(t, gpu);
    return true;
}
