#include "elements.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

shape shape_of(const polytap_tensor *tensor) {
    shape extent = {.rank = tensor->rank};
    memcpy(extent.sizes, tensor->sizes, sizeof extent.sizes);
    return extent;
}

int64_t shape_volume(shape extent) {
    int64_t volume = 1;
    for (int i = 0; i < extent.rank; i++) volume *= extent.sizes[i];
    return volume;
}

position position_of(shape extent, int64_t ordinal) {
    position where = {{0}};
    for (int i = extent.rank - 1; i >= 0; i--) {
        where.at[i] = ordinal % extent.sizes[i];
        ordinal /= extent.sizes[i];
    }
    return where;
}

sizes_text format_sizes(const int64_t *sizes, int count) {
    sizes_text result = {""};
    for (int i = 0; i < count; i++) {
        const size_t used = strlen(result.text);
        snprintf(result.text + used, sizeof result.text - used, "%s%" PRId64, i ? "x" : "",
                 sizes[i]);
    }
    return result;
}

void make_channels_last(polytap_tensor *tensor) {
    *tensor = polytap_dense_tensor(tensor->data, tensor->dtype, tensor->rank, tensor->sizes);
    for (int i = 2; i < tensor->rank; i++) tensor->strides[i] *= tensor->sizes[1];
    tensor->strides[1] = 1;
}

static const struct {
    int digits, least_exponent;
    double largest;
} formats[] = {[POLYTAP_FLOAT32] = {24, -126, 0x1.fffffep127},
               [POLYTAP_FLOAT16] = {11, -14, 65504},
               [POLYTAP_BFLOAT16] = {8, -126, 0x1.fep127}};

double spacing_at(polytap_dtype dtype, double value) {
    const double exponent = fmax(logb(value), formats[dtype].least_exponent);
    return exp2(exponent + 1 - formats[dtype].digits);
}

double round_to(polytap_dtype dtype, double value) {
    if (!isfinite(value)) return value;
    const double spacing = spacing_at(dtype, value), rounded = rint(value / spacing) * spacing;
    return fabs(rounded) > formats[dtype].largest ? copysign(INFINITY, value) : rounded;
}

void store_element(void *data, polytap_dtype dtype, int64_t offset, double value) {
    if (dtype == POLYTAP_FLOAT32) {
        ((float *)data)[offset] = (float)value;
        return;
    }
    const bool bfloat = dtype == POLYTAP_BFLOAT16;
    const float exact = (float)(round_to(dtype, value) * (bfloat ? 1 : 0x1p-112));
    uint32_t bits = 0;
    memcpy(&bits, &exact, sizeof bits);
    ((uint16_t *)data)[offset] =
        (uint16_t)(bfloat ? bits >> 16 : (bits >> 16 & 0x8000) | (bits >> 13 & 0x7FFF));
}

const char *const dtype_names[] = {"float32", "float16", "bfloat16", NULL};
const char *const math_names[] = {"fp32", "fma", "tf32", NULL};
const char *const device_names[] = {"cpu", "cuda", NULL};

int find_name(const char *const *names, const char *name) {
    for (int i = 0; names[i]; i++)
        if (strcasecmp(names[i], name) == 0) return i;
    return -1;
}

/* SplitMix64: neighbouring seeds give unrelated streams. */
static uint64_t random_bits(generator *random) {
    uint64_t z = random->state += 0x9E3779B97F4A7C15;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
    z = (z ^ z >> 27) * 0x94D049BB133111EB;
    return z ^ z >> 31;
}

int64_t random_between(generator *random, int64_t low, int64_t high) {
    return low + (int64_t)(random_bits(random) % (uint64_t)(high - low + 1));
}

double random_signed(generator *random) {
    return (double)(random_bits(random) >> 11) * 0x1p-52 - 1;
}
