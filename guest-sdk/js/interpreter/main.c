// The module's exports: each starts QuickJS, loads the script that argv[1] names, and hands its job to task.js.

#include <strings.h>
#include <wasi/api.h>

#include "glue.h"

JSContext *js;

// QuickJS watches only the stack in the module's memory. With this much of it, the host's own has room to spare.
enum { SCRIPT_STACK_BYTES = 3 << 20 };

#define OURS "wasmill:"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BUNDLE "`wasmill new js NAME` makes a project whose `make` bundles it into one file"

static const char api_js[] = {
#embed "../package/lib/api.js" suffix(, 0)
};
static const char task_js[] = {
#embed "../package/lib/task.js" suffix(, 0)
};
static const char values_js[] = {
#embed "../package/lib/values.js" suffix(, 0)
};
static const char row_js[] = {
#embed "../package/lib/row.js" suffix(, 0)
};
static const char globals_js[] = {
#embed "globals.js" suffix(, 0)
};
static const char failure_js[] = {
#embed "failure.js" suffix(, 0)
};

static const struct {
  const char *name, *source;
} our_modules[] = {
    {OURS "api.js", api_js}, {OURS "task.js", task_js},       {OURS "values.js", values_js},
    {OURS "row.js", row_js}, {OURS "globals.js", globals_js}, {OURS "failure.js", failure_js},
};

// Promises that were rejected, and have no handler so far.
static struct {
  JSValue *promises;
  size_t count;
} unhandled;

static bool is_ours(const char *name) { return wm_starts_with(wm_text_of(name), OURS); }

static bool is_typescript(const char *name) {
  const char *ending = strrchr(name, '.') ?: "";
  return !strcasecmp(ending, ".ts") || !strcasecmp(ending, ".mts") || !strcasecmp(ending, ".tsx");
}

static char *without_last(char *path, char *end) { return memrchr(path, '/', end - path) ?: path; }

// A script imports `wasmill`, and side files by relative paths.
static char *resolve(JSContext *, const char *importer, const char *name, void *) {
  if (!strcmp(name, "wasmill")) return js_strdup(js, OURS "api.js");
  if (!*importer) return js_strdup(js, name);
  bool is_relative = !strncmp(name, "./", 2) || !strncmp(name, "../", 3);
  if (!is_relative && !is_ours(importer)) {
    if (!strncmp(name, "node:", 5))
      JS_ThrowReferenceError(js,
                             "%s imports \"%s\", but a job runs on QuickJS, which has none of Node.js's modules. "
                             "An npm package that needs none will work: " BUNDLE,
                             importer, name);
    else JS_ThrowReferenceError(js, "%s imports the package \"%s\", which must be bundled: " BUNDLE, importer, name);
    return NULL;
  }
  char *path = js_malloc(js, strlen(importer) + strlen(name) + sizeof OURS);
  if (!path) return NULL;
  if (is_ours(importer)) return strcat(strcpy(path, OURS), strrchr(name, '/') ? strrchr(name, '/') + 1 : name);
  char *end = without_last(path, stpcpy(path, importer));
  for (wm_fields steps = wm_fields_of(wm_text_of(name), '/'); wm_next_field(&steps);) {
    if (wm_equals(steps.field, "..")) end = without_last(path, end);
    else if (!wm_equals(steps.field, ".")) end += sprintf(end, "%s%.*s", end > path ? "/" : "", WM_SHOW(steps.field));
  }
  return *end = 0, path;
}

static JSValue compile(const char *name, const char *source, size_t len) {
  return JS_Eval(js, source, len, name, JS_EVAL_TYPE_MODULE | JS_EVAL_FLAG_COMPILE_ONLY);
}

static JSValue compile_file(const char *name) {
  if (is_typescript(name)) return JS_ThrowTypeError(js, "%s is TypeScript, which must be compiled: " BUNDLE, name);
  size_t len;
  char *source = wm_read_file(name, &len);
  if (!source) return JS_ThrowReferenceError(js, "there is no module %s. Add it with --file, or else " BUNDLE, name);
  // QuickJS knows `#!` only as the very first bytes.
  size_t start = strncmp(source, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) ? 0 : strlen(BYTE_ORDER_MARK);
  JSValue module = compile(name, source + start, len - start);
  return free(source), module;
}

static JSModuleDef *load(JSContext *, const char *name, void *) {
  if (!strcmp(name, OURS "#host")) return host_module(name);
  const char *source = NULL;
  for (int index = 0; index < COUNT_OF(our_modules); index++)
    if (!strcmp(name, our_modules[index].name)) source = our_modules[index].source;
  JSValue module = source ? compile(name, source, strlen(source)) : compile_file(name);
  if (JS_IsException(module)) return NULL;
  // The context keeps it.
  JS_FreeValue(js, module);
  return JS_VALUE_GET_PTR(module);
}

static void track(JSContext *, JSValueConst promise, JSValueConst, bool is_handled, void *) {
  if (!is_handled) {
    unhandled.promises = wm_allocate(unhandled.promises, (unhandled.count + 1) * sizeof(JSValue));
    unhandled.promises[unhandled.count++] = JS_DupValue(js, promise);
    return;
  }
  for (size_t index = unhandled.count; index--;) {
    if (JS_VALUE_GET_PTR(unhandled.promises[index]) != JS_VALUE_GET_PTR(promise)) continue;
    JS_FreeValue(js, unhandled.promises[index]);
    unhandled.promises[index] = unhandled.promises[--unhandled.count];
    return;
  }
}

static int run_pending_job(void) {
  JSContext *context;
  return JS_ExecutePendingJob(JS_GetRuntime(js), &context);
}

