// Turns Python's objects into the C SDK's values, and back. On failure each sets Python's error.
#ifndef VALUES_H
#define VALUES_H

#include "cpython.h"
#include "wasmill.h"

// The classes of the package `wasmill`, and `tuple.__new__`, which makes a named tuple without running Python.
static PyObject *reverse_type, *sorted_type, *row_type, *open_row_type, *new_tuple;
// Where a str of ASCII has its letters.
static size_t ascii_at;
// Whether strings are given to the job as bytes.
static bool is_binary;

// What the values of one call borrow, until `forget_borrowed`.
typedef struct Block {
  struct Block *next;
  PyObject *copy;
  wm_value values[];
} Block;

static struct {
  size_t used;
  Block *blocks;
  // Enough for most records.
  wm_value few[256];
} borrowed;

static Block *add_block(size_t values, PyObject *copy) {
  if (values > WM_MAX_RECORD) wm_fail("a record of %zu items is larger than the limit of 128 MiB", values);
  Block *block = wm_allocate(NULL, sizeof(Block) + values * sizeof(wm_value));
  block->next = borrowed.blocks, block->copy = copy;
  return borrowed.blocks = block;
}

static wm_value *borrow_values(size_t count) {
  if (count > sizeof borrowed.few / sizeof *borrowed.few - borrowed.used) return add_block(count, NULL)->values;
  return borrowed.few + (borrowed.used += count) - count;
}

WM_INLINE void forget_borrowed(void) {
  borrowed.used = 0;
  for (Block *block; (block = borrowed.blocks); free(block)) borrowed.blocks = block->next, Py_DecRef(block->copy);
}

WM_INLINE bool is_a(PyObject *object, PyObject *type) {
  return object->ob_type == type || PyType_IsSubtype(object->ob_type, type);
}

static bool refuse(PyObject *kind, const char *format, PyObject *object) {
  PyErr_Format(kind, format, object);
  return false;
}

WM_INLINE bool is_text(PyObject *object) {
  return is_a(object, &PyUnicode_Type) || is_a(object, &PyBytes_Type) || is_a(object, &PyByteArray_Type);
}

WM_APART bool rarer_text_of(PyObject *object, wm_text *text) {
  if (!is_text(object)) return refuse(PyExc_TypeError, "expected str or bytes, and not %T", object);
  if (is_a(object, &PyByteArray_Type)) {
    *text = wm_text_at(PyByteArray_AsString(object), (size_t)PyByteArray_Size(object));
    return true;
  }
  if (is_a(object, &PyUnicode_Type)) {
    PyErr_Clear();
    if (!(object = PyUnicode_AsEncodedString(object, "utf-8", "surrogateescape"))) return false;
    add_block(0, object);
  }
  return !PyBytes_AsStringAndSize(object, (char **)&text->data, (Py_ssize_t *)&text->size);
}

// A str's surrogates stand for the bytes that could not be decoded.
WM_INLINE bool text_of(PyObject *object, wm_text *text) {
  bool is_str = object->ob_type == &PyUnicode_Type;
  return (is_str && (text->data = PyUnicode_AsUTF8AndSize(object, (Py_ssize_t *)&text->size))) ||
         rarer_text_of(object, text);
}

WM_INLINE bool integer_of(PyObject *object, wm_value *value) {
  int overflow;
  *value = wm_int(PyLong_AsLongLongAndOverflow(object, &overflow));
  if (!overflow) return true;
  *value = wm_uint(PyLong_AsUnsignedLongLong(object));
  return !PyErr_Occurred() || refuse(PyExc_OverflowError, "an int of more than 64 bits cannot be emitted", NULL);
}

static bool rarer_value_of(PyObject *object, wm_value *value, int depth);

WM_INLINE bool value_of(PyObject *object, wm_value *value, int depth) {
  if (object->ob_type == &PyLong_Type) return integer_of(object, value);
  if (object->ob_type != &PyUnicode_Type) return rarer_value_of(object, value, depth);
  wm_text text;
  return text_of(object, &text) && (*value = wm_of_text(text), true);
}

static bool list_of(PyObject *object, bool is_tuple, wm_value *value, int depth) {
  Py_ssize_t count = is_tuple ? PyTuple_Size(object) : PyList_Size(object);
  wm_value *items = borrow_values((size_t)count);
  for (Py_ssize_t at = 0; at < count; at++)
    if (!value_of(is_tuple ? PyTuple_GetItem(object, at) : PyList_GetItem(object, at), items + at, depth + 1))
      return false;
  *value = wm_list(items, (size_t)count);
  return true;
}

static bool object_of(PyObject *dict, wm_value *value, int depth) {
  // An OrderedDict keeps its order apart from its table.
  if (dict->ob_type != &PyDict_Type && dict->ob_type != row_type && dict->ob_type != open_row_type) {
    if (!(dict = PyDict_Copy(dict))) return false;
    add_block(0, dict);
  }
  size_t count = 2 * (size_t)PyDict_Size(dict);
  wm_value *items = borrow_values(count), *item = items;
  PyObject *name, *member;
  for (Py_ssize_t at = 0; PyDict_Next(dict, &at, &name, &member); item += 2) {
    if (!is_a(name, &PyUnicode_Type))
      return refuse(PyExc_TypeError, "the keys of an emitted dict are str; else emit its items", NULL);
    if (!value_of(name, item, depth) || !value_of(member, item + 1, depth + 1)) return false;
  }
  *value = wm_object(items, count);
  return true;
}

