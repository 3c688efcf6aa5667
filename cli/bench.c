/* polytap bench */
#include "measure.h"
#include "reference.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

static const double least_floor_seconds = 4e-6; /* about what it takes to launch a kernel */

typedef struct bench {
    const settings *chosen;
    const layer_list *layers;
    double fill_rate, multiply_rate; /* NaN if the probes failed */
    int label_width;
    size_t passed;
} bench;

typedef struct row {
    size_t index;
    task work;
    measurement measured;
    double floor;
    const char *failure;
} row;

static void print_rates(const bench *b) {
    if (b->chosen->json) {
        json_number("fill_bytes_per_second", b->fill_rate);
        json_number("multiply_flops_per_second", b->multiply_rate);
        return;
    }
    if (isnan(b->fill_rate)) printf("floor:  not measured\n");
    else
        printf("floor:  from %.1f GB/s of fill and %.1f GFLOP/s of multiply, measured now\n",
               b->fill_rate / 1e9, b->multiply_rate / 1e9);
    printf("\n%-*s %10s %10s %8s %10s %9s %8s  %s\n", b->label_width, "layer", "time (ms)",
           "GFLOP/s", "GB/s", "floor (ms)", "of floor", "error", "result");
}

static void print_cell(int width, const char *format, double value) {
    char text[400] = "-";
    if (isfinite(value)) snprintf(text, sizeof text, format, value);
    printf(" %*s", width, text);
}

static void print_row(const bench *b, const row *r) {
    const double seconds = r->measured.seconds;
    const char *label = layer_label(b->layers, r->index);
    int padding = b->label_width;
    for (const char *c = label; *c; c++) padding -= (*c & 0xC0) != 0x80; /* UTF-8 */
    printf("%s%*s", label, padding, "");
    print_cell(10, "%.3f", seconds * 1e3);
    print_cell(10, "%.1f", r->work.flops / seconds / 1e9);
    print_cell(8, "%.1f", r->work.bytes / seconds / 1e9);
    print_cell(10, "%.3f", r->floor * 1e3);
    print_cell(9, "%.0f%%", 100 * r->floor / seconds);
    print_cell(8, "%.1e", r->measured.error);
    printf("  %s", r->failure ? "FAILED" : "right");
    const polytap_args *args = &r->work.args;
    const bool matmul = forward_operation(&r->work.layer) == POLYTAP_MATMUL;
    const polytap_tensor *shown = matmul ? &args->output : &args->input;
    if (r->work.shrink_factor > 1)
        printf(", at 1/%.4g size (%s %s)", r->work.shrink_factor, matmul ? "output" : "input",
               format_sizes(shown->sizes, shown->rank).text);
    printf("\n");
}

static void print_json_row(const bench *b, const row *r) {
    json_open_layer(b->layers, r->index, &r->work);
    json_number("shrink_factor", r->work.shrink_factor);
    json_number("seconds", r->measured.seconds);
    json_number("floor_seconds", r->floor);
    json_number("relative_error", r->measured.error);
    json_number("outputs_checked", (double)r->measured.outputs_checked);
    json_text("failure", r->failure);
    printf("}");
}

static int run_row(bench *b, size_t index) {
    const listed_layer *layer = &b->layers->at[index];
    char label[300];
    snprintf(label, sizeof label, "[%zu/%zu] %s", index + 1, b->layers->count,
             layer_label(b->layers, index));
    row r = {.index = index, .measured = {NAN, NAN, 0}, .floor = NAN};
    show_progress(label, "preparing");
    const polytap_status status = task_prepare(&r.work, b->chosen, layer->workload);
    if (!meter_check(status) || !measure(&r.work, b->chosen->device, label, &r.measured))
        r.failure = meter_message();
    if (status == POLYTAP_OK && !isnan(b->fill_rate))
        r.floor = fmax(fmax(r.work.bytes / b->fill_rate, r.work.flops / b->multiply_rate),
                       least_floor_seconds);
    show_progress(NULL, NULL);
    (b->chosen->json ? print_json_row : print_row)(b, &r);
    fflush(stdout);
    if (r.failure) warnx("%s: %s", layer->origin, r.failure);
    polytap_job_destroy(r.work.job);
    b->passed += !r.failure;
    return status == POLYTAP_OK && r.failure ? EXIT_FAILURE : exit_status_of(status);
}

static int run_rows(bench *b) {
    print_heading(b->chosen);
    if (!b->chosen->json) show_progress(b->chosen->device_label, "measuring its rates");
    const bool has_rates = meter_rates(b->chosen, &b->fill_rate, &b->multiply_rate);
    show_progress(NULL, NULL);
    if (!has_rates) {
        warnx("times come without a floor, because a probe failed: %s", meter_message());
        b->fill_rate = b->multiply_rate = NAN;
    }
    print_rates(b);
    int exit_status = EXIT_SUCCESS;
    for (size_t i = 0; i < b->layers->count; i++) {
        const int row_status = run_row(b, i);
        if (exit_status == EXIT_SUCCESS) exit_status = row_status;
    }
    if (b->chosen->json) printf("\n]}\n");
    else printf("\n%zu of %zu right, against float64\n", b->passed, b->layers->count);
    return exit_status;
}

int run_bench(const settings *chosen, const layer_list *layers) {
    bench b = {.chosen = chosen, .layers = layers, .label_width = (int)strlen("layer")};
    for (size_t i = 0; i < layers->count; i++) {
        const int length = (int)strlen(layer_label(layers, i));
        if (length > b.label_width) b.label_width = length;
    }
    int exit_status = EXIT_FAILURE;
    if (meter_open(chosen->device)) exit_status = run_rows(&b);
    else warnx("cannot time on %s: %s", chosen->device_label, meter_message());
    meter_close();
    return exit_status;
}
