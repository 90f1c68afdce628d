// The module `#host`: records in and out, and the rest of the task. The package's node/host.js is its twin under
// Node.js.

#include "glue.h"

static bool may_emit, is_combining, has_origin, row_is_lent;
// What the calls of the job's function have done so far.
static bool has_emitted, has_returned;
static JSClassID values_class;

static struct {
  JSValue key, values;
  wm_raw raw_key;
  bool is_open;
} group;

// ---------------------------------------------------------------------------------------------------------------------
// Records out

NATIVE(begin) {
  may_emit = JS_ToBool(js, arguments[0]), is_sorting = JS_ToBool(js, arguments[1]);
  is_combining = JS_ToBool(js, arguments[2]);
  return JS_UNDEFINED;
}

// The group's own key goes as it came, for JavaScript has forgotten which of its parts were floats or reversed. A
// reduce may have changed an array or an object, but a combiner must not.
static JSValue emit_into(wm_text output, int count, JSValueConst *record) {
  JSValueConst key = record[0], value = record[1];
  if (count > 2) return refuse("arguments", record[2]), JS_EXCEPTION;
  if (!may_emit) return refuse("idle", key), JS_EXCEPTION;
  if (JS_IsUndefined(key)) return refuse("key", key), JS_EXCEPTION;
  if (JS_IsUndefined(value) && count == 2 && !takes_undefined) return refuse("value", value), JS_EXCEPTION;
  has_emitted = true;
  bool is_own = group.is_open && (is_combining || !JS_IsObject(key)) && JS_IsSameValue(js, key, group.key);
  return emit_record(output, key, is_own ? &group.raw_key : NULL, value) ? JS_UNDEFINED : JS_EXCEPTION;
}

NATIVE(emit) { return emit_into(wm_text_of(""), count, arguments); }

NATIVE(emit_to) {
  held_text name;
  if (!JS_IsString(arguments[0])) return refuse("string", arguments[0]), JS_EXCEPTION;
  JSValue result = hold(&name, arguments[0]) ? emit_into(name.text, count - 1, arguments + 1) : JS_EXCEPTION;
  return release(&name), result;
}

// ---------------------------------------------------------------------------------------------------------------------
// Records in

// Calls one of the job's functions on a value, which it takes, and on one more, which it borrows.
WM_INLINE JSValue call(JSValueConst function, JSValueConst job, JSValue first, JSValueConst second, int count) {
  if (JS_IsException(first)) return first;
  JSValue result = JS_Call(js, function, job, count, (JSValueConst[]){first, second});
  JS_FreeValue(js, first);
  return JS_IsObject(result) ? settle(result) : result;
}

// Not what `a && b`, `seen.add(x)` or a loop over nothing leaves behind.
static bool is_like_output(JSValueConst result) {
  int64_t length;
  if (JS_IsArray(result)) return !JS_GetLength(js, result, &length) && length;
  return !JS_IsBool(result) && JS_ToBool(js, result) && !JS_IsSet(result) && !JS_IsMap(result);
}

WM_INLINE bool succeeded(JSValue result) {
  if (JS_IsUndefined(result)) return run_pending_jobs();
  if (JS_IsException(result)) return false;
  has_returned = has_returned || (!has_emitted && is_like_output(result));
  return JS_FreeValue(js, result), run_pending_jobs();
}

// Whether the function has returned something like output, and emitted nothing, since this was last asked.
NATIVE(only_returned) {
  bool answer = has_returned && !has_emitted;
  return has_returned = has_emitted = false, JS_NewBool(js, answer);
}

NATIVE(each_line) {
  while ((has_origin = wm_next_record()))
    if (!succeeded(call(arguments[0], arguments[1], string_of(wm_line_in_hand()), JS_UNDEFINED, 1)))
      return JS_EXCEPTION;
  return JS_UNDEFINED;
}

static void free_cells([[maybe_unused]] JSRuntime *runtime, JSValueConst cells) {
  wm_row *row = JS_GetOpaque(cells, cells_class);
  if (row == &wm_task.row) row_is_lent = false;
  else free(row);
}

// One allocation, which holds all that the row points to.
static wm_row *copy_of(const wm_row *row) {
  size_t size = 0;
  for (size_t index = 0; index < row->count; index++)
    size += wm_raw_at(row->bytes, row->cells[index]).len + wm_cell_name(row, index).size;
  wm_row *copy = wm_allocate(NULL, sizeof *copy + 2 * row->count * sizeof(wm_span) + size);
  wm_span *spans = (wm_span *)(copy + 1);
  char *bytes = (char *)(spans + 2 * row->count);
  *copy = (wm_row){bytes, spans, spans + row->count, row->count, row->is_open};
  for (size_t index = 0, at = 0; index < 2 * row->count; index++) {
    wm_raw raw = wm_raw_at(row->bytes, index < row->count ? row->cells[index] : row->names[index - row->count]);
    wm_copy(bytes + at, raw.bytes, raw.len);
    spans[index] = wm_span_of(at, raw.len, raw.kind), at += raw.len;
  }
  return copy;
}

