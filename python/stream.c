/* Streams from Python, which keeps the jobs and allocates their tensors. */
#include "stream.h"

#include "network.h"

#define STREAM_CAPSULE "polytap.stream"
#define JOB_CAPSULE "polytap.stream_job"

typedef struct job {
    polytap_stream_job *handle;
    polytap_stream_args args; /* as prepared */
} job;

static void destroy_stream(PyObject *capsule) {
    polytap_stream_destroy(PyCapsule_GetPointer(capsule, STREAM_CAPSULE));
}

static void destroy_job(PyObject *capsule) {
    job *self = PyCapsule_GetPointer(capsule, JOB_CAPSULE);
    polytap_stream_job_destroy(self->handle);
    PyMem_Free(self);
}

static int read_stream(PyObject *capsule, void *stream) {
    return (*(polytap_stream **)stream = PyCapsule_GetPointer(capsule, STREAM_CAPSULE)) != NULL;
}

static int read_address(PyObject *number, void *address) {
    *(void **)address = PyLong_AsVoidPtr(number);
    return !PyErr_Occurred();
}

/* A tuple of numbers, or the address of a list on the device, which is 0 for the first slots.
 * *owned is for PyMem_Free(). */
static int read_slots(PyObject *given, polytap_slots *slots, int64_t **owned) {
    *owned = NULL;
    slots->on_device = !PyTuple_Check(given);
    if (slots->on_device) return read_address(given, (void *)&slots->numbers);
    const Py_ssize_t count = slots->count = PyTuple_Size(given);
    slots->numbers = *owned = PyMem_Calloc((size_t)count + 1, sizeof **owned);
    return *owned ? read_integers(given, *owned, count) >= 0 : PyErr_NoMemory() != NULL;
}

static int measure_symbols(void *function, int64_t batch, int64_t length, int64_t *symbols,
                           size_t count) {
    PyObject *all = PyObject_CallFunction(function, "LL", (long long)batch, (long long)length);
    PyObject *used = all ? PyTuple_GetSlice(all, 0, (Py_ssize_t)count) : NULL;
    const int failed = !used || read_integers(used, symbols, (Py_ssize_t)count) < 0;
    Py_XDECREF(all);
    Py_XDECREF(used);
    return failed;
}

PyObject *new_stream(PyObject *Py_UNUSED(module), PyObject *arguments) {
    polytap_stream_options options = POLYTAP_STREAM_OPTIONS_INIT;
    PyObject *capsule, *sizes;
    long long slots;
    if (!PyArg_ParseTuple(arguments, "OLiO!O", &capsule, &slots, &options.time_axis, &PyTuple_Type,
                          &sizes, &options.context) ||
        read_integers(sizes, options.sizes, POLYTAP_MAX_RANK) < 0)
        return NULL;
    const polytap_network *network = PyCapsule_GetPointer(capsule, NETWORK_CAPSULE);
    if (!network) return NULL;
    options.slots = slots;
    options.symbols = measure_symbols;

    polytap_stream *stream;
    const polytap_status status = polytap_stream_create(network, &options, &stream);
    if (status != POLYTAP_OK) return PyErr_Occurred() ? NULL : raise_status(status);
    polytap_stream_info info = POLYTAP_STREAM_INFO_INIT;
    polytap_stream_query(stream, &info);
    if (!(capsule = PyCapsule_New(stream, STREAM_CAPSULE, destroy_stream))) {
        polytap_stream_destroy(stream);
        return NULL;
    }
    const int64_t numbers[] = {info.frame, info.ratio, info.delay, info.first_chunk};
    return Py_BuildValue("NN", capsule, write_integers(numbers, 4));
}

PyObject *prepare_stream(PyObject *Py_UNUSED(module), PyObject *arguments) {
    job made = {NULL, POLYTAP_STREAM_ARGS_INIT};
    polytap_stream *stream;
    long long rows;
    if (!PyArg_ParseTuple(arguments, "O&O&L", read_stream, &stream, read_tensor, &made.args.input,
                          &rows))
        return NULL;
    made.args.slots.count = rows;
    PyThreadState *thread = PyEval_SaveThread();
    const polytap_status status = polytap_stream_prepare(stream, &made.args, &made.handle);
    PyEval_RestoreThread(thread);
    if (status != POLYTAP_OK) return raise_status(status);

    job *self = PyMem_Malloc(sizeof *self);
    PyObject *capsule = self ? PyCapsule_New(self, JOB_CAPSULE, destroy_job) : NULL;
    if (!capsule) {
        PyMem_Free(self);
        polytap_stream_job_destroy(made.handle);
        return PyErr_NoMemory();
    }
    *self = made;
    const polytap_tensor *y = &made.args.output;
    return Py_BuildValue("NNNiK", capsule, write_integers(y->sizes, y->rank),
                         write_integers(y->strides, y->rank), (int)y->dtype,
                         (unsigned long long)made.args.workspace_size);
}

static PyObject *none_or_raise(polytap_status status) {
    return PyErr_Occurred() ? NULL : status ? raise_status(status) : Py_NewRef(Py_None);
}

PyObject *run_stream(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *capsule, *slots;
    void *input, *output, *workspace, *cuda_stream;
    if (!PyArg_ParseTuple(arguments, "OO&O&O&OO&", &capsule, read_address, &input, read_address,
                          &output, read_address, &workspace, &slots, read_address, &cuda_stream))
        return NULL;
    const job *self = PyCapsule_GetPointer(capsule, JOB_CAPSULE);
    if (!self) return NULL;
    polytap_stream_args args = self->args;
    args.input.data = input, args.output.data = output, args.workspace = workspace;
    int64_t *owned;
    polytap_status status = POLYTAP_OK;
    if (read_slots(slots, &args.slots, &owned)) {
        PyThreadState *thread = PyEval_SaveThread();
        status = polytap_stream_run(self->handle, &args, cuda_stream);
        PyEval_RestoreThread(thread);
    }
    PyMem_Free(owned);
    return none_or_raise(status);
}

PyObject *reset_stream(PyObject *Py_UNUSED(module), PyObject *arguments) {
    polytap_stream *stream;
    PyObject *given;
    long long count;
    void *cuda_stream;
    if (!PyArg_ParseTuple(arguments, "O&OLO&", read_stream, &stream, &given, &count, read_address,
                          &cuda_stream))
        return NULL;
    polytap_slots slots = {.count = count};
    int64_t *owned;
    const polytap_status status = read_slots(given, &slots, &owned)
                                      ? polytap_stream_reset(stream, slots, cuda_stream)
                                      : POLYTAP_OK;
    PyMem_Free(owned);
    return none_or_raise(status);
}

static polytap_status explain_job(const void *self, char *text, size_t capacity, size_t *length) {
    return polytap_stream_explain(((const job *)self)->handle, text, capacity, length);
}

PyObject *explain_stream(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const job *self = PyCapsule_GetPointer(capsule, JOB_CAPSULE);
    return self ? whole_explanation(explain_job, self) : NULL;
}
