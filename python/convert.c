#include "convert.h"

int has_arguments(const char *function, Py_ssize_t given, Py_ssize_t wanted) {
    if (given == wanted) return 1;
    PyErr_Format(PyExc_TypeError, "%s takes %zd arguments, not %zd", function, wanted, given);
    return 0;
}

/* Bad shapes are RuntimeErrors, as they are in PyTorch. */
PyObject *raise_status(polytap_status status) {
    PyObject *type = PyExc_RuntimeError;
    if (status == POLYTAP_UNSUPPORTED) type = PyExc_NotImplementedError;
    if (status == POLYTAP_OUT_OF_MEMORY) type = PyExc_MemoryError;
    return PyErr_Format(type, "%s", polytap_error_message());
}

/* The length of a tuple that must fit an array, or -1 with an exception set. */
static Py_ssize_t length_within(PyObject *tuple, Py_ssize_t capacity) {
    Py_ssize_t length = PyTuple_Size(tuple);
    if (length <= capacity) return length;
    PyErr_Format(PyExc_NotImplementedError, "%R has %zd entries; polytap's limit is %zd", tuple,
                 length, capacity);
    return -1;
}

Py_ssize_t read_integers(PyObject *tuple, int64_t *integers, Py_ssize_t capacity) {
    Py_ssize_t length = length_within(tuple, capacity);
    for (Py_ssize_t i = 0; i < length; i++) {
        integers[i] = PyLong_AsLongLong(PyTuple_GetItem(tuple, i));
        if (PyErr_Occurred()) return -1;
    }
    return length;
}

int read_axes(PyObject *tuple, void *axes) { return read_integers(tuple, axes, 3) >= 0; }

static int read_step(PyObject *tuple, polytap_step *step) {
    int kind;
    long long groups;
    PyObject *operands, *values;
    *step = (polytap_step){0};
    if (!PyArg_ParseTuple(tuple, "iOOLO&O&", &kind, &operands, &values, &groups, read_axes,
                          step->window, read_axes, step->stride))
        return 0;
    step->kind = (polytap_step_kind)kind;
    step->groups = groups;

    int64_t indices[4];
    step->operand_count = (int32_t)read_integers(operands, indices, 4);
    if (step->operand_count < 0) return 0;
    for (int i = 0; i < step->operand_count; i++) step->operands[i] = (int32_t)indices[i];

    Py_ssize_t value_count = length_within(values, 4);
    for (Py_ssize_t i = 0; i < value_count && !PyErr_Occurred(); i++)
        step->values[i] = PyFloat_AsDouble(PyTuple_GetItem(values, i));
    return !PyErr_Occurred();
}

static int read_steps(PyObject *tuple, polytap_step *steps, size_t *count) {
    Py_ssize_t length = length_within(tuple, POLYTAP_MAX_STEPS);
    for (Py_ssize_t i = 0; i < length; i++)
        if (!read_step(PyTuple_GetItem(tuple, i), &steps[i])) return 0;
    *count = (size_t)length;
    return length >= 0;
}

int read_layer(PyObject *tuple, void *owned) {
    owned_layer *to = owned;
    polytap_layer *layer = &to->layer;
    int operation, padding_mode;
    long long groups;
    PyObject *before, *then;
    *layer = (polytap_layer)POLYTAP_LAYER_INIT;
    if (!PyArg_ParseTuple(tuple, "iiiLO&O&O&O&O&OO", &operation, &layer->rank, &padding_mode,
                          &groups, read_axes, layer->stride, read_axes, layer->dilation, read_axes,
                          layer->padding, read_axes, layer->padding_end, read_axes,
                          layer->output_padding, &before, &then))
        return 0;
    layer->operation = (polytap_operation)operation;
    layer->padding_mode = (polytap_padding_mode)padding_mode;
    layer->groups = groups;
    layer->before = to->before;
    layer->then = to->then;
    return read_steps(before, to->before, &layer->before_count) &&
           read_steps(then, to->then, &layer->then_count);
}

int read_tensor(PyObject *tuple_or_none, void *tensor) {
    polytap_tensor *to = tensor;
    PyObject *sizes, *strides, *address;
    int dtype;
    *to = (polytap_tensor)POLYTAP_NO_TENSOR;
    if (tuple_or_none == Py_None) return 1;
    if (!PyArg_ParseTuple(tuple_or_none, "OOiO", &sizes, &strides, &dtype, &address)) return 0;
    to->dtype = (polytap_dtype)dtype;
    to->rank = (int32_t)read_integers(sizes, to->sizes, POLYTAP_MAX_RANK);
    if (to->rank < 0 || read_integers(strides, to->strides, POLYTAP_MAX_RANK) < 0) return 0;
    to->data = PyLong_AsVoidPtr(address);
    return !PyErr_Occurred();
}

/* Takes over both references. A null in either gives null, so that callers need not check. */
static PyObject *with_item(PyObject *list, PyObject *item) {
    if (list && (!item || PyList_Append(list, item) < 0)) Py_CLEAR(list);
    Py_XDECREF(item);
    return list;
}

static PyObject *as_tuple(PyObject *list) {
    PyObject *tuple = list ? PyList_AsTuple(list) : NULL;
    Py_XDECREF(list);
    return tuple;
}

PyObject *write_integers(const int64_t *integers, int count) {
    PyObject *list = PyList_New(0);
    for (int i = 0; i < count; i++) list = with_item(list, PyLong_FromLongLong(integers[i]));
    return as_tuple(list);
}

static PyObject *write_step(const polytap_step *step, int rank) {
    int64_t indices[4];
    for (int i = 0; i < step->operand_count; i++) indices[i] = step->operands[i];
    return Py_BuildValue("iN(dddd)LNN", step->kind, write_integers(indices, step->operand_count),
                         step->values[0], step->values[1], step->values[2], step->values[3],
                         (long long)step->groups, write_integers(step->window, rank),
                         write_integers(step->stride, rank));
}

static PyObject *write_steps(const polytap_step *steps, size_t count, int rank) {
    PyObject *list = PyList_New(0);
    for (size_t i = 0; i < count; i++) list = with_item(list, write_step(&steps[i], rank));
    return as_tuple(list);
}

PyObject *write_layer(const polytap_layer *layer) {
    int rank = layer->operation == POLYTAP_MATMUL ? 0 : layer->rank;
    return Py_BuildValue(
        "iiiLNNNNNNN", layer->operation, rank, layer->padding_mode, (long long)layer->groups,
        write_integers(layer->stride, rank), write_integers(layer->dilation, rank),
        write_integers(layer->padding, rank), write_integers(layer->padding_end, rank),
        write_integers(layer->output_padding, rank),
        write_steps(layer->before, layer->before_count, rank),
        write_steps(layer->then, layer->then_count, rank));
}

PyObject *write_tensor(const polytap_tensor *tensor) {
    if (tensor->rank == 0) Py_RETURN_NONE;
    return Py_BuildValue("NN", write_integers(tensor->sizes, tensor->rank),
                         write_integers(tensor->strides, tensor->rank));
}

PyObject *write_tensors(const polytap_args *args) {
    PyObject *list = Py_BuildValue("[NNN]", write_tensor(&args->input), write_tensor(&args->weight),
                                   write_tensor(&args->bias));
    for (size_t i = 0; i < args->operand_count; i++)
        list = with_item(list, write_tensor(&args->operands[i]));
    return list;
}
