/* Layers with one channel to a group, on FMAs, at the speed of memory.
 *
 * A block takes a band: some of the slowest axis and all of the others, or several whole planes. So
 * its input is one run of memory and its output another, and both are copied as they lie, in
 * aligned vectors, however long the rows are. In between, a thread takes a patch of PATCH pixels on
 * each axis, in all their phases. Patches are an odd number wide, which spreads a warp over the
 * banks. */
#include "common.h"

TABLE int patch[3] = {PATCH_D, PATCH_H, PATCH_W};
TABLE int least_shift[3] = {LEAST_SHIFTS}, most_shift[3] = {MOST_SHIFTS};

/* Each tap belongs to one phase. These list the three axes' taps end to end. */
TABLE int tap_phase[] = {TAP_PHASES}, tap_shift[] = {TAP_SHIFTS};

typedef struct band {
    place plane; /* the first */
    int planes, first_q;
    int in_begin, in_end, out_begin, out_end; /* along FIRST_AXIS */
} band;

DEVICE int clamped(int i, int least, int most) { return GREATER(least, LESSER(i, most)); }

DEVICE band find_band(arguments args) {
    const pt_band_grid *grid = &args->grid.bands;
    const pt_axis *axis = &axes[FIRST_AXIS];
    const int in_size = (int)args->in_size[FIRST_AXIS], out_size = (int)args->out_size[FIRST_AXIS];
    const int count = (int)grid->patches[FIRST_AXIS].value * patch[FIRST_AXIS];
    band b = {{0, 0, 0, {0, 0, 0}}, 0, 0, 0, in_size, 0, out_size};
    int rest = block_index();
    b.first_q = peel(&rest, &grid->bands) * count;
    rest *= grid->band_planes;
    b.planes = LESSER(grid->band_planes, grid->planes - rest);
    b.plane.group = peel(&rest, &grid->groups);
    b.plane.sample = rest;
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
               (channel_offset(&view->strides, &b->plane) + begin * slice) * BYTES_OF(type);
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

typedef struct sums {
    float of[STEP_D][PATCH_H * STEP_H][PATCH_W * STEP_W];
} sums;

/* A row of input. One in the padding, or needed only by outputs past the end, is read from another
 * row of the band instead; along the row, the host leaves room for such reads at both ends. */
typedef struct input_row {
    int start;
    bool real;
} input_row;

DEVICE input_row find_row(arguments args, const band *b, int plane, int d, int h) {
    const int at[2] = {d, h};
    input_row row = {plane * elements_below(args->in_size, FIRST_AXIS - 1), true};
    UNROLL
    for (int a = FIRST_AXIS; a < 2; a++) {
        const int begin = a == FIRST_AXIS ? b->in_begin : 0;
        const int end = a == FIRST_AXIS ? b->in_end : (int)args->in_size[a];
        row.start += (clamped(at[a], begin, end - 1) - begin) * elements_below(args->in_size, a);
        row.real &= within(at[a], args->in_size[a]);
    }
    if (FIRST_AXIS == 2) row.start -= b->in_begin;
    return row;
}

/* Everything is unrolled, and the compiler reads each input once for all the taps that meet it. */
DEVICE void add_row(arguments args, const place *at, const char *input, input_row row, int q,
                    const float *weights, float *outputs) {
    const int first = q * (int)axes[2].in_step;
    const char *pixels = input + (row.start + first) * BYTES_OF(TYPE);
    UNROLL
    for (int k = 0; k < KERNEL_W; k++) {
        UNROLL
        for (int i = 0; i < PATCH_W; i++) {
            const int offset = i * (int)axes[2].in_step + tap_shift[KERNEL_D + KERNEL_H + k];
            float x = before_steps(args, at, load_in_place(TYPE, pixels, offset));
            if (PADDED) x = row.real & within(first + offset, args->in_size[2]) ? x : 0.0F;
            outputs[i * STEP_W + tap_phase[KERNEL_D + KERNEL_H + k]] += weights[k] * x;
        }
    }
}

DEVICE void sum_patch(arguments args, const band *b, const place *at, const char *input, int plane,
                      const int q[3], sums *s) {
    const char *weight = (const char *)args->weight.data +
                         channel_offset(&args->weight.strides, at) * BYTES_OF(TYPE);
    UNROLL
    for (int outer = 0; outer < KERNEL_D * KERNEL_H; outer++) {
        const int kd = outer / KERNEL_H, kh = KERNEL_D + outer % KERNEL_H;
        float weights[KERNEL_W];
        UNROLL
        for (int k = 0; k < KERNEL_W; k++) weights[k] = load(TYPE, weight, outer * KERNEL_W + k);
        UNROLL
        for (int i = 0; i < PATCH_H; i++) {
            const input_row row =
                find_row(args, b, plane, q[0] * (int)axes[0].in_step + tap_shift[kd],
                         q[1] * (int)axes[1].in_step + (i * (int)axes[1].in_step + tap_shift[kh]));
            add_row(args, at, input, row, q[2], weights,
                    s->of[tap_phase[kd]][i * STEP_H + tap_phase[kh]]);
        }
    }
}

DEVICE void stage_patch(arguments args, const band *b, place at, char *output, int plane,
                        const int q[3], const sums *s) {
    const float bias = bias_of(args, &at);
    UNROLL
    for (int row = 0; row < STEP_D * PATCH_H * STEP_H; row++) {
        const int within_patch[3] = {row / (PATCH_H * STEP_H), row % (PATCH_H * STEP_H), 0};
        int start = plane * elements_below(args->out_size, FIRST_AXIS - 1) -
                    b->out_begin * elements_below(args->out_size, FIRST_AXIS);
        bool real = true;
        UNROLL
        for (int a = FIRST_AXIS; a < 3; a++) {
            at.pixel[a] = q[a] * (int)axes[a].step + (int)axes[a].origin + within_patch[a];
            start += at.pixel[a] * elements_below(args->out_size, a);
            real &= a == 2 || within(at.pixel[a], args->out_size[a]);
        }
        UNROLL
        for (int i = 0; i < PATCH_W * STEP_W; i++, at.pixel[2]++) {
            const float sum = with_bias(s->of[within_patch[0]][within_patch[1]][i], bias);
            if (real & within(at.pixel[2], args->out_size[2]))
                store(OUTPUT_TYPE, output, (int64_t)start + i, then_steps(args, &at, sum));
        }
    }
}

DEVICE void depthwise(arguments args) {
    const pt_band_grid *grid = &args->grid.bands;
    const band b = find_band(args);
    const run in =
        run_of(&args->input, TYPE, args->in_size, &b, b.in_begin, b.in_end, grid->input_offset);
    const run out =
        run_of(&args->output, OUTPUT_TYPE, args->out_size, &b, b.out_begin, b.out_end, 0);
    copy_run(&in, TYPE, true);
    commit_copies();
    WAIT_FOR_COPIES(0);
    sync_block();

    NO_UNROLL
    for (int number = thread_index(); number < b.planes * grid->plane_patches; number += THREADS) {
        int plane = number, q[3] = {0, 0, 0};
        UNROLL
        for (int a = 2; a >= FIRST_AXIS; a--) q[a] = peel(&plane, &grid->patches[a]) * patch[a];
        q[FIRST_AXIS] += b.first_q;
        if (q[FIRST_AXIS] * (int)axes[FIRST_AXIS].step + (int)axes[FIRST_AXIS].origin >= b.out_end)
            break;
        place at = b.plane;
        int samples = at.group + plane;
        at.group = peel(&samples, &grid->groups);
        at.sample += samples;

        sums s = {{{{0.0F}}}};
        sum_patch(args, &b, &at, in.shared, plane, q, &s);
        stage_patch(args, &b, at, out.shared, plane, q, &s);
    }
    sync_block();
    copy_run(&out, OUTPUT_TYPE, false);
}

KERNEL(depthwise, THREADS, 4)
