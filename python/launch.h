/* The usual eager call, from tensors to a running job with no Python in between. The interpreter
 * would take longer over it than the driver takes to launch a kernel. */
#ifndef POLYTAP_PYTHON_LAUNCH_H
#define POLYTAP_PYTHON_LAUNCH_H

#include "convert.h"

/* Returns the function launch(layer, tensors), which works through these hooks. */
PyObject *launcher(PyObject *module, PyObject *hooks);

#endif
