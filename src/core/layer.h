/* Checking a layer on its own, before any tensor is known. */
#ifndef PT_LAYER_H
#define PT_LAYER_H

#include "polytap.h"

polytap_status pt_check_layer(const polytap_layer *layer);

#endif
