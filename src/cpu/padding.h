/* Reading a padded axis as a few strided copies. */
#ifndef PT_CPU_PADDING_H
#define PT_CPU_PADDING_H

#include "views.h"

/* Positions [at, at + count) hold input[first], input[first + stride] and so on; or zeros. */
typedef struct pt_segment {
    int64_t at, count, first, stride;
    bool zero;
} pt_segment;

enum { PT_REGIONS = 5 }; /* the input, the padding on either side, and the zeros beyond that */

/* Splits `count` positions, `stride` apart from `start` on, into a segment for each region of the
 * padded axis that they touch. Returns how many there are. */
int pt_split_padded(int64_t size, int mode, int64_t start, int64_t stride, int64_t count,
                    pt_segment segments[PT_REGIONS]);

/* `move` loads a lattice that lies within the problem's input. */
typedef struct pt_loader {
    const pt_kernels *kernels;
    const pt_problem *problem;
    void (*move)(const void *context, const pt_lattice *lattice, const pt_view *to);
    const void *context;
} pt_loader;

/* Loads one that may reach into the padding. */
void pt_load_padded(const pt_loader *loader, const pt_lattice *lattice, const pt_view *to);

#endif
