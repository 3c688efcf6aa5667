/* Checking one case. It runs twice: first with guard zones around every buffer, which show stray
 * writes and poison stray reads; then with none, so that a sanitizer sees any stray access. */
#include "comparison.h"
#include "harness.h"

#include <inttypes.h>
#include <stdlib.h>

enum { GUARD_BYTES = 4096, WORKSPACE = SLOTS, BUFFERS };

typedef struct buffer {
    size_t start, bytes; /* of the data, after the guard zone */
    size_t total;
    char *initial; /* on the host: the data, with NaN around it and in its gaps */
    char *final;   /* on the host: the same memory after the first run */
    char *device;
} buffer;

typedef struct trial {
    test_case test;
    polytap_layer layer;
    polytap_device device;
    polytap_job *job;
    buffer buffers[BUFFERS];
    case_result *result;
} trial;

/* ---- Data ---- */

static void fill(const polytap_tensor *tensor, data_kind data, generator *random) {
    const shape extent = shape_of(tensor);
    for (int64_t i = 0, count = shape_volume(extent); i < count; i++) {
        const position where = position_of(extent, i);
        const double value =
            data == DATA_INTEGERS ? (double)random_between(random, -3, 3) : random_signed(random);
        store_element(tensor->data, tensor->dtype, offset_of(tensor, tensor->rank, &where),
                      data == DATA_POSITIVE ? fabs(value) : value);
    }
}

/* A sum may give NaN for an infinity, so none is planted where a later step could make
 * it finite. */
static void plant_non_finite(const trial *t, generator *random) {
    const polytap_tensor *input = &t->test.tensors[SLOT_INPUT];
    const int64_t count = shape_volume(shape_of(input));
    if (count == 0) return;
    bool affine = true;
    for (size_t i = 0; i < t->layer.then_count; i++)
        affine &= t->layer.then[i].kind == POLYTAP_STEP_ADD ||
                  t->layer.then[i].kind == POLYTAP_STEP_MULTIPLY;
    const double values[] = {NAN, INFINITY, -INFINITY};
    const position where = position_of(shape_of(input), random_between(random, 0, count - 1));
    store_element(input->data, input->dtype, offset_of(input, input->rank, &where),
                  values[random_between(random, 0, affine ? 2 : 0)]);
}

static bool is_transformed(const trial *t) {
    return t->test.packed && strstr(t->result->explanation, "transformed tiles");
}

/* An output is judged against the inputs under its own taps, but a transform shares its error
 * within a tile. So an output in silence needs another measure, which test_transforms.py has. */
static void replace_zeros(const polytap_tensor *tensor) {
    const shape extent = shape_of(tensor);
    for (int64_t i = 0, count = shape_volume(extent); i < count; i++) {
        const position where = position_of(extent, i);
        const int64_t offset = offset_of(tensor, tensor->rank, &where);
        if (load_element(tensor->data, tensor->dtype, offset) == 0)
            store_element(tensor->data, tensor->dtype, offset, i % 2 ? 1 : -1);
    }
}

static void make_buffer(buffer *b, size_t start, size_t bytes) {
    *b = (buffer){.start = start, .bytes = bytes, .total = start + bytes + 2 * (size_t)GUARD_BYTES};
    b->initial = malloc(b->total);
    b->final = malloc(b->total);
    if (!b->initial || !b->final) abort();
    memset(b->initial, NAN_BYTE, b->total);
}

static int output_slot(const trial *t) { return t->test.in_place ? t->test.in_place : SLOT_OUTPUT; }

static bool is_result(const trial *t, int slot) {
    if (!is_gradient(&t->layer)) return slot == output_slot(t);
    return slot == SLOT_WEIGHT || (slot == SLOT_BIAS && t->test.tensors[slot].rank > 0);
}

static void make_data(trial *t) {
    generator random = {t->test.seed};
    for (int slot = 0; slot < SLOTS; slot++) {
        polytap_tensor *tensor = &t->test.tensors[slot];
        buffer *b = &t->buffers[slot];
        if (tensor->rank == 0) continue;
        make_buffer(b, (size_t)t->test.offsets[slot] * element_bytes(tensor->dtype),
                    polytap_tensor_bytes(tensor));
        tensor->data = b->initial + GUARD_BYTES + b->start;
        const bool stays_signed = slot >= SLOT_OPERANDS && t->test.data == DATA_POSITIVE;
        if (is_gradient(&t->layer) ? !is_result(t, slot) : slot != SLOT_OUTPUT)
            fill(tensor, stays_signed ? DATA_SIGNED : t->test.data, &random);
    }
    if (is_transformed(t)) replace_zeros(&t->test.tensors[SLOT_INPUT]);
    if (t->test.data == DATA_NON_FINITE) plant_non_finite(t, &random);
}

