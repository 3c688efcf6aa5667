/* Checking passes. They run twice: first with guard zones around every buffer and NaN in every gap,
 * which show stray writes and poison stray reads; then with no guard zones, so that a sanitizer
 * sees any stray access. */
#include "harness.h"
#include "pass_case.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    GUARD_BYTES = 1024,
    LARGE = 1 << 20,      /* elements, past which a tensor is not walked one by one */
    JUDGED_TERMS = 300000 /* in the sample of a large output */
};

typedef struct buffer {
    size_t start, bytes; /* of the data, after the guard zone */
    char *host, *device;
} buffer;

typedef struct member {
    pass_case test; /* with its data on the host */
    buffer buffers[PASS_TENSORS];
} member;

typedef struct trial {
    pass_trial how;
    const pt_backend *backend;
    void *work;
    int count;
    member *members;
    pt_pass *passes;
    pt_buffers *pointers;
    buffer workspace;
    pass_result *result;
} trial;

/* ---- Data ---- */

static void *allocate(size_t bytes) {
    void *data = aligned_alloc(16, (bytes + 16) / 16 * 16);
    if (!data) abort();
    return data;
}

static size_t total_bytes(const buffer *b, size_t guard) { return b->start + b->bytes + 2 * guard; }

static void make_buffer(buffer *b, size_t start, size_t bytes) {
    free(b->host);
    *b = (buffer){start, bytes, NULL, b->device};
    b->host = memset(allocate(total_bytes(b, GUARD_BYTES)), NAN_BYTE, total_bytes(b, GUARD_BYTES));
}

/* A large tensor repeats a prime number of values. */
static void fill(const polytap_tensor *tensor, bool large_mean, generator *random) {
    enum { PERIOD = 65521 };
    const shape extent = shape_of(tensor);
    const bool large = shape_volume(extent) > LARGE;
    const size_t bytes = polytap_tensor_bytes(tensor),
                 period = PERIOD * element_bytes(tensor->dtype);
    const bool repeats = large && bytes > period;
    for (int64_t i = 0, count = repeats ? PERIOD : shape_volume(extent); i < count; i++) {
        const position where = position_of(extent, i);
        const double value = random_signed(random);
        store_element(tensor->data, tensor->dtype,
                      repeats ? i : offset_of(tensor, tensor->rank, &where),
                      large_mean ? 100 + value / 64 : 2 * value);
    }
    for (size_t done = period; repeats && done < bytes; done += period)
        memcpy((char *)tensor->data + done, tensor->data,
               bytes - done < period ? bytes - done : period);
}

static void make_data(member *m) {
    pass_case *test = &m->test;
    generator random = {test->seed};
    for (int i = 0; i < PASS_OPERANDS + test->pass.operand_count; i++) {
        polytap_tensor *tensor = &test->tensors[i];
        buffer *b = &m->buffers[i];
        make_buffer(b, (size_t)test->offsets[i] * element_bytes(tensor->dtype),
                    case_bytes(test, i));
        tensor->data = b->host + GUARD_BYTES + b->start;
        if (i != PASS_OUTPUT)
            fill(tensor, i == PASS_INPUT && test->data == PASS_LARGE_MEAN, &random);
    }
    if (test->data != PASS_NON_FINITE) return;
    const polytap_tensor *input = &test->tensors[PASS_INPUT];
    const shape extent = shape_of(input);
    const position where =
        position_of(extent, random_between(&random, 0, shape_volume(extent) - 1));
    store_element(input->data, input->dtype, offset_of(input, input->rank, &where),
                  (double[]){NAN, INFINITY, -INFINITY}[random_between(&random, 0, 2)]);
}

/* ---- Running ---- */

static bool prepare(trial *t, int threads, size_t *workspace_size) {
    const polytap_options options = {sizeof options, t->how.device, threads};
    if (t->work) t->backend->release(t->work);
    t->work = NULL;
    CALL(t, t->backend->prepare_passes(&options, t->passes, t->count, t->how.batch, &t->work,
                                       workspace_size));
    return true;
}

