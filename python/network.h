/* The extension's functions on networks. polytap/_C.pyi has their signatures. */
#ifndef POLYTAP_PYTHON_NETWORK_H
#define POLYTAP_PYTHON_NETWORK_H

#include "convert.h"

#define NETWORK_CAPSULE "polytap.network"

/* network.c describes a network. */
PyObject *new_network(PyObject *module, PyObject *arguments);
PyObject *add_tensor(PyObject *module, PyObject *arguments);
PyObject *add_node(PyObject *module, PyObject *arguments);
PyObject *finish_network(PyObject *module, PyObject *arguments);

/* network_run.c runs a finished one. */
PyObject *new_runner(PyObject *module, PyObject *arguments);
PyObject *run_network(PyObject *module, PyObject *const *arguments, Py_ssize_t count);
PyObject *explain_network(PyObject *module, PyObject *arguments);

/* All the text that a function like polytap_network_explain() has to write about a job. */
typedef polytap_status explainer(const void *job, char *text, size_t capacity, size_t *length);
PyObject *whole_explanation(explainer *explain, const void *handle);

#endif
