#include "meter.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { RUNS = 11, FLUSH_BYTES = 256 << 20 };

static const meter *current;
static polytap_device current_device;
static void *flush_buffer;
static char message[1200];

const char *meter_message(void) { return message; }

bool meter_fail(const char *format, ...) {
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    return false;
}

bool meter_check(polytap_status status) {
    return status == POLYTAP_OK || meter_fail("%s", polytap_error_message());
}

bool meter_open(polytap_device device) {
    current = device.kind == POLYTAP_CUDA ? &gpu_meter : &cpu_meter;
    current_device = device;
    return current->open(device) && meter_check(polytap_alloc(device, FLUSH_BYTES, &flush_buffer));
}

void meter_close(void) {
    polytap_free(current_device, flush_buffer);
    flush_buffer = NULL;
    current->close();
}

bool meter_fill(void *data, unsigned char byte, size_t bytes) {
    return bytes == 0 || current->fill(data, byte, bytes);
}

static int compare_times(const void *a, const void *b) {
    const double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

bool meter_time(bool (*launch)(void *context), void *context, double *seconds) {
    double times[RUNS];
    for (int i = 0; i < RUNS; i++)
        if (!meter_fill(flush_buffer, 1, FLUSH_BYTES) || !current->start() || !launch(context) ||
            !current->stop(&times[i]))
            return false;
    qsort(times, RUNS, sizeof *times, compare_times);
    *seconds = times[RUNS / 2];
    return true;
}

static bool launch_fill(void *data) { return meter_fill(data, 0x5A, current->fill_probe_bytes); }

bool meter_rates(const settings *chosen, double *fill_rate, double *multiply_rate) {
    void *data = NULL;
    double seconds = 0;
    const bool measured =
        current->multiply_rate(chosen, multiply_rate) &&
        meter_check(polytap_alloc(current_device, current->fill_probe_bytes, &data)) &&
        meter_time(launch_fill, data, &seconds);
    polytap_free(current_device, data);
    if (measured) *fill_rate = (double)current->fill_probe_bytes / seconds;
    return measured;
}
