/* What the commands share. */
#ifndef CLI_H
#define CLI_H

#include "elements.h"
#include "layer_list.h"

enum { EXIT_BAD_INPUT = 2, MOST_OPERANDS = 16 };

typedef struct settings {
    polytap_device device;
    char device_label[24]; /* "cuda:0" */
    char device_name[256];
    char device_reason[1100]; /* why it was chosen; "" if it was asked for */
    polytap_dtype dtype;
    polytap_math math;
    bool json, fit_cpu;
} settings;

/* Each returns the exit status. */
int run_bench(const settings *chosen, const layer_list *layers);
int run_explain(const settings *chosen, const layer_list *layers);
int run_cache(const settings *chosen, bool clear);

int exit_status_of(polytap_status status);

/* ---- A layer, prepared on the device (task.c) ---- */

typedef struct task {
    polytap_layer layer;
    polytap_args args;
    polytap_tensor operands[MOST_OPERANDS];
    polytap_job *job;
    double flops, bytes;
    double shrink_factor; /* the work as written, over the work here */
} task;

/* Free the job with polytap_job_destroy(), whatever the status. */
polytap_status task_prepare(task *work, const settings *chosen, const polytap_workload *workload);

/* ---- Output (print.c) ---- */

/* Its name, or else "layer 3"; lasts until the next call. */
const char *layer_label(const layer_list *layers, size_t index);

/* Each prints `, "key": value`. A null text, or a number that is not finite, is null. */
void json_text(const char *key, const char *text);
void json_number(const char *key, double value);
void json_sizes(const char *key, const polytap_tensor *tensor);

/* The device, type and math: a few lines, or the start of a JSON object. */
void print_heading(const settings *chosen);

/* The start of an element of the JSON array of layers, with its sizes if it was prepared. */
void json_open_layer(const layer_list *layers, size_t index, const task *work);

/* Says on standard error what is under way, until the next call; null ends that. */
void show_progress(const char *subject, const char *activity);

double seconds_now(void);

#endif
