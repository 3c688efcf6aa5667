/* Layers with one channel to a group, in channels-last tensors. Neighbouring lanes take
 * neighbouring vectors of channels, so their accesses coalesce. A thread keeps its weights in
 * registers for a band of tiles down the slowest axis. */
#include "cuda/depthwise/kernels/thread_tile.h"

DEVICE plane plane_of(const pt_view *view, int type, const int64_t size[3], const place *at) {
    plane p = {
        (char *)view->data + channel_offset(&view->strides, at) * BYTES_OF(type), 0, {0}, {0}, {0}};
    UNROLL
    for (int a = FIRST_AXIS; a < 3; a++) {
        p.strides[a] = (int)view->strides.axis[a];
        p.end[a] = (int)size[a];
    }
    return p;
}

DEVICE void depthwise(arguments args) {
    const pt_band_grid *grid = &args->grid;
    int rest = block_index() * THREADS + thread_index(), q[3] = {0, 0, 0};
    place at = {0, peel(&rest, &grid->groups) * THREAD_CHANNELS, 0, {0, 0, 0}};
    UNROLL
    for (int a = 2; a > FIRST_AXIS; a--) q[a] = peel(&rest, &grid->tiles[a]) * tile[a];
    const int tiles = (int)grid->tiles[FIRST_AXIS].value;
    q[FIRST_AXIS] = peel(&rest, &grid->bands) * tiles * tile[FIRST_AXIS];
    at.sample = rest;
    if (at.sample * args->layer.groups >= grid->planes) return;

    const plane input = plane_of(&args->layer.input, TYPE, args->layer.in_size, &at);
    const plane output = plane_of(&args->layer.output, OUTPUT_TYPE, args->layer.out_size, &at);
    float weights[THREAD_WEIGHTS];
    load_weights(args, &at, weights);
    NO_UNROLL
    for (int i = 0; i < tiles; i++, q[FIRST_AXIS] += tile[FIRST_AXIS]) {
        const int here[3] = {opaque_int(q[0]), opaque_int(q[1]), opaque_int(q[2])};
        const accumulators acc = accumulate_tile(args, &at, &input, weights, here);
        store_tile(args, at, &output, here, &acc);
    }
}

KERNEL(depthwise, pt_depthwise_args, THREADS, 3)