// A row points into its batch. It is copied only if the script keeps it, which shows in its not having been freed.
NATIVE(each_row) {
  while ((has_origin = wm_next_record())) {
    JSValue cells = JS_NewObjectClass(js, cells_class);
    JS_SetOpaque(cells, (void *)wm_row_in_hand().data);
    row_is_lent = true;
    if (!succeeded(call(arguments[0], JS_UNDEFINED, cells, JS_UNDEFINED, 1))) return JS_EXCEPTION;
    if (row_is_lent) JS_SetOpaque(cells, copy_of(&wm_task.row));
  }
  return JS_UNDEFINED;
}

NATIVE(cell) {
  const wm_row *row = JS_GetOpaque2(js, arguments[0], cells_class);
  held_text name;
  if (!row || !hold(&name, arguments[1])) return JS_EXCEPTION;
  long index = wm_find_cell(row, name.text);
  release(&name);
  return index < 0 ? JS_UNDEFINED : value_of(wm_cell(row, index), 0);
}

NATIVE(cells) {
  const wm_row *row = JS_GetOpaque2(js, arguments[0], cells_class);
  return row ? value_of(wm_of_row(row), 0) : JS_EXCEPTION;
}

NATIVE(is_open) {
  const wm_row *row = JS_GetOpaque2(js, arguments[0], cells_class);
  return row ? JS_NewBool(js, row->is_open) : JS_EXCEPTION;
}

NATIVE(each_group) {
  while (wm_next_group(&group.raw_key)) {
    group.key = value_of(wm_open(group.raw_key, WM_OF_KEY), 0), group.values = JS_NewObjectClass(js, values_class);
    group.is_open = true;
    bool is_done = succeeded(call(arguments[0], arguments[1], JS_DupValue(js, group.key), group.values, 2));
    group.is_open = false;
    JS_FreeValue(js, group.key), JS_FreeValue(js, group.values);
    if (!is_done) return JS_EXCEPTION;
  }
  return JS_UNDEFINED;
}

static bool is_in_hand(JSValueConst values) {
  return (group.is_open && JS_VALUE_GET_PTR(values) == JS_VALUE_GET_PTR(group.values)) || refuse("gone", values);
}

static JSValue next_value(JSContext *, JSValueConst values, int, JSValueConst *, int *is_done, int) {
  *is_done = false;
  if (!is_in_hand(values)) return JS_EXCEPTION;
  *is_done = !wm_next_in_group();
  if (*is_done) return JS_UNDEFINED;
  JSValue value = value_of(wm_open(wm_value_in_hand(), WM_OF_RECORD), 0);
  if (JS_IsUndefined(value)) takes_undefined = true;
  return value;
}

static JSValue secondary(JSContext *, JSValueConst values) {
  return is_in_hand(values) ? value_of(wm_secondary(), 0) : JS_EXCEPTION;
}

NATIVE(each_key) {
  while (wm_next_record()) {
    JSValue part = call(arguments[0], JS_UNDEFINED, value_of(wm_open(wm_raw_key(), WM_OF_RECORD), 0), JS_UNDEFINED, 1);
    if (JS_IsException(part) || !emit_record(wm_text_of(""), part, NULL, JS_UNDEFINED)) return JS_EXCEPTION;
    JS_FreeValue(js, part);
  }
  return JS_UNDEFINED;
}

static JSValue with_origin(JSValue answer) {
  return has_origin ? answer : (JS_FreeValue(js, answer), refuse("origin", JS_UNDEFINED), JS_EXCEPTION);
}

NATIVE(input) { return with_origin(JS_NewInt32(js, wm_input())); }
NATIVE(path) { return with_origin(string_of(wm_path())); }
NATIVE(is_first) { return with_origin(JS_NewBool(js, wm_is_first())); }

// ---------------------------------------------------------------------------------------------------------------------
// The task

// Answers a question about a name, which has no zero in it.
static JSValue ask(JSValueConst name, JSValue (*answer)(const char *name)) {
  size_t len;
  const char *text = JS_IsString(name) ? JS_ToCStringLen(js, &len, name) : (refuse("string", name), NULL);
  if (!text) return JS_EXCEPTION;
  JSValue result = strlen(text) == len ? answer(text) : JS_UNDEFINED;
  return JS_FreeCString(js, text), result;
}

static JSValue read_partition(const char *key) { return with_origin(value_of(wm_partition(key), 0)); }