/* ---- Running ---- */

static bool prepare(trial *t) {
    polytap_options options = POLYTAP_OPTIONS_INIT;
    options.device = t->device;
    polytap_plan *plan = NULL;
    CALL(t, polytap_plan_create(&t->layer, &options, &plan));

    /* Preparing looks only at how the pointers are aligned. */
    static _Alignas(16) char aligned[16];
    polytap_args args = case_args(&t->test);
    const int64_t bytes = (int64_t)element_bytes(args.input.dtype);
    args.input.data = aligned + t->test.offsets[SLOT_INPUT] * bytes % 16;
    args.weight.data = aligned + t->test.offsets[SLOT_WEIGHT] * bytes % 16;
    args.bias.data = aligned + t->test.offsets[SLOT_BIAS] * bytes % 16;
    args.output.data = aligned + t->test.offsets[SLOT_OUTPUT] * bytes % 16;
    const polytap_status status = polytap_prepare(plan, &args, &t->job);
    polytap_plan_destroy(plan);
    CALL(t, status);
    CALL(t, polytap_job_explain(t->job, t->result->explanation, sizeof t->result->explanation));

    const shape wanted = reference_shape(&t->layer, &args, t->layer.then_count);
    if (args.output.rank != wanted.rank ||
        memcmp(args.output.sizes, wanted.sizes, (size_t)wanted.rank * sizeof *wanted.sizes) != 0)
        return FAIL(t, "the output is %s, not %s",
                    format_sizes(args.output.sizes, args.output.rank).text,
                    format_sizes(wanted.sizes, wanted.rank).text);
    t->test.tensors[SLOT_OUTPUT] = args.output;
    make_buffer(&t->buffers[WORKSPACE], 0, args.workspace_size);
    return true;
}

/* initcheck (2025.3) counts only the first 32 bytes of a bulk store as written, so it would flag a
 * later kernel's reads of the rest. The first run's NaN still shows a truly unwritten one. */
static bool leaves_workspace_unwritten(const trial *t) {
    const char *job = t->result->explanation;
    const bool reads_bulk_stores = strstr(job, "on wgmma") && strstr(job, "stores in bulk") &&
                                   strstr(job, "in a later kernel");
    return t->test.unwritten_workspace && !reads_bulk_stores;
}

/* Runs on fresh device memory that has `guard` bytes of each guard zone. */
static bool run(trial *t, size_t guard) {
    test_case placed = t->test;
    for (int i = 0; i < BUFFERS; i++) {
        buffer *b = &t->buffers[i];
        if (!b->initial) continue;
        const size_t bytes = b->start + b->bytes + 2 * guard;
        void *fresh = NULL;
        CALL(t, polytap_alloc(t->device, bytes, &fresh));
        polytap_free(t->device, b->device);
        b->device = fresh;
        if (guard > 0 || i != WORKSPACE || !leaves_workspace_unwritten(t))
            CALL(t, polytap_copy(t->device, fresh, b->initial + GUARD_BYTES - guard, bytes));
        if (i < SLOTS) placed.tensors[i].data = fresh ? b->device + guard + b->start : NULL;
    }
    polytap_args args = case_args(&placed);
    const buffer *workspace = &t->buffers[WORKSPACE];
    args.output.data = placed.tensors[output_slot(t)].data;
    args.workspace = workspace->bytes ? workspace->device + guard : NULL;
    args.workspace_size = workspace->bytes;
    polytap_packed_weight *packed = NULL;
    if (t->test.packed) CALL(t, polytap_packed_weight_create(&packed));
    args.packed_weight = packed;
    polytap_status status = POLYTAP_OK;
    if (packed) status = polytap_pack_weight(packed, t->job, &args.weight, NULL);
    if (status == POLYTAP_OK) status = polytap_run(t->job, &args, NULL);
    polytap_packed_weight_destroy(packed);
    CALL(t, status);
    return true;
}

/* ---- Judging ---- */

static bool steps_are_exact(const polytap_step *steps, size_t count) {
    for (const polytap_step *step = steps; step < steps + count; step++) {
        if (step->kind > POLYTAP_STEP_LEAKY_RELU && step->kind != POLYTAP_STEP_MAX_POOL)
            return false;
        for (int i = 0; i < 2; i++)
            if (rint(step->values[i] * 4) != step->values[i] * 4) return false;
    }
    return true;
}

