// The module `_wasmill`: all that is done for each record, on the C SDK. `wasmill/_stand_in.py` documents its functions.
#define WASMILL_HOST_PROVIDED
#include "values.h"

#define FUNCTION(name) \
  static PyObject *name(PyObject *self __attribute__((unused)), PyObject *const *arguments __attribute__((unused)), Py_ssize_t count __attribute__((unused)))

// ---------------------------------------------------------------------------------------------------------------------
// The imports of world.wit, as the canonical ABI flattens them

#define IMPORT(name) extern __attribute__((import_module("$root"), import_name(name)))

typedef struct {
  size_t size;
  char *bytes;
  size_t len;
} Delivery;

IMPORT("read") void world_read(size_t capacity, const wm_header *cursor, size_t cursor_len, Delivery *delivery);
IMPORT("emit")
void world_emit(const char *bytes, size_t len, const wm_entry *entries, size_t size, const char *name, size_t name_len);
IMPORT("count") void world_count(const char *name, size_t len, int64_t amount);
IMPORT("fail") void world_fail(const char *message, size_t len);

// Where the host puts a delivery.
__attribute__((export_name("cabi_import_realloc"))) void *make_room(void *old, size_t had, size_t alignment, size_t size) {
  (void)had, (void)alignment;
  return wm_allocate(old, size);
}

size_t wm_host_read(char *buffer, size_t capacity, wm_header *header) {
  Delivery delivery;
  world_read(capacity, header, sizeof header->cursor, &delivery);
  memcpy(header, delivery.bytes, sizeof *header);
  memcpy(buffer, delivery.bytes + sizeof *header, delivery.len - sizeof *header);
  free(delivery.bytes);
  return delivery.size;
}

void wm_host_emit(const char *bytes, size_t len, const wm_entry *entries, size_t count, const char *name, size_t name_len) {
  world_emit(bytes, len, entries, count * sizeof *entries, name, name_len);
}

void wm_host_count(const char *name, size_t len, int64_t amount) { world_count(name, len, amount); }
void wm_host_fail(const char *message, size_t len) { world_fail(message, len); }

// The order of a set follows this seed, which would else differ with each build. It runs before Python starts.
__attribute__((constructor)) static void pin_hashes(void) { setenv("PYTHONHASHSEED", "0", 1); }

// ---------------------------------------------------------------------------------------------------------------------
// Records out

static bool takes(const char *function, Py_ssize_t count, Py_ssize_t least, Py_ssize_t most) {
  if (count >= least && count <= most) return true;
  PyErr_Format(PyExc_TypeError, "%s() takes from %zd to %zd arguments, and not %zd", function, least, most, count);
  return false;
}

// None is immortal, so it needs no reference.
WM_INLINE PyObject *none_if(bool succeeded) {
  forget_borrowed();
  return succeeded ? Py_None : NULL;
}

// Whether keys are to be sorted, and must not mix integers with floats, which sort apart.
static bool guards_numbers;

// Each place in a key, down to the first few items of a tuple in a tuple, has a number, and remembers what it has held.
static bool keeps_to_one_kind(const wm_value *item, size_t place, bool is_secondary) {
  enum { ITEMS = 8, PLACES = 1 + ITEMS + ITEMS * ITEMS, INTEGER = 1, FLOAT = 2 };
  static uint8_t held[2][PLACES];
  if (place >= PLACES) return true;
  if (item->type == WM_REVERSE) return keeps_to_one_kind(item->data, place, is_secondary);
  for (size_t at = 0; item->type == WM_LIST && at < item->len && at < ITEMS; at++)
    if (!keeps_to_one_kind((const wm_value *)item->data + at, place * ITEMS + at + 1, is_secondary)) return false;
  held[is_secondary][place] |= item->type == WM_FLOAT ? FLOAT : item->type == WM_INT || item->type == WM_UINT;
  return held[is_secondary][place] != (INTEGER | FLOAT) ||
         refuse(PyExc_TypeError, "keys mix int and float, and every int would sort first; make each a float", NULL);
}

WM_INLINE bool emit_record(wm_text output, PyObject *key, PyObject *value) {
  wm_value its_key, its_value = wm_none();
  if (!value_of(key, &its_key, 0) || (value && !value_of(value, &its_value, -1))) return false;
  if (guards_numbers && !output.size &&
      ((its_key.type != WM_TEXT && !keeps_to_one_kind(&its_key, 0, false)) ||
       (its_value.type == WM_SORTED && !keeps_to_one_kind(its_value.data, 0, true))))
    return false;
  // The commonest record, a word and a small number, needs only the word copied.
  wm_entry *entry = wm_task.unused;
  wm_span span;
  if (!output.size && its_key.type == WM_TEXT && entry < wm_task.quick_end &&
      its_key.len <= WM_INPUT_AT - wm_task.arena_end && wm_point_at(its_value, &span)) {
    wm_task.unused++;
    entry->key = wm_place(wm_raw_of(its_key.data, its_key.len, WM_BYTES)), entry->value = span;
  } else {
    wm_emit_slowly(output, its_key, its_value);
  }
  return true;
}

