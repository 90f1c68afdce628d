// What the glue's files share. A function that gives JS_EXCEPTION or false has thrown.

#include <quickjs.h>

#include "wasmill.h"

extern JSContext *js;

// A function that a script can call. QuickJS pads its arguments to the number that it is declared with.
#define NATIVE(name)                                                                                                   \
  static JSValue name([[maybe_unused]] JSContext *context, [[maybe_unused]] JSValueConst self,                         \
                      [[maybe_unused]] int count, [[maybe_unused]] JSValueConst *arguments)
#define COUNT_OF(array) (int)(sizeof array / sizeof *array)

// main.c
// Takes a value, and gives it back; or if it is a promise, runs pending jobs until that has a result.
JSValue settle(JSValue value);
// Runs what the script has started and not awaited.
bool run_pending_jobs(void);

// host.c
JSModuleDef *host_module(const char *name);

// text.c. A byte that is not UTF-8 is a lone surrogate from U+DC80 to U+DCFF in a string.
JSValue string_of(wm_text text);
JSValue string_with_replacements(wm_text text);
JSValue words_of(JSValueConst string);

// The bytes of a string or a Uint8Array, until they are released.
typedef struct {
  wm_text text;
  const char *borrowed;
  char *owned;
} held_text;
bool is_text(JSValueConst value);
bool hold(held_text *held, JSValueConst value);
void release(held_text *held);

// values.c
// The symbol whose property says which of our classes an object is.
extern JSAtom mark;
extern JSClassID cells_class;
// Whether the main output is sorted, so that its keys must not hold a fraction unannounced.
extern bool is_sorting;
// Whether the task has read a record with no value. Only then is `undefined` something to pass on, and no mistake.
extern bool takes_undefined;
JSValue value_of(wm_value value, int depth);
// `known_key`, if given, is how the key travels.
bool emit_record(wm_text output, JSValueConst key, const wm_raw *known_key, JSValueConst value);
// Throws the error that this function of values.js has for the reason.
extern JSValue refusal;
bool refuse(const char *reason, JSValueConst value);
