/* Runs a test's graph through the public API, on any device, and holds it to the reference.
 *
 * How far an output may be off is found by experiment: the reference runs again with every node's
 * result disturbed by a rounding, and the output may be a few times as far off as those runs. */
#include "test_graph.h"

#include <stdlib.h>

enum { GUARD_BYTES = 256, DISTURBED_RUNS = 3, LEEWAY = 4 };

/* Memory on the device between two guard zones, and its image on the host. All of it starts as NaN.
 */
typedef struct arena {
    size_t bytes;
    unsigned char *image;
    void *device;
} arena;

typedef struct trial {
    test_graph graph;
    polytap_device device;
    generator random;
    graph_result *result;
    polytap_network *network;
    graph_elements exact;
    arena constants[MOST_VALUES];

    /* Of one job. */
    polytap_network_args args;
    polytap_tensor inputs[MOST_VALUES], outputs[MOST_OUTPUTS];
    arena input_arenas[MOST_VALUES];
    unsigned char *first_outputs[MOST_OUTPUTS];
} trial;

static bool succeeds(trial *t, polytap_status status) {
    return status == POLYTAP_OK || FAIL(t, "%s", polytap_error_message());
}

static void must(bool holds) {
    if (holds) return;
    fprintf(stderr, "the harness failed: %s\n", polytap_error_message());
    abort();
}

/* ---- Memory ---- */

static arena make_arena(const trial *t, size_t bytes) {
    arena a = {.bytes = bytes + 2 * (size_t)GUARD_BYTES};
    a.image = malloc(a.bytes);
    if (!a.image) abort();
    must(polytap_alloc(t->device, a.bytes, &a.device) == POLYTAP_OK);
    memset(a.image, NAN_BYTE, a.bytes);
    return a;
}

static void *upload(const trial *t, const arena *a) {
    must(polytap_copy(t->device, a->device, a->image, a->bytes) == POLYTAP_OK);
    return (char *)a->device + GUARD_BYTES;
}

static void download(const trial *t, const arena *a) {
    must(polytap_copy(t->device, a->image, a->device, a->bytes) == POLYTAP_OK);
}

static void free_arena(const trial *t, const arena *a) {
    free(a->image);
    polytap_free(t->device, a->device);
}

static bool is_untouched(const unsigned char *bytes, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (bytes[i] != NAN_BYTE) return false;
    return true;
}

/* Mostly dense. Otherwise its axes are in any order, with gaps between them. */
static polytap_tensor any_layout(trial *t, const test_value *value) {
    polytap_tensor tensor =
        polytap_dense_tensor(NULL, value->dtype, value->extent.rank, value->extent.sizes);
    if (random_between(&t->random, 0, 2) > 0) return tensor;
    int64_t stride = 1;
    for (unsigned done = 0; done + 1 < 1U << tensor.rank;) {
        const int a = (int)random_between(&t->random, 0, tensor.rank - 1);
        if (done >> a & 1) continue;
        done |= 1U << a;
        tensor.strides[a] = stride;
        stride *= tensor.sizes[a] + random_between(&t->random, 0, 3) / 3;
    }
    return tensor;
}

static int64_t offset_at(const polytap_tensor *tensor, int64_t ordinal) {
    const position where = position_of(shape_of(tensor), ordinal);
    return offset_of(tensor, tensor->rank, &where);
}

/* One in four is off the alignment of 16 bytes. */
static polytap_tensor fill(trial *t, polytap_value v, arena *a) {
    const test_value *value = &t->graph.values[v];
    polytap_tensor tensor = any_layout(t, value);
    const size_t skew = (size_t)random_between(&t->random, 0, 3) / 3 * element_bytes(tensor.dtype);
    *a = make_arena(t, polytap_tensor_bytes(&tensor) + skew);
    for (int64_t i = 0; i < shape_volume(value->extent); i++)
        store_element(a->image + GUARD_BYTES + skew, tensor.dtype, offset_at(&tensor, i),
                      t->exact.of[v][i]);
    tensor.data = (char *)upload(t, a) + skew;
    return tensor;
}

/* ---- The network ---- */

static bool is_given(const test_value *value) {
    return value->is_tensor && value->role <= POLYTAP_PARAMETER;
}

