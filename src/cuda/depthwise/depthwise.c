/* Launches kernels/depthwise.cu and depthwise_channels_last.cu. */
#include "core/arithmetic.h"
#include "cuda/family.h"
#include "kernels/arguments.h"

#include <inttypes.h>
#include <math.h>

enum { THREADS = 128 };

/* A thread's tile is fully unrolled. These keep it in registers, and quick to compile. */
enum { MOST_TAPS = 128, MOST_ACCUMULATORS = 32, MOST_FMAS = 1400, MOST_READS = 400 };

enum { MOST_HELD_WEIGHTS = 98 }; /* in a thread's registers, for channels-last */
enum { MOST_OVERHANG = 4096 };   /* how far past an axis's ends a tap may reach */

/* Four blocks should fit on a multiprocessor, to hide each other's loads. It should also get many
 * in turn, so that the last wave is a small share of the time. */
enum { LEAST_BAND_BYTES = 4 * 1024, MOST_BAND_BYTES = 54 * 1024, BANDS_IN_TURN = 16 };

typedef struct depthwise_plan {
    bool channels_last;
    int thread_channels;
    int tile[3], least_shift[3], most_shift[3];
    int tap_phase[MOST_TAPS + 2], tap_shift[MOST_TAPS + 2];
    pt_band_grid grid;
    int64_t blocks, shared_bytes;
} depthwise_plan;
_Static_assert(sizeof(depthwise_plan) <= PT_MAX_PLAN_BYTES, "the plan is too large");

static void list_taps(const pt_problem *p, depthwise_plan *b) {
    for (int a = 0, first = 0; a < 3; first += (int)p->axes[a++].kernel) {
        const pt_axis *axis = &p->axes[a];
        b->least_shift[a] = INT32_MAX;
        b->most_shift[a] = INT32_MIN;
        for (int r = 0; r < axis->out_stride; r++) {
            const pt_phase phase = pt_axis_phase(axis, r);
            for (int j = 0; j < phase.taps; j++) {
                const int64_t tap = first + phase.first_tap + j * axis->tap_stride;
                b->tap_phase[tap] = r;
                b->tap_shift[tap] = (int)(phase.first_shift + j * axis->shift_stride);
                b->least_shift[a] = (int)pt_lesser(b->least_shift[a], b->tap_shift[tap]);
                b->most_shift[a] = (int)pt_greater(b->most_shift[a], b->tap_shift[tap]);
            }
        }
    }
}

static bool suits(const pt_problem *p, const pt_sum *sum) {
    if (p->in_channels != 1 || p->out_channels != 1) return false;

    if (!pt_steps_are_per_channel(&p->before, p->before.count)) return false;
    int64_t taps = 1, phases = 1;
    for (int a = 2; a >= 0; a--) {
        const pt_axis *axis = &p->axes[a];
        if (axis->kernel > 1 && p->weight.axis[a] != taps) return false;
        taps *= axis->kernel;
        phases *= axis->out_stride;
        if (taps > MOST_TAPS || phases > MOST_ACCUMULATORS || axis->in_stride > MOST_ACCUMULATORS ||
            axis->kernel * axis->dilation + pt_greater(axis->padding, -axis->padding) >
                MOST_OVERHANG ||
            axis->count * axis->in_stride > axis->in_size + MOST_OVERHANG)
            return false;
    }
    return pt_volume(sum->input.size) < PT_NARROW_LIMIT &&
           pt_volume(sum->output.size) < PT_NARROW_LIMIT &&
           p->samples * p->groups < PT_NARROW_LIMIT;
}

/* Compile time grows with a tile's reads. Taps that meet the same input share one read, unless the
 * `before` steps are a function call. */
static bool tile_fits(const pt_problem *p, const depthwise_plan *b) {
    const int *tile = b->tile;
    int64_t accumulators = b->thread_channels, fmas = accumulators, reads = accumulators;
    for (int a = 0; a < 3; a++) {
        const pt_axis *axis = &p->axes[a];
        const int64_t window =
            (tile[a] - 1) * axis->in_stride + b->most_shift[a] - b->least_shift[a] + 1;
        accumulators *= tile[a] * axis->out_stride;
        fmas *= tile[a] * axis->kernel;
        reads *= pt_lesser(tile[a] * axis->kernel, window);
    }
    if (b->channels_last && !pt_steps_are_inlined(p->before.at, p->before.count, fmas))
        reads = fmas;
    return accumulators <= MOST_ACCUMULATORS && fmas <= MOST_FMAS && reads <= MOST_READS;
}

