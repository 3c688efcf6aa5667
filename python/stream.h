/* The extension's functions on streams. polytap/_C.pyi has their signatures. */
#ifndef POLYTAP_PYTHON_STREAM_H
#define POLYTAP_PYTHON_STREAM_H

#include "convert.h"

PyObject *new_stream(PyObject *module, PyObject *arguments);
PyObject *prepare_stream(PyObject *module, PyObject *arguments);
PyObject *run_stream(PyObject *module, PyObject *arguments);
PyObject *reset_stream(PyObject *module, PyObject *arguments);
PyObject *explain_stream(PyObject *module, PyObject *capsule);

#endif