static bool describe(trial *t, polytap_value v) {
    const test_value *value = &t->graph.values[v];
    polytap_value made = -1;
    polytap_node node = value->node;
    node.inputs = value->inputs;
    if (!value->is_tensor) return succeeds(t, polytap_network_add_node(t->network, &node, &made));
    polytap_tensor tensor = is_given(value) ? any_layout(t, value) : fill(t, v, &t->constants[v]);
    for (int a = 0; a < tensor.rank; a++)
        if (value->open_axes >> a & 1) tensor.sizes[a] = POLYTAP_ANY_SIZE;
    if (!succeeds(t, polytap_network_add_tensor(t->network, value->role, NULL, &tensor, &made)))
        return false;
    if (value->role == POLYTAP_CONSTANT) { /* the network has its own copy */
        memset(t->constants[v].image, NAN_BYTE, t->constants[v].bytes);
        upload(t, &t->constants[v]);
    }
    return made == v || FAIL(t, "tensor %d became value %d", v, made);
}

static bool build(trial *t) {
    const polytap_options options = options_for(t->device.kind, 2);
    if (!succeeds(t, polytap_network_create(&options, &t->network))) return false;
    for (polytap_value v = 0; v < t->graph.count; v++)
        if (!describe(t, v)) return false;
    for (int i = 0; i < t->graph.output_count; i++)
        if (!succeeds(t, polytap_network_add_output(t->network, t->graph.outputs[i]))) return false;
    return succeeds(t, polytap_network_finish(t->network));
}

/* ---- Judging ---- */

static void find_tolerances(trial *t, double tolerances[MOST_OUTPUTS]) {
    for (int run = 0; run < DISTURBED_RUNS; run++) {
        graph_elements disturbed;
        reference_graph(&t->graph, &t->random, &disturbed);
        for (int o = 0; o < t->graph.output_count; o++) {
            const polytap_value v = t->graph.outputs[o];
            for (int64_t i = 0; i < shape_volume(t->graph.values[v].extent); i++)
                tolerances[o] =
                    fmax(tolerances[o], LEEWAY * fabs(disturbed.of[v][i] - t->exact.of[v][i]));
        }
        free_elements(&t->graph, &disturbed);
    }
}

/* Each element is wiped once it is judged, so that whatever else was written remains. */
static bool judge_output(trial *t, int o, arena *a, double tolerance) {
    const polytap_value v = t->graph.outputs[o];
    const polytap_tensor *y = &t->outputs[o];
    const shape wanted = t->graph.values[v].extent;
    if (y->dtype != t->graph.values[v].dtype || y->rank != wanted.rank ||
        memcmp(y->sizes, wanted.sizes, wanted.rank * sizeof(int64_t)) != 0)
        return FAIL(t, "output %d is %s", o, format_sizes(y->sizes, y->rank).text);
    const size_t size = element_bytes(y->dtype);
    for (int64_t i = 0; i < shape_volume(wanted); i++) {
        const double got = load_element(a->image + GUARD_BYTES, y->dtype, offset_at(y, i));
        if (!(fabs(got - t->exact.of[v][i]) <= tolerance))
            return FAIL(t, "element %lld of output %d is %.9g, not %.9g give or take %.2g",
                        (long long)i, o, got, t->exact.of[v][i], tolerance);
        memset(a->image + GUARD_BYTES + (size_t)offset_at(y, i) * size, NAN_BYTE, size);
    }
    return is_untouched(a->image, a->bytes) ||
           FAIL(t, "a gap or a guard of output %d was written", o);
}

static bool check_outputs(trial *t, arena *outputs) {
    double tolerances[MOST_OUTPUTS] = {0};
    if (!t->first_outputs[0]) find_tolerances(t, tolerances);
    for (int o = 0; o < t->graph.output_count; o++) {
        download(t, &outputs[o]);
        if (t->first_outputs[o]) {
            if (memcmp(t->first_outputs[o], outputs[o].image, outputs[o].bytes) == 0) continue;
            return FAIL(t, "output %d differs between runs", o);
        }
        must((t->first_outputs[o] = malloc(outputs[o].bytes)) != NULL);
        memcpy(t->first_outputs[o], outputs[o].image, outputs[o].bytes);
        if (!judge_output(t, o, &outputs[o], tolerances[o])) return false;
    }
    return true;
}

/* ---- Jobs ---- */