static JSValue read_param(const char *name) {
  const char *value = wm_param(name, NULL);
  return value ? string_of(wm_text_of(value)) : JS_UNDEFINED;
}

static JSValue read_file(const char *name) {
  size_t len;
  char *bytes = wm_read_file(name, &len);
  JSValue content = bytes ? JS_NewUint8ArrayCopy(js, (uint8_t *)bytes, len) : JS_UNDEFINED;
  return free(bytes), content;
}

NATIVE(partition) { return ask(arguments[0], read_partition); }
NATIVE(param) { return ask(arguments[0], read_param); }
NATIVE(file) { return ask(arguments[0], read_file); }
NATIVE(words) { return words_of(arguments[0]); }

NATIVE(add) {
  held_text name;
  int64_t amount;
  if (JS_ToInt64Ext(js, &amount, arguments[1]) || !hold(&name, arguments[0])) return JS_EXCEPTION;
  wm_count_text(name.text, amount);
  return release(&name), JS_UNDEFINED;
}

static JSValue convert(JSValueConst text, JSValue (*make)(wm_text)) {
  held_text held;
  JSValue result = hold(&held, text) ? make(held.text) : JS_EXCEPTION;
  return release(&held), result;
}

static JSValue bytes_of(wm_text text) { return JS_NewUint8ArrayCopy(js, (const uint8_t *)text.data, text.size); }

static JSValue write_line(wm_text text) {
  fwrite(text.data, 1, text.size, wm_host_log());
  return wm_log("%s", ""), JS_UNDEFINED;
}

NATIVE(to_bytes) { return convert(arguments[0], bytes_of); }
NATIVE(to_text) { return convert(arguments[0], string_of); }
NATIVE(to_readable) { return convert(arguments[0], string_with_replacements); }
NATIVE(write_log) { return convert(arguments[0], write_line); }

static const JSCFunctionListEntry exports[] = {
    JS_CFUNC_DEF("begin", 3, begin),
    JS_CFUNC_DEF("emit", 2, emit),
    JS_CFUNC_DEF("emitTo", 3, emit_to),
    JS_CFUNC_DEF("eachLine", 2, each_line),
    JS_CFUNC_DEF("eachRow", 1, each_row),
    JS_CFUNC_DEF("eachGroup", 2, each_group),
    JS_CFUNC_DEF("eachKey", 1, each_key),
    JS_CFUNC_DEF("onlyReturned", 0, only_returned),
    JS_CFUNC_DEF("cell", 2, cell),
    JS_CFUNC_DEF("cells", 1, cells),
    JS_CFUNC_DEF("isOpen", 1, is_open),
    JS_CFUNC_DEF("input", 0, input),
    JS_CFUNC_DEF("path", 0, path),
    JS_CFUNC_DEF("isFirst", 0, is_first),
    JS_CFUNC_DEF("partition", 1, partition),
    JS_CFUNC_DEF("param", 1, param),
    JS_CFUNC_DEF("file", 1, file),
    JS_CFUNC_DEF("words", 1, words),
    JS_CFUNC_DEF("add", 2, add),
    JS_CFUNC_DEF("toBytes", 1, to_bytes),
    JS_CFUNC_DEF("toText", 1, to_text),
    JS_CFUNC_DEF("toReadable", 1, to_readable),
    JS_CFUNC_DEF("log", 1, write_log),
};

static const JSCFunctionListEntry values_methods[] = {
    JS_ITERATOR_NEXT_DEF("next", 0, next_value, 0),
    JS_CGETSET_DEF("secondary", secondary, NULL),
};

static int start(JSContext *, JSModuleDef *module) {
  JSRuntime *runtime = JS_GetRuntime(js);
  JS_NewClass(runtime, JS_NewClassID(runtime, &cells_class),
              &(JSClassDef){.class_name = "Cells", .finalizer = free_cells});
  JS_NewClass(runtime, JS_NewClassID(runtime, &values_class), &(JSClassDef){.class_name = "Values"});
  // What is made here lasts as long as the instance, and is never freed.
  JSValue iterator = JS_GetPropertyStr(js, JS_GetGlobalObject(js), "Iterator");
  JSValue prototype = JS_NewObjectProto(js, JS_GetPropertyStr(js, iterator, "prototype"));
  JS_SetPropertyFunctionList(js, prototype, values_methods, COUNT_OF(values_methods));
  JS_SetClassProto(js, values_class, prototype);
  mark = JS_ValueToAtom(js, JS_NewSymbol(js, "wasmill.mark", true));
  return JS_SetModuleExportList(js, module, exports, COUNT_OF(exports));
}

JSModuleDef *host_module(const char *name) {
  JSModuleDef *module = JS_NewCModule(js, name, start);
  if (module) JS_AddModuleExportList(js, module, exports, COUNT_OF(exports));
  return module;
}
