/* Launches kernels/depthwise.cu and depthwise_across.cu. */
#include "core/arithmetic.h"
#include "cuda/family.h"
#include "kernels/arguments.h"

#include <inttypes.h>
#include <math.h>

enum { THREADS = 128, MOST_SUMS = 32, MOST_FMAS = 1400, MOST_READS = 400, MOST_OVERHANG = 4096 };
enum { STAGED_STEP_USES = 5 }; /* a loop unrolled four times, and its remainder */

/* Four blocks at once hide each other's waits, and a multiprocessor should get many in turn. */
enum { LEAST_BAND_BYTES = 4 * 1024, MOST_BAND_BYTES = 54 * 1024, BANDS_IN_TURN = 16 };

enum { PT_MOST_DEPTHWISE_TAPS = 128 };

typedef struct pt_bands {
    bool across; /* lanes go across the channels */
    int patch[3], least_shift[3], most_shift[3];
    int tap_phase[PT_MOST_DEPTHWISE_TAPS + 2], tap_shift[PT_MOST_DEPTHWISE_TAPS + 2];
    pt_band_grid grid;
    int64_t blocks, shared_bytes;
} pt_bands;
_Static_assert(sizeof(pt_bands) <= PT_MAX_PLAN_BYTES, "the plan is too large");

static void list_taps(const pt_problem *p, pt_bands *b) {
    for (int a = 0, first = 0; a < 3; first += (int)p->axes[a++].kernel) {
        const pt_axis *axis = &p->axes[a];
        b->least_shift[a] = INT32_MAX;
        b->most_shift[a] = INT32_MIN;
        for (int r = 0; r < axis->step; r++) {
            const pt_phase phase = pt_axis_phase(axis, r);
            for (int j = 0; j < phase.taps; j++) {
                const int64_t tap = first + phase.first_tap + j * axis->tap_step;
                b->tap_phase[tap] = r;
                b->tap_shift[tap] = (int)(phase.first_shift + j * axis->shift_step);
                b->least_shift[a] = (int)pt_lesser(b->least_shift[a], b->tap_shift[tap]);
                b->most_shift[a] = (int)pt_greater(b->most_shift[a], b->tap_shift[tap]);
            }
        }
    }
}

static bool suits(const pt_problem *p, const pt_sum *sum) {
    if (p->in_channels != 1 || p->out_channels != 1 || p->padding_mode != PT_PAD_ZEROS)
        return false;

    if (!pt_steps_are_per_channel(&p->before, p->before.count)) return false;
    int64_t taps = 1, phases = 1;
    for (int a = 2; a >= 0; a--) {
        const pt_axis *axis = &p->axes[a];
        if (axis->kernel > 1 && p->weight.axis[a] != taps) return false;
        taps *= axis->kernel;
        phases *= axis->step;
        if (taps > PT_MOST_DEPTHWISE_TAPS || phases > MOST_SUMS || axis->in_step > MOST_SUMS ||
            axis->kernel * axis->dilation + pt_greater(axis->padding, -axis->padding) >
                MOST_OVERHANG ||
            axis->count * axis->in_step > axis->in_size + MOST_OVERHANG)
            return false;
    }
    return pt_volume(sum->input.size) < PT_NARROW_LIMIT &&
           pt_volume(sum->output.size) < PT_NARROW_LIMIT &&
           p->samples * p->groups < PT_NARROW_LIMIT;
}

/* NVRTC's time goes by a patch's reads. Taps that meet an input share one, unless dilation keeps
 * them apart, or each read calls the `before` steps. */
static bool patch_fits(const pt_problem *p, const pt_bands *b) {
    const int *patch = b->patch;
    int64_t sums = 1, fmas = 1, reads = 1;
    for (int a = 0; a < 3; a++) {
        const pt_axis *axis = &p->axes[a];
        const int64_t window =
            (patch[a] - 1) * axis->in_step + b->most_shift[a] - b->least_shift[a] + 1;
        sums *= patch[a] * axis->step;
        fmas *= patch[a] * axis->kernel;
        reads *= pt_lesser(patch[a] * axis->kernel, window);
    }
    if (b->across && !pt_steps_are_inlined(p->before.at, p->before.count, fmas)) reads = fmas;
    return sums <= MOST_SUMS && fmas <= MOST_FMAS && reads <= MOST_READS;
}

static void choose_patch(const pt_problem *p, pt_bands *b) {
    int *patch = b->patch;
    patch[0] = 1;
    patch[1] = pt_first_axis(p) < 2 ? 4 : 1;
    patch[2] = 7;
    while (!patch_fits(p, b))
        if (patch[1] > 1) patch[1] /= 2;
        else patch[2] -= 2;
    if (p->axes[1].in_step > 1 && patch[1] > 2) patch[1] = 2; /* its window is tall enough */
}

static bool planes_adjoin(const pt_problem *p, const pt_buffer *buffer) {
    const int64_t plane = pt_volume(buffer->size);
    return (p->groups == 1 || buffer->strides.group == plane) &&
           (p->samples == 1 || buffer->strides.sample == plane * p->groups);
}

