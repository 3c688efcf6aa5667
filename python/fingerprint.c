#include "fingerprint.h"

#include <stdbool.h>
#include <string.h>

/* DLTensor and DLPackExchangeAPI, as version 1 of DLPack lays them out. */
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

typedef struct reader {
    const dl_exchange *exchange;
    PyObject *plain_types, *is_negated;
} reader;

/* Whether the view is all there is to know about the tensor. If not, an exception may be set. */
static bool view(const reader *r, PyObject *tensor, dl_tensor *to) {
    if (PySequence_Contains(r->plain_types, (PyObject *)Py_TYPE(tensor)) != 1) return false;
    PyObject *negated = PyObject_CallFunctionObjArgs(r->is_negated, tensor, NULL);
    const bool as_stored = negated == Py_False;
    Py_XDECREF(negated);
    return as_stored && r->exchange->view(tensor, to) == 0 && to->data && to->strides &&
           to->kind.rank <= POLYTAP_MAX_RANK;
}

static char *append(char *end, const void *data, size_t bytes) {
    return (char *)memcpy(end, data, bytes) + bytes;
}

PyObject *fingerprint(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count) {
    if (!has_arguments("fingerprint", count, 4)) return NULL;
    const reader r = {PyCapsule_GetPointer(arguments[0], "dlpack_exchange_api"), arguments[1],
                      arguments[2]};
    const Py_ssize_t tensor_count = PyTuple_Size(arguments[3]);
    if (!r.exchange || tensor_count < 0) return NULL;
    if (r.exchange->major_version != 1 || !r.exchange->view || tensor_count > MAX_TENSORS)
        Py_RETURN_NONE;

    char bytes[MAX_TENSORS * (sizeof(dl_tensor) + sizeof(polytap_tensor))], *end = bytes;
    PyObject *addresses = PyList_New(tensor_count);
    for (Py_ssize_t i = 0; addresses && i < tensor_count; i++) {
        PyObject *tensor = PyTuple_GetItem(arguments[3], i);
        dl_tensor t = {0};
        if (tensor != Py_None && !view(&r, tensor, &t)) {
            PyErr_Clear();
            Py_DECREF(addresses);
            Py_RETURN_NONE;
        }
        const uint64_t address = (uintptr_t)t.data + t.byte_offset;
        *end++ = (char)(address % 16);
        end = append(end, &t.kind, sizeof t.kind);
        if (t.kind.rank > 0) {
            end = append(end, t.sizes, (size_t)t.kind.rank * sizeof *t.sizes);
            end = append(end, t.strides, (size_t)t.kind.rank * sizeof *t.strides);
        }
        PyObject *number = PyLong_FromUnsignedLongLong(address);
        if (!number || PyList_SetItem(addresses, i, number) < 0) Py_CLEAR(addresses);
    }
    return addresses ? Py_BuildValue("y#N", bytes, end - bytes, addresses) : NULL;
}
