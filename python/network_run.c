/* Running a network from Python: from tensors to polytap_network_run() with no Python in between,
 * unless their sizes are new. A runner is a network and the jobs that it has used lately. */
#include "fingerprint.h"
#include "network.h"

#include <string.h>

#define RUNNER_CAPSULE "polytap.runner"
#define JOB_CAPSULE "polytap.network_job"

/* Enough for a server's usual sizes, and few enough that a job's memory is soon used again. */
enum { KEPT_JOBS = 32 };

/* A capsule owns each job, so that one thread may drop it while another still runs it. */
typedef struct job {
    polytap_network_job *handle;
    PyObject *numbers;
    PyObject *allocations; /* empty()'s arguments for each output, and last for the workspace */
    size_t workspace_size;
    Py_ssize_t input_count;
    polytap_tensor tensors[]; /* the inputs, then the outputs */
} job;

typedef struct runner {
    PyObject *arguments; /* new_runner()'s, which own the objects below */
    const polytap_network *network;
    PyObject *output_types, *byte_type, *measure, *read_slowly;
    tensor_reader reader;
    Py_ssize_t output_count;
    PyObject *jobs[KEPT_JOBS]; /* the last one used comes first */
} runner;

typedef struct call {
    runner *runner;
    PyObject *numbers;
    Py_ssize_t input_count;
    polytap_tensor *tensors;    /* the inputs, then the outputs */
    PyObject *copies, *capsule; /* owned: inputs that had to be copied, and the job */
    PyObject *dropped;          /* owned: an old job, which is destroyed only after the launch */
    const job *job;
} call;

static void destroy_job(PyObject *capsule) {
    job *self = PyCapsule_GetPointer(capsule, JOB_CAPSULE);
    polytap_network_job_destroy(self->handle);
    Py_XDECREF(self->numbers);
    Py_XDECREF(self->allocations);
    PyMem_Free(self);
}

static void destroy_runner(PyObject *capsule) {
    runner *self = PyCapsule_GetPointer(capsule, RUNNER_CAPSULE);
    for (int i = 0; i < KEPT_JOBS; i++) Py_XDECREF(self->jobs[i]);
    Py_DECREF(self->arguments);
    PyMem_Free(self);
}

PyObject *new_runner(PyObject *Py_UNUSED(module), PyObject *arguments) {
    runner fields = {.arguments = arguments};
    PyObject *network;
    if (!PyArg_ParseTuple(arguments, "OO!OO(OOO)O", &network, &PyTuple_Type, &fields.output_types,
                          &fields.byte_type, &fields.measure, &fields.reader.dlpack_exchange,
                          &fields.reader.plain_types, &fields.reader.is_negated,
                          &fields.read_slowly))
        return NULL;
    fields.network = PyCapsule_GetPointer(network, NETWORK_CAPSULE);
    if (!fields.network) return NULL;
    fields.output_count = PyTuple_Size(fields.output_types);

    runner *self = PyMem_Malloc(sizeof *self);
    if (!self) return PyErr_NoMemory();
    *self = fields;
    PyObject *capsule = PyCapsule_New(self, RUNNER_CAPSULE, destroy_runner);
    if (capsule) Py_INCREF(arguments);
    else PyMem_Free(self);
    return capsule;
}

/* To the library a tensor without axes is absent, so a scalar goes as a vector of one. */
static void give_an_axis(polytap_tensor *tensor) {
    if (tensor->rank > 0) return;
    tensor->rank = 1;
    tensor->sizes[0] = tensor->strides[0] = 1;
}

static bool read_slowly(call *c, PyObject *input, polytap_tensor *to) {
    if (!c->copies && !(c->copies = PyList_New(0))) return false;
    PyObject *read = PyObject_CallFunctionObjArgs(c->runner->read_slowly, input, NULL), *owner;
    const bool done = read && PyArg_ParseTuple(read, "O&O", read_tensor, to, &owner) &&
                      PyList_Append(c->copies, owner) == 0;
    Py_XDECREF(read);
    return done;
}

static bool read_inputs(call *c, PyObject *inputs) {
    c->input_count = PySequence_Size(inputs);
    if (c->input_count < 0) return false;
    c->tensors =
        PyMem_Malloc((size_t)(c->input_count + c->runner->output_count) * sizeof *c->tensors);
    if (!c->tensors) return PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < c->input_count; i++) {
        PyObject *input = PySequence_GetItem(inputs, i);
        const bool done = input && (read_plain_tensor(&c->runner->reader, input, &c->tensors[i]) ||
                                    read_slowly(c, input, &c->tensors[i]));
        Py_XDECREF(input);
        if (!done) return false;
        give_an_axis(&c->tensors[i]);
    }
    return true;
}