/* Lays out bands of so many patches along the first axis, or of so many whole planes. */
static int64_t lay_out(const pt_problem *p, const pt_sum *sum, int64_t patches, int64_t planes,
                       pt_bands *b) {
    const int first = pt_first_axis(p);
    const pt_axis *axis = &p->axes[first], *row = &p->axes[2];
    const int64_t count = patches * b->patch[first], bands = pt_ceil_div(axis->count, count);
    const int64_t reach =
        (count - 1) * axis->in_step + b->most_shift[first] - b->least_shift[first] + 1;
    const int64_t in = bands == 1 ? axis->in_size : pt_lesser(reach, axis->in_size);
    const int64_t out = pt_lesser(count * axis->step, axis->out_size);
    const int64_t bytes = pt_dtype_bytes(p->dtype);
    const int64_t row_count = pt_round_up(row->count, b->patch[2]);
    /* How far patches read beyond a row's two ends. */
    const int64_t before = pt_greater(0, -b->least_shift[2]);
    const int64_t after = pt_greater(0, row_count * row->in_step + b->most_shift[2] - row->in_size);
    const int64_t in_elements = planes * in * (pt_volume(sum->input.size) / axis->in_size);
    const int64_t out_bytes = planes * out * (pt_volume(sum->output.size) / axis->out_size) *
                              pt_dtype_bytes(sum->output.dtype);
    const int64_t input_offset = pt_round_up(out_bytes + 16 + before * bytes, 16);
    const int64_t shared = input_offset + 16 + (in_elements + after) * bytes;

    b->grid = (pt_band_grid){.bands = pt_divisor_of(bands),
                             .groups = pt_divisor_of(p->groups),
                             .plane_inputs = pt_divisor_of(pt_volume(sum->input.size)),
                             .planes = (int32_t)(p->samples * p->groups),
                             .band_planes = (int32_t)planes,
                             .plane_patches = 1,
                             .input_offset = (int32_t)input_offset};
    for (int a = 0; a < 3 && shared < PT_NARROW_LIMIT; a++) {
        b->grid.patches[a] =
            pt_divisor_of(a == first ? patches : pt_ceil_div(p->axes[a].count, b->patch[a]));
        b->grid.plane_patches *= (int32_t)b->grid.patches[a].value;
    }
    b->blocks = bands * pt_ceil_div(b->grid.planes, planes);
    b->shared_bytes = shared;
    return shared;
}

static bool lies_across(const pt_buffer *buffer) {
    double reach = 0;
    for (int a = 0; a < 3; a++)
        reach += (double)(buffer->size[a] + MOST_OVERHANG) * (double)buffer->strides.axis[a];
    return buffer->strides.group == 1 && reach < PT_NARROW_LIMIT;
}

/* Long bands load their weights less often, but there must be threads enough. */
static bool lay_out_across(const pt_gpu *gpu, const pt_problem *p, const pt_sum *sum, pt_bands *b) {
    enum { MOST_HELD_TAPS = 64, LONGEST_BAND = 8, ENOUGH_THREADS = 2048 };
    if (!lies_across(&sum->input) || !lies_across(&sum->output) ||
        p->axes[0].kernel * p->axes[1].kernel * p->axes[2].kernel > MOST_HELD_TAPS)
        return false;
    b->grid = (pt_band_grid){.groups = pt_divisor_of(p->groups),
                             .planes = (int32_t)(p->samples * p->groups)};
    int64_t threads = b->grid.planes;
    for (int a = 0; a < 3; a++) {
        b->grid.patches[a] = pt_divisor_of(pt_ceil_div(p->axes[a].count, b->patch[a]));
        threads *= b->grid.patches[a].value;
    }
    pt_divisor *down = &b->grid.patches[pt_first_axis(p)];
    const int64_t length =
        pt_lesser(1 + threads / ENOUGH_THREADS / gpu->multiprocessors, LONGEST_BAND);
    b->grid.bands = pt_divisor_of(pt_ceil_div(down->value, length));
    b->blocks = pt_ceil_div(threads / down->value * b->grid.bands.value, THREADS);
    b->shared_bytes = 0;
    *down = pt_divisor_of(pt_ceil_div(down->value, b->grid.bands.value));
    return threads < PT_NARROW_LIMIT;
}

/* Of up to `most` units of so many patches, the number that leaves the fewest threads idle.
 * Starting and ending a band is worth about half a round of patches. */
static int64_t fullest(int64_t most, int64_t patches_each) {
    int64_t best = most;
    double best_rate = 0;
    for (int64_t n = most; n > most / 2 && n > most - THREADS; n--) {
        const double rate = (double)n / ((double)pt_ceil_div(n * patches_each, THREADS) + 0.5);
        if (rate <= best_rate) continue;
        best = n;
        best_rate = rate;
    }
    return best;
}

