#include "row.h"

#include "core/arithmetic.h"

/* Bounds under which 32 bits hold every coordinate, with any tile's overhang. */
enum { MOST_STEP = 64, MOST_REACH = 1 << 20, MOST_POOL_WIDTH = 8, MOST_SWEEPS = 1024 };
enum { MOST_ROLLED_ROWS = 16, SECTOR_BYTES = 32 };
#define MOST_POSITIONS (PT_NARROW_LIMIT >> 1)

int64_t pt_most_taps(const pt_axis *axis) {
    return pt_ceil_div(axis->kernel, pt_greater(-axis->tap_stride, 1));
}

bool pt_fits_32_bits(const pt_problem *p, const pt_buffer *input) {
    double span = (double)(p->in_channels - 1) * (double)input->strides.channel;
    double lines = (double)p->in_channels;
    for (int a = 0; a < 3; a++) {
        const pt_axis *axis = &p->axes[a];
        if (axis->out_stride > MOST_STEP || axis->in_stride > MOST_STEP ||
            axis->in_size > MOST_POSITIONS ||
            axis->kernel * axis->dilation + pt_greater(axis->padding, -axis->padding) > MOST_REACH)
            return false;
        span += (double)(axis->in_size - 1) * (double)input->strides.axis[a];
        lines *= (double)axis->kernel;
    }
    return span < UINT32_MAX && lines < PT_NARROW_LIMIT;
}

/* ---- Strides and alignment ---- */

static int64_t outer_strides(const pt_strides *s) {
    return s->sample | s->group | s->axis[0] | s->axis[1];
}

static bool is_aligned(const pt_problem *p, const pt_buffer *input) {
    return p->input_aligned || input->where == PT_IN_WORKSPACE;
}

static bool can_load_across_channels(const pt_problem *p, const pt_buffer *input) {
    const pt_strides *s = &input->strides;
    const int64_t starts = outer_strides(s) | s->axis[2] | p->in_channels;
    return is_aligned(p, input) && s->channel == 1 && starts * pt_dtype_bytes(p->dtype) % 16 == 0;
}

/* The widest copy, of 16, 4 or 2 bytes, that is aligned at every multiple of `starts` elements. */
static int load_bytes(int64_t starts, int64_t element) {
    return starts * element % 16 == 0 ? 16 : starts * element % 4 == 0 ? 4 : 2;
}

/* Every row starts and ends on a multiple of this number's lowest bit. A realigned row ends in
 * zeros, which may be read. */
static int64_t row_ends(const pt_problem *p, const pt_buffer *input) {
    const pt_strides *s = &input->strides;
    return (is_aligned(p, input) ? 0 : 1) | outer_strides(s) |
           (p->in_channels > 1 ? s->channel : 0) |
           (input->where == PT_IN_WORKSPACE ? 0 : input->size[2]);
}

bool pt_has_odd_rows(const pt_problem *p, const pt_buffer *input) {
    return !can_load_across_channels(p, input) && input->strides.axis[2] == 1 &&
           row_ends(p, input) % 2 != 0;
}

/* The first output of the axis that has taps; out_size if there is none. */
static int64_t first_live_output(const pt_axis *axis) {
    int64_t output = 0;
    while (output < axis->out_size && pt_axis_phase(axis, output - axis->origin).taps == 0)
        output++;
    return output;
}

pt_strides_class pt_classify_strides(const pt_problem *p, const pt_sum *sum) {
    const pt_buffer *x = &sum->input, *y = &sum->output;
    const int64_t bytes = pt_dtype_bytes(y->dtype), starts = outer_strides(&y->strides);
    const int64_t row_starts = starts | y->strides.channel | y->size[2] | -p->axes[2].origin;
    const bool aligned = y->where == PT_IN_WORKSPACE || p->output_aligned;
    pt_strides_class c = {.input_channels_last = can_load_across_channels(p, x),
                          .input_rows_dense = x->strides.axis[2] == 1,
                          .load_bytes = 16,
                          .output_channels_last = y->strides.channel == 1 && p->out_channels > 1,
                          .output_rows_aligned = aligned && y->strides.axis[2] == 1 &&
                                                 row_starts * bytes % SECTOR_BYTES == 0,
                          .output_contiguous = pt_pixels_adjoin(y),
                          .channel_vector = 1};
    if (!c.input_channels_last) c.load_bytes = load_bytes(row_ends(p, x), pt_dtype_bytes(p->dtype));
    if (aligned && c.output_channels_last)
        c.channel_vector = (int)pt_gcd(starts | y->strides.axis[2] | p->out_channels, 16 / bytes);
    for (const pt_axis *axis = p->axes; axis < p->axes + 2; axis++)
        c.output_contiguous &=
            pt_axis_live_phases(axis) == 1 && first_live_output(axis) < axis->out_size;
    return c;
}

