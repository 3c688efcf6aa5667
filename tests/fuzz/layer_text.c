/* The input is one line of layer text. */
#include "prepare.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *line = strndup((const char *)data, size);
    polytap_workload *workload = NULL;
    polytap_layer layer = POLYTAP_LAYER_INIT;
    polytap_args args = POLYTAP_ARGS_INIT;
    if (polytap_workload_parse(line, (polytap_dtype)(size % 3), &workload) == POLYTAP_OK &&
        workload && polytap_workload_describe(workload, &layer, &args) == POLYTAP_OK)
        try_layer(&layer, &args);
    polytap_workload_destroy(workload);
    free(line);
    return 0;
}
