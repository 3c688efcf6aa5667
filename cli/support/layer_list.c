#include "layer_list.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LARGEST_FILE = 1 << 20, MOST_LAYERS = 4096, MOST_FAULTS = 10 };

static bool add_line(layer_list *list, const char *line, const char *origin, polytap_dtype dtype) {
    polytap_workload *workload = NULL;
    if (polytap_workload_parse(line, dtype, &workload) != POLYTAP_OK) {
        warnx("%s, %s", origin, polytap_error_message());
        return false;
    }
    if (!workload) return true;
    if (list->count == MOST_LAYERS) {
        warnx("%s: more than %d layers", origin, MOST_LAYERS);
        polytap_workload_destroy(workload);
        return false;
    }
    if (!list->at) list->at = calloc(MOST_LAYERS, sizeof *list->at);
    const listed_layer layer = {workload, strdup(line), strdup(origin)};
    if (!list->at || !layer.text || !layer.origin) errx(EXIT_FAILURE, "out of memory");
    list->at[list->count++] = layer;
    return true;
}

/* Lines end in LF, CRLF or CR. */
static bool add_lines(layer_list *list, char *text, const char *path, polytap_dtype dtype) {
    int faults = 0;
    for (int number = 1; *text && faults < MOST_FAULTS; number++) {
        char *end = text + strcspn(text, "\r\n"), origin[4200];
        char *next = end + (strncmp(end, "\r\n", 2) == 0 ? 2 : *end != '\0');
        *end = '\0';
        snprintf(origin, sizeof origin, "%s, line %d", path, number);
        faults += !add_line(list, text, origin, dtype);
        text = next;
    }
    return faults == 0;
}

static bool add_file(layer_list *list, FILE *file, const char *path, polytap_dtype dtype) {
    char *text = calloc(LARGEST_FILE + 2, 1);
    if (!text) errx(EXIT_FAILURE, "out of memory");
    const size_t length = fread(text, 1, LARGEST_FILE + 1, file);
    bool read = false;
    if (ferror(file)) warn("%s", path);
    else if (length > LARGEST_FILE) warnx("%s: larger than %d bytes", path, LARGEST_FILE);
    else if (strlen(text) < length) warnx("%s: UTF-16 or binary; save it as UTF-8", path);
    else read = add_lines(list, text, path, dtype);
    free(text);
    return read;
}

static bool add_source(layer_list *list, const char *source, polytap_dtype dtype) {
    if (strcmp(source, "-") == 0) return add_file(list, stdin, "standard input", dtype);
    if (strchr(source, '=') && access(source, F_OK) != 0)
        return add_line(list, source, "layer text", dtype);
    FILE *file = fopen(source, "rb");
    if (!file) {
        warn("%s", source);
        return false;
    }
    const bool read = add_file(list, file, source, dtype);
    fclose(file);
    return read;
}

bool layer_list_add(layer_list *list, const char *source, polytap_dtype dtype) {
    const size_t count = list->count;
    if (!add_source(list, source, dtype)) return false;
    if (list->count == count) warnx("%s: holds no layer", source);
    return list->count > count;
}

void layer_list_free(layer_list *list) {
    for (size_t i = 0; i < list->count; i++) {
        polytap_workload_destroy(list->at[i].workload);
        free(list->at[i].text);
        free(list->at[i].origin);
    }
    free(list->at);
    *list = (layer_list){0};
}