static int64_t count_taps(const pt_problem *p) {
    return p->axes[0].kernel * p->axes[1].kernel * p->axes[2].kernel;
}

/* Every pixel starts on a multiple of this number's lowest bit. */
static int64_t pixel_starts(const pt_buffer *buffer, bool aligned) {
    const pt_strides *s = &buffer->strides;
    return (aligned || buffer->where == PT_IN_WORKSPACE ? 0 : 1) | s->sample | s->axis[0] |
           s->axis[1] | s->axis[2];
}

/* Loads of single elements keep too few bytes in flight to fill the memory bus, if they have 16
 * bits or a stride leaves each few uses. So a thread takes up to four channels, if they are aligned
 * and their weights fit in its registers. */
static int count_thread_channels(const pt_problem *p, const pt_sum *sum) {
    const int64_t taps = count_taps(p),
                  phases = p->axes[0].out_stride * p->axes[1].out_stride * p->axes[2].out_stride;
    const bool strided = p->axes[1].in_stride > 1;
    if ((p->dtype == POLYTAP_FLOAT32 && !strided) || p->weight.group != taps || !p->weight_aligned)
        return 1;
    const int64_t starts = p->groups | pixel_starts(&sum->input, p->input_aligned) |
                           pixel_starts(&sum->output, p->output_aligned);
    int channels = (int)pt_gcd(starts, 4);
    while (channels > 1 &&
           (channels * taps > MOST_HELD_WEIGHTS || channels * phases > MOST_ACCUMULATORS))
        channels /= 2;
    return channels == 2 && strided ? 1 : channels; /* strided pairs were slower */
}

static void choose_tile(const pt_problem *p, depthwise_plan *b) {
    int *tile = b->tile;
    tile[0] = 1;
    tile[1] = pt_first_axis(p) < 2 ? 4 : 1;
    tile[2] = b->thread_channels > 2 && tile[1] > 1 ? 4 : 7;
    /* Strided taps share few inputs, and a wide tile's many vectors would not fit in registers. */
    if (b->thread_channels > 1 && p->axes[1].in_stride > 1) tile[2] = 2;
    while (!tile_fits(p, b))
        if (tile[1] > 1) tile[1] /= 2;
        else tile[2] -= tile[2] % 2 + 1;
    if (p->axes[1].in_stride > 1 && tile[1] > 2) tile[1] = 2; /* a stride makes its input tall */
}

static bool planes_adjoin(const pt_problem *p, const pt_buffer *buffer) {
    const int64_t plane = pt_volume(buffer->size);
    return (p->groups == 1 || buffer->strides.group == plane) &&
           (p->samples == 1 || buffer->strides.sample == plane * p->groups);
}