bool run_pending_jobs(void) {
  int ran;
  while ((ran = run_pending_job()) > 0) continue;
  return !ran;
}

JSValue settle(JSValue value) {
  if (!JS_IsPromise(value)) return value;
  int ran = 1;
  while (JS_PromiseState(js, value) == JS_PROMISE_PENDING && (ran = run_pending_job()) > 0) continue;
  JSValue result = ran > 0 ? JS_PromiseResult(js, value) : JS_EXCEPTION;
  if (!ran) JS_ThrowPlainError(js, "a promise can never be settled, for a job has no timers and no IO to wait for");
  if (JS_PromiseState(js, value) == JS_PROMISE_REJECTED)
    result = JS_Throw(js, result), track(js, value, result, true, NULL);
  return JS_FreeValue(js, value), result;
}

// The namespace of a module, once its top level has run.
static JSValue import(const char *name) { return settle(JS_LoadModule(js, "", name, JS_UNDEFINED)); }

static JSValue member(JSValue object, const char *name) {
  JSValue found = JS_IsException(object) ? object : JS_GetPropertyStr(js, object, name);
  return JS_FreeValue(js, object), found;
}

// Through a module of its own, which runs at once. An import would also run the script's pending jobs, out of turn.
static JSValue export_of(const char *module, const char *name) {
  char source[128];
  JSValue importer = compile("", source, snprintf(source, sizeof source, "export { %s } from '%s'", name, module));
  if (JS_IsException(importer)) return importer;
  JSModuleDef *definition = JS_VALUE_GET_PTR(importer);
  JSValue ran = settle(JS_EvalFunction(js, importer));
  return JS_IsException(ran) ? ran : member(JS_GetModuleNamespace(js, definition), name);
}

// Ends the job if this is an exception.
static JSValue sure(JSValue value) {
  if (!JS_IsException(value)) return value;
  JSValue error = JS_GetException(js), explain = export_of(OURS "failure.js", "explain");
  JSValue explained = JS_IsException(explain) ? explain : JS_Call(js, explain, JS_UNDEFINED, 1, &error);
  held_text message;
  if (!hold(&message, JS_IsException(explained) ? JS_ToString(js, error) : explained))
    wm_fail("threw what cannot be shown");
  wm_host_fail(message.text.data, message.text.size);
  abort();
}

// Few scripts use these, so globals.js is loaded when one is first asked for.
static const char *const lazy_globals[] = {"console", "TextEncoder", "TextDecoder"};

static JSValue set_global(JSContext *, JSValueConst, JSValueConst value, int index) {
  JSValue global = JS_GetGlobalObject(js);
  JS_DefinePropertyValueStr(js, global, lazy_globals[index], JS_DupValue(js, value),
                            JS_PROP_CONFIGURABLE | JS_PROP_WRITABLE);
  return JS_FreeValue(js, global), JS_UNDEFINED;
}

static JSValue get_global(JSContext *, JSValueConst self, int index) {
  JSValue value = export_of(OURS "globals.js", lazy_globals[index]);
  if (!JS_IsException(value)) set_global(js, self, value, index);
  return value;
}

static const char *script_name(void) {
  __wasi_size_t count, size;
  if (__wasi_args_sizes_get(&count, &size) || count < 2) wm_fail("the interpreter was given no script");
  uint8_t **arguments = wm_allocate(NULL, count * sizeof *arguments);
  if (__wasi_args_get(arguments, wm_allocate(NULL, size))) wm_fail("the interpreter cannot read its arguments");
  return (const char *)arguments[1];
}

// Gives the script's namespace.
static JSValue start(void) {
  JSRuntime *runtime = JS_NewRuntime();
  if (!runtime || !(js = JS_NewContext(runtime))) wm_fail("QuickJS cannot start; raise --memory");
  // QuickJS drops the arena of a size of block as soon as it is empty, which with a record's strings is all the time.
  for (size_t size = 8; size < 512; size += 8) js_malloc(js, size);
  JS_SetMaxStackSize(runtime, SCRIPT_STACK_BYTES);
  JS_SetModuleLoaderFunc(runtime, resolve, load, NULL);
  JS_SetHostPromiseRejectionTracker(runtime, track, NULL);
  static JSCFunctionListEntry globals[COUNT_OF(lazy_globals)];
  for (int index = 0; index < COUNT_OF(globals); index++)
    globals[index] = (JSCFunctionListEntry)JS_CGETSET_MAGIC_DEF(lazy_globals[index], get_global, set_global, index);
  JS_SetPropertyFunctionList(js, JS_GetGlobalObject(js), globals, COUNT_OF(globals));
  refusal = sure(export_of(OURS "values.js", "refusal"));
  return sure(import(script_name()));
}

// One instance serves all of a task's calls to `partition`.
static void serve(const char *function) {
  static JSValue script, perform;
  if (!js) script = start(), perform = sure(export_of(OURS "task.js", "perform"));
  JSValue arguments[] = {sure(JS_GetPropertyStr(js, script, "default")), JS_NewString(js, function)};
  sure(settle(JS_Call(js, perform, JS_UNDEFINED, 2, arguments)));
  JS_FreeValue(js, arguments[0]), JS_FreeValue(js, arguments[1]);
  if (!run_pending_jobs()) sure(JS_EXCEPTION);
  if (unhandled.count) sure(JS_Throw(js, JS_PromiseResult(js, unhandled.promises[0])));
  wm_finish();
}

WM_EXPORT(describe) { serve("describe"); }
WM_EXPORT(map) { serve("map"); }
WM_EXPORT(combine) { serve("combine"); }
WM_EXPORT(reduce) { serve("reduce"); }
WM_EXPORT(partition) { serve("partition"); }
