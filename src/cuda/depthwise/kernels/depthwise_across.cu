/* Layers with one channel to a group, where the channels lie innermost. Neighbouring lanes take
 * neighbouring channels, so they read and write memory as it lies. A thread keeps its weights for a
 * band of patches down the slowest axis. */
#include "cuda/depthwise/kernels/patch.h"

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
    place at = {0, peel(&rest, &grid->groups), 0, {0, 0, 0}};
    UNROLL
    for (int a = 2; a > FIRST_AXIS; a--) q[a] = peel(&rest, &grid->patches[a]) * patch[a];
    const int patches = (int)grid->patches[FIRST_AXIS].value;
    q[FIRST_AXIS] = peel(&rest, &grid->bands) * patches * patch[FIRST_AXIS];
    at.sample = rest;
    if (at.sample * grid->groups.value >= grid->planes) return;

    const plane input = plane_of(&args->layer.input, TYPE, args->layer.in_size, &at);
    const plane output = plane_of(&args->layer.output, OUTPUT_TYPE, args->layer.out_size, &at);
    float weights[TAPS];
    load_weights(args, &at, weights);
    NO_UNROLL
    for (int i = 0; i < patches; i++, q[FIRST_AXIS] += patch[FIRST_AXIS]) {
        const int here[3] = {opaque_int(q[0]), opaque_int(q[1]), opaque_int(q[2])};
        const sums s = sum_patch(args, &at, &input, weights, here);
        store_patch(args, at, &output, here, &s);
    }
}

KERNEL(depthwise, pt_depthwise_args, THREADS, 3)