/* Lays out bands of so many tiles along the first axis, or of so many whole planes. */
static int64_t lay_out(const pt_problem *p, const pt_sum *sum, int64_t tiles, int64_t planes,
                       depthwise_plan *b) {
    const int first = pt_first_axis(p);
    const pt_axis *axis = &p->axes[first], *row = &p->axes[2];
    const int64_t count = tiles * b->tile[first], bands = pt_ceil_div(axis->count, count);
    const int64_t reach =
        (count - 1) * axis->in_stride + b->most_shift[first] - b->least_shift[first] + 1;
    const int64_t in = bands == 1 ? axis->in_size : pt_lesser(reach, axis->in_size);
    const int64_t out = pt_lesser(count * axis->out_stride, axis->out_size);
    const int64_t bytes = pt_dtype_bytes(p->dtype);
    const int64_t row_count = pt_round_up(row->count, b->tile[2]);
    const int64_t slice = pt_volume(sum->input.size) / axis->in_size;
    const int64_t in_elements = planes * in * slice;

    /* Room at the input's two ends: for tiles that read past a row, or for a halo of padding. */
    int64_t before = pt_greater(0, -b->least_shift[2]);
    int64_t after = pt_greater(0, row_count * row->in_stride + b->most_shift[2] - row->in_size);
    if (p->padding_mode != PT_PAD_ZEROS && bands > 1) {
        const int64_t end = (axis->count - 1) * axis->in_stride + b->most_shift[first] + 1;
        before = slice * pt_greater(0, -b->least_shift[first]);
        after = slice * pt_greater(0, end - axis->in_size);
    }
    const int64_t out_bytes = planes * out * (pt_volume(sum->output.size) / axis->out_size) *
                              pt_dtype_bytes(sum->output.dtype);
    const int64_t input_offset = pt_round_up(out_bytes + 16 + before * bytes, 16);
    const int64_t shared = input_offset + 16 + (in_elements + after) * bytes;

    b->grid = (pt_band_grid){.bands = pt_divisor_of(bands),
                             .groups = pt_divisor_of(p->groups),
                             .plane_inputs = pt_divisor_of(pt_volume(sum->input.size)),
                             .planes = (int32_t)(p->samples * p->groups),
                             .band_planes = (int32_t)planes,
                             .plane_tiles = 1,
                             .input_offset = (int32_t)input_offset};
    for (int a = 0; a < 3 && shared < PT_NARROW_LIMIT; a++) {
        b->grid.tiles[a] =
            pt_divisor_of(a == first ? tiles : pt_ceil_div(p->axes[a].count, b->tile[a]));
        b->grid.plane_tiles *= (int32_t)b->grid.tiles[a].value;
    }
    b->blocks = bands * pt_ceil_div(b->grid.planes, planes);
    b->shared_bytes = shared;
    return shared;
}

static bool is_channels_last(const pt_buffer *buffer) {
    double reach = 0;
    for (int a = 0; a < 3; a++)
        reach += (double)(buffer->size[a] + MOST_OVERHANG) * (double)buffer->strides.axis[a];
    return buffer->strides.group == 1 && reach < PT_NARROW_LIMIT;
}

/* Long bands load their weights less often, but there must be threads enough. */
static bool lay_out_channels_last(const pt_gpu *gpu, const pt_problem *p, const pt_sum *sum,
                                  depthwise_plan *b) {
    enum { LONGEST_BAND = 8, ENOUGH_THREADS = 2048 };
    if (!is_channels_last(&sum->input) || !is_channels_last(&sum->output) ||
        count_taps(p) > MOST_HELD_WEIGHTS)
        return false;
    b->grid = (pt_band_grid){.groups = pt_divisor_of(p->groups / b->thread_channels),
                             .planes = (int32_t)(p->samples * p->groups)};
    int64_t threads = b->grid.planes / b->thread_channels;
    for (int a = 0; a < 3; a++) {
        b->grid.tiles[a] = pt_divisor_of(pt_ceil_div(p->axes[a].count, b->tile[a]));
        threads *= b->grid.tiles[a].value;
    }
    pt_divisor *down = &b->grid.tiles[pt_first_axis(p)];
    const int64_t length =
        pt_lesser(1 + threads / ENOUGH_THREADS / gpu->multiprocessors, LONGEST_BAND);
    b->grid.bands = pt_divisor_of(pt_ceil_div(down->value, length));
    b->blocks = pt_ceil_div(threads / down->value * b->grid.bands.value, THREADS);
    b->shared_bytes = 0;
    *down = pt_divisor_of(pt_ceil_div(down->value, b->grid.bands.value));
    return threads < PT_NARROW_LIMIT;
}

/* How many planes or rows of tiles a band should have, up to `most`, to leave the fewest threads
 * idle. Starting and ending a band costs about as much as half a tile for each thread. */
static int64_t fullest_count(int64_t most, int64_t tiles_each) {
    int64_t best = most;
    double best_rate = 0;
    for (int64_t n = most; n > most / 2 && n > most - THREADS; n--) {
        const double rate = (double)n / ((double)pt_ceil_div(n * tiles_each, THREADS) + 0.5);
        if (rate <= best_rate) continue;
        best = n;
        best_rate = rate;
    }
    return best;
}

