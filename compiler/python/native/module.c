/* module.c: loads a module, and describes its kernels as Python values. */
#include "native.h"

static void free_module(PyObject *capsule) {
    tirx_module_free(PyCapsule_GetPointer(capsule, MODULE_CAPSULE));
}

static PyObject *describe_kernel(const tirx_kernel *kernel) {
    PyObject *archs = PyList_New(0), *params = PyList_New(0);
    for (size_t i = 0; archs && tirx_kernel_arch(kernel, i); i++)
        append_or_clear(&archs, new_text(tirx_kernel_arch(kernel, i)));
    for (size_t i = 0; params && i < tirx_param_count(kernel); i++)
        append_or_clear(&params,
                        Py_BuildValue("NsiI", new_text(tirx_param_name(kernel, i)),
                                      tirx_type_name(tirx_param_type(kernel, i)),
                                      tirx_param_rank(kernel, i), tirx_param_access(kernel, i)));
    return Py_BuildValue("NNN", new_text(tirx_kernel_name(kernel)), archs, params);
}

/* A failure to write stays set, and the call that ran the kernel raises it. */
static void on_print(void *user, const char *text) {
    (void)user;
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *out = PyErr_Occurred() ? NULL : Py_XNewRef(PySys_GetObject("stdout"));
    PyObject *string = out && out != Py_None ? new_text(text) : NULL;
    if (string) PyFile_WriteObject(string, out, Py_PRINT_RAW);
    Py_XDECREF(string);
    Py_XDECREF(out);
    PyGILState_Release(gil);
}

PyObject *native_load(PyObject *self, PyObject *bytes) {
    (void)self;
    char *data;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(bytes, &data, &size) < 0) return NULL;
    tirx_module *module;
    tirx_error *error = tirx_module_load(data, (size_t)size, &module);
    if (error) return raise_error(error);
    tirx_module_set_print_handler(module, on_print, NULL);
    PyObject *capsule = PyCapsule_New(module, MODULE_CAPSULE, free_module);
    if (!capsule) {
        tirx_module_free(module);
        return NULL;
    }
    PyObject *kernels = PyList_New(0);
    for (size_t i = 0; kernels && tirx_module_kernel(module, i); i++)
        append_or_clear(&kernels, describe_kernel(tirx_module_kernel(module, i)));
    return Py_BuildValue("NN", capsule, kernels);
}
