/* Checking a layer on its own, before any tensor is known. */
#ifndef PT_LAYER_H
#define PT_LAYER_H

#include "polytap.h"

polytap_status pt_check_layer(const polytap_layer *layer);

/* Fails, naming them, unless all the values lie from `least` to `most`. */
polytap_status pt_check_range(const char *name, const int64_t *values, int count, int64_t least,
                              int64_t most);

#endif
