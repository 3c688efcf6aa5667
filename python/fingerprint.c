#include "fingerprint.h"

#include <string.h>

/* DLTensor and DLPackExchangeAPI, as version 1 of DLPack lays them out. */
enum { DL_CUDA = 2 };
enum { DL_FLOAT = 2, DL_BFLOAT = 4 };

typedef struct dl_tensor {
    char *data;
    struct {
        int32_t device_type, device_index, rank;
        uint8_t type_code, type_bits;
        uint16_t type_lanes;
    } kind;
    const int64_t *sizes, *strides;
    uint64_t byte_offset;
} dl_tensor;

typedef struct dl_exchange {
    uint32_t major_version, minor_version;
    const void *unused[4];
    int (*view)(PyObject *tensor, dl_tensor *to); /* may be null */
} dl_exchange;

static bool has_memory_if_needed(const dl_tensor *t) {
    for (int i = 0; !t->data && i < t->kind.rank; i++)
        if (t->sizes[i] == 0) return true;
    return t->data;
}

/* Whether the view is all there is to know about the tensor. If not, an exception may be set. */
static bool view(const tensor_reader *reader, const dl_exchange *exchange, PyObject *tensor,
                 dl_tensor *to) {
    if (PySequence_Contains(reader->plain_types, (PyObject *)Py_TYPE(tensor)) != 1) return false;
    PyObject *negated = PyObject_CallFunctionObjArgs(reader->is_negated, tensor, NULL);
    const bool as_stored = negated == Py_False;
    Py_XDECREF(negated);
    return as_stored && exchange->view(tensor, to) == 0 && has_memory_if_needed(to) &&
           to->strides && to->kind.rank <= POLYTAP_MAX_RANK;
}

static char *append(char *end, const void *data, size_t bytes) {
    return (char *)memcpy(end, data, bytes) + bytes;
}

static const dl_exchange *exchange_of(const tensor_reader *reader) {
    const dl_exchange *exchange =
        PyCapsule_GetPointer(reader->dlpack_exchange, "dlpack_exchange_api");
    return exchange && exchange->major_version == 1 && exchange->view ? exchange : NULL;
}

static bool read_all(const tensor_reader *reader, PyObject *tensors, fingerprint *to) {
    const dl_exchange *exchange = exchange_of(reader);
    if (!exchange) return false;
    const Py_ssize_t count = PyTuple_Size(tensors);
    if (count < FIXED_TENSORS || count > MAX_TENSORS) return false;

    char *end = to->bytes;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *tensor = PyTuple_GetItem(tensors, i);
        dl_tensor t = {0};
        if ((i == 0 || tensor != Py_None) && !view(reader, exchange, tensor, &t)) return false;
        if (i == 0) to->gpu = t.kind.device_type == DL_CUDA ? t.kind.device_index : -1;
        to->addresses[i] = t.data ? t.data + t.byte_offset : NULL;
        *end++ = (char)((uintptr_t)to->addresses[i] % 16);
        end = append(end, &t.kind, sizeof t.kind);
        if (t.kind.rank > 0) {
            end = append(end, t.sizes, (size_t)t.kind.rank * sizeof *t.sizes);
            end = append(end, t.strides, (size_t)t.kind.rank * sizeof *t.strides);
        }
    }
    to->length = end - to->bytes;
    return true;
}

bool take_fingerprint(const tensor_reader *reader, PyObject *tensors, fingerprint *to) {
    if (read_all(reader, tensors, to)) return true;
    PyErr_Clear();
    return false;
}

bool read_plain_tensor(const tensor_reader *reader, PyObject *tensor, polytap_tensor *to) {
    const dl_exchange *exchange = exchange_of(reader);
    dl_tensor t;
    if (!exchange || !view(reader, exchange, tensor, &t)) {
        PyErr_Clear();
        return false;
    }
    *to = (polytap_tensor){.data = t.data ? t.data + t.byte_offset : NULL, .rank = t.kind.rank};
    if (t.kind.type_code == DL_FLOAT && t.kind.type_bits == 32) to->dtype = POLYTAP_FLOAT32;
    else if (t.kind.type_code == DL_FLOAT && t.kind.type_bits == 16) to->dtype = POLYTAP_FLOAT16;
    else if (t.kind.type_code == DL_BFLOAT) to->dtype = POLYTAP_BFLOAT16;
    else return false;
    for (int i = 0; i < to->rank; i++) {
        to->sizes[i] = t.sizes[i];
        to->strides[i] = t.strides[i];
    }
    return (uintptr_t)to->data % (t.kind.type_bits / 8) == 0;
}
