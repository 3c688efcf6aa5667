/* What the process has used so far. Processor time, unlike the clock, ignores a busy machine. */
#ifndef USAGE_H
#define USAGE_H

#include <sys/resource.h>
#include <time.h>

static inline double seconds_used(void) { return (double)clock() / CLOCKS_PER_SEC; }

static inline double peak_megabytes(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (double)usage.ru_maxrss * 1024 / 1e6;
}

#endif
