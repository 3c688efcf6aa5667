/* The layers that a command names: files of layer text, or layer text itself. */
#ifndef LAYER_LIST_H
#define LAYER_LIST_H

#include "polytap.h"

#include <stdbool.h>

typedef struct listed_layer {
    polytap_workload *workload;
    char *text;   /* the line, as it was written */
    char *origin; /* "layers.txt, line 3", or "layer text" */
} listed_layer;

typedef struct layer_list {
    listed_layer *at;
    size_t count;
} layer_list;

/* Adds the layers of `source`: a file, "-" for standard input, or a line of layer text. Prints
 * every fault, after the program's name, to standard error, and returns whether there was none. */
bool layer_list_add(layer_list *list, const char *source, polytap_dtype dtype);
void layer_list_free(layer_list *list);

#endif
