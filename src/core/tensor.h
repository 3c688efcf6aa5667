/* Checking and comparing the caller's tensors. */
#ifndef PT_TENSOR_H
#define PT_TENSOR_H

#include "polytap.h"
#include "text.h"

/* Type, rank, sizes and strides are in range. The functions below assume that they are. */
polytap_status pt_check_tensor(const char *name, const polytap_tensor *tensor);

/* The product of the sizes does not pass PT_MAX_ELEMENTS. */
polytap_status pt_check_volume(const char *name, const int64_t *sizes, int rank);

bool pt_tensor_is_empty(const polytap_tensor *tensor);
bool pt_same_sizes(const polytap_tensor *a, const polytap_tensor *b);

/* Same type and sizes, with each element at the same offset. */
bool pt_same_layout(const polytap_tensor *a, const polytap_tensor *b);

/* Fails, showing both, unless they have the same layout. Only `prepared` need be valid. */
polytap_status pt_check_as_prepared(const char *name, const polytap_tensor *given,
                                    const polytap_tensor *prepared);

/* False if two elements may share an address. */
bool pt_elements_are_distinct(const polytap_tensor *tensor);

static inline bool pt_overlap(const void *a, size_t a_bytes, const void *b, size_t b_bytes) {
    return a_bytes > 0 && b_bytes > 0 && (uintptr_t)a < (uintptr_t)b + b_bytes &&
           (uintptr_t)b < (uintptr_t)a + a_bytes;
}

/* PyTorch's reading of strides, which leans to row-major wherever they are ambiguous. */
bool pt_looks_channels_last(const polytap_tensor *tensor);
void pt_make_channels_last(polytap_tensor *tensor);

#define PT_SHAPE(tensor) pt_sizes((tensor)->sizes, (tensor)->rank).text
#define PT_STRIDES(tensor) pt_sizes((tensor)->strides, (tensor)->rank).text

#endif
