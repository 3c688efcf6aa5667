/* Running a prepared layer on random data: first to check it, then to time it. */
#ifndef MEASURE_H
#define MEASURE_H

#include "meter.h"

typedef struct measurement {
    double seconds, error; /* NaN until known */
    int64_t outputs_checked;
} measurement;

/* Needs an open meter. Fails, leaving the reason in meter_message(), if the result is wrong too. */
bool measure(const task *work, polytap_device device, const char *label, measurement *result);

#endif
