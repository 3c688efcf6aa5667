/* One layer's whole life, from its text to its result, for tests of what goes on around it. */
#ifndef LIFE_H
#define LIFE_H

#include "polytap.h"

#include <stdint.h>

/* Runs the layer on fixed data, and sums up the output's bits. Frees all it took, even on failure.
 * It uses `shared` if that is not null, and otherwise makes its own plan. */
polytap_status live_once(const char *text, polytap_device device, const polytap_plan *shared,
                         uint64_t *digest);

polytap_status plan_of(const char *text, polytap_device device, polytap_plan **plan);

#endif
