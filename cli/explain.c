/* polytap explain */
#include "cli.h"

#include <err.h>
#include <stdio.h>

static void print_explanation(const char *label, const task *work, const char *text) {
    const polytap_tensor *input = &work->args.input, *weight = &work->args.weight;
    printf("\n%s\n", label);
    printf("  input: %s\n", format_sizes(input->sizes, input->rank).text);
    printf("  weight: %s\n", format_sizes(weight->sizes, weight->rank).text);
    while (*text) {
        const int length = (int)strcspn(text, "\n");
        printf("  %.*s\n", length, text);
        text += length + (text[length] != '\0');
    }
    printf("  cost: %.4g GFLOP, %.4g MB\n", work->flops / 1e9, work->bytes / 1e6);
}

int run_explain(const settings *chosen, const layer_list *layers) {
    int exit_status = 0;
    print_heading(chosen);
    for (size_t i = 0; i < layers->count; i++) {
        task work;
        char text[8192] = "";
        show_progress(layer_label(layers, i), "preparing");
        polytap_status status = task_prepare(&work, chosen, layers->at[i].workload);
        if (status == POLYTAP_OK) status = polytap_job_explain(work.job, text, sizeof text);
        show_progress(NULL, NULL);
        const char *failure = status == POLYTAP_OK ? NULL : polytap_error_message();
        if (failure) warnx("%s: %s", layers->at[i].origin, failure);
        if (exit_status == 0) exit_status = exit_status_of(status);
        if (chosen->json) {
            json_open_layer(layers, i, &work);
            json_text("explanation", failure ? NULL : text);
            json_text("failure", failure);
            printf("}");
        } else if (!failure) {
            print_explanation(layer_label(layers, i), &work, text);
        }
        polytap_job_destroy(work.job);
    }
    if (chosen->json) printf("\n]}\n");
    return exit_status;
}
