#include "launch.h"

#include "fingerprint.h"
#include "prepared.h"

#include <stdlib.h>

/* The fields of _hooks.py's Hooks and of _jobs.py's Job, in order. */
enum {
    WARM_JOBS,
    FROZEN,
    ADD_JOB,
    RUN_SLOWLY,
    LAUNCH_SLOWLY,
    DLPACK_EXCHANGE,
    PLAIN_TYPES,
    IS_NEGATED,
    ADDRESS_OF,
    IS_DETERMINISTIC,
    CPU_CONV_PRECISION,
    CPU_MATMUL_PRECISION,
    CPU_THREADS,
    CPU_EMPTY,
    GPU_CONV_PRECISION,
    GPU_MATMUL_PRECISION,
    GPU_CURRENT,
    GPU_STREAM,
    GPU_EMPTY,
    GPU_ALLOCATE,
    GPU_FREE,
    HOOKS
};
enum { JOB_HANDLE, JOB_SIZES, JOB_STRIDES, JOB_DTYPE, JOB_WORKSPACE_BYTES };

#define HOOK(name) PyTuple_GetItem(c->hooks, name)
#define JOB(field) PyTuple_GetItem(c->job, field)
#define ASK(name) PyObject_CallNoArgs(HOOK(name))
#define CALL(name, ...) PyObject_CallFunctionObjArgs(HOOK(name), __VA_ARGS__, NULL)

typedef struct call {
    PyObject *hooks, *layer, *tensors;
    const fingerprint *seen;
    PyObject *job, *stream, *packed, *output; /* owned; each is null until it is known */
} call;

/* Takes over the reference to the number, which is null after an exception. */
static void *as_address(PyObject *number) {
    void *address = number ? PyLong_AsVoidPtr(number) : NULL;
    Py_XDECREF(number);
    return address;
}

/* (fingerprint, layer, precision, threads) */
static PyObject *job_key(const call *c) {
    const bool on_gpu = c->seen->gpu >= 0;
    const long operation = PyLong_AsLong(PyTuple_GetItem(c->layer, 0));
    const bool is_matmul =
        operation == POLYTAP_MATMUL || operation == POLYTAP_MATMUL_WEIGHT_GRADIENT;
    PyObject *precision = on_gpu ? ASK(is_matmul ? GPU_MATMUL_PRECISION : GPU_CONV_PRECISION)
                                 : ASK(is_matmul ? CPU_MATMUL_PRECISION : CPU_CONV_PRECISION);
    PyObject *threads = !precision ? NULL : on_gpu ? PyLong_FromLong(0) : ASK(CPU_THREADS);
    return Py_BuildValue("y#ONN", c->seen->bytes, c->seen->length, c->layer, precision, threads);
}

/* None if no job can take the tensors as they are. */
static PyObject *find_job(const call *c) {
    PyObject *key = job_key(c);
    if (!key) return NULL;
    PyObject *job = Py_XNewRef(PyDict_GetItemWithError(HOOK(WARM_JOBS), key));
    if (!job && !PyErr_Occurred()) job = CALL(ADD_JOB, key, c->tensors);
    Py_DECREF(key);
    return job;
}

/* The quick allocators know only the current device, and do not fill new tensors as the
 * deterministic mode does. An exception may be set if this is false. */
static bool may_allocate_quickly(const call *c) {
    PyObject *deterministic = ASK(IS_DETERMINISTIC);
    PyObject *current = deterministic == Py_False && c->seen->gpu >= 0 ? ASK(GPU_CURRENT) : NULL;
    const bool may =
        deterministic == Py_False && (current ? PyLong_AsLong(current) : -1) == c->seen->gpu;
    Py_XDECREF(deterministic);
    Py_XDECREF(current);
    return may;
}

static PyObject *current_stream(const call *c) {
    return c->seen->gpu < 0 ? PyLong_FromLong(0)
                            : PyObject_CallFunction(HOOK(GPU_STREAM), "i", c->seen->gpu);
}

