/* Layers with one channel to a group, on FMAs, at the speed of memory.
 *
 * A block takes a band: some of the slowest axis and all of the others, or several whole planes. So
 * its input is one run of memory and its output another, and both are copied as they lie, in
 * aligned vectors, however long the rows are. In between, threads take patches, which are an odd
 * number wide to spread a warp over the banks. */
#include "cuda/depthwise/kernels/patch.h"

TABLE int least_shift[3] = {LEAST_SHIFTS}, most_shift[3] = {MOST_SHIFTS};

typedef struct band {
    place first; /* plane */
    int planes, first_q;
    int in_begin, in_end, out_begin, out_end; /* along FIRST_AXIS */
} band;

DEVICE band find_band(arguments args) {
    const pt_band_grid *grid = &args->grid;
    const pt_axis *axis = &axes[FIRST_AXIS];
    const int in_size = (int)args->layer.in_size[FIRST_AXIS],
              out_size = (int)args->layer.out_size[FIRST_AXIS];
    const int count = (int)grid->patches[FIRST_AXIS].value * patch[FIRST_AXIS];
    band b = {{0, 0, 0, {0, 0, 0}}, 0, 0, 0, in_size, 0, out_size};
    int rest = block_index();
    b.first_q = peel(&rest, &grid->bands) * count;
    rest *= grid->band_planes;
    b.planes = LESSER(grid->band_planes, grid->planes - rest);
    b.first.group = peel(&rest, &grid->groups);
    b.first.sample = rest;
    if (grid->bands.value == 1) return b;
    const int first = b.first_q * (int)axis->in_step,
              last = first + (count - 1) * (int)axis->in_step;
    b.in_begin = clamped(first + least_shift[FIRST_AXIS], 0, in_size - 1);
    b.in_end = clamped(last + most_shift[FIRST_AXIS], 0, in_size - 1) + 1;
    b.out_begin = GREATER(b.first_q * (int)axis->step + (int)axis->origin, 0);
    b.out_end = LESSER((b.first_q + count) * (int)axis->step + (int)axis->origin, out_size);
    return b;
}

/* The elements in one step along axis a; axis FIRST_AXIS - 1 steps over planes. */
DEVICE int elements_below(const int64_t size[3], int a) {
    int elements = 1;
    UNROLL
    for (int i = a + 1; i < 3; i++) elements *= (int)size[i];
    return elements;
}

/* A band in global memory, and its copy in shared memory, which is aligned alike. */
typedef struct run {
    char *global, *shared;
    int bytes;
} run;

DEVICE run run_of(const pt_view *view, int type, const int64_t size[3], const band *b, int begin,
                  int end, int shared_offset) {
    const int slice = elements_below(size, FIRST_AXIS);
    run r;
    r.global = (char *)view->data +
               (channel_offset(&view->strides, &b->first) + begin * slice) * BYTES_OF(type);
    r.shared = shared_memory() + shared_offset + (uint64_t)r.global % 16;
    r.bytes = b->planes * (end - begin) * slice * BYTES_OF(type);
    return r;
}

/* Warps keep to 512-byte boundaries. The ragged ends go an element at a time. */
DEVICE void copy_run(const run *r, int type, bool inwards) {
    const int head = LESSER((int)(-(uint64_t)r->global % 16), r->bytes);
    const int tail = head + (r->bytes - head) / 16 * 16;
    UNROLL_SOME
    for (int i = 16 * thread_index() - (int)((uint64_t)r->global % 512); i < tail;
         i += 16 * THREADS) {
        if (i < 0) continue;
        if (inwards) start_copy(16, r->shared + i, r->global + i, true);
        else *(four_words *)(r->global + i) = *(const four_words *)(r->shared + i);
    }
    const int mine = thread_index() * BYTES_OF(type), i = mine < head ? mine : tail + mine - head;
    if (i >= r->bytes) return;
    char *to = (inwards ? r->shared : r->global) + i;
    const char *from = (inwards ? r->global : r->shared) + i;
    if (type == FLOAT32) *(uint32_t *)to = *(const uint32_t *)from;
    else *(uint16_t *)to = *(const uint16_t *)from;
}

/* The n'th plane of a run, which holds [begin, end) of the slowest axis. */
DEVICE plane plane_of(const run *r, const int64_t size[3], int n, int begin, int end) {
    plane p = {r->shared,
               n * elements_below(size, FIRST_AXIS - 1) - begin * elements_below(size, FIRST_AXIS),
               {0},
               {0},
               {0}};
    UNROLL
    for (int a = FIRST_AXIS; a < 3; a++) {
        p.strides[a] = elements_below(size, a);
        p.begin[a] = a == FIRST_AXIS ? begin : 0;
        p.end[a] = a == FIRST_AXIS ? end : (int)size[a];
    }
    return p;
}

DEVICE place place_of(arguments args, const band *b, int plane_number) {
    place at = b->first;
    int samples = at.group + plane_number;
    at.group = peel(&samples, &args->grid.groups);
    at.sample += samples;
    return at;
}

/* Once for each element, however many patches and taps then read it. */
DEVICE void apply_before_steps(arguments args, const band *b, const run *in) {
    UNROLL_SOME
    for (int i = thread_index(); i < in->bytes / BYTES_OF(TYPE); i += THREADS) {
        int plane_number = i;
        peel(&plane_number, &args->grid.plane_inputs);
        const place at = place_of(args, b, plane_number);
        store(TYPE, in->shared, i, before_steps(args, &at, load_in_place(TYPE, in->shared, i)));
    }
    sync_block();
}

DEVICE void depthwise(arguments args) {
    const pt_band_grid *grid = &args->grid;
    const band b = find_band(args);
    const run in = run_of(&args->layer.input, TYPE, args->layer.in_size, &b, b.in_begin, b.in_end,
                          grid->input_offset);
    const run out = run_of(&args->layer.output, OUTPUT_TYPE, args->layer.out_size, &b, b.out_begin,
                           b.out_end, 0);
    copy_run(&in, TYPE, true);
    commit_copies();
    WAIT_FOR_COPIES(0);
    sync_block();
    if (HAS_BEFORE_STEPS) apply_before_steps(args, &b, &in);

    NO_UNROLL
    for (int number = thread_index(); number < b.planes * grid->plane_patches; number += THREADS) {
        int n = number, q[3] = {0, 0, 0};
        UNROLL
        for (int a = 2; a >= FIRST_AXIS; a--) q[a] = peel(&n, &grid->patches[a]) * patch[a];
        q[FIRST_AXIS] += b.first_q;
        if (q[FIRST_AXIS] * (int)axes[FIRST_AXIS].step + (int)axes[FIRST_AXIS].origin >= b.out_end)
            break;

        const place at = place_of(args, &b, n);
        const plane input = plane_of(&in, args->layer.in_size, n, b.in_begin, b.in_end);
        const plane output = plane_of(&out, args->layer.out_size, n, b.out_begin, b.out_end);
        float weights[TAPS];
        load_weights(args, &at, weights);
        const sums s = sum_patch(args, &at, &input, weights, q);
        store_patch(args, at, &output, q, &s);
    }
    sync_block();
    copy_run(&out, OUTPUT_TYPE, false);
}

KERNEL(depthwise, pt_depthwise_args, THREADS, 4)
