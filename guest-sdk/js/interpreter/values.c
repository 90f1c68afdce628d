// JavaScript's values as keys and values, and back.

#include <math.h>

#include "glue.h"

JSAtom mark;
JSValue refusal;
JSClassID cells_class;
bool is_sorting, takes_undefined;

// What the classes in values.js have as their mark.
typedef enum { PLAIN, FLOAT, REVERSE, SORTED, ROW } marking;

static const int64_t MAX_SAFE_INTEGER = ((int64_t)1 << 53) - 1;

bool refuse(const char *reason, JSValueConst value) {
  JSValue arguments[] = {JS_NewString(js, reason), value};
  JSValue error = JS_Call(js, refusal, JS_UNDEFINED, 2, arguments);
  if (!JS_IsException(error)) JS_Throw(js, error);
  JS_FreeValue(js, arguments[0]);
  return false;
}

static JSValue collection_of(wm_value value, int depth) {
  wm_check_depth(depth);
  JSValue all = value.type == WM_OBJECT ? JS_NewObject(js) : JS_NewArray(js);
  uint32_t index = 0;
  for (wm_items each = wm_items_of(value); !JS_IsException(all) && wm_next_item(&each);) {
    JSValue name = value.type == WM_OBJECT ? string_of(each.name) : JS_NewInt32(js, index++);
    JSAtom atom = JS_ValueToAtom(js, name);
    JSValue item = value_of(each.item, depth + 1);
    if (JS_IsException(item) || JS_DefinePropertyValue(js, all, atom, item, JS_PROP_C_W_E) < 0)
      JS_FreeValue(js, all), all = JS_EXCEPTION;
    JS_FreeAtom(js, atom), JS_FreeValue(js, name);
  }
  return all;
}

// A Rust enum is its name, or an object with its content under its name, as in JSON.
static JSValue variant_of(wm_value value, int depth) {
  wm_value parts[3] = {};
  wm_items each = wm_items_of(value);
  for (int index = 0; index < 3 && wm_next_item(&each); index++) parts[index] = each.item;
  return value_of(wm_is_null(parts[2]) ? parts[1] : wm_object(parts + 1, 2), depth);
}

JSValue value_of(wm_value value, int depth) {
  int64_t integer = (int64_t)value.bits;
  switch (value.type) {
  case WM_NONE: return JS_UNDEFINED;
  case WM_NULL: return JS_NULL;
  case WM_BOOL: return JS_NewBool(js, value.bits);
  case WM_INT:
    return integer >= -MAX_SAFE_INTEGER && integer <= MAX_SAFE_INTEGER ? JS_NewInt64(js, integer)
                                                                       : JS_NewBigInt64(js, integer);
  case WM_UINT: return JS_NewBigUint64(js, value.bits);
  case WM_FLOAT: return JS_NewNumber(js, wm_to_float(value));
  case WM_TEXT: return string_of(wm_to_text(value));
  case WM_REVERSE: return wm_check_depth(depth), value_of(wm_unreverse(value), depth + 1);
  case WM_VARIANT: return variant_of(value, depth);
  default: return collection_of(value, depth);
  }
}

// Where items are written. They are `ordered` in keys, and `is_checked` where their order matters.
typedef struct {
  wm_buffer *out;
  bool ordered, is_checked;
} writer;

static bool put(writer to, JSValueConst value, int depth);

static bool put_value(writer to, wm_value value, int depth) { return wm_put(to.out, &value, to.ordered, depth), true; }

// Takes the value, which may be an exception.
static bool put_taken(writer to, JSValue value, int depth) {
  bool is_put = !JS_IsException(value) && put(to, value, depth);
  JS_FreeValue(js, value);
  return is_put;
}

static bool put_text(writer to, JSValueConst value) {
  held_text held;
  if (!hold(&held, value)) return false;
  wm_put_text(to.out, held.text, to.ordered);
  return release(&held), true;
}

static bool put_number(writer to, JSValueConst value) {
  double number;
  JS_ToFloat64(js, &number, value);
  if (fabs(number) <= MAX_SAFE_INTEGER && number == trunc(number)) return put_value(to, wm_int((int64_t)number), 0);
  return to.is_checked ? refuse("fraction", value) : put_value(to, wm_float(number), 0);
}

