#include "cli.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

const char *layer_label(const layer_list *layers, size_t index) {
    static char numbered[32];
    const char *name = polytap_workload_name(layers->at[index].workload);
    snprintf(numbered, sizeof numbered, "layer %zu", index + 1);
    return *name ? name : numbered;
}

/* The bytes of the UTF-8 character at `at`, or 0 if they are not one. */
static int character_length(const unsigned char *at) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (*at < 0x80) return 1;
    if (*at < 0xC0 || *at >= 0xF8) return 0;
    const int length = *at < 0xE0 ? 2 : *at < 0xF0 ? 3 : 4;
    uint32_t code = *at & 0x7FU >> length;
    for (int i = 1; i < length; i++) {
        if ((at[i] & 0xC0) != 0x80) return 0;
        code = code << 6 | (at[i] & 0x3F);
    }
    const bool surrogate = code >= 0xD800 && code < 0xE000;
    return code >= least[length] && code <= 0x10FFFF && !surrogate ? length : 0;
}

/* Bytes that are not UTF-8 are read as Latin-1. */
static void json_string(const char *text) {
    putchar('"');
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        const int length = character_length(at);
        if (*at == '"' || *at == '\\') printf("\\%c", *at);
        else if (*at == '\n') printf("\\n");
        else if (*at < ' ' || length == 0) printf("\\u%04x", *at);
        else printf("%.*s", length, (const char *)at);
        at += length ? length : 1;
    }
    putchar('"');
}

void json_text(const char *key, const char *text) {
    printf(", \"%s\": ", key);
    if (text) json_string(text);
    else printf("null");
}

void json_number(const char *key, double value) {
    printf(", \"%s\": ", key);
    if (!isfinite(value)) printf("null");
    else printf(value == rint(value) ? "%.0f" : "%.6g", value);
}

void json_sizes(const char *key, const polytap_tensor *tensor) {
    printf(", \"%s\": [", key);
    for (int i = 0; i < tensor->rank; i++) printf("%s%" PRId64, i ? ", " : "", tensor->sizes[i]);
    printf("]");
}

void print_heading(const settings *chosen) {
    const char *reason = *chosen->device_reason ? chosen->device_reason : NULL;
    if (chosen->json) {
        printf("{\"version\": \"%s\"", polytap_version());
        json_text("device", chosen->device_label);
        json_text("device_name", chosen->device_name);
        json_text("device_reason", reason);
        json_text("dtype", dtype_names[chosen->dtype]);
        json_text("math", math_names[chosen->math]);
        return;
    }
    printf("device: %s, %s\n", chosen->device_label, chosen->device_name);
    if (reason) printf("        chosen because %s\n", reason);
    printf("type:   %s", dtype_names[chosen->dtype]);
    if (chosen->dtype == POLYTAP_FLOAT32) printf(", math %s", math_names[chosen->math]);
    printf("\n");
}

void json_open_layer(const layer_list *layers, size_t index, const task *work) {
    printf("%s\n  {\"name\": ", index ? "," : ", \"layers\": [");
    json_string(layer_label(layers, index));
    json_text("text", layers->at[index].text);
    if (!work->job) return;
    json_sizes("input", &work->args.input);
    json_sizes("weight", &work->args.weight);
    json_sizes("output", &work->args.output);
    json_number("flops", work->flops);
    json_number("bytes", work->bytes);
    json_number("workspace_bytes", (double)work->args.workspace_size);
}

double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* A terminal gets one line, rewritten. A log gets a line after each few seconds of silence. */
void show_progress(const char *subject, const char *activity) {
    enum { QUIET_SECONDS = 5 };
    static double last_line;
    fflush(stdout);
    if (isatty(STDERR_FILENO)) {
        fprintf(stderr, "\r\033[K");
        if (subject) fprintf(stderr, "%.50s: %s...", subject, activity);
        return;
    }
    if (last_line == 0) last_line = seconds_now();
    if (!subject || seconds_now() - last_line < QUIET_SECONDS) return;
    fprintf(stderr, "%s: %s...\n", subject, activity);
    last_line = seconds_now();
}
