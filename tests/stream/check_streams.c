/* check_streams DEVICE FIRST_SEED COUNT OPERATIONS: random graphs, streamed in random chunks for
 * random sets of callers, against the reference on the whole signals. */
#include "random_signal_graph.h"
#include "streaming.h"

enum { STREAM_SLOTS = 5, LEEWAY = 6, MOST_ELEMENTS = 1 << 20 };

typedef struct trial {
    test_graph graph;
    graph_elements exact;
    generator random;
    polytap_device device;
    polytap_stream *stream;
    polytap_stream_info info;
    double tolerance;
    int64_t frames, ages[SIGNALS], slots[SIGNALS]; /* an age is -1 after the flush */
    double x[MOST_ELEMENTS], y[MOST_ELEMENTS];
} trial;

static bool succeeds(polytap_status status) {
    if (status != POLYTAP_OK) printf("%s\n", polytap_error_message());
    return status == POLYTAP_OK;
}

/* Where a call's element i lies in the whole signals, if its rows start at `starts`. -1 if it comes
 * before them. */
static int64_t whole_index(shape part, int64_t i, shape whole, const int *signals,
                           const int64_t *starts) {
    const int64_t inner = whole.rank > 3 ? whole.sizes[3] : 1;
    const int64_t line = i / inner / part.sizes[2], row = line / part.sizes[1];
    const int64_t time = starts[row] + i / inner % part.sizes[2];
    const int64_t whole_line = signals[row] * whole.sizes[1] + line % part.sizes[1];
    return time < 0 ? -1 : (whole_line * whole.sizes[2] + time) * inner + i % inner;
}

static polytap_tensor chunk_tensor(trial *t, int64_t rows, int64_t frames) {
    shape part = t->graph.values[0].extent;
    part.sizes[0] = rows, part.sizes[2] = frames * t->info.frame;
    polytap_tensor x = polytap_dense_tensor(NULL, t->graph.values[0].dtype, part.rank, part.sizes);
    if (t->graph.seed % 4 == 1) make_channels_last(&x);
    return x;
}

/* No frames is a flush. */
static bool call(trial *t, const int *signals, int rows, int64_t frames) {
    const polytap_value out = t->graph.outputs[0];
    const polytap_tensor x = frames ? chunk_tensor(t, rows, frames) : (polytap_tensor){0};
    int64_t slots[SIGNALS], starts[SIGNALS] = {0}, out_starts[SIGNALS] = {0};
    for (int r = 0; r < rows; r++) {
        int64_t *age = &t->ages[signals[r]];
        slots[r] = t->slots[signals[r]];
        starts[r] = *age * t->info.frame;
        out_starts[r] = *age * t->info.ratio - t->info.delay;
        *age = frames ? *age + frames : -1;
    }
    for (int64_t i = 0; frames && i < shape_volume(shape_of(&x)); i++)
        t->x[i] =
            t->exact
                .of[0][whole_index(shape_of(&x), i, t->graph.values[0].extent, signals, starts)];
    const polytap_slots list = {slots, rows, (int32_t)random_between(&t->random, 0, 1)};
    if (!succeeds(feed(t->stream, t->device, x, t->x, list, t->y))) return false;

    shape part = t->graph.values[out].extent;
    part.sizes[0] = rows, part.sizes[2] = frames ? frames * t->info.ratio : t->info.tail;
    for (int64_t i = 0; i < shape_volume(part); i++) {
        const int64_t at = whole_index(part, i, t->graph.values[out].extent, signals, out_starts);
        const double wanted = at < 0 ? 0 : t->exact.of[out][at];
        if (fabs(t->y[i] - wanted) <= t->tolerance) continue;
        printf("element %lld of %s, from output %lld on, is %.9g, not %.9g give or take %.2g\n",
               (long long)i, format_sizes(part.sizes, part.rank).text, (long long)out_starts[0],
               t->y[i], wanted, t->tolerance);
        return false;
    }
    return true;
}

/* Each slot's last owner fills its histories with NaN, and leaves by a reset or by a flush. */
static bool poison(trial *t) {
    const polytap_slots all = {NULL, STREAM_SLOTS, 0};
    const polytap_tensor x = chunk_tensor(t, STREAM_SLOTS, t->frames);
    for (int64_t i = random_between(&t->random, 1, 2); i > 0; i--)
        if (!succeeds(feed(t->stream, t->device, x, NULL, all, t->y))) return false;
    return succeeds(t->graph.seed % 2
                        ? polytap_stream_reset(t->stream, all, NULL)
                        : feed(t->stream, t->device, (polytap_tensor){0}, NULL, all, t->y));
}