// QuickJS gives the low 64 bits, which are all of it if they make the same bigint.
static bool put_bigint(writer to, JSValueConst value) {
  uint64_t bits;
  JS_ToBigUint64(js, &bits, value);
  JSValue as_signed = JS_NewBigInt64(js, (int64_t)bits), as_unsigned = JS_NewBigUint64(js, bits);
  bool is_signed = JS_IsStrictEqual(js, value, as_signed), is_unsigned = JS_IsStrictEqual(js, value, as_unsigned);
  JS_FreeValue(js, as_signed), JS_FreeValue(js, as_unsigned);
  if (!is_signed && !is_unsigned) return refuse("range", value);
  return put_value(to, is_signed ? wm_int((int64_t)bits) : wm_uint(bits), 0);
}

static bool put_array(writer to, JSValueConst array, int depth) {
  int64_t count;
  if (JS_GetLength(js, array, &count) < 0) return false;
  wm_append_byte(to.out, WM_TAG_LIST);
  for (uint32_t index = 0; index < count; index++)
    if (!put_taken(to, JS_GetPropertyUint32(js, array, index), depth + 1)) return false;
  return wm_append_byte(to.out, WM_TAG_END), true;
}

static bool put_members(writer to, JSValueConst object, int depth) {
  JSPropertyEnum *names;
  uint32_t count;
  if (JS_GetOwnPropertyNames(js, &names, &count, object, JS_GPN_STRING_MASK | JS_GPN_ENUM_ONLY) < 0) return false;
  wm_append_byte(to.out, WM_TAG_OBJECT);
  bool is_put = true;
  for (uint32_t index = 0; is_put && index < count; index++)
    is_put = put_taken(to, JS_AtomToString(js, names[index].atom), depth) &&
             put_taken(to, JS_GetProperty(js, object, names[index].atom), depth + 1);
  JS_FreePropertyEnum(js, names, count);
  return wm_append_byte(to.out, WM_TAG_END), is_put;
}

static marking marking_of(JSValueConst value) {
  if (!JS_IsObject(value)) return PLAIN;
  JSValue found = JS_GetProperty(js, value, mark);
  marking kind = JS_VALUE_GET_TAG(found) == JS_TAG_INT ? JS_VALUE_GET_INT(found) : PLAIN;
  JS_FreeValue(js, found);
  return kind;
}

static bool put_marked(writer to, marking kind, JSValueConst marked, int depth) {
  if (kind == SORTED) return refuse("sorted", marked);
  JSValue item = JS_GetPropertyStr(js, marked, "item");
  size_t start = to.out->len;
  if (kind == REVERSE) {
    if (!put_taken((writer){to.out, true, to.is_checked}, item, depth + 1)) return false;
    return wm_reverse_from(to.out, start), true;
  }
  double number;
  const wm_row *row = JS_GetOpaque(item, cells_class);
  bool is_read = row || !JS_ToFloat64(js, &number, item);
  if (is_read) put_value(to, row ? wm_of_row(row) : wm_float(number), depth);
  return JS_FreeValue(js, item), is_read;
}

// As in JSON.stringify, `toJSON` has the first word. But a Map or a Set is refused, and not taken for empty.
static bool put_object(writer to, JSValueConst object, int depth) {
  static JSClassID plain_class;
  static JSAtom to_json;
  if (!plain_class) {
    JSValue plain = JS_NewObject(js);
    plain_class = JS_GetClassID(plain), to_json = JS_NewAtom(js, "toJSON");
    JS_FreeValue(js, plain);
  }
  if (depth > WM_MAX_DEPTH) return refuse("deep", object);
  if (JS_IsArray(object)) return put_array(to, object, depth);
  marking kind = marking_of(object);
  if (kind != PLAIN) return put_marked(to, kind, object, depth);
  JSValue convert = JS_GetProperty(js, object, to_json);
  bool converts = JS_IsFunction(js, convert);
  JSValue converted = converts ? JS_Call(js, convert, object, 0, NULL) : JS_UNDEFINED;
  JS_FreeValue(js, convert);
  if (converts) return put_taken(to, converted, depth + 1);
  if (JS_IsException(convert)) return false;
  return JS_GetClassID(object) == plain_class ? put_members(to, object, depth) : refuse("type", object);
}