/* Gives a buffer fresh device memory, which has `guard` bytes of each guard zone. */
static bool upload(trial *t, buffer *b, size_t guard, void **data) {
    polytap_free(t->how.device, b->device);
    b->device = NULL;
    CALL(t, polytap_alloc(t->how.device, total_bytes(b, guard), (void **)&b->device));
    CALL(t, polytap_copy(t->how.device, b->device, b->host + GUARD_BYTES - guard,
                         total_bytes(b, guard)));
    *data = b->device ? b->device + guard + b->start : NULL;
    return true;
}

static bool run(trial *t, int threads, size_t guard) {
    size_t workspace_size = 0;
    void *workspace = NULL;
    if (!prepare(t, threads, &workspace_size)) return false;
    make_buffer(&t->workspace, 0, workspace_size);
    if (guard == 0) memset(t->workspace.host, 0, total_bytes(&t->workspace, GUARD_BYTES));
    if (!upload(t, &t->workspace, guard, &workspace)) return false;
    for (int i = 0; i < t->count; i++) {
        void *data[PASS_TENSORS] = {NULL};
        for (int j = 0; j < PASS_OPERANDS + t->passes[i].operand_count; j++)
            if (!upload(t, &t->members[i].buffers[j], guard, &data[j])) return false;
        t->pointers[i] = case_buffers(data, workspace);
    }
    CALL(t, t->backend->run(t->work, t->pointers, NULL));
    return true;
}

/* ---- Judging ---- */

/* A few roundings of the terms, and one of a 16-bit output, whose steps may be rough. A mean of
 * infinities may come out as NaN in moments. */
static bool is_close(const pt_pass *pass, double got, estimate wanted) {
    const polytap_dtype dtype = pass->output.dtype;
    if (!isfinite(wanted.value) && pass->kind == PT_PASS_MOMENTS) return !isfinite(got);
    if (isnan(wanted.value)) return isnan(got);
    if (got == round_to(dtype, wanted.value)) return true;
    const double allowed = dtype == POLYTAP_FLOAT32
                               ? 2e-6 * wanted.scale + 1e-36
                               : 2e-5 * wanted.scale + spacing_at(dtype, wanted.value) / 2 + 1e-11;
    return isfinite(got) && fabs(got - wanted.value) <= allowed;
}

/* Puts NaN back in each element that it has judged. */
static bool output_is_right(trial *t, const pt_pass *pass, char *data, bool sampled) {
    const shape extent = shape_of(&pass->output);
    const size_t bytes = element_bytes(pass->output.dtype);
    const int64_t count = shape_volume(extent),
                  sample = JUDGED_TERMS / (terms_in_an_output(pass) + 16) + 2;
    const int64_t gap = sampled ? count / sample | 1 : 1;
    for (int64_t i = count - 1; i >= 0; i -= gap) {
        const position where = position_of(extent, i);
        estimate wanted[2];
        reference_pass(pass, where, wanted);
        for (int j = 0; j < (pass->kind == PT_PASS_MOMENTS ? 2 : 1); j++) {
            const int64_t at =
                offset_of(&pass->output, extent.rank, &where) + j * pass->second_output;
            const double got = load_element(data, pass->output.dtype, at);
            if (!is_close(pass, got, wanted[j]))
                return FAIL(t,
                            "pass %d: output %d at %s is %.9g, not %.9g (its terms are about %.3g)",
                            (int)(pass - t->passes), j, format_sizes(where.at, extent.rank).text,
                            got, wanted[j].value, wanted[j].scale);
            memset(data + (size_t)at * bytes, NAN_BYTE, bytes);
        }
    }
    return true;
}

