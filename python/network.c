/* Describing a network from Python: its tensors, its nodes and its outputs. */
#include "network.h"

static void destroy_network(PyObject *capsule) {
    polytap_network_destroy(PyCapsule_GetPointer(capsule, NETWORK_CAPSULE));
}

static int read_network(PyObject *capsule, void *network) {
    return (*(polytap_network **)network = PyCapsule_GetPointer(capsule, NETWORK_CAPSULE)) != NULL;
}

PyObject *new_network(PyObject *Py_UNUSED(module), PyObject *arguments) {
    polytap_options options = POLYTAP_OPTIONS_INIT;
    int kind, threads;
    if (!PyArg_ParseTuple(arguments, "(ii)i", &kind, &options.device.index, &threads)) return NULL;
    options.device.kind = (polytap_device_kind)kind;
    options.threads = threads;

    polytap_network *network;
    const polytap_status status = polytap_network_create(&options, &network);
    if (status != POLYTAP_OK) return raise_status(status);
    PyObject *capsule = PyCapsule_New(network, NETWORK_CAPSULE, destroy_network);
    if (!capsule) polytap_network_destroy(network);
    return capsule;
}

PyObject *add_tensor(PyObject *Py_UNUSED(module), PyObject *arguments) {
    polytap_network *network;
    int role;
    const char *name;
    polytap_tensor tensor;
    if (!PyArg_ParseTuple(arguments, "O&isO&", read_network, &network, &role, &name, read_tensor,
                          &tensor))
        return NULL;
    polytap_value value;
    const polytap_status status =
        polytap_network_add_tensor(network, (polytap_role)role, name, &tensor, &value);
    return status == POLYTAP_OK ? PyLong_FromLong(value) : raise_status(status);
}

static int read_node_axes(PyObject *tuple, void *node) {
    polytap_node *to = node;
    int64_t axes[POLYTAP_MAX_RANK];
    to->axis_count = (int32_t)read_integers(tuple, axes, POLYTAP_MAX_RANK);
    for (int i = 0; i < to->axis_count; i++) to->axes[i] = (int32_t)axes[i];
    return to->axis_count >= 0;
}

/* A node has axes or sizes, never both. */
static int read_node_sizes(PyObject *tuple, void *node) {
    polytap_node *to = node;
    const Py_ssize_t count = read_integers(tuple, to->sizes, POLYTAP_MAX_RANK);
    if (count > 0) to->axis_count = (int32_t)count;
    return count >= 0;
}

/* All but the inputs. The fields are in the order of _network/nodes.py's Node. */
static int read_node(PyObject *tuple, polytap_node *node, PyObject **inputs) {
    int kind, step, dtype, math, padding_mode, interpolation;
    long long groups, start, end, size;
    if (!PyArg_ParseTuple(tuple, "iO!si(dd)iiiLO&O&O&O&O&O&ppiLLLiO&O&", &kind, &PyTuple_Type,
                          inputs, &node->name, &step, &node->values[0], &node->values[1], &dtype,
                          &math, &padding_mode, &groups, read_axes, node->window, read_axes,
                          node->stride, read_axes, node->dilation, read_axes, node->padding,
                          read_axes, node->padding_end, read_axes, node->output_padding,
                          &node->ceil_mode, &node->padding_counts, &node->axis, &start, &end, &size,
                          &interpolation, read_node_axes, node, read_node_sizes, node))
        return 0;
    node->kind = (polytap_node_kind)kind;
    node->step = (polytap_step_kind)step;
    node->dtype = (polytap_dtype)dtype;
    node->math = (polytap_math)math;
    node->padding_mode = (polytap_padding_mode)padding_mode;
    node->interpolation = (polytap_interpolation)interpolation;
    node->groups = groups;
    node->start = start;
    node->end = end;
    node->size = size;
    return 1;
}

/* (value, sizes) */
static PyObject *add_read_node(polytap_network *network, const polytap_node *node) {
    polytap_value value;
    polytap_tensor shape;
    polytap_status status = polytap_network_add_node(network, node, &value);
    if (status == POLYTAP_OK) status = polytap_network_describe(network, value, &shape);
    if (status != POLYTAP_OK) return raise_status(status);
    return Py_BuildValue("iN", value, write_integers(shape.sizes, shape.rank));
}

PyObject *add_node(PyObject *Py_UNUSED(module), PyObject *arguments) {
    polytap_network *network;
    polytap_node node = POLYTAP_NODE_INIT;
    PyObject *fields, *inputs;
    if (!PyArg_ParseTuple(arguments, "O&O!", read_network, &network, &PyTuple_Type, &fields) ||
        !read_node(fields, &node, &inputs))
        return NULL;

    const Py_ssize_t count = PyTuple_Size(inputs);
    polytap_value *values = PyMem_Calloc((size_t)count, sizeof *values);
    if (!values) return PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count && !PyErr_Occurred(); i++)
        values[i] = (polytap_value)PyLong_AsLong(PyTuple_GetItem(inputs, i));
    node.inputs = values;
    node.input_count = (size_t)count;
    PyObject *result = PyErr_Occurred() ? NULL : add_read_node(network, &node);
    PyMem_Free(values);
    return result;
}

PyObject *finish_network(PyObject *Py_UNUSED(module), PyObject *arguments) {
    polytap_network *network;
    PyObject *outputs;
    if (!PyArg_ParseTuple(arguments, "O&O!", read_network, &network, &PyTuple_Type, &outputs))
        return NULL;
    for (Py_ssize_t i = 0; i < PyTuple_Size(outputs); i++) {
        const polytap_value value = (polytap_value)PyLong_AsLong(PyTuple_GetItem(outputs, i));
        if (PyErr_Occurred()) return NULL;
        const polytap_status status = polytap_network_add_output(network, value);
        if (status != POLYTAP_OK) return raise_status(status);
    }

    PyThreadState *thread = PyEval_SaveThread();
    const polytap_status status = polytap_network_finish(network);
    PyEval_RestoreThread(thread);
    if (status != POLYTAP_OK) return raise_status(status);
    Py_RETURN_NONE;
}
