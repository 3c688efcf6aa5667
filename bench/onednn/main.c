/* polytap beside oneDNN, from C, in float32, into memory that already exists. Both take their
 * threads from OMP_NUM_THREADS. Batches are an eighth of those written, and a matmul is at most
 * 8192 x 8192 in 4 batches. */
#include "elements.h"
#include "layer_list.h"
#include "peer.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { FEWEST_RUNS = 3, MOST_RUNS = 99 };

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (double)t.tv_sec + (double)t.tv_nsec * 1e-9;
}

static void require(bool holds, const char *otherwise) {
    if (holds) return;
    fprintf(stderr, "versus_onednn: %s\n", otherwise);
    exit(EXIT_FAILURE);
}

static void succeed(polytap_status status) {
    require(status == POLYTAP_OK, polytap_error_message());
}

static float *random_floats(size_t bytes) {
    static generator random;
    void *data = NULL;
    succeed(polytap_alloc((polytap_device){POLYTAP_CPU, 0}, bytes, &data));
    float *floats = data;
    for (size_t i = 0; i < bytes / sizeof *floats; i++) floats[i] = (float)random_signed(&random);
    return floats;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The median over about a third of a second, after one run to warm up. */
static double seconds_of(void (*run)(const void *), const void *subject) {
    double times[MOST_RUNS], total = 0;
    int runs = 0;
    for (run(subject); runs < FEWEST_RUNS || (runs < MOST_RUNS && total < 0.3); runs++) {
        const double start = now();
        run(subject);
        total += times[runs] = now() - start;
    }
    qsort(times, (size_t)runs, sizeof *times, ascending);
    return times[runs / 2];
}

enum { SGEMM_SIZE = 4096 };

static void run_sgemm(const void *subject) {
    float *const *m = subject;
    const dnnl_dim_t n = SGEMM_SIZE;
    require(dnnl_sgemm('N', 'N', n, n, n, 1, m[0], n, m[1], n, 0, m[2], n) == dnnl_success,
            "sgemm failed");
}

static double sgemm_rate(void) {
    float *matrices[3];
    for (int i = 0; i < 3; i++)
        matrices[i] = random_floats(sizeof(float) * SGEMM_SIZE * SGEMM_SIZE);
    const double seconds = seconds_of(run_sgemm, matrices);
    for (int i = 0; i < 3; i++) free(matrices[i]);
    return 2 * pow(SGEMM_SIZE, 3) / seconds;
}

typedef struct row {
    polytap_layer layer;
    polytap_args args;
    polytap_job *job;
} row;

static void run_polytap(const void *subject) {
    const row *r = subject;
    succeed(polytap_run(r->job, &r->args, NULL));
}

static void run_peer_frozen(const void *subject) { peer_run(subject); }

static void run_peer(const void *subject) {
    peer_reorder_weight(subject);
    peer_run(subject);
}

static void cap_factor(polytap_tensor *t, int outer_axis) {
    for (int i = 0; i < t->rank - 2; i++) t->sizes[i] = t->sizes[i] < 4 ? t->sizes[i] : 4;
    if (t->sizes[outer_axis] > 8192) t->sizes[outer_axis] = 8192;
    *t = polytap_dense_tensor(NULL, t->dtype, t->rank, t->sizes);
}

static void prepare(row *r) {
    polytap_args *args = &r->args;
    if (r->layer.operation == POLYTAP_MATMUL) {
        cap_factor(&args->weight, args->weight.rank - 2);
        cap_factor(&args->input, args->input.rank - 1);
    } else {
        args->input.sizes[0] = args->input.sizes[0] >= 8 ? args->input.sizes[0] / 8 : 1;
    }
    polytap_plan *plan = NULL;
    succeed(polytap_plan_create(&r->layer, NULL, &plan));
    succeed(polytap_prepare(plan, args, &r->job));
    polytap_plan_destroy(plan);
    polytap_tensor *tensors[] = {&args->input, &args->weight, &args->bias, &args->output};
    for (int i = 0; i < 4; i++)
        if (tensors[i]->rank > 0)
            tensors[i]->data = random_floats(polytap_tensor_bytes(tensors[i]));
    args->workspace = random_floats(args->workspace_size);
}

static bool agree(const float *a, const float *b, size_t bytes) {
    double differences = 0, values = 0;
    for (size_t i = 0; i < bytes / sizeof *a; i++) {
        differences += ((double)a[i] - b[i]) * ((double)a[i] - b[i]);
        values += (double)b[i] * b[i];
    }
    return sqrt(differences) <= 1e-5 * sqrt(values);
}

typedef struct ratios {
    double counted, frozen; /* with and without oneDNN's reorder of the weight */
} ratios;

/* oneDNN gets the better of its own layouts with reorders, and the caller's without. */
static ratios compare(const char *name, row *r, double sgemm) {
    prepare(r);
    const double ours = seconds_of(run_polytap, r);
    const size_t bytes = polytap_tensor_bytes(&r->args.output);
    polytap_args theirs = r->args;
    theirs.output.data = random_floats(bytes);
    double counted = INFINITY, frozen = INFINITY, flops = 0, moved = 0;
    for (int any_layout = 0; any_layout < 2; any_layout++) {
        peer p;
        if (peer_create(&p, &r->layer, &theirs, any_layout)) {
            const double seconds = seconds_of(run_peer, &p);
            counted = fmin(counted, seconds);
            frozen = fmin(frozen, p.weight.reorder ? fmin(seconds_of(run_peer_frozen, &p), seconds)
                                                   : seconds);
            require(agree(r->args.output.data, theirs.output.data, bytes), "the results differ");
        }
        peer_free(&p);
    }
    require(isfinite(counted), "oneDNN cannot run the layer");

    succeed(polytap_job_cost(r->job, &flops, &moved));
    printf("%-30s %10.3f %8.1f %5.0f%% %7.2f %10.3f %6.2f %6.2f\n", name, ours * 1e3,
           flops / ours * 1e-9, 100 * flops / ours / sgemm, (double)r->args.workspace_size * 1e-6,
           counted * 1e3, counted / ours, frozen / ours);
    fflush(stdout);
    void *memory[] = {r->args.input.data,  r->args.weight.data, r->args.bias.data,
                      r->args.output.data, r->args.workspace,   theirs.output.data};
    for (size_t i = 0; i < sizeof memory / sizeof *memory; i++) free(memory[i]);
    polytap_job_destroy(r->job);
    return (ratios){counted / ours, frozen / ours};
}

int main(int count, char **sources) {
    require(count > 1, "usage: versus_onednn FILE|'layer text'...");
    layer_list layers = {0};
    for (int i = 1; i < count; i++)
        if (!layer_list_add(&layers, sources[i], POLYTAP_FLOAT32)) return EXIT_FAILURE;

    char device[64];
    succeed(polytap_device_name((polytap_device){POLYTAP_CPU, 0}, device, sizeof device));
    const double sgemm = sgemm_rate();
    printf("%s; oneDNN %d.%d, whose sgemm reaches %.1f GFLOP/s\n", device, dnnl_version()->major,
           dnnl_version()->minor, sgemm * 1e-9);
    printf("%-30s %10s %8s %6s %7s %10s %6s %6s\n", "layer", "polytap ms", "GFLOP/s", "sgemm",
           "work MB", "oneDNN ms", "ratio", "frozen");

    ratios logs = {0, 0};
    int rows = 0;
    for (const listed_layer *l = layers.at; l < layers.at + layers.count; l++) {
        row r = {POLYTAP_LAYER_INIT, POLYTAP_ARGS_INIT, NULL};
        succeed(polytap_workload_describe(l->workload, &r.layer, &r.args));
        const char *name = polytap_workload_name(l->workload);
        if (r.layer.before_count || r.layer.then_count ||
            r.layer.padding_mode != POLYTAP_PAD_ZEROS) {
            printf("%-30s left out: it has steps or a padding mode\n", name);
            continue;
        }
        const ratios ratio = compare(name, &r, sgemm);
        logs.counted += log(ratio.counted);
        logs.frozen += log(ratio.frozen);
        rows++;
    }
    if (rows > 0)
        printf("%-76s %6.2f %6.2f\n", "geometric mean", exp(logs.counted / rows),
               exp(logs.frozen / rows));
    layer_list_free(&layers);
    return EXIT_SUCCESS;
}