/* Whether all is as it began, but perhaps for the data itself. */
static bool is_untouched(trial *t, const buffer *b, char *final, bool but_for_data) {
    const size_t first = GUARD_BYTES + b->start, end = first + (but_for_data ? b->bytes : 0);
    return (memcmp(final, b->host, first) == 0 &&
            memcmp(final + end, b->host + end, total_bytes(b, GUARD_BYTES) - end) == 0) ||
           FAIL(t, "a stray write in or around %s",
                b == &t->workspace ? "the workspace" : "a tensor");
}

static bool download(trial *t, const buffer *b, size_t guard, char *to) {
    CALL(t, polytap_copy(t->how.device, to, b->device, total_bytes(b, guard)));
    return true;
}

static uint64_t checksum(const char *data, size_t bytes) {
    uint64_t sum = 0;
    for (size_t i = 0; i < bytes; i += sizeof sum) {
        uint64_t word = 0;
        if (bytes - i >= sizeof word) memcpy(&word, data + i, sizeof word);
        else memcpy(&word, data + i, bytes - i);
        sum = (sum ^ sum >> 32 ^ word) * 0x9E3779B97F4A7C15U;
    }
    return sum;
}

/* Adds the output to a checksum, and judges it if it has guard zones. */
static bool read_output(trial *t, int index, size_t guard, uint64_t *sum) {
    const pt_pass *pass = &t->passes[index];
    const buffer *b = &t->members[index].buffers[PASS_OUTPUT];
    char *final = allocate(total_bytes(b, guard)), *data = final + guard + b->start;
    bool right = download(t, b, guard, final);
    if (right) *sum += checksum(data, b->bytes);
    const bool sampled =
        shape_volume(shape_of(&pass->output)) * terms_in_an_output(pass) > 4 * LARGE;
    if (right && guard)
        right = output_is_right(t, pass, data, sampled) && is_untouched(t, b, final, sampled);
    free(final);
    return right;
}

static bool workspace_was_enough(trial *t) {
    char *final = allocate(total_bytes(&t->workspace, GUARD_BYTES));
    const bool right = download(t, &t->workspace, GUARD_BYTES, final) &&
                       is_untouched(t, &t->workspace, final, true);
    free(final);
    return right;
}

static bool check(trial *t) {
    CALL(t, pt_find_backend(t->how.device, &t->backend));
    uint64_t first = 0, second = 0;
    const bool ran = run(t, 3, GUARD_BYTES);
    pt_text explanation = pt_text_over(t->result->explanation, sizeof t->result->explanation);
    if (t->work) t->backend->explain(t->work, &explanation);
    if (!ran || !workspace_was_enough(t)) return false;
    for (int i = 0; i < t->count; i++)
        if (!read_output(t, i, GUARD_BYTES, &first)) return false;
    if (!run(t, 1, 0)) return false;
    for (int i = 0; i < t->count; i++)
        if (!read_output(t, i, 0, &second)) return false;
    return first == second || FAIL(t, "a second run gave other bits");
}

static void free_buffer(const trial *t, const buffer *b) {
    free(b->host);
    polytap_free(t->how.device, b->device);
}

bool check_passes(const pass_case *tests, int count, pass_trial how, pass_result *result) {
    *result = (pass_result){0};
    trial t = {.how = how,
               .count = count,
               .result = result,
               .members = allocate((size_t)count * sizeof(member)),
               .passes = allocate((size_t)count * sizeof(pt_pass)),
               .pointers = allocate((size_t)count * sizeof(pt_buffers))};
    for (int i = 0; i < count; i++) {
        t.members[i] = (member){.test = tests[i]};
        make_data(&t.members[i]);
        t.passes[i] = case_pass(&t.members[i].test);
    }
    const bool passed = check(&t);
    if (t.work) t.backend->release(t.work);
    for (int i = 0; i < count; i++)
        for (int j = 0; j < PASS_TENSORS; j++) free_buffer(&t, &t.members[i].buffers[j]);
    free_buffer(&t, &t.workspace);
    free(t.members);
    free(t.passes);
    free(t.pointers);
    return passed;
}
