// The least glue that runs wordcount.js: lines in as strings, and each word out with the value 1.

#include <quickjs.h>

#include "abi.h"

static const char script[] = {
#embed "wordcount.js" suffix(, 0)
};

static char bytes[1 << 20] = "\x15\x01";
static entry words[ENTRIES];
static size_t used = 2, count;

static void flush(void) {
  host_emit(bytes, used, words, count, "", 0);
  used = 2, count = 0;
}

static JSValue emit(JSContext *js, JSValueConst, int, JSValueConst *arguments) {
  size_t len;
  const char *word = JS_ToCStringLen(js, &len, arguments[0]);
  if (count == ENTRIES || used + len > sizeof bytes) flush();
  if (!word || used + len > sizeof bytes) abort();
  memcpy(bytes + used, word, len);
  words[count++] = (entry){used, len << 2 | BYTES, 0, 2 << 2 | TAGGED};
  used += len;
  JS_FreeCString(js, word);
  return JS_UNDEFINED;
}

__attribute__((export_name("map"))) void map(void) {
  JSContext *js = JS_NewContext(JS_NewRuntime());
  JSValue global = JS_GetGlobalObject(js);
  JS_SetPropertyStr(js, global, "emit", JS_NewCFunction(js, emit, "emit", 1));
  JS_Eval(js, script, sizeof script - 1, "wordcount.js", JS_EVAL_TYPE_GLOBAL);
  JSValue visit = JS_GetPropertyStr(js, global, "map");
  for (const entry *line; (line = read_batch());) {
    for (const entry *last = line + batch.count; line < last; line++) {
      JSValue text = JS_NewStringLen(js, buffer + 16 + line->key_at, line->key_word >> 2);
      if (JS_IsException(JS_Call(js, visit, global, 1, &text))) abort();
      JS_FreeValue(js, text);
    }
  }
  flush();
}