/* ---- What follows from the layer ---- */

static bool take_pool(const pt_problem *p, const pt_sum *sum, pt_row *row) {
    const pt_step *pool = sum->pool ? &p->then.at[p->pool_at] : NULL;
    for (int a = 0; a < 3; a++) {
        if ((sum->pool || sum->moments) && p->axes[a].out_stride > 1) return false;
        if (pool && pool->stride[a] != pool->window[a]) return false;
        row->pool[a] = pool ? (int)pool->window[a] : 1;
    }
    return row->pool[2] <= MOST_POOL_WIDTH && (int64_t)row->pool[0] * row->pool[1] <= MOST_SWEEPS;
}

static bool can_roll(const pt_problem *p, const pt_sum *sum, pt_store store) {
    const pt_axis *axis = &p->axes[1];
    return store >= PT_STORE_ROWS && !sum->pool && !sum->moments && axis->dilation == 1 &&
           axis->in_stride == 1 && axis->kernel >= pt_greater(axis->out_stride, 2) &&
           axis->kernel <= MOST_ROLLED_ROWS;
}

static bool find_phases(const pt_axis *axis, pt_row *row, pt_phase phases[PT_MAX_PHASES]) {
    row->merged = true;
    for (int r = 0; r < axis->out_stride; r++) {
        const pt_phase phase = pt_axis_phase(axis, r);
        if (phase.taps == 0) continue;
        if (row->phases == PT_MAX_PHASES) return false;
        phases[row->phases] = phase;
        row->phase_offset[row->phases] = r;
        row->phase_first_tap[row->phases++] = (int)phase.first_tap;
        row->merged &= phase.taps == phases[0].taps && phase.first_shift == phases[0].first_shift;
    }
    return row->phases > 0;
}

static int pixels_in(const pt_problem *p, const pt_row *row, int bytes) {
    return row->channels_last ? 1 : bytes / (int)pt_dtype_bytes(p->dtype);
}

static void choose_loads(const pt_problem *p, const pt_strides_class *strides, pt_row *row) {
    const int64_t starts = (!strides->input_rows_dense || p->padding_mode != PT_PAD_ZEROS) |
                           (row->chunks > 1 ? row->taps * p->axes[2].shift_stride : 0);
    row->channels_last = strides->input_channels_last;
    row->most_load_bytes = row->channels_last ? 16 : load_bytes(starts, pt_dtype_bytes(p->dtype));
    row->load_bytes = (int)pt_lesser(row->most_load_bytes, strides->load_bytes);
}

static bool take_store(const pt_problem *p, const pt_sum *sum, const pt_strides_class *strides,
                       pt_row *row) {
    const bool no_holes = row->phases == p->axes[2].out_stride;
    if (sum->output.where == PT_NOWHERE && row->store != PT_STORE_CHANNELS) return false;
    if (row->store <= PT_STORE_STAGED) return !strides->output_channels_last;
    row->store_vector = row->store == PT_STORE_CHANNELS
                            ? strides->channel_vector
                            : (int)(SECTOR_BYTES / pt_dtype_bytes(sum->output.dtype));
    if (row->store == PT_STORE_ROWS) return no_holes && strides->output_rows_aligned;
    return no_holes || (strides->output_channels_last && row->rolled_rows == 1);
}

/* Lists the products in order of their shifts, so that each shift's pixels are read once. */
static bool list_products(const pt_problem *p, const pt_phase *phases, pt_row *row) {
    const pt_axis *axis = &p->axes[2];
    const int groups = row->merged ? 1 : row->phases;
    int64_t next_tap[PT_MAX_PHASES] = {0};
    for (;; row->shifts++) {
        int64_t shift[PT_MAX_PHASES], least = INT64_MAX;
        for (int phase = 0; phase < groups; phase++) {
            const bool done = next_tap[phase] == pt_lesser(phases[phase].taps, row->taps);
            shift[phase] =
                done ? INT64_MAX : phases[phase].first_shift + next_tap[phase] * axis->shift_stride;
            least = pt_lesser(least, shift[phase]);
        }
        if (least == INT64_MAX) return true;
        if (row->shifts == 0)
            row->line_shift =
                (int)(least - pt_floor_mod(least, pixels_in(p, row, row->most_load_bytes)));
        for (int phase = 0; phase < groups; phase++) {
            if (row->products == PT_MAX_PRODUCTS) return false;
            row->product_at[row->shifts * groups + phase] =
                shift[phase] == least ? row->products : -1;
            if (shift[phase] != least) continue;
            row->product_phase[row->products] = phase;
            row->product_tap[row->products++] = (int)next_tap[phase]++;
        }
        row->shift_offset[row->shifts] = (int)(least - row->line_shift);
    }
}

