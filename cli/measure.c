#include "measure.h"

#include "comparison.h"

#include <unistd.h>

static const polytap_device host = {POLYTAP_CPU, 0};

enum { INPUT, WEIGHT, BIAS, OUTPUT, OPERANDS, MOST_TENSORS = OPERANDS + MOST_OPERANDS };

typedef struct placement {
    polytap_args args;
    polytap_tensor operands[MOST_OPERANDS];
} placement;

typedef struct trial {
    const task *work;
    polytap_device device;
    placement on_host, on_device;
} trial;

static polytap_tensor *tensor_of(placement *place, int index) {
    polytap_args *args = &place->args;
    polytap_tensor *named[] = {&args->input, &args->weight, &args->bias, &args->output};
    return index < OPERANDS ? named[index] : &place->operands[index - OPERANDS];
}

/* A run reads the others, and the reference needs those on the host too. */
static bool is_result(const trial *t, int index) {
    return is_gradient(&t->work->layer) ? index == WEIGHT || index == BIAS : index == OUTPUT;
}

/* ---- Data ---- */

/* Copying is several times faster than drawing, and no stride is a multiple of a large prime. */
static void fill_randomly(const polytap_tensor *tensor, generator *random) {
    enum { PERIOD = 1000003 };
    const size_t element = element_bytes(tensor->dtype), period = PERIOD * element;
    const size_t bytes = polytap_tensor_bytes(tensor);
    for (size_t i = 0; i < PERIOD && i * element < bytes; i++)
        store_element(tensor->data, tensor->dtype, (int64_t)i, random_signed(random));
#pragma omp parallel for
    for (size_t at = period; at < bytes; at += period)
        memcpy((char *)tensor->data + at, tensor->data, bytes - at < period ? bytes - at : period);
}

/* The system may grant more than it has, and end the program when it is used. */
static bool fits_in_host_memory(trial *t) {
    const bool on_cpu = t->device.kind == POLYTAP_CPU;
    double needed = on_cpu ? (double)t->work->args.workspace_size : 0;
    for (int i = 0; i < MOST_TENSORS; i++)
        if (on_cpu || !is_result(t, i))
            needed += (double)polytap_tensor_bytes(tensor_of(&t->on_host, i));
    const double present = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    return needed < present ||
           meter_fail("the tensors need %.1f GB of host memory, and there are %.1f%s", needed / 1e9,
                      present / 1e9, on_cpu ? "; try --fit-cpu" : "");
}

static bool allocate(polytap_device device, polytap_tensor *tensor) {
    return meter_check(polytap_alloc(device, polytap_tensor_bytes(tensor), &tensor->data));
}

static bool make_tensor(trial *t, int index, generator *random) {
    polytap_tensor *original = tensor_of(&t->on_host, index),
                   *copy = tensor_of(&t->on_device, index);
    const size_t bytes = polytap_tensor_bytes(copy);
    if (is_result(t, index))
        return allocate(t->device, copy) && meter_fill(copy->data, NAN_BYTE, bytes);
    if (!allocate(host, original)) return false;
    fill_randomly(original, random);
    if (t->device.kind == POLYTAP_CPU) copy->data = original->data;
    return t->device.kind == POLYTAP_CPU ||
           (allocate(t->device, copy) &&
            meter_check(polytap_copy(t->device, copy->data, original->data, bytes)));
}

static bool make_data(trial *t) {
    polytap_args *args = &t->on_device.args;
    if (!fits_in_host_memory(t) ||
        !meter_check(polytap_alloc(t->device, args->workspace_size, &args->workspace)))
        return false;
    generator random = {0};
    for (int i = 0; i < MOST_TENSORS; i++)
        if (!make_tensor(t, i, &random)) return false;
    return meter_fill(args->workspace, NAN_BYTE, args->workspace_size);
}

static void free_data(trial *t) {
    for (int i = 0; i < MOST_TENSORS; i++) {
        polytap_free(t->device, tensor_of(&t->on_device, i)->data);
        if (t->device.kind != POLYTAP_CPU) polytap_free(host, tensor_of(&t->on_host, i)->data);
    }
    polytap_free(t->device, t->on_device.args.workspace);
}

/* ---- Checking ---- */

static const double products_to_spend = 5e7;

static int64_t affordable(double products_each, int64_t least, int64_t most) {
    return (int64_t)fmax(fmin(products_to_spend / products_each, (double)most), (double)least);
}

