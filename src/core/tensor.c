#include "tensor.h"

#include "bounds.h"
#include "error.h"
#include "problem.h"

#include <inttypes.h>

const char *pt_dtype_name(polytap_dtype dtype) {
    switch (dtype) {
    case POLYTAP_FLOAT32: return "float32";
    case POLYTAP_FLOAT16: return "float16";
    case POLYTAP_BFLOAT16: return "bfloat16";
    default: return NULL;
    }
}

polytap_tensor polytap_dense_tensor(void *data, polytap_dtype dtype, int32_t rank,
                                    const int64_t *sizes) {
    polytap_tensor tensor = {.data = data, .dtype = dtype, .rank = rank};
    if (!sizes || rank > POLYTAP_MAX_RANK) return tensor;
    uint64_t stride = 1; /* unsigned, so that absurd sizes wrap here and are refused later */
    for (int i = rank; i > 0; i--) {
        tensor.sizes[i - 1] = sizes[i - 1];
        tensor.strides[i - 1] = (int64_t)stride;
        if (sizes[i - 1] > 0) stride *= (uint64_t)sizes[i - 1];
    }
    return tensor;
}

size_t polytap_tensor_bytes(const polytap_tensor *tensor) {
    if (!tensor || tensor->rank <= 0 || tensor->rank > POLYTAP_MAX_RANK) return 0;
    if (pt_tensor_is_empty(tensor)) return 0;
    size_t span = 1;
    for (int i = 0; i < tensor->rank; i++)
        span += ((size_t)tensor->sizes[i] - 1) * (size_t)tensor->strides[i];
    return span * (size_t)pt_dtype_bytes(tensor->dtype);
}

polytap_status pt_check_volume(const char *name, const int64_t *sizes, int rank) {
    double volume = 1;
    for (int i = 0; i < rank; i++) {
        volume *= (double)(sizes[i] > 0 ? sizes[i] : 1);
        if (sizes[i] > PT_MAX_AXIS || volume > (double)PT_MAX_ELEMENTS)
            return pt_fail(POLYTAP_UNSUPPORTED,
                           "%s is %s, past the limits of 2^40 on an axis and 2^44 in all", name,
                           pt_sizes(sizes, rank).text);
    }
    return POLYTAP_OK;
}

polytap_status pt_check_tensor(const char *name, const polytap_tensor *tensor) {
    PT_REQUIRE(tensor->rank >= 1 && tensor->rank <= POLYTAP_MAX_RANK,
               "%s has rank %d, outside 1 to %d", name, tensor->rank, POLYTAP_MAX_RANK);
    PT_REQUIRE(pt_dtype_name(tensor->dtype), "%s has unknown dtype %d", name, (int)tensor->dtype);
    for (int i = 0; i < tensor->rank; i++)
        PT_REQUIRE(tensor->sizes[i] >= 0, "%s has a negative size, %" PRId64 ", on axis %d", name,
                   tensor->sizes[i], i);
    PT_TRY(pt_check_volume(name, tensor->sizes, tensor->rank));
    double span = 1;
    for (int i = 0; i < tensor->rank; i++) {
        if (tensor->sizes[i] <= 1) continue;
        PT_REQUIRE(tensor->strides[i] >= 0, "%s has a negative stride, %" PRId64 ", on axis %d",
                   name, tensor->strides[i], i);
        span += (double)(tensor->sizes[i] - 1) * (double)tensor->strides[i];
    }
    if (span > (double)PT_MAX_ELEMENTS)
        return pt_fail(POLYTAP_UNSUPPORTED, "%s, %s with strides %s, spans over 2^44 elements",
                       name, PT_SHAPE(tensor), PT_STRIDES(tensor));
    return POLYTAP_OK;
}

bool pt_tensor_is_empty(const polytap_tensor *tensor) {
    for (int i = 0; i < tensor->rank; i++)
        if (tensor->sizes[i] == 0) return true;
    return tensor->rank == 0;
}

bool pt_same_sizes(const polytap_tensor *a, const polytap_tensor *b) {
    if (a->rank != b->rank) return false;
    for (int i = 0; i < a->rank; i++)
        if (a->sizes[i] != b->sizes[i]) return false;
    return true;
}

bool pt_same_layout(const polytap_tensor *a, const polytap_tensor *b) {
    if (!pt_same_sizes(a, b) || (a->rank > 0 && a->dtype != b->dtype)) return false;
    for (int i = 0; i < a->rank; i++)
        if (a->sizes[i] > 1 && a->strides[i] != b->strides[i]) return false;
    return true;
}

polytap_status pt_check_as_prepared(const char *name, const polytap_tensor *given,
                                    const polytap_tensor *prepared) {
    if (pt_same_layout(prepared, given)) return POLYTAP_OK;
    PT_REQUIRE(prepared->rank > 0, "%s is given, but the job was prepared without it", name);
    PT_TRY(pt_check_tensor(name, given));
    return pt_fail(
        POLYTAP_INVALID,
        "%s is %s %s with strides %s, but the job was prepared for %s %s with strides %s", name,
        pt_dtype_name(given->dtype), PT_SHAPE(given), PT_STRIDES(given),
        pt_dtype_name(prepared->dtype), PT_SHAPE(prepared), PT_STRIDES(prepared));
}

bool pt_elements_are_distinct(const polytap_tensor *tensor) {
    if (pt_tensor_is_empty(tensor)) return true;
    for (int i = 0; i < tensor->rank; i++) {
        if (tensor->sizes[i] == 1) continue;
        int64_t finer_span = 0; /* one step along i must clear all that the finer axes reach */
        for (int j = 0; j < tensor->rank; j++)
            if (j != i && tensor->strides[j] <= tensor->strides[i])
                finer_span += (tensor->sizes[j] - 1) * tensor->strides[j];
        if (tensor->strides[i] <= finer_span) return false;
    }
    return true;
}

/* The axes of a channels-last tensor from finest to coarsest: C, then W, H and D, then N. */
static int channels_last_axis(int rank, int place) {
    return place == 0 ? 1 : place == rank - 1 ? 0 : rank - place;
}

bool pt_looks_channels_last(const polytap_tensor *tensor) {
    if (tensor->rank < 4 || pt_tensor_is_empty(tensor) || tensor->strides[1] <= 0) return false;
    double reach = 0;
    for (int place = 0; place < tensor->rank; place++) {
        const int i = channels_last_axis(tensor->rank, place);
        if ((double)tensor->strides[i] < reach) return false;
        if (i == 0 && reach == (double)tensor->strides[1]) return false; /* N x 1 x 1 x 1 */
        reach = (double)tensor->strides[i] * (double)tensor->sizes[i];
    }
    return true;
}

void pt_make_channels_last(polytap_tensor *tensor) {
    int64_t stride = 1;
    for (int place = 0; place < tensor->rank; place++) {
        const int i = channels_last_axis(tensor->rank, place);
        tensor->strides[i] = stride;
        if (tensor->sizes[i] > 0) stride *= tensor->sizes[i];
    }
}
