/* Layers with one channel to a group, on FMAs, at the speed of memory.
 *
 * A block takes a band: a range of the slowest axis with all of the others, or several whole
 * planes. A band is contiguous in the input and in the output, so it is copied to and from shared
 * memory in aligned 16-byte vectors, whatever the length of a row. In between, threads compute its
 * tiles. */
#include "cuda/depthwise/kernels/thread_tile.h"

TABLE int least_shift[3] = {LEAST_SHIFTS}, most_shift[3] = {MOST_SHIFTS};

typedef struct band {
    place first;                              /* its first plane */
    int planes, first_q;                      /* first_q is its first pixel along FIRST_AXIS */
    int in_begin, in_end, out_begin, out_end; /* along FIRST_AXIS */
    int halo_begin, halo_end;                 /* the input with its halo; see fill_halo() */
} band;

DEVICE band find_band(arguments args) {
    const pt_band_grid *grid = &args->grid;
    const pt_axis *axis = &axes[FIRST_AXIS];
    const int in_size = (int)args->layer.in_size[FIRST_AXIS],
              out_size = (int)args->layer.out_size[FIRST_AXIS];
    const int count = (int)grid->tiles[FIRST_AXIS].value * tile[FIRST_AXIS];
    band b = {{0, 0, 0, {0, 0, 0}}, 0, 0, 0, in_size, 0, out_size, 0, in_size};
    int rest = block_index();
    b.first_q = peel(&rest, &grid->bands) * count;
    rest *= grid->band_planes;
    b.planes = LESSER(grid->band_planes, grid->planes - rest);
    b.first.group = peel(&rest, &grid->groups);
    b.first.sample = rest;
    if (grid->bands.value == 1) return b;
    const int first = b.first_q * (int)axis->in_stride,
              last = first + (count - 1) * (int)axis->in_stride;
    b.in_begin = clamped(first + least_shift[FIRST_AXIS], 0, in_size - 1);
    b.in_end = clamped(last + most_shift[FIRST_AXIS], 0, in_size - 1) + 1;
    b.out_begin = GREATER(b.first_q * (int)axis->out_stride + (int)axis->origin, 0);
    b.out_end = LESSER((b.first_q + count) * (int)axis->out_stride + (int)axis->origin, out_size);
    const int last_real = LESSER(last, (out_size - 1) * (int)axis->in_stride);
    const bool has_halo = PADDING_MODE != PT_PAD_ZEROS;
    b.halo_begin = has_halo ? LESSER(b.in_begin, first + least_shift[FIRST_AXIS]) : b.in_begin;
    b.halo_end = has_halo ? GREATER(b.in_end, last_real + most_shift[FIRST_AXIS] + 1) : b.in_end;
    return b;
}

/* The stride of axis a in a dense plane. Axis FIRST_AXIS - 1 gives the whole plane's size. */
DEVICE int elements_below(const int64_t size[3], int a) {
    int elements = 1;
    UNROLL
    for (int i = a + 1; i < 3; i++) elements *= (int)size[i];
    return elements;
}

/* A band in global memory, and its copy in shared memory, which has the same address modulo 16. */
typedef struct span {
    char *global, *shared;
    int bytes;
} span;

DEVICE span span_of(const pt_view *view, int type, const int64_t size[3], const band *b, int begin,
                    int end, int shared_offset) {
    const int slice = elements_below(size, FIRST_AXIS);
    span r;
    r.global = (char *)view->data +
               (channel_offset(&view->strides, &b->first) + begin * slice) * BYTES_OF(type);
    r.shared = shared_memory() + shared_offset + (uint64_t)r.global % 16;
    r.bytes = b->planes * (end - begin) * slice * BYTES_OF(type);
    return r;
}

/* Each warp copies an aligned line of 512 bytes at a time. The elements before the first whole
 * vector and after the last are copied singly. */
