/* Linked in place of the CPU's generic kernels. The one that the setting FAULT names is off
 * by one. */
#include "cpu/kernels.h"

#include <stdlib.h>
#include <string.h>

extern const pt_kernels __real_pt_kernels_generic;
pt_kernels __wrap_pt_kernels_generic;
static const pt_kernels *const real = &__real_pt_kernels_generic;

static const pt_product *one_pixel_on(pt_product *shifted) {
    shifted->input++;
    return shifted;
}

static void multiply(const pt_product *product) {
    pt_product shifted = *product;
    real->multiply(product->column ? product : one_pixel_on(&shifted));
}

static void multiply_columns(const pt_product *product) {
    pt_product shifted = *product;
    real->multiply(product->column ? one_pixel_on(&shifted) : product);
}

static void multiply_groups(const pt_product *product) {
    pt_product shifted = *product;
    real->multiply_groups(one_pixel_on(&shifted));
}

static void copy(const pt_copy *whole) {
    pt_copy shorter = *whole;
    for (pt_span *span = shorter.spans; span < shorter.spans + shorter.rank; span++)
        span->size -= span->size > 1;
    real->copy(&shorter);
}

static void step(polytap_step_kind kind, const pt_arguments *arguments, float *values,
                 int64_t count) {
    real->step(kind, arguments, values + 1, count - 1);
}

static void keep(const float *mask, float *values, int64_t count) {
    real->keep(mask + 1, values + 1, count - 1);
}

static pt_moments measure(const float *values, int64_t count) {
    return real->measure(values, count - 1);
}

static void normalise(double mean, float scale, float *values, int64_t count) {
    real->normalise(mean, scale, values, count - 1);
}

static void pool(const pt_pool *whole, const float *from, float *row, float *to) {
    pt_pool narrower = *whole;
    narrower.window[2]--;
    real->pool(&narrower, from, row, to);
}

__attribute__((constructor)) static void plant(void) {
    const char *fault = getenv("FAULT");
    __wrap_pt_kernels_generic = *real;
#define PLANT(kernel, faulty)                                                                      \
    if (fault && strcmp(fault, #faulty) == 0) __wrap_pt_kernels_generic.kernel = faulty
    PLANT(multiply, multiply);
    PLANT(multiply, multiply_columns);
    PLANT(multiply_groups, multiply_groups);
    PLANT(copy, copy);
    PLANT(step, step);
    PLANT(keep, keep);
    PLANT(measure, measure);
    PLANT(normalise, normalise);
    PLANT(pool, pool);
}
