/* Reading, writing and walking tensors in host memory, and random numbers to fill them with. */
#ifndef ELEMENTS_H
#define ELEMENTS_H

#include "polytap.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

/* Memory filled with this byte reads as NaN in every type. */
enum { NAN_BYTE = 0xFF };

typedef struct shape {
    int rank;
    int64_t sizes[POLYTAP_MAX_RANK];
} shape;

typedef struct position {
    int64_t at[POLYTAP_MAX_RANK];
} position;

shape shape_of(const polytap_tensor *tensor);
int64_t shape_volume(shape extent);

/* The position of the element that is `ordinal` places from the first, in row-major order. */
position position_of(shape extent, int64_t ordinal);

/* Where a position among `rank` axes lies in a tensor that broadcasts against them. */
static inline int64_t offset_of(const polytap_tensor *tensor, int rank, const position *where) {
    int64_t offset = 0;
    for (int i = 0; i < tensor->rank; i++)
        if (tensor->sizes[i] != 1)
            offset += where->at[rank - tensor->rank + i] * tensor->strides[i];
    return offset;
}

/* "2x3x4"; lasts to the end of the expression. */
typedef struct sizes_text {
    char text[176];
} sizes_text;
sizes_text format_sizes(const int64_t *sizes, int count);

void make_channels_last(polytap_tensor *tensor);

static inline size_t element_bytes(polytap_dtype dtype) { return dtype == POLYTAP_FLOAT32 ? 4 : 2; }

static inline double load_element(const void *data, polytap_dtype dtype, int64_t offset) {
    if (dtype == POLYTAP_FLOAT32) return ((const float *)data)[offset];
    const uint32_t half = ((const uint16_t *)data)[offset];
    uint32_t bits = half << 16;
    if (dtype == POLYTAP_FLOAT16) {
        const uint32_t top_exponent = (half & 0x7C00) == 0x7C00 ? 0x7F800000 : 0;
        bits = (half & 0x8000) << 16 | (half & 0x7FFF) << 13 | top_exponent;
    }
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return dtype == POLYTAP_FLOAT16 ? value * 0x1p112 : value; /* the exponents' biases differ */
}

void store_element(void *data, polytap_dtype dtype, int64_t offset, double value);

/* The distance between a type's neighbouring values around `value`, and the nearest of them. */
double spacing_at(polytap_dtype dtype, double value);
double round_to(polytap_dtype dtype, double value);

/* The names that options take, in the order of the enumerations, ending in null. */
extern const char *const dtype_names[], *const math_names[], *const device_names[];

/* -1 if the name is not among them. */
int find_name(const char *const *names, const char *name);

typedef struct generator {
    uint64_t state;
} generator;

int64_t random_between(generator *random, int64_t low, int64_t high); /* both included */
double random_signed(generator *random);                              /* in [-1, 1) */

#endif
