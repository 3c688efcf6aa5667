/* Tensors and parts of them, as both families of kernels see them. */
#ifndef PT_CPU_VIEWS_H
#define PT_CPU_VIEWS_H

#include "core/arithmetic.h"
#include "core/problem.h"
#include "kernels.h"

/* The dimensions of every tensor, and of every part of one. */
enum { PT_GROUP, PT_CHANNEL, PT_SAMPLE, PT_DEPTH, PT_HEIGHT, PT_WIDTH, PT_DIMS };

typedef struct pt_box {
    int64_t start[PT_DIMS], size[PT_DIMS];
} pt_box;

/* Elements of a tensor that are evenly spaced in each dimension. */
typedef struct pt_lattice {
    int64_t start[PT_DIMS], stride[PT_DIMS], size[PT_DIMS];
} pt_lattice;

typedef struct pt_view {
    void *data;
    polytap_dtype dtype;
    int64_t stride[PT_DIMS];
} pt_view;

/* A view is written through only if its tensor may be. */
static inline pt_view pt_view_of(const void *data, polytap_dtype dtype, const pt_strides *s) {
    return (pt_view){
        (void *)data, dtype, {s->group, s->channel, s->sample, s->axis[0], s->axis[1], s->axis[2]}};
}

static inline pt_view pt_float_view(const float *data, const int64_t s[PT_DIMS]) {
    return (pt_view){(void *)data, POLYTAP_FLOAT32, {s[0], s[1], s[2], s[3], s[4], s[5]}};
}

/* The same tensor, from `start` on. */
static inline pt_view pt_view_from(const pt_view *view, const int64_t start[PT_DIMS]) {
    int64_t offset = 0;
    for (int i = 0; i < PT_DIMS; i++) offset += start[i] * view->stride[i];
    pt_view part = *view;
    part.data = (char *)view->data + offset * pt_dtype_bytes(view->dtype);
    return part;
}

static inline pt_view pt_view_on(const pt_view *tensor, const pt_lattice *lattice) {
    pt_view view = pt_view_from(tensor, lattice->start);
    for (int i = 0; i < PT_DIMS; i++) view.stride[i] *= lattice->stride[i];
    return view;
}

static inline void pt_copy_view(const pt_kernels *kernels, pt_view to, pt_view from,
                                const int64_t size[PT_DIMS]) {
    pt_copy copy = {to.data, from.data, to.dtype, from.dtype, PT_DIMS, {{0}}};
    for (int i = 0; i < PT_DIMS; i++)
        copy.spans[i] = (pt_span){size[i], to.stride[i], from.stride[i]};
    kernels->copy(&copy);
}

static inline void pt_clear_view(const pt_kernels *kernels, pt_view view,
                                 const int64_t size[PT_DIMS]) {
    static const float zero = 0;
    pt_copy_view(kernels, view, (pt_view){(void *)&zero, POLYTAP_FLOAT32, {0}}, size);
}

/* A step's parameter. A constant is a tensor whose strides are all 0. */
static inline pt_view pt_view_of_parameter(const pt_buffers *tensors,
                                           const pt_parameter *parameter) {
    if (parameter->operand < 0)
        return (pt_view){(void *)&parameter->constant, POLYTAP_FLOAT32, {0}};
    return pt_view_of(tensors->operands[parameter->operand], parameter->dtype, &parameter->strides);
}

/* Returns the length of each run of adjacent elements in a box, and sets the sizes of the
 * dimensions that a run spans to 1. */
static inline int64_t pt_take_run(const pt_view *view, int64_t size[PT_DIMS]) {
    int64_t run = 1;
    for (bool grown = true; grown;) {
        grown = false;
        for (int i = PT_DIMS - 1; i >= 0; i--) {
            if (size[i] == 1 || view->stride[i] > run) continue;
            run += (size[i] - 1) * view->stride[i];
            size[i] = 1;
            grown = true;
        }
    }
    return run;
}

/* Lays out a workspace: returns where `count` floats go, at the start of a cache line. */
static inline int64_t pt_reserve(int64_t *used, int64_t count) {
    const int64_t at = *used;
    *used += pt_round_up(count, PT_LINE);
    return at;
}

/* Callers align a workspace to 16 bytes only, so each has a line to spare. */
static inline size_t pt_workspace_bytes(int64_t floats) {
    return (size_t)(floats + PT_LINE) * sizeof(float);
}

static inline float *pt_aligned_workspace(const pt_buffers *tensors) {
    char *start = tensors->workspace;
    return (float *)(start + -(uintptr_t)start % (PT_LINE * sizeof(float)));
}

/* Rounds up to an odd number of cache lines. Rows that far apart fall in different cache sets. */
static inline int64_t pt_odd_lines(int64_t size) {
    return (pt_ceil_div(size, PT_LINE) | 1) * PT_LINE;
}

#endif