static void lay_out_outer_axes(const pt_problem *p, pt_row *row) {
    row->holes = row->phases < p->axes[2].out_stride;
    row->lines = p->in_channels * row->chunks;
    for (int a = 0; a < 2; a++) {
        const pt_axis *axis = &p->axes[a];
        const bool rolled = a == 1 && row->rolled_rows > 1;
        row->outer_phases[a] = row->contiguous || rolled ? 1 : (int)axis->out_stride;
        row->first_output[a] = (int)(row->contiguous ? first_live_output(axis)
                                     : rolled        ? axis->origin
                                                     : 0);
        row->holes |= row->contiguous && axis->out_stride > 1;
        row->lines *= rolled ? 1 : pt_most_taps(axis);
    }
}

/* A bulk store fills all of a channel's holes with one value. */
static bool can_store_in_bulk(const pt_problem *p, const pt_sum *sum, const pt_row *row) {
    return row->contiguous && (!row->holes || pt_steps_are_per_channel(&p->then, sum->steps));
}

bool pt_lay_out_row(const pt_problem *p, const pt_sum *sum, const pt_strides_class *strides,
                    pt_row_choice choice, pt_row *row) {
    const pt_axis *axis = &p->axes[2];
    pt_phase phases[PT_MAX_PHASES] = {{0}};
    if (pt_most_taps(axis) % choice.taps != 0 || (choice.rolled && !can_roll(p, sum, choice.store)))
        return false;
    *row = (pt_row){.store = choice.store,
                    .taps = choice.taps,
                    .chunks = (int)(pt_most_taps(axis) / choice.taps),
                    .rolled_rows = choice.rolled ? (int)p->axes[1].kernel : 1};
    if (!take_pool(p, sum, row)) return false;
    if (!find_phases(axis, row, phases) || (row->chunks > 1 && !row->merged)) return false;
    choose_loads(p, strides, row);
    if (!take_store(p, sum, strides, row) || !list_products(p, phases, row)) return false;
    row->contiguous = row->store <= PT_STORE_STAGED && strides->output_contiguous;
    lay_out_outer_axes(p, row);
    return choice.store != PT_STORE_BULK || can_store_in_bulk(p, sum, row);
}

/* ---- What follows from its size ---- */

static int64_t choose_pitch(const pt_problem *p, const pt_row *row) {
    const pt_axis *axis = &p->axes[2];
    int64_t elements = (axis->count - 1) * axis->in_stride + row->shift_offset[row->shifts - 1] + 1;
    /* The zeros before the next row can serve as those after this one. */
    if (row->chunks == 1 && row->line_shift < 0 && p->padding_mode == PT_PAD_ZEROS)
        elements = pt_greater(pt_lesser(elements, axis->in_size - row->line_shift),
                              elements + row->line_shift);
    int64_t pitch = pt_greater(axis->count, pt_ceil_div(elements, axis->in_stride));
    const int sector = row->store == PT_STORE_ROWS ? row->store_vector : 1;
    while (pitch % row->pool[2] != 0 ||
           pitch * axis->in_stride % pixels_in(p, row, row->load_bytes) != 0 ||
           pitch / row->pool[2] * axis->out_stride % sector != 0)
        pitch++;
    return pitch;
}

bool pt_number_pixels(const pt_problem *p, pt_row *row) {
    const pt_axis *axis = &p->axes[2];
    row->pitch = choose_pitch(p, row);
    for (int a = 0; a < 2; a++)
        *(a == 0 ? &row->planes : &row->rows) = pt_ceil_div(
            p->axes[a].out_size - row->first_output[a], p->axes[a].out_stride * row->pool[a]);

    /* A tile may overhang by this many rows or planes, whose positions must not wrap either. */
    const double overhang = 1024.0 / (double)row->pitch + 2;
    const double planes = (double)row->planes + overhang / (double)row->rows;
    return planes * (double)row->rows * (double)row->pitch * (double)axis->in_stride *
               (double)(p->axes[0].out_stride * p->axes[1].out_stride * axis->out_stride) <
           MOST_POSITIONS;
}
