/* GroupNorm and pooling, on float32 sums that an earlier kernel left in `input`.
 *
 *   gather_moments   each channel's moments, in parts, where that kernel did not gather them
 *   merge_moments    from those, each channel's normaliser
 *   finish           the remaining steps, with the pool among them
 *
 * In the first and the last a warp takes a segment: some consecutive pixels of one channel, or
 * with channels-last of WARP_CHANNELS neighbouring ones. */
#include "cuda/norm_pool/kernels/config.h"

#include "cuda/epilogue/kernels/bias.h"
#include "cuda/epilogue/kernels/moments.h"
#include "cuda/epilogue/kernels/normalise.h"

STEPS(then_steps, THEN_STEPS)
STEPS(steps_before_pool, STEPS_BEFORE_POOL)

/* A lane's share of its warp's segment: every WARP_PIXELS'th pixel of one channel. */
typedef struct share {
    place at;
    index_t plane;   /* the channel's number, over all the groups and samples */
    index_t segment; /* -1 in a warp past the end */
    int first_pixel; /* within the segment */
    bool real;       /* a lane past the last channel repeats it, and stores nothing */
} share;

DEVICE share find_share(arguments args) {
    const pt_plane_grid *grid = &args->grid;
    const int64_t warp = (int64_t)block_index() * (THREADS / 32) + warp_index();
    share s = {{0, 0, 0, {0, 0, 0}}, 0, -1, lane_index() / WARP_CHANNELS, true};
    if (warp >= grid->warps) return s;
    index_t rest = (index_t)warp;
    if (WARP_CHANNELS == 1) {
        s.segment = peel(&rest, &grid->segments);
    } else {
        const index_t channels = (index_t)(args->layer.groups * args->layer.out_channels);
        const index_t channel =
            peel(&rest, &grid->channel_tiles) * WARP_CHANNELS + lane_index() % WARP_CHANNELS;
        s.segment = peel(&rest, &grid->segments);
        s.real = channel < channels;
        rest = rest * channels + LESSER(channel, channels - 1);
    }
    s.plane = rest;
    s.at.channel = peel(&rest, &grid->channels);
    s.at.group = peel(&rest, &grid->groups);
    s.at.sample = rest;
    return s;
}

DEVICE void find_pixel(arguments args, index_t number, index_t pixel[3]) {
    pixel[2] = FIRST_AXIS < 2 ? peel(&number, &args->grid.width) : number;
    pixel[1] = FIRST_AXIS < 1 ? peel(&number, &args->grid.height) : FIRST_AXIS < 2 ? number : 0;
    pixel[0] = FIRST_AXIS < 1 ? number : 0;
}

/* Where rows adjoin, a pixel's number gives its address, which spares finding its coordinates. */
DEVICE int64_t offset_in_channel(const pt_view *view, const place *at, index_t number) {
    if (DENSE) return number;
    return ROWS_ADJOIN ? number * view->strides.axis[2] : pixel_offset(&view->strides, at->pixel);
}

DEVICE int64_t element_offset(const pt_view *view, const place *at, index_t number) {
    return channel_offset(&view->strides, at) + offset_in_channel(view, at, number);
}

DEVICE void gather_moments(arguments args) {
    const share s = find_share(args);
    if (s.segment < 0) return;
    place at = s.at;
    const index_t end =
        (index_t)LESSER(args->grid.pixels, (s.segment + 1) * (int64_t)MOMENT_PIXELS);
    pivoted_sums sums = {0.0F, 0.0F, 0.0F};
    float count = 0.0F;
    UNROLL_SOME
    for (index_t i = s.segment * MOMENT_PIXELS + s.first_pixel; i < end; i += WARP_PIXELS) {
        find_pixel(args, i, at.pixel);
        const float v = load_in_place(FLOAT32, args->layer.input.data,
                                      element_offset(&args->layer.input, &at, i));
        if (count == 0.0F) sums.pivot = v;
        add_value(&sums, v);
        count += 1.0F;
    }
    const merger same_channel = plan_merge(count, WARP_CHANNELS);
    const pt_moments moments = merge_lanes(&same_channel, &sums);
    if (s.first_pixel == 0 && s.real)
        args->norm.moments[s.plane * args->norm.moment_parts + s.segment] = moments;
}

/* Gives each of the `threads`, a warp or the whole block, the sum of their values. The order of the
 * additions is fixed. */
DEVICE double all_reduce(double v, int threads) {
    UNROLL
    for (int apart = 1; apart < 32; apart *= 2) v += double_from_lane_xor(v, apart);
    if (threads == 32) return v;
    double *partial = (double *)shared_memory(), total = 0;
    sync_block();
    if (lane_index() == 0) partial[warp_index()] = v;
    sync_block();
    for (int i = 0; i < THREADS / 32; i++) total += partial[i];
    return total;
}

/* The sums leave out the bias when GroupNorm comes first, so that a large one costs no digits. */
DEVICE double bias_of_plane(arguments args, index_t plane) {
    place at;
    at.channel = peel(&plane, &args->grid.channels);
    at.group = peel(&plane, &args->grid.groups);
    return bias_of(args, &at);
}

