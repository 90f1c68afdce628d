// Strings from bytes and bytes from strings, with nothing lost on the way.

#include "glue.h"

static JSValue decode(wm_text text, bool replaces) {
  if (wm_is_utf8(text)) return JS_NewStringLen(js, text.data, text.size);
  uint16_t *units = wm_allocate(NULL, 2 * text.size), *to = units;
  for (const uint8_t *at = (const uint8_t *)text.data, *end = at + text.size; at < end;) {
    int len = wm_character(at, end);
    if (len < 0) {
      *to++ = replaces ? 0xfffd : 0xdc00 | *at;
      at += replaces ? -len : 1;
      continue;
    }
    uint32_t point = *at++ & (len == 1 ? 0x7f : 0x7f >> len);
    while (--len) point = point << 6 | (*at++ & 0x3f);
    if (point > 0xffff) *to++ = 0xd7c0 + (point >> 10), point = 0xdc00 | (point & 0x3ff);
    *to++ = point;
  }
  JSValue string = JS_NewStringUTF16(js, units, to - units);
  free(units);
  return string;
}

JSValue string_of(wm_text text) { return decode(text, false); }
JSValue string_with_replacements(wm_text text) { return decode(text, true); }

// QuickJS keeps lone surrogates on the way to its own bytes and back, so the pieces need no more care.
JSValue words_of(JSValueConst string) {
  static JSValue *found;
  static size_t capacity;
  wm_text text;
  if (!JS_IsString(string)) return refuse("string", string), JS_EXCEPTION;
  if (!(text.data = JS_ToCStringLen(js, &text.size, string))) return JS_EXCEPTION;
  size_t count = 0;
  for (wm_words words = wm_words_of(text); wm_next_word(&words); count++) {
    if (count == capacity) found = wm_allocate(found, (capacity = 2 * capacity + 64) * sizeof *found);
    found[count] = JS_NewStringLen(js, words.word.data, words.word.size);
    if (JS_IsException(found[count])) wm_fail("there is no memory for more words; raise --memory");
  }
  JS_FreeCString(js, text.data);
  return JS_NewArrayFrom(js, count, found);
}

bool is_text(JSValueConst value) {
  return JS_IsString(value) || (JS_IsObject(value) && JS_GetTypedArrayType(value) == JS_TYPED_ARRAY_UINT8);
}

// A lone surrogate stands for its byte. Any other becomes U+FFFD, as it does wherever JavaScript writes UTF-8.
static void restore_bytes(held_text *held) {
  const uint8_t *at = (const uint8_t *)held->text.data, *end = at + held->text.size;
  char *to = held->owned = wm_allocate(NULL, held->text.size);
  while (at < end) {
    if (at[0] != 0xed || at[1] < 0xa0) {
      *to++ = *at++;
      continue;
    }
    if (at[1] == 0xb2 || at[1] == 0xb3) *to++ = at[1] << 6 | (at[2] & 0x3f);
    else to = mempcpy(to, "\xef\xbf\xbd", 3);
    at += 3;
  }
  held->text = wm_text_at(held->owned, to - held->owned);
}

bool hold(held_text *held, JSValueConst value) {
  *held = (held_text){};
  if (!JS_IsString(value)) {
    if (!is_text(value)) return refuse("text", value);
    held->text.data = (const char *)JS_GetUint8Array(js, &held->text.size, value);
    return held->text.data || !JS_HasException(js);
  }
  if (!(held->text.data = held->borrowed = JS_ToCStringLen(js, &held->text.size, value))) return false;
  wm_fields pieces = wm_fields_of(held->text, '\xed');
  if (wm_next_field(&pieces) && pieces.start <= pieces.len) restore_bytes(held);
  return true;
}

void release(held_text *held) {
  if (held->borrowed) JS_FreeCString(js, held->borrowed);
  if (held->owned) free(held->owned);
}