static PyObject *emit_main(PyObject *key, PyObject *value) { return none_if(emit_record(wm_text_of(""), key, value)); }

FUNCTION(emit) { return takes("emit", count, 1, 2) ? emit_main(arguments[0], count > 1 ? arguments[1] : NULL) : NULL; }

FUNCTION(emit_to) {
  wm_text output;
  return none_if(takes("emit_to", count, 2, 3) && text_of(arguments[0], &output) &&
                 emit_record(output, arguments[1], count > 2 ? arguments[2] : NULL));
}

static bool emit_yielded(PyObject *record) {
  if (record->ob_type != &PyTuple_Type) return emit_main(record, NULL);
  if (PyTuple_Size(record) == 2) return emit_main(PyTuple_GetItem(record, 0), PyTuple_GetItem(record, 1));
  return PyErr_Format(PyExc_TypeError, "a record is (key, value), and not %zd items; nest them, or call wasmill.emit",
                      PyTuple_Size(record));
}

// Takes the reference of what a function returned, or its failure.
WM_INLINE bool emit_returned(PyObject *records) {
  if (!records || records == Py_None) return records;
  PyObject *iterator = NULL;
  if (PyIter_Check(records) || is_a(records, &PyList_Type)) iterator = PyObject_GetIter(records);
  else refuse(PyExc_TypeError, "a function yields its records or returns a list of them, and not %T", records);
  bool is_emitted = iterator;
  for (PyObject *record; is_emitted && (record = PyIter_Next(iterator)); Py_DecRef(record))
    is_emitted = emit_yielded(record);
  Py_DecRef(iterator), Py_DecRef(records);
  return is_emitted && !PyErr_Occurred();
}

FUNCTION(emit_all) { return none_if(takes("emit_all", count, 1, 1) && emit_returned(Py_NewRef(arguments[0]))); }

FUNCTION(guard_numbers) { return guards_numbers = true, Py_None; }

FUNCTION(flush) { return wm_finish(), Py_None; }

// ---------------------------------------------------------------------------------------------------------------------
// Records in

static PyObject *values_type;
// Counts the groups, so that an iterator knows when its own has gone.
static uint64_t group_in_hand;
static bool has_origin;

typedef struct {
  PyObject base;
  uint64_t group;
  bool has_ended;
} Values;

static PyObject *next_value(PyObject *self) {
  Values *values = (Values *)self;
  if (values->has_ended) return NULL;
  if (values->group != group_in_hand)
    return PyErr_Format(PyExc_RuntimeError, "a key's values are gone once its call has returned; keep list(values)");
  return (values->has_ended = !wm_next_in_group()) ? NULL : to_value(wm_raw_value());
}

// Most rows have the names of the row before, whose objects have their hashes already.
static PyObject *to_name(size_t column, wm_text name) {
  enum { KEPT = 256 };
  static PyObject *kept[KEPT];
  static wm_buffer texts[KEPT];
  PyObject **known = kept + column % KEPT;
  wm_buffer *text = texts + column % KEPT;
  if (!*known || !wm_same(name, wm_text_at(text->bytes, text->len))) {
    Py_DecRef(*known);
    if (!(*known = to_str(name))) return NULL;
    text->len = 0, wm_append(text, name.data, name.size);
  }
  return Py_NewRef(*known);
}

static PyObject *to_row(void) {
  const wm_row *row = wm_row_in_hand().data;
  PyObject *dict = PyObject_CallNoArgs(row->is_open ? open_row_type : row_type);
  for (size_t at = 0; at < row->count; at++)
    if (!put_member(dict, to_name(at, wm_cell_name(row, at)), to_object(wm_cell(row, at)))) return Py_DecRef(dict), NULL;
  return dict;
}

// Takes the references of the arguments.
WM_INLINE bool visit(PyObject *function, PyObject *const *given, size_t count) {
  PyObject *records = given[0] && given[count - 1] ? PyObject_Vectorcall(function, given, count, NULL) : NULL;
  for (size_t at = 0; at < count; at++) Py_DecRef(given[at]);
  return emit_returned(records);
}

static bool begins(PyObject *const *arguments, Py_ssize_t count) {
  if (!takes("each", count, 2, 2)) return false;
  is_binary = PyObject_IsTrue(arguments[1]) > 0;
  return true;
}