static bool applies(const pt_gpu *gpu, const pt_problem *p, const pt_sum *sum, void *plan) {
    pt_bands *b = plan;
    if (!pt_sum_is_plain(sum) || !suits(p, sum)) return false;
    list_taps(p, b);
    b->across = !pt_pixels_adjoin(&sum->input) || !pt_pixels_adjoin(&sum->output);
    choose_patch(p, b);
    if (b->across) return lay_out_across(gpu, p, sum, b);

    const int first = pt_first_axis(p);
    const int64_t patches = pt_ceil_div(p->axes[first].count, b->patch[first]);
    const int64_t plane_bytes = lay_out(p, sum, patches, 1, b);
    const double share =
        (double)plane_bytes * b->grid.planes / BANDS_IN_TURN / gpu->multiprocessors;
    const int64_t patch_bytes = pt_ceil_div(plane_bytes, pt_greater(b->grid.plane_patches, 1));
    const int64_t room = (int64_t)fmin(
        fmax(share, (double)pt_greater(LEAST_BAND_BYTES, THREADS * patch_bytes)), MOST_BAND_BYTES);
    if (plane_bytes <= room) {
        const bool several = planes_adjoin(p, &sum->input) && planes_adjoin(p, &sum->output);
        lay_out(p, sum, patches, several ? fullest(room / plane_bytes, b->grid.plane_patches) : 1,
                b);
        return true;
    }
    int64_t fits = 1;
    for (int64_t step = INT64_C(1) << 13; step > 0; step /= 2)
        if (fits + step <= patches && lay_out(p, sum, fits + step, 1, b) <= room) fits += step;
    lay_out(p, sum, 1, 1, b);
    fits = fullest(fits, b->grid.plane_patches);
    return lay_out(p, sum, pt_ceil_div(patches, pt_ceil_div(patches, fits)), 1, b) <=
           gpu->shared_per_block / 2;
}

static polytap_status emit(pt_builder *builder, const pt_sum *sum, const void *plan) {
    const pt_bands *b = plan;
    const pt_problem *p = builder->problem;
    pt_depthwise_args args;
    pt_open_launch open;
    pt_launch *launch = pt_start_launch(&open, &args, offsetof(pt_depthwise_args, parameters));
    pt_set_layer_args(launch, &args.layer, p, &sum->input, &sum->output);
    args.grid = b->grid;
    launch->threads = THREADS;
    launch->blocks = b->blocks;
    launch->shared_bytes = (int)b->shared_bytes;

    pt_prelude prelude;
    pt_step_writer steps = {&prelude, launch, args.parameters, 0};
    pt_begin_prelude(&prelude, builder->program->gpu, THREADS);
    pt_define_layer(&prelude, p, &sum->output);
    const pt_axis *axes = p->axes;
    const int pixels = b->patch[1] * b->patch[2];
    const int64_t reads = pixels * axes[0].kernel * axes[1].kernel * axes[2].kernel;
    pt_define_sum(&steps, p, b->across ? reads : STAGED_STEP_USES);
    pt_define_steps(&steps, "THEN_STEPS", p->then.at, sum->steps,
                    pixels * axes[0].step * axes[1].step * axes[2].step);
    pt_define(&prelude, "BIAS", sum->bias);
    pt_define(&prelude, "WIDE", false);
    int taps = 0;
    bool padded = false;
    for (int a = 0; a < 3; a++) {
        const pt_axis *axis = &p->axes[a];
        const char name = "DHW"[a];
        pt_write(&prelude.text,
                 "#define KERNEL_%c %" PRId64 "\n#define STEP_%c %" PRId64
                 "\n#define PATCH_%c %d\n",
                 name, axis->kernel, name, axis->step, name, b->patch[a]);
        padded |= b->least_shift[a] < 0 ||
                  (axis->count - 1) * axis->in_step + b->most_shift[a] >= axis->in_size;
        taps += (int)axis->kernel;
    }
    pt_define(&prelude, "PADDED", padded);
    pt_define(&prelude, "STAGED", !b->across);
    pt_define_list(&prelude, "TAP_PHASES", b->tap_phase, taps);
    pt_define_list(&prelude, "TAP_SHIFTS", b->tap_shift, taps);
    pt_define_list(&prelude, "LEAST_SHIFTS", b->least_shift, 3);
    pt_define_list(&prelude, "MOST_SHIFTS", b->most_shift, 3);

    pt_write(&builder->program->explanation,
             "kernel: depthwise%s\ntiles: %d by %d pixels a thread; %" PRId64
             " blocks, with %d bytes shared\n",
             b->across ? ", across the channels" : "", b->patch[1], b->patch[2], b->blocks,
             launch->shared_bytes);
    pt_end_steps(&steps);
    if (b->across) pt_end_prelude(&prelude, "cuda/depthwise/kernels/depthwise_across.cu");
    else pt_end_prelude(&prelude, "cuda/depthwise/kernels/depthwise.cu");
    return pt_add_launch(builder->program, launch, &prelude, "pt_depthwise");
}

const pt_family pt_depthwise_family = {applies, emit};
