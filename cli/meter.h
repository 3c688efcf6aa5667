/* Timing work on a device, and measuring the two rates that make its floor. */
#ifndef METER_H
#define METER_H

#include "cli.h"

/* A call that fails returns false, with the reason in meter_message(). */
typedef struct meter {
    bool (*open)(polytap_device device);
    void (*close)(void);

    /* These queue their work, in order with polytap's on the null stream. */
    bool (*fill)(void *data, unsigned char byte, size_t bytes);
    bool (*start)(void);

    /* Waits for what was queued since start(), and gives the time it took on the device. */
    bool (*stop)(double *seconds);

    /* The multiply rate that bounds a layer of these settings, in FLOP/s. */
    bool (*multiply_rate)(const settings *chosen, double *rate);
    size_t fill_probe_bytes;
} meter;

extern const meter cpu_meter, gpu_meter;

/* One meter is open at a time. */
bool meter_open(polytap_device device);
void meter_close(void);

bool meter_fill(void *data, unsigned char byte, size_t bytes);

/* The median time of several calls of `launch`, each after the caches were flushed. */
bool meter_time(bool (*launch)(void *context), void *context, double *seconds);

/* In bytes a second and FLOP/s. */
bool meter_rates(const settings *chosen, double *fill_rate, double *multiply_rate);

const char *meter_message(void);
bool meter_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Whether a call of the library succeeded; takes its message if not. */
bool meter_check(polytap_status status);

#endif