static bool are_alike(const polytap_tensor *a, const polytap_tensor *b) {
    return a->dtype == b->dtype && a->rank == b->rank &&
           (uintptr_t)a->data % 16 == (uintptr_t)b->data % 16 &&
           memcmp(a->sizes, b->sizes, sizeof a->sizes) == 0 &&
           memcmp(a->strides, b->strides, sizeof a->strides) == 0;
}

static bool serves(const job *known, const call *c) {
    if (known->input_count != c->input_count) return false;
    for (Py_ssize_t i = 0; i < c->input_count; i++)
        if (!are_alike(&known->tensors[i], &c->tensors[i])) return false;
    return PyObject_RichCompareBool(known->numbers, c->numbers, Py_EQ) == 1;
}

static polytap_network_args args_of(const call *c, polytap_tensor *tensors) {
    polytap_network_args args = POLYTAP_NETWORK_ARGS_INIT;
    args.inputs = tensors;
    args.input_count = (size_t)c->input_count;
    args.outputs = tensors + c->input_count;
    args.output_count = (size_t)c->runner->output_count;
    return args;
}

/* `layouts` has each output's description, or None for the library's usual layout, or Ellipsis
 * for any. */
static bool prepare(const call *c, job *self, PyObject *symbols, PyObject *layouts) {
    polytap_network_args args = args_of(c, self->tensors);
    for (Py_ssize_t i = 0; i < c->runner->output_count; i++) {
        PyObject *layout = PyTuple_GetItem(layouts, i);
        if (layout == Py_Ellipsis) args.outputs[i].rank = POLYTAP_ANY_LAYOUT;
        else if (!layout || !read_tensor(layout, &args.outputs[i])) return false;
        else if (layout != Py_None) give_an_axis(&args.outputs[i]);
    }
    const Py_ssize_t count = PyTuple_Size(symbols);
    int64_t *values = PyMem_Calloc((size_t)count, sizeof *values);
    if (!values) return PyErr_NoMemory();
    args.symbols = values;
    args.symbol_count = (size_t)count;

    if (read_integers(symbols, values, count) >= 0) {
        PyThreadState *thread = PyEval_SaveThread();
        const polytap_status status =
            polytap_network_prepare(c->runner->network, &args, &self->handle);
        PyEval_RestoreThread(thread);
        if (status != POLYTAP_OK) raise_status(status);
    }
    PyMem_Free(values);
    self->workspace_size = args.workspace_size;
    return !PyErr_Occurred();
}

static bool list_allocations(const call *c, job *self, PyObject *layouts) {
    const Py_ssize_t count = c->runner->output_count;
    if (!(self->allocations = PyTuple_New(count + 1))) return false;
    for (Py_ssize_t i = 0; i < count; i++) {
        const polytap_tensor *output = &self->tensors[c->input_count + i];
        PyObject *layout = PyTuple_GetItem(layouts, i);
        const int rank =
            PyTuple_Check(layout) ? (int)PyTuple_Size(PyTuple_GetItem(layout, 0)) : output->rank;
        PyObject *allocation = Py_BuildValue("NNO", write_integers(output->sizes, rank),
                                             write_integers(output->strides, rank),
                                             PyTuple_GetItem(c->runner->output_types, i));
        if (!allocation) return false;
        PyTuple_SetItem(self->allocations, i, allocation);
    }
    PyObject *workspace =
        Py_BuildValue("(K)(i)O", (unsigned long long)self->workspace_size, 1, c->runner->byte_type);
    return workspace && PyTuple_SetItem(self->allocations, count, workspace) == 0;
}

static PyObject *new_job(const call *c) {
    const size_t count = (size_t)(c->input_count + c->runner->output_count);
    job *self = PyMem_Calloc(1, sizeof *self + count * sizeof *self->tensors);
    if (!self) return PyErr_NoMemory();
    PyObject *capsule = PyCapsule_New(self, JOB_CAPSULE, destroy_job);
    if (!capsule) {
        PyMem_Free(self);
        return NULL;
    }
    self->numbers = Py_NewRef(c->numbers);
    self->input_count = c->input_count;
    memcpy(self->tensors, c->tensors, (size_t)c->input_count * sizeof *self->tensors);

    PyObject *measured = PyObject_CallObject(c->runner->measure, c->numbers), *symbols, *layouts;
    if (!measured ||
        !PyArg_ParseTuple(measured, "O!O!", &PyTuple_Type, &symbols, &PyTuple_Type, &layouts) ||
        !prepare(c, self, symbols, layouts) || !list_allocations(c, self, layouts))
        Py_CLEAR(capsule);
    Py_XDECREF(measured);
    return capsule;
}