static bool applies(const pt_gpu *gpu, const pt_problem *p, const pt_sum *sum, void *plan) {
    depthwise_plan *b = plan;
    if (!pt_sum_is_plain(sum) || !suits(p, sum)) return false;
    list_taps(p, b);
    b->channels_last = !pt_pixels_adjoin(&sum->input) || !pt_pixels_adjoin(&sum->output);
    b->thread_channels = b->channels_last ? count_thread_channels(p, sum) : 1;
    choose_tile(p, b);
    if (b->channels_last) return lay_out_channels_last(gpu, p, sum, b);

    const int first = pt_first_axis(p);
    const int64_t tiles = pt_ceil_div(p->axes[first].count, b->tile[first]);
    const int64_t plane_bytes = lay_out(p, sum, tiles, 1, b);
    const double share =
        (double)plane_bytes * b->grid.planes / BANDS_IN_TURN / gpu->multiprocessors;
    const int64_t tile_bytes = pt_ceil_div(plane_bytes, pt_greater(b->grid.plane_tiles, 1));
    const int64_t room = (int64_t)fmin(
        fmax(share, (double)pt_greater(LEAST_BAND_BYTES, THREADS * tile_bytes)), MOST_BAND_BYTES);
    if (plane_bytes <= room) {
        const bool several = planes_adjoin(p, &sum->input) && planes_adjoin(p, &sum->output);
        lay_out(p, sum, tiles, several ? fullest_count(room / plane_bytes, b->grid.plane_tiles) : 1,
                b);
        return true;
    }
    int64_t fits = 1;
    for (int64_t leap = INT64_C(1) << 13; leap > 0; leap /= 2)
        if (fits + leap <= tiles && lay_out(p, sum, fits + leap, 1, b) <= room) fits += leap;
    lay_out(p, sum, 1, 1, b);
    fits = fullest_count(fits, b->grid.plane_tiles);
    return lay_out(p, sum, pt_ceil_div(tiles, pt_ceil_div(tiles, fits)), 1, b) <=
           gpu->shared_per_block / 2;
}

static polytap_status emit(pt_builder *builder, const pt_sum *sum, const void *plan) {
    const depthwise_plan *b = plan;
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
    const int pixels = b->tile[1] * b->tile[2] * b->thread_channels;
    const int64_t reads = pixels * count_taps(p);
    pt_define_sum(&steps, p, b->channels_last ? reads : PT_USES_IN_UNROLL_SOME);
    pt_define_steps(&steps, "THEN_STEPS", p->then.at, sum->steps,
                    pixels * axes[0].out_stride * axes[1].out_stride * axes[2].out_stride);
    pt_define(&prelude, "BIAS", sum->bias);
    pt_define(&prelude, "WIDE", false);
    int taps = 0;
    bool padded = false;
    for (int a = 0; a < 3; a++) {
        const pt_axis *axis = &p->axes[a];
        const char name = "DHW"[a];
        pt_write(&prelude.text,
                 "#define KERNEL_%c %" PRId64 "\n#define OUT_STRIDE_%c %" PRId64
                 "\n#define TILE_%c %d\n",
                 name, axis->kernel, name, axis->out_stride, name, b->tile[a]);
        padded |= b->least_shift[a] < 0 ||
                  (axis->count - 1) * axis->in_stride + b->most_shift[a] >= axis->in_size;
        taps += (int)axis->kernel;
    }
    pt_define(&prelude, "ZERO_PADDED", padded && p->padding_mode == PT_PAD_ZEROS);
    pt_define(&prelude, "CHANNELS_LAST", b->channels_last);
    pt_define(&prelude, "THREAD_CHANNELS", b->thread_channels);
    pt_define_list(&prelude, "TAP_PHASES", b->tap_phase, taps);
    pt_define_list(&prelude, "TAP_SHIFTS", b->tap_shift, taps);
    pt_define_list(&prelude, "LEAST_SHIFTS", b->least_shift, 3);
    pt_define_list(&prelude, "MOST_SHIFTS", b->most_shift, 3);

    pt_write(&builder->program->explanation,
             "kernel: depthwise%s\ntiles: %d by %d pixels of %d channels a thread; %" PRId64
             " blocks, with %d bytes shared\n",
             b->channels_last ? ", channels-last" : "", b->tile[1], b->tile[2], b->thread_channels,
             b->blocks, launch->shared_bytes);
    pt_end_steps(&steps);
    if (b->channels_last)
        pt_end_prelude(&prelude, "cuda/depthwise/kernels/depthwise_channels_last.cu");
    else pt_end_prelude(&prelude, "cuda/depthwise/kernels/depthwise.cu");
    return pt_add_launch(builder->program, launch, &prelude, "pt_depthwise");
}

const pt_family pt_depthwise_family = {applies, emit};