// A depth of -1 is that of a whole value, which alone may be sorted.
static bool rarer_value_of(PyObject *object, wm_value *value, int depth) {
  PyObject *type = object->ob_type;
  wm_text text;
  if (depth > WM_MAX_DEPTH) return refuse(PyExc_ValueError, "a key or a value is nested more than 128 deep", NULL);
  if (object == Py_None) return *value = wm_null(), true;
  if (object == Py_True || object == Py_False) return *value = wm_bool(object == Py_True), true;
  if (type == sorted_type && depth >= 0)
    return refuse(PyExc_TypeError, "Sorted is a whole value, and not a key or a part of a value", NULL);
  if (is_a(object, &PyTuple_Type)) {
    if (!list_of(object, true, value, depth < 0 ? 0 : depth)) return false;
    if (type == reverse_type) value->type = WM_REVERSE;
    if (type == sorted_type) {
      value->type = WM_SORTED;
      if (PyTuple_GetItem(object, 1) == Py_None) ((wm_value *)value->data)[1] = wm_none();
    }
    return true;
  }
  if (is_a(object, &PyFloat_Type)) return *value = wm_float(PyFloat_AsDouble(object)), true;
  if (is_a(object, &PyList_Type)) return list_of(object, false, value, depth < 0 ? 0 : depth);
  if (is_a(object, &PyDict_Type)) return object_of(object, value, depth < 0 ? 0 : depth);
  if (is_a(object, &PyLong_Type)) return integer_of(object, value);
  if (is_text(object)) return rarer_text_of(object, &text) && (*value = wm_of_text(text), true);
  return refuse(PyExc_TypeError, "%T cannot be emitted; make it a str, a number, a tuple or a dict", object);
}

WM_INLINE bool is_short_ascii(wm_text text) {
  // The bytes after it are read too, which is harmless unless memory ends there.
  if (text.size > 16 || (uintptr_t)text.data % 65536 > 65536 - 16) return false;
  return !(wasm_i8x16_bitmask(wasm_v128_load(text.data)) & ((1u << text.size) - 1));
}

// Python's decoder takes twice as long over a word as making the object does. It keeps those of one letter ready.
WM_INLINE PyObject *to_str(wm_text text) {
  if (text.size < 2 || !is_short_ascii(text))
    return PyUnicode_DecodeUTF8(text.data, (Py_ssize_t)text.size, "surrogateescape");
  PyObject *str = PyUnicode_New((Py_ssize_t)text.size, 0x7f);
  if (str) wm_copy((char *)str + ascii_at, text.data, text.size);
  return str;
}

WM_INLINE PyObject *to_text(wm_text text, bool as_bytes) {
  return as_bytes ? PyBytes_FromStringAndSize(text.data, (Py_ssize_t)text.size) : to_str(text);
}

// These take the references that they are given, which may be those of a failure.
static PyObject *to_named_tuple(PyObject *type, PyObject *items) {
  PyObject *made = items ? PyObject_Vectorcall(new_tuple, (PyObject *[]){type, items}, 2, NULL) : NULL;
  return Py_DecRef(items), made;
}

static bool put_member(PyObject *dict, PyObject *name, PyObject *member) {
  bool is_put = dict && name && member && !PyDict_SetItem(dict, name, member);
  return Py_DecRef(name), Py_DecRef(member), is_put;
}

static PyObject *to_rarer_object(wm_value value);

WM_INLINE PyObject *to_object(wm_value value) {
  if (value.type == WM_TEXT) return to_text(wm_text_in(value), is_binary);
  return value.type == WM_INT ? PyLong_FromLongLong((int64_t)value.bits) : to_rarer_object(value);
}

static PyObject *to_tuple(wm_value list) {
  PyObject *items = PyList_New(0);
  for (wm_items each = wm_items_of(list); items && wm_next_item(&each);) {
    PyObject *item = to_object(each.item);
    if (!item || PyList_Append(items, item)) Py_DecRef(items), items = NULL;
    Py_DecRef(item);
  }
  PyObject *tuple = items ? PyList_AsTuple(items) : NULL;
  return Py_DecRef(items), tuple;
}

static PyObject *to_dict(wm_value object) {
  PyObject *dict = PyDict_New();
  for (wm_items each = wm_items_of(object); wm_next_item(&each);)
    if (!put_member(dict, to_str(each.name), to_object(each.item))) return Py_DecRef(dict), NULL;
  return dict;
}

// As JSON has a Rust enum: its name, with its content if it has any.
static PyObject *to_variant(wm_value variant) {
  wm_items each = wm_items_of(variant);
  wm_next_item(&each), wm_next_item(&each);
  PyObject *name = to_str(wm_read_text(each.item));
  wm_next_item(&each);
  return each.item.type == WM_NULL ? name : Py_BuildValue("{NN}", name, to_object(each.item));
}

static PyObject *to_rarer_object(wm_value value) {
  switch (value.type) {
  case WM_BOOL:
    return Py_NewRef(value.bits ? Py_True : Py_False);
  case WM_UINT:
    return PyLong_FromUnsignedLongLong(value.bits);
  case WM_FLOAT:
    return PyFloat_FromDouble(wm_read_float(value));
  case WM_LIST:
    return to_tuple(value);
  case WM_OBJECT:
    return to_dict(value);
  case WM_VARIANT:
    return to_variant(value);
  case WM_REVERSE:
    return to_named_tuple(reverse_type, Py_BuildValue("(N)", to_object(wm_unreverse(value))));
  default:
    return Py_NewRef(Py_None);
  }
}

// A value of a group, which is `Sorted` again if it was emitted so.
WM_INLINE PyObject *to_value(wm_raw raw) {
  if (raw.kind != WM_WITH_SECONDARY) return to_object(wm_open(raw, WM_OF_RECORD));
  PyObject *by = to_object(wm_open(wm_take_secondary(&raw), WM_OF_RECORD));
  return to_named_tuple(sorted_type, Py_BuildValue("(NN)", by, to_object(wm_open(raw, WM_OF_RECORD))));
}

#endif