/* Puts the call's job first among the runner's, in place of the one at `position`. */
static void keep_job(call *c, int position) {
    PyObject **jobs = c->runner->jobs;
    c->dropped = jobs[position];
    for (int i = position; i > 0; i--) jobs[i] = jobs[i - 1];
    jobs[0] = Py_NewRef(c->capsule);
}

static bool find_job(call *c) {
    PyObject **jobs = c->runner->jobs;
    int position = 0;
    while (position < KEPT_JOBS && jobs[position] &&
           !serves(PyCapsule_GetPointer(jobs[position], JOB_CAPSULE), c))
        position++;
    const bool found = position < KEPT_JOBS && jobs[position];
    c->capsule = found ? Py_NewRef(jobs[position]) : new_job(c);
    if (!c->capsule) return false;
    c->job = PyCapsule_GetPointer(c->capsule, JOB_CAPSULE);
    keep_job(c, found ? position : KEPT_JOBS - 1);
    return true;
}

static bool start_call(call *c, PyObject *capsule, PyObject *inputs, PyObject *numbers) {
    *c = (call){.runner = PyCapsule_GetPointer(capsule, RUNNER_CAPSULE), .numbers = numbers};
    return c->runner && read_inputs(c, inputs) && find_job(c);
}

static void end_call(call *c) {
    PyMem_Free(c->tensors);
    Py_XDECREF(c->copies);
    Py_XDECREF(c->capsule);
    Py_XDECREF(c->dropped);
}

/* A new tensor for an output, or after those for the workspace. */
static PyObject *allocate(const call *c, PyObject *empty, Py_ssize_t index, void **data) {
    PyObject *tensor = PyObject_CallObject(empty, PyTuple_GetItem(c->job->allocations, index));
    PyObject *address = tensor ? PyObject_CallMethod(tensor, "data_ptr", NULL) : NULL;
    if (address) *data = PyLong_AsVoidPtr(address);
    else Py_CLEAR(tensor);
    Py_XDECREF(address);
    return tensor;
}

static bool run_into(const call *c, PyObject *outputs, PyObject *empty, void *stream) {
    polytap_network_args args = args_of(c, c->tensors);
    for (Py_ssize_t i = 0; i < c->runner->output_count; i++) {
        args.outputs[i] = c->job->tensors[c->input_count + i];
        PyObject *output = allocate(c, empty, i, &args.outputs[i].data);
        if (!output) return false;
        PyList_SetItem(outputs, i, output);
    }
    args.workspace_size = c->job->workspace_size;
    PyObject *workspace = allocate(c, empty, c->runner->output_count, &args.workspace);
    if (!workspace) return false;

    PyThreadState *thread = PyEval_SaveThread();
    const polytap_status status = polytap_network_run(c->job->handle, &args, stream);
    PyEval_RestoreThread(thread);
    if (status != POLYTAP_OK) raise_status(status);
    /* The kernels may yet be running, but only later work on their stream can be given it. */
    Py_DECREF(workspace);
    return status == POLYTAP_OK;
}

PyObject *run_network(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count) {
    if (!has_arguments("run_network", count, 5)) return NULL;
    void *stream = PyLong_AsVoidPtr(arguments[4]);
    if (PyErr_Occurred()) return NULL;
    call c;
    PyObject *outputs = NULL;
    if (start_call(&c, arguments[0], arguments[1], arguments[2]))
        outputs = PyList_New(c.runner->output_count);
    if (outputs && !run_into(&c, outputs, arguments[3], stream)) Py_CLEAR(outputs);
    end_call(&c);
    return outputs;
}

PyObject *whole_explanation(explainer *explain, const void *handle) {
    char first;
    size_t length;
    polytap_status status = explain(handle, &first, 1, &length);
    if (status != POLYTAP_OK) return raise_status(status);
    char *text = PyMem_Malloc(length + 1);
    if (!text) return PyErr_NoMemory();
    status = explain(handle, text, length + 1, NULL);
    PyObject *result = status == POLYTAP_OK
                           ? PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace")
                           : raise_status(status);
    PyMem_Free(text);
    return result;
}

static polytap_status explain_job(const void *handle, char *text, size_t capacity, size_t *length) {
    return polytap_network_explain(handle, text, capacity, length);
}

PyObject *explain_network(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *capsule, *inputs, *numbers;
    if (!PyArg_ParseTuple(arguments, "OOO", &capsule, &inputs, &numbers)) return NULL;
    call c;
    PyObject *text = start_call(&c, capsule, inputs, numbers)
                         ? whole_explanation(explain_job, c.job->handle)
                         : NULL;
    end_call(&c);
    return text;
}
