#include "prepared.h"

#include <string.h>

static polytap_tensor *nth_tensor(polytap_args *args, polytap_tensor *operands, Py_ssize_t n) {
    polytap_tensor *fixed[FIXED_TENSORS] = {&args->input, &args->weight, &args->bias};
    return n < FIXED_TENSORS ? fixed[n] : &operands[n - FIXED_TENSORS];
}

static void destroy_prepared(PyObject *capsule) {
    prepared *self = PyCapsule_GetPointer(capsule, PREPARED_CAPSULE);
    polytap_job_destroy(self->job);
    PyMem_Free(self);
}

PyObject *new_prepared(PyObject *tensors) {
    Py_ssize_t operand_count = PyList_Size(tensors) - FIXED_TENSORS;
    if (operand_count < 0 || operand_count > MAX_OPERANDS)
        return PyErr_Format(PyExc_ValueError, "a layer cannot have %zd operands", operand_count);
    prepared *self = PyMem_Calloc(1, sizeof *self + (size_t)operand_count * sizeof(polytap_tensor));
    if (!self) return PyErr_NoMemory();
    PyObject *capsule = PyCapsule_New(self, PREPARED_CAPSULE, destroy_prepared);
    if (!capsule) {
        PyMem_Free(self);
        return NULL;
    }
    self->args = (polytap_args)POLYTAP_ARGS_INIT;
    self->args.operands = self->operands;
    self->args.operand_count = (size_t)operand_count;
    for (Py_ssize_t i = 0; capsule && i < FIXED_TENSORS + operand_count; i++)
        if (!read_tensor(PyList_GetItem(tensors, i), nth_tensor(&self->args, self->operands, i)))
            Py_CLEAR(capsule);
    return capsule;
}

polytap_status run_prepared(const prepared *self, const run_memory *memory, void *stream) {
    polytap_args args = self->args;
    polytap_tensor operands[MAX_OPERANDS];
    memcpy(operands, self->operands, args.operand_count * sizeof *operands);
    args.operands = operands;
    for (Py_ssize_t i = 0; i < FIXED_TENSORS + (Py_ssize_t)args.operand_count; i++)
        nth_tensor(&args, operands, i)->data = memory->tensors[i];
    args.output.data = self->is_gradient ? operands[0].data : memory->output;
    if (self->is_gradient) args.weight.data = memory->output;
    args.workspace = memory->workspace;
    args.packed_weight = memory->packed_weight;

    /* A launch can wait too, when the stream's queue is full. */
    PyThreadState *thread = PyEval_SaveThread();
    const polytap_status status = polytap_run(self->job, &args, stream);
    PyEval_RestoreThread(thread);
    return status;
}
