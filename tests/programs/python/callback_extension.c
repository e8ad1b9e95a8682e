// An extension that calls a Python function directly, as Cython's code does, and then computes.
#include <Python.h>

static volatile long sink;

__attribute__((noinline)) static void churn(void) {
    for (int i = 0; i < 300000; i++) sink += i;
}

static PyObject *run(PyObject *module, PyObject *callback) {
    PyObject *result = PyVectorcall_Function(callback)(callback, NULL, 0, NULL);
    churn();
    return result;
}

static PyMethodDef methods[] = {{"run", run, METH_O}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "callback_extension", 0, -1, methods};

PyMODINIT_FUNC PyInit_callback_extension(void) { return PyModule_Create(&definition); }