static bool compare(trial *t, int result, reference *ref, position where, comparison *outputs) {
    const polytap_tensor *output = tensor_of(&t->on_device, result);
    const size_t bytes = element_bytes(output->dtype);
    const char *from =
        (char *)output->data + (size_t)offset_of(output, output->rank, &where) * bytes;
    union {
        float wide;
        uint16_t narrow;
    } got;
    if (!meter_check(polytap_copy(t->device, &got, from, bytes))) return false;
    comparison_add(outputs, where, load_element(&got, output->dtype, 0),
                   result == OUTPUT   ? reference_output(ref, where)
                   : result == WEIGHT ? reference_weight_gradient(ref, where)
                                      : reference_bias_gradient(ref, where));
    return true;
}

/* The last, the first, and then any; faults gather at the ends. */
static int64_t sample_ordinal(int64_t turn, int64_t count, generator *random) {
    return turn == 0 ? count - 1 : turn == 1 ? 0 : random_between(random, 0, count - 1);
}

/* Checks every output of a small layer, and a sample of a large one. GroupNorm's reference computes
 * a whole group for any one of its outputs, so there the sample lies in a few groups. */
static bool compare_sample(trial *t, int result, comparison *outputs) {
    const polytap_layer *layer = &t->work->layer;
    reference ref = {.layer = layer, .args = &t->on_host.args};
    const shape extent = shape_of(tensor_of(&t->on_device, result));
    const int64_t count = shape_volume(extent);
    const double products = t->work->flops / 2 + 1;

    /* One element of a gradient is a sum over a whole channel. */
    const int64_t samples = affordable(products / (double)count, result == OUTPUT ? 512 : 4, 8192);
    for (int64_t i = 0; count <= samples && i < count; i++)
        if (!compare(t, result, &ref, position_of(extent, i), outputs)) return false;
    if (count <= samples) return true;

    int64_t groups = 1;
    for (size_t i = 0; i < layer->then_count; i++)
        if (layer->then[i].kind == POLYTAP_STEP_GROUP_NORM)
            groups = extent.sizes[0] * layer->then[i].groups;
    const int64_t group_size = count / groups;
    const int64_t visits = groups == 1 ? 1 : affordable(products / (double)groups, 2, 64);
    generator random = {1};
    for (int64_t visit = 0; visit < visits; visit++) {
        const int64_t first = sample_ordinal(visit, groups, &random) * group_size;
        for (int64_t i = 0; i < samples / visits; i++) {
            const int64_t ordinal = first + sample_ordinal(i, group_size, &random);
            if (!compare(t, result, &ref, position_of(extent, ordinal), outputs)) return false;
        }
    }
    return true;
}

static bool result_is_right(trial *t, measurement *result) {
    comparison outputs = comparison_start(&t->work->layer, &t->work->args);
    for (int i = WEIGHT; i <= OUTPUT; i++) {
        const int rank = tensor_of(&t->on_device, i)->rank;
        if (!is_result(t, i) || rank == 0) continue;
        if (!compare_sample(t, i, &outputs)) return false;
        result->error = comparison_error(&outputs);
        result->outputs_checked = outputs.count;
        char why[400];
        if (!comparison_passes(&outputs, rank, why, sizeof why))
            return meter_fail("wrong result: %s", why);
    }
    return true;
}

/* ---- The whole ---- */

static bool launch(void *context) {
    const trial *t = context;
    return meter_check(polytap_run(t->work->job, &t->on_device.args, NULL));
}

static bool check_and_time(trial *t, const char *label, measurement *result) {
    show_progress(label, "making data");
    if (!make_data(t)) return false;
    show_progress(label, "checking");
    if (!launch(t) || !result_is_right(t, result)) return false;
    show_progress(label, "timing");
    return meter_time(launch, t, &result->seconds);
}

bool measure(const task *work, polytap_device device, const char *label, measurement *result) {
    trial t = {.work = work, .device = device, .on_host.args = work->args};
    memcpy(t.on_host.operands, work->operands, sizeof work->operands);
    t.on_device = t.on_host;
    t.on_host.args.operands = t.on_host.operands;
    t.on_device.args.operands = t.on_device.operands;
    const bool measured = check_and_time(&t, label, result);
    free_data(&t);
    return measured;
}