/* Serves any of the signals that can take one chunk, or a flush, together. */
static bool take_turn(trial *t) {
    const int first = (int)random_between(&t->random, 0, SIGNALS - 1);
    const int64_t left = t->frames - t->ages[first];
    int64_t frames = random_between(&t->random, 0, 2) ? 1 : random_between(&t->random, 2, 7);
    if (t->ages[first] == 0 && frames < t->info.first_chunk) frames = t->info.first_chunk;
    if (frames > left) frames = left;
    int signals[SIGNALS], rows = 0;
    for (int i = 0; i < SIGNALS; i++) {
        const int signal = (first + i) % SIGNALS;
        const int64_t age = t->ages[signal];
        const bool fits = frames ? age >= 0 && age + frames <= t->frames : age == t->frames;
        if (fits && (age > 0 || frames >= t->info.first_chunk) && random_between(&t->random, 0, 2))
            signals[rows++] = signal;
    }
    return rows == 0 || call(t, signals, rows, frames);
}

static void find_tolerance(trial *t) {
    const polytap_value out = t->graph.outputs[0];
    t->tolerance = 0;
    for (int run = 0; run < 2; run++) {
        graph_elements disturbed;
        reference_graph(&t->graph, &t->random, &disturbed);
        for (int64_t i = 0; i < shape_volume(t->graph.values[out].extent); i++)
            t->tolerance =
                fmax(t->tolerance, LEEWAY * fabs(disturbed.of[out][i] - t->exact.of[out][i]));
        free_elements(&t->graph, &disturbed);
    }
}

static bool check_stream(trial *t) {
    t->info = (polytap_stream_info)POLYTAP_STREAM_INFO_INIT;
    if (!succeeds(make_stream(&t->graph, &t->exact, t->device, STREAM_SLOTS, &t->stream)) ||
        !succeeds(polytap_stream_query(t->stream, &t->info)))
        return false;
    t->frames = t->graph.values[0].extent.sizes[2] / t->info.frame;
    const int64_t length = t->frames * t->info.ratio + t->info.tail - t->info.delay;
    if (length != t->graph.values[t->graph.outputs[0]].extent.sizes[2]) {
        printf("the stream gives %lld outputs in all\n", (long long)length);
        return false;
    }
    if (t->frames < t->info.first_chunk) return true; /* the signal is too short to start */
    find_tolerance(t);
    const int64_t offset = random_between(&t->random, 0, STREAM_SLOTS - 1);
    for (int i = 0; i < SIGNALS; i++) t->ages[i] = 0, t->slots[i] = (offset + 3 * i) % STREAM_SLOTS;
    bool passed = poison(t);
    for (int i = 0; i < SIGNALS; i++)
        while (passed && t->ages[i] >= 0) passed = take_turn(t);
    return passed;
}

int main(int argc, char **argv) {
    static trial t;
    if (argc != 5) {
        fprintf(stderr, "usage: check_streams cpu|cuda FIRST_SEED COUNT OPERATIONS\n");
        return 2;
    }
    if (!find_device(argv[1], &t.device)) return EXIT_SKIPPED;
    const uint64_t first = strtoull(argv[2], NULL, 10), count = strtoull(argv[3], NULL, 10);
    int failures = 0, delayed = 0;
    for (uint64_t seed = first; seed < first + count; seed++) {
        random_signal_graph(seed, (int)strtol(argv[4], NULL, 10), &t.graph);
        reference_graph(&t.graph, NULL, &t.exact);
        t.random.state = ~seed;
        t.stream = NULL;
        if (!check_stream(&t)) {
            printf("seed %llu failed\n", (unsigned long long)seed);
            if (failures++ == 0) print_graph(stdout, &t.graph);
        }
        delayed += t.info.delay > 0;
        polytap_stream_destroy(t.stream);
        free_elements(&t.graph, &t.exact);
    }
    printf("%d of %llu streams failed; %d had a delay\n", failures, (unsigned long long)count,
           delayed);
    return failures > 0 || count == 0;
}