WM_INLINE PyObject *each_record(PyObject *const *arguments, Py_ssize_t count, bool are_rows) {
  bool goes_on = has_origin = begins(arguments, count);
  while (goes_on && wm_next_record())
    goes_on = visit(arguments[0], (PyObject *[]){are_rows ? to_row() : to_object(wm_open(wm_raw_key(), WM_OF_RECORD))}, 1);
  has_origin = false;
  return none_if(goes_on);
}

FUNCTION(each_key) { return each_record(arguments, count, false); }
FUNCTION(each_row) { return each_record(arguments, count, true); }

FUNCTION(each_group) {
  bool goes_on = begins(arguments, count);
  for (wm_raw key; goes_on && wm_next_group(&key); group_in_hand++) {
    Values *values = (Values *)PyType_GenericAlloc(values_type, 0);
    if (values) values->group = group_in_hand;
    goes_on = visit(arguments[0], (PyObject *[]){to_object(wm_open(key, WM_OF_KEY)), (PyObject *)values}, 2);
  }
  return none_if(goes_on);
}

FUNCTION(origin) {
  if (!has_origin) return PyErr_Format(PyExc_RuntimeError, "only a record that a map has in hand has an origin");
  return Py_BuildValue("(INO)", wm_input(), to_str(wm_path()), wm_is_first() ? Py_True : Py_False);
}

// ---------------------------------------------------------------------------------------------------------------------
// The rest

FUNCTION(words) {
  wm_text text;
  if (!takes("words", count, 1, 1) || !text_of(arguments[0], &text)) return none_if(false);
  bool as_bytes = !is_a(arguments[0], &PyUnicode_Type);
  Py_ssize_t found = 0;
  for (wm_words each = wm_words_of(text); wm_next_word(&each);) found++;
  PyObject *list = PyList_New(found);
  found = 0;
  for (wm_words each = wm_words_of(text); list && wm_next_word(&each);) {
    PyObject *word = to_text(each.word, as_bytes);
    if (word) PyList_SetItem(list, found++, word);
    else Py_DecRef(list), list = NULL;
  }
  return forget_borrowed(), list;
}

FUNCTION(add_to_counter) {
  wm_text name;
  if (!takes("count", count, 1, 2)) return NULL;
  int64_t amount = count > 1 ? PyLong_AsLongLong(arguments[1]) : 1;
  if ((amount == -1 && PyErr_Occurred()) || !text_of(arguments[0], &name)) return none_if(false);
  return wm_count_text(name, amount), none_if(true);
}

FUNCTION(fail) {
  wm_text message;
  if (takes("fail", count, 1, 1) && text_of(arguments[0], &message)) world_fail(message.data, message.size);
  return none_if(false);
}

// Takes the classes that are written in Python.
FUNCTION(know) {
  if (!takes("know", count, 4, 4)) return NULL;
  PyObject **types[] = {&reverse_type, &sorted_type, &row_type, &open_row_type};
  for (int at = 0; at < 4; at++) *types[at] = Py_NewRef(arguments[at]);
  return Py_None;
}

__attribute__((visibility("default"))) PyObject *PyInit__wasmill(void) {
#define METHOD(name, function) {name, function, METH_FASTCALL, NULL}
  static PyMethodDef methods[] = {
      METHOD("count", add_to_counter), METHOD("each_group", each_group), METHOD("each_key", each_key),
      METHOD("each_row", each_row),    METHOD("emit", emit),             METHOD("emit_all", emit_all),
      METHOD("emit_to", emit_to),      METHOD("fail", fail),             METHOD("flush", flush),
      METHOD("know", know),            METHOD("origin", origin),         METHOD("words", words),
      METHOD("guard_numbers", guard_numbers), {0},
  };
  static PyModuleDef module = {.base = {1, NULL}, .name = "_wasmill", .size = -1, .methods = methods};
  static PyType_Slot slots[] = {{Py_tp_iter, PyObject_SelfIter}, {Py_tp_iternext, next_value}, {0}};
  static PyType_Spec values = {"wasmill.Values", sizeof(Values), 0, Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
  values_type = PyType_FromSpec(&values), new_tuple = PyObject_GetAttrString(&PyTuple_Type, "__new__");
  PyObject *sample = PyUnicode_DecodeUTF8("ab", 2, NULL);
  if (sample) ascii_at = (size_t)(PyUnicode_AsUTF8AndSize(sample, NULL) - (const char *)sample);
  return sample && values_type && new_tuple ? PyModule_Create2(&module, PYTHON_ABI_VERSION) : NULL;
}
