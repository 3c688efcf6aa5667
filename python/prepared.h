/* A job, and the tensors it was prepared for: a run has only their addresses to fill in. */
#ifndef POLYTAP_PYTHON_PREPARED_H
#define POLYTAP_PYTHON_PREPARED_H

#include "convert.h"

#include <stdbool.h>

typedef struct prepared {
    polytap_job *job;
    polytap_args args;

    /* To Python a weight's gradient is an output like any other. The weight is given for its layout
     * alone, and the output's gradient is the only operand. */
    bool is_gradient;
    polytap_tensor operands[];
} prepared;

/* The names of the capsules that hold one of those, and a polytap_packed_weight. */
#define PREPARED_CAPSULE "polytap.job"
#define PACKED_CAPSULE "polytap.packed_weight"

typedef struct run_memory {
    void *const *tensors; /* input, weight, bias, *operands */
    void *output, *workspace;
    const polytap_packed_weight *packed_weight;
} run_memory;

/* A capsule that holds the list's tensors, but no job yet; or null with an exception set. */
PyObject *new_prepared(PyObject *tensors);

/* Other threads run meanwhile. */
polytap_status run_prepared(const prepared *self, const run_memory *memory, void *stream);

#endif
