/* Small integer helpers for the host. */
#ifndef PT_ARITHMETIC_H
#define PT_ARITHMETIC_H

#include <stdint.h>

#define PT_COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

static inline int64_t pt_lesser(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t pt_greater(int64_t a, int64_t b) { return a > b ? a : b; }

/* For a >= 0 and b > 0. */
static inline int64_t pt_ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
static inline int64_t pt_round_up(int64_t a, int64_t b) { return pt_ceil_div(a, b) * b; }

static inline int64_t pt_gcd(int64_t a, int64_t b) {
    while (b != 0) {
        const int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

static inline void pt_swap(int64_t *a, int64_t *b) {
    const int64_t old = *a;
    *a = *b;
    *b = old;
}

static inline int64_t pt_volume(const int64_t size[3]) { return size[0] * size[1] * size[2]; }

#endif
