/* polytap._C: the C interface, on tuples and addresses. polytap/_C.pyi has the signatures. */
#include "convert.h"
#include "launch.h"
#include "network.h"
#include "prepared.h"
#include "stream.h"

static PyObject *prepare(PyObject *Py_UNUSED(module), PyObject *arguments) {
    owned_layer owned;
    polytap_options options = POLYTAP_OPTIONS_INIT;
    int math, device_kind, threads;
    PyObject *tensors;
    if (!PyArg_ParseTuple(arguments, "O&i(ii)iO!", read_layer, &owned, &math, &device_kind,
                          &options.device.index, &threads, &PyList_Type, &tensors))
        return NULL;
    owned.layer.math = (polytap_math)math;
    options.device.kind = (polytap_device_kind)device_kind;
    options.threads = threads;
    PyObject *capsule = new_prepared(tensors);
    if (!capsule) return NULL;
    prepared *self = PyCapsule_GetPointer(capsule, PREPARED_CAPSULE);
    self->is_gradient =
        owned.layer.operation >= POLYTAP_CONV_WEIGHT_GRADIENT && self->args.operand_count == 1;
    if (self->is_gradient) self->args.output = self->operands[0];
    const polytap_tensor *output = self->is_gradient ? &self->args.weight : &self->args.output;

    PyThreadState *thread = PyEval_SaveThread();
    polytap_plan *plan = NULL;
    polytap_status status = polytap_plan_create(&owned.layer, &options, &plan);
    if (status == POLYTAP_OK) status = polytap_prepare(plan, &self->args, &self->job);
    PyEval_RestoreThread(thread);

    PyObject *result = status == POLYTAP_OK
                           ? Py_BuildValue("ONK", capsule, write_tensor(output),
                                           (unsigned long long)self->args.workspace_size)
                           : raise_status(status);
    polytap_plan_destroy(plan);
    Py_DECREF(capsule);
    return result;
}

static PyObject *run(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count) {
    if (!has_arguments("run", count, 6)) return NULL;
    const prepared *self = PyCapsule_GetPointer(arguments[0], PREPARED_CAPSULE);
    if (!self) return NULL;

    void *tensors[MAX_TENSORS];
    for (Py_ssize_t i = 0; i < FIXED_TENSORS + (Py_ssize_t)self->args.operand_count; i++) {
        PyObject *address = PyList_GetItem(arguments[1], i);
        if (!address) return NULL;
        tensors[i] = PyLong_AsVoidPtr(address);
    }
    run_memory memory = {tensors, PyLong_AsVoidPtr(arguments[2]), PyLong_AsVoidPtr(arguments[3]),
                         NULL};
    if (arguments[4] != Py_None)
        memory.packed_weight = PyCapsule_GetPointer(arguments[4], PACKED_CAPSULE);
    void *stream = PyLong_AsVoidPtr(arguments[5]);
    if (PyErr_Occurred()) return NULL;

    const polytap_status status = run_prepared(self, &memory, stream);
    if (status != POLYTAP_OK) return raise_status(status);
    Py_RETURN_NONE;
}

static void destroy_packed(PyObject *capsule) {
    polytap_packed_weight_destroy(PyCapsule_GetPointer(capsule, PACKED_CAPSULE));
}

static PyObject *new_packed(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    polytap_packed_weight *packed;
    polytap_status status = polytap_packed_weight_create(&packed);
    if (status != POLYTAP_OK) return raise_status(status);
    PyObject *capsule = PyCapsule_New(packed, PACKED_CAPSULE, destroy_packed);
    if (!capsule) polytap_packed_weight_destroy(packed);
    return capsule;
}

static PyObject *pack(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count) {
    if (!has_arguments("pack", count, 4)) return NULL;
    polytap_packed_weight *packed = PyCapsule_GetPointer(arguments[0], PACKED_CAPSULE);
    const prepared *self = packed ? PyCapsule_GetPointer(arguments[1], PREPARED_CAPSULE) : NULL;
    if (!self) return NULL;
    polytap_tensor weight = self->args.weight;
    weight.data = PyLong_AsVoidPtr(arguments[2]);
    void *stream = PyLong_AsVoidPtr(arguments[3]);
    if (PyErr_Occurred()) return NULL;

    PyThreadState *thread = PyEval_SaveThread();
    polytap_status status = polytap_pack_weight(packed, self->job, &weight, stream);
    PyEval_RestoreThread(thread);
    if (status != POLYTAP_OK) return raise_status(status);
    Py_RETURN_NONE;
}

