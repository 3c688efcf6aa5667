/* From the problem's phases to the lists of terms that the product walks. */
#include "core/error.h"
#include "cpu/work.h"

#include <stdlib.h>

static int compare_shifts(const void *a, const void *b) {
    const int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;
    return (x > y) - (x < y);
}

/* If a transposed axis has one input pixel, each output has only one tap that is not on padding.
 * Giving every output a phase of its own drops the other taps. */
static void spread_lone_pixel(const pt_axis *axis, pt_taps *taps) {
    int64_t kept = 0;
    for (int64_t i = 0; i < taps->count; i++) {
        const int64_t output = taps->at[i].phase - taps->at[i].shift * axis->out_stride;
        if (output >= 0 && output < axis->out_size)
            taps->at[kept++] = (pt_tap){.phase = output, .index = taps->at[i].index, .siblings = 1};
    }
    taps->count = kept;
    taps->out_stride = taps->phases = axis->out_size;
    taps->most = 1;
}

polytap_status pt_list_taps(const pt_axis *axis, pt_taps *taps) {
    taps->out_stride = axis->out_stride;
    taps->phases = pt_lesser(axis->out_stride, axis->out_size);
    taps->at = calloc((size_t)axis->kernel, sizeof *taps->at);
    taps->shifts = calloc((size_t)axis->kernel, sizeof *taps->shifts);
    if (!taps->at || !taps->shifts) return pt_out_of_memory("a kernel's taps");

    for (int64_t r = 0; r < taps->phases; r++) {
        const int64_t place = r - axis->origin; /* of output r, in the problem's phases */
        const pt_phase phase = pt_axis_phase(axis, place % axis->out_stride);
        taps->most = pt_greater(taps->most, phase.taps);
        for (int64_t j = 0; j < phase.taps; j++) {
            const int64_t shift =
                phase.first_shift + j * axis->shift_stride + place / axis->out_stride;

            taps->at[taps->count++] =
                (pt_tap){r, phase.first_tap + j * axis->tap_stride, shift, phase.taps, 0};
        }
    }

    if (axis->tap_stride < 0 && axis->in_size == 1 && axis->out_size <= axis->kernel)
        spread_lone_pixel(axis, taps);

    for (int64_t i = 0; i < taps->count; i++) taps->shifts[i] = taps->at[i].shift;
    qsort(taps->shifts, (size_t)taps->count, sizeof *taps->shifts, compare_shifts);
    taps->distinct = 1;
    for (int64_t i = 1; i < taps->count; i++)
        if (taps->shifts[i] != taps->shifts[i - 1])
            taps->shifts[taps->distinct++] = taps->shifts[i];
    for (pt_tap *tap = taps->at; tap < taps->at + taps->count; tap++) {
        const int64_t *found = bsearch(&tap->shift, taps->shifts, (size_t)taps->distinct,
                                       sizeof *taps->shifts, compare_shifts);
        tap->order = found - taps->shifts;
    }
    const int64_t period = axis->in_stride / pt_gcd(axis->in_stride, axis->shift_stride);
    taps->residues = pt_lesser(taps->distinct, period);
    return POLYTAP_OK;
}

/* The term of one tap from each axis, in the first channel of a chunk. */
static pt_term term_of(const pt_work *work, const pt_tap *const tap[3]) {
    const pt_blocking *blocking = &work->blocking;

    int64_t plane = 0, offset = 0, index = 0;
    for (int a = 0; a < 3; a++) {
        const pt_axis *axis = &work->problem->axes[a];
        const int64_t planes = blocking->packing[a].planes, own = tap[a]->order % planes;
        plane = plane * planes + own;
        offset += (tap[a]->shift - work->taps[a].shifts[own]) / axis->in_stride *
                  blocking->input[PT_DEPTH + a];
        index = index * axis->kernel + tap[a]->index;
    }
    return (pt_term){(int32_t)(plane * blocking->plane + offset),
                     (int32_t)(index * blocking->weights[PT_WIDTH])};
}

/* Visits every combination of taps, those of the height fastest so that they form columns: first to
 * count each phase's, then to place them. */
static void visit_taps(pt_work *work, int64_t *placed) {
    const pt_taps *taps = work->taps;
    const pt_blocking *blocking = &work->blocking;
    for (int64_t i = 0; i < taps[0].count * taps[1].count * taps[2].count; i++) {
        const pt_tap *const tap[3] = {&taps[0].at[i / taps[2].count / taps[1].count],
                                      &taps[1].at[i % taps[1].count],
                                      &taps[2].at[i / taps[1].count % taps[2].count]};
        const int64_t phase =
            (tap[0]->phase * taps[1].phases + tap[1]->phase) * taps[2].phases + tap[2]->phase;
        int64_t *before = work->taps_before + phase;
        if (!placed) {
            before[1]++;
            work->columns[phase] = tap[1]->siblings;
            continue;
        }
        const pt_term term = term_of(work, tap);
        pt_term *to = work->terms + before[0] * blocking->chunk + placed[phase]++;
        for (int64_t c = 0; c < blocking->chunk; c++)
            to[c * (before[1] - before[0])] =
                (pt_term){(int32_t)(term.input + c * blocking->input[PT_CHANNEL]),
                          (int32_t)(term.weight + c * blocking->weights[PT_SAMPLE])};
    }
}

polytap_status pt_list_terms(pt_work *work) {
    work->terms = calloc((size_t)(work->kernel * work->blocking.chunk), sizeof *work->terms);
    work->taps_before = calloc((size_t)work->phases + 1, sizeof *work->taps_before);
    work->columns = calloc((size_t)work->phases, sizeof *work->columns);
    int64_t *placed = calloc((size_t)work->phases, sizeof *placed);
    const bool allocated = work->terms && work->taps_before && work->columns && placed;
    if (allocated) {
        visit_taps(work, NULL);
        for (int64_t p = 0; p < work->phases; p++) work->taps_before[p + 1] += work->taps_before[p];
        visit_taps(work, placed);
    }
    free(placed);
    return allocated ? POLYTAP_OK : pt_out_of_memory("a kernel's terms");
}