static bool put(writer to, JSValueConst value, int depth) {
  if (to.out->len > WM_MAX_RECORD) return refuse("large", value);
  if (JS_VALUE_GET_TAG(value) == JS_TAG_INT) return put_value(to, wm_int(JS_VALUE_GET_INT(value)), 0);
  if (is_text(value)) return put_text(to, value);
  if (JS_IsNumber(value)) return put_number(to, value);
  if (JS_IsObject(value)) return put_object(to, value, depth);
  if (JS_IsBigInt(value)) return put_bigint(to, value);
  if (JS_IsBool(value)) return put_value(to, wm_bool(JS_ToBool(js, value)), 0);
  if (JS_IsUndefined(value) && !takes_undefined) return refuse("hole", value);
  return JS_IsNull(value) || JS_IsUndefined(value) ? put_value(to, wm_null(), 0) : refuse("type", value);
}

// The secondary key, and then the value, after a header that says which kind that is.
static bool put_sorted(wm_buffer *out, JSValueConst sorted, bool is_checked) {
  wm_append_byte(out, 0);
  if (!put_taken((writer){out, true, is_checked}, JS_GetPropertyStr(js, sorted, "item"), 0)) return false;
  JSValue value = JS_GetPropertyStr(js, sorted, "value");
  wm_kind kind = JS_IsUndefined(value) ? WM_ABSENT : is_text(value) ? WM_BYTES : WM_TAGGED;
  wm_close_secondary(out, kind);
  if (kind != WM_BYTES) return kind == WM_ABSENT || put_taken((writer){out, false, false}, value, 0);
  held_text held;
  bool is_held = hold(&held, value);
  if (is_held) wm_append(out, held.text.data, held.text.size);
  return release(&held), JS_FreeValue(js, value), is_held;
}

WM_INLINE bool frame(wm_raw *raw, held_text *held, JSValueConst whole, bool is_key, bool is_checked) {
  if (is_text(whole)) {
    bool is_held = hold(held, whole);
    return *raw = wm_raw_of(held->text.data, held->text.size, WM_BYTES), is_held;
  }
  if (!is_key && JS_IsUndefined(whole)) return *raw = wm_raw_of("", 0, WM_ABSENT), true;
  wm_buffer *draft = is_key ? &wm_task.key_draft : &wm_task.value_draft;
  draft->len = 0;
  bool is_sorted = !is_key && JS_IsObject(whole) && marking_of(whole) == SORTED, is_put = true;
  if (JS_VALUE_GET_TAG(whole) == JS_TAG_INT && JS_VALUE_GET_INT(whole) >= 0)
    wm_put_integer(draft, false, JS_VALUE_GET_INT(whole));
  else if (is_sorted) is_put = put_sorted(draft, whole, is_checked);
  else is_put = put((writer){draft, is_key, is_key && is_checked}, whole, 0);
  return *raw = wm_raw_of(draft->bytes, draft->len, is_sorted ? WM_WITH_SECONDARY : WM_TAGGED), is_put;
}

bool emit_record(wm_text output, JSValueConst key, const wm_raw *known_key, JSValueConst value) {
  // A getter or a `toJSON` could emit, and spoil the drafts.
  static bool is_busy;
  if (is_busy) return refuse("busy", key);
  is_busy = true;
  held_text key_text = {}, value_text = {};
  wm_raw raw_key = known_key ? *known_key : (wm_raw){}, raw_value;
  bool is_checked = is_sorting && !output.size;
  // One could also shrink a Uint8Array, so text, which runs no code, is taken last.
  bool is_key_first = !known_key && !is_text(key);
  bool is_framed = (!is_key_first || frame(&raw_key, &key_text, key, true, is_checked)) &&
                   frame(&raw_value, &value_text, value, false, is_checked) &&
                   (is_key_first || known_key || frame(&raw_key, &key_text, key, true, is_checked));
  if (is_framed) wm_emit_raw(output, raw_key, raw_value);
  release(&key_text), release(&value_text);
  is_busy = false;
  return is_framed;
}