/* None unless the weight is frozen. */
static PyObject *packed_weight(const call *c) {
    PyObject *address = PyLong_FromVoidPtr(c->seen->addresses[1]);
    if (!address) return NULL;
    PyObject *frozen = Py_XNewRef(PyDict_GetItem(HOOK(FROZEN), address));
    Py_DECREF(address);
    if (!frozen) Py_RETURN_NONE;
    PyObject *packed = PyObject_CallMethod(frozen, "packed_for", "OOO", JOB(JOB_HANDLE),
                                           PyTuple_GetItem(c->tensors, 1), c->stream);
    Py_DECREF(frozen);
    return packed;
}

static void *allocate_workspace(const call *c, size_t bytes) {
    if (c->seen->gpu >= 0)
        return as_address(CALL(GPU_ALLOCATE, JOB(JOB_WORKSPACE_BYTES), c->stream));
    void *workspace = malloc(bytes);
    if (!workspace)
        PyErr_Format(PyExc_MemoryError, "no memory for a workspace of %zu bytes", bytes);
    return workspace;
}

/* The kernels may yet be running, but only later work on their stream can be given it. */
static void free_workspace(const call *c, void *workspace) {
    if (c->seen->gpu < 0) free(workspace);
    else Py_XDECREF(PyObject_CallFunction(HOOK(GPU_FREE), "N", PyLong_FromVoidPtr(workspace)));
}

static PyObject *run_quickly(call *c) {
    const prepared *self = PyCapsule_GetPointer(JOB(JOB_HANDLE), PREPARED_CAPSULE);
    if (!self || !(c->stream = current_stream(c)) || !(c->packed = packed_weight(c))) return NULL;
    c->output = CALL(c->seen->gpu < 0 ? CPU_EMPTY : GPU_EMPTY, JOB(JOB_SIZES), JOB(JOB_STRIDES),
                     JOB(JOB_DTYPE));
    if (!c->output) return NULL;
    run_memory memory = {c->seen->addresses, as_address(CALL(ADDRESS_OF, c->output)), NULL, NULL};
    if (c->packed != Py_None)
        memory.packed_weight = PyCapsule_GetPointer(c->packed, PACKED_CAPSULE);
    void *stream = PyLong_AsVoidPtr(c->stream);
    if (PyErr_Occurred()) return NULL;

    const size_t bytes = self->args.workspace_size;
    if (bytes > 0 && !(memory.workspace = allocate_workspace(c, bytes))) return NULL;
    const polytap_status status = run_prepared(self, &memory, stream);
    if (bytes > 0) free_workspace(c, memory.workspace);
    if (PyErr_Occurred()) return NULL;
    return status == POLYTAP_OK ? Py_NewRef(c->output) : raise_status(status);
}

static PyObject *run_job(call *c) {
    if (c->job == Py_None) return CALL(LAUNCH_SLOWLY, c->layer, c->tensors);
    if (may_allocate_quickly(c)) return run_quickly(c);
    return PyErr_Occurred() ? NULL : CALL(RUN_SLOWLY, c->job, c->tensors);
}

static PyObject *launch(PyObject *hooks, PyObject *const *arguments, Py_ssize_t count) {
    if (!has_arguments("launch", count, 2)) return NULL;
    fingerprint seen;
    call *c =
        &(call){.hooks = hooks, .layer = arguments[0], .tensors = arguments[1], .seen = &seen};
    const tensor_reader reader = {HOOK(DLPACK_EXCHANGE), HOOK(PLAIN_TYPES), HOOK(IS_NEGATED)};
    c->job = take_fingerprint(&reader, c->tensors, &seen) ? find_job(c) : Py_NewRef(Py_None);
    PyObject *output = c->job ? run_job(c) : NULL;
    Py_XDECREF(c->job);
    Py_XDECREF(c->stream);
    Py_XDECREF(c->packed);
    Py_XDECREF(c->output);
    return output;
}

PyObject *launcher(PyObject *Py_UNUSED(module), PyObject *hooks) {
    static PyMethodDef method = {"launch", (PyCFunction)(void (*)(void))launch, METH_FASTCALL,
                                 NULL};
    if (PyTuple_Size(hooks) != HOOKS)
        return PyErr_Format(PyExc_TypeError, "launcher takes a tuple of %d hooks", HOOKS);
    return PyCFunction_NewEx(&method, hooks, NULL);
}
