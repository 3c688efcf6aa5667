/* A search rates thousands of tilings, so its choice is remembered under all that it may know: the
 * layer, and the classes of its size and strides. Another length of the same classes only works out
 * what follows from that choice. */
#include "core/arithmetic.h"
#include "cuda/runtime/memo.h"
#include "tiling.h"

#include <math.h>
#include <string.h>

typedef struct verdict {
    pt_row_choice row;
    pt_tile_choice tile;
    bool spans_samples;
    double rating; /* infinite if there is no tiling */
} verdict;

enum { STEP_WORDS = 7, KEY_WORDS = 64 + 2 * STEP_WORDS * POLYTAP_MAX_STEPS };

#define APPEND(end, ...) mempcpy(end, (int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__}))

static int64_t *describe_steps(int64_t *end, const pt_steps *steps) {
    for (const pt_step *s = steps->at; s < steps->at + steps->count; s++) {
        int64_t kinds = s->kind;
        for (const pt_parameter *x = s->parameters; x < s->parameters + PT_STEP_PARAMETERS; x++)
            kinds = 3 * kinds + (x->operand < 0 ? 0 : 2 - pt_parameter_is_per_channel(x));
        end = APPEND(end, kinds, s->window[0], s->window[1], s->window[2], s->stride[0],
                     s->stride[1], s->stride[2]);
    }
    return end;
}

static pt_key describe(const pt_search *by, int64_t words[KEY_WORDS]) {
    const pt_problem *p = by->problem;
    const pt_sum *sum = by->sum;
    const pt_size_class *size = &by->size;
    const pt_strides_class *strides = &by->strides;
    int64_t *end = APPEND(words, (intptr_t)by->gpu, p->dtype, p->math, p->padding_mode, p->rank,
                          p->in_channels, pt_first_axis(p), by->may_span_samples, pt_may_realign(p),
                          p->before.count);
    for (const pt_axis *a = p->axes; a < p->axes + 3; a++)
        end = APPEND(end, a->origin, a->kernel, a->out_stride, a->in_stride, a->tap_stride,
                     a->shift_stride, a->padding, a->dilation);
    end = APPEND(end, sum->output.where == PT_NOWHERE, sum->output.dtype, sum->bias, sum->steps,
                 sum->moments, sum->pool);
    end = APPEND(end, size->short_samples, size->few_tiles, size->channels, size->groups,
                 size->width);
    end = mempcpy(end, size->pixels, sizeof size->pixels);
    /* A 1-D layer is rated for aligned and for odd rows, whichever it has. */
    end = APPEND(end, strides->input_channels_last, strides->input_rows_dense,
                 p->rank > 1 ? strides->load_bytes : 0, strides->output_channels_last,
                 strides->output_rows_aligned, strides->output_contiguous, strides->channel_vector);
    end = describe_steps(describe_steps(end, &p->before), &p->then);
    return pt_key_of(words, (int)(end - words));
}

/* `t` is scratch. */
static verdict recall_or_search(const pt_search *by, pt_tiling *t) {
    static pt_memo verdicts;
    int64_t words[KEY_WORDS];
    const pt_key key = describe(by, words);
    const verdict *known = pt_recall(&verdicts, &key);
    if (known) return *known;
    verdict found = {.rating = INFINITY};
    if (pt_search_tilings(by, t))
        found = (verdict){{t->row.taps, t->row.store, t->row.rolled_rows > 1},
                          t->choice,
                          t->spans_samples,
                          t->rating};
    pt_remember(&verdicts, &key, &found, sizeof found);
    return found;
}

/* False if the problem is too large for that choice. */
static bool follow(const pt_search *by, const verdict *v, pt_tiling *t) {
    const pt_problem *p = by->problem;
    t->choice = v->tile;
    t->spans_samples = v->spans_samples;
    t->rating = v->rating;
    return pt_lay_out_row(p, by->sum, &by->strides, v->row, &t->row) &&
           pt_number_pixels(p, &t->row) &&
           (!t->spans_samples || pt_can_number_samples(p, by->sum, pt_numbered_pixels(&t->row))) &&
           pt_shape_stages(by->gpu, p, by->sum, t) && pt_place_tiling(by->gpu, p, by->sum, t) &&
           pt_lay_out_grid(p, by->sum, t);
}

bool pt_choose_tiling(const pt_gpu *gpu, const pt_problem *p, const pt_sum *sum, pt_tiling *best) {
    pt_search by;
    if (!pt_begin_search(gpu, p, sum, &by)) return false;
    const verdict v = recall_or_search(&by, best);
    if (v.rating == INFINITY) return false;
    by.must_fit = true;
    if (!follow(&by, &v, best) && !pt_search_tilings(&by, best)) return false;
    pt_cut_strips(gpu, p, sum, best);
    return true;
}