static bool result_is_right(trial *t, int slot) {
    const buffer *b = &t->buffers[slot];
    const polytap_tensor *result = &t->test.tensors[slot];
    estimate (*wanted)(reference *, position) = slot == SLOT_WEIGHT ? reference_weight_gradient
                                                : slot == SLOT_BIAS ? reference_bias_gradient
                                                                    : reference_output;
    const polytap_args args = case_args(&t->test);
    reference ref = {.layer = &t->layer, .args = &args};
    comparison outputs = comparison_start(&t->layer, &args);
    if (t->test.data == DATA_INTEGERS && !is_transformed(t) &&
        steps_are_exact(t->layer.before, t->layer.before_count) &&
        steps_are_exact(t->layer.then, t->layer.then_count))
        outputs.bound = 0;
    const shape extent = shape_of(result);
    for (int64_t i = 0, count = shape_volume(extent); i < count; i++) {
        const position where = position_of(extent, i);
        const double got = load_element(b->final + GUARD_BYTES + b->start, result->dtype,
                                        offset_of(result, extent.rank, &where));
        comparison_add(&outputs, where, got, wanted(&ref, where));
    }
    t->result->error = fmax(t->result->error, comparison_error(&outputs));
    return comparison_passes(&outputs, extent.rank, t->result->why, sizeof t->result->why);
}

static bool only_results_changed(trial *t) {
    for (int i = 0; i < BUFFERS; i++) {
        const buffer *b = &t->buffers[i];
        if (!b->initial) continue;
        char *allowed = malloc(b->total);
        if (!allowed) abort();
        memcpy(allowed, b->initial, b->total);
        const size_t first = GUARD_BYTES + b->start;
        if (i == WORKSPACE) memcpy(allowed + first, b->final + first, b->bytes);
        const polytap_tensor *output = &t->test.tensors[is_result(t, i) ? i : SLOT_OUTPUT];
        const shape extent = shape_of(output);
        const size_t bytes = element_bytes(output->dtype);
        for (int64_t j = is_result(t, i) ? shape_volume(extent) : 0; j-- > 0;) {
            const position where = position_of(extent, j);
            const size_t at = first + (size_t)offset_of(output, extent.rank, &where) * bytes;
            memcpy(allowed + at, b->final + at, bytes);
        }
        size_t same = 0;
        while (same < b->total && allowed[same] == b->final[same]) same++;
        free(allowed);
        if (same < b->total)
            return FAIL(t, "a stray write at byte %" PRId64 " of %s, which spans %zu",
                        (int64_t)same - (int64_t)first,
                        i == WORKSPACE    ? "the workspace"
                        : is_result(t, i) ? "the output"
                                          : "an input",
                        b->bytes);
    }
    return true;
}

static bool rerun_is_identical(trial *t) {
    memset(t->buffers[WORKSPACE].initial, 0, t->buffers[WORKSPACE].total);
    if (!run(t, 0)) return false;
    for (int slot = 0; slot < SLOTS; slot++) {
        const buffer *b = &t->buffers[slot];
        if (!is_result(t, slot)) continue;
        CALL(t, polytap_copy(t->device, b->initial, b->device, b->start + b->bytes));
        if (memcmp(b->initial, b->final + GUARD_BYTES, b->start + b->bytes) != 0)
            return FAIL(t, "a second run gave other bits");
    }
    return true;
}

static bool check(trial *t) {
    if (!prepare(t)) return false;
    make_data(t);
    if (!run(t, GUARD_BYTES)) return false;
    for (buffer *b = t->buffers; b < t->buffers + BUFFERS; b++)
        CALL(t, polytap_copy(t->device, b->final, b->device, b->total));
    if (!only_results_changed(t)) return false;
    for (int slot = 0; slot < SLOTS; slot++)
        if (is_result(t, slot) && !result_is_right(t, slot)) return false;
    return rerun_is_identical(t);
}

bool check_case(const test_case *test, polytap_device device, case_result *result) {
    trial t = {.test = *test, .layer = case_layer(test), .device = device, .result = result};
    *result = (case_result){.error = NAN};
    const bool passed = check(&t);
    polytap_job_destroy(t.job);
    for (buffer *b = t.buffers; b < t.buffers + BUFFERS; b++) {
        free(b->initial);
        free(b->final);
        polytap_free(device, b->device);
    }
    return passed;
}