DEVICE void copy_span(const span *r, int type, bool to_shared) {
    const int head = LESSER((int)(-(uint64_t)r->global % 16), r->bytes);
    const int tail = head + (r->bytes - head) / 16 * 16;
    UNROLL_SOME
    for (int i = 16 * thread_index() - (int)((uint64_t)r->global % 512); i < tail;
         i += 16 * THREADS) {
        if (i < 0) continue;
        if (to_shared) start_copy(16, r->shared + i, r->global + i, true);
        else *(four_words *)(r->global + i) = *(const four_words *)(r->shared + i);
    }
    const int mine = thread_index() * BYTES_OF(type), i = mine < head ? mine : tail + mine - head;
    if (i >= r->bytes) return;
    char *to = (to_shared ? r->shared : r->global) + i;
    const char *from = (to_shared ? r->global : r->shared) + i;
    if (type == FLOAT32) *(uint32_t *)to = *(const uint32_t *)from;
    else *(uint16_t *)to = *(const uint16_t *)from;
}

/* Plane n of a band, which holds [begin, end) of the slowest axis. */
DEVICE plane plane_of(const span *r, const int64_t size[3], int n, int begin, int end) {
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

/* Runs the steps once on each element, however many taps read it. It ends in a barrier. */
DEVICE void apply_before_steps(arguments args, const band *b, const span *in) {
    UNROLL_SOME
    for (int i = thread_index(); i < in->bytes / BYTES_OF(TYPE); i += THREADS) {
        int plane_number = i;
        peel(&plane_number, &args->grid.plane_inputs);
        const place at = place_of(args, b, plane_number);
        store(TYPE, in->shared, i, before_steps(args, &at, load_in_place(TYPE, in->shared, i)));
    }
    sync_block();
}

/* Padding may repeat pixels that are in another band, as circular padding does. So a band at an end
 * of its plane copies that padding into a halo, which adjoins it in shared memory. */
DEVICE void fill_halo(arguments args, const band *b, const span *in) {
    const int slice = elements_below(args->layer.in_size, FIRST_AXIS);
    const int front = b->in_begin - b->halo_begin, back = b->halo_end - b->in_end;
    NO_UNROLL
    for (int i = thread_index(); i < (front + back) * slice; i += THREADS) {
        const int n = i / slice, to = n < front ? b->halo_begin + n : b->in_end + n - front;
        const int from = padded(to, args->layer.in_size[FIRST_AXIS]);
        const float x = load(TYPE, in->global, (from - b->in_begin) * slice + i % slice);
        store(TYPE, in->shared, (to - b->in_begin) * slice + i % slice,
              before_steps(args, &b->first, x));
    }
}

DEVICE void depthwise(arguments args) {
    const pt_band_grid *grid = &args->grid;
    const band b = find_band(args);
    const span in = span_of(&args->layer.input, TYPE, args->layer.in_size, &b, b.in_begin, b.in_end,
                            grid->input_offset);
    const span out = span_of(&args->layer.output, OUTPUT_TYPE, args->layer.out_size, &b,
                             b.out_begin, b.out_end, 0);
    copy_span(&in, TYPE, true);
    commit_copies();
    if (PADDING_MODE != PT_PAD_ZEROS) fill_halo(args, &b, &in);
    WAIT_FOR_COPIES(0);
    sync_block();
    if (HAS_BEFORE_STEPS) apply_before_steps(args, &b, &in);

    NO_UNROLL
    for (int number = thread_index(); number < b.planes * grid->plane_tiles; number += THREADS) {
        int n = number, q[3] = {0, 0, 0};
        UNROLL
        for (int a = 2; a >= FIRST_AXIS; a--) q[a] = peel(&n, &grid->tiles[a]) * tile[a];
        q[FIRST_AXIS] += b.first_q;
        if (q[FIRST_AXIS] * (int)axes[FIRST_AXIS].out_stride + (int)axes[FIRST_AXIS].origin >=
            b.out_end)
            break;

        const place at = place_of(args, &b, n);
        plane input = plane_of(&in, args->layer.in_size, n, b.in_begin, b.in_end);
        input.begin[FIRST_AXIS] = b.halo_begin;
        input.end[FIRST_AXIS] = b.halo_end;
        const plane output = plane_of(&out, args->layer.out_size, n, b.out_begin, b.out_end);
        float weights[THREAD_WEIGHTS];
        load_weights(args, &at, weights);
        const accumulators acc = accumulate_tile(args, &at, &input, weights, q);
        store_tile(args, at, &output, q, &acc);
    }
    sync_block();
    copy_span(&out, OUTPUT_TYPE, false);
}

KERNEL(depthwise, pt_depthwise_args, THREADS, 4)