static PyObject *explain(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const prepared *self = PyCapsule_GetPointer(capsule, PREPARED_CAPSULE);
    if (!self) return NULL;
    char text[4096];
    polytap_status status = polytap_job_explain(self->job, text, sizeof text);
    return status == POLYTAP_OK ? PyUnicode_FromString(text) : raise_status(status);
}

static PyObject *cost(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const prepared *self = PyCapsule_GetPointer(capsule, PREPARED_CAPSULE);
    if (!self) return NULL;
    double flops, bytes;
    polytap_status status = polytap_job_cost(self->job, &flops, &bytes);
    return status == POLYTAP_OK ? Py_BuildValue("dd", flops, bytes) : raise_status(status);
}

static PyObject *parse(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *line;
    if (!PyArg_ParseTuple(arguments, "s", &line)) return NULL;
    polytap_workload *workload = NULL;
    polytap_status status = polytap_workload_parse(line, POLYTAP_FLOAT32, &workload);
    if (status != POLYTAP_OK) return raise_status(status);
    if (!workload) Py_RETURN_NONE;

    polytap_layer layer = POLYTAP_LAYER_INIT;
    polytap_args args = POLYTAP_ARGS_INIT;
    status = polytap_workload_describe(workload, &layer, &args);
    PyObject *result = status == POLYTAP_OK
                           ? Py_BuildValue("sNN", polytap_workload_name(workload),
                                           write_layer(&layer), write_tensors(&args))
                           : raise_status(status);
    polytap_workload_destroy(workload);
    return result;
}

static PyObject *device_name(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int kind, index;
    if (!PyArg_ParseTuple(arguments, "(ii)", &kind, &index)) return NULL;
    char name[256];
    polytap_device device = {(polytap_device_kind)kind, index};
    polytap_status status = polytap_device_name(device, name, sizeof name);
    return status == POLYTAP_OK ? PyUnicode_FromString(name) : raise_status(status);
}

static PyObject *version(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    return PyUnicode_FromString(polytap_version());
}

static PyMethodDef methods[] = {
    {"prepare", prepare, METH_VARARGS, NULL},
    {"run", (PyCFunction)(void (*)(void))run, METH_FASTCALL, NULL},
    {"new_packed", new_packed, METH_NOARGS, NULL},
    {"pack", (PyCFunction)(void (*)(void))pack, METH_FASTCALL, NULL},
    {"launcher", launcher, METH_O, NULL},
    {"explain", explain, METH_O, NULL},
    {"cost", cost, METH_O, NULL},
    {"parse", parse, METH_VARARGS, NULL},
    {"device_name", device_name, METH_VARARGS, NULL},
    {"version", version, METH_NOARGS, NULL},
    {"new_network", new_network, METH_VARARGS, NULL},
    {"add_tensor", add_tensor, METH_VARARGS, NULL},
    {"add_node", add_node, METH_VARARGS, NULL},
    {"finish_network", finish_network, METH_VARARGS, NULL},
    {"new_runner", new_runner, METH_VARARGS, NULL},
    {"run_network", (PyCFunction)(void (*)(void))run_network, METH_FASTCALL, NULL},
    {"explain_network", explain_network, METH_VARARGS, NULL},
    {"new_stream", new_stream, METH_VARARGS, NULL},
    {"prepare_stream", prepare_stream, METH_VARARGS, NULL},
    {"run_stream", run_stream, METH_VARARGS, NULL},
    {"reset_stream", reset_stream, METH_VARARGS, NULL},
    {"explain_stream", explain_stream, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "polytap._C",
                                 .m_methods = methods};

PyMODINIT_FUNC PyInit__C(void) { return PyModuleDef_Init(&definition); }
