/* Between polytap's structs and the tuples of polytap/_layer.py, whose fields are in the same
 * order. */
#ifndef POLYTAP_PYTHON_CONVERT_H
#define POLYTAP_PYTHON_CONVERT_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "polytap.h"

enum { FIXED_TENSORS = 3 }; /* input, weight and bias, which come before the operands */
enum { MAX_OPERANDS = 4 * POLYTAP_MAX_STEPS, MAX_TENSORS = FIXED_TENSORS + MAX_OPERANDS };

/* A layer with room for the steps it points to. */
typedef struct owned_layer {
    polytap_layer layer;
    polytap_step before[POLYTAP_MAX_STEPS], then[POLYTAP_MAX_STEPS];
} owned_layer;

/* For METH_FASTCALL: 1, or 0 with an exception set. */
int has_arguments(const char *function, Py_ssize_t given, Py_ssize_t wanted);

/* Sets the exception for a failed call of the library, and returns null. */
PyObject *raise_status(polytap_status status);

/* The tuple's length, or -1 with an exception set. */
Py_ssize_t read_integers(PyObject *tuple, int64_t *integers, Py_ssize_t capacity);

/* Converters for PyArg_ParseTuple's "O&": they return 0 with an exception set, or 1. */
int read_axes(PyObject *tuple, void *axes); /* into an int64_t[3] */
int read_layer(PyObject *tuple, void *owned);
int read_tensor(PyObject *tuple_or_none, void *tensor);

/* These return a new reference, or null with an exception set. */
PyObject *write_integers(const int64_t *integers, int count); /* as a tuple */
PyObject *write_layer(const polytap_layer *layer);
PyObject *write_tensor(const polytap_tensor *tensor);
PyObject *write_tensors(const polytap_args *args); /* [input, weight, bias, *operands] */

#endif