/* A GPU replays a graph from the third run on. By the fifth, each output has moved twice. */
static bool run_often(trial *t, const polytap_network_job *job) {
    enum { RUNS = 5 };
    arena workspace = make_arena(t, t->args.workspace_size), outputs[2][MOST_OUTPUTS];
    for (int o = 0; o < t->graph.output_count; o++)
        for (int turn = 0; turn < 2; turn++)
            outputs[turn][o] = make_arena(t, polytap_tensor_bytes(&t->outputs[o]));
    bool passed = true;
    for (int run = 0; passed && run < (t->device.kind == POLYTAP_CPU ? 2 : RUNS); run++) {
        arena *these = outputs[run % 2];
        for (int o = 0; o < t->graph.output_count; o++) {
            memset(these[o].image, NAN_BYTE, these[o].bytes);
            t->outputs[o].data = upload(t, &these[o]);
        }
        memset(workspace.image, NAN_BYTE, workspace.bytes);
        t->args.workspace = upload(t, &workspace);
        passed = succeeds(t, polytap_network_run(job, &t->args, NULL)) && check_outputs(t, these);
        download(t, &workspace);
        if (!is_untouched(workspace.image, GUARD_BYTES) ||
            !is_untouched(workspace.image + workspace.bytes - GUARD_BYTES, GUARD_BYTES))
            passed = FAIL(t, "a guard of the workspace was written");
    }
    free_arena(t, &workspace);
    for (int o = 0; o < t->graph.output_count; o++) {
        free_arena(t, &outputs[0][o]);
        free_arena(t, &outputs[1][o]);
        free(t->first_outputs[o]);
        t->first_outputs[o] = NULL;
    }
    return passed;
}

static bool inputs_are_intact(trial *t) {
    bool intact = true;
    for (size_t i = 0; i < t->args.input_count; i++) {
        arena now = t->input_arenas[i];
        must((now.image = malloc(now.bytes)) != NULL);
        download(t, &now);
        if (memcmp(now.image, t->input_arenas[i].image, now.bytes) != 0)
            intact = FAIL(t, "input %zu was written", i);
        free(now.image);
    }
    return intact;
}

static bool check_job(trial *t) {
    t->args = (polytap_network_args){.struct_size = sizeof t->args,
                                     .inputs = t->inputs,
                                     .outputs = t->outputs,
                                     .output_count = (size_t)t->graph.output_count,
                                     .symbols = t->graph.symbols,
                                     .symbol_count = (size_t)t->graph.symbol_count};
    for (polytap_value v = 0; v < t->graph.count; v++) {
        if (!is_given(&t->graph.values[v])) continue;
        const size_t i = t->args.input_count++;
        t->inputs[i] = fill(t, v, &t->input_arenas[i]);
    }
    for (int o = 0; o < t->graph.output_count; o++)
        t->outputs[o] = random_between(&t->random, 0, 2) == 0
                            ? (polytap_tensor)POLYTAP_NO_TENSOR
                            : any_layout(t, &t->graph.values[t->graph.outputs[o]]);
    polytap_network_job *job;
    graph_result *result = t->result;
    bool passed = succeeds(t, polytap_network_prepare(t->network, &t->args, &job));
    passed = passed && run_often(t, job) && inputs_are_intact(t);
    if (job && result->jobs++ == 0)
        polytap_network_explain(job, result->explanation, sizeof result->explanation, NULL);
    if (passed && strstr(result->explanation, "CUDA graph: 0"))
        passed = FAIL(t, "no run was replayed");
    polytap_network_job_destroy(job);
    for (size_t i = 0; i < t->args.input_count; i++) free_arena(t, &t->input_arenas[i]);
    return passed;
}

/* Only sizes of 1 broadcast, so an axis that is 1, or becomes so, keeps the graph at its first
 * sizes. */
static bool resize(trial *t, const test_graph *original) {
    const int64_t growth = random_between(&t->random, 1, 6);
    t->graph = *original;
    for (polytap_value v = 0; v < t->graph.count; v++) {
        test_value *value = &t->graph.values[v];
        const shape old = value->extent;
        for (int a = 0; a < old.rank; a++)
            if (value->open_axes >> a & 1 && old.sizes[a] > 1)
                value->extent.sizes[a] += a == old.rank - 1 ? growth : growth / 4;
        if (!value->is_tensor && !reference_extent(&t->graph, value)) return false;
        for (int a = 0; a < old.rank; a++)
            if ((old.sizes[a] == 1) != (value->extent.sizes[a] == 1)) return false;
    }
    return true;
}

bool check_graph(const test_graph *graph, polytap_device device, int other_sizes,
                 graph_result *result) {
    trial *t = calloc(1, sizeof *t);
    must(t != NULL);
    t->graph = *graph;
    t->device = device;
    t->random.state = ~graph->seed;
    t->result = result;
    result->jobs = 0;
    result->explanation[0] = '\0';
    reference_graph(graph, NULL, &t->exact);
    bool passed = build(t) && check_job(t);
    for (int i = 0; passed && i < other_sizes; i++) {
        if (!resize(t, graph)) continue;
        free_elements(graph, &t->exact);
        reference_graph(&t->graph, NULL, &t->exact);
        passed = check_job(t);
    }
    free_elements(graph, &t->exact);
    polytap_network_destroy(t->network);
    for (polytap_value v = 0; v < graph->count; v++) free_arena(t, &t->constants[v]);
    free(t);
    return passed;
}
