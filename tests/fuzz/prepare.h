/* What the fuzzers do with a layer: prepare it on both back ends, and run it on the CPU if it is
 * small. A refusal must have a message; the sanitizers judge the rest. */
#ifndef FUZZ_PREPARE_H
#define FUZZ_PREPARE_H

#include "polytap.h"

void try_layer(const polytap_layer *layer, const polytap_args *args);

#endif
