// What the native module uses of CPython, all but `PyUnicode_New` from its stable ABI. Its package has no headers.
#ifndef CPYTHON_H
#define CPYTHON_H

#include <stddef.h>
#include <stdint.h>

typedef intptr_t Py_ssize_t;
typedef struct PyObject {
  Py_ssize_t ob_refcnt;
  struct PyObject *ob_type;
} PyObject;

typedef PyObject *(*PyCFunctionFast)(PyObject *self, PyObject *const *arguments, Py_ssize_t count);
typedef struct {
  const char *name;
  PyCFunctionFast function;
  int flags;
  const char *doc;
} PyMethodDef;

typedef struct {
  PyObject base;
  void *init;
  Py_ssize_t index;
  PyObject *copy;
  const char *name, *doc;
  Py_ssize_t size;
  PyMethodDef *methods;
  void *slots, *traverse, *clear, *free;
} PyModuleDef;

typedef struct {
  int slot;
  PyObject *(*function)(PyObject *self);
} PyType_Slot;

typedef struct {
  const char *name;
  int basicsize, itemsize;
  unsigned flags;
  PyType_Slot *slots;
} PyType_Spec;

enum { PYTHON_ABI_VERSION = 3, METH_FASTCALL = 0x80, Py_tp_iter = 62, Py_tp_iternext = 63 };
enum { Py_TPFLAGS_DISALLOW_INSTANTIATION = 1 << 7 };

extern PyObject _Py_NoneStruct, _Py_TrueStruct, _Py_FalseStruct;
#define Py_None (&_Py_NoneStruct)
#define Py_True (&_Py_TrueStruct)
#define Py_False (&_Py_FalseStruct)
extern PyObject PyByteArray_Type, PyBytes_Type, PyDict_Type, PyFloat_Type, PyList_Type, PyLong_Type, PyTuple_Type,
    PyUnicode_Type;
extern PyObject *PyExc_OverflowError, *PyExc_RuntimeError, *PyExc_TypeError, *PyExc_ValueError;

void Py_DecRef(PyObject *object);
PyObject *Py_NewRef(PyObject *object);
PyObject *Py_BuildValue(const char *format, ...);

char *PyByteArray_AsString(PyObject *array);
Py_ssize_t PyByteArray_Size(PyObject *array);
int PyBytes_AsStringAndSize(PyObject *bytes, char **data, Py_ssize_t *len);
PyObject *PyBytes_FromStringAndSize(const char *data, Py_ssize_t len);
PyObject *PyDict_Copy(PyObject *dict);
PyObject *PyDict_New(void);
int PyDict_Next(PyObject *dict, Py_ssize_t *at, PyObject **key, PyObject **value);
int PyDict_SetItem(PyObject *dict, PyObject *key, PyObject *value);
Py_ssize_t PyDict_Size(PyObject *dict);
void PyErr_Clear(void);
PyObject *PyErr_Format(PyObject *kind, const char *format, ...);
PyObject *PyErr_Occurred(void);
double PyFloat_AsDouble(PyObject *number);
PyObject *PyFloat_FromDouble(double number);
int PyIter_Check(PyObject *object);
PyObject *PyIter_Next(PyObject *iterator);
int PyList_Append(PyObject *list, PyObject *item);
PyObject *PyList_AsTuple(PyObject *list);
PyObject *PyList_GetItem(PyObject *list, Py_ssize_t at);
PyObject *PyList_New(Py_ssize_t len);
int PyList_SetItem(PyObject *list, Py_ssize_t at, PyObject *stolen);
Py_ssize_t PyList_Size(PyObject *list);
long long PyLong_AsLongLong(PyObject *number);
long long PyLong_AsLongLongAndOverflow(PyObject *number, int *overflow);
unsigned long long PyLong_AsUnsignedLongLong(PyObject *number);
PyObject *PyLong_FromLongLong(long long number);
PyObject *PyLong_FromUnsignedLongLong(unsigned long long number);
PyObject *PyModule_Create2(PyModuleDef *definition, int version);
PyObject *PyObject_CallNoArgs(PyObject *function);
PyObject *PyObject_GetAttrString(PyObject *object, const char *name);
PyObject *PyObject_GetIter(PyObject *object);
int PyObject_IsTrue(PyObject *object);
PyObject *PyObject_SelfIter(PyObject *object);
PyObject *PyObject_Vectorcall(PyObject *function, PyObject *const *arguments, size_t count, PyObject *names);
PyObject *PyTuple_GetItem(PyObject *tuple, Py_ssize_t at);
PyObject *PyTuple_New(Py_ssize_t len);
int PyTuple_SetItem(PyObject *tuple, Py_ssize_t at, PyObject *stolen);
Py_ssize_t PyTuple_Size(PyObject *tuple);
PyObject *PyType_FromSpec(PyType_Spec *spec);
PyObject *PyType_GenericAlloc(PyObject *type, Py_ssize_t items);
int PyType_IsSubtype(PyObject *type, PyObject *base);
PyObject *PyUnicode_AsEncodedString(PyObject *text, const char *encoding, const char *errors);
const char *PyUnicode_AsUTF8AndSize(PyObject *text, Py_ssize_t *len);
PyObject *PyUnicode_DecodeUTF8(const char *data, Py_ssize_t len, const char *errors);
PyObject *PyUnicode_New(Py_ssize_t len, uint32_t highest_letter);

#endif
