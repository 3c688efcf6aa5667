/* The passes' own inner loops, as a table of functions for each instruction set. */
#ifndef PT_CPU_PASS_KERNELS_H
#define PT_CPU_PASS_KERNELS_H

#include "cpu/kernels.h"

/* The floats that a gather may touch past the end of `from`, and if `inner` is 1, of `to`. */
enum { PT_GATHER_SLACK = 2 * PT_LINE };

/* One tap of an index map along the middle axis of dense values: to[outer][o][inner] is set to, or
 * combined with, weights[o] * from[outer][indices[o]][inner]. An index of -1 stands for `fill`. */
typedef struct pt_gather {
    enum { PT_GATHER_SET, PT_GATHER_ADD, PT_GATHER_MAXIMUM } combine;
    const float *from, *weights;
    const int32_t *indices;
    float *to, fill;
    int64_t outer, in_size, out_size, inner;
} pt_gather;

/* Adds each column's distances from its pivot to its sum, and their squares to `squares`. If that
 * is null, the pivots must be 0. The values are [term][column] if `across`, and otherwise
 * [column][term], in rows that are `pitch` apart. */
typedef struct pt_totals {
    const float *values;
    int64_t columns, terms, pitch;
    bool across;
    const double *pivots;
    double *sums, *squares;
} pt_totals;

typedef struct pt_pass_kernels {
    void (*gather)(const pt_gather *gather);
    void (*total)(const pt_totals *totals);
} pt_pass_kernels;

extern const pt_pass_kernels pt_pass_kernels_generic, pt_pass_kernels_avx2, pt_pass_kernels_avx512;

#endif