/* A warp or a block takes one of GroupNorm's groups in one sample. It sums distances from the first
 * part's mean, so that a large mean does not cancel the variance's digits. */
DEVICE void merge_moments(arguments args) {
    const pt_plane_grid *grid = &args->grid;
    const int threads = grid->merge_threads, me = thread_index() & (threads - 1);
    const int64_t group =
        threads == 32 ? (int64_t)block_index() * (THREADS / 32) + warp_index() : block_index();
    if (group >= grid->norm_groups) return;
    const index_t channels = (index_t)grid->norm_channels, first = (index_t)group * channels;
    const pt_moments *moments = args->norm.moments + first * args->norm.moment_parts;
    const double pivot = moments->mean + bias_of_plane(args, first);
    double sum = 0, squares = 0;
    for (index_t i = me; i < channels * args->norm.moment_parts; i += threads) {
        const double bias = bias_of_plane(args, first + i / (index_t)args->norm.moment_parts);
        const double gap = moments[i].mean + bias - pivot;
        sum += moments[i].count * gap;
        squares += moments[i].spread + moments[i].count * gap * gap;
    }
    const double per_value = 1 / ((double)channels * (double)grid->pixels);
    const double drift = all_reduce(sum, threads) * per_value;
    const double variance = all_reduce(squares, threads) * per_value - drift * drift;
    const double gain = 1 / sqrt((variance < 0 ? 0 : variance) + grid->epsilon);
    for (index_t plane = first + me; plane < first + channels; plane += threads) {
        args->norm.normalisers[plane].centre = (float)(pivot + drift - bias_of_plane(args, plane));
        args->norm.normalisers[plane].gain = (float)gain;
    }
}

DEVICE float value_before_pool(arguments args, const place *at, int64_t offset) {
    return steps_before_pool(args, at, load_in_place(FLOAT32, args->layer.input.data, offset));
}

DEVICE float pool_window(arguments args, const place *out) {
    const index_t window[3] = {POOL_WINDOW}, stride[3] = {POOL_STRIDE};
    float best = NEGATIVE_INFINITY;
    double sum = 0;
    place at = *out;
    for (index_t d = 0; d < window[0]; d++)
        for (index_t h = 0; h < window[1]; h++)
            for (index_t w = 0; w < window[2]; w++) {
                at.pixel[0] = out->pixel[0] * stride[0] + d;
                at.pixel[1] = out->pixel[1] * stride[1] + h;
                at.pixel[2] = out->pixel[2] * stride[2] + w;
                const float v =
                    value_before_pool(args, &at, offset_of(&args->layer.input.strides, &at));
                best = pt_max(best, v);
                sum += v;
            }
    return POOL == MAX_POOL ? best : (float)(sum / ((double)window[0] * window[1] * window[2]));
}

/* A dense channel's segments start this many pixels early, so that a warp stores whole sectors. */
DEVICE int skew_of(const pt_view *output, const place *at) {
    const uint64_t element = (uint64_t)output->data / BYTES_OF(OUTPUT_TYPE);
    return DENSE ? (int)((element + channel_offset(&output->strides, at)) % PT_MOST_SKEW) : 0;
}

DEVICE void finish(arguments args) {
    enum { LANE_PIXELS = FINISH_PIXELS / WARP_PIXELS };
    const share s = find_share(args);
    if (s.segment < 0) return;
    place at = s.at;

    /* The input may be the output, so the compiler cannot move a load above a store: the first loop
     * does all the loads. A pixel past an end is computed as that end's and not stored. Without a
     * branch, each per-channel operand is loaded once. */
    const index_t first =
        s.segment * FINISH_PIXELS + s.first_pixel - skew_of(&args->layer.output, &at);
    const index_t last = (index_t)args->grid.pixels - 1;
    float v[LANE_PIXELS];
    UNROLL
    for (int i = 0; i < LANE_PIXELS; i++) {
        const index_t number = LESSER(i == 0 ? GREATER(first, 0) : first + WARP_PIXELS * i, last);
        find_pixel(args, number, at.pixel);
        v[i] = POOL != NO_POOL
                   ? pool_window(args, &at)
                   : value_before_pool(args, &at, element_offset(&args->layer.input, &at, number));
        v[i] = then_steps(args, &at, v[i]);
    }
    /* Found here, or the compiler finds it again inside each store's branch. */
    const pt_view *output = &args->layer.output;
    char *channel =
        (char *)output->data + channel_offset(&output->strides, &at) * BYTES_OF(OUTPUT_TYPE);
    UNROLL
    for (int i = 0; i < LANE_PIXELS; i++) {
        const index_t number = first + WARP_PIXELS * i;
        if (!within(number, last + 1) || !s.real) continue;
        find_pixel(args, number, at.pixel);
        store(OUTPUT_TYPE, channel, offset_in_channel(output, &at, number), v[i]);
    }
}

KERNEL(gather_moments, pt_norm_pool_args, THREADS, 1)
KERNEL(merge_moments, pt_norm_pool_args, THREADS, 1)
KERNEL(finish, pt_norm_pool_args, THREADS, 1)
